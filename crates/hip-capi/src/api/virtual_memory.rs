//! Address ranges, and the memory that is mapped into them.
