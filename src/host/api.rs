//! The server's C API at its lowest level: calling it, its strings, its log and its clock.
//!
//! We use `redis_module`'s raw bindings and none of its wrappers, which allocate on every call
//! and abort the server on input that they do not expect.

use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;
use std::ptr::{self, NonNull};

pub use redis_module::raw::{self, RedisModuleCtx as Context, RedisModuleString};

use crate::error::{Error, Result};
use crate::units::Instant;

pub const OK: c_int = raw::REDISMODULE_OK as c_int;
pub const ERR: c_int = raw::REDISMODULE_ERR as c_int;

/// Calls a function that is listed in `required.rs`, whose pointer the load has checked.
/// A function that some supported server lacks must be matched as the `Option` that it is.
macro_rules! api {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::host::required::$function.unwrap_unchecked()($($argument),*)
    };
}
pub(crate) use api;

/// A live string of the server's. It is only ever lent out, so it cannot outlive the string.
#[repr(transparent)]
pub struct Arg(NonNull<RedisModuleString>);

impl Arg {
    /// # Safety
    /// `strings` must point to `len` strings that live, unchanged, for `'a`.
    pub unsafe fn slice<'a>(strings: *const *mut RedisModuleString, len: usize) -> &'a [Self] {
        // SAFETY: an `Arg` is laid out as a pointer that is not null, and the caller promises
        // `len` such pointers to strings that live for `'a`.
        unsafe { std::slice::from_raw_parts(strings.cast(), len) }
    }

    pub fn as_ptr(&self) -> *mut RedisModuleString {
        self.0.as_ptr()
    }
}

impl AsRef<[u8]> for Arg {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string is live, and the server gives its own buffer and length.
        unsafe {
            let start = api!(RedisModule_StringPtrLen(self.as_ptr(), &mut len));
            std::slice::from_raw_parts(start.cast(), len)
        }
    }
}

/// One reference to a string of the server's.
#[repr(transparent)]
pub struct OwnedArg(Arg);

impl OwnedArg {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies the bytes, needs no context, and aborts rather than return null.
        unsafe {
            let string =
                api!(RedisModule_CreateString(ptr::null_mut(), bytes.as_ptr().cast(), bytes.len()));
            Self(Arg(NonNull::new_unchecked(string)))
        }
    }

    pub fn number(value: impl itoa::Integer) -> Self {
        Self::new(itoa::Buffer::new().format(value).as_bytes())
    }

    pub fn as_ptr(&self) -> *mut RedisModuleString {
        self.0.as_ptr()
    }

    /// # Safety
    /// `string` must be a reference that the server has just given us, outside its auto memory.
    pub unsafe fn from_raw(string: NonNull<RedisModuleString>) -> Self {
        Self(Arg(string))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    /// Hands the reference over to the server.
    pub fn into_raw(self) -> *mut RedisModuleString {
        std::mem::ManuallyDrop::new(self).as_ptr()
    }
}

impl Drop for OwnedArg {
    fn drop(&mut self) {
        // SAFETY: we own this reference, and made it without a context.
        unsafe { api!(RedisModule_FreeString(ptr::null_mut(), self.as_ptr())) }
    }
}

/// Our own text as a C string. It never holds a NUL, because a client's bytes are always escaped.
pub fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string()).unwrap_or_default()
}

/// Writes to the server's log.
///
/// # Safety
/// `context` must be live or null.
pub unsafe fn log(context: *mut Context, level: &CStr, text: impl Display) {
    let text = c_string(text);
    // SAFETY: the context is live or null. The text goes through `%s`, so the server does not
    // read it as a format.
    unsafe { api!(RedisModule_Log(context, level.as_ptr(), c"%s".as_ptr(), text.as_ptr())) }
}

/// Has `callback` called at each of the server's events with this `id`, until we are unloaded.
///
/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn subscribe(
    context: *mut Context,
    id: u64,
    callback: raw::RedisModuleEventCallback,
) -> Result<()> {
    let event = raw::RedisModuleEvent { id, dataver: 1 };
    // SAFETY: the context is live, and the server drops the subscription when we unload.
    match unsafe { api!(RedisModule_SubscribeToServerEvent(context, event, callback)) } {
        OK => Ok(()),
        _ => Err(Error::new(format_args!("could not subscribe to the server's event {id}"))),
    }
}

/// The time that `TIME` would give: from Redis 7.2 it stands still in `MULTI` and in scripts.
#[inline]
pub fn now() -> Instant {
    // SAFETY: the pointer is written only at load, so reading it races with nothing.
    read_clock(unsafe { raw::RedisModule_CachedMicroseconds })
}

/// The clock itself, for callbacks that run between commands.
pub fn live_now() -> Instant {
    // SAFETY: the pointer is written only at load, so reading it races with nothing.
    read_clock(unsafe { raw::RedisModule_Microseconds })
}

/// Redis 7.0 offers no clock in microseconds, and itself reads the system's.
#[inline]
fn read_clock(server_clock: Option<unsafe extern "C" fn() -> i64>) -> Instant {
    let micros = match server_clock {
        // SAFETY: the server gave us this function, which takes no arguments.
        Some(clock) => unsafe { clock() }.max(0) as u64,
        None => {
            let mut time = libc::timeval { tv_sec: 0, tv_usec: 0 };
            // SAFETY: `time` is ours to write, and the zone may be null.
            unsafe { libc::gettimeofday(&mut time, ptr::null_mut()) };
            time.tv_sec.max(0) as u64 * 1_000_000 + time.tv_usec as u64
        }
    };
    Instant::from_micros(micros).min(Instant::LAST)
}
