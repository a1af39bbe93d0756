//! Reads a sorted set.
//!
//! The module API can neither count a range nor find a rank. For those we run the server's own
//! commands, which only read.

use std::ptr::NonNull;

use super::api::{OK, OwnedArg, api};
use super::builtins::{ZCOUNT, ZRANGE};
use super::key::ServerKey;
use crate::error::Result;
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
        let reply = self.query(ZRANGE, &args)?;
        Ok(reply.text_at(1).and_then(|score| str::from_utf8(score).ok()?.parse().ok()))
    }

    fn count_above(&self, score: i64) -> Result<u64> {
        let reply = self.query(ZCOUNT, &[OwnedArg::number(score + 1), OwnedArg::new(b"+inf")])?;
        Ok(reply.integer() as u64)
    }
}
