//! Attends to a held client that is due: sends its reply, or runs its call again if it is in a line.
//! It also cancels the turns of those that have left.
//!
//! This happens between commands, so the checks that the server makes before one fall to us.

use std::io;
use std::rc::Rc;

use super::api::{self, Arg, Context, api, raw};
use super::call::Call;
use super::query::CommandReply;
use super::queue::Blocked;
use super::state::{Host, guard};
use crate::command::{Client, Output};
use crate::error::Error;
use crate::units::{Instant, Span};

/// How long past its time a client whose key has gone is left for the server to redirect. The server
/// does so within a second of the slot's changing owner, but a migration may be far from that.
const REDIRECTED_WITHIN: Span = Span::SECOND.times(2);

/// Writes the reply of `client`, or else returns when it is next due.
///
/// # Safety
/// `client` must be in the queue, and the caller a timer or the tick. The server replicates our
/// writes when that returns, before it sends the reply or sets the offset that `WAIT` waits for.
pub unsafe fn attend(host: &Host, client: Blocked, now: Instant) -> Option<Instant> {
    // Touching a key can run another module's listener, which may call us. So nothing stays borrowed.
    let (saved, due, standing) = {
        let queue = host.waiting.borrow();
        let waiter = queue.get(client)?;
        (Rc::clone(&waiter.call), waiter.reply.due, queue.standing(client))
    };
    // SAFETY: the server frees a handle only after our caller has returned.
    let context = unsafe { ClientContext::of(client) };
    // SAFETY: the context is dropped after the call.
    let mut call = unsafe { Call::new(context.0, host, now, saved.action, saved.args()) };

    // An allowance from here would miss a ban on the key's new node.
    if !is_on_this_node(&call, saved.key()) {
        if now < due + REDIRECTED_WITHIN {
            return Some(due + REDIRECTED_WITHIN);
        }
        call.error(&Error::key_moved());
    } else if standing.is_some() && may_write(&call) {
        call.standing = standing;
        call.run();
        return call.next_look.get();
    } else if now < due {
        return Some(due);
    } else {
        host.waiting.borrow().get(client)?.reply.send(&call, now);
    }
    None
}

/// Cancels the turns of departed clients on up to so many `keys`, so that their credit comes back even
/// if no call does.
///
/// # Safety
/// `context` must be that of the tick.
pub unsafe fn cancel_departed(host: &Host, context: *mut Context, keys: usize) {
    for _ in 0..keys {
        let Some(saved) = host.waiting.borrow().first_departed() else { return };
        // SAFETY: the context is live, and has a client of its own whose database we may choose.
        let mut call = unsafe {
            api!(RedisModule_SelectDb(context, saved.database));
            Call::new(context, host, api::live_now(), saved.action, saved.args())
        };
        let (key, departed) = (saved.key(), call.departed(saved.key()));
        if !call.has_flag(raw::REDISMODULE_CTX_FLAGS_READONLY) && is_on_this_node(&call, key) {
            if !may_write(&call) {
                return;
            }
            // An error means that the key no longer holds their account.
            guard(|| host.module.edit(&mut call, key, |_| Ok(())));
        }
        call.forget_departed(key, &departed);
    }
}

/// A context in a blocked client's database. The server sends what is replied to it once the client
/// is unblocked, unless it has sent an error of its own by then. So no client gets two replies.
struct ClientContext(*mut Context);

impl ClientContext {
    /// # Safety
    /// `client` must be live for as long as the result.
    unsafe fn of(client: Blocked) -> Self {
        // SAFETY: the handle is live. We hold the server's lock, which the context's use needs.
        Self(unsafe { api!(RedisModule_GetThreadSafeContext(client)) })
    }
}

impl Drop for ClientContext {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and this is its last use.
        unsafe { api!(RedisModule_FreeThreadSafeContext(self.0)) }
    }
}

/// A write during `CLIENT PAUSE`, which a failover and a slot migration use too, aborts the server.
fn may_write(call: &Call) -> bool {
    // A server that evicts is often a little over its limit, until its next command.
    let is_full = call.has_flag(raw::REDISMODULE_CTX_FLAGS_OOM)
        && !call.has_flag(raw::REDISMODULE_CTX_FLAGS_EVICT);
    // SAFETY: it takes no arguments.
    let is_paused = unsafe { api!(RedisModule_AvoidReplicaTraffic()) } != 0;
    !(is_paused || is_full || call.has_flag(raw::REDISMODULE_CTX_FLAGS_READONLY))
}

/// Whether the server would take a call on `key`, and not redirect it.
///
/// A node that has the key serves it, even in the middle of importing its slot. For a missing key we
/// run a command, since the server refuses us one that it would redirect.
fn is_on_this_node(call: &Call, key: &Arg) -> bool {
    if !call.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER) {
        return true;
    }
    let (context, key) = (call.context(), key.as_ptr());
    // SAFETY: the context and the name are live, and the format names one string.
    let reply = unsafe {
        if api!(RedisModule_KeyExists(context, key)) != 0 {
            return true;
        }
        CommandReply::own(api!(RedisModule_Call(context, c"EXISTS".as_ptr(), c"s".as_ptr(), key)))
    };
    // The server looks for the command first, so with `EXISTS` renamed we learn nothing.
    reply.is_some() || io::Error::last_os_error().raw_os_error() == Some(libc::ENOENT)
}
