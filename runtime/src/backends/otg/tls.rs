//! TLS to a controller: trust by authority or by fingerprint. ureq's own connector takes no verifier of ours.

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme, StreamOwned};
use trafspec_ir::lab::{Fingerprint, OtgSettings};
use trafspec_ir::source::Problem;
use ureq::tls::{PemItem, parse_pem};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// The fingerprint of the last certificate that was refused, for the error message.
#[derive(Clone, Debug, Default)]
pub(super) struct Refusal(Arc<Mutex<Option<Fingerprint>>>);

impl Refusal {
    pub fn take(&self) -> Option<Fingerprint> {
        self.0.lock().ok()?.take()
    }

    fn set(&self, fingerprint: Fingerprint) {
        if let Ok(mut refused) = self.0.lock() {
            *refused = Some(fingerprint);
        }
    }
}

#[derive(Debug)]
struct Verifier {
    authorities: Arc<WebPkiServerVerifier>,
    /// If set, this certificate is trusted whatever its name and dates, and no other is.
    pinned: Option<Fingerprint>,
    refusal: Refusal,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let mut seen = Fingerprint([0; 32]);
        seen.0.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, certificate).as_ref());
        let verdict = match self.pinned {
            Some(pinned) if pinned == seen => Ok(ServerCertVerified::assertion()),
            Some(_) => Err(rustls::Error::General("it is not the one that `fingerprint` names".to_owned())),
            None => self.authorities.verify_server_cert(certificate, chain, name, ocsp, now),
        };
        verdict.inspect_err(|_| self.refusal.set(seen))
    }

    // A pinned certificate is public, so the controller must still prove that it holds the key.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.authorities.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.authorities.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.authorities.supported_verify_schemes()
    }
}

fn read_authorities(path: &Path) -> Result<RootCertStore, Problem> {
    let unusable = |cause: &dyn fmt::Display| {
        Problem::error(format!("cannot use {} as `ca`: {cause}", path.display()))
            .help("name a PEM file of certificates, by its path from the lab file's folder")
    };
    let pem = std::fs::read_to_string(path).map_err(|cause| unusable(&cause))?;
    let mut roots = RootCertStore::empty();
    for item in parse_pem(pem.trim_start_matches('\u{feff}').as_bytes()) {
        if let PemItem::Certificate(certificate) = item.map_err(|cause| unusable(&cause))? {
            roots.add_parsable_certificates([CertificateDer::from(certificate.der())]);
        }
    }
    if roots.is_empty() {
        return Err(unusable(&"it holds no certificate"));
    }
    Ok(roots)
}

#[derive(Debug)]
pub(super) struct TlsConnector(Arc<ClientConfig>);

impl TlsConnector {
    /// `folder` is the lab file's.
    pub fn new(settings: &OtgSettings, folder: &Path) -> Result<(Self, Refusal), Problem> {
        let unusable = |cause: &dyn fmt::Display| Problem::error(format!("cannot set up TLS: {cause}"));
        let roots = match &settings.ca {
            Some(ca) => read_authorities(&folder.join(ca))?,
            None => RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() },
        };
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let authorities = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let authorities = authorities.build().map_err(|cause| unusable(&cause))?;
        let refusal = Refusal::default();
        let verifier = Verifier { authorities, pinned: settings.fingerprint, refusal: refusal.clone() };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| unusable(&cause))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok((Self(Arc::new(config)), refusal))
    }
}

impl<Tcp: Transport> Connector<Tcp> for TlsConnector {
    type Out = Either<Tcp, TlsTransport<Tcp>>;

    fn connect(&self, details: &ConnectionDetails<'_>, tcp: Option<Tcp>) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(tcp) = tcp else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(tcp)));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| ureq::Error::Tls("the host's name is not valid"))?;
        let mut connection = ClientConnection::new(self.0.clone(), name)?;
        let mut socket = TransportAdapter::new(tcp, details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream: StreamOwned::new(connection, socket) })))
    }
}

pub(super) struct TlsTransport<Tcp: Transport> {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter<Tcp>>,
}

impl<Tcp: Transport> fmt::Debug for TlsTransport<Tcp> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("TlsTransport")
    }
}

impl<Tcp: Transport> Transport for TlsTransport<Tcp> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
