//! Opening the driver, in steps that outlast a failure.
//!
//! Linux binds each GPU, and takes the page of events, only once in a process. So an opening that
//! failed keeps what it has, and the next try goes on from there.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use aql_queue::Context;
use kfd_ioctl::uapi::{CreateEvent, Request as _};
use kfd_ioctl::{Chip, Driver, EventPage, Gpu, GpuOptions, Kfd, Linux, topology};

use super::runtime::Runtime;
use crate::base::{self, Mutex, Result, Settings, Variables, error, rank};

/// The GPUs that a runtime will have.
#[derive(Clone, Default)]
pub(super) struct Choice {
    pub(super) gpus: Vec<Arc<Gpu>>,
    /// For each, the chip from `HSA_OVERRIDE_GFX_VERSION`.
    pub(super) overrides: Vec<Option<&'static Chip>>,
    pub(super) left_out: Vec<String>,
}

pub(super) struct Opening {
    driver: Arc<dyn Driver>,
    kfd: Option<Arc<Kfd>>,
    acquired: Vec<Arc<Gpu>>,
    /// The page is mapped on just these GPUs, so the choice can no longer change.
    settled: Option<(Choice, Arc<EventPage>)>,
    pub(super) has_runtime: bool,
}

/// Whether the whole opening must fail. Leaving a GPU out for a temporary shortage would give its
/// number to another, and a second runtime cannot share the process even on other GPUs.
fn ends_the_opening(error: &kfd_ioctl::Error) -> bool {
    matches!(error, kfd_ioctl::Error::AlreadyAcquired { .. })
        || matches!(
            error.errno(),
            Some(libc::ENOMEM | libc::EMFILE | libc::ENFILE)
        )
}

impl Opening {
    pub(super) fn new(driver: impl Driver) -> Self {
        Self {
            driver: Arc::new(driver),
            kfd: None,
            acquired: Vec::new(),
            settled: None,
            has_runtime: false,
        }
    }

    /// Takes the remaining steps. There is at least one GPU in the result.
    pub(super) fn finish(
        &mut self,
        variables: Variables,
        settings: &Settings,
    ) -> Result<(Choice, Arc<Context>)> {
        let (choice, page) = match self.settled.clone() {
            Some(settled) => settled,
            None => {
                let choice = self.choose(variables, settings)?;
                let page = EventPage::new(&choice.gpus[0], &choice.gpus[1..]);
                let page = page.map_err(|error| match error {
                    kfd_ioctl::Error::Request { request, .. }
                        if request == CreateEvent::NAME && error.errno() == Some(libc::EINVAL) =>
                    {
                        kfd_ioctl::Error::AlreadySetUp
                    }
                    other => other,
                })?;
                self.settled.insert((choice, page)).clone()
            }
        };
        let context = Context::with_event_page(page, &choice.gpus[0], &choice.gpus[1..])?;
        Ok((choice, context))
    }

    /// As [`finish`](Self::finish), for the GPUs that HSA sees and `first` does not have.
    pub(super) fn finish_beside(
        &mut self,
        first: &Context,
        variables: Variables,
        settings: &Settings,
    ) -> Result<(Choice, Arc<Context>)> {
        let all = self.choose(variables, settings)?;
        let is_taken = |gpu| first.gpus().iter().any(|taken| Arc::ptr_eq(taken, gpu));
        let rest = (all.gpus.iter().zip(&all.overrides)).filter(|(gpu, _)| !is_taken(gpu));
        let (gpus, overrides): (Vec<_>, _) = rest.map(|(gpu, chip)| (gpu.clone(), *chip)).unzip();
        let [gpu, others @ ..] = &gpus[..] else {
            return Err(error!(
                NoDevice,
                "no GPU that can be used is hidden from HIP"
            ));
        };
        let context = first.beside(gpu, others)?;
        Ok((
            Choice {
                gpus,
                overrides,
                ..all
            },
            context,
        ))
    }

    pub(super) fn kfd(&mut self) -> Result<Arc<Kfd>> {
        Ok(match &self.kfd {
            Some(kfd) => kfd.clone(),
            None => self.kfd.insert(Kfd::open(self.driver.clone())?).clone(),
        })
    }

    /// Whether GPUs retry their faults. The driver takes a wish only while the process has no queue.
    pub(super) fn xnack(&self, kfd: &Kfd, settings: &Settings) -> Result<bool> {
        Ok(match settings.xnack.filter(|_| !self.has_runtime) {
            Some(is_on) => kfd.request_xnack(is_on)?,
            None => kfd.xnack_enabled()?,
        })
    }

    fn choose(&mut self, variables: Variables, settings: &Settings) -> Result<Choice> {
        let kfd = self.kfd()?;
        let mut all = topology::gpus(kfd.driver())?;
        // Managed memory is for all devices. Those before gfx9 never become one.
        let all_have_svm = (all.iter()).all(|it| it.has_svm || it.version()[0] < 9);
        let uses_svm = all_have_svm && settings.uses_svm;
        all.iter_mut().for_each(|it| it.has_svm &= uses_svm);
        let (nodes, left_out) = base::visible_gpus(all.clone(), kfd.driver(), variables);
        let mut choice = Choice {
            left_out,
            ..Choice::default()
        };
        for mut node in nodes {
            let override_target = match base::apply_gfx_override(&mut node, variables) {
                Ok(override_target) => override_target,
                Err(refusal) => {
                    choice.left_out.push(refusal.to_string());
                    continue;
                }
            };
            match self.acquire(&kfd, node, settings.gpu) {
                Ok(gpu) => {
                    choice.gpus.push(gpu);
                    choice.overrides.push(override_target);
                }
                Err(error) if ends_the_opening(&error) => return Err(error.into()),
                Err(refusal) => choice.left_out.push(refusal.to_string()),
            }
        }
        choice.left_out.dedup();
        match (&*choice.gpus, &*choice.left_out) {
            ([], []) => Err(error!(
                NoDevice,
                "the driver lists no GPU that this process may use"
            )),
            ([], reasons) => Err(error!(NoDevice, "{}", reasons.join("; "))),
            _ => self.keep_others_awake(&kfd, &all).map(|()| choice),
        }
    }

    /// The process gets no memory or queue there. A GPU that cannot be opened must take its chance.
    fn keep_others_awake(&self, kfd: &Kfd, all: &[topology::GpuNode]) -> Result<()> {
        for node in all.iter().filter(|node| self.find(node).is_none()) {
            match kfd.keep_awake(node) {
                Err(error) if ends_the_opening(&error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn find(&self, node: &topology::GpuNode) -> Option<&Arc<Gpu>> {
        (self.acquired.iter()).find(|gpu| gpu.node().gpu_id == node.gpu_id)
    }

    fn acquire(
        &mut self,
        kfd: &Arc<Kfd>,
        node: topology::GpuNode,
        options: GpuOptions,
    ) -> kfd_ioctl::Result<Arc<Gpu>> {
        if let Some(gpu) = self.find(&node) {
            return Ok(gpu.clone());
        }
        Gpu::acquire_with(kfd, node, options).inspect(|gpu| self.acquired.push(gpu.clone()))
    }
}

/// `variables`, without the lists that hide GPUs from HIP alone.
pub(super) fn without_hips_lists(variables: Variables<'_>) -> impl Fn(&str) -> Option<String> {
    let is_hips = |name: &str| ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].contains(&name);
    move |name| variables(name).filter(|_| !is_hips(name))
}

/// HIP's runtime on the real driver.
pub(super) static VISIBLE: OnceLock<Runtime> = OnceLock::new();
/// The runtime of the GPUs that only HSA sees.
pub(super) static HIDDEN: OnceLock<Runtime> = OnceLock::new();

/// The runtimes on the real driver that have been opened, HIP's first.
pub fn open_runtimes() -> impl Iterator<Item = &'static Runtime> {
    [&VISIBLE, &HIDDEN].into_iter().filter_map(OnceLock::get)
}

/// One of the process's runtimes on the real driver, for which `open` is called until it succeeds.
pub(super) fn open_once(
    place: &OnceLock<Runtime>,
    open: impl FnOnce(&mut Opening) -> Result<Runtime>,
) -> Result<Runtime> {
    if let Some(runtime) = place.get() {
        return Ok(runtime.clone());
    }
    with_opening(|opening| match place.get() {
        Some(runtime) => Ok(runtime.clone()),
        None => open(opening).map(|runtime| place.get_or_init(|| runtime).clone()),
    })
}

/// Runs `work` on the process's one opening of the real driver.
pub(super) fn with_opening<T>(work: impl FnOnce(&mut Opening) -> Result<T>) -> Result<T> {
    static UNFINISHED: Mutex<Option<Opening>, { rank::OPENING }> = Mutex::new(None);
    /// The id of the process that owns `UNFINISHED`, or zero. Relaxed: it guards no data.
    static OWNER: AtomicU32 = AtomicU32::new(0);

    if open_runtimes().any(|runtime| runtime.0.context.is_forked()) {
        return Err(aql_queue::Error::Forked.into());
    }
    let process = std::process::id();
    let owner = OWNER.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed);
    if owner.is_err_and(|owner| owner != process) {
        // A forked child, to which Linux gives a fresh start, unless it inherited the lock taken.
        let mut inherited = UNFINISHED
            .unranked()
            .try_lock()
            .ok_or(aql_queue::Error::Forked)?;
        if OWNER.swap(process, Ordering::Relaxed) != process {
            std::mem::forget(inherited.take());
        }
    }
    work(UNFINISHED.lock().get_or_insert_with(|| Opening::new(Linux)))
}
