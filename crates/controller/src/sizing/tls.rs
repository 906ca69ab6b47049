//! A TLS port whose certificate may be renewed while it is open.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio::select;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

use super::Webhook;
use crate::trouble::TroubleLog;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_HANDSHAKES: usize = 256;

pub(super) struct TlsListener {
    port: TcpListener,
    folder: PathBuf,
    /// From the last files that could be used.
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
    trouble: Arc<TroubleLog>,
}

impl TlsListener {
    pub async fn bind(
        options: &Webhook,
        trouble: Arc<TroubleLog>,
    ) -> Result<(SocketAddr, Self), String> {
        let folder = options.tls_folder.clone();
        let acceptor = acceptor(&folder).map_err(|cause| cause.to_string())?;
        let port = TcpListener::bind(options.address).await.map_err(|cause| cause.to_string())?;
        let address = port.local_addr().map_err(|cause| cause.to_string())?;
        Ok((address, Self { port, folder, acceptor, handshakes: JoinSet::new(), trouble }))
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let has_room = self.handshakes.len() < MOST_HANDSHAKES;
            select! {
                (stream, peer) = Listener::accept(&mut self.port), if has_room => {
                    // API servers keep their connections, so reading the files for each is cheap.
                    match acceptor(&self.folder) {
                        Ok(current) => self.acceptor = current,
                        Err(cause) => {
                            self.trouble.warn("keeping the webhook's certificate".into(), cause);
                        }
                    }
                    let handshake = timeout(HANDSHAKE_TIMEOUT, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.port.local_addr()
    }
}

fn acceptor(folder: &Path) -> Result<TlsAcceptor, Box<dyn Error + Send + Sync>> {
    let (chain, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    let certificates = CertificateDer::pem_file_iter(&chain)
        .and_then(Iterator::collect)
        .map_err(|cause| format!("{}: {cause}", chain.display()))?;
    let private = PrivateKeyDer::from_pem_file(&key)
        .map_err(|cause| format!("{}: {cause}", key.display()))?;
    // The one that the connection to the API server uses.
    let provider = CryptoProvider::get_default().ok_or("no TLS provider is installed")?;
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, private)
        .map_err(|cause| format!("{} and its key: {cause}", chain.display()))?;
    Ok(Arc::new(config).into())
}
