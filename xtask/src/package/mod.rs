//! A distribution with what builders need beside it, as a tarball or installed under a prefix.

mod install;
mod notices;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::abi::{ABIS, Abi};
use crate::dist::{DEFAULT_ABI, Dist, take_turn};
use crate::{run, workspace_root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The files that users get.
pub struct Package<'a> {
    dist: &'a Dist,
    /// From the distribution's root. Anything else there is left over from an earlier build.
    files: Vec<PathBuf>,
}

impl<'a> Package<'a> {
    /// Adds the header, the pkg-config and CMake files and the licences to the distribution's folder.
    pub fn complete(dist: &'a Dist) -> Result<Self> {
        let _turn = take_turn()?;
        let mut package = Self {
            dist,
            files: dist.files(),
        };
        package.add_filled("include/barehip.h", "barehip.h", DEFAULT_ABI)?;
        package.add_filled("lib/pkgconfig/barehip.pc", "barehip.pc", DEFAULT_ABI)?;
        package.add_filled(
            "lib/pkgconfig/barehip-hsa.pc",
            "barehip-hsa.pc",
            DEFAULT_ABI,
        )?;
        for abi in ABIS {
            let path = format!("lib/pkgconfig/barehip-hip{}.pc", abi.major);
            package.add_filled(&path, "barehip.pc", abi)?;
        }
        for name in ["barehip-config.cmake", "barehip-config-version.cmake"] {
            package.add_filled(&format!("lib/cmake/barehip/{name}"), name, DEFAULT_ABI)?;
        }

        let mut texts = Vec::from(
            [
                "README.md",
                "CHANGELOG.md",
                "CONTRIBUTING.md",
                "LICENSE-APACHE",
                "LICENSE-MIT",
            ]
            .map(String::from),
        );
        for folder in ["docs", "reference"] {
            for page in workspace_root().join(folder).read_dir()? {
                texts.push(format!("{folder}/{}", page?.file_name().display()));
            }
        }
        for name in texts {
            let text = fs::read_to_string(workspace_root().join(&name))?;
            package.add(&format!("share/doc/barehip/{name}"), &text)?;
        }
        package.add("share/doc/barehip/THIRD-PARTY", &notices::collect()?)?;
        package.files.sort();
        Ok(package)
    }

    fn add_filled(&mut self, path: &str, template: &str, abi: Abi) -> Result<()> {
        let text = fs::read_to_string(workspace_root().join("xtask/package").join(template))?
            .replace("@VERSION@", VERSION)
            .replace("@HSA_FOLDER@", crate::hsa::INSTALLED_FOLDER)
            .replace("@MAJOR@", &abi.major.to_string())
            .replace("@MAJORS@", &ABIS.map(|abi| abi.major.to_string()).join(" "));
        self.add(path, &text)
    }

    fn add(&mut self, path: &str, text: &str) -> Result<()> {
        replace(&self.dist.root().join(path), |new| fs::write(new, text))?;
        self.files.push(path.into());
        Ok(())
    }

    /// Writes a tarball beside the distribution's folder. It unpacks into one folder of its own name.
    pub fn tarball(&self) -> Result<PathBuf> {
        let name = format!("barehip-{VERSION}-{}-linux", std::env::consts::ARCH);
        let path = self.dist.root().with_file_name(format!("{name}.tar.gz"));
        // If a build replaced a file meanwhile, tar could take its reused inode for a hard link.
        let _turn = take_turn()?;
        let mut tar = Command::new("tar");
        tar.current_dir(self.dist.root())
            .args(["--create", "--gzip", "--owner=0", "--group=0"])
            .args(["--numeric-owner", "--mode=go-w,a+rX"])
            // The S leaves alone what a link points to.
            .arg(format!("--transform=s,^,{name}/,S"))
            .args(&self.files);
        replace(&path, |new| {
            run(tar.arg("--file").arg(new)).map_err(std::io::Error::other)
        })?;
        Ok(path)
    }
}

/// Has `write` make the file elsewhere, and renames it into place: a running program keeps its old
/// library, a link in that place is not followed, and a failure leaves no half of a file.
fn replace(path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let attempt = || {
        let folder = path.parent().expect("a file lies in a folder");
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let new = staging.path().join("file");
        write(&new)?;
        fs::rename(new, path)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
