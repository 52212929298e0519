//! The figures, judged against their targets, as Markdown and as JSON.

use std::fmt::Write;

use serde_json::{Value, json};

use super::counts::{Counts, KINDS};
use super::per_kernel::{Means, PER_KERNEL};
use super::rows::{MOST_GROWTH, ROWS, Row, Scene, Target, Unit};
use crate::figures::{Samples, ratio_text};

impl Samples {
    fn text(&self, unit: Unit) -> String {
        let Some(spread) = self.spread() else {
            return String::new();
        };
        let (scale, name, digits) = scale(unit, spread[0]);
        let [middle, low, high] = spread.map(|value| format!("{:.digits$}", value / scale));
        match low == high {
            true => format!("{middle}{name}"),
            false => format!("{middle}{name} ({low}–{high})"),
        }
    }

    fn json(&self) -> Value {
        self.spread().map_or(Value::Null, |[median, least, most]| {
            json!({"median": median, "least": least, "most": most, "rounds": self.0})
        })
    }
}

/// A divisor, a suffix and a count of decimals that suit the value.
fn scale(unit: Unit, value: f64) -> (f64, &'static str, usize) {
    match (unit, value.abs()) {
        (Unit::Nanoseconds, 1e6..) => (1e6, " ms", 1),
        (Unit::Nanoseconds, 1e3..) => (1e3, " µs", 1),
        (Unit::Nanoseconds, _) => (1.0, " ns", 0),
        (Unit::Bytes, 1e6..) => (1e6, " MB", 1),
        (Unit::Bytes, _) => (1e3, " kB", 0),
        (Unit::Count, _) => (1.0, "", 0),
        (Unit::Times, _) => (1.0, "", 2),
        (Unit::Percent, _) => (1.0, "%", 2),
    }
}

pub(super) fn amount(unit: Unit, value: f64) -> String {
    Samples(vec![value]).text(unit)
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

pub(super) struct Figure {
    pub(super) row: &'static Row,
    pub(super) ours: Samples,
    pub(super) amd: Samples,
    pub(super) floor: Samples,
}

impl Figure {
    /// ROCm's figure over ours, where the target is such a ratio.
    pub(super) fn ratio(&self) -> Option<f64> {
        (self.amd.over(&self.ours)).filter(|_| matches!(self.row.target, Target::Better(_)))
    }

    pub(super) fn is_met(&self) -> bool {
        match self.row.target {
            Target::Better(times) => self.ratio().is_some_and(|ratio| ratio >= times),
            Target::AtMost(limit) => self.ours.median().is_some_and(|ours| ours <= limit),
        }
    }

    fn target(&self) -> String {
        match self.row.target {
            Target::Better(times) => format!("ratio ≥ {times}"),
            Target::AtMost(limit) => format!("≤ {}", amount(self.row.unit, limit)),
        }
    }
}

pub(super) struct Growth {
    pub(super) scene: &'static Scene,
    pub(super) cost: (&'static str, &'static str),
    pub(super) small: Samples,
    pub(super) large: Samples,
}

impl Growth {
    fn ratio(&self) -> Option<f64> {
        self.large.over(&self.small)
    }

    fn is_met(&self) -> bool {
        self.ratio().is_some_and(|ratio| ratio <= MOST_GROWTH)
    }
}

pub(super) struct Report {
    /// What it was measured on, as a sentence.
    pub(super) setting: String,
    pub(super) figures: Vec<Figure>,
    pub(super) growth: Vec<Growth>,
    /// A launch on each model.
    pub(super) models: Vec<(&'static str, Figure)>,
    pub(super) counts: Vec<Counts>,
    /// What a kernel of a graph is, in each form.
    pub(super) per_kernel: Vec<(&'static str, Means)>,
}

fn table(text: &mut String, heading: &str, columns: &[&str], rows: Vec<Vec<String>>) {
    if !rows.is_empty() {
        let (names, rule) = (columns.join(" | "), "|---".repeat(columns.len()));
        let rows = String::from_iter(rows.iter().map(|row| format!("| {} |\n", row.join(" | "))));
        let _ = write!(text, "\n### {heading}\n\n| {names} |\n{rule}|\n{rows}");
    }
}

impl Report {
    pub(super) fn misses(&self) -> Vec<String> {
        let figures = self.figures.iter().filter(|figure| !figure.is_met());
        let growth = self.growth.iter().filter(|growth| !growth.is_met());
        let counts = self.counts.iter().filter(|counts| !counts.are_met());
        (figures.map(|figure| figure.row.key.to_owned()))
            .chain(growth.map(|growth| format!("{}:{}", growth.scene.key, growth.cost.0)))
            .chain(
                self.models
                    .iter()
                    .filter(|(_, figure)| !figure.is_met())
                    .map(|(model, _)| format!("models:{model}")),
            )
            .chain(counts.map(|counts| format!("counts:{}", counts.call)))
            .collect()
    }

    pub(super) fn markdown(&self) -> String {
        let mut text = format!("{}\n", self.setting);
        let figures = self.figures.iter().map(|figure| {
            let (unit, floors) = (figure.row.unit, figure.ours.over(&figure.floor));
            vec![
                figure.row.title.to_owned(),
                figure.ours.text(unit),
                figure.amd.text(unit),
                figure.floor.text(unit),
                floors.map_or_else(String::new, |floors| format!("{floors:.1}")),
                ratio_text(figure.ratio()),
                figure.target(),
                // With no figure of ROCm's, a ratio is neither met nor missed.
                match (figure.row.target, figure.ratio()) {
                    (Target::Better(_), None) => String::new(),
                    _ => verdict(figure.is_met()).to_owned(),
                },
            ]
        });
        let columns = "Work,barehip,ROCm,Floor,barehip ÷ floor,ROCm ÷ barehip,Target,Result";
        let columns = Vec::from_iter(columns.split(','));
        table(&mut text, "Costs", &columns, figures.collect());

        let models = self.models.iter().map(|(model, figure)| {
            let [ours, amd] = [&figure.ours, &figure.amd].map(|it| it.text(figure.row.unit));
            vec![(*model).to_owned(), ours, amd, ratio_text(figure.ratio())]
        });
        let columns = ["Software GPU", "barehip", "ROCm", "ROCm ÷ barehip"];
        table(
            &mut text,
            "A launch on each model",
            &columns,
            models.collect(),
        );

        let counts = self.counts.iter().rev().map(|counts| {
            let row = ROWS.iter().find(|row| row.key == counts.call);
            let pairs = std::iter::zip(counts.ours, counts.amd);
            std::iter::once(row.map_or(&*counts.call, |row| row.title).to_owned())
                .chain(pairs.map(|(ours, amd)| format!("{ours:.2} / {amd:.2}")))
                .chain([verdict(counts.are_met()).to_owned()])
                .collect()
        });
        let columns = [&["barehip / ROCm"][..], &KINDS, &["Result"]].concat();
        table(
            &mut text,
            "What the GPU is given",
            &columns,
            counts.collect(),
        );

        let forms = self.per_kernel.iter().map(|(form, counts)| {
            let cell = |count: Option<f64>| count.map_or_else(String::new, |it| format!("{it:.3}"));
            Vec::from_iter(std::iter::once((*form).to_owned()).chain(counts.map(cell)))
        });
        let columns = [&["A chain of 200 on gfx1100"][..], &PER_KERNEL].concat();
        let heading = "What the GPU is given for each kernel of a graph";
        table(&mut text, heading, &columns, forms.collect());

        let growth = self.growth.iter().map(|growth| {
            vec![
                growth.scene.title.to_owned(),
                growth.cost.1.to_owned(),
                growth.small.text(Unit::Nanoseconds),
                growth.large.text(Unit::Nanoseconds),
                format!("{:.1}", growth.ratio().unwrap_or(f64::NAN)),
                verdict(growth.is_met()).to_owned(),
            ]
        });
        let target = format!("At most {MOST_GROWTH}");
        let columns = ["From", "Work", "Small", "Large", "Large ÷ small", &target];
        table(&mut text, "Growth", &columns, growth.collect());
        text
    }

    pub(super) fn json(&self) -> Value {
        let figures = self.figures.iter().map(|figure| {
            let unit = match figure.row.unit {
                Unit::Nanoseconds => "ns",
                Unit::Bytes => "bytes",
                Unit::Count => "count",
                Unit::Times => "ratio",
                Unit::Percent => "percent",
            };
            json!({
                "key": figure.row.key, "title": figure.row.title, "unit": unit,
                "barehip": figure.ours.json(), "rocm": figure.amd.json(),
                "floor": figure.floor.json(), "ratio": figure.ratio(),
                "target": figure.target(), "met": figure.is_met(),
            })
        });
        let growth = self.growth.iter().map(|growth| {
            json!({
                "scene": growth.scene.key, "cost": growth.cost.0, "unit": "ns",
                "small": growth.small.json(), "large": growth.large.json(),
                "ratio": growth.ratio(), "met": growth.is_met(),
            })
        });
        let counts = self.counts.iter().map(|counts| {
            json!({
                "key": counts.call, "kinds": KINDS, "barehip": counts.ours, "rocm": counts.amd,
                "met": counts.are_met(),
            })
        });
        let models = self.models.iter().map(|(model, figure)| {
            json!({"model": model, "barehip": figure.ours.json(), "rocm": figure.amd.json()})
        });
        let forms = (self.per_kernel.iter())
            .map(|(form, counts)| json!({"form": form, "kinds": PER_KERNEL, "counts": counts}));
        json!({
            "per_kernel": Vec::from_iter(forms),
            "models": Vec::from_iter(models),
            "setting": self.setting, "costs": Vec::from_iter(figures),
            "growth": Vec::from_iter(growth), "counts": Vec::from_iter(counts),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_a_miss_and_ratios_are_taken_within_rounds() {
        let figure = Figure {
            row: &ROWS[0],
            ours: Samples(vec![100.0, 50.0, 40.0]),
            amd: Samples(vec![1999.0, 2000.0, 400.0]),
            floor: Samples(vec![10.0; 3]),
        };
        let report = Report {
            setting: String::new(),
            figures: vec![figure],
            growth: vec![],
            models: vec![],
            counts: vec![],
            per_kernel: vec![],
        };
        let row =
            "| 50 ns (40–100) | 2.0 µs (0.4–2.0) | 10 ns | 5.0 | 19.9 | ratio ≥ 20 | **missed** |";
        assert!(report.markdown().contains(row), "{}", report.markdown());
        assert_eq!(report.misses(), ["launch"]);
        assert_eq!(report.json()["costs"][0]["met"], false);
    }
}
