//! From an opcode's number to its name, and from its name to its meaning.
//!
//! Generations renumber opcodes freely, so each has a list in `numbers/`. There `[sop2]` starts an
//! encoding, a number is that of the next name, further names count up from it, and `-` is a number
//! that the generation has dropped. A name means the same everywhere, unless its row says otherwise.

/// Rows of `name`, then `| synonym` for each that it has, then `[TRAITS]` if any, then
/// `= operation` unless the operation has the first name.
macro_rules! meanings {
    (@op $name:ident) => { $name() };
    (@op $name:ident $op:expr) => { $op };
    ($all:ident; $($name:ident $(| $synonym:ident)* $([$($trait:ident)|+])? $(= $op:expr)?,)*) => {$(
        $all.add(
            &[stringify!($name) $(, stringify!($synonym))*],
            meanings!(@op $name $($op)?),
            $crate::op::Traits::empty() $($(.union($crate::op::Traits::$trait))+)?,
        );
    )*};
}

mod matrix;
mod memory;
mod scalar;
mod scaled;
mod vector;

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::Arch;
use crate::op::{Action, Op, Opcode, Traits};

/// An instruction set's list, and the set whose own it amends.
fn list(arch: Arch) -> (&'static str, Option<Arch>) {
    use Arch::*;
    match arch {
        Gfx900 => (include_str!("numbers/gfx900.txt"), Some(Gfx906)),
        Gfx906 => (include_str!("numbers/gfx906.txt"), Some(Gfx908)),
        Gfx908 => (include_str!("numbers/gfx908.txt"), Some(Gfx90a)),
        Gfx90a => (include_str!("numbers/gfx90a.txt"), None),
        Gfx942 => (include_str!("numbers/gfx942.txt"), Some(Gfx90a)),
        Gfx950 => (include_str!("numbers/gfx950.txt"), Some(Gfx942)),
        Gfx1010 => (include_str!("numbers/gfx1010.txt"), Some(Gfx1012)),
        Gfx1012 => (include_str!("numbers/gfx1012.txt"), Some(Gfx1030)),
        Gfx1030 => (include_str!("numbers/gfx1030.txt"), None),
        Gfx1100 => (include_str!("numbers/gfx1100.txt"), None),
        Gfx1151 => (include_str!("numbers/gfx1151.txt"), Some(Gfx1100)),
        Gfx1201 => (include_str!("numbers/gfx1201.txt"), Some(Gfx1100)),
    }
}

/// The opcodes that are not executed, by parts of their names. tests/emu/not_executed.md lists them.
const REFUSED: [(&str, &str); 12] = [
    (
        "the fork and join branch stack is not modelled",
        "s_cbranch_g_fork s_cbranch_i_fork s_cbranch_join",
    ),
    (
        "loops over half a wave are not modelled",
        "s_subvector_loop",
    ),
    (
        "cache lines and address translation are not modelled",
        "s_atc_probe s_dcache_discard",
    ),
    (
        "it serves the graphics pipeline",
        "s_endpgm_ordered_ps_done v_screen_partition v_interp buffer_store_lds ds_ordered_count \
      ds_add_gs_reg ds_sub_gs_reg ds_bvh global_atomic_ordered_add",
    ),
    (
        "formatted loads into LDS are not modelled",
        "buffer_load_lds_format",
    ),
    ("this image operation is not modelled", "image_"),
    (
        "block transfers are not modelled",
        "global_load_block global_store_block scratch_load_block scratch_store_block",
    ),
    (
        "only the work-group's own barrier is modelled",
        "s_barrier_init s_barrier_join s_barrier_leave s_wakeup_barrier s_get_barrier_state",
    ),
    (
        "operations between two words of LDS are not modelled",
        "_src2_",
    ),
    (
        "it is only the first half of a scaled product",
        "v_mfma_ld_scale",
    ),
    ("it marks the end of the code", "s_code_end"),
    ("it is illegal by definition", "v_illegal"),
];

/// Parts of names that later generations spell otherwise, each with the spelling of its row.
const RESPELLINGS: [(&str, &str); 17] = [
    ("v_dual_", "v_"),
    ("_and_not0", "_andn1"),
    ("_and_not1", "_andn2"),
    ("_or_not0", "_orn1"),
    ("_or_not1", "_orn2"),
    ("_nc_", "_"),
    ("_dx9_zero_", "_legacy_"),
    ("_pk_norm_", "_pknorm_"),
    ("_pk_rtz_", "_pkrtz_"),
    ("ds_load", "ds_read"),
    ("ds_storexchg", "ds_wrxchg"),
    ("ds_store", "ds_write"),
    ("_2addr_stride64", "2st64"),
    ("_2addr", "2"),
    ("ds_min_num", "ds_min"),
    ("ds_max_num", "ds_max"),
    ("_t_f", "_tru_f"),
];

/// Every opcode's operation and traits, by name.
#[derive(Default)]
struct Meanings(HashMap<String, (Op, Traits)>);

impl Meanings {
    fn of(arch: Arch) -> Self {
        let mut all = Self::default();
        scalar::add(&mut all);
        vector::add(&mut all, arch);
        memory::add(&mut all, arch);
        all
    }

    #[inline(never)]
    fn add(&mut self, names: &[&str], op: Op, traits: Traits) {
        self.0
            .extend(names.iter().map(|&name| (name.into(), (op, traits))));
    }

    fn find(&self, name: &str, arch: Arch) -> Option<(Op, Traits)> {
        let mut spelling = name.to_owned();
        for (new, old) in RESPELLINGS {
            if spelling.contains(new) && !self.0.contains_key(&spelling) {
                spelling = spelling.replace(new, old);
            }
        }
        let transfer = || {
            memory::SPACES.iter().find_map(|&(prefix, space)| {
                let &(op, traits) = self.0.get(name.strip_prefix(prefix)?)?;
                Some((op, traits | space))
            })
        };
        let refusal = || {
            let covers = |parts: &str| parts.split_whitespace().any(|part| name.contains(part));
            let (reason, _) = REFUSED.iter().find(|(_, parts)| covers(parts))?;
            Some(Op::bare(Action::Refused(reason)))
        };
        let by_name = || matrix::named(name, arch).or_else(|| scaled::named(name, arch));
        let plain = || Some((by_name().or_else(refusal)?, Traits::empty()));
        self.0
            .get(&spelling)
            .copied()
            .or_else(transfer)
            .or_else(plain)
    }
}

/// An encoding, as the lists name it, and a number in it.
type Key = (&'static str, u32);

fn names(arch: Arch) -> HashMap<Key, &'static str> {
    let (list, amended) = list(arch);
    let (mut names, mut encoding, mut number) = (amended.map(names).unwrap_or_default(), "", 0);
    for word in list.split_whitespace() {
        if word.starts_with('[') {
            encoding = word.trim_matches(['[', ']']);
        } else if let Ok(next) = word.parse() {
            number = next;
        } else {
            names.insert((encoding, number), word);
            number += 1;
        }
    }
    names.retain(|_, name| *name != "-");
    names
}

/// The opcode that has a number in an encoding.
pub(crate) fn find(arch: Arch, encoding: &'static str, number: u32) -> Option<&'static Opcode> {
    static TABLES: [OnceLock<HashMap<Key, Opcode>>; Arch::ALL.len()] =
        [const { OnceLock::new() }; _];
    let table = TABLES[arch as usize].get_or_init(|| {
        let meanings = Meanings::of(arch);
        let row = |(key, name)| {
            let (op, traits) = meanings.find(name, arch)?;
            Some((key, Opcode { name, op, traits }))
        };
        names(arch).into_iter().filter_map(row).collect()
    });
    table.get(&(encoding, number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_name_has_a_meaning() {
        for &arch in Arch::ALL {
            let mut names = names(arch);
            assert!(names.len() > 1000);
            names.retain(|&(encoding, number), _| find(arch, encoding, number).is_none());
            assert!(names.is_empty(), "{arch:?}: {:?}", names.values());
        }
    }
}
