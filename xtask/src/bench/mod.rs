//! `cargo xtask bench`: what HIP calls cost the host, beside AMD's runtime and beside bare stores.
//!
//! One C program runs on each runtime in turn. `docs/performance.md` has the method.

mod chart;
mod counts;
mod per_kernel;
mod program;
mod report;
mod rows;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::dist::{Dist, Profile};
use crate::figures::{self, Samples};
use crate::peer::Runtime;
use crate::{output_of, workspace_root};
pub use counts::{Counts, KINDS, counts};
pub use per_kernel::{Means, PER_KERNEL, per_kernel};
use program::{PM4_MODEL, PM4_VARIABLE, Program};
use report::{Figure, Growth, Report};
use rows::{ROWS, Row, SCENES, Session};

const COUNTS: &str = "counts";
const PM4_COUNTS: &str = "pm4-counts";
const EACH_MODEL: &str = "models";
const MODELS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
/// The most rounds of a measurement that takes seconds.
const FEW_ROUNDS: u32 = 3;

/// What to measure, and where the results go. Markdown always goes to standard output.
#[derive(clap::Args)]
pub struct Options {
    /// How often each runtime runs.
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// Only these rows or groups of rows, separated by commas.
    #[arg(long, value_delimiter = ',', value_parser = keys(), value_name = "ROWS")]
    only: Vec<String>,
    /// The software GPU.
    #[arg(long, default_value = "gfx90a", value_name = "GPU")]
    sim: String,
    /// Use the machine's own GPU, beside ROCm if that is installed. It has no floors or counts of packets, and
    /// a missed target is no failure.
    #[arg(long, conflicts_with = "sim")]
    hardware: bool,
    /// Write every figure, with each round's, as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a chart of the ratios, as SVG.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Measure the debug build, to try the benchmark out. Its times mean nothing.
    #[arg(long, conflicts_with = "publish")]
    dev: bool,
    /// Put the tables and the chart in docs/performance.md and reference/host-costs.md.
    #[arg(long, conflicts_with_all = ["only", "hardware"])]
    publish: bool,
}

fn keys() -> PossibleValuesParser {
    let (rows, scenes) = (ROWS.iter().map(|r| r.key), SCENES.iter().map(|s| s.key));
    PossibleValuesParser::new(rows.chain(scenes).chain([COUNTS, PM4_COUNTS, EACH_MODEL]))
}

impl Options {
    fn wants(&self, key: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == key)
    }

    fn rows(&self) -> impl Iterator<Item = &'static Row> {
        let is_possible = |row: &Row| !self.hardware || row.session != Session::Pm4;
        (ROWS.iter()).filter(move |row| self.wants(row.key) && is_possible(row))
    }

    fn rows_in(&self, session: Session) -> impl Iterator<Item = &'static Row> {
        self.rows().filter(move |row| row.session == session)
    }

    fn device(&self) -> String {
        match self.hardware {
            true if crate::is_model_preloaded() => {
                "Measured on a preloaded software GPU".to_owned()
            }
            true => "Measured on a real GPU".to_owned(),
            false => format!(
                "Host costs on a software {}, with no GPU behind them",
                self.sim
            ),
        }
    }
}

/// Each runtime's figures, by their names in the C program's output.
#[derive(Default)]
struct Measured(BTreeMap<(Runtime, String), Samples>);

impl Measured {
    fn add(&mut self, runtime: Runtime, name: &str, value: f64) {
        let samples = self.0.entry((runtime, name.to_owned())).or_default();
        samples.0.push(value);
    }

    fn get(&self, runtime: Runtime, name: &str) -> Samples {
        let samples = self.0.get(&(runtime, name.to_owned()));
        samples.cloned().unwrap_or_default()
    }

    fn figure(&self, row: &'static Row) -> Figure {
        Figure {
            row,
            ours: self.get(Runtime::Barehip, row.key),
            amd: self.get(Runtime::Amd, row.rival),
            floor: self.get(Runtime::Barehip, row.floor.unwrap_or_default()),
        }
    }

    fn run(
        &mut self,
        program: &Program,
        runtime: Runtime,
        session: Session,
        scenes: &[&str],
    ) -> Result<()> {
        if scenes.is_empty() || runtime == Runtime::Amd && !program.has_amd() {
            return Ok(());
        }
        let options = if session == Session::Working {
            ""
        } else {
            "no-execute"
        };
        let mut command = program.command(runtime, options);
        command.env(PM4_VARIABLE, (session == Session::Pm4).to_string());
        for line in output_of(command.args(scenes))?.lines() {
            let (name, value) = line.split_once('\t').context("a line has no figure")?;
            // Every process reports its start-up, and only one session's is wanted.
            if ROWS
                .iter()
                .all(|row| row.key != name || row.session == session)
            {
                self.add(runtime, name, value.parse()?);
            }
        }
        Ok(())
    }
}

fn measure(program: &Program, options: &Options) -> Result<Measured> {
    use Runtime::{Amd, Barehip};
    let scenes = |session| Vec::from_iter(options.rows_in(session).map(|row| row.scene));
    let (calls, working) = (scenes(Session::Calls), scenes(Session::Working));
    // They write packets behind the runtime's back, with arguments that no kernel should run on.
    let floors = options
        .rows()
        .filter_map(|row| row.floor.filter(|_| !options.hardware));
    let calls_and_floors = Vec::from_iter(calls.iter().copied().chain(floors));
    let mut growth = scenes(Session::Growth);
    growth.extend(
        SCENES
            .iter()
            .map(|s| s.key)
            .filter(|key| options.wants(key)),
    );

    // ROCm compiles its own kernels the first time, and keeps them on disk.
    Measured::default().run(program, Amd, Session::Calls, &["start"])?;

    let mut measured = Measured::default();
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        measured.run(program, Barehip, Session::Calls, &calls_and_floors)?;
        measured.run(program, Amd, Session::Calls, &calls)?;
        if round <= FEW_ROUNDS {
            measured.run(program, Barehip, Session::Working, &working)?;
            measured.run(program, Amd, Session::Working, &working)?;
            for scene in &growth {
                measured.run(program, Barehip, Session::Growth, &[scene])?;
            }
        }
    }
    for row in options.rows_in(Session::File) {
        for runtime in [Barehip]
            .into_iter()
            .chain(program.has_amd().then_some(Amd))
        {
            measured.add(runtime, row.key, program.stripped_size(runtime)? as f64);
        }
    }
    Ok(measured)
}

/// Our graphs as PM4, in turns with ROCm's on the same model. A real GPU tries PM4 only in `test-gpu`.
fn measure_pm4(dist: &Dist, options: &Options) -> Result<Measured> {
    let (mut measured, rows) = (Measured::default(), || options.rows_in(Session::Pm4));
    if rows().next().is_some() {
        let program = Program::build(dist, Some(PM4_MODEL))?;
        let ours = Vec::from_iter(rows().map(|row| row.scene));
        let theirs = Vec::from_iter(rows().map(|row| row.rival));
        for _ in 0..options.rounds {
            measured.run(&program, Runtime::Barehip, Session::Pm4, &ours)?;
            measured.run(&program, Runtime::Amd, Session::Calls, &theirs)?;
        }
    }
    Ok(measured)
}

/// A module launch on each model, in turns, so that all meet the machine in the same mood.
fn launches_by_model(dist: &Dist, rounds: u32) -> Result<Vec<(&'static str, Figure)>> {
    let programs =
        MODELS.map(|model| Ok((Program::build(dist, Some(model))?, Measured::default())));
    let mut programs = programs.into_iter().collect::<Result<Vec<_>>>()?;
    let row = &ROWS[0];
    for _ in 0..rounds {
        for (program, measured) in &mut programs {
            for runtime in [Runtime::Barehip, Runtime::Amd] {
                measured.run(program, runtime, Session::Calls, &[row.scene])?;
            }
        }
    }
    let figures = programs.iter().map(|(_, measured)| measured.figure(row));
    Ok(MODELS.into_iter().zip(figures).collect())
}

fn setting(program: &Program, options: &Options) -> Result<String> {
    Ok(format!(
        "{}, {}. The host has {}. A figure is the median of its rounds, with their \
         range. Rounds: {}, or {} where one takes seconds.",
        options.device(),
        program.company(),
        figures::host()?,
        options.rounds,
        options.rounds.min(FEW_ROUNDS)
    ))
}

fn report(dist: &Dist, options: &Options) -> Result<Report> {
    let program = Program::build(dist, (!options.hardware).then_some(&options.sim))?;
    let measured = measure(&program, options)?;
    let as_pm4 = measure_pm4(dist, options)?;
    let figures = options.rows().map(|row| match row.session {
        Session::Pm4 => as_pm4.figure(row),
        _ => measured.figure(row),
    });
    let scenes = SCENES.iter().filter(|scene| options.wants(scene.key));
    let costs = scenes.flat_map(|scene| scene.costs.iter().map(move |&cost| (scene, cost)));
    let growth = costs.map(|(scene, cost)| {
        let name = |size| format!("{}:{}:{size}", scene.key, cost.0);
        let [small, large] =
            ["small", "large"].map(|size| measured.get(Runtime::Barehip, &name(size)));
        Growth {
            scene,
            cost,
            small,
            large,
        }
    });
    Ok(Report {
        setting: setting(&program, options)?,
        figures: figures.collect(),
        growth: growth.collect(),
        models: match options.wants(EACH_MODEL) && !options.hardware {
            true => launches_by_model(dist, options.rounds)?,
            false => Vec::new(),
        },
        counts: match options.wants(COUNTS) && !options.hardware {
            true => counts(dist, &options.sim)?,
            false => Vec::new(),
        },
        per_kernel: match options.wants(PM4_COUNTS) && !options.hardware {
            true => per_kernel(dist)?,
            false => Vec::new(),
        },
    })
}

fn publish(markdown: &str, chart: &str) -> Result<()> {
    let picture = "![ROCm's cost divided by barehip's](performance.svg)";
    // The manual gets the first table, and the reference the others.
    let second = markdown.match_indices("\n### ").nth(1);
    let (costs, further) = markdown.split_at(second.map_or(markdown.len(), |(at, _)| at));
    figures::publish("docs/performance.md", &format!("{picture}\n\n{costs}"))?;
    figures::publish("reference/host-costs.md", further.trim_start())?;
    Ok(fs::write(
        workspace_root().join("docs/performance.svg"),
        chart,
    )?)
}

/// Measures, and writes the results. It fails after that if any target was missed.
pub fn run(options: &Options) -> Result<()> {
    let profile = if options.dev {
        Profile::Dev
    } else {
        Profile::Release
    };
    let report = report(&Dist::build(profile)?, options)?;
    let (markdown, chart) = (
        report.markdown(),
        chart::svg(&report.figures, &options.device()),
    );
    print!("{markdown}");
    for (path, text) in [
        (&options.json, &format!("{:#}\n", report.json())),
        (&options.chart, &chart),
    ] {
        if let Some(path) = path {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    if options.publish {
        publish(&markdown, &chart)?;
    }
    let misses = report.misses();
    ensure!(
        misses.is_empty() || options.hardware,
        "targets missed: {}",
        misses.join(", ")
    );
    Ok(())
}
