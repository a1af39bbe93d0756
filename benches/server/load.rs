//! A load generator that costs much less than the server it drives.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use support::split;

const CONNECTIONS: usize = 16;

/// Blanks in a call, for the digits of the key's number and of the call's.
const KEY: &str = "KKKKKKK";
const ID: &str = "IIIIIIIIIIII";

pub struct Load {
    connections: Vec<BufReader<TcpStream>>,
    /// One call in RESP, and the offsets in it of each [`KEY`] and each [`ID`].
    call: String,
    blanks: [Vec<usize>; 2],
    replies_per_call: usize,
    keys: u64,
    sent: u64,
}

impl Load {
    pub fn new(port: u16, commands: &[String], keys: u64) -> Self {
        let pack = |command: &String| {
            let command = command.replace('#', &format!("user:{KEY}")).replace('@', ID);
            redis::Cmd::new().arg(split(&command)).get_packed_command()
        };
        let call = String::from_utf8(commands.iter().flat_map(pack).collect()).expect("text");
        let blanks = [KEY, ID].map(|blank| call.match_indices(blank).map(|(at, _)| at).collect());
        let connect = |_| {
            let stream = TcpStream::connect(("127.0.0.1", port)).expect("a connection");
            stream.set_nodelay(true).expect("no delay");
            BufReader::new(stream)
        };
        let connections = (0..CONNECTIONS).map(connect).collect();
        Self { connections, call, blanks, replies_per_call: commands.len(), keys, sent: 0 }
    }

    /// Keeps a batch of `depth` calls in flight on each connection. Returns each batch's round trip.
    pub fn run(&mut self, connections: usize, depth: usize, calls: usize) -> Vec<Duration> {
        let batches = calls.div_ceil(depth);
        let (mut trips, mut buffer) = (Vec::new(), Vec::new());
        let mut sent_at = [None::<Instant>; CONNECTIONS];
        for turn in 0..batches + connections {
            let index = turn % connections;
            if let Some(sent_at) = sent_at[index].take() {
                let stream = &mut self.connections[index];
                (0..depth * self.replies_per_call).for_each(|_| skip_reply(stream, &mut buffer));
                trips.push(sent_at.elapsed());
            }
            if turn < batches {
                buffer.clear();
                (0..depth).for_each(|_| self.write_call(&mut buffer));
                sent_at[index] = Some(Instant::now());
                self.connections[index].get_mut().write_all(&buffer).expect("a write");
            }
        }
        trips
    }

    fn write_call(&mut self, buffer: &mut Vec<u8>) {
        // A prime stride visits every key before it repeats one.
        let key = self.sent * 7_919 % self.keys;
        self.sent += 1;
        let start = buffer.len();
        buffer.extend(self.call.as_bytes());
        for (offsets, (number, width)) in
            self.blanks.iter().zip([(key, KEY.len()), (self.sent, ID.len())])
        {
            for offset in offsets {
                write!(&mut buffer[start + offset..], "{number:0width$}").expect("room");
            }
        }
    }
}

/// Reads a reply with no nested array and no line end in a string. It fails on an error or a refusal.
fn skip_reply(stream: &mut impl BufRead, line: &mut Vec<u8>) {
    let mut next = |line: &mut Vec<u8>| {
        line.clear();
        stream.read_until(b'\n', line).expect("a reply");
        match line.first() {
            Some(b'+' | b':' | b'*') => {}
            Some(b'$') => _ = stream.skip_until(b'\n').expect("a string"),
            _ => panic!("{}", line.escape_ascii()),
        }
    };
    next(line);
    if let [b'*', ref digits @ .., _, _] = line[..] {
        let (len, mut is_allowed) =
            (digits.iter().fold(0, |len, digit| 10 * len + digit - b'0'), false);
        for index in 0..len {
            next(line);
            // `INCREX` gives the count, and then what it added.
            is_allowed |= matches!((index, len, &line[..]), (0, _, b":0\r\n") | (1, 2, b":1\r\n"));
        }
        assert!(is_allowed, "a call was refused");
    }
}
