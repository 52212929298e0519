//! The macros that declare constants and structs.

/// An integer C++ expression over HIP's headers, and the value that our declaration gives it.
#[cfg(test)]
#[allow(dead_code, reason = "only tests/abi_layout.rs reads the facts")]
pub struct Fact {
    /// The expression.
    pub expression: &'static str,
    /// Its value.
    pub value: i64,
    /// The major version that it holds for; empty for both.
    pub only_in: &'static [u32],
}

/// Declares constants of one type, each as `NAME = value, cName;` or `NAME = value, cName, HIP 6;`.
macro_rules! constants {
    ($type:ty: $(
        $(#[$doc:meta])* $name:ident = $value:literal, $c:expr $(, HIP $major:literal)?;
    )*) => {
        $(
            #[doc = concat!("`", stringify!($c), "`", $(", in HIP ", $major, " only",)? ".")]
            $(#[$doc])*
            pub const $name: $type = $value;
        )*

        /// What the headers must agree with.
        #[cfg(test)]
        #[allow(dead_code)]
        pub const FACTS: &[$crate::abi::declare::Fact] = &[$($crate::abi::declare::Fact {
            expression: stringify!($c),
            value: $name as i64,
            only_in: &[$($major)?],
        }),*];
    };
}
pub(super) use constants;

/// Declares a C struct with a zeroed `Default`, each field as `name: Type = cName,`.
macro_rules! c_struct {
    ($(#[$doc:meta])* struct $name:ident = $c:ident, HIP $majors:tt {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $c_field:ident,)*
    }) => {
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

        #[cfg(test)]
        #[allow(dead_code)]
        impl $name {
            /// What the headers must agree with.
            pub const FACTS: &[$crate::abi::declare::Fact] = {
                const fn fact(expression: &'static str, value: usize) -> $crate::abi::declare::Fact {
                    $crate::abi::declare::Fact { expression, value: value as i64, only_in: &$majors }
                }
                &[
                    fact(stringify!(sizeof($c)), size_of::<Self>()),
                    fact(stringify!(alignof($c)), align_of::<Self>()),
                    $(
                        fact(stringify!(offsetof($c, $c_field)), std::mem::offset_of!(Self, $field)),
                        fact(stringify!(sizeof($c::$c_field)), size_of::<$type>()),
                    )*
                ]
            };
        }
    };
    ($(#[$doc:meta])* struct $name:ident = $c:ident { $($fields:tt)* }) => {
        c_struct! { $(#[$doc])* struct $name = $c, HIP [] { $($fields)* } }
    };
}
pub(super) use c_struct;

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
