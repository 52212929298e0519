//! AMD's compiler library, comgr, which is opened only when a program has code that needs compiling.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::{Result, error};

const SONAMES: [&CStr; 3] = [
    c"libamd_comgr.so.3",
    c"libamd_comgr.so.2",
    c"libamd_comgr.so",
];

/// `amd_comgr_data_kind_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum DataKind {
    Log = 0x5,
    Bitcode = 0x6,
    Relocatable = 0x7,
    Executable = 0x8,
    Spirv = 0x15,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    TranslateSpirv,
    CompileSpirv,
    LinkBitcode,
    Generate,
    LinkExecutable,
}

impl Action {
    /// The kinds that it takes and makes, and its `amd_comgr_action_kind_t` in comgr 2 and in comgr 3.
    fn row(self) -> (DataKind, DataKind, [Option<u32>; 2]) {
        use DataKind::*;
        match self {
            Self::TranslateSpirv => (Spirv, Bitcode, [None, Some(0x13)]),
            Self::CompileSpirv => (Spirv, Relocatable, [None, Some(0x10)]),
            Self::LinkBitcode => (Bitcode, Bitcode, [Some(0x4), Some(0x3)]),
            Self::Generate => (Bitcode, Relocatable, [Some(0x6), Some(0x4)]),
            Self::LinkExecutable => (Relocatable, Executable, [Some(0x9), Some(0x7)]),
        }
    }
}

/// Each of comgr's handles is a struct of one word.
type Handle = u64;
type Status = u32;

/// Declares the functions that are used, each without its prefix.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        pub(super) struct Comgr {
            major: usize,
            /// Releases before ROCm 6.4 lack it.
            set_device_lib_linking: Option<unsafe extern "C" fn(Handle, bool) -> Status>,
            $($name: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        impl Comgr {
            /// # Safety
            ///
            /// `library` is comgr, and is never closed.
            unsafe fn of(library: *mut c_void) -> Option<Self> {
                // SAFETY: each type is that of the function in `amd_comgr.h`.
                unsafe {
                    let version: unsafe extern "C" fn(*mut usize, *mut usize) = symbol(library, "get_version")?;
                    let (mut major, mut minor) = (0, 0);
                    version(&raw mut major, &raw mut minor);
                    Some(Self {
                        major,
                        set_device_lib_linking: symbol(library, "action_info_set_device_lib_linking"),
                        $($name: symbol(library, stringify!($name))?,)*
                    })
                }
            }
        }
    };
}

functions! {
    create_data(DataKind, *mut Handle);
    release_data(Handle);
    set_data(Handle, usize, *const u8);
    set_data_name(Handle, *const c_char);
    get_data(Handle, *mut usize, *mut u8);
    create_data_set(*mut Handle);
    destroy_data_set(Handle);
    data_set_add(Handle, Handle);
    action_data_count(Handle, DataKind, *mut usize);
    action_data_get_data(Handle, DataKind, usize, *mut Handle);
    create_action_info(*mut Handle);
    destroy_action_info(Handle);
    action_info_set_isa_name(Handle, *const c_char);
    action_info_set_option_list(Handle, *const *const c_char, usize);
    action_info_set_logging(Handle, bool);
    do_action(u32, Handle, Handle, Handle);
}

/// # Safety
///
/// `library` is open, and `F` is the type of a pointer to its function `amd_comgr_{name}`.
unsafe fn symbol<F>(library: *mut c_void, name: &str) -> Option<F> {
    let name = CString::new(format!("amd_comgr_{name}")).ok()?;
    // SAFETY: the name is terminated, and `F` is the function's type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// A handle, and the function that ends it.
struct Owned(Handle, unsafe extern "C" fn(Handle) -> Status);

impl Owned {
    fn new(
        end: unsafe extern "C" fn(Handle) -> Status,
        create: impl FnOnce(*mut Handle) -> Status,
    ) -> Result<Self> {
        let mut handle = 0;
        check(create(&raw mut handle), "make an object")?;
        Ok(Self(handle, end))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the function is the one for its type.
        unsafe { self.1(self.0) };
    }
}

fn check(status: Status, what: &str) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(error!(
            NotSupported,
            "comgr cannot {what} (status {status}); install a later ROCm's"
        )),
    }
}

/// How many libraries the process has ever loaded. Asking makes no system call.
fn libraries_loaded() -> u64 {
    unsafe extern "C" fn read(
        first: *mut libc::dl_phdr_info,
        _: usize,
        count: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader lends its record, and `count` is the variable below.
        unsafe { *count.cast::<u64>() = (*first).dlpi_adds };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback writes only `count`.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut count).cast()) };
    count
}

impl Comgr {
    /// The installed library. If there is none, it is sought again only once the process has loaded
    /// another library, which may be comgr.
    ///
    /// The caller holds no lock, since this takes the dynamic loader's.
    pub(super) fn open() -> Result<&'static Self> {
        static OPENED: OnceLock<Comgr> = OnceLock::new();
        /// [`libraries_loaded`] before the last search that failed. Relaxed: it guards no data.
        static MISSED_AT: AtomicU64 = AtomicU64::new(u64::MAX);
        if let Some(opened) = OPENED.get() {
            return Ok(opened);
        }
        let loaded = libraries_loaded();
        let is_worth_it = MISSED_AT.load(Ordering::Relaxed) != loaded;
        let Some(found) = is_worth_it.then(Self::search).flatten() else {
            MISSED_AT.store(loaded, Ordering::Relaxed);
            return Err(error!(
                NotSupported,
                "compiling needs comgr, which is not installed: put ROCm's libamd_comgr.so on LD_LIBRARY_PATH"
            ));
        };
        Ok(OPENED.get_or_init(|| found))
    }

    fn search() -> Option<Self> {
        // One that the program has loaded comes first, since two copies of LLVM can clash.
        let tries = [libc::RTLD_NOLOAD, 0].map(|flag| SONAMES.map(|name| (name, flag)));
        tries.as_flattened().iter().find_map(|(name, flag)| {
            // SAFETY: the name is terminated, and a library of that name is comgr. It is never closed.
            unsafe {
                let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flag);
                let found = (!library.is_null()).then(|| Self::of(library));
                // The program must not find our failure there.
                libc::dlerror();
                found?
            }
        })
    }

    /// This release's `amd_comgr_action_kind_t` for `action`.
    pub(super) fn number_of(&self, action: Action) -> Result<u32> {
        action.row().2[usize::from(self.major >= 3)].ok_or_else(|| {
            error!(
                NotSupported,
                "comgr {} cannot read SPIR-V; install that of ROCm 6.4 or later", self.major
            )
        })
    }

    /// What `action` makes of `inputs`, for the target `isa`.
    pub(super) fn run(
        &self,
        action: Action,
        isa: &CStr,
        options: &[CString],
        inputs: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Vec<u8>>> {
        let ((takes, makes, _), number) = (action.row(), self.number_of(action)?);
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        // SAFETY: each handle is live and of the type that its function takes, and comgr copies what it is given.
        unsafe {
            let set = || Owned::new(self.destroy_data_set, |it| (self.create_data_set)(it));
            let (given, made) = (set()?, set()?);
            for (index, bytes) in inputs.iter().map(AsRef::as_ref).enumerate() {
                // The name's ending tells comgr's compiler what the file is.
                let ending = match takes {
                    DataKind::Spirv => "spv",
                    DataKind::Bitcode => "bc",
                    _ => "o",
                };
                let name = format!("input{index}.{ending}\0");
                let data = Owned::new(self.release_data, |it| (self.create_data)(takes, it))?;
                check(
                    (self.set_data)(data.0, bytes.len(), bytes.as_ptr()),
                    "take an input",
                )?;
                check(
                    (self.set_data_name)(data.0, name.as_ptr().cast()),
                    "name an input",
                )?;
                check((self.data_set_add)(given.0, data.0), "add an input")?;
            }
            let info = Owned::new(self.destroy_action_info, |it| (self.create_action_info)(it))?;
            check(
                (self.action_info_set_isa_name)(info.0, isa.as_ptr()),
                "compile for this GPU",
            )?;
            check(
                (self.action_info_set_option_list)(info.0, options.as_ptr(), options.len()),
                "take the options",
            )?;
            check((self.action_info_set_logging)(info.0, true), "keep a log")?;
            if let (DataKind::Relocatable, Some(link)) = (makes, self.set_device_lib_linking) {
                check(link(info.0, true), "link the device libraries")?;
            }
            let status = (self.do_action)(number, info.0, given.0, made.0);
            let results = self.contents(&made, makes)?;
            if status == 0 && !results.is_empty() {
                return Ok(results);
            }
            let log = self.contents(&made, DataKind::Log)?.concat();
            let log = String::from_utf8_lossy(&log);
            // The log begins with the settings, and ends with the cause.
            let mut lines = Vec::from_iter(log.lines().map(str::trim).filter(|it| !it.is_empty()));
            let end = lines.split_off(lines.len().saturating_sub(3)).join("; ");
            Err(error!(
                InvalidImage,
                "comgr failed at {action:?} (status {status}): {end}"
            ))
        }
    }

    fn contents(&self, set: &Owned, kind: DataKind) -> Result<Vec<Vec<u8>>> {
        let mut count = 0;
        // SAFETY: the handles are live, and each buffer has the size that comgr asked for.
        unsafe {
            check(
                (self.action_data_count)(set.0, kind, &raw mut count),
                "count its results",
            )?;
            let read = |index| {
                let data = Owned::new(self.release_data, |it| {
                    (self.action_data_get_data)(set.0, kind, index, it)
                })?;
                let mut size = 0;
                check(
                    (self.get_data)(data.0, &raw mut size, std::ptr::null_mut()),
                    "give a result",
                )?;
                let mut bytes = vec![0; size];
                check(
                    (self.get_data)(data.0, &raw mut size, bytes.as_mut_ptr()),
                    "give a result",
                )?;
                Ok(bytes)
            };
            (0..count).map(read).collect()
        }
    }
}
