//! Debian roots that hold today's ROCm and its applications, which are newer than Debian 12's C library.
//!
//! Making one needs Debian or a derivative with `mmdebstrap` and `bubblewrap`, and root or `sudo`. The two roots take about
//! 8 GB for `cargo xtask apps --quick`, and 20 GB for every application. Delete a root to get Debian's current versions.
//! Applications in a root have no network but loopback; their models are downloaded beforehand, from huggingface.co.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::clients::is_on_path;
use crate::{output_of, run, target_dir, workspace_root};

/// AMD's 7.2 runtime and its headers, which the tests and the benchmark compare with.
pub const PEER_PACKAGES: [&str; 3] = ["libamdhip64-7", "libamdhip64-dev", "libhiprtc7"];

const PATH: &str = "/usr/sbin:/usr/bin";

/// What this machine's apt was told about reaching its mirror, which a root's apt must know too.
const APT_SETTINGS: [&str; 3] = [
    "Acquire::http",
    "Acquire::Check-Date",
    "Acquire::Check-Valid-Until",
];

/// A root. There are two, since the releases share the names of some packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// Debian sid, with ROCm 6.4.
    Rocm6,
    /// Debian sid, with ROCm 7.2 from experimental.
    Rocm7,
}

/// Where roots are kept between runs: `$BAREHIP_ROOTS`, or `~/.cache/barehip/roots`.
pub fn roots_folder() -> PathBuf {
    let default = || home().join(".cache/barehip/roots");
    let folder = env::var_os("BAREHIP_ROOTS").map_or_else(default, PathBuf::from);
    std::path::absolute(&folder).unwrap_or(folder)
}

fn home() -> PathBuf {
    env::home_dir().unwrap_or_else(env::temp_dir)
}

impl Root {
    fn name(self) -> &'static str {
        match self {
            Self::Rocm6 => "rocm-6.4",
            Self::Rocm7 => "rocm-7.2",
        }
    }

    fn suite(self) -> &'static str {
        match self {
            Self::Rocm6 => "sid",
            Self::Rocm7 => "experimental",
        }
    }

    /// The root's folder on this machine.
    pub fn path(self) -> PathBuf {
        roots_folder().join(self.name())
    }

    fn query(self) -> Command {
        let mut query = Command::new("dpkg-query");
        query.arg("--root").arg(self.path());
        query
    }

    /// The paths, inside the root, of an installed package's files.
    pub fn files(self, package: &str) -> Result<Vec<String>> {
        let list = output_of(self.query().args(["--listfiles", package]))?;
        Ok(list.lines().map(String::from).collect())
    }

    /// The version of a package, if it is installed.
    pub fn version(self, package: &str) -> Option<String> {
        let mut query = self.query();
        query.args(["--show", "--showformat", "${db:Status-Status} ${Version}"]);
        let answer = output_of(query.arg(package)).ok()?;
        answer.strip_prefix("installed ").map(String::from)
    }

    /// Installs those of `packages` that are missing, and first makes the root if there is none.
    pub fn install(self, packages: &[&str]) -> Result<()> {
        require("bwrap", "bubblewrap")?;
        require("dpkg-query", "dpkg")?;
        let folder = roots_folder();
        fs::create_dir_all(&folder).with_context(|| {
            let folder = folder.display();
            format!("cannot make {folder}; set BAREHIP_ROOTS to a folder that you can write")
        })?;
        let turn = File::create(folder.join(format!("{}.lock", self.name())))?;
        turn.lock()?;

        let mut missing = packages.to_vec();
        missing.retain(|package| self.version(package).is_none());
        if !self.path().exists() {
            self.create()?;
        }
        if !missing.is_empty() {
            eprintln!("installing in {}: {}", self.name(), missing.join(" "));
            self.add(&missing).with_context(|| {
                format!(
                    "cannot install {}. That needs a Debian mirror with sid and experimental, and up to 20 GB \
                     in {}, which BAREHIP_ROOTS can move",
                    missing.join(", "),
                    folder.display()
                )
            })?;
        }
        output_of(&mut self.command("true")).map(drop).context(
            "bubblewrap cannot enter the root. It needs user namespaces, or to be run as root; \
             a container needs --privileged",
        )
    }

    /// A command that runs inside the root, which it cannot change, with no network but loopback. The workspace,
    /// the target folder, the temporary folder and the home folder are at their own paths.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        self.command_sharing(&[], program)
    }

    /// As [`Self::command`], with more folders at their own paths.
    pub fn command_sharing(self, folders: &[&Path], program: impl AsRef<OsStr>) -> Command {
        let mut bwrap = self.bubblewrap(folders);
        bwrap.arg("--unshare-net").arg("--").arg(program);
        bwrap
    }

    /// As [`Self::command`], but with this machine's network and certificates, for a download.
    pub fn online_command(self, program: impl AsRef<OsStr>) -> Command {
        let mut bwrap = self.bubblewrap(&[]);
        for shared in ["/etc/resolv.conf", "/etc/ssl/certs"] {
            bwrap.args(["--ro-bind-try", shared, shared]);
        }
        bwrap.arg("--").arg(program);
        bwrap
    }

    fn bubblewrap(self, folders: &[&Path]) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(["--die-with-parent", "--setenv", "PATH", PATH]);
        let always = [
            Path::new("/tmp"),
            &env::temp_dir(),
            &home(),
            workspace_root(),
            &target_dir(),
            &roots_folder(),
        ];
        for shared in always.iter().chain(folders) {
            bwrap.arg("--bind-try").args([shared, shared]);
        }
        for folder in ["usr", "etc"] {
            bwrap.arg("--ro-bind").arg(self.path().join(folder));
            bwrap.arg(format!("/{folder}"));
        }
        for link in ["bin", "sbin", "lib", "lib64"] {
            bwrap.args(["--symlink", &format!("usr/{link}"), &format!("/{link}")]);
        }
        bwrap.args("--dev /dev --proc /proc --ro-bind /sys /sys".split(' '));
        bwrap
    }

    /// Builds it under another name, so that an interrupted run leaves no half-made root.
    fn create(self) -> Result<()> {
        require("mmdebstrap", "mmdebstrap")?;
        eprintln!("making {}", self.path().display());
        let unfinished = roots_folder().join(format!("{}.unfinished", self.name()));
        let mut remove = as_root("rm")?;
        run(remove.args(["-rf", "--one-file-system"]).arg(&unfinished))?;

        let mut dump = Command::new("apt-config");
        dump.args(["dump", "--no-empty"]).args(APT_SETTINGS);
        let mut settings = tempfile::NamedTempFile::new()?;
        settings.write_all(output_of(&mut dump)?.as_bytes())?;

        let mut mmdebstrap = as_root("mmdebstrap")?;
        mmdebstrap.args(["--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io"]);
        mmdebstrap.arg("--aptopt").arg(settings.path());
        if self == Self::Rocm7 {
            mmdebstrap.arg(
                r#"--customize-hook=cd "$1/etc/apt" && sed 's/ sid / experimental /' sources.list > sources.list.d/experimental.list"#,
            );
        }
        run(mmdebstrap.arg("sid").arg(&unfinished)).context(
            "cannot make a root of Debian sid. That needs a Debian mirror, and a current debian-archive-keyring",
        )?;
        Ok(fs::rename(unfinished, self.path())?)
    }

    fn add(self, packages: &[&str]) -> Result<()> {
        // Finishes what an interrupted run began.
        self.administer("dpkg --configure --pending", &[])?;
        self.administer("apt-get -qq update", &[])?;
        let install = format!(
            "apt-get -qq install --fix-broken --no-install-recommends --target-release {}",
            self.suite()
        );
        self.administer(&install, packages)?;
        self.administer("apt-get clean", &[])
    }

    fn administer(self, command: &str, arguments: &[&str]) -> Result<()> {
        let mut bwrap = as_root("bwrap")?;
        bwrap.arg("--bind").arg(self.path()).arg("/");
        bwrap.args("--dev /dev --proc /proc --cap-add ALL --die-with-parent".split(' '));
        bwrap.args(["--ro-bind", "/etc/resolv.conf", "/etc/resolv.conf"]);
        bwrap.args(["--setenv", "PATH", PATH, "--unsetenv", "TMPDIR"]);
        bwrap.args(["--setenv", "DEBIAN_FRONTEND", "noninteractive", "--"]);
        // dpkg prints several lines for each package. Its errors go to standard error.
        bwrap.stdout(Stdio::null());
        run(bwrap.args(command.split(' ')).args(arguments))
    }
}

fn require(program: &str, package: &str) -> Result<()> {
    ensure!(
        is_on_path(program),
        "{program} is not installed. On Debian or Ubuntu: apt-get install {package}"
    );
    Ok(())
}

/// Packages' files belong to several users, so only root can install them.
fn as_root(program: &str) -> Result<Command> {
    if fs::metadata("/proc/self")?.uid() == 0 {
        return Ok(Command::new(program));
    }
    if !is_on_path("sudo") {
        bail!("installing a root needs sudo, or to be run as root");
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    Ok(sudo)
}
