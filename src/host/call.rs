//! One command in progress, and the writing of its reply.

use std::cell::Cell;
use std::ffi::c_long;

use super::api::{self, Arg, Context, api};
use super::state::{Host, guard};
use crate::command::table::Action;
use crate::command::{Output, Standing};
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
    pub action: Action,
    /// Without the command's name.
    pub args: &'a [Arg],
    /// For a call that is run again from a line: where it stands, and when it is next due if it stays.
    pub standing: Option<Standing>,
    pub next_look: Cell<Option<Instant>>,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `context` must be that of a client, and live for as long as the result.
    pub unsafe fn new(
        context: *mut Context,
        host: &'a Host,
        now: Instant,
        action: Action,
        args: &'a [Arg],
    ) -> Self {
        Self { context, host, now, action, args, standing: None, next_look: Cell::new(None) }
    }

    pub fn context(&self) -> *mut Context {
        self.context
    }

    /// Whether the context has any of these flags.
    pub fn has_flag(&self, flags: u32) -> bool {
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_GetContextFlags(self.context)) as u32 & flags != 0 }
    }

    /// Runs the command. An error, or a panic of ours, becomes the reply.
    pub fn run(&mut self) {
        let (module, action, args) = (&self.host.module, self.action, self.args);
        match guard(|| module.execute(action, self, args)) {
            Some(Ok(())) => {}
            Some(Err(error)) => self.error(&error),
            None => self
                .error(&Error::new("internal error in the ratelimit module; see the server's log")),
        }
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
