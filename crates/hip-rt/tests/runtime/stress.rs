//! Every kind of call, from many threads.
