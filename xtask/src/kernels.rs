//! `cargo xtask kernels [--check] [FILTER]`: builds the GPU binaries that are checked in.
//!
//! Every `.hip`, `.cl` and `.s` file below a folder named `kernels` is a source. It is built at `-O2`
//! without AMD's headers and device libraries, and the binary is written beside it. A HIP source therefore
//! spells out `__attribute__((global))` and uses clang's `__builtin_amdgcn_*`; it may include a `.h` file.
//!
//! By default `NAME.hip` gives `NAME.gfx90a.co`, a bare code object from clang-19. Lines of the form
//! `// build: OUTPUT [COMPILER] [FLAG...]`, in the comment that opens the source, replace that default:
//!
//! ```text
//! // build: add.gfx90a.co
//! // build: add.gfx1100.co -O0 -DTILE=8
//! // build: add.v3.gfx90a.co clang-15 -mcode-object-version=3
//! // build: add.xnack.co --offload-arch=gfx90a:xnack+
//! // build: add.bundle --offload-arch=gfx90a,gfx1100
//! // build: add.zstd.bundle --offload-arch=gfx90a --offload-compress
//! ```
//!
//! - An output that ends in `.co` is a bare code object. One that ends in `.bundle` is an offload bundle,
//!   which only a HIP source can give.
//! - The target is the part of the output's name that starts with `gfx`, else gfx90a. `--offload-arch=`
//!   (HIP) or `-mcpu=` (OpenCL and assembly) overrides it.
//! - Flags are split at spaces and come last, so they override the defaults.
//! - A leading `NAME=value` among them sets a variable in the compiler's environment.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{output_of, workspace_root};

const DEFAULT_COMPILER: &str = "clang-19";
const DEFAULT_TARGET: &str = "gfx90a";
const SOURCE_EXTENSIONS: [&str; 3] = ["hip", "cl", "s"];
const OUTPUT_EXTENSIONS: [&str; 2] = ["co", "bundle"];

/// Builds every kernel whose path contains `filter`. With `check`, compares and does not write.
pub fn rebuild(check: bool, filter: Option<&str>) -> Result<()> {
    let root = workspace_root();
    let mut files = Vec::new();
    collect_kernel_files(root, false, &mut files)?;
    files.sort();

    let mut outputs = Vec::new();
    let mut problems = Vec::new();
    let short = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    for source in files
        .iter()
        .filter(|file| has_extension(file, &SOURCE_EXTENSIONS))
    {
        if filter.is_some_and(|text| !short(source).contains(text)) {
            continue;
        }
        let context = || format!("cannot build {}", short(source));
        for recipe in recipes(source, &fs::read_to_string(source)?).with_context(context)? {
            let built = recipe.build(source).with_context(context)?;
            let output = source.with_file_name(&recipe.output);
            if fs::read(&output).ok().as_ref() != Some(&built) {
                if check {
                    problems.push(format!(
                        "{} is out of date: run `cargo xtask kernels`",
                        short(&output)
                    ));
                } else {
                    fs::write(&output, built)?;
                    println!("wrote {}", short(&output));
                }
            }
            outputs.push(output);
        }
    }
    if filter.is_none() {
        let orphans = files
            .iter()
            .filter(|file| has_extension(file, &OUTPUT_EXTENSIONS) && !outputs.contains(file));
        problems.extend(orphans.map(|file| {
            format!(
                "{} has no source: delete it, or add a `// build:` line",
                short(file)
            )
        }));
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    println!("{} kernel binaries match their sources", outputs.len());
    Ok(())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
}

fn collect_kernel_files(folder: &Path, in_kernels: bool, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if !entry.file_type()?.is_dir() {
            files.extend(in_kernels.then(|| entry.path()));
        } else if name != "target" && !name.as_encoded_bytes().starts_with(b".") {
            collect_kernel_files(&entry.path(), in_kernels || name == "kernels", files)?;
        }
    }
    Ok(())
}

/// How one binary is made from a source.
#[derive(Debug, PartialEq)]
struct Recipe {
    output: String,
    compiler: String,
    flags: Vec<String>,
}

fn recipes(source: &Path, text: &str) -> Result<Vec<Recipe>> {
    let opening_comment = text
        .lines()
        .filter(|line| !line.is_empty())
        .map_while(|line| line.strip_prefix("//"));
    let mut directives: Vec<_> = opening_comment
        .filter_map(|line| line.trim_start().strip_prefix("build:"))
        .collect();
    let default = format!(
        "{}.{DEFAULT_TARGET}.co",
        source.file_stem().unwrap_or_default().display()
    );
    if directives.is_empty() {
        directives.push(&default);
    }
    directives.into_iter().map(Recipe::parse).collect()
}

impl Recipe {
    fn parse(directive: &str) -> Result<Self> {
        let mut words = directive.split_whitespace().map(str::to_owned).peekable();
        let output = words.next().unwrap_or_default();
        ensure!(
            has_extension(Path::new(&output), &OUTPUT_EXTENSIONS) && !output.contains('/'),
            "`build:` must be followed by a file name that ends in .co or .bundle, not {output:?}"
        );
        let compiler = words
            .next_if(|word| word.starts_with("clang"))
            .unwrap_or_else(|| DEFAULT_COMPILER.into());
        Ok(Self {
            output,
            compiler,
            flags: words.collect(),
        })
    }

    fn build(&self, source: &Path) -> Result<Vec<u8>> {
        let is_hip = has_extension(source, &["hip"]);
        let is_bundle = self.output.ends_with(".bundle");
        ensure!(
            is_hip || !is_bundle,
            "only a HIP source can give the bundle {}",
            self.output
        );

        // A relative name and a fixed unit id keep the checkout's path out of the binary.
        let mut clang = Command::new(&self.compiler);
        clang.current_dir(source.parent().context("a source has a folder")?);
        clang.args(["-O2", "-nogpulib"]);
        let target_flag = if is_hip {
            clang.args([
                "-x",
                "hip",
                "-std=c++17",
                "-nogpuinc",
                "--cuda-device-only",
                "-c",
            ]);
            clang.arg(format!("-cuid={}", self.output));
            clang.args((!is_bundle).then_some("--no-gpu-bundle-output"));
            "--offload-arch="
        } else {
            clang.arg("--target=amdgcn-amd-amdhsa");
            clang.args(has_extension(source, &["cl"]).then_some("-cl-std=CL2.0"));
            "-mcpu="
        };
        if !self.flags.iter().any(|flag| flag.starts_with(target_flag)) {
            let target = self.output.split('.').find(|part| part.starts_with("gfx"));
            clang.arg(format!("{target_flag}{}", target.unwrap_or(DEFAULT_TARGET)));
        }
        let first_flag = self.flags.iter().position(|word| word.starts_with('-'));
        let (variables, flags) = self.flags.split_at(first_flag.unwrap_or(self.flags.len()));
        for variable in variables {
            let (name, value) = variable
                .split_once('=')
                .with_context(|| format!("{variable:?} is neither a flag nor NAME=value"))?;
            clang.env(name, value);
        }

        let scratch = tempfile::tempdir()?;
        let built = scratch.path().join(&self.output);
        clang
            .args(flags)
            .arg(source.file_name().unwrap_or_default())
            .arg("-o")
            .arg(&built);
        output_of(&mut clang)?;
        Ok(fs::read(built)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_without_directives_gives_one_gfx90a_code_object() {
        let found = recipes(
            Path::new("kernels/add.hip"),
            "// Adds.\nint x;\n// build: late.co\n",
        )
        .unwrap();
        assert_eq!(
            found,
            [Recipe {
                output: "add.gfx90a.co".into(),
                compiler: "clang-19".into(),
                flags: vec![]
            }]
        );
    }

    #[test]
    fn directives_name_outputs_compilers_and_flags() {
        let text = "// Adds.\n\n// build: a.co clang-15 -O0 -g\n// build: a.bundle\n";
        let found = recipes(Path::new("a.hip"), text).unwrap();
        assert_eq!(
            found[0],
            Recipe {
                output: "a.co".into(),
                compiler: "clang-15".into(),
                flags: vec!["-O0".into(), "-g".into()]
            }
        );
        assert_eq!(found[1].output, "a.bundle");
    }

    #[test]
    fn an_output_must_be_a_binary_beside_its_source() {
        for directive in ["", "a.hip", "../a.co", "-O0"] {
            assert!(Recipe::parse(directive).is_err(), "{directive}");
        }
    }
}
