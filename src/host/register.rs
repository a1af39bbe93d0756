//! Gives the table of commands to the server: entry points, key specs, docs and ACL categories.

use std::ffi::{CString, c_char, c_int};
use std::{mem, ptr};

use super::api::{self, Context, OK, api, c_string, raw};
use super::client::entry;
use crate::command::syntax::{Argument, Form};
use crate::command::table::{Action, COMMANDS, Command, Keys, NO_KEYS};
use crate::error::{Error, Result};

/// The server does not tell a callback which command it is running, so each command has its own.
macro_rules! entries {
    ($($index:literal)*) => { [$(Some(entry::<$index>)),*] };
}
const ENTRIES: [raw::RedisModuleCmdFunc; 28] =
    entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27);
const _: () = assert!(COMMANDS.len() <= ENTRIES.len());

static INFO_VERSION: raw::RedisModuleCommandInfoVersion = raw::RedisModuleCommandInfoVersion {
    version: 1,
    sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
    sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
    sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
};

/// # Safety
/// `context` must be that of a module that is loading.
pub unsafe fn commands(context: *mut Context) -> Result<()> {
    // SAFETY: the context is live, the server copies every string, and a function that Redis 7.0
    // lacks is called only if it is there.
    unsafe {
        // Adding fails if an earlier load left the category behind. That one is as good.
        let has_category = raw::RedisModule_AddACLCategory
            .map(|add| add(context, c"ratelimit".as_ptr()))
            .is_some();
        for (command, entry) in COMMANDS.iter().zip(ENTRIES) {
            let failed = || Error::new(format_args!("could not register {}", command.name));
            if create(context, command, entry) != OK {
                let Action::Throttle = command.action else {
                    return Err(failed());
                };
                api::log(context, c"warning", "another module has CL.THROTTLE; loading without it");
                continue;
            }
            let registered = api!(RedisModule_GetCommand(context, c_string(command.name).as_ptr()));
            let all = command.class.categories;
            let categories =
                c_string(if has_category { all } else { all.trim_end_matches(" ratelimit") });
            let categorised = raw::RedisModule_SetCommandACLCategories
                .is_none_or(|set| set(registered, categories.as_ptr()) == OK);
            if !categorised || describe(registered, command) != OK {
                return Err(failed());
            }
        }
    }
    Ok(())
}

/// # Safety
/// `context` must be that of a module that is loading.
unsafe fn create(
    context: *mut Context,
    command: &Command,
    entry: raw::RedisModuleCmdFunc,
) -> c_int {
    let Keys { first, last, step } = command.keys;
    let split = command.name.split_once('|');
    let (name, flags) =
        (c_string(split.map_or(command.name, |(_, name)| name)), c_string(command.class.flags));
    let (name, flags) = (name.as_ptr(), flags.as_ptr());
    // SAFETY: the context is live, the server copies the strings, and a container has been created
    // before its subcommands.
    unsafe {
        if let Some((container, _)) = split {
            let container = api!(RedisModule_GetCommand(context, c_string(container).as_ptr()));
            return api!(RedisModule_CreateSubcommand(
                container, name, entry, flags, first, last, step
            ));
        }
        // The server takes subcommands only for a command that has no entry point of its own.
        let prefix = format!("{}|", command.name);
        let entry = entry.filter(|_| !COMMANDS.iter().any(|other| other.name.starts_with(&prefix)));
        api!(RedisModule_CreateCommand(context, name, entry, flags, first, last, step))
    }
}

/// # Safety
/// `registered` must be the server's handle for `command`.
unsafe fn describe(registered: *mut raw::RedisModuleCommand, command: &Command) -> c_int {
    let mut store = Store::default();
    // SAFETY: all zeroes is a valid key spec, and ends a list of them.
    let mut key_specs: [raw::RedisModuleCommandKeySpec; 2] = unsafe { mem::zeroed() };
    if command.keys != NO_KEYS {
        fill_key_spec(&mut key_specs[0], command);
    }
    let info = raw::RedisModuleCommandInfo {
        version: &INFO_VERSION,
        summary: store.text(command.summary),
        complexity: store.text(command.complexity),
        since: store.text(command.since),
        history: ptr::null_mut(),
        tips: command.tips().map_or(ptr::null(), |tips| store.text(tips)),
        arity: command.arity,
        key_specs: if command.keys == NO_KEYS { ptr::null_mut() } else { key_specs.as_mut_ptr() },
        args: match command.arguments {
            [] => ptr::null_mut(),
            arguments => store.arguments(arguments),
        },
    };
    // SAFETY: `store` and `key_specs` outlive the call, in which the server copies them.
    unsafe { api!(RedisModule_SetCommandInfo(registered, &info)) }
}

fn fill_key_spec(spec: &mut raw::RedisModuleCommandKeySpec, command: &Command) {
    let Keys { first, last, step } = command.keys;
    spec.flags = u64::from(match command.class.writes {
        true => {
            raw::REDISMODULE_CMD_KEY_RW
                | raw::REDISMODULE_CMD_KEY_ACCESS
                | raw::REDISMODULE_CMD_KEY_UPDATE
        }
        false => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
    });
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    spec.bs.index.pos = first;
    spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
    // A key spec counts a positive `last` from the first key, not from the command's name.
    spec.fk.range.lastkey = if last < 0 { last } else { last - first };
    spec.fk.range.keystep = step;
}

/// Owns the C form of a command's docs while the server reads them.
#[derive(Default)]
struct Store {
    texts: Vec<CString>,
    lists: Vec<Vec<raw::RedisModuleCommandArg>>,
}

impl Store {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts[self.texts.len() - 1].as_ptr()
    }

    fn arguments(&mut self, arguments: &[Argument]) -> *mut raw::RedisModuleCommandArg {
        let mut list: Vec<_> = arguments.iter().map(|argument| self.argument(argument)).collect();
        // SAFETY: all zeroes is a valid argument, and ends a list of them.
        list.push(unsafe { mem::zeroed() });
        let start = list.as_mut_ptr();
        self.lists.push(list);
        start
    }

    fn argument(&mut self, argument: &Argument) -> raw::RedisModuleCommandArg {
        let (kind, parts) = match argument.form {
            Form::Key => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY, None),
            Form::Integer => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER, None),
            Form::String => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING, None),
            Form::Pattern => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PATTERN, None),
            Form::Keyword => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN, None),
            Form::OneOf(parts) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF, Some(parts))
            }
            Form::Block(parts) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK, Some(parts))
            }
        };
        let flag = |set: bool, flag: u32| if set { flag as c_int } else { 0 };
        raw::RedisModuleCommandArg {
            name: self.text(argument.name),
            type_: kind,
            key_spec_index: if matches!(argument.form, Form::Key) { 0 } else { -1 },
            token: argument.token.map_or(ptr::null(), |token| self.text(token)),
            summary: ptr::null(),
            since: ptr::null(),
            flags: flag(argument.optional, raw::REDISMODULE_CMD_ARG_OPTIONAL)
                | flag(argument.repeats, raw::REDISMODULE_CMD_ARG_MULTIPLE),
            deprecated_since: ptr::null(),
            subargs: parts.map_or(ptr::null_mut(), |parts| self.arguments(parts)),
            display_text: ptr::null(),
        }
    }
}
