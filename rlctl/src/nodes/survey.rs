//! What a node says of itself and of the nodes that it knows.

use std::collections::HashMap;

use redis::cmd;

use super::target::Address;
use super::{Link, Trouble};

pub struct Survey {
    /// The same under any of the node's addresses.
    pub(super) run_id: String,
    pub(super) in_cluster: bool,
    pub(super) peers: Vec<Peer>,
    pub is_primary: bool,
    pub now_ms: u64,
    /// That of its policies, if it has a module that we can use.
    pub digest: Result<String, Trouble>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Peer {
    pub address: Address,
    pub is_myself: bool,
    /// A primary, which in a cluster has slots.
    pub has_keys: bool,
}

type Info<'a> = HashMap<&'a str, &'a str>;

impl Survey {
    pub(super) fn take(link: &mut Link, tls: bool) -> Result<Self, Trouble> {
        let sections = ["server", "replication", "cluster", "ratelimit"];
        let text: String = link.ask(cmd("INFO").arg(&sections))?;
        let info: Info = text.lines().filter_map(|line| line.split_once(':')).collect();
        let field = |name| info.get(name).copied().unwrap_or_default();

        let in_cluster = field("cluster_enabled") == "1";
        let peers = if in_cluster {
            let table: String = link.ask(cmd("CLUSTER").arg("NODES"))?;
            table.lines().filter_map(|line| cluster_peer(line, tls)).collect()
        } else {
            primary(&info).into_iter().chain(replicas(&info)).collect()
        };
        let digest = match field("ratelimit_version") {
            "" => Err(Trouble::NoModule),
            old if old.starts_with("0.1.") || old.starts_with("0.2.") => {
                Err(Trouble::OldModule(old.into()))
            }
            _ => Ok(field("ratelimit_policies_digest").into()),
        };
        let micros = field("server_time_usec").parse::<u64>();
        Ok(Self {
            run_id: field("run_id").into(),
            in_cluster,
            peers,
            is_primary: field("role") == "master",
            now_ms: micros.map_err(|_| Trouble::Unreadable("INFO has no time".into()))? / 1_000,
            digest,
        })
    }
}

/// Reads `id ip:port@bus[,hostname] flags primary ping pong epoch link slots...`.
fn cluster_peer(line: &str, tls: bool) -> Option<Peer> {
    let words: Vec<_> = line.split(' ').collect();
    let [_, endpoint, flags, ..] = words[..] else { return None };
    let has = |flag| flags.split(',').any(|each| each == flag);
    let (address, rest) = endpoint.split_once('@')?;
    let (ip, port) = address.rsplit_once(':')?;
    // A certificate is more likely to have the name than the address.
    let host = rest.split(',').nth(1).filter(|name| tls && !name.is_empty()).unwrap_or(ip);
    let address = Address { host: host.into(), port: port.parse().ok()? };
    let peer = Peer { address, is_myself: has("myself"), has_keys: words.len() > 8 };
    (!has("handshake")).then_some(peer)
}

fn primary(info: &Info) -> Option<Peer> {
    let (host, port) = (info.get("master_host")?, info.get("master_port")?);
    let address = Address { host: (*host).into(), port: port.parse().ok()? };
    Some(Peer { address, is_myself: false, has_keys: true })
}

/// Reads `slave0:ip=10.0.0.2,port=6379,...` and those after it.
fn replicas(info: &Info) -> impl Iterator<Item = Peer> {
    let lines = (0..).map_while(|index| info.get(format!("slave{index}").as_str()));
    lines.filter_map(|line| {
        let field = |name| line.split(',').find_map(|pair| pair.strip_prefix(name));
        let address = Address { host: field("ip=")?.into(), port: field("port=")?.parse().ok()? };
        Some(Peer { address, is_myself: false, has_keys: false })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_node_is_called_by_its_hostname_only_under_tls() {
        let line = "07c3 2001:db8::1:7000@17000,db1.example master - 0 1 4 connected 0-5460";
        let name = |tls| cluster_peer(line, tls).unwrap().address.to_string();
        assert_eq!([name(false), name(true)], ["[2001:db8::1]:7000", "db1.example:7000"]);
    }

    #[test]
    fn a_node_that_has_not_joined_is_no_peer() {
        assert_eq!(cluster_peer("07c3 10.0.0.1:7@17 handshake - 0 0 0 disconnected", false), None);
    }
}
