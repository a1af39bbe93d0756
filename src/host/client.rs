//! Runs a command: its entry point, and the server as the `command` module sees it.

use std::ffi::c_int;
use std::ptr::NonNull;

use super::api::{self, Arg, Context, OK, OwnedArg, RedisModuleString, api, raw};
use super::call::Call;
use super::queue::WaitQueue;
use super::state::enter;
use super::waiting;
use crate::account::Id;
use crate::command::table::COMMANDS;
use crate::command::{Client, Held, Standing};
use crate::units::Instant;

/// The entry point of the command at `INDEX` in the table. Those past its end are never registered.
pub unsafe extern "C" fn entry<const INDEX: usize>(
    context: *mut Context,
    words: *mut *mut RedisModuleString,
    count: c_int,
) -> c_int {
    let action = COMMANDS[INDEX.min(COMMANDS.len() - 1)].action;
    // SAFETY: the server keeps the context and the `count` words until we return. The first word
    // is the command's name.
    enter(|host| unsafe {
        let args = &Arg::slice(words, count as usize)[1..];
        Call::new(context, host, api::now(), action, args).run();
    });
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
        !self.has_flag(CANNOT)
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
        match self.standing {
            None => waiting::hold(self, key, reply),
            // Another module's listener has changed the key since the peek. The client is blocked
            // already, and its call has an id, so it can simply be run again.
            Some(_) => self.stay_in_line(reply.due),
        }
    }

    fn refuse_held(&self, key: &Arg, until: Instant) {
        self.refuse_booked(key, None, Some(until));
        // The first in line now meets the ban, and so does each after it.
        self.wake_line(key);
    }

    fn cancel_held(&self, key: &Arg, id: Id) {
        self.refuse_booked(key, Some(id), None);
    }

    #[inline(always)]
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

    fn has_line(&self, key: &Arg) -> bool {
        let queue = self.host.waiting.borrow();
        queue.has_lines() && queue.first_in_line(waiting::key_id(&queue, self, key)).is_some()
    }

    fn wake_line(&self, key: &Arg) {
        if self.has_line(key) {
            waiting::change(self, key, WaitQueue::wake_line);
        }
    }

    fn cancel_in_line(&self, key: &Arg, id: Id) -> bool {
        self.has_line(key)
            && waiting::change(self, key, |queue, key| {
                let found = queue.in_line(key, id);
                found
                    .inspect(|client| queue.answer_now(*client, |held| held.refused(None)))
                    .is_some()
            })
    }

    fn standing(&self) -> Option<Standing> {
        self.standing
    }

    fn stay_in_line(&self, next_look: Instant) {
        self.next_look.set(Some(next_look));
    }
}

impl Call<'_> {
    /// Refuses the clients that wait for turns on `key`, or those with one `id`: for a `ban` that lasts
    /// until then, or else for a cancellation. One whose turn has come is about to be allowed, and is
    /// left to that.
    fn refuse_booked(&self, key: &Arg, id: Option<Id>, ban: Option<Instant>) {
        if self.host.waiting.borrow().len() == 0 {
            return;
        }
        waiting::change(self, key, |queue, key| {
            for client in queue.booked(key, id, self.now) {
                queue.answer_now(client, |held| held.refused(ban));
            }
        });
    }
}
