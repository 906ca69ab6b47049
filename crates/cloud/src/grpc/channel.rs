//! Unary gRPC calls over HTTP/2, which is all that this protocol has.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use http::{HeaderMap, Request};
use percent_encoding::percent_decode;
use prost::Message;
use reqwest::Url;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use windlass_core::object::FaultKind;

use crate::web::{CONNECT_LIMIT, MAX_ANSWER_BYTES, below, cryptography, garbled, too_large};
use crate::{Error, diagnose};

const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";
/// Shorter than a Lease, so that a change has ended before a successor reads the size.
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

const RESOURCE_EXHAUSTED: u32 = 8;
const UNIMPLEMENTED: u32 = 12;
/// Cancelled, deadline exceeded, aborted, internal and unavailable.
const UNCERTAIN: [u32; 5] = [1, 4, 10, 13, 14];

pub(super) struct Channel {
    url: Url,
    sender: SendRequest<Bytes>,
}

impl Channel {
    /// The certificates are read each time, so a renewed Secret needs no restart.
    pub async fn open(url: &Url, certificates: Option<&Path>) -> Result<Self, Error> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let connect = async {
            let port = url.port_or_known_default().unwrap_or_default();
            let stream = TcpStream::connect((&*host, port)).await.map_err(silent)?;
            stream.set_nodelay(true).map_err(silent)?;
            let Some(folder) = certificates else { return handshake(stream).await };
            let unusable = |error| Error::misconfigured(format!("{}: {error}", folder.display()));
            let connector = TlsConnector::from(Arc::new(tls(folder).map_err(unusable)?));
            let name = ServerName::try_from(host.clone()).map_err(silent)?;
            handshake(connector.connect(name, stream).await.map_err(silent)?).await
        };
        let sender = timeout(CONNECT_LIMIT, connect).await.map_err(silent)??;
        Ok(Self { url: below(url, [SERVICE]), sender })
    }

    /// `None` if the server does not implement the method.
    pub async fn call<R: Message + Default>(
        &self,
        method: &str,
        message: &impl Message,
    ) -> Result<Option<R>, Error> {
        let request = Request::post(below(&self.url, [method]).as_str())
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("grpc-timeout", format!("{}m", CALL_LIMIT.as_millis()))
            .body(())
            .map_err(silent)?;
        let mut frame = vec![0];
        frame.put_u32(message.encoded_len() as u32);
        frame.extend(message.encode_to_vec());
        let (status, body) =
            timeout(CALL_LIMIT, self.exchange(request, frame)).await.map_err(silent)??;

        let code = status.get("grpc-status").and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        let text = status.get("grpc-message").map_or(&[][..], |it| it.as_bytes());
        let words = format!("{method}: {}", percent_decode(text).decode_utf8_lossy());
        match (code.ok_or_else(|| garbled("it has no gRPC status"))?, diagnose(&words)) {
            (0, _) => match body.split_at_checked(PREFIX_BYTES) {
                Some(([0, ..], message)) => R::decode(message).map(Some).map_err(garbled),
                _ => Err(garbled("it has no uncompressed message")),
            },
            (UNIMPLEMENTED, _) => Ok(None),
            (_, Some(FaultKind::Unreachable)) | (RESOURCE_EXHAUSTED, None) => {
                Err(Error::throttled(None, words))
            }
            (code, None) if UNCERTAIN.contains(&code) => Err(Error::uncertain(words)),
            (_, kind) => Err(Error::failed(kind.unwrap_or(FaultKind::Misconfigured), words)),
        }
    }

    /// The status is in the trailers, or in the headers of an answer that has nothing else.
    async fn exchange(
        &self,
        request: Request<()>,
        frame: Vec<u8>,
    ) -> Result<(HeaderMap, Vec<u8>), Error> {
        let mut sender = self.sender.clone().ready().await.map_err(silent)?;
        let (response, mut stream) = sender.send_request(request, false).map_err(silent)?;
        stream.send_data(frame.into(), true).map_err(silent)?;
        let (head, mut stream) = response.await.map_err(silent)?.into_parts();
        let mut body = Vec::new();
        if head.headers.contains_key("grpc-status") {
            return Ok((head.headers, body));
        }
        while let Some(chunk) = stream.data().await.transpose().map_err(silent)? {
            stream.flow_control().release_capacity(chunk.len()).map_err(silent)?;
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(too_large());
            }
        }
        Ok((stream.trailers().await.map_err(silent)?.unwrap_or_default(), body))
    }
}

/// The connection's task ends when its last handle is dropped.
async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Bytes>, Error> {
    let (sender, connection) = h2::client::handshake(stream).await.map_err(silent)?;
    tokio::spawn(connection);
    Ok(sender)
}

/// The folder is laid out as a `kubernetes.io/tls` Secret. Our own certificate is optional.
fn tls(folder: &Path) -> Result<ClientConfig, String> {
    let certificates = |file: &str| {
        let all = CertificateDer::pem_file_iter(folder.join(file));
        all.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(|it| format!("{file}: {it}"))
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates("ca.crt")?);
    let builder = ClientConfig::builder_with_provider(cryptography().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|it| it.to_string())?;
    let builder = builder.with_root_certificates(roots);
    let mut config = if folder.join("tls.crt").exists() {
        // The parser's error may quote the key.
        let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"));
        let key = key.map_err(|_| "tls.key is not a readable private key in PEM")?;
        builder.with_client_auth_cert(certificates("tls.crt")?, key).map_err(|it| it.to_string())?
    } else {
        builder.with_no_client_auth()
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

fn silent(cause: impl Display) -> Error {
    Error::uncertain(format!("the gRPC provider: {cause}"))
}
