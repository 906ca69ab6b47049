//! Which of the kinds that we know this server has, and in which version.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use windlass_api::{KINDS, KindInfo};
use windlass_core::object::Kind;

use crate::Error;
use crate::resource::Resource;
use crate::server::{Failure, Server};

const REDISCOVERY_PERIOD: Duration = Duration::from_secs(5);
/// One list of API groups answers everyone who asks in the same round.
const GROUPS_LIFETIME: Duration = Duration::from_secs(1);

pub(crate) struct Discovery {
    server: Server,
    started: Instant,
    groups: tokio::sync::Mutex<Option<(Instant, APIGroupList)>>,
}

impl Discovery {
    pub fn new(server: &Server) -> Self {
        Self { server: server.clone(), started: Instant::now(), groups: Default::default() }
    }

    /// When to look again for an absent kind. All are in step, so a round is usually one request.
    pub fn rounds(&self) -> Interval {
        let mut rounds = interval_at(self.started + REDISCOVERY_PERIOD, REDISCOVERY_PERIOD);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Skip);
        rounds
    }

    /// The kind in the best version that the server has, if it has any.
    pub async fn find(&self, info: &KindInfo) -> Result<Option<Resource>, Failure> {
        let KindInfo { group, versions, plural, .. } = *info;
        match info.optional {
            true => self.first_served(group, versions, plural).await,
            false => Ok(versions.first().map(|version| Resource { group, version, plural })),
        }
    }

    pub async fn first_served(
        &self,
        group: &'static str,
        versions: &[&'static str],
        plural: &'static str,
    ) -> Result<Option<Resource>, Failure> {
        for version in versions {
            let resource = Resource { group, version, plural };
            if self.serves(resource).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    pub async fn serves(&self, resource: Resource) -> Result<bool, Failure> {
        Ok(self.has_version(resource).await? && self.has(resource).await?)
    }

    async fn has_version(&self, resource: Resource) -> Result<bool, Failure> {
        let mut cached = self.groups.lock().await;
        let (_, list) = match &mut *cached {
            Some(fresh) if fresh.0.elapsed() < GROUPS_LIFETIME => fresh,
            stale => {
                let list = self.server.get("/apis").await?;
                stale.insert((Instant::now(), list))
            }
        };
        let group = list.groups.iter().find(|group| group.name == resource.group);
        Ok(group.is_some_and(|it| it.versions.iter().any(|it| it.version == resource.version)))
    }

    async fn has(&self, resource: Resource) -> Result<bool, Failure> {
        let list = self.server.find::<APIResourceList>(&resource.api_path()).await?;
        Ok(list.is_some_and(|list| list.resources.iter().any(|it| it.name == resource.plural)))
    }
}

/// For the start of a command. A kind whose discovery is forbidden is left out: what may be done
/// with the others makes the better message.
pub(crate) async fn discover_all(
    server: &Server,
) -> Result<Vec<(&'static KindInfo, Resource)>, Error> {
    let discovery = &Discovery::new(server);
    let found = try_join_all(KINDS.iter().map(|info| async move {
        match discovery.find(info).await {
            Ok(resource) => Ok(resource.map(|resource| (info, resource))),
            Err(failure) if failure.code() == Some(403) => Ok(None),
            Err(failure) => Err(server.fatal("discover the API", failure)),
        }
    }));
    Ok(found.await?.into_iter().flatten().collect())
}

/// What the watches have found, for the actions that address those kinds.
#[derive(Default)]
pub(crate) struct Served(Mutex<HashMap<Kind, Option<Resource>>>);

impl Served {
    pub fn get(&self, kind: Kind) -> Option<Resource> {
        *self.lock().get(&kind)?
    }

    /// Returns what was known before.
    pub fn set(&self, kind: Kind, resource: Option<Resource>) -> Option<Resource> {
        self.lock().insert(kind, resource).flatten()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Kind, Option<Resource>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
