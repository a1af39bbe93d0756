//! Reads a sorted set.
//!
//! The module API can neither count a range nor find a rank. For those we run the server's own
//! commands, which only read.

use std::ffi::{CStr, c_int};
use std::ptr::NonNull;
use std::slice;

use super::api::{OK, OwnedArg, api, raw};
use super::builtins::{ZCOUNT, ZRANGE};
use super::key::ServerKey;
use crate::error::{Error, Result};
use crate::keyspace::SortedSet;

/// On a key that is closed or holds another type, each function of the API fails and does no harm.
impl ServerKey {
    /// Visits members and their scores in order, for as long as `visit` returns true.
    fn walk(&self, ascending: bool, mut visit: impl FnMut(OwnedArg, f64) -> bool) {
        let (key, least, most) = (self.handle, f64::NEG_INFINITY, f64::INFINITY);
        if key.is_null() {
            return;
        }
        // SAFETY: the key is open. Each member is a new string, which `OwnedArg` frees, or null
        // past the end.
        unsafe {
            match ascending {
                true => api!(RedisModule_ZsetFirstInScoreRange(key, least, most, 0, 0)),
                false => api!(RedisModule_ZsetLastInScoreRange(key, least, most, 0, 0)),
            };
            let mut score = 0.0;
            while let Some(member) =
                NonNull::new(api!(RedisModule_ZsetRangeCurrentElement(key, &mut score)))
                && visit(OwnedArg::from_raw(member), score)
                && 1 == if ascending {
                    api!(RedisModule_ZsetRangeNext(key))
                } else {
                    api!(RedisModule_ZsetRangePrev(key))
                }
            {}
            api!(RedisModule_ZsetRangeStop(key));
        }
    }

    pub(super) fn lowest_members(&self, count: usize) -> Vec<OwnedArg> {
        let mut members = Vec::with_capacity(count);
        self.walk(true, |member, _| {
            members.push(member);
            members.len() < count
        });
        members
    }

    fn run(&self, command: &CStr, args: &[OwnedArg]) -> Result<CommandReply> {
        // SAFETY: the arguments fit the format, since an `OwnedArg` is laid out as a pointer. The
        // command only reads a key that exists, so it runs no listener.
        let reply = unsafe {
            api!(RedisModule_Call(
                self.context,
                command.as_ptr(),
                c"sv".as_ptr(),
                self.name,
                args.as_ptr(),
                args.len()
            ))
        };
        let reply = NonNull::new(reply).map(CommandReply);
        reply.filter(|reply| !reply.is(raw::REDISMODULE_REPLY_ERROR)).ok_or_else(|| {
            Error::new(format_args!(
                "the server refused {} on this key; has it been renamed?",
                command.to_string_lossy()
            ))
        })
    }
}

impl SortedSet for ServerKey {
    fn size(&self) -> u64 {
        // SAFETY: the handle is open or null.
        unsafe { api!(RedisModule_ValueLength(self.handle)) as u64 }
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        let (member, mut score) = (OwnedArg::new(member), 0.0);
        // SAFETY: a key that exists is open, and `score` is ours to write.
        let found = self.exists()
            && unsafe { api!(RedisModule_ZsetScore(self.handle, member.as_ptr(), &mut score)) }
                == OK;
        found.then_some(score)
    }

    fn ascend(&self, visit: &mut dyn FnMut(f64) -> bool) {
        self.walk(true, |_, score| visit(score));
    }

    fn descend(&self, visit: &mut dyn FnMut(f64) -> bool) {
        self.walk(false, |_, score| visit(score));
    }

    fn score_at(&self, rank: u64) -> Result<Option<f64>> {
        let args = [OwnedArg::number(rank), OwnedArg::number(rank), OwnedArg::new(b"WITHSCORES")];
        Ok(self.run(ZRANGE, &args)?.score(1))
    }

    fn count_above(&self, score: i64) -> Result<u64> {
        let reply = self.run(ZCOUNT, &[OwnedArg::number(score + 1), OwnedArg::new(b"+inf")])?;
        // SAFETY: the reply is live until it is dropped.
        Ok(unsafe { api!(RedisModule_CallReplyInteger(reply.0.as_ptr())) } as u64)
    }
}

/// A command's reply in RESP2, freed when dropped.
struct CommandReply(NonNull<raw::RedisModuleCallReply>);

impl CommandReply {
    fn is(&self, kind: isize) -> bool {
        // SAFETY: the reply is live.
        unsafe { api!(RedisModule_CallReplyType(self.0.as_ptr())) == kind as c_int }
    }

    /// The reply's element at `index`, as a number.
    fn score(&self, index: usize) -> Option<f64> {
        let mut len = 0;
        // SAFETY: an element lives as long as its reply, and a missing element or text is null.
        let text = unsafe {
            let reply =
                NonNull::new(api!(RedisModule_CallReplyArrayElement(self.0.as_ptr(), index)))?;
            let start = api!(RedisModule_CallReplyStringPtr(reply.as_ptr(), &mut len));
            slice::from_raw_parts(NonNull::new(start.cast_mut())?.as_ptr().cast(), len)
        };
        str::from_utf8(text).ok()?.parse().ok()
    }
}

impl Drop for CommandReply {
    fn drop(&mut self) {
        // SAFETY: the reply is ours, and this is its last use.
        unsafe { api!(RedisModule_FreeCallReply(self.0.as_ptr())) }
    }
}
