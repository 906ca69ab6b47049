//! Finds the resource of a kind that a scaler names. Like the HPA, it ignores the version given.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use tokio::time::Instant;
use windlass_api::crd::scaler::ObjectReference;

use super::lock;
use crate::server::{Failure, Server};

/// A resource that moves to another version is found again after this long.
const LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Found {
    /// As in `/apis/apps/v1`.
    pub api_path: String,
    pub plural: String,
    /// As in `deployments.apps`.
    pub full_name: String,
}

type Cached = (Instant, Arc<Found>);

#[derive(Default)]
pub(super) struct Kinds(Mutex<HashMap<(String, String), Cached>>);

impl Kinds {
    pub async fn find(
        &self,
        server: &Server,
        object: &ObjectReference,
    ) -> Result<Arc<Found>, String> {
        let key = (object.group().to_owned(), object.kind.clone());
        if let Some((_, found)) = lock(&self.0).get(&key).filter(|it| it.0.elapsed() < LIFETIME) {
            return Ok(found.clone());
        }
        let found = discover(server, &key.0, &key.1).await.map_err(|it| it.to_string())?;
        let unknown = || format!("the cluster has no kind {:?} in API group {:?}", key.1, key.0);
        let found = Arc::new(found.ok_or_else(unknown)?);
        lock(&self.0).insert(key, (Instant::now(), found.clone()));
        Ok(found)
    }
}

async fn discover(server: &Server, group: &str, kind: &str) -> Result<Option<Found>, Failure> {
    for api_path in api_paths(server, group).await? {
        let list: APIResourceList = server.get(&api_path).await?;
        let mut resources = list.resources.into_iter();
        if let Some(resource) = resources.find(|it| it.kind == kind && !it.name.contains('/')) {
            let full_name = format!("{}.{group}", resource.name).trim_end_matches('.').into();
            return Ok(Some(Found { api_path, plural: resource.name, full_name }));
        }
    }
    Ok(None)
}

/// The preferred version first.
async fn api_paths(server: &Server, group: &str) -> Result<Vec<String>, Failure> {
    if group.is_empty() {
        return Ok(vec!["/api/v1".into()]);
    }
    let group = server.find::<APIGroup>(&format!("/apis/{group}")).await?.unwrap_or_default();
    Ok(group.versions.iter().map(|it| format!("/apis/{}", it.group_version)).collect())
}
