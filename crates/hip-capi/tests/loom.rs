//! The shipped handle table and address map under loom. They are small there, so that a test can fill them.
//!
//! Run them with `RUSTFLAGS="--cfg loom" cargo test -p hip-capi --test loom`. A test fails if any of these is
//! taken away:
//!
//! - For handles: the release or acquire of a chunk or of a handle, and checking the handle again under its
//!   slot's lock.
//! - For addresses: the release or acquire of a table or of a value.
//!
//! Each test races two threads. The tables are compiled by themselves, so loom cannot see whether their
//! callers keep HIP's rule that nothing is destroyed during a launch with it.

#![cfg(loom)]

#[allow(dead_code)]
#[path = "../src/state/address_map.rs"]
mod address_map;
#[allow(dead_code)]
#[path = "../src/state/handles.rs"]
mod handles;

mod sync {
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

    /// loom's lock, with parking_lot's interface.
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

mod failure {
    pub(crate) type Failure = String;
    pub(crate) type Result<T> = std::result::Result<T, Failure>;

    macro_rules! failure {
        ($code:ident, $($message:tt)*) => { format!($($message)*) };
    }
    pub(crate) use failure;
}

use std::ptr::NonNull;
use std::sync::Arc;

use address_map::AddressMap;
use handles::{Handle, Kind, Object, Table};
use loom::cell::UnsafeCell;
use loom::thread;

/// loom fails a test that reads this without being ordered after its creation.
struct Value(UnsafeCell<usize>);

// SAFETY: the number is written only when the value is made.
unsafe impl Sync for Value {}

impl Object for Value {
    const KIND: Kind = Kind::Event;
}

impl Value {
    fn new(number: usize) -> Self {
        Self(UnsafeCell::new(number))
    }

    fn read(&self) -> usize {
        // SAFETY: the number is written only when the value is made.
        self.0.with(|number| unsafe { *number })
    }
}

/// Runs `other` on a thread of its own, beside `own`.
fn race<S: Send + Sync + 'static, A: Send + 'static, B>(
    shared: &Arc<S>,
    other: impl FnOnce(&S) -> A + Send + 'static,
    own: impl FnOnce(&S) -> B,
) -> (A, B) {
    let lent = shared.clone();
    let other = thread::spawn(move || other(&lent));
    let own = own(shared);
    (other.join().unwrap(), own)
}

#[test]
fn a_live_handle_shows_its_whole_object_to_a_thread_that_was_never_told_of_it() {
    // With an earlier handle the chunk exists, and only the slot's own ordering protects the object.
    for earlier in [0, 1] {
        loom::model(move || {
            let table = Arc::new(Table::new());
            for _ in 0..earlier {
                table.insert(Value::new(0)).unwrap();
            }
            let guess = Handle::numbered(Kind::Event, earlier);
            let insert = |table: &Table<Value>| table.insert(Value::new(7)).unwrap();
            // SAFETY: no thread destroys the handle.
            let borrow = |table: &Table<Value>| unsafe { table.borrow(guess) }.map(Value::read);
            let (handle, seen) = race(&table, insert, borrow);
            assert_eq!(handle, guess);
            assert!(matches!(seen, Ok(7) | Err(_)));
        });
    }
}

#[test]
fn a_handle_never_gives_the_next_object_in_its_slot() {
    loom::model(|| {
        let table = Arc::new(Table::new());
        let old = table.insert(Value::new(1)).unwrap();
        let replace = move |table: &Table<Value>| {
            table.remove(old).unwrap();
            table.insert(Value::new(2)).unwrap()
        };
        let (new, seen) = race(&table, replace, |table| table.get(old).map(|it| it.read()));
        assert!(matches!(seen, Ok(1) | Err(_)));
        assert_eq!(table.get(new).unwrap().read(), 2);
    });
}

#[test]
fn one_of_two_threads_destroys_a_handle_and_their_new_handles_differ() {
    loom::model(|| {
        let table = Arc::new(Table::new());
        let old = table.insert(Value::new(0)).unwrap();
        let replace = |number| {
            move |table: &Table<Value>| {
                let has_removed = table.remove(old).is_ok();
                (has_removed, table.insert(Value::new(number)).unwrap())
            }
        };
        let (first, second) = race(&table, replace(1), replace(2));
        assert_ne!(first.0, second.0);
        let read = |handle| table.get(handle).unwrap().read();
        assert_eq!((read(first.1), read(second.1)), (1, 2));
    });
}

fn set(map: &AddressMap<Value>, key: usize) {
    map.set(
        key,
        Some(NonNull::from(Box::leak(Box::new(Value::new(key))))),
    );
}

fn get(map: &AddressMap<Value>, key: usize) -> Option<usize> {
    // SAFETY: `set` leaks its values.
    map.get(key).map(|value| unsafe { value.as_ref() }.read())
}

#[test]
fn an_address_that_is_being_set_gives_nothing_or_its_whole_value() {
    // With an earlier key the table exists, and only the entry's own ordering protects the value.
    for has_table in [false, true] {
        loom::model(move || {
            let map = Arc::new(AddressMap::new());
            if has_table {
                set(&map, 32);
            }
            let (seen, ()) = race(&map, |map| get(map, 16), |map| set(map, 16));
            assert!(matches!(seen, None | Some(16)));
        });
    }
}

#[test]
fn an_address_is_found_while_the_map_grows_and_a_missing_one_is_not() {
    loom::model(|| {
        let map = Arc::new(AddressMap::new());
        // The first table has room for two keys.
        set(&map, 16);
        set(&map, 32);
        let read = |map: &AddressMap<Value>| [16, 64].map(|key| get(map, key));
        let (seen, ()) = race(&map, read, |map| set(map, 48));
        assert_eq!(seen, [Some(16), None]);
        assert_eq!(get(&map, 48), Some(48));
    });
}
