//! The variants whose null stream is the thread's own.
