//! What a queue can tell and do after a fault.
