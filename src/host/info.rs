//! The `ratelimit` section of `INFO`. The server puts `ratelimit_` before each field's name.

use std::ffi::c_int;

use super::api::{Context, OK, api, c_string, raw};
use super::state::enter;

/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn register(context: *mut Context) {
    // SAFETY: the caller's.
    unsafe { api!(RedisModule_RegisterInfoFunc(context, Some(write_section))) };
}

unsafe extern "C" fn write_section(info: *mut raw::RedisModuleInfoCtx, _for_crash_report: c_int) {
    // SAFETY: the server keeps `info` until we return, and copies each name and value.
    enter(|host| unsafe {
        if api!(RedisModule_InfoAddSection(info, c"".as_ptr())) != OK {
            return;
        }
        let field = |(name, value): (&str, u64)| {
            api!(RedisModule_InfoAddFieldULongLong(info, c_string(name).as_ptr(), value));
        };
        let (stats, version) = (host.module.stats(), c_string(env!("CARGO_PKG_VERSION")));
        api!(RedisModule_InfoAddFieldCString(info, c"version".as_ptr(), version.as_ptr()));
        let digest = c_string(format_args!("{:016x}", host.module.policies().digest()));
        api!(RedisModule_InfoAddFieldCString(info, c"policies_digest".as_ptr(), digest.as_ptr()));
        stats.calls().parts().into_iter().for_each(field);
        field(("banned", stats.calls().banned()));
        field(("errors", stats.errors()));
        field(("waiting", host.waiting.borrow().len() as u64));
        field(("unknown_units", stats.oddities.unknown_units));
        field(("receipts_dropped", stats.oddities.receipts_dropped));
        field(("assignments_skipped", stats.oddities.assignments_skipped));

        let algorithms = stats.by_algorithm().map(|row| ("algorithm", row));
        for (group, (name, tally)) in algorithms.chain(stats.by_policy().map(|row| ("policy", row)))
        {
            api!(RedisModule_InfoBeginDictField(
                info,
                c_string(format_args!("{group}_{name}")).as_ptr()
            ));
            // A node that is sent no ids shows the three counts that release 0.1 did.
            tally.parts().into_iter().filter(|part| *part != ("repeated", 0)).for_each(field);
            api!(RedisModule_InfoEndDictField(info));
        }
    });
}
