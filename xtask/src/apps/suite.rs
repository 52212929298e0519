//! Runs a sample of an application's own test suite, in batches on all cores.
//!
//! A crash fails the test that was running. Only light tests are drawn: matrix products up to about 140 on a side, tensors of
//! some hundred thousand elements, and FFTs of 20,000 points.

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::sample::{self, Case};
use super::stage::Stage;

/// Linux limits one argument to 128 KiB, and a batch's names go in one.
const BATCH_BYTES: usize = 100_000;

const PROGRESS_EVERY: Duration = Duration::from_secs(30);

/// What a line of a suite's output says of a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Started,
    Passed,
    Skipped,
    Failed,
}

/// A program that runs tests by name.
pub(super) trait Suite: Sync {
    /// The tests that are light enough for the software GPU.
    fn list(&self, stage: &Stage, gpus: &str) -> Result<Vec<Case>>;
    fn command(&self, stage: &Stage, gpus: &str, names: &[String]) -> Command;
    fn read<'a>(&self, line: &'a str) -> Option<(&'a str, Verdict)>;
    /// Whether to run one process at a time.
    fn is_slow_to_start(&self) -> bool {
        false
    }
}

/// Runs tests until `count` have passed or failed, or none is left. One that skips itself does not count.
pub(super) fn check(stage: &Stage, what: &str, gpus: &str, suite: &impl Suite, count: usize) {
    if stage.wants(gpus) {
        let count = stage.options.tests.map_or(count, |count| count as usize);
        let what = format!("{what} on {gpus}");
        stage.record(&what, run_sample(stage, &what, gpus, suite, count));
    }
}

/// Each chip gets a sample of its own.
pub(super) fn random(stage: &Stage, gpus: &str) -> fastrand::Rng {
    let mix = |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(u64::from(byte));
    fastrand::Rng::with_seed(gpus.bytes().fold(stage.options.seed, mix))
}

fn run_sample(
    stage: &Stage,
    what: &str,
    gpus: &str,
    suite: &impl Suite,
    count: usize,
) -> Result<String> {
    let mut cases = suite.list(stage, gpus)?;
    if let Some(text) = &stage.options.filter {
        cases.retain(|case| case.name.contains(text));
    }
    let workers = match suite.is_slow_to_start() {
        true => 1,
        false => thread::available_parallelism()?.get(),
    };
    let sample = Mutex::new(Sample {
        waiting: sample::shuffle(cases, &mut random(stage, gpus)).into(),
        wanted: count,
        batch: count.div_ceil(workers),
        ..Sample::default()
    });
    let progress = Mutex::new((0, Instant::now()));
    let count_one = || {
        let (done, shown) = &mut *progress.lock().unwrap();
        *done += 1;
        if shown.elapsed() > PROGRESS_EVERY {
            *shown = Instant::now();
            println!("  ...     {what}: {done} of {count}");
        }
    };
    let take = || sample.lock().unwrap().take();
    let work = || -> Result<()> {
        while let Some(names) = take() {
            let mut verdicts = BTreeMap::new();
            let transcript = stage.watch(suite.command(stage, gpus, &names), |line| {
                if let Some((name, verdict)) = suite.read(line) {
                    let before = verdicts.insert(name.to_owned(), verdict);
                    if verdict == Verdict::Passed && before != Some(Verdict::Failed) {
                        count_one();
                    }
                    // A suite may have several tests of one name.
                    if before == Some(Verdict::Failed) {
                        verdicts.insert(name.to_owned(), Verdict::Failed);
                    }
                }
            })?;
            let ending = transcript.check().err().map(|error| error.to_string());
            sample.lock().unwrap().settle(names, &verdicts, ending);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..workers).map(|_| scope.spawn(work)));
        (workers.into_iter()).try_for_each(|worker| worker.join().unwrap())
    })?;
    sample.into_inner()?.summary()
}

#[derive(Default)]
struct Sample {
    waiting: VecDeque<String>,
    /// How many more tests to start.
    wanted: usize,
    batch: usize,
    passed: usize,
    skipped: usize,
    failures: Vec<String>,
}

impl Sample {
    fn take(&mut self) -> Option<Vec<String>> {
        let mut bytes = 0;
        let next = self.waiting.iter().take(self.wanted.min(self.batch));
        let fitting = next.take_while(|name| {
            bytes += name.len() + 1;
            bytes <= BATCH_BYTES
        });
        let count = fitting.count();
        self.wanted -= count;
        (count > 0).then(|| self.waiting.drain(..count).collect())
    }

    /// Takes in a batch's results. `trouble` is what was wrong with its process, if anything was.
    fn settle(
        &mut self,
        names: Vec<String>,
        verdicts: &BTreeMap<String, Verdict>,
        trouble: Option<String>,
    ) {
        let failures_before = self.failures.len();
        let mut unreached = Vec::new();
        let mut has_died = false;
        for name in names {
            match verdicts.get(&name) {
                Some(Verdict::Passed) => self.passed += 1,
                Some(Verdict::Skipped) => {
                    self.skipped += 1;
                    self.wanted += 1;
                }
                Some(Verdict::Failed) => self.failures.push(name),
                Some(Verdict::Started) => {
                    has_died = true;
                    self.failures.push(format!("{name}, which did not end"));
                }
                None => unreached.push(name),
            }
        }
        if has_died {
            self.wanted += unreached.len();
            for name in unreached.into_iter().rev() {
                self.waiting.push_front(name);
            }
        } else if let [first, ..] = &unreached[..] {
            let count = unreached.len();
            let failure = format!("{count} tests that did not run, such as {first}");
            self.failures.extend([failure].into_iter().chain(trouble));
        } else if self.failures.len() == failures_before {
            self.failures.extend(trouble);
        }
    }

    fn summary(self) -> Result<String> {
        let (passed, skipped) = (self.passed, self.skipped);
        let shown = &self.failures[..self.failures.len().min(20)];
        ensure!(
            self.failures.is_empty(),
            "{passed} passed and {} failed:\n    {}",
            self.failures.len(),
            shown.join("\n    ")
        );
        ensure!(passed > 0, "no test ran; {skipped} skipped themselves");
        Ok(format!("{passed} passed, and {skipped} skipped themselves"))
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    /// Of the tests a to e, three are wanted, and the first batch ends as `verdicts` say.
    fn after(verdicts: &[Verdict], trouble: Option<&str>) -> Sample {
        let mut sample = Sample {
            waiting: "a b c d e".split(' ').map(String::from).collect(),
            wanted: 3,
            batch: 3,
            ..Sample::default()
        };
        let names = sample.take().unwrap();
        let verdicts = names.iter().cloned().zip(verdicts.to_vec()).collect();
        sample.settle(names, &verdicts, trouble.map(String::from));
        sample
    }

    #[test]
    fn a_skipped_test_is_replaced() {
        let mut sample = after(&[Passed, Skipped, Passed], None);
        assert_eq!(sample.take().unwrap(), ["d"]);
        assert_eq!(sample.take(), None);
        assert!(sample.summary().unwrap().starts_with("2 passed"));
    }

    #[test]
    fn a_crash_fails_its_test_and_the_rest_run_again() {
        let mut sample = after(&[Passed, Started], Some("a signal"));
        assert_eq!(sample.take().unwrap(), ["c"]);
        assert_eq!(sample.failures, ["b, which did not end"]);
    }

    #[test]
    fn only_tests_that_ran_in_a_sound_process_are_a_pass() {
        assert!(after(&[Passed; 3], None).summary().is_ok());
        assert!(after(&[Passed; 3], Some("a report")).summary().is_err());
        assert!(after(&[Passed, Failed, Passed], None).summary().is_err());
        assert!(after(&[Passed; 2], None).summary().is_err());
        assert!(after(&[Skipped; 3], None).summary().is_err());
    }
}
