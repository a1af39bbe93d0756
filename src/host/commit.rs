//! The one place that changes keys.
//!
//! A replica or an append-only file gets built-in commands with the bytes and an absolute expiry.
//! It never gets our command, which would read another clock, so neither needs the module.

use std::ffi::{CStr, c_int};
use std::ptr;

use arrayvec::ArrayVec;

use super::api::{OK, OwnedArg, RedisModuleString, api, raw};
use super::builtins::{PERSIST, PEXPIREAT, SET, SETRANGE, UNLINK, ZADD, ZREM, ZREMRANGEBYRANK};
use super::key::{Contents, READ_AND_WRITE, ServerKey};
use super::state::Host;
use crate::error::Result;
use crate::keyspace::{Change, Expiry, MAX_KEYS, Members, Write};
use crate::stored::{Draft, SENT_WHOLE_BYTES, WriteKind};

const NO_EXPIRY: i64 = -1;

/// Replicates a built-in command on `key`. The arguments after the key must fit `format`.
macro_rules! replicate {
    ($key:expr, $command:expr, $format:expr $(, $argument:expr)*) => {{
        let status: c_int =
            api!(RedisModule_Replicate($key.context, $command.as_ptr(), $format.as_ptr(), $key.name $(, $argument)*));
        // `commit` has ruled out the one known cause. Any other must not pass in silence.
        assert!(status == OK, "the server refused to replicate a write");
    }};
}

/// Stores and replicates each of `writes` in its key, and then announces them. The only error comes
/// before the first.
///
/// # Safety
/// Each key must have been opened for writing and be as it was then, or else be closed because it
/// was missing.
#[inline(always)]
pub unsafe fn commit(host: &Host, keys: &mut [ServerKey], writes: &[Write]) -> Result<()> {
    assert_eq!(keys.len(), writes.len());
    for (key, Write { change, draft }) in keys.iter().zip(writes) {
        let Some(change) = change else { continue };
        assert!(
            !key.name.is_null() && fits(change, draft, key.contents),
            "a write does not fit its key"
        );
        host.builtins.require(|| match change {
            Change::String(WriteKind::Whole, _) => &[SET],
            Change::String(WriteKind::Patches, Some(_)) => &[SET, SETRANGE, PEXPIREAT],
            Change::String(WriteKind::Patches, None) => &[SET, SETRANGE, PERSIST],
            Change::Members(_) => &[ZADD, ZREM, ZREMRANGEBYRANK, PEXPIREAT],
            Change::Delete => &[UNLINK],
        })?;
    }
    // SAFETY: the keys are as the caller promises, each change fits its key, and a listener (see `super::keys`) can harm
    // only another open key.
    unsafe {
        match (&mut *keys, writes) {
            ([key], [Write { change: Some(change), draft }]) => {
                apply(host, key, change, draft);
                key.close();
            }
            ([_], _) => {}
            _ => apply_to_several(host, keys, writes),
        }
    }
    for (key, write) in keys.iter().zip(writes) {
        if let Some(change) = &write.change {
            announce(key, change, &write.draft);
        }
    }
    Ok(())
}

/// Whether `change` can be made to a key that holds `contents`. The server's API doesn't check.
fn fits(change: &Change, draft: &Draft, contents: Contents) -> bool {
    match (change, contents) {
        (Change::String(WriteKind::Whole, _), Contents::String(_) | Contents::Missing) => {
            !draft.head.is_empty()
        }
        (Change::String(WriteKind::Patches, _), Contents::String(old)) => draft
            .runs()
            .chain([(0, &draft.head[..])])
            .all(|(offset, bytes)| offset + bytes.len() <= old.len()),
        (Change::Members(_), Contents::SortedSet | Contents::Missing) => true,
        (Change::Delete, Contents::String(_) | Contents::SortedSet) => true,
        _ => false,
    }
}

/// Creating or deleting a key can run a listener, so each of those waits until it is alone.
///
/// # Safety
/// As for [`commit`].
unsafe fn apply_to_several(host: &Host, keys: &mut [ServerKey], writes: &[Write]) {
    let mut deferred = ArrayVec::<_, MAX_KEYS>::new();
    for (key, write) in keys.iter_mut().zip(writes) {
        let is_in_place = key.exists() && matches!(write.change, Some(Change::String(..)));
        if let Some(change) = write.change.as_ref().filter(|_| is_in_place) {
            // SAFETY: the key is open for writing, and this change runs no listener.
            unsafe { apply(host, key, change, &write.draft) }
        }
        key.close();
        if write.change.is_some() && !is_in_place {
            deferred.push((key, write));
        }
    }
    for (key, write) in deferred.drain(..) {
        // SAFETY: every key is closed, and a key with a write has a name.
        unsafe { reopen_and_apply(host, key, write) };
    }
}

/// A listener may have created the key since we found it missing. Its value then stands, as if it
/// had been written just after ours.
///
/// # Safety
/// No key may be open, and `key` must have a name.
unsafe fn reopen_and_apply(host: &Host, key: &mut ServerKey, write: &Write) {
    // SAFETY: no other key is open, and this one is written only if it is as the change expects.
    unsafe {
        key.open(READ_AND_WRITE);
        match &write.change {
            Some(change) if key.exists() == matches!(change, Change::Delete) => {
                apply(host, key, change, &write.draft)
            }
            _ => {}
        }
    }
    key.close();
}

/// # Safety
/// `key` must be open for writing, and hold what `change` was drafted for.
#[inline(always)]
unsafe fn apply(host: &Host, key: &mut ServerKey, change: &Change, draft: &Draft) {
    // SAFETY: each of these asks the same of the key, and the arguments fit the format.
    unsafe {
        match change {
            Change::String(WriteKind::Whole, expiry) => replace(host, key, &draft.head, *expiry),
            Change::String(WriteKind::Patches, expiry) => patch(host, key, draft, *expiry),
            Change::Members(members) => change_members(key, members),
            Change::Delete => {
                api!(RedisModule_UnlinkKey(key.handle));
                replicate!(key, UNLINK, c"s");
            }
        }
    }
}

/// # Safety
/// `key` must be open for writing, and hold a string or nothing.
#[inline(always)]
unsafe fn replace(host: &Host, key: &mut ServerKey, value: &[u8], expiry: Option<Expiry>) {
    let old_len = if let Contents::String(old) = key.contents { old.len() } else { 0 };
    // SAFETY: after any resizing the key holds a string of this length, whose buffer is taken anew.
    unsafe {
        // The server doubles the room of a string that grows, and frees the spare room when it is
        // more than half. So we grow a byte too far, and then shrink. Setting a new string would
        // waste no room either, but would announce a new key.
        if (1..value.len()).contains(&old_len) {
            api!(RedisModule_StringTruncate(key.handle, value.len() + 1));
        }
        if old_len != value.len() {
            api!(RedisModule_StringTruncate(key.handle, value.len()));
        }
        (*key.buffer(raw::REDISMODULE_WRITE)).copy_from_slice(value);
        send_whole(host, key, value, expiry);
    }
}

/// # Safety
/// `key` must be open for writing, and hold a string.
unsafe fn patch(host: &Host, key: &mut ServerKey, draft: &Draft, expiry: Option<Expiry>) {
    // SAFETY: the server has made the buffer ours alone, and its last use comes before the expiry
    // is set, which may move it. Each command's arguments fit its format.
    unsafe {
        let (value, start) = (&mut *key.buffer(raw::REDISMODULE_WRITE), &draft.head);
        value[..start.len()].copy_from_slice(start);
        for (offset, bytes) in draft.runs() {
            value[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        if let Ok(whole) = ArrayVec::<u8, SENT_WHOLE_BYTES>::try_from(&*value) {
            return send_whole(host, key, &whole, expiry);
        }

        for range in &draft.ranges_to_send() {
            let (bytes, len) = (value[range.clone()].as_ptr(), range.len());
            match range.start {
                0 => replicate!(key, SETRANGE, c"ssb", host.builtins.zero.as_ptr(), bytes, len),
                offset => replicate!(key, SETRANGE, c"slb", offset as i64, bytes, len),
            }
        }
        // The expiry of a busy key usually stands, but a replica that had lost the key now has none.
        let stands = key.expires_at() == expiry.map(Expiry::millis);
        match expiry {
            Some(expiry) if !stands || host.may_have_replicas.get() => {
                replicate!(key, PEXPIREAT, c"ss", expire(host, key, expiry))
            }
            None if !stands => {
                api!(RedisModule_SetAbsExpire(key.handle, NO_EXPIRY));
                replicate!(key, PERSIST, c"s");
            }
            _ => {}
        }
    }
}

/// # Safety
/// `key` must be open for writing, and hold `value`, which must not be its own buffer.
#[inline(always)]
unsafe fn send_whole(host: &Host, key: &ServerKey, value: &[u8], expiry: Option<Expiry>) {
    // SAFETY: the key is open for writing, and the arguments fit the format.
    unsafe {
        let Some(expiry) = expiry else {
            api!(RedisModule_SetAbsExpire(key.handle, NO_EXPIRY));
            return replicate!(key, SET, c"sb", value.as_ptr(), value.len());
        };
        let (pxat, at) = (host.builtins.pxat.as_ptr(), expire(host, key, expiry));
        replicate!(key, SET, c"sbss", value.as_ptr(), value.len(), pxat, at);
    }
}

/// Sets the expiry, and returns its text, to be replicated at once.
///
/// # Safety
/// `key` must be open for writing, and hold a value.
#[inline(always)]
unsafe fn expire(host: &Host, key: &ServerKey, expiry: Expiry) -> *mut RedisModuleString {
    // SAFETY: the key is open for writing.
    unsafe { api!(RedisModule_SetAbsExpire(key.handle, expiry.millis() as i64)) };
    host.expiries.borrow_mut().get(expiry)
}

/// # Safety
/// `key` must be open for writing, and hold a sorted set or nothing.
unsafe fn change_members(key: &ServerKey, members: &Members) {
    let Members { swept, removed, added, expiry } = members;
    // SAFETY: the key is open for writing, the server copies each member, and each command's
    // arguments fit its format. An `OwnedArg` is laid out as a pointer.
    unsafe {
        let remove = |member: &OwnedArg| {
            api!(RedisModule_ZsetRem(key.handle, member.as_ptr(), ptr::null_mut()))
        };
        if *swept > 0 {
            key.lowest_members(1 + *swept as usize)
                .iter()
                .skip(1)
                .for_each(|member| _ = remove(member));
            replicate!(key, ZREMRANGEBYRANK, c"sll", 1_i64, *swept as i64);
        }
        if let Some(member) = removed.as_deref().map(OwnedArg::new) {
            remove(&member);
            replicate!(key, ZREM, c"ss", member.as_ptr());
        }
        let mut pairs = ArrayVec::<OwnedArg, 4>::new();
        for (score, member) in added {
            let member = OwnedArg::new(member);
            api!(RedisModule_ZsetAdd(key.handle, *score as f64, member.as_ptr(), ptr::null_mut()));
            pairs.extend([OwnedArg::number(*score), member]);
        }
        if !pairs.is_empty() {
            replicate!(key, ZADD, c"sv", pairs.as_ptr(), pairs.len());
        }
        api!(RedisModule_SetAbsExpire(key.handle, *expiry as i64));
        replicate!(key, PEXPIREAT, c"sl", *expiry as i64);
    }
}

/// Trips `WATCH` and client tracking, and sends the events that a replica will send too.
#[inline(always)]
fn announce(key: &ServerKey, change: &Change, draft: &Draft) {
    let notify = |class: c_int, event: &CStr| {
        // SAFETY: the context and the name outlive the key.
        unsafe {
            api!(RedisModule_NotifyKeyspaceEvent(key.context, class, event.as_ptr(), key.name))
        };
    };
    // SAFETY: the context and the name outlive the key.
    unsafe { api!(RedisModule_SignalModifiedKey(key.context, key.name)) };
    match change {
        Change::String(WriteKind::Patches, _) if !draft.is_small() => {
            notify(raw::REDISMODULE_NOTIFY_STRING, c"setrange")
        }
        Change::String(..) => notify(raw::REDISMODULE_NOTIFY_STRING, c"set"),
        Change::Delete => notify(raw::REDISMODULE_NOTIFY_GENERIC, c"del"),
        Change::Members(members) => {
            let events = [
                (members.swept > 0, c"zremrangebyrank"),
                (members.removed.is_some(), c"zrem"),
                (!members.added.is_empty(), c"zadd"),
            ];
            for (_, event) in events.into_iter().filter(|(happened, _)| *happened) {
                notify(raw::REDISMODULE_NOTIFY_ZSET, event);
            }
            notify(raw::REDISMODULE_NOTIFY_GENERIC, c"expire");
        }
    }
}

#[test]
fn a_change_fits_only_the_kind_and_length_of_value_that_it_was_drafted_for() {
    let expiry = Expiry::after(crate::units::Instant::EPOCH);
    let [whole, patches] =
        [WriteKind::Whole, WriteKind::Patches].map(|kind| Change::String(kind, expiry));
    let mut draft = Draft::default();
    draft.begin(0, false);
    let [short, long] = [&b"a"[..], b"ab"].map(|value| Contents::String(value));
    let keys = [Contents::Missing, short, long, Contents::SortedSet, Contents::Other];
    assert_eq!(keys.map(|key| fits(&whole, &draft, key)), [true, true, true, false, false]);
    assert_eq!(keys.map(|key| fits(&patches, &draft, key)), [false, false, true, false, false]);
    assert_eq!(
        keys.map(|key| fits(&Change::Delete, &draft, key)),
        [false, true, true, true, false]
    );
}
