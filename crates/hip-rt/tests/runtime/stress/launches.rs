//! Steps that load code, and launch it in every way.

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Arguments, DeviceLaunch, HostWaits};
use hip_rt::{Event, LaunchConfig, Result};

use super::{KERNELS, Worker};
use crate::launch;

impl Worker {
    /// The module before it goes while its kernels are in flight.
    pub(super) fn load_module(&mut self) -> Result<()> {
        self.module = self.device().load_module(KERNELS)?;
        self.expect([7]);
        self.run("fold_variable", &[&self.state()])?;
        if self.random.bool() {
            let (variable, value) = (self.module.global("variable")?, self.next_value());
            self.stream.write_global(&variable, &[value])?;
            self.run("fold_variable", &[&self.state()])?;
        }
        Ok(())
    }

    /// Its constructor prints, and notes whether an earlier one's text is still in the buffer.
    pub(super) fn load_module_that_prints(&mut self) -> Result<()> {
        let image = include_bytes!("kernels/services.constructor.gfx90a.co");
        // SAFETY: the constructor touches only its module's variable.
        let module = unsafe { self.device().load_module_raw(image) }?;
        self.fold_words(module.global("left_over")?.address(), &[0])?;
        let (value, mut config) = (self.next_value(), LaunchConfig::new(1, 1));
        config.cooperative = true;
        let print = module.function("fold_and_print")?;
        launch(&self.stream, &print, config, &[&self.state(), &value])
    }

    pub(super) fn launch_many(&mut self) -> Result<()> {
        let fold = self.kernel("fold")?;
        (0..self.length(7)).try_for_each(|_| self.fold_with(&fold))
    }

    pub(super) fn launch_with_scratch(&mut self) -> Result<()> {
        let name = self.pick(&["fold_in_little_scratch", "fold_in_more_scratch"]);
        self.fold_with(&self.kernel(name)?)
    }

    pub(super) fn launch_with_large_arguments(&mut self) -> Result<()> {
        for _ in 0..self.length(5) {
            let mut words = [0; 4096];
            (words[0], words[4095]) = (1, self.next_value().wrapping_sub(1));
            self.run("fold_large", &[&self.state(), &words])?;
        }
        Ok(())
    }

    pub(super) fn launch_with_services(&mut self) -> Result<()> {
        let (module, name) = self.pick(&[
            (0, "fold_and_print"),
            (0, "fold_in_heap"),
            (1, "fold_and_print"),
        ]);
        self.fold_with(&self.site().services[module].function(name)?)
    }

    /// The kernel touches only new memory, and the next one waits for it.
    pub(super) fn launch_out_of_order(&mut self) -> Result<()> {
        let (word, value) = (
            self.device().allocate_pinned::<u32>(1)?,
            self.random.u32(..),
        );
        let mut config = LaunchConfig::new(1, 1);
        config.any_order = true;
        launch(
            &self.stream,
            &self.kernel("fold")?,
            config,
            &[&word, &value],
        )?;
        self.fold_words(word.as_ptr().addr() as u64, &[value])
    }

    pub(super) fn launch_between_events(&mut self) -> Result<()> {
        let (start, stop, value) = (Event::new(), Event::new(), self.next_value());
        let packed = [self.state.address(), value.into()];
        let arguments = Arguments::Packed(bytemuck::bytes_of(&packed));
        let (fold, one) = (self.kernel("fold")?, LaunchConfig::new(1, 1));
        // SAFETY: the kernel touches only the state.
        unsafe {
            (self.stream).launch_raw_between(&fold, one, arguments, Some(&start), Some(&stop))
        }?;
        stop.synchronize()?;
        assert!(stop.milliseconds_since(&start)? >= 0.0);
        Ok(())
    }

    pub(super) fn launch_cooperatively(&mut self) -> Result<()> {
        let (mut arrived, blocks) = (self.device().allocate(1)?, self.random.u32(1..6));
        self.stream.fill(&mut arrived, 0u32)?;
        let mut config = LaunchConfig::new(blocks, 1);
        config.cooperative = true;
        launch(
            &self.stream,
            &self.kernel("meet")?,
            config,
            &[&arrived, &blocks],
        )?;
        self.fold_words(arrived.address(), &[blocks])
    }

    /// Neither device's kernel ends until the other's has begun.
    pub(super) fn launch_on_both_devices(&mut self) -> Result<()> {
        let (device, other) = (self.device(), self.other_site());
        let arrived = device.allocate_pinned::<u32>(1)?;
        let packed = [arrived.as_ptr().addr() as u64, 2];
        let there = other.device.create_stream(NonBlocking);
        let kernels = [self.kernel("meet")?, other.module.function("meet")?];
        let mut config = LaunchConfig::new(1, 1);
        config.cooperative = true;
        let parts = [(&*self.stream, &kernels[0]), (&there, &kernels[1])];
        let parts = parts.map(|(stream, function)| DeviceLaunch {
            stream,
            function,
            config,
            arguments: Arguments::Packed(bytemuck::bytes_of(&packed)),
        });
        let (before, after) = (self.random.bool(), self.random.bool());
        // SAFETY: the kernels touch only `arrived`, which the host leaves alone.
        unsafe { (device.runtime()).launch_on_devices(&parts, HostWaits { before, after }) }?;
        self.fold_words(packed[0], &[2])
    }
}
