//! What every layer uses: errors, environment variables, geometry, ranked locks, and the description of a GPU.

mod agent;
mod environment;
mod error;
mod geometry;
mod gfx_override;
mod lock;
mod properties;
mod visibility;

pub(crate) use agent::{Agent, DEFAULT_STACK_SIZE};
pub(crate) use environment::{Checking, Settings, Variables, from_environment, trace_records};
pub use environment::{
    Variable, is_traced, number_variable, switch_variable, tidy, variables_in_force,
};
pub(crate) use error::error;
pub use error::{Error, ErrorKind, Result};
pub use geometry::{Extent, Pitched};
pub(crate) use geometry::{Strided, Tile, copy_on_host};
pub(crate) use gfx_override::{apply_gfx_override, gfx_override_advice};
pub(crate) use lock::{Mutex, MutexGuard, SpinMutex, SpinMutexGuard, rank};
pub use properties::Properties;
pub(crate) use visibility::visible_gpus;
