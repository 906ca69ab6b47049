//! What `windlass run` serves over HTTP.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Windlass, until};

pub struct Site(pub SocketAddr);

impl Windlass {
    /// `what` is as in the log: "the page" or "probes and metrics".
    pub async fn site(&self, what: &str) -> Result<Site> {
        let announcement = format!("serving {what} on http://");
        self.wait_for_log(&announcement).await?;
        let log = self.log();
        let (_, rest) = log.split_once(&announcement).context("the log has shrunk")?;
        Ok(Site(rest.split(['\n', '"']).next().unwrap_or_default().parse()?))
    }
}

impl Site {
    /// The status and the body. `request` is such as `GET /`.
    pub async fn ask(&self, request: &str, host: &str) -> Result<(u16, String)> {
        let mut stream = TcpStream::connect(self.0).await?;
        stream.write_all(format!("{request} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await?;
        let (head, body) = reply.split_once("\r\n\r\n").context("no HTTP reply")?;
        Ok((head.split(' ').nth(1).unwrap_or_default().parse()?, body.into()))
    }

    pub async fn get(&self, path: &str) -> Result<(u16, String)> {
        self.ask(&format!("GET {path}"), &self.0.to_string()).await
    }

    /// The body, once it has each of the texts.
    pub async fn wait_for(&self, path: &str, texts: &[&str]) -> Result<String> {
        let mut body = String::new();
        let what = format!("{path} has {texts:?}");
        let found = until(&what, async || {
            body = self.get(path).await?.1;
            Ok(texts.iter().all(|text| body.contains(text)).then_some(()))
        });
        found.await.with_context(|| body.clone())?;
        Ok(body)
    }
}
