//! The macros that declare constants and structs.

/// An integer C++ expression over HIP's headers, and the value that our declaration gives it.
#[cfg(test)]
#[allow(dead_code, reason = "only tests/abi_layout.rs reads the facts")]
pub struct Fact {
    /// The expression.
    pub expression: &'static str,
    /// Its value.
    pub value: i64,
    /// The major versions that it holds for; empty for all. [`LATER`] is none that is checked.
    pub only_in: &'static [u32],
}

#[cfg(test)]
inventory::collect!(Fact);

/// Stands for a release that is newer than the headers which the test has.
#[cfg(test)]
pub(super) const LATER: u32 = u32::MAX;

/// Gives the test facts of the listed major versions, each as `"C++ expression" => value;`.
macro_rules! facts {
    ($majors:tt $($expression:expr => $value:expr;)*) => {$(
        #[cfg(test)]
        inventory::submit! {
            $crate::abi::Fact { expression: $expression, value: $value as i64, only_in: &$majors }
        }
    )*};
}
pub(super) use facts;

/// Declares modules of constants, each constant as `NAME = value, cName;` or `NAME = value, cName, HIP 6;`.
macro_rules! constants {
    ($($(#[$module_doc:meta])* mod $module:ident: $type:ty {
        $($(#[$doc:meta])* $name:ident = $value:literal, $c:expr $(, HIP $major:expr)?;)*
    })*) => {$(
        $(#[$module_doc])*
        pub mod $module {
            #[cfg(test)]
            #[allow(unused_imports)]
            use $crate::abi::declare::LATER;
            $(
                #[doc = concat!("`", stringify!($c), "`", $(", in HIP ", stringify!($major),)? ".")]
                $(#[$doc])*
                pub const $name: $type = $value;
                $crate::abi::declare::facts! { [$($major)?] stringify!($c) => $name; }
            )*
        }
    )*};
}
pub(super) use constants;

/// Declares C structs with a zeroed `Default`, each field as `name: Type = cName,`.
macro_rules! c_structs {
    ($($(#[$doc:meta])* struct $name:ident = $c:ident $(, HIP [$($major:expr),*])? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $c_field:ident,)*
    })*) => {$(
        #[doc = concat!("`", stringify!($c), "`.")]
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name {
            $(
                #[doc = concat!("`", stringify!($c_field), "`.")]
                $(#[$field_doc])*
                pub $field: $type,
            )*
        }

        impl $crate::abi::declare::Zero for $name {
            const ZERO: Self = Self { $($field: $crate::abi::declare::Zero::ZERO),* };
        }

        impl Default for $name {
            fn default() -> Self {
                $crate::abi::declare::Zero::ZERO
            }
        }

        $crate::abi::declare::facts! { [$($($major),*)?]
            stringify!(sizeof($c)) => size_of::<$name>();
            stringify!(alignof($c)) => align_of::<$name>();
            $(
                stringify!(offsetof($c, $c_field)) => std::mem::offset_of!($name, $field);
                stringify!(sizeof($c::$c_field)) => size_of::<$type>();
            )*
        }
    )*};
}
pub(super) use c_structs;

/// A type with an all-zero value. `Default` does not cover long arrays.
pub(super) trait Zero {
    const ZERO: Self;
}

macro_rules! zero_numbers {
    ($($type:ty),*) => { $(impl Zero for $type { const ZERO: Self = 0; })* };
}
zero_numbers!(u8, u16, i32, u32, i64, u64, usize);

impl<T> Zero for *mut T {
    const ZERO: Self = std::ptr::null_mut();
}

impl<T: Zero, const N: usize> Zero for [T; N] {
    const ZERO: Self = [const { T::ZERO }; N];
}
