//! The functions of the server's API that we call without asking whether it has them.
//!
//! The load fails if one is missing. The list cannot go stale: `api!` compiles only for a name
//! that is here, and a name that nothing calls is an unused import.

macro_rules! required {
    ($($function:ident)*) => {
        $(pub(super) use redis_module::raw::$function;)*

        /// The first function that this server lacks.
        pub fn first_missing() -> Option<&'static str> {
            $(
                // SAFETY: the pointer is written only while the API is bound, before this runs.
                if unsafe { redis_module::raw::$function }.is_none() {
                    return Some(stringify!($function));
                }
            )*
            None
        }
    };
}

required! {
    RedisModule_AvoidReplicaTraffic
    RedisModule_BlockClientOnKeys
    RedisModule_Call
    RedisModule_CallReplyArrayElement
    RedisModule_CallReplyInteger
    RedisModule_CallReplyProto
    RedisModule_CallReplyStringPtr
    RedisModule_CallReplyType
    RedisModule_CloseKey
    RedisModule_CreateCommand
    RedisModule_CreateString
    RedisModule_CreateSubcommand
    RedisModule_CreateTimer
    RedisModule_FreeCallReply
    RedisModule_FreeServerInfo
    RedisModule_FreeString
    RedisModule_FreeThreadSafeContext
    RedisModule_GetAbsExpire
    RedisModule_GetApi
    RedisModule_GetBlockedClientHandle
    RedisModule_GetClientId
    RedisModule_GetClientUserNameById
    RedisModule_GetCommand
    RedisModule_GetCommandKeys
    RedisModule_GetContextFlags
    RedisModule_GetSelectedDb
    RedisModule_GetServerInfo
    RedisModule_GetThreadSafeContext
    RedisModule_InfoAddFieldCString
    RedisModule_InfoAddFieldULongLong
    RedisModule_InfoAddSection
    RedisModule_InfoBeginDictField
    RedisModule_InfoEndDictField
    RedisModule_KeyExists
    RedisModule_KeyType
    RedisModule_LoadConfigs
    RedisModule_Log
    RedisModule_NotifyKeyspaceEvent
    RedisModule_OpenKey
    RedisModule_RegisterInfoFunc
    RedisModule_RegisterStringConfig
    RedisModule_Replicate
    RedisModule_ReplyWithArray
    RedisModule_ReplyWithError
    RedisModule_ReplyWithLongLong
    RedisModule_ReplyWithMap
    RedisModule_ReplyWithNull
    RedisModule_ReplyWithSimpleString
    RedisModule_ReplyWithStringBuffer
    RedisModule_SelectDb
    RedisModule_ServerInfoGetFieldSigned
    RedisModule_SetAbsExpire
    RedisModule_SetCommandInfo
    RedisModule_SetDisconnectCallback
    RedisModule_SetModuleOptions
    RedisModule_SignalModifiedKey
    RedisModule_StopTimer
    RedisModule_StringDMA
    RedisModule_StringPtrLen
    RedisModule_StringTruncate
    RedisModule_SubscribeToServerEvent
    RedisModule_UnblockClient
    RedisModule_UnlinkKey
    RedisModule_ValueLength
    RedisModule_ZsetAdd
    RedisModule_ZsetFirstInScoreRange
    RedisModule_ZsetLastInScoreRange
    RedisModule_ZsetRangeCurrentElement
    RedisModule_ZsetRangeNext
    RedisModule_ZsetRangePrev
    RedisModule_ZsetRangeStop
    RedisModule_ZsetRem
    RedisModule_ZsetScore
}
