//! Reads what a call was answered.

use support::Reply;

pub const FIELDS: [&str; 5] = ["limited", "limit", "remaining", "wait_ms", "reset_ms"];

/// The five fields of a reply or of one limit in it, verbose or not. `None` if it has none.
pub fn five(reply: &Reply) -> Option<[i64; 5]> {
    match reply {
        Reply::Array(items) if matches!(items.first(), Some(Reply::Bytes(_))) => {
            Some(FIELDS.map(|name| reply.field(name).integer()))
        }
        Reply::Array(items) if items.len() >= 5 => Some(reply.five()),
        _ => None,
    }
}

/// A field that can't be negative.
#[track_caller]
pub fn number(map: &Reply, name: &str) -> u64 {
    map.field(name).integer().try_into().expect("no negative number")
}

/// A list in a verbose reply. An error and a missing key have none.
pub fn entries<'r>(reply: &'r Reply, list: &str) -> &'r [Reply] {
    if let Reply::Array(_) = reply { reply.field(list).items() } else { &[] }
}

/// The `status` of a verbose reply, or `error`.
pub fn status(reply: &Reply) -> String {
    if let Reply::Array(_) = reply { reply.field("status").to_string() } else { "error".into() }
}

pub fn is_refused(reply: &Reply) -> bool {
    matches!(five(reply), Some([1, ..]))
}

pub fn is_allowed(reply: &Reply) -> bool {
    matches!(five(reply), Some([0, ..]))
}
