//! TLS for each `sslmode`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::vocabulary::{Error, ErrorCode, Result};

#[derive(Default)]
pub(super) struct Trust {
    pub verify: Verify,
    /// Without them, the system's.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Verify {
    #[default]
    Nothing,
    Chain,
    ChainAndName,
}

#[derive(Debug)]
struct Verifier {
    verify: Verify,
    named: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let failed =
            |fault: rustls::Error| Error::new(ErrorCode::InvalidOptions, format!("cannot set up TLS: {fault}"));
        #[allow(deprecated, reason = "the same provider as the HTTP clients'")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(failed)?;
        let builder = if self.verify == Verify::ChainAndName && self.roots.is_none() {
            builder.with_platform_verifier().map_err(failed)?
        } else {
            let named = self.roots.as_deref().map(|path| certificates("sslrootcert", path)).transpose()?;
            let (named, mut roots) = (named.unwrap_or_default(), RootCertStore::empty());
            roots.add_parsable_certificates(named.iter().cloned());
            let verifier = Verifier { verify: self.verify, named, roots, algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        };
        let mut config = match self.certificate.as_deref().zip(self.key.as_deref()) {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|fault| unreadable("sslkey", key, fault))?;
                builder.with_client_auth_cert(certificates("sslcert", certificate)?, key).map_err(failed)?
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(parameter, path, "it holds no certificate")),
        found => found.map_err(|fault| unreadable(parameter, path, fault)),
    }
}

fn unreadable(parameter: &str, path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::InvalidOptions, format!("{parameter}: cannot read {}: {why}", path.display()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verify != Verify::Nothing {
            let parsed = ParsedCertificate::try_from(own)?;
            // A self-signed certificate is its own root, which the chain check alone would refuse.
            if !self.named.contains(own) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.verify == Verify::ChainAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed(|| verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed(|| verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// A signature by a key that nobody vouches for proves nothing, and rustls cannot read the version 1 certificates
    /// that many servers have.
    fn signed(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.verify == Verify::Nothing { Ok(HandshakeSignatureValid::assertion()) } else { check() }
    }
}
