//! The harness of the system tests: it builds the distribution, compiles programs, and runs them.
//!
//! Everything here panics on failure, with what a reader of the test log needs.
//!
//! ```no_run
//! use system_tests::{Hip, Program, Run};
//!
//! let saxpy = Program::client("saxpy", Hip::Six).flag("-O0").compile();
//! let outcome = Run::on("gfx90a").options("small-bar").program(&saxpy);
//! assert!(outcome.succeeded().stdout.starts_with("ok: saxpy"));
//! ```

mod compile;
mod models;
mod precompiled;
mod process;
mod run;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

pub use compile::{Hip, Program};
pub use models::{MODELS, PM4_MODELS, VARIANTS, chosen_models, clients_of, llvm_for, models_for};
pub use process::{Outcome, finish, finish_within};
pub use run::{Run, barehip, tinygrad};
use xtask::clients::PROFILE_VARIABLE;
use xtask::dist::{Dist, Profile};

/// Whether the distribution under test is the debug build.
pub fn is_dev_profile() -> bool {
    match env::var(PROFILE_VARIABLE).as_deref() {
        Ok("release") => false,
        Ok("dev") | Err(_) => true,
        Ok(other) => panic!("{PROFILE_VARIABLE} is dev or release, not {other}"),
    }
}

/// The distribution under test, built on first use.
pub fn dist() -> &'static Dist {
    static DIST: OnceLock<Result<Dist, String>> = OnceLock::new();
    let built = DIST.get_or_init(|| {
        let profile = if is_dev_profile() {
            Profile::Dev
        } else {
            Profile::Release
        };
        Dist::build(profile).map_err(|error| format!("{error:#}"))
    });
    built.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// A file or folder of this crate.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The names of the programs in `clients/`, or of those that `$BAREHIP_CLIENTS` lists with commas.
pub fn client_names() -> Vec<String> {
    names_in("clients", "BAREHIP_CLIENTS")
}

/// The names of the HIP programs in a folder of this crate, or what the variable `choice` lists with commas.
pub fn names_in(folder: &str, choice: &str) -> Vec<String> {
    if let Ok(chosen) = env::var(choice) {
        return chosen.split(',').map(String::from).collect();
    }
    let sources = files_in(&fixture(folder), "hip");
    sources.iter().map(|source| stem(source)).collect()
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    files.sort();
    files
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().display().to_string()
}

/// `work` on each of `items`, on all cores. A test that compiles many programs would otherwise
/// leave all but one idle.
pub fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (next, results) = (
        Mutex::new(items.iter().enumerate()),
        Mutex::new(BTreeMap::new()),
    );
    let take = || next.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some((index, item)) = take() {
                    let result = work(item);
                    results.lock().unwrap().insert(index, result);
                }
            });
        }
    });
    results.into_inner().unwrap().into_values().collect()
}
