//! Holds a client's reply until its turn.
//!
//! The command has already booked and replicated the units. Callbacks here only reply, because a
//! write from a timer crashes a server that is paused for failover.
//!
//! A blocked client's own timeout is up to 100 ms late, so we keep one timer, for the earliest
//! turn. It is set only once that turn is near. A distant timer overflows an `int` in the server,
//! which then spins, and it would sleep through a step of the clock. Until then we look at the
//! queue on the server's own tick, which comes `hz` times a second whatever the clock does.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::api::{self, Arg, Context, OK, RedisModuleString, api, raw};
use super::call::{Call, reply_error};
use super::queue::{Blocked, KeyId, WaitQueue};
use super::state::enter;
use crate::account::Id;
use crate::command::Held;
use crate::error::{Error, Result};
use crate::units::{Instant, Span};

/// Longer than the slowest tick, which is a second, so the timer is always set before the turn.
const NEAR: Span = Span::SECOND.times(2);

/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn register(context: *mut Context) -> Result<()> {
    let tick = raw::RedisModuleEvent { id: raw::REDISMODULE_EVENT_CRON_LOOP, dataver: 1 };
    // SAFETY: the context is live, and the server drops the subscription when we unload.
    match unsafe { api!(RedisModule_SubscribeToServerEvent(context, tick, Some(on_tick))) } {
        OK => Ok(()),
        _ => Err(Error::new("could not subscribe to the server's cron event")),
    }
}

/// Blocks the caller until the turn of `reply`. `Client::can_hold` must have said yes.
pub fn hold(call: &Call, key: &Arg, reply: Held) {
    const NO_TIMEOUT: i64 = 0;
    // SAFETY: the context is that of a command in progress, and the handle that it gives is live.
    let client = unsafe {
        let client = api!(RedisModule_BlockClient(
            call.context(),
            Some(on_reply),
            Some(on_client_unblock),
            Some(free_reply),
            NO_TIMEOUT
        ));
        api!(RedisModule_SetDisconnectCallback(client, Some(on_leave)));
        client
    };
    let queue = &mut *call.host.waiting.borrow_mut();
    queue.insert(client, key_id(queue, call, key), reply);
    // SAFETY: the context is live while `call` is.
    unsafe { set_timer(queue, call.context()) };
}

/// Refuses the clients that wait on `key`, or those with one `id`: for a `ban` that lasts until then,
/// or else for a cancellation. One whose turn has come is about to be allowed, and is left to that.
pub fn refuse(call: &Call, key: &Arg, id: Option<Id>, ban: Option<Instant>) {
    let queue = &mut *call.host.waiting.borrow_mut();
    if queue.first().is_none() {
        return;
    }
    let key = key_id(queue, call, key);
    for client in queue.waiting_on(key, id, call.now) {
        unblock(queue, client, |held| Some(held.refused(ban)));
    }
    // SAFETY: the context is live while `call` is.
    unsafe { set_timer(queue, call.context()) };
}

pub fn key_id(queue: &WaitQueue, call: &Call, key: &Arg) -> KeyId {
    // SAFETY: the context is live while `call` is, and has a client.
    queue.key_id(unsafe { api!(RedisModule_GetSelectedDb(call.context())) }, key.as_ref())
}

/// Gives `client` back to the server, if it is in the queue, with what `answer` makes of its reply.
/// The server needs this exactly once for each client, even one that has disconnected.
fn unblock(queue: &mut WaitQueue, client: Blocked, answer: impl FnOnce(Held) -> Option<Held>) {
    let Some(held) = queue.remove(client) else {
        return;
    };
    let reply = answer(held).map_or(ptr::null_mut(), |reply| Box::into_raw(Box::new(reply)));
    // SAFETY: a handle is live until it is unblocked, and it was in the queue until now.
    // `free_reply` frees the box.
    unsafe { api!(RedisModule_UnblockClient(client, reply.cast())) };
}

/// Keeps the timer on the earliest turn if that is near, and otherwise stops it.
///
/// # Safety
/// `context` must be live.
unsafe fn set_timer(queue: &mut WaitQueue, context: *mut Context) {
    let now = api::live_now();
    let wanted = queue.first().map(|(turn, _)| turn).filter(|turn| turn.since(now) <= NEAR);
    if queue.timer.map(|(_, turn)| turn) == wanted {
        return;
    }
    // SAFETY: the context is live. The timer in the queue has not fired, since `on_timer` forgets
    // the one that has, and no timer carries data.
    unsafe {
        if let Some((timer, _)) = queue.timer {
            api!(RedisModule_StopTimer(context, timer, ptr::null_mut()));
        }
        queue.timer = wanted.map(|turn| {
            let delay = turn.since(now).millis().max(1) as i64;
            (api!(RedisModule_CreateTimer(context, delay, Some(on_timer), ptr::null_mut())), turn)
        });
    }
}

/// Unblocks every client whose turn has come.
///
/// # Safety
/// `context` must be live.
unsafe fn serve(queue: &mut WaitQueue, context: *mut Context) {
    let now = api::live_now();
    while let Some((turn, client)) = queue.first()
        && turn <= now
    {
        unblock(queue, client, Some);
    }
    // SAFETY: the context is live.
    unsafe { set_timer(queue, context) };
}

unsafe extern "C" fn on_tick(
    context: *mut Context,
    _: raw::RedisModuleEvent,
    _: u64,
    _: *mut c_void,
) {
    enter(|host| {
        let queue = &mut *host.waiting.borrow_mut();
        queue.forget_lapsed(api::live_now());
        // SAFETY: the server keeps the context until we return.
        unsafe { serve(queue, context) };
    });
}

unsafe extern "C" fn on_timer(context: *mut Context, _: *mut c_void) {
    enter(|host| {
        let queue = &mut *host.waiting.borrow_mut();
        queue.timer = None;
        // SAFETY: the server keeps the context until we return.
        unsafe { serve(queue, context) };
    });
}

/// Writes the reply that `unblock` passed to the server.
unsafe extern "C" fn on_reply(
    context: *mut Context,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the context is the client's until we return. Its private data is null, or the box
    // from `unblock`, which is freed only afterwards.
    enter(|host| unsafe {
        let held = api!(RedisModule_GetBlockedClientPrivateData(context)).cast::<Held>();
        if let Some(held) = held.as_ref() {
            let call = Call::new(context, host, api::live_now());
            held.send(&call, call.now);
        }
    });
    OK
}

/// `CLIENT UNBLOCK`. The turn has not come, so the answer must not look like an allowance.
unsafe extern "C" fn on_client_unblock(
    context: *mut Context,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    let error = Error::new("unblocked before the turn came; only a call with an ID keeps its turn");
    // SAFETY: the context is that of a blocked client, and the server keeps it until we return.
    unsafe {
        reply_error(context, &error);
        on_leave(context, api!(RedisModule_GetBlockedClientHandle(context)));
    }
    OK
}

/// The client has disconnected, or the server has unblocked it with an error of its own.
unsafe extern "C" fn on_leave(context: *mut Context, client: Blocked) {
    enter(|host| {
        let queue = &mut *host.waiting.borrow_mut();
        queue.note_departure(client);
        unblock(queue, client, |_| None);
        // SAFETY: the server keeps the context until we return.
        unsafe { set_timer(queue, context) };
    });
}

unsafe extern "C" fn free_reply(_: *mut Context, reply: *mut c_void) {
    if !reply.is_null() {
        // SAFETY: it is the box from `unblock`, and the server calls this once for each.
        drop(unsafe { Box::from_raw(reply.cast::<Held>()) });
    }
}
