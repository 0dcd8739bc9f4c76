//! What depends on environment variables, which only a child process can be given.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use midrun::model::ModelSpec;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::server::Server;
use crate::support::*;

#[tokio::test]
#[ignore = "the child process of the other tests here"]
async fn child() {
    std::env::var_os("EXTRA_ROOTS").into_iter().for_each(midrun::model::trust_certificates_in);
    let outcome = match ModelSpec::resolve(None) {
        Ok(model) => match ask(&*model).await {
            (deltas, None) => text_of(&deltas),
            (_, Some(failure)) => format!("{}, transient {}: {}", failure.error.code, failure.transient, failure.error),
        },
        Err(error) => format!("{}: {error}", error.code),
    };
    println!("outcome={outcome}");
}

fn outcome(variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["environment::child", "--exact", "--ignored", "--nocapture"])
        .env_clear()
        .envs(variables.iter().copied());
    let printed = String::from_utf8(child.output().unwrap().stdout).unwrap();
    printed.split_once("outcome=").unwrap().1.lines().next().unwrap().into()
}

fn endpoint(url: &str) -> String {
    json!({"api": OPENAI, "baseUrl": url, "id": "m"}).to_string()
}

#[test]
fn midrun_model_must_be_set_and_well_formed() {
    assert!(outcome(&[]).starts_with("invalid_options: no model"));
    assert!(outcome(&[("MIDRUN_MODEL", r#"{"id": 1}"#)]).starts_with("invalid_options: MIDRUN_MODEL: id:"));
    assert_eq!(outcome(&[("MIDRUN_MODEL", r#" {"replies": ["scripted"]}"#)]), "scripted");
}

#[test]
fn a_preset_reads_its_variables() {
    let server = Server::start([hello(OPENAI)]);
    let named = [("MIDRUN_MODEL", "openai/org/m"), ("OPENAI_BASE_URL", &server.url), ("OPENAI_API_KEY", "k-1\n")];
    assert_eq!(outcome(&named), "hello");
    assert_eq!(
        (&*server.last().headers["authorization"], &server.last().body["model"]),
        ("Bearer k-1", &json!("org/m"))
    );
}

#[test]
fn loopback_needs_neither_the_proxy_nor_any_roots() {
    let (server, proxy) = (Server::start([hello(OPENAI)]), Server::start([hello(OPENAI)]));
    let empty = tempfile::tempdir().unwrap();
    let model = endpoint(&server.url);
    let roots = ("SSL_CERT_DIR", empty.path().to_str().unwrap());
    assert_eq!(
        outcome(&[("MIDRUN_MODEL", &model), ("HTTP_PROXY", &proxy.url), ("ALL_PROXY", &proxy.url), roots]),
        "hello"
    );
    assert_eq!((server.received().len(), proxy.received().len()), (1, 0));
}

/// Makes a self-signed certificate for 127.0.0.1, and returns the paths of it and its key.
fn certificate(folder: &Path, name: &str) -> [String; 2] {
    let paths = ["pem", "key"].map(|extension| folder.join(name).with_extension(extension).display().to_string());
    let fixed = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let own = ["-subj", &format!("/CN={name}"), "-out", &paths[0], "-keyout", &paths[1]];
    let made = Command::new("openssl").args(fixed.split(' ')).args(own).output().expect("this test needs openssl");
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    paths
}

#[test]
fn https_works_with_a_trusted_certificate_and_with_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let ([own, key], [other, _]) = (certificate(folder.path(), "own"), certificate(folder.path(), "other"));
    let (chain, key) = (vec![CertificateDer::from_pem_file(&own).unwrap()], PrivateKeyDer::from_pem_file(key).unwrap());
    #[allow(deprecated, reason = "ring is the provider that midrun builds with")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let server = Server::with_tls(Some(Arc::new(tls)), [hello(OPENAI)]);
    let model = endpoint(&server.url);

    let refused = outcome(&[("MIDRUN_MODEL", &model), ("SSL_CERT_FILE", &other)]);
    assert!(refused.starts_with("connection, transient false") && refused.contains("certificate"), "{refused}");
    assert!(server.received().is_empty());
    assert_eq!(outcome(&[("MIDRUN_MODEL", &model), ("SSL_CERT_FILE", &own)]), "hello");
    for (system, extra) in [(&other, &*own), (&own, &*other), (&own, "no-such-file")] {
        assert_eq!(outcome(&[("MIDRUN_MODEL", &model), ("SSL_CERT_FILE", system), ("EXTRA_ROOTS", extra)]), "hello");
    }
}
