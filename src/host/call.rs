//! One command in progress, and the writing of its reply.

use std::ffi::c_long;

use super::api::{self, Context, api};
use super::state::Host;
use crate::command::Output;
use crate::error::Error;
use crate::units::Instant;

/// # Safety
/// `context` must be live.
#[cold]
pub unsafe fn reply_error(context: *mut Context, error: &Error) {
    // SAFETY: the context is live, and the server copies the text.
    unsafe { api!(RedisModule_ReplyWithError(context, api::c_string(error).as_ptr())) };
}

pub struct Call<'a> {
    context: *mut Context,
    pub host: &'a Host,
    /// The server's clock, read once for the call.
    pub now: Instant,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `context` must be that of a client, and live for as long as the result.
    pub unsafe fn new(context: *mut Context, host: &'a Host, now: Instant) -> Self {
        Self { context, host, now }
    }

    pub fn context(&self) -> *mut Context {
        self.context
    }
}

impl Output for Call<'_> {
    fn array(&self, len: usize) {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_ReplyWithArray(self.context, len as c_long)) };
    }

    fn map(&self, pairs: usize) {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_ReplyWithMap(self.context, pairs as c_long)) };
    }

    fn integer(&self, value: i64) {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_ReplyWithLongLong(self.context, value)) };
    }

    fn bytes(&self, value: &[u8]) {
        // SAFETY: the context is live while `self` is, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer(
                self.context,
                value.as_ptr().cast(),
                value.len()
            ))
        };
    }

    fn error(&self, error: &Error) {
        // SAFETY: the context is live while `self` is.
        unsafe { reply_error(self.context, error) };
    }

    fn ok(&self) {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_ReplyWithSimpleString(self.context, c"OK".as_ptr())) };
    }

    fn null(&self) {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_ReplyWithNull(self.context)) };
    }
}
