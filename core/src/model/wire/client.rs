//! The process's HTTP clients, each built at its first use. The sessions of a thread share their connections.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use reqwest::{Client, Url, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

use crate::runtime;
use crate::vocabulary::{Error, ErrorCode, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// By thread, by whether the URL is https, and by whether it is on this machine.
type Clients = Mutex<BTreeMap<(usize, bool, bool), Client>>;

static EXTRA_ROOTS_FILE: OnceCell<PathBuf> = OnceCell::new();

/// Trusts the certificates of a PEM file beside the system's, for models and MCP servers alike.
///
/// Only the first call counts, and it must come before the process's first HTTPS request, which reads the file. As with
/// `NODE_EXTRA_CA_CERTS` in Node, what cannot be read adds nothing.
pub fn trust_certificates_in(file: impl Into<PathBuf>) {
    EXTRA_ROOTS_FILE.get_or_init(|| file.into());
}

fn extra_roots() -> Vec<CertificateDer<'static>> {
    let file = EXTRA_ROOTS_FILE.get().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let roots = CertificateDer::pem_slice_iter(&file).flatten();
    roots.filter(|root| RootCertStore::empty().add(root.clone()).is_ok()).collect()
}

/// A client that follows no redirect, which could carry custom headers, and so the key, to another host.
pub(super) fn client_for(url: &Url) -> Result<Client> {
    static CLIENTS: Clients = Mutex::new(BTreeMap::new());
    client_among(&CLIENTS, url, redirect::Policy::none)
}

/// A client that follows the redirects which keep a request's method, body and origin.
pub(crate) fn redirecting_client_for(url: &Url) -> Result<Client> {
    static CLIENTS: Clients = Mutex::new(BTreeMap::new());
    client_among(&CLIENTS, url, || {
        redirect::Policy::custom(|attempt| {
            let (asked, keeps_method) = (attempt.previous(), matches!(attempt.status().as_u16(), 307 | 308));
            let stays = asked.first().is_some_and(|first| first.origin() == attempt.url().origin());
            if keeps_method && stays && asked.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
        })
    })
}

fn client_among(clients: &Clients, url: &Url, redirects: fn() -> redirect::Policy) -> Result<Client> {
    static TLS: [OnceCell<ClientConfig>; 2] = [const { OnceCell::new() }; 2];
    let (secure, local) = (url.scheme() == "https", is_loopback(url));
    let key = (runtime::thread_number(), secure, local);
    if let Some(client) = clients.lock().get(&key) {
        return Ok(client.clone());
    }
    let tls = TLS[usize::from(secure)].get_or_try_init(|| tls(secure));
    let tls = tls.map_err(|fault| Error::new(ErrorCode::Connection, format!("cannot set up TLS: {fault}")))?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.clone())
        .redirect(redirects())
        .referer(false)
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT);
    let builder = if local { builder.no_proxy() } else { builder };
    let client =
        builder.build().map_err(|fault| Error::new(ErrorCode::Connection, format!("cannot set up HTTP: {fault}")))?;
    Ok(clients.lock().entry(key).or_insert(client).clone())
}

/// The system's roots are slow to load and may be missing, so plain HTTP goes without.
fn tls(with_roots: bool) -> Result<ClientConfig, rustls::Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is far quicker to build than aws-lc")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = if with_roots {
        let verifier = Verifier::new_with_extra_roots(extra_roots(), provider)?;
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_bypasses_the_proxy() {
        let local = |host: &str| is_loopback(&Url::parse(&format!("http://{host}:1")).unwrap());
        assert!(
            ["LocalHost", "a.localhost", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"].into_iter().all(local)
        );
        assert!(!["localhost.example", "192.0.2.1", "127.0.0.1.example"].into_iter().any(local));
    }
}
