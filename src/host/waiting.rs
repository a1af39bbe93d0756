//! Blocks the clients that must wait, and unblocks each when it has its answer.
//!
//! A client is blocked on its key only so that the server redirects it when the slot moves. We never
//! signal the key: the server would try every waiter, even during a pause, and can't signal one that
//! is missing. Commands only change the queue, and all answers come from a timer.
//!
//! A blocked client's own timeout is up to 100 ms late, so we keep one timer, for the client that is
//! due first. It is set only once that time is near. A distant timer overflows an `int` in the server,
//! which then spins, and it would sleep through a step of the clock. Until then we look at the
//! queue on the server's own tick, which comes `hz` times a second whatever the clock does.
//!
//! The tick also wakes the lines, to find the places that no call of ours has freed, as after `DEL`
//! or a change of policy. Listening for keyspace events would slow every command of the server.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::answer::{attend, cancel_departed};
use super::api::{self, Arg, Context, ERR, OK, RedisModuleString, api, raw};
use super::call::{Call, reply_error};
use super::queue::{Blocked, KeyId, SavedCall, WaitQueue};
use super::state::{Host, enter, guard};
use crate::command::Held;
use crate::error::{Error, Result};
use crate::units::Span;

/// Longer than the slowest tick, which is a second, so the timer is always set in time.
const NEAR: Span = Span::SECOND.times(2);

/// These two bound how long other clients can be kept waiting, however many are held.
const MAX_KEYS_VISITED_BY_TICK: usize = 100;
const MAX_ATTENDED_AT_ONCE: usize = 250;

/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn register(context: *mut Context) -> Result<()> {
    // SAFETY: the caller's.
    unsafe { api::subscribe(context, raw::REDISMODULE_EVENT_CRON_LOOP, Some(on_tick)) }
}

/// Blocks the caller until `reply` is due. `Client::can_hold` must have said yes.
pub fn hold(call: &Call, key: &Arg, reply: Held) {
    const NO_TIMEOUT: i64 = 0;
    // SAFETY: the context is that of a command in progress, the server takes its own reference to
    // the one key, and the handle that it gives is live.
    let client = unsafe {
        let client = api!(RedisModule_BlockClientOnKeys(
            call.context(),
            Some(on_key_ready),
            Some(on_unblock),
            None,
            NO_TIMEOUT,
            &mut key.as_ptr(),
            1,
            ptr::null_mut()
        ));
        api!(RedisModule_SetDisconnectCallback(client, Some(on_leave)));
        client
    };
    let saved = SavedCall::new(database(call), call.action, call.args);
    change(call, key, |queue, key| queue.add(client, key, saved, reply));
}

/// Lets `work` change the queue for `key`, and then sets the timer to suit.
pub fn change<T>(call: &Call, key: &Arg, work: impl FnOnce(&mut WaitQueue, KeyId) -> T) -> T {
    let queue = &mut *call.host.waiting.borrow_mut();
    let result = work(queue, key_id(queue, call, key));
    // SAFETY: the context is live while `call` is.
    unsafe { set_timer(queue, call.context()) };
    result
}

pub fn key_id(queue: &WaitQueue, call: &Call, key: &Arg) -> KeyId {
    queue.key_id(database(call), key.as_ref())
}

fn database(call: &Call) -> i32 {
    // SAFETY: the context is live while `call` is, and has a client.
    unsafe { api!(RedisModule_GetSelectedDb(call.context())) }
}

/// Keeps the timer on the client that is due first if that is near, and otherwise stops it.
///
/// # Safety
/// `context` must be live.
unsafe fn set_timer(queue: &mut WaitQueue, context: *mut Context) {
    let now = api::live_now();
    let wanted = queue.first_due().map(|(due, _)| due).filter(|due| due.since(now) <= NEAR);
    if queue.timer.map(|(_, due)| due) == wanted {
        return;
    }
    // SAFETY: the context is live. The timer in the queue has not fired, since `on_timer` forgets
    // the one that has, and no timer carries data.
    unsafe {
        if let Some((timer, _)) = queue.timer {
            api!(RedisModule_StopTimer(context, timer, ptr::null_mut()));
        }
        queue.timer = wanted.map(|due| {
            let delay = due.since(now).millis() as i64;
            (api!(RedisModule_CreateTimer(context, delay, Some(on_timer), ptr::null_mut())), due)
        });
    }
}

/// Attends to the clients that are due, and unblocks those that get their answers.
///
/// # Safety
/// `context` must be that of a timer or the tick.
unsafe fn serve(host: &Host, context: *mut Context) {
    for _ in 0..MAX_ATTENDED_AT_ONCE {
        let (now, first) = (api::live_now(), host.waiting.borrow().first_due());
        let Some((_, client)) = first.filter(|(due, _)| *due <= now) else { break };
        // SAFETY: the client is in the queue, and we are in a timer or the tick.
        let next_due = guard(|| unsafe { attend(host, client, now) });
        match next_due.flatten() {
            Some(due) => host.waiting.borrow_mut().set_due(client, due),
            None => unblock(host, client),
        }
    }
    // SAFETY: the context is live.
    unsafe { set_timer(&mut host.waiting.borrow_mut(), context) };
}

/// Gives `client` back to the server, unless it has left.
fn unblock(host: &Host, client: Blocked) {
    let was_waiting = host.waiting.borrow_mut().remove(client).is_some();
    if was_waiting {
        // SAFETY: the handle of a client in the queue is live, and has not been unblocked.
        unsafe { api!(RedisModule_UnblockClient(client, ptr::null_mut())) };
    }
}

unsafe extern "C" fn on_tick(
    context: *mut Context,
    _: raw::RedisModuleEvent,
    _: u64,
    _: *mut c_void,
) {
    enter(|host| {
        host.waiting.borrow_mut().wake_next_lines(MAX_KEYS_VISITED_BY_TICK);
        // SAFETY: the server keeps the context until we return.
        unsafe {
            cancel_departed(host, context, MAX_KEYS_VISITED_BY_TICK);
            serve(host, context);
        }
    });
}

unsafe extern "C" fn on_timer(context: *mut Context, _: *mut c_void) {
    enter(|host| {
        host.waiting.borrow_mut().timer = None;
        // SAFETY: the server keeps the context until we return.
        unsafe { serve(host, context) };
    });
}

/// Someone else has signalled the key, as by making it a list. The client stays blocked.
extern "C" fn on_key_ready(_: *mut Context, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    ERR
}

/// The server calls this for `CLIENT UNBLOCK`, whose answer must not look like an allowance. It also
/// does for our own [`unblock`], of a client that has its reply and is no longer in the queue.
unsafe extern "C" fn on_unblock(
    context: *mut Context,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    const EARLY: &str =
        "unblocked before the turn came; only a call with an ID keeps a booked turn";
    // SAFETY: the context is that of a blocked client, and the server keeps it until we return.
    enter(|host| unsafe {
        let client = api!(RedisModule_GetBlockedClientHandle(context));
        if host.waiting.borrow().get(client).is_some() {
            reply_error(context, &Error::new(EARLY));
            on_leave(context, client);
        }
    });
    OK
}

/// The client has disconnected, or has been unblocked with an error. Since it was blocked on a key,
/// the server frees its handle without our help.
unsafe extern "C" fn on_leave(context: *mut Context, client: Blocked) {
    enter(|host| {
        let queue = &mut *host.waiting.borrow_mut();
        queue.depart(client);
        // SAFETY: the server keeps the context until we return.
        unsafe { set_timer(queue, context) };
    });
}
