//! Reads a connection URL as libpq does. No error repeats any part of it, since any part may be a mistyped password.

use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{Trust, Verify};
use crate::vocabulary::{Error, ErrorCode, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A listener is silent for long, and must still learn that its server has gone.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) struct Server {
    pub config: Config,
    pub trust: Trust,
}

impl Server {
    /// `option` is the name under which the URL was given.
    pub fn parse(url: &str, option: &str) -> Result<Self> {
        let invalid = |why: &str| Error::new(ErrorCode::InvalidOptions, format!("{option}: {why}"));
        if !super::super::is_postgres_url(url) {
            return Err(invalid("it must start with postgres:// or postgresql://"));
        }
        if url.matches('@').count() > 1 {
            return Err(invalid("an @ in a user name or a password must be written as %40"));
        }
        // A password may hold a question mark.
        let host_start = url.find('@').unwrap_or(0);
        let (base, query) = url.split_at(url[host_start..].find('?').map_or(url.len(), |at| host_start + at));
        let (mut mode, mut trust, mut rest) = (None, Trust::default(), Vec::<&str>::new());
        for parameter in query.trim_start_matches('?').split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let path = || decode_path(value);
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => trust.roots = path(),
                "sslcert" => trust.certificate = path(),
                "sslkey" => trust.key = path(),
                _ => rest.push(parameter),
            }
        }
        let mut config = format!("{base}?{}", rest.join("&")).parse::<Config>().map_err(|fault| {
            let cause = std::error::Error::source(&fault).map(ToString::to_string);
            invalid(&cause.unwrap_or_else(|| fault.to_string()))
        })?;

        let system_roots = trust.roots.take_if(|roots| roots.as_os_str() == "system").is_some();
        let named_roots = if trust.roots.is_some() { Verify::Chain } else { Verify::Nothing };
        let (ssl_mode, verify) = match mode.unwrap_or(if system_roots { "verify-full" } else { "prefer" }) {
            "verify-full" => (SslMode::Require, Verify::ChainAndName),
            _ if system_roots => return Err(invalid("sslrootcert=system needs sslmode=verify-full")),
            "verify-ca" if trust.roots.is_none() => return Err(invalid("sslmode=verify-ca needs sslrootcert")),
            "verify-ca" => (SslMode::Require, Verify::Chain),
            "require" => (SslMode::Require, named_roots),
            "prefer" | "allow" => (SslMode::Prefer, named_roots),
            "disable" => (SslMode::Disable, Verify::Nothing),
            _ => return Err(invalid("sslmode is disable, allow, prefer, require, verify-ca or verify-full")),
        };
        if trust.certificate.is_some() != trust.key.is_some() {
            return Err(invalid("sslcert and sslkey go together"));
        }
        config.ssl_mode(ssl_mode);
        fill_in(&mut config);
        Ok(Self { config, trust: Trust { verify, ..trust } })
    }

    /// Takes the password out of what a server or a library said.
    pub fn redact(&self, text: &str) -> String {
        match self.config.get_password().map(String::from_utf8_lossy) {
            Some(password) if !password.is_empty() => text.replace(&*password, "***"),
            _ => text.into(),
        }
    }

    /// The host and the port, for errors.
    pub fn place(&self) -> String {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => format!("{host}:{port}"),
            _ => format!("port {port}"),
        }
    }
}

fn decode_path(value: &str) -> Option<PathBuf> {
    let url = reqwest::Url::parse(&format!("x:?path={}", value.replace('+', "%2B").replace('#', "%23"))).ok()?;
    url.query_pairs().next().map(|(_, path)| PathBuf::from(&*path))
}

fn fill_in(config: &mut Config) {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        config.host("localhost");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("midrun");
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(KEEPALIVE);
    }
    if config.get_keepalives_interval().is_none() {
        config.keepalives_interval(KEEPALIVE / 3);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sslmode_means_what_it_does_to_libpq() {
        let read = |query: &str| {
            let server = Server::parse(&format!("postgres://u:p?w@db/app?{query}"), "location").unwrap();
            assert_eq!(server.config.get_password(), Some(&b"p?w"[..]));
            (server.config.get_ssl_mode(), server.trust.verify)
        };
        assert_eq!(read(""), (SslMode::Prefer, Verify::Nothing));
        assert_eq!(read("sslmode=disable"), (SslMode::Disable, Verify::Nothing));
        assert_eq!(read("sslmode=require"), (SslMode::Require, Verify::Nothing));
        assert_eq!(read("sslmode=require&sslrootcert=%2Fca.pem"), (SslMode::Require, Verify::Chain));
        assert_eq!(read("connect_timeout=3&sslmode=verify-full"), (SslMode::Require, Verify::ChainAndName));
        assert_eq!(read("sslrootcert=system"), (SslMode::Require, Verify::ChainAndName));
    }

    #[test]
    fn a_refusal_never_repeats_the_password() {
        let urls = [
            "postgres://u:hunter@2@db/app",
            "postgres://u:hunter2/app",
            "postgres://u:hunter2@db/app?sslmode=yes",
            "postgres://u:hunter2@db/app?colour=red",
            "mysql://u:hunter2@db/app",
        ];
        for url in urls {
            let error = Server::parse(url, "location").err().unwrap();
            assert_eq!(error.code, ErrorCode::InvalidOptions);
            assert!(!error.message.contains("hunter"), "{error}");
        }
    }
}
