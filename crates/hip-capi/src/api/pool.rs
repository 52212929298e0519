//! Stream-ordered allocation, and its pools.
