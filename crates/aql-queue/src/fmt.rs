//! `Debug` for the types that own much: they print only what tells one from another.

use std::fmt::{Debug, Formatter, Result};

macro_rules! print_by {
    ($($type:ident$(<$lifetime:lifetime>)?($($getter:ident),*);)*) => {$(
        impl Debug for crate::$type$(<$lifetime>)? {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                f.debug_struct(stringify!($type))
                    $(.field(stringify!($getter), &self.$getter()))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}

print_by! {
    HostBarrier();
    Marker(sequence_number);
    Queue(sequence_number);
    Slot<'_>();
}

#[cfg(not(loom))]
print_by! {
    Context(gpus);
    CopyEngines();
    Health(check);
    HostcallDoorbell();
    Trace();
}

#[cfg(not(loom))]
impl Debug for crate::pm4::Commands {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "Commands({} words)", self.words().len())
    }
}
