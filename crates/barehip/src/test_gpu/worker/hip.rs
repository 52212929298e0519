//! The little of HIP's C interface that the steps need. Nothing is given back before the process ends,
//! unless that is what a step tries.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::Library;

use super::ANNOUNCEMENT;

const BUNDLES: [&[u8]; 2] = [
    include_bytes!("../../../kernels/test_gpu.bundle"),
    include_bytes!("../../../kernels/test_gpu.v5.bundle"),
];
/// Work-items in a block.
const BLOCK: u32 = 64;
const HOST_MALLOC_COHERENT: u32 = 0x4000_0000;
const STREAM_NON_BLOCKING: u32 = 1;
const CAPTURE_MODE_RELAXED: i32 = 2;

type Handle = *mut c_void;

#[derive(Clone, Copy)]
pub(super) struct Stream(Handle);
#[derive(Clone, Copy)]
pub(super) struct Event(Handle);
#[derive(Clone, Copy)]
pub(super) struct Kernel(Handle);
pub(super) struct Module(Handle);
pub(super) struct Graph(Handle);

impl Stream {
    pub(super) const NULL: Self = Self(null_mut());
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Device,
    Pinned,
    Pageable,
}

pub(super) struct Memory {
    start: *mut u32,
    pub(super) words: usize,
    place: Place,
}

impl Memory {
    /// A null pointer, for kernels that are to fault.
    pub(super) const NULL: Self = Self {
        start: null_mut(),
        words: 0,
        place: Place::Device,
    };

    /// The words of host memory. Callers have waited for the work that writes them.
    pub(super) fn host(&mut self) -> &mut [u32] {
        assert!(self.place != Place::Device);
        // SAFETY: the memory is the host's, and this value alone owns it.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.words) }
    }

    /// Sets the first word of host memory, which a kernel may be reading.
    pub(super) fn publish(&self, word: u32) {
        assert!(self.place != Place::Device && self.words > 0);
        // SAFETY: the word is the host's, and no slice of it is borrowed.
        unsafe { self.start.write_volatile(word) };
    }
}

/// A call's failure.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) code: i32,
    message: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

macro_rules! functions {
    ($($name:ident($($type:ty),*);)*) => {
        #[expect(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($type),*) -> i32,)*
        }

        impl Functions {
            fn of(library: &Library) -> Result<Self> {
                // SAFETY: each type is that of the function in HIP's header.
                Ok(Self { $($name: *unsafe { library.get(stringify!($name).as_bytes()) }?,)* })
            }
        }
    };
}

functions! {
    hipInit(u32);
    hipGetDeviceCount(*mut i32);
    hipRuntimeGetVersion(*mut i32);
    hipSetDeviceFlags(u32);
    hipMalloc(*mut *mut u32, usize);
    hipHostMalloc(*mut *mut u32, usize, u32);
    hipFree(*mut u32);
    hipHostFree(*mut u32);
    hipMemcpyAsync(*mut u32, *const u32, usize, i32, Handle);
    hipStreamCreateWithFlags(*mut Handle, u32);
    hipStreamSynchronize(Handle);
    hipEventCreate(*mut Handle);
    hipEventRecord(Handle, Handle);
    hipEventSynchronize(Handle);
    hipEventElapsedTime(*mut f32, Handle, Handle);
    hipModuleLoadData(*mut Handle, *const u8);
    hipModuleGetFunction(*mut Handle, Handle, *const c_char);
    hipModuleLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut Handle, *mut Handle);
    hipStreamBeginCapture(Handle, i32);
    hipStreamEndCapture(Handle, *mut Handle);
    hipGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    hipGraphLaunch(Handle, Handle);
    hipGraphExecUpdate(Handle, Handle, *mut Handle, *mut i32);
    hipGraphDestroy(Handle);
}

/// Calls a function of HIP's, and turns its code into a result.
macro_rules! call {
    ($hip:ident.$name:ident($($argument:expr),*)) => {{
        if $hip.announces_calls {
            println!("{ANNOUNCEMENT}{}", stringify!($name));
        }
        // SAFETY: each handle came from this library and is not yet destroyed. Each pointer is to a local of
        // the right type, to constant bytes, or to a `Memory` that is long enough.
        let code = unsafe { ($hip.functions.$name)($($argument),*) };
        $hip.check(stringify!($name), code)
    }};
}

/// The same, for a function that returns a value through its first argument.
macro_rules! ask {
    ($initial:expr, $hip:ident.$name:ident($($argument:expr),*)) => {{
        let mut value = $initial;
        call!($hip.$name(&mut value $(, $argument)*)).map(|()| value)
    }};
}

pub(super) struct Hip {
    functions: Functions,
    last_message: Option<unsafe extern "C" fn() -> *const c_char>,
    announces_calls: bool,
}

impl Hip {
    /// Loads and initialises AMD's library at `rocm`, or else ours.
    pub(super) fn load(rocm: Option<&Path>, announces_calls: bool) -> Result<Self> {
        let path = rocm.unwrap_or(Path::new("libamdhip64.so.7"));
        // SAFETY: this is a HIP runtime, whose initialisers any program runs. It is never unloaded.
        let library = ManuallyDrop::new(unsafe { Library::new(path) }?);
        // SAFETY: the type is that of barehip.h.
        let last_message = unsafe { library.get(b"barehipGetLastErrorMessage") }.ok();
        let hip = Self {
            functions: Functions::of(&library)?,
            last_message: last_message.map(|function| *function),
            announces_calls,
        };
        let whose = if rocm.is_some() { "AMD's" } else { "barehip's" };
        ensure!(
            hip.last_message.is_some() == rocm.is_none(),
            "{path:?} is not {whose} library"
        );
        call!(hip.hipInit(0))?;
        ask!(0, hip.hipGetDeviceCount())?;
        Ok(hip)
    }

    fn check(&self, function: &str, code: i32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut message = format!("{function} gave {code}");
        if let Some(last_message) = self.last_message {
            // SAFETY: it returns a string that lasts until this thread's next call.
            let detail = unsafe { CStr::from_ptr(last_message()) };
            message = format!("{message}: {}", detail.to_string_lossy());
        }
        Err(Failure { code, message }.into())
    }

    pub(super) fn version(&self) -> Result<String> {
        let number = ask!(0, self.hipRuntimeGetVersion())?;
        let [major, minor] = [number / 10_000_000, number / 100_000 % 100];
        Ok(format!("{major}.{minor}.{}", number % 100_000))
    }

    pub(super) fn set_device_flags(&self, flags: u32) -> Result<()> {
        call!(self.hipSetDeviceFlags(flags))
    }

    pub(super) fn allocate(&self, place: Place, words: usize) -> Result<Memory> {
        let start = match place {
            Place::Device => ask!(null_mut(), self.hipMalloc(4 * words))?,
            Place::Pinned => ask!(
                null_mut(),
                self.hipHostMalloc(4 * words, HOST_MALLOC_COHERENT)
            )?,
            Place::Pageable => vec![0; words].leak().as_mut_ptr(),
        };
        Ok(Memory {
            start,
            words,
            place,
        })
    }

    pub(super) fn free(&self, memory: Memory) -> Result<()> {
        match memory.place {
            Place::Device => call!(self.hipFree(memory.start)),
            Place::Pinned => call!(self.hipHostFree(memory.start)),
            Place::Pageable => Ok(()),
        }
    }

    /// Copies all of `from`, and waits for that.
    pub(super) fn copy(&self, stream: Stream, to: &Memory, from: &Memory) -> Result<()> {
        assert!(to.words >= from.words);
        // `hipMemcpyKind`
        let kind =
            i32::from(to.place == Place::Device) + 2 * i32::from(from.place == Place::Device);
        call!(self.hipMemcpyAsync(to.start, from.start, 4 * from.words, kind, stream.0))?;
        self.synchronize(stream)
    }

    pub(super) fn create_stream(&self) -> Result<Stream> {
        ask!(
            null_mut(),
            self.hipStreamCreateWithFlags(STREAM_NON_BLOCKING)
        )
        .map(Stream)
    }

    pub(super) fn synchronize(&self, stream: Stream) -> Result<()> {
        call!(self.hipStreamSynchronize(stream.0))
    }

    pub(super) fn create_event(&self) -> Result<Event> {
        ask!(null_mut(), self.hipEventCreate()).map(Event)
    }

    pub(super) fn record(&self, stream: Stream, event: Event) -> Result<()> {
        call!(self.hipEventRecord(event.0, stream.0))
    }

    pub(super) fn wait(&self, event: Event) -> Result<()> {
        call!(self.hipEventSynchronize(event.0))
    }

    pub(super) fn microseconds_between(&self, [first, last]: [Event; 2]) -> Result<f64> {
        Ok(f64::from(ask!(0.0, self.hipEventElapsedTime(first.0, last.0))?) * 1e3)
    }

    /// Loads `kernels/test_gpu.hip`. AMD's runtime first gets the code that its older releases can read.
    pub(super) fn load_kernels(&self) -> Result<Module> {
        let load = |bundle: &[u8]| {
            // A runtime may read the image as wider words, and at any later time.
            let image = Vec::leak(vec![0u64; bundle.len().div_ceil(8)])
                .as_mut_ptr()
                .cast::<u8>();
            // SAFETY: the image is new, and at least as long as the bundle.
            unsafe { image.copy_from_nonoverlapping(bundle.as_ptr(), bundle.len()) };
            ask!(null_mut(), self.hipModuleLoadData(image)).map(Module)
        };
        match self.last_message {
            Some(_) => load(BUNDLES[0]),
            None => load(BUNDLES[1]).or_else(|_| load(BUNDLES[0])),
        }
    }

    pub(super) fn kernel(&self, module: &Module, name: &CStr) -> Result<Kernel> {
        let found = ask!(
            null_mut(),
            self.hipModuleGetFunction(module.0, name.as_ptr())
        );
        found.map(Kernel).with_context(|| format!("{name:?}"))
    }

    /// Launches a work-item for each word of `out`, or one block if it has none. The kernels stay within
    /// memory of that length.
    pub(super) fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        [out, input]: [&Memory; 2],
        mut n: u32,
    ) -> Result<()> {
        let blocks = (out.words as u32 / BLOCK).max(1);
        let (mut out, mut input) = (out.start, input.start);
        let mut arguments = [
            (&raw mut out).cast(),
            (&raw mut input).cast(),
            (&raw mut n).cast(),
        ];
        let (kernel, arguments) = (kernel.0, arguments.as_mut_ptr());
        call!(self.hipModuleLaunchKernel(
            kernel,
            blocks,
            1,
            1,
            BLOCK,
            1,
            1,
            0,
            stream.0,
            arguments,
            null_mut()
        ))
    }

    fn graph_of(&self, stream: Stream, work: impl FnOnce() -> Result<()>) -> Result<Handle> {
        call!(self.hipStreamBeginCapture(stream.0, CAPTURE_MODE_RELAXED))?;
        work()?;
        let mut graph = null_mut();
        call!(self.hipStreamEndCapture(stream.0, &mut graph))?;
        Ok(graph)
    }

    /// An executable of what `work` gives to `stream`.
    pub(super) fn capture(
        &self,
        stream: Stream,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Graph> {
        let graph = self.graph_of(stream, work)?;
        ask!(null_mut(), self.hipGraphInstantiateWithFlags(graph, 0)).map(Graph)
    }

    /// Gives `executable` that work instead.
    pub(super) fn recapture(
        &self,
        stream: Stream,
        executable: &Graph,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (graph, mut node, mut verdict) = (self.graph_of(stream, work)?, null_mut(), 0);
        call!(self.hipGraphExecUpdate(executable.0, graph, &mut node, &mut verdict))?;
        call!(self.hipGraphDestroy(graph))
    }

    pub(super) fn replay(&self, stream: Stream, graph: &Graph) -> Result<()> {
        call!(self.hipGraphLaunch(graph.0, stream.0))
    }
}
