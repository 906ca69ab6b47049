//! Which of the kinds that we know this server has, and in which version.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use futures::future::try_join_all;
use serde::Deserialize;
use windlass_api::{KINDS, KindInfo};
use windlass_core::object::Kind;

use crate::Error;
use crate::resource::Resource;
use crate::server::{Failure, Server};

#[derive(Deserialize)]
struct ResourceList {
    #[serde(default)]
    resources: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// The kind in the best version that the server has, if it has any.
pub(crate) async fn discover(
    server: &Server,
    info: &KindInfo,
) -> Result<Option<Resource>, Failure> {
    for version in info.versions {
        let resource = Resource { group: info.group, version, plural: info.plural };
        if !info.optional {
            return Ok(Some(resource));
        }
        let list = server.find::<ResourceList>(&resource.api_path()).await?;
        if list.is_some_and(|list| list.resources.iter().any(|it| it.name == info.plural)) {
            return Ok(Some(resource));
        }
    }
    Ok(None)
}

/// For the start of a command. A kind whose discovery is forbidden is left out: what may be done
/// with the others makes the better message.
pub(crate) async fn discover_all(
    server: &Server,
) -> Result<Vec<(&'static KindInfo, Resource)>, Error> {
    let found = try_join_all(KINDS.iter().map(|info| async move {
        match discover(server, info).await {
            Ok(resource) => Ok(resource.map(|resource| (info, resource))),
            Err(failure) if failure.code() == Some(403) => Ok(None),
            Err(failure) => Err(server.fatal(format!("look for {}", info.group), failure)),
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
