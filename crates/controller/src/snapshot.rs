use serde_json::value::{RawValue, to_raw_value};
use tracing::warn;
use windlass_api::snapshot::{Source, sources};

use crate::discovery::Discovery;
use crate::list::raw_page;
use crate::resource::Resource;
use crate::server::{Failure, Server};
use crate::{Connection, Error, Permission};

/// Lists every kind that manifests may hold, redacted. As text they take a tenth of the memory.
pub async fn read_snapshot(connection: &Connection) -> Result<Vec<Box<RawValue>>, Error> {
    let server = &connection.open().await?;
    let discovery = Discovery::new(server);
    let (mut objects, mut missing) = (Vec::new(), Vec::new());
    for source @ Source { group, plural, .. } in &sources() {
        for version in source.versions {
            let resource = Resource { group, version, plural };
            let read = match group.is_empty() {
                true => Ok(true),
                false => discovery.serves(resource).await,
            };
            let read = match read {
                Ok(false) => continue,
                Ok(true) => read_all(server, source, resource, &mut objects).await,
                Err(failure) => Err(failure),
            };
            match read {
                Err(failure) if failure.code() != Some(403) => {
                    return Err(server.fatal(format!("list {resource}"), failure));
                }
                Err(_) if source.is_required => missing.push(Permission::new("list", resource)),
                Err(_) => warn!("not allowed to list {resource}, so the snapshot has none"),
                Ok(()) => {}
            }
            break;
        }
    }
    match missing.is_empty() {
        true => Ok(objects),
        false => Err(Error::Forbidden { url: server.url.to_string(), missing }),
    }
}

async fn read_all(
    server: &Server,
    source: &Source,
    resource: Resource,
    objects: &mut Vec<Box<RawValue>>,
) -> Result<(), Failure> {
    let redact = |item: &RawValue| {
        let object = serde_json::from_str(item.get()).ok()?;
        let redacted = source.redact(resource.version, &object).inspect_err(|cause| {
            warn!("leaving out {} {}: {cause}", source.name, object["metadata"]["name"]);
        });
        to_raw_value(&redacted.ok()??).ok()
    };
    let mut next = None;
    loop {
        let mut page = raw_page(server, &resource.collection_path(""), next, redact).await?;
        objects.append(&mut page.objects);
        next = page.next;
        if next.is_none() {
            return Ok(());
        }
    }
}
