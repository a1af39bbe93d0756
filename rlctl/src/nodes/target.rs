//! How to reach the first node, and so the others. No message here quotes the URL, for its password.

use std::fmt::{self, Display};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, ProtocolVersion, TlsCertificates,
};

use crate::cli;

const LOCAL_SERVER: &str = "redis://127.0.0.1:6379";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone)]
pub struct Target {
    pub info: ConnectionInfo,
    pub timeout: Duration,
}

impl Target {
    pub fn new(options: &cli::Connection) -> Result<Self> {
        let url = options.url.as_deref().filter(|url| !url.is_empty()).unwrap_or(LOCAL_SERVER);
        let mut target = Self { info: parse(url)?, timeout: Duration::from_secs(options.timeout) };
        if options.cacert.is_some() || options.cert.is_some() {
            ensure!(target.is_tls(), "certificates are for TLS: start the URL with rediss://");
            let client = Client::build_with_tls(target.info, certificates(options)?)
                .map_err(|error| anyhow!("cannot use the certificates: {error}"))?;
            target.info = client.get_connection_info().clone();
        }
        Ok(target)
    }

    /// Another node, with the same user and the same TLS.
    pub fn at(&self, address: &Address) -> Self {
        let mut addr = self.info.addr().clone();
        match &mut addr {
            ConnectionAddr::TcpTls { host, port, .. } => {
                (*host, *port) = (address.host.clone(), address.port);
            }
            plain => *plain = ConnectionAddr::Tcp(address.host.clone(), address.port),
        }
        Self { info: self.info.clone().set_addr(addr), timeout: self.timeout }
    }

    /// `None` for a Unix socket.
    pub fn address(&self) -> Option<Address> {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some(Address { host: host.clone(), port: *port })
            }
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        self.address().map_or_else(|| self.info.addr().to_string(), |address| address.to_string())
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.info.addr(), ConnectionAddr::TcpTls { .. })
    }

    pub fn user(&self) -> &str {
        self.info.redis_settings().username().unwrap_or("default")
    }
}

fn parse(url: &str) -> Result<ConnectionInfo> {
    // A bare `/`, `?` or `#` in a password would make its start the host or the port, which we show.
    let is_ambiguous = url.split_once("://").is_some_and(|(scheme, rest)| {
        let after_host = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
        !scheme.ends_with("unix") && after_host.contains('@')
    });
    let Some(info) = url.parse::<ConnectionInfo>().ok().filter(|_| !is_ambiguous) else {
        bail!(
            "invalid URL: expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://... or \
             unix://PATH, with any / ? # or % in a password written as %2F %3F %23 or %25"
        );
    };
    let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
    Ok(info.set_redis_settings(settings.set_skip_set_lib_name()))
}

fn certificates(options: &cli::Connection) -> Result<TlsCertificates> {
    let read = |path: &Option<PathBuf>| {
        let read = |path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
        path.as_ref().map(read).transpose()
    };
    let client = read(&options.cert)?.zip(read(&options.private_key)?);
    Ok(TlsCertificates {
        client_tls: client
            .map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key }),
        root_cert: read(&options.cacert)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: Option<&str>) -> Result<Target> {
        let url = url.map(String::from);
        Target::new(&cli::Connection {
            url,
            timeout: 1,
            cacert: None,
            cert: None,
            private_key: None,
        })
    }

    #[test]
    fn without_a_url_the_target_is_the_local_server() {
        for url in [None, Some("")] {
            assert_eq!(target(url).unwrap().name(), "127.0.0.1:6379");
        }
    }

    #[test]
    fn no_part_of_a_password_is_taken_for_the_address() {
        for url in ["redis://ann:123#x@db", "redis://ann:123?x@db", "redis://ann:123/4?x@db"] {
            assert!(target(Some(url)).is_err(), "{url}");
        }
        assert_eq!(target(Some("redis://ann:1%23@x@[::1]:7/2")).unwrap().name(), "[::1]:7");
        assert_eq!(target(Some("unix:///run/a@b?pass=c@d")).unwrap().name(), "/run/a@b");
    }
}
