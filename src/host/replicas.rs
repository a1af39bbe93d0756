//! Whether a replica may apply our writes.
//!
//! A replica can lose a key that its primary keeps, as by eviction. A patch then makes a value there
//! with no expiry, so every patch must be followed by the expiry. That costs a third of a `SET`,
//! which a server that has had no part in replication is spared.
//!
//! The answer never goes back to no, since a replica that has gone may return for what it missed.

use std::ffi::c_void;
use std::ptr;

use super::api::{self, Context, api, raw};
use super::state::enter;
use crate::error::Result;

/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn register(context: *mut Context) -> Result<()> {
    // SAFETY: the caller's.
    unsafe {
        look_for_backlog(context);
        api::subscribe(context, raw::REDISMODULE_EVENT_FORK_CHILD, Some(on_fork))?;
        api::subscribe(context, raw::REDISMODULE_EVENT_REPLICA_CHANGE, Some(on_change))?;
        api::subscribe(context, raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, Some(on_change))
    }
}

/// A server keeps a backlog from the moment that a replica first asks for its data.
///
/// # Safety
/// `context` must be live.
unsafe fn look_for_backlog(context: *mut Context) {
    // SAFETY: the context is live, and so is the report until we free it.
    enter(|host| unsafe {
        let report = api!(RedisModule_GetServerInfo(context, c"replication".as_ptr()));
        let field = c"repl_backlog_active".as_ptr();
        if api!(RedisModule_ServerInfoGetFieldSigned(report, field, ptr::null_mut())) != 0 {
            host.may_have_replicas.set(true);
        }
        api!(RedisModule_FreeServerInfo(context, report));
    });
}

/// A new replica gets every write since the fork for its snapshot, long before it is announced.
unsafe extern "C" fn on_fork(
    context: *mut Context,
    _: raw::RedisModuleEvent,
    step: u64,
    _: *mut c_void,
) {
    if step == raw::REDISMODULE_SUBEVENT_FORK_CHILD_BORN {
        // SAFETY: the server keeps the context until we return.
        unsafe { look_for_backlog(context) };
    }
}

extern "C" fn on_change(_: *mut Context, _: raw::RedisModuleEvent, _: u64, _: *mut c_void) {
    enter(|host| host.may_have_replicas.set(true));
}
