//! Reads the replies of the server's own commands, which we run for what the module API cannot tell.

use std::ffi::{CStr, c_int};
use std::ptr::NonNull;
use std::slice;

use super::api::{OwnedArg, api, raw};
use super::key::ServerKey;
use crate::error::{Error, Result};

impl ServerKey {
    /// `command` must only read.
    pub(super) fn query(&self, command: &CStr, args: &[OwnedArg]) -> Result<CommandReply> {
        // SAFETY: the arguments fit the format, since an `OwnedArg` is laid out as a pointer. The
        // command only reads a key that exists, so it runs no listener.
        let reply = unsafe {
            CommandReply::own(api!(RedisModule_Call(
                self.context,
                command.as_ptr(),
                c"sv".as_ptr(),
                self.name,
                args.as_ptr(),
                args.len()
            )))
        };
        reply.filter(|reply| !reply.is_error()).ok_or_else(|| {
            Error::new(format_args!(
                "the server refused {} on this key; has it been renamed?",
                command.to_string_lossy()
            ))
        })
    }
}

/// A command's reply in RESP2, freed when dropped.
pub struct CommandReply(NonNull<raw::RedisModuleCallReply>);

impl CommandReply {
    /// `None` if the server would not run the command, and `errno` then says why.
    ///
    /// # Safety
    /// `reply` must be what `RedisModule_Call` has just returned.
    pub unsafe fn own(reply: *mut raw::RedisModuleCallReply) -> Option<Self> {
        NonNull::new(reply).map(Self)
    }

    pub fn is_error(&self) -> bool {
        // SAFETY: the reply is live.
        let kind = unsafe { api!(RedisModule_CallReplyType(self.0.as_ptr())) };
        kind == raw::REDISMODULE_REPLY_ERROR as c_int
    }

    /// All of it, as a client would be sent it.
    pub fn encoded(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the reply is live, and so are its bytes.
        unsafe {
            let start = api!(RedisModule_CallReplyProto(self.0.as_ptr(), &mut len));
            slice::from_raw_parts(start.cast(), len)
        }
    }

    pub fn integer(&self) -> i64 {
        // SAFETY: the reply is live.
        unsafe { api!(RedisModule_CallReplyInteger(self.0.as_ptr())) }
    }

    pub fn text(&self) -> Option<&[u8]> {
        // SAFETY: it is this reply.
        unsafe { self.text_of(self.0) }
    }

    pub fn text_at(&self, index: usize) -> Option<&[u8]> {
        // SAFETY: the reply is live, and a missing element is null.
        unsafe {
            self.text_of(NonNull::new(api!(RedisModule_CallReplyArrayElement(
                self.0.as_ptr(),
                index
            )))?)
        }
    }

    /// # Safety
    /// `part` must be this reply or one of its elements, which live as long as it does.
    unsafe fn text_of(&self, part: NonNull<raw::RedisModuleCallReply>) -> Option<&[u8]> {
        let mut len = 0;
        // SAFETY: `part` is live, and its text is null if it has none.
        unsafe {
            let start = api!(RedisModule_CallReplyStringPtr(part.as_ptr(), &mut len));
            Some(slice::from_raw_parts(NonNull::new(start.cast_mut())?.as_ptr().cast(), len))
        }
    }
}

impl Drop for CommandReply {
    fn drop(&mut self) {
        // SAFETY: the reply is ours, and this is its last use.
        unsafe { api!(RedisModule_FreeCallReply(self.0.as_ptr())) }
    }
}
