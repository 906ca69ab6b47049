//! Messages are written and read by field number, so that the back end's structs are tested too.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Request, Response};
use bytes::{Buf, Bytes};
use h2::RecvStream;
use h2::server::SendResponse;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use windlass_cloud::contract::{Mishap, Rig, order};
use windlass_cloud::{Error, Target};

use crate::mock::{Books, Mock, State, lines, listen};

const SERVICE: &str = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/";
type Status = (u16, String);

async fn mock() -> Mock {
    serve(None).await
}

async fn serve(tls: Option<TlsAcceptor>) -> Mock {
    let (listener, url) = listen().await;
    let failures = [("E1", "The rack is full"), ("E2", "Quota exceeded"), ("E3", "No such image")];
    let mut mock = Mock::new(url.clone(), Target::ExternalGrpc("h100".into()), failures);
    mock.set("WINDLASS_GRPC_ENDPOINT", url);
    let books = mock.books.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            match &tls {
                None => drop(tokio::spawn(converse(stream, books.clone()))),
                Some(tls) => {
                    let Ok(stream) = tls.accept(stream).await else { continue };
                    tokio::spawn(converse(stream, books.clone()));
                }
            }
        }
    });
    mock
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, books: Arc<Mutex<Books>>) {
    let mut connection = h2::server::handshake(stream).await.unwrap();
    while let Some(Ok((request, respond))) = connection.accept().await {
        tokio::spawn(handle(request, respond, books.clone()));
    }
}

async fn handle(
    mut request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    books: Arc<Mutex<Books>>,
) {
    let message = request.body_mut().data().await.unwrap().unwrap().slice(5..);
    let method = request.uri().path().strip_prefix(SERVICE).unwrap();
    let is_write = method.contains("crease") || method.contains("Delete");
    let mishap = books.lock().unwrap().mishap.take_if(|_| is_write);
    let answer = match mishap {
        Some(Mishap::Throttled) => Err((8, "slow down".into())),
        _ => answer(&mut books.lock().unwrap(), method, message),
    };
    let head = Response::builder().header("content-type", "application/grpc");
    match (mishap, answer) {
        (Some(Mishap::Hung), _) => std::future::pending().await,
        (Some(Mishap::LostReply), _) => respond.send_reset(h2::Reason::INTERNAL_ERROR),
        (_, Err((code, words))) => {
            let head = head.header("grpc-status", code).header("grpc-message", words);
            respond.send_response(head.body(()).unwrap(), true).unwrap();
        }
        (_, Ok(message)) => {
            let mut stream = respond.send_response(head.body(()).unwrap(), false).unwrap();
            let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            stream.send_data(frame.into(), false).unwrap();
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
            stream.send_trailers(trailers).unwrap();
        }
    }
}

fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(tag, WireType::Varint, &mut field);
    encode_varint(value, &mut field);
    field
}

fn field(tag: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut field);
    encode_varint(value.as_ref().len() as u64, &mut field);
    [&field, value.as_ref()].concat()
}

/// Each field with that tag: its number, or its length and its bytes.
fn read(mut message: Bytes, tag: u32) -> Vec<(i64, Bytes)> {
    let mut found = Vec::new();
    while message.has_remaining() {
        let (this, kind) = decode_key(&mut message).unwrap();
        let value = decode_varint(&mut message).unwrap();
        let bytes = message.split_to(if kind == WireType::Varint { 0 } else { value as usize });
        found.extend((this == tag).then_some((value as i64, bytes)));
    }
    found
}

fn node() -> Vec<u8> {
    let label = |key, value| field(11, [field(1, key), field(2, value)].concat());
    let amount = |tag, name, text| field(tag, [field(1, name), field(2, field(1, text))].concat());
    let metadata = [label("kubernetes.io/hostname", "template-1"), label("rack", "r1")];
    let taint = [field(1, "gpu"), field(2, "true"), field(3, "NoExecute")];
    let status = [amount(1, "cpu", "96"), amount(1, "pods", "110"), amount(2, "cpu", "95")];
    let spec = field(5, taint.concat());
    [field(1, metadata.concat()), field(2, spec), field(3, status.concat())].concat()
}

fn answer(books: &mut Books, method: &str, request: Bytes) -> Result<Vec<u8>, Status> {
    books.requests.push(method.into());
    if let Some((_, code, words)) = books.canned.clone().filter(|it| it.0 == method) {
        return if code == 0 { Ok(words.into_bytes()) } else { Err((code, words)) };
    }
    if method == "Refresh" {
        return Ok(Vec::new());
    }
    let (first, second) = (read(request.clone(), 1), read(request, 2));
    assert_eq!(second.first().unwrap_or(&first[0]).1, "h100");
    match method {
        "NodeGroupTargetSize" => return Ok(number(1, books.size() as u64)),
        "NodeGroupTemplateNodeInfo" => {
            return Ok(field(books.extra.as_u64().unwrap_or(2) as u32, node()));
        }
        "NodeGroupNodes" => {
            let instances = books.machines().filter_map(|(id, state)| {
                let status = match state {
                    State::Running => number(1, 1),
                    State::Deleting => number(1, 3),
                    // As with most providers, an order has no instance until something happens.
                    State::Ordered => {
                        let (code, message) = books.failure?;
                        let class = number(3, if code == "E3" { 99 } else { 1 });
                        let error = [field(1, code), field(2, message), class].concat();
                        [number(1, 2), field(2, error)].concat()
                    }
                };
                Some(field(1, [field(1, format!("metal://vm-{id}")), field(2, status)].concat()))
            });
            return Ok(instances.flatten().collect());
        }
        "NodeGroupIncreaseSize" | "NodeGroupDecreaseTargetSize" => {
            assert_eq!(first[0].0 > 0, method == "NodeGroupIncreaseSize");
            books.resize((books.size() as i64 + first[0].0) as usize);
        }
        "NodeGroupDeleteNodes" => {
            for (_, node) in first {
                books.delete(str::from_utf8(&read(node, 1)[0].1).unwrap());
            }
        }
        _ => panic!("{method}"),
    }
    Ok(Vec::new())
}

windlass_cloud::contract!(mock().await);

#[tokio::test]
async fn an_increase_that_may_still_land_is_not_sent_again() {
    let mock = mock().await;
    let provider = mock.provider().await;
    mock.books().canned = Some(("NodeGroupIncreaseSize", 4, "deadline exceeded".into()));
    for _ in 0..2 {
        std::assert_matches!(provider.grow(&order(0, 2)).await, Err(Error::Uncertain(_)));
    }
    assert_eq!(mock.count("Increase"), 1);

    mock.books().resize(2);
    mock.books().canned = None;
    provider.grow(&order(0, 2)).await.unwrap();
    provider.cancel(1).await.unwrap();
    assert_eq!(mock.size().await, 1);
}

#[tokio::test]
async fn the_template_is_read_from_old_and_new_servers_and_is_optional() {
    let mock = mock().await;
    for tag in [1, 2] {
        mock.books().extra = tag.into();
        let expected = ["rack=r1", "gpu=true:NoExecute", "cpu 95000", "pods 110"];
        assert_eq!(lines(&mock.template().await), expected);
    }
    mock.books().canned = Some(("NodeGroupTemplateNodeInfo", 12, String::new()));
    assert_eq!(mock.provider().await.observe().await.unwrap().template, None);
}

#[tokio::test]
async fn an_error_comes_in_the_words_of_the_server() {
    let mock = mock().await;
    mock.books().canned = Some(("NodeGroupTargetSize", 2, "%22h100%22 not found".into()));
    mock.expect_misconfigured("NodeGroupTargetSize: \"h100\" not found").await;
}

#[tokio::test]
async fn an_oversized_message_is_refused() {
    let mock = mock().await;
    mock.books().canned = Some(("NodeGroupNodes", 0, " ".repeat(65 << 20)));
    assert!(mock.error().await.to_string().contains("more than 64 MiB"));
}

#[tokio::test]
async fn both_sides_prove_who_they_are() {
    let authority = |name| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (ours, key) = (authority("ours"), KeyPair::generate().unwrap());
    let params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let certificate = params.signed_by(&key, &ours).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(ours.der().clone()).unwrap();
    #[allow(deprecated, reason = "it takes the one provider that is built")]
    let config = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let mut mock = serve(Some(Arc::new(config.unwrap()).into())).await;

    mock.set("WINDLASS_GRPC_ENDPOINT", mock.url.replace("http", "https"));
    mock.expect_misconfigured("WINDLASS_GRPC_TLS_DIR must be set").await;
    mock.set("WINDLASS_GRPC_TLS_DIR", mock.folder.path().display().to_string());
    mock.expect_misconfigured("ca.crt").await;
    mock.write("ca.crt", &ours.pem());
    std::assert_matches!(mock.error().await, Error::Uncertain(_));
    mock.write("tls.crt", &certificate.pem());
    mock.write("tls.key", &key.serialize_pem());
    mock.provider().await.observe().await.unwrap();
    mock.write("ca.crt", &authority("theirs").pem());
    assert!(mock.error().await.to_string().contains("invalid peer certificate"));
}
