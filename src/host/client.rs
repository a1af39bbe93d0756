//! Runs a command: its entry point, and the server as the `command` module sees it.

use std::ffi::c_int;
use std::ptr::NonNull;

use super::api::{self, Arg, Context, OK, OwnedArg, RedisModuleString, api, raw};
use super::call::{Call, reply_error};
use super::state::enter;
use super::waiting;
use crate::account::Id;
use crate::command::table::COMMANDS;
use crate::command::{Client, Held};
use crate::error::Error;
use crate::units::Instant;

/// The entry point of the command at `INDEX` in the table. Those past its end are never registered.
pub unsafe extern "C" fn entry<const INDEX: usize>(
    context: *mut Context,
    words: *mut *mut RedisModuleString,
    count: c_int,
) -> c_int {
    // SAFETY: the server keeps the context and the `count` words until we return. The first word
    // is the command's name.
    unsafe {
        let args = &Arg::slice(words, count as usize)[1..];
        match enter(|host| {
            host.module.execute(
                COMMANDS[INDEX.min(COMMANDS.len() - 1)].action,
                &mut Call::new(context, host, api::now()),
                args,
            )
        }) {
            Some(Ok(())) => {}
            Some(Err(error)) => reply_error(context, &error),
            None => reply_error(
                context,
                &Error::new("internal error in the ratelimit module; see the server's log"),
            ),
        }
    }
    OK
}

impl Client for Call<'_> {
    fn now(&self) -> Instant {
        self.now
    }

    fn can_hold(&self) -> bool {
        const CANNOT: u32 = raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
            | raw::REDISMODULE_CTX_FLAGS_MULTI
            | raw::REDISMODULE_CTX_FLAGS_LUA;
        // SAFETY: the context is live while `self` is.
        unsafe { api!(RedisModule_GetContextFlags(self.context())) as u32 & CANNOT == 0 }
    }

    /// By the client's id, because the direct way crashes on a client that has no user.
    fn user(&self) -> Option<Vec<u8>> {
        // SAFETY: the context is live while `self` is. The name is a new string, or null.
        unsafe {
            let id = api!(RedisModule_GetClientId(self.context()));
            let name = NonNull::new(api!(RedisModule_GetClientUserNameById(self.context(), id)))?;
            Some(OwnedArg::from_raw(name).as_bytes().to_vec())
        }
    }

    fn hold(&self, key: &Arg, reply: Held) {
        waiting::hold(self, key, reply);
    }

    fn refuse_held(&self, key: &Arg, until: Instant) {
        waiting::refuse(self, key, None, Some(until));
    }

    fn cancel_held(&self, key: &Arg, id: Id) {
        waiting::refuse(self, key, Some(id), None);
    }

    fn departed(&self, key: &Arg) -> Vec<Id> {
        let queue = self.host.waiting.borrow();
        if queue.has_departed() {
            queue.departed(waiting::key_id(&queue, self, key))
        } else {
            Vec::new()
        }
    }

    fn forget_departed(&self, key: &Arg, ids: &[Id]) {
        let queue = &mut *self.host.waiting.borrow_mut();
        queue.forget_departed(waiting::key_id(queue, self, key), ids);
    }
}
