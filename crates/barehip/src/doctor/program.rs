//! Whether a program can run on barehip: its release of HIP, its imports, and its GPU code.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hip_rt::Device;
use hip_rt::raw::Choice;

use super::needed::{self, HIP_LIBRARY, HSA_LIBRARY, Needed};
use super::plug_ins;
use super::report::Report;
use super::symbols::HostFile;
use crate::images::GpuCode;
use crate::names::demangled;

const REBUILD: &str =
    "use `barehip run --runtime system`, or build it with HIP 5, 6 or 7.0 to 7.15";

/// Finds what `barehip run` gives to programs.
pub(super) fn check_libraries(report: &mut Report) -> Option<PathBuf> {
    let found = crate::run::library_folder();
    match &found {
        Ok(_) => report.ok("libraries", "barehip's libraries are installed"),
        Err(error) => report.warning(
            "libraries",
            "`barehip run` cannot work, and no program's imports can be checked",
            format!("{error:#}"),
        ),
    }
    found.ok()
}

/// A file's name with no folders, which may be private.
pub(super) fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or(path.as_os_str())
        .to_string_lossy()
        .into()
}

pub(super) fn check(
    report: &mut Report,
    program: &OsStr,
    libraries: Option<&Path>,
    devices: &[Device],
) {
    let name = name_of(program.as_ref());
    let Some(path) = needed::locate(program).or_else(|| Path::new(program).canonicalize().ok())
    else {
        return report.problem("program", format!("cannot find {name}"), "give its path");
    };
    if let Err(error) = HostFile::open(&path) {
        let fix = "name a compiled program or library: for a script, the one that it loads. `barehip inspect` reads bundles";
        return report.problem("program", format!("cannot check {name}: {error}"), fix);
    }

    let search_path = crate::run::search_path(libraries);
    let needs_of = |file: &Path| needed::libraries(file, &search_path).unwrap_or_default();
    let at_start = needs_of(&path);
    let mut program = Subject::new(path, at_start.clone());

    let mut uses_hip = !program.releases.is_empty();
    let mut plug_ins = Vec::new();
    let mut users_of_hsa = BTreeSet::from_iter(program.files.clone());
    for path in plug_ins::find(&program.files) {
        let mut needs = needs_of(&path);
        if needs.iter().any(|need| need.0.starts_with(HSA_LIBRARY)) {
            users_of_hsa.extend(Subject::new(path.clone(), needs.clone()).files);
        }
        let is_hip = |(soname, _): &Needed| soname.starts_with(HIP_LIBRARY);
        if needs.iter().any(is_hip) {
            // What the program has loaded serves its plug-ins too. A process has one release of HIP.
            needs.retain(|need| !at_start.iter().any(|own| own.0 == need.0));
            needs.extend(at_start.iter().filter(|own| is_hip(own)).cloned());
            plug_ins.push(Subject::new(path, needs));
            uses_hip = true;
        }
    }
    if !uses_hip {
        report.warning(
            "abi",
            format!(
                "{name} does not load {HIP_LIBRARY} as it starts, and names no library that does"
            ),
            "if it opens a library that uses HIP later, run `barehip doctor` on that library",
        );
    }
    program.name = name;
    let mut judged = BTreeSet::new();
    judge(report, &program, libraries, devices, &mut judged);
    for plug_in in &plug_ins {
        let (name, opened) = (&program.name, &plug_in.name);
        report.ok(
            "program",
            format!("{name} may open {opened}, which uses HIP"),
        );
        judge(report, plug_in, libraries, devices, &mut judged);
    }
    if let Some(libraries) = libraries {
        super::hsa::check(report, &users_of_hsa, libraries);
    }
}

/// A program or a plug-in, with all that is loaded together with it.
struct Subject {
    name: String,
    /// Its own comes first.
    files: Vec<PathBuf>,
    /// The sonames of HIP's library.
    releases: Vec<String>,
    missing: Vec<String>,
}

impl Subject {
    fn new(path: PathBuf, needs: Vec<Needed>) -> Self {
        let mut this = Self {
            name: name_of(&path),
            files: vec![path],
            releases: Vec::new(),
            missing: Vec::new(),
        };
        for (soname, file) in needs {
            match file {
                _ if soname.starts_with(HIP_LIBRARY) => this.releases.push(soname),
                Some(_) if soname.starts_with(HSA_LIBRARY) => {}
                Some(file) => this.files.push(file),
                None => this.missing.push(soname),
            }
        }
        // The loader lists what it lacks once for each library that needs it.
        for sonames in [&mut this.releases, &mut this.missing] {
            let mut seen = BTreeSet::new();
            sonames.retain(|soname| seen.insert(soname.clone()));
        }
        this
    }
}

/// The code of the files in `judged` is not checked again.
fn judge(
    report: &mut Report,
    subject: &Subject,
    libraries: Option<&Path>,
    devices: &[Device],
    judged: &mut BTreeSet<PathBuf>,
) {
    let Subject { name, releases, .. } = subject;
    for soname in &subject.missing {
        report.problem(
            "program",
            format!("{name} needs {soname}, which was not found"),
            "install it, or add its folder to LD_LIBRARY_PATH",
        );
    }
    let mut outcome = Ok(());
    match (&releases[..], libraries) {
        ([], _) | ([_], None) => {}
        ([soname], Some(libraries)) => match libraries.join(soname) {
            library if library.exists() => {
                report.ok("abi", format!("{name} needs {soname}, which barehip has"));
                outcome = check_imports(report, subject, &library);
            }
            _ => report.problem(
                "abi",
                format!("{name} needs {soname}, which barehip lacks"),
                REBUILD,
            ),
        },
        _ => report.problem(
            "abi",
            format!(
                "{name} loads {} together, and only one can have the GPU",
                releases.join(" and ")
            ),
            "build it and its libraries with one release of HIP",
        ),
    }
    if let Err(error) = outcome {
        report.problem(
            "imports",
            format!("cannot read the symbols: {error:#}"),
            "build or install the file again",
        );
    }
    for file in (subject.files.iter()).filter(|&file| judged.insert(file.clone())) {
        if let Err(error) = check_code(report, file, devices) {
            report.problem(
                "code",
                format!("cannot read the GPU code of {}: {error:#}", name_of(file)),
                "install it again, or build it again with hipcc's --offload-arch",
            );
        }
    }
}

fn check_imports(report: &mut Report, subject: &Subject, library: &Path) -> Result<()> {
    let files = &subject.files;
    let library = HostFile::open(library)?;
    let (exports, stubs) = (library.exports()?, library.stubs()?);
    // Without a version, a name such as hipFileRead may be another library's, or that of one which is missing.
    let is_anothers = |name: &String| {
        !subject.missing.is_empty()
            || files.iter().any(|file| {
                HostFile::open(file)
                    .and_then(|file| file.exports())
                    .is_ok_and(|all| all.contains(name))
            })
    };
    let (mut used, mut is_whole) = (BTreeSet::new(), true);
    for file in files {
        let (mut absent, mut unimplemented) = (BTreeSet::new(), BTreeSet::new());
        for (name, is_certain) in HostFile::open(file)?.hip_imports()? {
            if stubs.contains(&name) {
                unimplemented.insert(demangled(&name));
            } else if exports.contains(&name) {
                used.insert(name);
            } else if is_certain || !is_anothers(&name) {
                absent.insert(demangled(&name));
            }
        }
        is_whole &= absent.is_empty() && unimplemented.is_empty();
        let (name, list) = (name_of(file), |names: BTreeSet<String>| {
            Vec::from_iter(names).join(", ")
        });
        if !absent.is_empty() {
            report.problem(
                "imports",
                format!(
                    "{name} imports what barehip's library does not export: {}",
                    list(absent)
                ),
                REBUILD,
            );
        }
        if !unimplemented.is_empty() {
            report.warning(
                "imports",
                format!("{name} imports what barehip does not implement: {}", list(unimplemented)),
                "nothing, unless it calls them: they return hipErrorNotSupported. If it does, use `barehip run --runtime system`",
            );
        }
    }
    if is_whole {
        report.ok(
            "imports",
            format!(
                "barehip implements all {} HIP functions that it and its libraries import",
                used.len()
            ),
        );
    }
    Ok(())
}

/// Says nothing of a file that has no GPU code.
fn check_code(report: &mut Report, path: &Path, devices: &[Device]) -> Result<()> {
    let (file, name) = (HostFile::open(path)?, name_of(path));
    if file.section(".hip_fatbin")?.is_empty() && file.section(".rocm_kpack_ref")?.is_empty() {
        return Ok(());
    }
    let mut code = GpuCode::of(file.bytes(), path)?;
    if devices.is_empty() {
        report.warning(
            "code",
            format!("there is no GPU to compare the code of {name} with"),
            "fix the problems above, or name a GPU with `--sim`",
        );
    }
    let mut seen = BTreeSet::new();
    for device in devices
        .iter()
        .filter(|device| seen.insert(device.properties().target.clone()))
    {
        let target = &device.properties().target;
        let (mut failures, mut count, mut has_spirv) = (Vec::new(), 0, false);
        for selected in code.select(device)? {
            count += 1;
            has_spirv |= matches!(selected, Ok(Choice::Spirv(_)));
            let checked = selected.and_then(|choice| match choice {
                Choice::Code(_) => Ok(()),
                Choice::Spirv(spirv) => spirv.check_compiler(),
            });
            match checked {
                Ok(()) => {}
                Err(error) if error.kind() == hip_rt::ErrorKind::NoCodeForGpu => {
                    failures.push(error.to_string())
                }
                Err(error) => return Err(error.into()),
            }
        }
        match (failures.first(), failures.len(), count) {
            (.., 0) => {}
            (None, ..) if has_spirv => report.ok(
                "code",
                format!("{name} has SPIR-V for {target}, and comgr is installed"),
            ),
            (None, ..) => report.ok("code", format!("{name} has code for {target}")),
            (Some(why), lacking, all) if lacking == all => {
                report.problem("code", format!("{name} has no code for {target}"), why)
            }
            (Some(why), lacking, all) => report.warning(
                "code",
                format!("{lacking} of the {all} bundles of {name} have no code for {target}"),
                why,
            ),
        }
    }
    Ok(())
}
