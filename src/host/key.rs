//! One key of a call: a handle of the server's while it is open, and what it holds.

use std::ffi::c_int;
use std::ptr;

use super::api::{Context, RedisModuleString, api, raw};
use super::builtins::GET;
use super::query::CommandReply;
use crate::error::Result;

pub const READ: u32 = raw::REDISMODULE_READ;
pub const READ_AND_WRITE: u32 = raw::REDISMODULE_READ | raw::REDISMODULE_WRITE;

/// No server packs a longer string. Redis stops at 44 bytes, and Valkey short of 128.
const LONGEST_PACKED: usize = 128;

#[derive(Clone, Copy)]
pub enum Contents {
    Missing,
    /// The value's own buffer or, for a glance, a copy.
    String(*const [u8]),
    SortedSet,
    Other,
}

/// Closed when dropped. While it is closed it reads as missing.
pub struct ServerKey {
    pub(super) context: *mut Context,
    /// Null for a key that is never opened.
    pub(super) name: *mut RedisModuleString,
    /// Null while closed, and for a missing key that is open for reading.
    pub(super) handle: *mut raw::RedisModuleKey,
    pub(super) contents: Contents,
}

impl ServerKey {
    /// # Safety
    /// `context`, and `name` unless it is null, must outlive the key.
    #[inline]
    pub unsafe fn closed(context: *mut Context, name: *mut RedisModuleString) -> Self {
        Self { context, name, handle: ptr::null_mut(), contents: Contents::Missing }
    }

    /// # Safety
    /// The key must be closed, and have a name. Until it is closed again, nothing else may change
    /// or delete its value: see [`super::keys`] for what can.
    pub unsafe fn open(&mut self, mode: u32) {
        // SAFETY: as the caller has promised.
        unsafe {
            let kind = self.open_handle(mode);
            self.contents = self.contents_of(kind);
        }
    }

    /// Lends the key to `look`, and leaves it as it was, in case it is somebody else's.
    ///
    /// The server packs a short string or an integer, and unpacks it for good when a module asks
    /// for its buffer. So we read a copy of such a value.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn glance<T>(mut self, look: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // SAFETY: as the caller has promised. A null handle has a length of 0.
        let (kind, len) = unsafe {
            let kind = self.open_handle(READ | raw::REDISMODULE_OPEN_KEY_NOTOUCH);
            (kind, api!(RedisModule_ValueLength(self.handle)))
        };
        let may_be_packed = kind == raw::REDISMODULE_KEYTYPE_STRING && len <= LONGEST_PACKED;
        let copy = may_be_packed.then(|| self.query(GET, &[])).transpose()?;
        self.contents = match copy.as_ref().and_then(CommandReply::text) {
            Some(text) => Contents::String(text),
            // SAFETY: the key has just been opened.
            None => unsafe { self.contents_of(kind) },
        };
        look(&self)
    }

    /// Returns the value's type as a bare number, since servers add types that no enum of today has.
    #[inline(always)]
    unsafe fn open_handle(&mut self, mode: u32) -> isize {
        // SAFETY: the context and the name are live, and the type of a null handle is "empty".
        unsafe {
            self.handle = api!(RedisModule_OpenKey(self.context, self.name, mode as c_int));
            api!(RedisModule_KeyType(self.handle)) as isize
        }
    }

    /// # Safety
    /// `kind` must be what [`Self::open_handle`] has just returned.
    #[inline(always)]
    unsafe fn contents_of(&self, kind: isize) -> Contents {
        match kind {
            raw::REDISMODULE_KEYTYPE_EMPTY => Contents::Missing,
            // SAFETY: the key is open and holds a string. Asked only for reading, the server never
            // copies a large one.
            raw::REDISMODULE_KEYTYPE_STRING => Contents::String(unsafe { self.buffer(READ) }),
            raw::REDISMODULE_KEYTYPE_ZSET => Contents::SortedSet,
            _ => Contents::Other,
        }
    }

    /// # Safety
    /// The key must be open with `mode`, and hold a string.
    #[inline]
    pub(super) unsafe fn buffer(&self, mode: u32) -> *mut [u8] {
        let mut len = 0;
        // SAFETY: the caller has seen to the key, and `len` is ours to write.
        let start = unsafe { api!(RedisModule_StringDMA(self.handle, &mut len, mode as c_int)) };
        ptr::slice_from_raw_parts_mut(start.cast(), len)
    }

    pub fn exists(&self) -> bool {
        !matches!(self.contents, Contents::Missing)
    }

    /// In Unix milliseconds.
    pub(super) fn expires_at(&self) -> Option<u64> {
        // SAFETY: a key that exists is open. "No expiry" is negative.
        self.exists()
            .then(|| unsafe { api!(RedisModule_GetAbsExpire(self.handle)) })?
            .try_into()
            .ok()
    }

    #[inline]
    pub fn close(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is open, and is forgotten here.
            unsafe { api!(RedisModule_CloseKey(self.handle)) };
            (self.handle, self.contents) = (ptr::null_mut(), Contents::Missing);
        }
    }
}

impl Drop for ServerKey {
    #[inline]
    fn drop(&mut self) {
        self.close();
    }
}
