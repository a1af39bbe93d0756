//! Whether the server would survive unloading us.
//!
//! It frees our commands without looking for what still refers to them, and crashes later. Two
//! things can:
//!
//! - **Another connection** points to the command that it last ran, to those it has queued in
//!   `MULTI`, and to those that the server has parsed ahead. Only the first can be seen from here,
//!   so any other connection is reason enough to stay.
//! - **An ACL rule** such as `+rl.gcra`. A category is safe, because it outlives the module.
//!
//! We cannot see what the caller itself has sent behind `MODULE UNLOAD`. The manual warns of that.
//! The server does its own refusing while a client waits in `BLOCK`.

use std::ffi::{CStr, CString};

use super::api::{Context, api};
use super::query::CommandReply;
use crate::error::{Error, Quoted, Result};

/// Fails with the reason why unloading is not safe.
///
/// # Safety
/// `context` must be live, and be this module's.
pub unsafe fn check(context: *mut Context) -> Result<()> {
    // SAFETY: the context is live.
    let (clients, users) = unsafe { (list(context, c"CLIENT")?, list(context, c"ACL")?) };
    let is_ours = |name: &[u8]| {
        // SAFETY: the context is live. The server gives null unless this module has that command.
        CString::new(name).is_ok_and(|name| unsafe {
            !api!(RedisModule_GetCommand(context, name.as_ptr())).is_null()
        })
    };
    check_users(&users, is_ours)?;
    check_clients(&clients, is_ours)
}

/// Reads lines such as `user app on ~* -@all +rl.gcra (~admin:* -@all +rl.top)`.
fn check_users(users: &[u8], is_ours: impl Fn(&[u8]) -> bool) -> Result<()> {
    for mut words in lines(users, b"user ").map(|line| line.split(|byte| *byte == b' ').skip(1)) {
        let user = words.next().unwrap_or_default();
        let mut named = words.filter_map(|rule| match rule {
            [b'+' | b'-', rest @ ..] => rest.split(|byte| b"|)".contains(byte)).next(),
            _ => None,
        });
        if let Some(command) = named.find(|command| is_ours(command)) {
            return Err(Error::new(format_args!(
                "an ACL rule of user {} names the command {}",
                Quoted(user),
                Quoted(command)
            )));
        }
    }
    Ok(())
}

/// Reads lines such as `id=7 name= flags=N multi=-1 cmd=rl.gcra user=app`.
fn check_clients(clients: &[u8], is_ours: impl Fn(&[u8]) -> bool) -> Result<()> {
    let could_use_ours = |client: &&[u8]| {
        let field = |name: &[u8]| {
            let mut fields = client.split(|byte| *byte == b' ');
            fields.find_map(|field| field.strip_prefix(name)).unwrap_or_default()
        };
        // A link to a replica (S) or a primary (M) carries built-in commands, unless the primary
        // runs redis-cell. Then its last command can be `CL.THROTTLE`, or its `MULTI` (x) hold one.
        let has = |flag: u8| field(b"flags=").contains(&flag);
        !(has(b'S') || has(b'M')) || has(b'x') || is_ours(field(b"cmd="))
    };
    // One of them is the caller.
    match lines(clients, b"id=").filter(could_use_ours).count().saturating_sub(1) {
        0 => Ok(()),
        others => Err(Error::new(format_args!("other connections are open ({others})"))),
    }
}

fn lines<'a>(reply: &'a [u8], start: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    reply.split(|byte| b"\r\n".contains(byte)).filter(|line| line.starts_with(start))
}

/// The reply to `command LIST`, as RESP2 sends it.
///
/// # Safety
/// `context` must be live.
unsafe fn list(context: *mut Context, command: &CStr) -> Result<Vec<u8>> {
    // SAFETY: the context is live, and the format names one C string.
    let reply = unsafe {
        CommandReply::own(api!(RedisModule_Call(
            context,
            command.as_ptr(),
            c"c".as_ptr(),
            c"LIST".as_ptr()
        )))
    };
    reply.filter(|reply| !reply.is_error()).map(|reply| reply.encoded().to_vec()).ok_or_else(|| {
        let command = command.to_string_lossy();
        Error::new(format_args!("{command} LIST, which shows whether it is safe, cannot be run"))
    })
}

#[cfg(test)]
mod tests {
    use super::check_clients;

    #[test]
    fn only_a_link_that_holds_none_of_our_commands_may_stay() {
        for (other, safe) in [
            ("flags=S cmd=replconf", true),
            ("flags=M cmd=set", true),
            ("flags=M cmd=cl.throttle", false),
            ("flags=Mx cmd=set", false),
            ("flags=O cmd=monitor", false),
            ("flags=AU cmd=ping", false),
            ("name=flags=S flags=N cmd=NULL", false),
        ] {
            let reply = format!("$99\r\nid=1 flags=xU cmd=exec\nid=2 {other}\n\r\n");
            let checked = check_clients(reply.as_bytes(), |name| name == b"cl.throttle");
            assert_eq!(checked.is_ok(), safe, "{other}");
        }
    }
}
