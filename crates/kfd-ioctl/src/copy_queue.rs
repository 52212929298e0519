//! Queues of the copy engine.
