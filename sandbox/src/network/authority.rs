//! A certificate authority that lives and dies with one sandbox.

use std::collections::HashMap;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

const MOST_CACHED: usize = 256;

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
    configs: HashMap<String, Arc<ServerConfig>>,
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "agentsan sandbox");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { certificate, issuer: Issuer::new(params, key), configs: HashMap::new() })
    }

    /// In PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// `None` for a name that no certificate can hold.
    pub fn config_for(&mut self, host: &str) -> Option<Arc<ServerConfig>> {
        if !self.configs.contains_key(host) {
            if self.configs.len() >= MOST_CACHED {
                self.configs.clear();
            }
            let config = self.issue(host)?;
            self.configs.insert(host.to_owned(), Arc::new(config));
        }
        self.configs.get(host).cloned()
    }

    fn issue(&self, host: &str) -> Option<ServerConfig> {
        let key = KeyPair::generate().ok()?;
        let mut params = CertificateParams::new([host.to_owned()]).ok()?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 and later insist on it.
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer).ok()?;
        #[expect(deprecated, reason = "no post-quantum key exchange is needed on a loopback")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .ok()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.into()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )
            .ok()
    }
}
