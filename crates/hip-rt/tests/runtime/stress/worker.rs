//! What the threads share, and what each keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::raw::prelude::*;
use hip_rt::raw::{MemoryPool, PoolSettings};
use hip_rt::{
    Arg, Device, DeviceBuffer, DeviceView, Event, Executable, Function, Graph, LaunchConfig,
    Module, Node, Placement, Result, Runtime, Stream, Work,
};
use kfd_sim::SoftwareGpu;
use parking_lot::Mutex;

use super::{GPUS, THREADS};
use crate::{folded, launch};

pub(super) const KERNELS: &[u8] = include_bytes!("kernels/stress.gfx90a.co");
pub(super) const PRINTING_IN_A_BUFFER: &[u8] =
    include_bytes!("kernels/services.buffered.gfx90a.co");
const SERVICES: &[u8] = include_bytes!("kernels/services.gfx90a.co");

pub(super) struct World {
    pub(super) sites: [Site; 2],
    pub(super) relays: [Mutex<Relay>; 2],
    /// Any thread records them anywhere, and none depends on where they are.
    pub(super) events: [Event; 3],
    /// The same GPUs as another process has them, each with its kernels.
    pub(super) peers: [(Device, Module); 2],
}

/// What all threads share on one device.
pub(super) struct Site {
    pub(super) device: Device,
    pub(super) streams: [Arc<Stream>; 3],
    pub(super) pool: MemoryPool,
    pub(super) module: Module,
    pub(super) services: [Module; 2],
    /// Each replay adds one to `replayed`.
    pub(super) executable: (Executable, Node, Work),
    /// Relaxed: it is read after the threads are joined.
    pub(super) replays: AtomicU32,
    replayed: DeviceBuffer<u32>,
}

/// A word that threads fold into by turns, with only `event` to order their streams.
pub(super) struct Relay {
    pub(super) word: DeviceBuffer<u32>,
    pub(super) expected: u32,
    pub(super) event: Event,
}

impl Site {
    fn new(device: &Device) -> Result<Self> {
        let (module, null) = (device.load_module(KERNELS)?, device.default_stream());
        let (graph, replayed) = (Graph::new(device), null.upload(&[0])?);
        let one = LaunchConfig::new(1, 1);
        let work = Work::kernel(
            &module.function("increment")?,
            one,
            &[&replayed.view().unordered()],
        )?;
        let node = graph.add(work.clone(), &[])?;
        let [blocking, free] = [Blocking, NonBlocking].map(|kind| device.create_stream(kind));
        Ok(Self {
            device: device.clone(),
            streams: [null, blocking, free].map(Arc::new),
            pool: device.create_pool(PoolSettings::default()),
            module,
            services: [
                device.load_module(SERVICES)?,
                device.load_module(PRINTING_IN_A_BUFFER)?,
            ],
            executable: (graph.instantiate()?, node, work),
            replays: AtomicU32::new(0),
            replayed,
        })
    }
}

impl World {
    pub(super) fn new(runtime: &Runtime) -> Result<Self> {
        let (first, second) = (runtime.device(0)?, runtime.device(1)?);
        let reachable = match second.enable_peer_access(&first) {
            Ok(()) => Placement::Device,
            Err(_) => Placement::Pinned,
        };
        let relay = |placement| -> Result<_> {
            let (mut word, expected, event) = (first.allocate_in(placement, 1)?, 0, Event::new());
            first.default_stream().write(&mut word, &[expected])?;
            Ok(Mutex::new(Relay {
                word,
                expected,
                event,
            }))
        };
        let theirs = SoftwareGpu::new(crate::gpus(GPUS)).unwrap();
        let theirs = Runtime::with_driver(theirs)?;
        let peer = |ordinal| -> Result<_> {
            let device = theirs.device(ordinal)?;
            Ok((device.clone(), device.load_module(KERNELS)?))
        };
        Ok(Self {
            relays: [relay(reachable)?, relay(Placement::PinnedCached)?],
            sites: [Site::new(&first)?, Site::new(&second)?],
            events: [
                Event::new(),
                Event::new().untimed().sleeping(),
                Event::new().without_system_fence(),
            ],
            peers: [peer(0)?, peer(1)?],
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        for site in &self.sites {
            site.device.synchronize()?;
            let replayed = site.streams[0].download(&site.replayed)?;
            assert_eq!(replayed, [site.replays.load(Relaxed)]);
            assert_eq!(site.pool.usage().used, 0);
            site.device.trim_graph_memory()?;
            assert_eq!(site.device.graph_memory().reserved, 0);
        }
        for relay in &self.relays {
            let relay = relay.lock();
            let word = self.sites[0].streams[0].download(&relay.word)?;
            assert_eq!(word, [relay.expected]);
        }
        Ok(())
    }
}

/// One thread. Its steps fold what they compute into `state`, as a rule without waiting.
pub(super) struct Worker {
    pub(super) world: Arc<World>,
    pub(super) random: Rng,
    /// One thread of each round is.
    pub(super) is_culprit: bool,
    /// All its work so far is ordered before this stream's next.
    pub(super) stream: Arc<Stream>,
    pub(super) module: Module,
    pub(super) state: DeviceBuffer<u32>,
    expected: u32,
    /// Its steps since `state` was last found right.
    unchecked: Vec<&'static str>,
}

impl Worker {
    pub(super) fn new(world: &Arc<World>, seed: u64) -> Result<Self> {
        let site = &world.sites[seed as usize % 2];
        let stream = Arc::new(site.device.create_stream(NonBlocking));
        Ok(Self {
            world: world.clone(),
            random: Rng::with_seed(seed),
            is_culprit: seed.is_multiple_of(THREADS as u64),
            module: site.module.clone(),
            state: stream.upload(&[0])?,
            stream,
            expected: 0,
            unchecked: Vec::new(),
        })
    }

    pub(super) fn take(
        &mut self,
        name: &'static str,
        step: fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.unchecked.push(name);
        step(self)?;
        match self.random.u32(0..6) {
            0 => self.check(),
            _ => Ok(()),
        }
    }

    pub(super) fn check(&mut self) -> Result<()> {
        let (state, steps) = (self.stream.download(self.state())?, &self.unchecked);
        assert_eq!(state, [self.expected], "after {steps:?}");
        self.unchecked.clear();
        Ok(())
    }

    /// It is unordered, so that only the steps' own events and waits keep it right.
    pub(super) fn state(&self) -> DeviceView<'_, u32> {
        self.state.view().unordered()
    }

    pub(super) fn device(&self) -> Device {
        self.stream.device().clone()
    }

    pub(super) fn site(&self) -> &Site {
        &self.world.sites[self.stream.device().ordinal()]
    }

    pub(super) fn other_site(&self) -> &Site {
        &self.world.sites[1 - self.stream.device().ordinal()]
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// A count of words below `2 << bits`, of any order of size.
    pub(super) fn length(&mut self, bits: u32) -> usize {
        let least = 1 << self.random.u32(0..=bits);
        self.random.usize(least..2 * least)
    }

    pub(super) fn expect(&mut self, values: impl IntoIterator<Item = u32>) {
        self.expected = folded([self.expected].into_iter().chain(values));
    }

    /// A value that the caller is about to fold into the state.
    pub(super) fn next_value(&mut self) -> u32 {
        let value = self.random.u32(..1 << 30);
        self.expect([value]);
        value
    }

    pub(super) fn kernel(&self, name: &str) -> Result<Function> {
        self.module.function(name)
    }

    pub(super) fn run(&self, name: &str, arguments: &[&dyn Arg]) -> Result<()> {
        let one = LaunchConfig::new(1, 1);
        launch(&self.stream, &self.kernel(name)?, one, arguments)
    }

    /// Folds a new value with a kernel that takes just that.
    pub(super) fn fold_with(&mut self, kernel: &Function) -> Result<()> {
        let (value, one) = (self.next_value(), LaunchConfig::new(1, 1));
        launch(&self.stream, kernel, one, &[&self.state(), &value])
    }

    /// Folds a sample of the words at `address`, which should be `words`.
    pub(super) fn fold_words(&mut self, address: u64, words: &[u32]) -> Result<()> {
        let stride = (words.len() - 1).div_euclid(7).max(1);
        self.expect(words.iter().copied().step_by(stride));
        let (count, stride) = (words.len() as u32, stride as u32);
        self.run("fold_words", &[&self.state(), &address, &count, &stride])
    }

    pub(super) fn words(&mut self, count: usize) -> Vec<u32> {
        Vec::from_iter((self.random.u32(..1 << 30)..).take(count))
    }

    /// Has one kernel write new words at `address`, and another fold them. Returns the words.
    pub(super) fn write_and_fold(&mut self, address: u64, count: usize) -> Result<Vec<u32>> {
        let (words, wave) = (self.words(count), LaunchConfig::new(1, 64));
        let arguments: [&dyn Arg; 3] = [&address, &(count as u32), &words[0]];
        launch(&self.stream, &self.kernel("count_up")?, wave, &arguments)?;
        self.fold_words(address, &words)?;
        Ok(words)
    }
}
