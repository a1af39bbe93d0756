//! One command in progress: the server as the `command` module sees it.

use std::ffi::{c_int, c_long};

use super::api::{self, Context, OK, RedisModuleString, Word, api, raw};
use super::sorted_set::ServerSortedSet;
use super::string::ServerString;
use super::{Host, enter, waiting};
use crate::command::table::COMMANDS;
use crate::command::{Client, Held, Output};
use crate::engine::{Access, Key, Keyspace, SortedSet};
use crate::error::{Error, Result};
use crate::units::Instant;

/// The entry point of the command at `INDEX` in the table.
pub unsafe extern "C" fn entry<const INDEX: usize>(
    context: *mut Context,
    words: *mut *mut RedisModuleString,
    count: c_int,
) -> c_int {
    // SAFETY: the server keeps the context and the words, of which the first is the command's
    // name, until we return.
    let (reply, args) = unsafe { (Reply::new(context), &Word::slice(words, count as usize)[1..]) };
    let result = enter(|host| {
        let call = Call { reply, host, now: api::now() };
        COMMANDS.get(INDEX).map(|command| host.module.execute(command, &call, args))
    });
    match result.flatten() {
        Some(Ok(())) => {}
        Some(Err(error)) => reply.error(&error),
        None => {
            reply.error(&Error::new("internal error in the ratelimit module; see the server's log"))
        }
    }
    OK
}

/// A live context that can be replied to.
#[derive(Clone, Copy)]
pub struct Reply(*mut Context);

impl Reply {
    /// # Safety
    /// `context` must be live for as long as the result is used.
    pub unsafe fn new(context: *mut Context) -> Self {
        Self(context)
    }

    #[cold]
    pub fn error(self, error: &Error) {
        // SAFETY: the context is live, and the server copies the text.
        unsafe { api!(RedisModule_ReplyWithError(self.0, api::c_string(error).as_ptr())) };
    }
}

/// Anything that holds a [`Reply`] is an [`Output`].
pub trait Replies {
    fn reply(&self) -> Reply;
}

impl Replies for Reply {
    fn reply(&self) -> Reply {
        *self
    }
}

impl Replies for Call<'_> {
    fn reply(&self) -> Reply {
        self.reply
    }
}

impl<T: Replies> Output for T {
    fn array(&self, len: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithArray(self.reply().0, len as c_long)) };
    }

    fn map(&self, pairs: usize) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithMap(self.reply().0, pairs as c_long)) };
    }

    fn integer(&self, value: i64) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithLongLong(self.reply().0, value)) };
    }

    fn bytes(&self, value: &[u8]) {
        // SAFETY: the context is live, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer(
                self.reply().0,
                value.as_ptr().cast(),
                value.len()
            ))
        };
    }

    fn null(&self) {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_ReplyWithNull(self.reply().0)) };
    }
}

pub struct Call<'a> {
    reply: Reply,
    pub host: &'a Host,
    now: Instant,
}

impl Call<'_> {
    /// The command's context, which is live for as long as the call is.
    pub fn context(&self) -> *mut Context {
        self.reply.0
    }
}

impl Keyspace for Call<'_> {
    type Word = Word;

    #[inline(always)]
    fn string<'a>(&'a self, name: &'a Word, access: Access) -> Result<impl Key + 'a> {
        ServerString::open(self, name, access)
    }

    fn sorted_set<'a>(&'a self, name: &'a Word, access: Access) -> Result<impl SortedSet + 'a> {
        ServerSortedSet::open(self, name, access)
    }
}

impl Client for Call<'_> {
    fn now(&self) -> Instant {
        self.now
    }

    fn can_hold(&self) -> bool {
        const CANNOT: u32 = raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
            | raw::REDISMODULE_CTX_FLAGS_MULTI
            | raw::REDISMODULE_CTX_FLAGS_LUA;
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetContextFlags(self.context())) as u32 & CANNOT == 0 }
    }

    fn hold(&self, reply: Held) {
        waiting::hold(self, reply);
    }
}
