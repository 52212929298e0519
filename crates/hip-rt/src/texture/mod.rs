//! Arrays: memory that holds texels.

mod array;
mod format;

pub use array::{Array, ArrayShape};
pub use format::{Channel, Format};
