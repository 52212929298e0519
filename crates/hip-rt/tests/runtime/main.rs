//! The runtime on the software GPU, through its public interface.

mod closing;
#[path = "../counting/mod.rs"]
mod counting;
mod driver_faults;
mod faults;
mod generations;
mod graphs;
mod launches;
mod memory;
mod modules;
mod observer;
mod opening;
mod pm4;
mod queues;
mod quirks;
mod reports;
mod sanitizer;
mod streams;
mod stress;
mod textures;
mod transfers;
mod typed;
mod variables;
mod waits;

use std::fmt::Debug;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use hip_rt::{
    Arg, Device, DeviceBuffer, ErrorKind, Function, LaunchConfig, Module, PinnedBuffer, Runtime,
    Stream,
};
use kfd_sim::{Config, Sanitize, SoftwareGpu};

const SUITE: &[u8] = include_bytes!("kernels/suite.gfx90a.co");

/// Names another chip than gfx90a for the tests of graphs: gfx1030, gfx1100, gfx1151 or gfx1201.
const GPU_VARIABLE: &str = "BAREHIP_TEST_GPU";

fn chip() -> String {
    std::env::var(GPU_VARIABLE).unwrap_or("gfx90a".into())
}

fn is_rdna(device: &Device) -> bool {
    device.properties().target.starts_with("gfx1")
}

fn suite(device: &Device) -> &'static [u8] {
    match is_rdna(device) {
        true => include_bytes!("kernels/suite.rdna.bundle"),
        false => SUITE,
    }
}

/// With no sanitizer, which would give every allocation pages of its own and so leave the heaps untested.
fn gpus(names: &str) -> Config {
    Config::new(names).unwrap().sanitize(Sanitize::Off)
}

/// Held to the rules that the model relaxes for AMD's runtime. `KFD_SIM_OPTIONS` adds more.
fn one_gpu() -> Config {
    one(&chip())
}

/// Under Linux 6.1, which knows no chip after gfx1100.
fn one_old_gpu() -> Config {
    let chip = chip();
    let is_known = !["gfx1151", "gfx1201"].contains(&&*chip);
    one(if is_known { &chip } else { "gfx1100" }).linux_6_1(true)
}

fn one(chip: &str) -> Config {
    let more = std::env::var("KFD_SIM_OPTIONS").unwrap_or_default();
    let options = format!("strict-ring,strict-flush,evict,{more}");
    gpus(chip).options(&options).unwrap()
}

/// These GPUs, under the driver that `KFD_SIM_OPTIONS` names.
fn machine(names: &str) -> Config {
    let options = std::env::var("KFD_SIM_OPTIONS").unwrap_or_default();
    let driver = options.split(',').rfind(|it| it.starts_with("linux-"));
    gpus(names).options(driver.unwrap_or("")).unwrap()
}

fn two_gpus() -> Config {
    let config = machine(&format!("{0},{0}", chip()));
    // Radeons have no xGMI.
    let link = if chip() == "gfx90a" { "" } else { "pcie-peers" };
    let options = format!("strict-ring,strict-flush,evict,{link}");
    config.options(&options).unwrap()
}

/// For tests of what Linux 6.1 lacks, such as dma-bufs and chosen copy engines. Run under that driver,
/// they keep the default one.
fn one_recent_gpu() -> Config {
    one_gpu().linux_6_1(false)
}

fn two_recent_gpus() -> Config {
    two_gpus().linux_6_1(false)
}

/// The ways in which machines differ, and a schedule that takes every liberty.
fn machines() -> [Config; 5] {
    let no_hdp = one_gpu().options("no-hdp").unwrap();
    let old = one_old_gpu();
    [
        one_gpu(),
        one_gpu().small_bar(true),
        no_hdp,
        old,
        one_gpu().hostile(1),
    ]
}

/// A runtime with the test kernels loaded. When it ends, the model must have found nothing wrong.
struct Rig {
    gpu: SoftwareGpu,
    device: Device,
    module: Module,
    null: Stream,
    expects_diagnostics: bool,
}

impl Rig {
    fn new(config: Config) -> Self {
        let gpu = SoftwareGpu::new(config).unwrap();
        Self::over(gpu.clone(), &Runtime::with_driver(gpu).unwrap())
    }

    fn over(gpu: SoftwareGpu, runtime: &Runtime) -> Self {
        let device = runtime.device(0).unwrap();
        Self {
            gpu,
            module: device.load_module(suite(&device)).unwrap(),
            null: device.default_stream(),
            device,
            expects_diagnostics: false,
        }
    }

    fn kernel(&self, name: &str) -> Function {
        self.module.function(name).unwrap()
    }

    /// Launches one work-item.
    fn run(&self, stream: &Stream, name: &str, arguments: &[&dyn Arg]) {
        launch(
            stream,
            &self.kernel(name),
            LaunchConfig::new(1, 1),
            arguments,
        )
        .unwrap();
    }

    /// Holds `stream` until the result is dropped.
    fn gate(&self, stream: &Stream) -> Gate {
        let gate = Gate(self.device.allocate_pinned(1).unwrap());
        self.run(stream, "gate", &[&gate.0]);
        gate
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !self.expects_diagnostics && !std::thread::panicking() {
            self.device.synchronize().unwrap();
            assert_eq!(self.gpu.diagnostics(), [""; 0]);
        }
    }
}

struct Gate(PinnedBuffer<u32>);

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: the word is aligned, and the kernel only reads it atomically.
        unsafe { AtomicU32::from_ptr(self.0.as_mut_ptr()) }.store(1, Ordering::Release);
    }
}

fn launch(
    stream: &Stream,
    function: &Function,
    config: LaunchConfig,
    arguments: &[&dyn Arg],
) -> hip_rt::Result<()> {
    // SAFETY: the software GPU confines a kernel to the GPU's memory, and tests look at pinned
    // results only after waiting.
    unsafe { stream.launch(function, config, arguments) }
}

/// A buffer's address. Asking the buffer for it would keep its memory from being reused early.
fn place_of<T>(buffer: &DeviceBuffer<T>) -> u64 {
    let text = format!("{buffer:?}");
    let (_, digits) = text.trim_end_matches(')').split_once("0x").unwrap();
    u64::from_str_radix(digits, 16).unwrap()
}

/// What the `fold` kernel makes of `values`, from zero.
fn folded(values: impl IntoIterator<Item = u32>) -> u32 {
    (values.into_iter()).fold(0u32, |state, value| {
        state.wrapping_mul(31).wrapping_add(value)
    })
}

#[track_caller]
fn assert_fails<T: Debug>(result: hip_rt::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(
            error.to_string().contains(word),
            "{word:?} is not in: {error}"
        );
    }
}

/// Linux never gives back the page of events. A helper thread may still be letting go of the rest.
#[track_caller]
fn assert_all_is_given_back(gpu: &SoftwareGpu) {
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        let held = gpu.holdings().unwrap();
        let rest = [
            held.vram_bytes,
            held.shared_bytes,
            held.events,
            held.queues,
            held.descriptors,
        ];
        if held.buffers <= 1 && held.mappings <= held.buffers && rest == [0; 5] {
            return assert_eq!(gpu.diagnostics(), [""; 0]);
        }
        assert!(Instant::now() < deadline, "{held:?}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The lines of the model's record that have `text`, after `work` on a machine that writes one.
fn recorded(config: Config, text: &str, work: impl FnOnce(Config)) -> Vec<String> {
    let name = format!(
        "barehip-{}-{:?}",
        std::process::id(),
        std::thread::current().id()
    );
    let path = std::env::temp_dir().join(name);
    work(config.record(&path));
    let record = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let lines = record.lines().filter(|line| line.contains(text));
    lines.map(String::from).collect()
}

/// The first number that such a line has under `name`.
fn number_in(line: &str, name: &str) -> u64 {
    let (_, rest) = line.split_once(&format!("\"{name}\":")).unwrap();
    rest.split([',', '}']).next().unwrap().parse().unwrap()
}

const DEADLINE: Duration = Duration::from_secs(20);

#[track_caller]
fn assert_finishes(stream: &Stream) {
    let start = Instant::now();
    while !stream.is_idle().unwrap() {
        assert!(start.elapsed() < DEADLINE, "the stream is held up");
        std::thread::sleep(Duration::from_micros(200));
    }
}
