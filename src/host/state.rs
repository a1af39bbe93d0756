//! What lives from load to unload, and the one way in which a callback reaches it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::api;
use super::builtins::Builtins;
use super::expiry::Texts;
use super::queue::WaitQueue;
use super::setting::Setting;
use crate::command::Module;

pub struct Host {
    pub module: Module,
    pub builtins: Builtins,
    pub expiries: RefCell<Texts>,
    pub may_have_replicas: Cell<bool>,
    pub setting: RefCell<Setting>,
    pub waiting: RefCell<WaitQueue>,
}

static HOST: AtomicPtr<Host> = AtomicPtr::new(ptr::null_mut());

pub fn create(builtins: Builtins) {
    let host = Host {
        module: Module::default(),
        builtins,
        expiries: RefCell::default(),
        may_have_replicas: Cell::default(),
        setting: RefCell::default(),
        waiting: RefCell::default(),
    };
    HOST.store(Box::into_raw(Box::new(host)), Ordering::Relaxed);
}

/// # Safety
/// No callback may be inside [`enter`].
pub unsafe fn destroy() {
    let host = HOST.swap(ptr::null_mut(), Ordering::Relaxed);
    if !host.is_null() {
        // SAFETY: `create` made the pointer from a box, and the swap took its only copy.
        guard(|| drop(unsafe { Box::from_raw(host) }));
    }
}

/// Runs a callback. It returns `None` if the callback panicked, which is logged.
pub fn enter<T>(callback: impl FnOnce(&Host) -> T) -> Option<T> {
    // SAFETY: the pointer is null or a live box, since `destroy` never runs inside a callback.
    // The server's global lock keeps other threads away.
    let host = unsafe { HOST.load(Ordering::Relaxed).as_ref() }?;
    guard(|| callback(host))
}

/// Stops a panic, which would abort the server if it reached C, and logs it.
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| log_panic(&*panic)).ok()
}

#[cold]
fn log_panic(panic: &(dyn Any + Send)) {
    let text = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or_default();
    let line = format!("ratelimit panicked: {}", text.escape_default());
    // SAFETY: the log takes a null context.
    unsafe { api::log(ptr::null_mut(), c"warning", line) }
}
