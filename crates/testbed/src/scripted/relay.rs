//! Passes requests on to a real API server.

use std::sync::Arc;

use anyhow::Result;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::header::HOST;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::Client;
use kube::client::Body;
use serde_json::json;

use super::store::Refusal;
use super::{Request, Response, Shared, json_response};

impl Shared {
    pub(super) async fn relay(
        self: &Arc<Self>,
        upstream: &Client,
        mut raw: http::Request<Bytes>,
        request: Request,
    ) -> Result<Response> {
        raw.headers_mut().remove(HOST);
        let (head, body) = upstream.send(raw.map(Body::from)).await?.into_parts();
        if request.is_write() {
            self.script().relayed.push((request.clone(), head.status.as_u16()));
        }
        if request.verb != "watch" || !head.status.is_success() {
            let body = Full::from(body.collect_bytes().await?).boxed_unsync();
            return Ok(json_response(head.status.as_u16(), body));
        }
        let bytes = body.into_data_stream().map_err(std::io::Error::other);
        let lines = Box::pin(bytes).into_async_read().lines();
        let state = (self.changed.subscribe(), self.clone(), request, lines);
        let frames = stream::unfold(state, |(mut expiry, shared, request, mut lines)| async move {
            let line = tokio::select! {
                line = lines.next() => line?.ok()?,
                _ = expiry.changed() => {
                    let status = Refusal::new(410, "expired by the script").status();
                    json!({"type": "ERROR", "object": status}).to_string()
                }
            };
            shared.wait_for_release(&request).await;
            Some((Ok(Frame::data(Bytes::from(line + "\n"))), (expiry, shared, request, lines)))
        });
        Ok(json_response(200, StreamBody::new(frames).boxed_unsync()))
    }
}
