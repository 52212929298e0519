//! Split device code: AMD's packaging moves a binary's code objects into *kpack* archives, as a rule
//! one for each chip, and leaves a [`Reference`] in their place.
//!
//! ```no_run
//! use amdgpu_loader::kpack::{Overrides, Reference, Search};
//!
//! let library = std::fs::canonicalize("librocblas.so")?;
//! let (reference, units) = Reference::in_binary(&std::fs::read(&library)?)?.ok_or("not split")?;
//! let mut search = Search::new(reference, library.parent(), Overrides::default());
//! let (archive, code_object) = search.find(units[0], &"gfx1100".parse()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod reference;
mod search;

pub use archive::{Archive, Member};
pub use reference::Reference;
pub use search::{Overrides, Search, SearchError};

/// What an archive starts with.
pub const MAGIC: &[u8] = b"KPAK";
