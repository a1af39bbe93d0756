//! The module's replies that have named fields.

use std::mem;

use redis::{FromRedisValue, ParsingError, Value};

/// Names and values in turn, as RESP2 has them.
pub struct Fields(Vec<Value>);

impl Fields {
    pub fn new(reply: Value) -> Result<Self, ParsingError> {
        reply.into_sequence().map(Self).map_err(|_| "expected named fields".into())
    }

    /// A field that is missing reads as nil.
    pub fn take<T: FromRedisValue>(&mut self, name: &str) -> Result<T, ParsingError> {
        let mut pairs = self.0.chunks_exact_mut(2);
        let pair =
            pairs.find(|pair| matches!(&pair[0], Value::BulkString(n) if n == name.as_bytes()));
        T::from_redis_value(pair.map_or(Value::Nil, |pair| mem::replace(&mut pair[1], Value::Nil)))
    }
}

/// Declares a struct that is read from the fields of those names, and has the same names in JSON.
macro_rules! named_fields {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(serde::Serialize)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl redis::FromRedisValue for $name {
            fn from_redis_value(reply: redis::Value) -> Result<Self, redis::ParsingError> {
                let mut fields = $crate::reply::Fields::new(reply)?;
                Ok(Self { $($field: fields.take(stringify!($field).trim_start_matches("r#"))?,)* })
            }
        }
    };
}

pub(crate) use named_fields;
