//! What the benchmark times. Each row checks its results, since a time for wrong work is worth nothing.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::ANNOUNCEMENT;
use super::first_steps::{compare, fill_with_pattern};
use super::hip::{Event, Hip, Kernel, Memory, Place, Stream};
use crate::test_gpu::name_of;

/// Kernels in a chain.
const LINKS: u32 = 128;
const LINKS_WITH_SCRATCH: u32 = 8;
/// Sixteen work-groups, so that a chain crosses all the caches of an MI300X.
const ITEMS: u32 = 1024;
/// How far from its own word a work-item of `link` reads.
const STRIDE: u32 = 65;

/// Sleeps of `pause`. The first makes about a millisecond, which outlasts a default wait's spinning.
const LONG_KERNEL: u32 = 200;
/// This ends a gate within a second, in case a runtime waits for the GPU while it is given the chain.
const LONGEST_GATE: u32 = 1 << 17;

/// Sizes of copies, in words.
const SMALL: usize = 1 << 10;
const MEDIUM: usize = 32 << 10;
const LARGE: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(in crate::test_gpu) enum Row {
    /// A launch, on the host
    Launch,
    /// A kernel of a chain that is queued already, by the GPU's clock
    ChainOnGpu,
    /// A kernel of a chain in a stream
    Chain,
    /// A kernel of a chain in a graph
    GraphChain,
    /// The same, if every other kernel has scratch
    GraphScratch,
    /// The same, captured anew for each replay
    GraphUpdate,
    /// A kernel of four chains in four streams
    FourChains,
    /// A kernel of a chain with 4 KiB of scratch
    ScratchChain,
    /// Launch to completion
    RoundTrip,
    /// The same for a long kernel, less its own time
    WakeUp,
    /// Copy 4 KiB to the device
    SmallToDevice,
    /// Copy 4 KiB to the host
    SmallToHost,
    /// Copy 128 KiB to the device
    MediumToDevice,
    /// Copy 128 KiB to the host
    MediumToHost,
    /// Copy 32 MiB to the device
    LargeToDevice,
    /// Copy 32 MiB to the host
    LargeToHost,
    /// Copy 32 MiB within the device
    LargeWithin,
    /// Copy 4 KiB from pageable memory
    SmallFromPageable,
    /// Copy 4 KiB to pageable memory
    SmallToPageable,
    /// Copy 32 MiB from pageable memory
    LargeFromPageable,
    /// Copy 32 MiB to pageable memory
    LargeToPageable,
}

impl Row {
    pub(in crate::test_gpu) fn title(self) -> String {
        let help = (self.to_possible_value()).and_then(|it| Some(it.get_help()?.to_string()));
        help.unwrap_or_default()
    }
}

/// Prints a line for each row: its name, and the 10th, 50th and 90th percentile of its microseconds.
pub(super) fn print(hip: &Hip, rows: &[Row], each: Duration) -> Result<()> {
    let module = hip.load_kernels()?;
    let bench = Bench {
        hip,
        stream: hip.create_stream()?,
        events: [hip.create_event()?, hip.create_event()?],
        gate: hip.allocate(Place::Pinned, 1)?,
        link: hip.kernel(&module, c"link")?,
        link_through_scratch: hip.kernel(&module, c"link_through_scratch")?,
        link_through_kept_scratch: hip.kernel(&module, c"link_through_kept_scratch")?,
        pause: hip.kernel(&module, c"pause")?,
        each,
    };
    for row in rows {
        let name = name_of(row);
        println!("{ANNOUNCEMENT}{name}");
        let mut samples = bench.measure(*row).with_context(|| row.title())?;
        samples.sort_by(f64::total_cmp);
        let [low, median, high] = [10, 50, 90].map(|it| samples[samples.len() * it / 100]);
        println!(
            "{name}: {low:.4} {median:.4} {high:.4} us, of {}",
            samples.len()
        );
    }
    Ok(())
}

fn microseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// Kernels of which each needs all that the one before it wrote.
struct Chain<'a> {
    hip: &'a Hip,
    stream: Stream,
    kernel: Kernel,
    /// They take turns as source and target.
    buffers: [Memory; 2],
    mirror: Memory,
    links: Cell<u32>,
}

impl<'a> Chain<'a> {
    fn new(hip: &'a Hip, stream: Stream, kernel: Kernel) -> Result<Self> {
        let allocate = |place| hip.allocate(place, ITEMS as usize);
        let buffers = [allocate(Place::Device)?, allocate(Place::Device)?];
        let mut mirror = allocate(Place::Pinned)?;
        fill_with_pattern(mirror.host(), 0);
        hip.copy(stream, &buffers[0], &mirror)?;
        Ok(Self {
            hip,
            stream,
            kernel,
            buffers,
            mirror,
            links: Cell::new(0),
        })
    }

    fn extend(&self, links: u32) -> Result<()> {
        self.extend_by_turns(&[self.kernel], links)
    }

    fn extend_by_turns(&self, kernels: &[Kernel], links: u32) -> Result<()> {
        for &kernel in kernels.iter().cycle().take(links as usize) {
            let from = self.links.replace(self.links.get() + 1) as usize % 2;
            let buffers = [&self.buffers[1 - from], &self.buffers[from]];
            self.hip.launch(self.stream, kernel, buffers, ITEMS)?;
        }
        Ok(())
    }

    fn finish(&self, links: u32) -> Result<()> {
        self.extend(links)?;
        self.hip.synchronize(self.stream)
    }

    fn check(mut self) -> Result<()> {
        let links = self.links.get();
        (self.hip).copy(self.stream, &self.mirror, &self.buffers[links as usize % 2])?;
        let wanted = (0..ITEMS).map(|item| (item + links % ITEMS * STRIDE) % ITEMS + links);
        compare(self.mirror.host(), &Vec::from_iter(wanted))
    }
}

struct Bench<'a> {
    hip: &'a Hip,
    stream: Stream,
    events: [Event; 2],
    /// `pause` ends early when this is not zero.
    gate: Memory,
    link: Kernel,
    link_through_scratch: Kernel,
    link_through_kept_scratch: Kernel,
    pause: Kernel,
    /// The time for one row.
    each: Duration,
}

impl Bench<'_> {
    fn measure(&self, row: Row) -> Result<Vec<f64>> {
        use Place::{Device, Pageable, Pinned};
        let whole = |chain: &Chain<'_>, links| microseconds(|| chain.finish(links));
        match row {
            Row::Launch => self.chain(self.link, LINKS, |it, links| {
                Ok(self.behind_gate(it, links)?.0)
            }),
            Row::ChainOnGpu => self.chain(self.link, LINKS, |it, links| {
                Ok(self.behind_gate(it, links)?.1)
            }),
            Row::Chain => self.chain(self.link, LINKS, whole),
            Row::GraphChain => self.graph(self.link),
            Row::GraphScratch => self.graph(self.link_through_kept_scratch),
            Row::GraphUpdate => self.updated_graph(),
            Row::FourChains => self.four_chains(),
            Row::ScratchChain => self.chain(self.link_through_scratch, LINKS_WITH_SCRATCH, whole),
            Row::RoundTrip => self.chain(self.link, 1, whole),
            Row::WakeUp => self.wake_up(),
            Row::SmallToDevice => self.copies(Device, Pinned, SMALL),
            Row::SmallToHost => self.copies(Pinned, Device, SMALL),
            Row::MediumToDevice => self.copies(Device, Pinned, MEDIUM),
            Row::MediumToHost => self.copies(Pinned, Device, MEDIUM),
            Row::LargeToDevice => self.copies(Device, Pinned, LARGE),
            Row::LargeToHost => self.copies(Pinned, Device, LARGE),
            Row::LargeWithin => self.copies(Device, Device, LARGE),
            Row::SmallFromPageable => self.copies(Device, Pageable, SMALL),
            Row::SmallToPageable => self.copies(Pageable, Device, SMALL),
            Row::LargeFromPageable => self.copies(Device, Pageable, LARGE),
            Row::LargeToPageable => self.copies(Pageable, Device, LARGE),
        }
    }

    /// The first fifth of the time warms up caches and clocks. Both parts take at least one sample.
    fn samples(&self, mut sample: impl FnMut() -> Result<f64>) -> Result<Vec<f64>> {
        let mut samples = Vec::new();
        for part in [self.each / 5, self.each * 4 / 5] {
            samples.clear();
            let start = Instant::now();
            while samples.is_empty() || start.elapsed() < part {
                samples.push(sample()?);
            }
        }
        Ok(samples)
    }

    /// What `time` gives for `links` more kernels, for each of them.
    fn chain(
        &self,
        kernel: Kernel,
        links: u32,
        time: impl Fn(&Chain<'_>, u32) -> Result<f64>,
    ) -> Result<Vec<f64>> {
        let chain = Chain::new(self.hip, self.stream, kernel)?;
        let samples = self.samples(|| Ok(time(&chain, links)? / f64::from(links)))?;
        chain.check().map(|()| samples)
    }

    /// Queues the kernels while the GPU is held, so that neither side waits for the other. Returns the
    /// host's time and the GPU's.
    fn behind_gate(&self, chain: &Chain<'_>, links: u32) -> Result<(f64, f64)> {
        let (hip, stream) = (self.hip, self.stream);
        self.gate.publish(0);
        hip.launch(
            stream,
            self.pause,
            [&Memory::NULL, &self.gate],
            LONGEST_GATE,
        )?;
        hip.record(stream, self.events[0])?;
        let on_host = microseconds(|| chain.extend(links))?;
        hip.record(stream, self.events[1])?;
        self.gate.publish(1);
        hip.synchronize(stream)?;
        Ok((on_host, hip.microseconds_between(self.events)?))
    }

    /// Every other kernel is `other`. That also runs in the stream between replays, which must not upset it.
    fn graph(&self, other: Kernel) -> Result<Vec<f64>> {
        let (hip, stream) = (self.hip, self.stream);
        let chain = Chain::new(hip, stream, other)?;
        let graph = hip.capture(stream, || chain.extend_by_turns(&[self.link, other], LINKS))?;
        chain.links.set(0);
        let samples = self.samples(|| {
            chain.finish(2)?;
            chain.links.set(chain.links.get() + LINKS);
            let replay = || {
                hip.replay(stream, &graph)
                    .and_then(|()| hip.synchronize(stream))
            };
            Ok(microseconds(replay)? / f64::from(LINKS))
        })?;
        chain.check().map(|()| samples)
    }

    /// The number of kernels is odd, so each gets other arguments at each replay.
    fn updated_graph(&self) -> Result<Vec<f64>> {
        let (hip, stream, links) = (self.hip, self.stream, LINKS - 1);
        let chain = Chain::new(hip, stream, self.link)?;
        let graph = hip.capture(stream, || chain.extend(links))?;
        chain.links.set(0);
        let step = || {
            hip.recapture(stream, &graph, || chain.extend(links))?;
            hip.replay(stream, &graph)?;
            hip.synchronize(stream)
        };
        let samples = self.samples(|| Ok(microseconds(step)? / f64::from(links)))?;
        chain.check().map(|()| samples)
    }

    fn four_chains(&self) -> Result<Vec<f64>> {
        let mut chains = vec![Chain::new(self.hip, self.stream, self.link)?];
        for _ in 1..4 {
            chains.push(Chain::new(self.hip, self.hip.create_stream()?, self.link)?);
        }
        let in_turns = || {
            (chains.iter().cycle().take(LINKS as usize)).try_for_each(|it| it.extend(1))?;
            chains.iter().try_for_each(|it| it.finish(0))
        };
        let samples = self.samples(|| Ok(microseconds(in_turns)? / f64::from(LINKS)))?;
        chains
            .into_iter()
            .try_for_each(Chain::check)
            .map(|()| samples)
    }

    fn wake_up(&self) -> Result<Vec<f64>> {
        let (hip, stream) = (self.hip, self.stream);
        self.gate.publish(0);
        self.samples(|| {
            let whole = microseconds(|| {
                hip.record(stream, self.events[0])?;
                hip.launch(stream, self.pause, [&Memory::NULL, &self.gate], LONG_KERNEL)?;
                hip.record(stream, self.events[1])?;
                hip.synchronize(stream)
            })?;
            Ok(whole - hip.microseconds_between(self.events)?)
        })
    }

    /// Each is timed from its call to the end of the wait for it.
    fn copies(&self, to: Place, from: Place, words: usize) -> Result<Vec<f64>> {
        let (hip, stream) = (self.hip, self.stream);
        let (mut target, mut source) = (hip.allocate(to, words)?, hip.allocate(from, words)?);
        let (mut sent, mut received) = (hip.allocate(Place::Pinned, words)?, None);
        // Memory is reused from row to row, so each has a pattern of its own.
        fill_with_pattern(sent.host(), fastrand::u32(..1 << 31));
        match from {
            Place::Device => hip.copy(stream, &source, &sent)?,
            _ => source.host().copy_from_slice(sent.host()),
        }
        let samples = self.samples(|| microseconds(|| hip.copy(stream, &target, &source)))?;
        if to == Place::Device {
            hip.copy(
                stream,
                received.insert(hip.allocate(Place::Pinned, words)?),
                &target,
            )?;
        }
        compare(received.as_mut().unwrap_or(&mut target).host(), sent.host())?;
        let mut all = [target, source, sent].into_iter().chain(received);
        all.try_for_each(|it| hip.free(it)).map(|()| samples)
    }
}
