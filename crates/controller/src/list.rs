//! A consistent, paged read of one kind.

use std::panic::resume_unwind;
use std::time::Duration;

use kube::api::ListParams;
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde_json::value::RawValue;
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

pub(crate) struct Page<T = Box<RawValue>> {
    pub objects: Vec<T>,
    /// Asks for the next page, unless this is the last.
    pub next: Option<String>,
    /// Where a watch goes on from.
    pub version: String,
}

/// Items stay text, so that a bad one spoils no other.
#[derive(Deserialize)]
struct List<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Source {
    pub fn request(&self) -> Request {
        Request::new(self.resource.collection_path(""))
    }

    pub async fn page(&self, continue_token: Option<String>) -> Result<Page, Failure> {
        let path = self.resource.collection_path("");
        raw_page(&self.server, &path, continue_token, |item| Some(item.to_owned())).await
    }

    /// A long list is decoded on another thread, so that the server can work on the next page
    /// meanwhile. For a short one that is not worth the thread's own heap.
    pub async fn decode_page(&self, number: usize, items: Vec<Box<RawValue>>) -> Vec<Object> {
        let source = self.clone();
        let decode = move || items.iter().filter_map(|item| source.decode(item).0).collect();
        if number < SHORT_LIST_PAGES {
            return decode();
        }
        spawn_blocking(decode).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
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

/// Names no `resourceVersion`, so that no lagging cache can answer.
async fn raw_page<T>(
    server: &Server,
    path: &str,
    continue_token: Option<String>,
    decode: impl Fn(&RawValue) -> Option<T>,
) -> Result<Page<T>, Failure> {
    let params = ListParams { limit: Some(PAGE_SIZE), continue_token, ..Default::default() };
    let body = server.fetch(Request::new(path).list(&params), PAGE_TIMEOUT).await?;
    let List { metadata, items } = serde_json::from_slice(&body)?;
    Ok(Page {
        objects: items.into_iter().flatten().filter_map(decode).collect(),
        next: metadata.continue_.filter(|token| !token.is_empty()),
        version: metadata.resource_version.unwrap_or_default(),
    })
}

/// All objects of a kind, in every namespace.
pub(crate) async fn every_page<T>(
    server: &Server,
    resource: Resource,
    decode: impl Fn(&RawValue) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    every_page_in(server, resource, "", decode).await
}

pub(crate) async fn every_page_in<T>(
    server: &Server,
    resource: Resource,
    namespace: &str,
    decode: impl Fn(&RawValue) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    let (path, mut all, mut next) = (resource.collection_path(namespace), Vec::new(), None);
    loop {
        let page = raw_page(server, &path, next, &decode).await?;
        all.extend(page.objects);
        next = page.next;
        if next.is_none() {
            return Ok(all);
        }
    }
}
