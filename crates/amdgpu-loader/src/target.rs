//! Target identifiers, and which code runs on which device.

use std::fmt;
use std::str::FromStr;

use crate::error::invalid;
use crate::{Error, Processor, Result, Unsupported};

/// The setting of xnack or sramecc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// Not named: the code works either way, or the processor lacks the feature.
    Any,
    /// Written `-`.
    Off,
    /// Written `+`.
    On,
}

impl From<bool> for Feature {
    fn from(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }
}

/// What code is compiled for, or what a device is. Written as `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    processor: Processor,
    sramecc: Feature,
    xnack: Feature,
}

/// How well code suits a device. The greater is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fit {
    same_processor: bool,
    named_features: usize,
}

impl Target {
    /// The processor, with neither feature named.
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            sramecc: Feature::Any,
            xnack: Feature::Any,
        }
    }

    /// Sets xnack, from a [`Feature`] or a `bool`, if the processor has it.
    #[must_use]
    pub fn with_xnack(mut self, xnack: impl Into<Feature>) -> Self {
        if self.processor.supports_xnack() {
            self.xnack = xnack.into();
        }
        self
    }

    /// Sets sramecc, from a [`Feature`] or a `bool`, if the processor has it.
    #[must_use]
    pub fn with_sramecc(mut self, sramecc: impl Into<Feature>) -> Self {
        if self.processor.supports_sramecc() {
            self.sramecc = sramecc.into();
        }
        self
    }

    /// The chip or generic family.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// Whether page faults are retried.
    pub fn xnack(&self) -> Feature {
        self.xnack
    }

    /// Whether SRAM has error correction.
    pub fn sramecc(&self) -> Feature {
        self.sramecc
    }

    /// Whether code for this target runs on `device`: the processor is the device's or its
    /// family, and the device has the same setting of each feature that the code names.
    pub fn runs_on(&self, device: &Target) -> bool {
        self.fit(device).is_some()
    }

    /// Each target whose code runs on this device, the best first.
    pub(crate) fn suitable(self) -> Vec<Self> {
        let mut targets = Vec::new();
        for processor in [self.processor].into_iter().chain(self.processor.family()) {
            for sramecc in [self.sramecc, Feature::Any] {
                for xnack in [self.xnack, Feature::Any] {
                    let target = Self::new(processor).with_sramecc(sramecc).with_xnack(xnack);
                    if !targets.contains(&target) {
                        targets.push(target);
                    }
                }
            }
        }
        targets
    }

    pub(crate) fn fit(&self, device: &Target) -> Option<Fit> {
        let same_processor = self.processor == device.processor;
        if !same_processor && device.processor.family() != Some(self.processor) {
            return None;
        }
        let features = [(self.sramecc, device.sramecc), (self.xnack, device.xnack)];
        let named = || features.iter().filter(|(code, _)| *code != Feature::Any);
        named().all(|(code, device)| code == device).then(|| Fit {
            same_processor,
            named_features: named().count(),
        })
    }

    /// The target in the `e_flags` of a code object of this version.
    pub(crate) fn from_elf_flags(flags: u32, version: u32) -> Result<Self> {
        let [machine, features, _, generic_version] = flags.to_le_bytes();
        let processor = Processor::from_machine(machine).ok_or(Unsupported::Processor(machine))?;
        if processor.is_generic() && (version < 6 || generic_version == 0) {
            return Err(invalid!("its code for {processor} has no generic version"));
        }
        let setting = |bits: u8| match bits & 3 {
            2 => Feature::Off,
            3 => Feature::On,
            _ => Feature::Any,
        };
        // Version 3 has one bit for each feature, and so cannot say "any".
        let (xnack, sramecc) = match version {
            3 => ((features & 1 != 0).into(), (features & 2 != 0).into()),
            _ => (setting(features), setting(features >> 2)),
        };
        Ok(Self::new(processor).with_xnack(xnack).with_sramecc(sramecc))
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || Error::UnknownTarget(text.into());
        let mut parts = text.split(':');
        let processor = parts.next().and_then(Processor::from_name);
        let mut target = Self::new(processor.ok_or_else(unknown)?);
        for part in parts {
            let feature = match part {
                "xnack+" | "xnack-" if target.processor.supports_xnack() => &mut target.xnack,
                "sramecc+" | "sramecc-" if target.processor.supports_sramecc() => {
                    &mut target.sramecc
                }
                _ => return Err(unknown()),
            };
            if std::mem::replace(feature, part.ends_with('+').into()) != Feature::Any {
                return Err(unknown());
            }
        }
        Ok(target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor.name())?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match feature {
                Feature::Any => {}
                Feature::Off => write!(f, ":{name}-")?,
                Feature::On => write!(f, ":{name}+")?,
            }
        }
        Ok(())
    }
}
