//! A connection to one node.

use std::slice;

use redis::{Client, Cmd, Connection, FromRedisValue, Value};

use super::{Target, Trouble};

pub struct Link {
    connection: Connection,
    user: String,
}

impl Link {
    pub(super) fn open(target: &Target) -> Result<Self, Trouble> {
        let client = Client::open(target.info.clone())?;
        let connection = client.get_connection_with_timeout(target.timeout)?;
        connection.set_read_timeout(Some(target.timeout))?;
        connection.set_write_timeout(Some(target.timeout))?;
        Ok(Self { connection, user: target.user().into() })
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Trouble> {
        self.pipeline(slice::from_ref(command))?.remove(0)
    }

    /// Sends the commands at once. Each can fail by itself.
    pub fn pipeline<T: FromRedisValue>(
        &mut self,
        commands: &[Cmd],
    ) -> Result<Vec<Result<T, Trouble>>, Trouble> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let packed: Vec<_> = commands.iter().map(Cmd::get_packed_command).collect();
        self.connection.send_packed_command(&packed.concat())?;
        let receive = |_| {
            Ok(match self.connection.recv_response()? {
                Value::ServerError(error) => Err(Trouble::from_reply(&error, &self.user)),
                reply => T::from_redis_value(reply).map_err(Trouble::from),
            })
        };
        commands.iter().map(receive).collect()
    }
}
