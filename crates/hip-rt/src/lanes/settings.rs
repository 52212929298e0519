//! The environment variables that concern queues and launches.

use kfd_ioctl::{Chip, Generation};

use crate::Result;
use crate::error::error;

const COUNT_VARIABLE: &str = "GPU_MAX_HW_QUEUES";
const DEFAULT_COUNT: usize = 4;
const MAX_COUNT: usize = 128;

fn text_of(variable: &str) -> String {
    let value = std::env::var_os(variable).unwrap_or_default();
    value.to_string_lossy().into_owned()
}

pub(crate) fn count_from_environment() -> Result<usize> {
    parse_count(&text_of(COUNT_VARIABLE))
}

fn parse_count(text: &str) -> Result<usize> {
    match text.trim() {
        "" => Ok(DEFAULT_COUNT),
        number => match number.parse::<usize>() {
            Ok(count @ 1..) => Ok(count.min(MAX_COUNT)),
            _ => Err(error!(
                InvalidValue,
                "{COUNT_VARIABLE} is {text:?}; give a whole number of at least 1, or unset it"
            )),
        },
    }
}

/// On for `true` and any number but 0, and unset when empty. All else is off, as in ROCm.
fn parse_switch(text: &str) -> Option<bool> {
    match text.trim() {
        "" => None,
        word => Some(word == "true" || word.parse::<i64>().is_ok_and(|number| number != 0)),
    }
}

pub(super) fn launches_block() -> bool {
    parse_switch(&text_of("HIP_LAUNCH_BLOCKING")).unwrap_or(false)
}

/// ROCm's rule: always on gfx942, and on gfx90a if asked. It trusts the flush on no other chip.
pub(super) fn arguments_on_device(chip: &Chip) -> bool {
    let by_default = chip.family.generation == Generation::Gfx9_4;
    let wanted = parse_switch(&text_of("HIP_FORCE_DEV_KERNARG")).unwrap_or(by_default);
    wanted && (by_default || chip.name == "gfx90a")
}

#[cfg(test)]
mod tests {
    use super::{parse_count, parse_switch};

    #[test]
    fn a_switch_is_a_number_or_true() {
        let read = ["", " ", "1", " 2\r", "true", "0", "false", "no"].map(parse_switch);
        assert_eq!(read[..2], [None; 2]);
        assert_eq!(read[2..5], [Some(true); 3]);
        assert_eq!(read[5..], [Some(false); 3]);
    }

    #[test]
    fn the_queue_count_takes_what_people_type() {
        for (text, count) in [
            ("", 4),
            (" ", 4),
            ("1", 1),
            (" 8\r", 8),
            ("+2", 2),
            ("999", 128),
        ] {
            assert_eq!(parse_count(text).unwrap(), count, "{text:?}");
        }
        for text in ["0", "-1", "two", "1.5"] {
            let message = parse_count(text).unwrap_err().to_string();
            assert!(message.contains(&format!("GPU_MAX_HW_QUEUES is {text:?}")));
        }
    }
}
