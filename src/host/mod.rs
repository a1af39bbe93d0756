//! The boundary with the server: the only module that knows its API, and the only `unsafe`.
//!
//! The server calls us with its global lock held, one thread at a time. Every callback goes
//! through [`state::enter`], which stops a panic of ours from aborting the server.
//!
//! Imports run down this list and never up:
//!
//! | files | job |
//! |---|---|
//! | this one | loading and unloading |
//! | `register`, `config`, `info`, `unload` | our commands, settings and `INFO`; when unloading is safe |
//! | `client` | runs a command |
//! | `waiting`, `answer` | holds blocked clients; attends to one that is due |
//! | `keys`, `replicas` | lends keys to the engine; whether a replica may apply our writes |
//! | `commit` | the one place that writes |
//! | `sorted_set`, `key`, `call` | reading an open key; a command in progress |
//! | `state` | what lives from load to unload |
//! | `builtins`, `expiry`, `queue`, `setting` | the parts of that state |
//! | `allocator`, `api`, `required` | the C API |

mod allocator;
mod answer;
mod api;
mod builtins;
mod call;
mod client;
mod commit;
mod config;
mod expiry;
mod info;
mod key;
mod keys;
mod query;
mod queue;
mod register;
mod replicas;
mod required;
mod setting;
mod sorted_set;
mod state;
mod unload;
mod waiting;

use std::ffi::c_int;
use std::ptr;

use crate::error::{Error, Result};
use api::{Context, ERR, OK, RedisModuleString, api, raw};
use builtins::Builtins;

/// The version as `MODULE LIST` shows it: 1.2.3 is 10203.
fn version() -> c_int {
    let parts = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    parts.iter().fold(0, |version, part| version * 100 + part.parse::<c_int>().unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RedisModule_OnLoad(
    context: *mut Context,
    _: *mut *mut RedisModuleString,
    arguments: c_int,
) -> c_int {
    // This binds the API, and `allocator` needs that to happen before anything is allocated. It
    // fails if we are loaded already, and the state of that earlier load must then be left alone.
    let api_version = raw::REDISMODULE_APIVER_1 as c_int;
    // SAFETY: the server gave us this context to initialise.
    if unsafe {
        raw::Export_RedisModule_Init(context, c"ratelimit".as_ptr(), version(), api_version)
    } != OK
    {
        return ERR;
    }
    // SAFETY: the server keeps the context until we return, and no callback is running.
    unsafe {
        match state::guard(|| load(context, arguments)) {
            Some(Ok(())) => return OK,
            Some(Err(error)) => api::log(context, c"warning", error.text()),
            None => {}
        }
        state::destroy();
    }
    ERR
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RedisModule_OnUnload(context: *mut Context) -> c_int {
    const CURE: &str = "see \"Upgrading in place\" in the module's manual";
    // SAFETY: the server keeps the context until we return. No callback is running, since none of
    // ours runs `MODULE UNLOAD`.
    unsafe {
        match state::guard(|| unload::check(context)) {
            Some(Ok(())) => {
                state::destroy();
                return OK;
            }
            Some(Err(reason)) => {
                let line = format!("unloading could crash the server: {}; {CURE}", reason.text());
                api::log(context, c"warning", line);
            }
            None => {}
        }
    }
    ERR
}

/// # Safety
/// `context` must be the one that the server passed to `RedisModule_OnLoad`.
unsafe fn load(context: *mut Context, arguments: c_int) -> Result<()> {
    if let Some(function) = required::first_missing() {
        return Err(Error::new(format_args!(
            "this module needs Redis 7.0.5 or later, or Valkey; this server has no {function}"
        )));
    }
    if arguments > 0 {
        return Err(Error::new("this module takes no arguments; set ratelimit.policies instead"));
    }
    // SAFETY: each step needs only the context of a module that is loading.
    unsafe {
        state::create(Builtins::find(context));
        set_options(context);
        config::register(context)?;
        register::commands(context)?;
        info::register(context);
        replicas::register(context)?;
        waiting::register(context)
    }
}

/// # Safety
/// `context` must be that of a module that is loading.
unsafe fn set_options(context: *mut Context) {
    /// Valkey refuses `CLUSTER MIGRATESLOTS` unless every module sets this.
    const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;
    // The first keeps a refusal, which opens its key for writing, from tripping `WATCH`. Without
    // the other two a replica gives up diskless loading. They ask nothing of a module that has no
    // data type of its own.
    let mut options = raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
        | raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
        | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
    let mut found = ptr::null_mut::<()>();
    // SAFETY: the context is live, and the look-up writes one pointer to `found`.
    unsafe {
        if api!(RedisModule_GetApi(c"ValkeyModule_Alloc".as_ptr(), (&raw mut found).cast())) == OK {
            options |= HANDLE_ATOMIC_SLOT_MIGRATION;
        }
        api!(RedisModule_SetModuleOptions(context, options as c_int));
    }
}
