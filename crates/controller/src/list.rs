//! A consistent, paged read of one kind.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use kube::api::ListParams;
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::join;
use tokio::task::spawn_blocking;
use windlass_api::{KindInfo, Translator};
use windlass_core::object::{Name, Object};

use crate::resource::Resource;
use crate::server::{Failure, Server};

const PAGE_SIZE: u32 = 500;
const SHORT_LIST_PAGES: usize = 40;
/// The API server's own limit.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// One kind on one server.
#[derive(Clone)]
pub(crate) struct Source {
    pub server: Server,
    pub translator: Translator,
    pub info: &'static KindInfo,
    pub resource: Resource,
}

impl Source {
    pub fn request(&self) -> Request {
        Request::new(self.resource.collection_path(""))
    }

    pub async fn list(&self) -> Result<Listing<Object>, Failure> {
        let source = self.clone();
        Listing::open(&self.server, self.resource, "", move |item| source.decode(item).0).await
    }

    /// The object, unless it is malformed, and its `resourceVersion`, if that much can be read.
    pub fn decode(&self, json: &RawValue) -> (Option<Object>, Name) {
        match self.info.decode(json.get(), &self.translator) {
            Ok(decoded) => (Some(decoded.object), decoded.version),
            Err(malformed) => {
                let topic = format!("ignoring one of the {}", self.resource);
                self.server.trouble.warn(topic, &malformed);
                (None, malformed.version)
            }
        }
    }
}

/// What is kept of an item, if anything.
type Decode<T> = dyn Fn(&RawValue) -> Option<T> + Send + Sync;

/// Items stay text, so that a bad one spoils no other.
#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

pub(crate) struct Listing<T> {
    server: Server,
    request: Request,
    decode: Arc<Decode<T>>,
    ahead: Option<Page>,
    pages: usize,
    /// Where a watch goes on from.
    pub version: String,
}

impl<T: Send + 'static> Listing<T> {
    /// Reads the first page. An empty namespace means all.
    async fn open(
        server: &Server,
        resource: Resource,
        namespace: &str,
        decode: impl Fn(&RawValue) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let request = Request::new(resource.collection_path(namespace));
        let mut first = fetch(server, &request, None).await?;
        let version = first.metadata.resource_version.take().unwrap_or_default();
        let (server, decode) = (server.clone(), Arc::new(decode));
        Ok(Self { server, request, decode, ahead: Some(first), pages: 0, version })
    }

    /// A long list is decoded on another thread, so that the server can work on the next page
    /// meanwhile. For a short one that is not worth the thread's own heap.
    pub async fn next_page(&mut self) -> Result<Option<Vec<T>>, Failure> {
        let Some(Page { metadata, items }) = self.ahead.take() else { return Ok(None) };
        self.pages += 1;
        let (decode, is_short) = (self.decode.clone(), self.pages <= SHORT_LIST_PAGES);
        let decode = move || items.into_iter().flatten().filter_map(|it| decode(&it)).collect();
        let decoded = async {
            match is_short {
                true => decode(),
                false => {
                    spawn_blocking(decode).await.unwrap_or_else(|it| resume_unwind(it.into_panic()))
                }
            }
        };
        let token = metadata.continue_.filter(|token| !token.is_empty());
        let next = token.map(|token| fetch(&self.server, &self.request, Some(token)));
        let (objects, next) = join!(decoded, OptionFuture::from(next));
        self.ahead = next.transpose()?;
        Ok(Some(objects))
    }

    pub async fn all(mut self) -> Result<Vec<T>, Failure> {
        let mut all = Vec::new();
        while let Some(objects) = self.next_page().await? {
            all.extend(objects);
        }
        Ok(all)
    }
}

/// Names no `resourceVersion`, so that no lagging cache can answer.
async fn fetch(
    server: &Server,
    request: &Request,
    continue_token: Option<String>,
) -> Result<Page, Failure> {
    let params = ListParams { limit: Some(PAGE_SIZE), continue_token, ..Default::default() };
    Ok(serde_json::from_slice(&server.fetch(request.list(&params), PAGE_TIMEOUT).await?)?)
}

/// All objects of a kind in a namespace, or in all of them if it is empty.
pub(crate) async fn every_page<T: Send + 'static>(
    server: &Server,
    resource: Resource,
    namespace: &str,
    decode: impl Fn(&RawValue) -> Option<T> + Send + Sync + 'static,
) -> Result<Vec<T>, Failure> {
    Listing::open(server, resource, namespace, decode).await?.all().await
}
