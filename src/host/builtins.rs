//! The server's own commands that we run or replicate, and which of them `rename-command` took.
//!
//! A write that cannot be replicated must fail before it changes anything. Commands are renamed
//! before any module loads, so we look only once.

use std::ffi::CStr;
use std::io;

use super::api::{self, Context, OwnedArg, api};
use crate::error::{Error, Result};

pub const GET: &CStr = c"GET";
pub const SET: &CStr = c"SET";
pub const SETRANGE: &CStr = c"SETRANGE";
pub const PEXPIREAT: &CStr = c"PEXPIREAT";
pub const PERSIST: &CStr = c"PERSIST";
pub const UNLINK: &CStr = c"UNLINK";
pub const ZADD: &CStr = c"ZADD";
pub const ZCOUNT: &CStr = c"ZCOUNT";
pub const ZRANGE: &CStr = c"ZRANGE";
pub const ZREM: &CStr = c"ZREM";
pub const ZREMRANGEBYRANK: &CStr = c"ZREMRANGEBYRANK";

pub struct Builtins {
    missing: Vec<&'static CStr>,
    /// Arguments that nearly every `SET` and `SETRANGE` of ours has, made once.
    pub pxat: OwnedArg,
    pub zero: OwnedArg,
}

impl Builtins {
    /// # Safety
    /// `context` must be live.
    pub unsafe fn find(context: *mut Context) -> Self {
        let mut missing = vec![
            GET,
            SET,
            SETRANGE,
            PEXPIREAT,
            PERSIST,
            UNLINK,
            ZADD,
            ZCOUNT,
            ZRANGE,
            ZREM,
            ZREMRANGEBYRANK,
        ];
        // SAFETY: the context is live.
        missing.retain(|name| !unsafe { exists(context, name) });
        for name in &missing {
            // SAFETY: the context is live.
            unsafe { api::log(context, c"warning", renamed(name).text()) };
        }
        Self { missing, pxat: OwnedArg::new(b"PXAT"), zero: OwnedArg::number(0) }
    }

    #[inline]
    pub fn require(&self, names: impl Fn() -> &'static [&'static CStr]) -> Result<()> {
        for name in &self.missing {
            if names().contains(name) {
                return Err(renamed(name));
            }
        }
        Ok(())
    }
}

#[cold]
fn renamed(name: &CStr) -> Error {
    Error::new(format_args!(
        "rename-command has removed {}, so calls that need it fail",
        name.to_string_lossy()
    ))
}

/// # Safety
/// `context` must be live.
unsafe fn exists(context: *mut Context, name: &CStr) -> bool {
    let name = OwnedArg::new(name.to_bytes());
    // Each of these commands needs arguments, so asking for the keys of its bare name fails and
    // allocates nothing. `errno` is then `ENOENT` only if the server has no such command.
    // SAFETY: the context is live, and the arguments are one live string and a place for the count.
    unsafe { api!(RedisModule_GetCommandKeys(context, &mut name.as_ptr(), 1, &mut 0)) };
    io::Error::last_os_error().raw_os_error() != Some(libc::ENOENT)
}
