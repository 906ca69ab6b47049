use futures::future::join_all;
use windlass_api::Translator;
use windlass_core::object::Object;

use crate::discovery::discover_all;
use crate::list::Source;
use crate::server::Failure;
use crate::{Connection, Error, Permission};

/// Lists every kind that the engine knows, once. Writes nothing.
pub async fn read_cluster(
    connection: &Connection,
    translator: &Translator,
) -> Result<Vec<Object>, Error> {
    let server = &connection.open().await?;
    let kinds = discover_all(server).await?;
    let sources =
        kinds.iter().map(|&(info, resource)| Source { server, translator, info, resource });
    let lists = join_all(sources.map(read_all)).await;
    let (mut objects, mut missing) = (Vec::new(), Vec::new());
    for (&(info, resource), list) in kinds.iter().zip(lists) {
        match list {
            Ok(list) => objects.extend(list),
            Err(failure) => match failure.code() {
                Some(403) => missing.push(Permission::new("list", resource)),
                Some(404) if info.optional => {}
                _ => return Err(server.fatal(format!("list {resource}"), failure)),
            },
        }
    }
    match missing.is_empty() {
        true => Ok(objects),
        false => Err(Error::Forbidden { url: server.url.to_string(), missing }),
    }
}

async fn read_all(source: Source<'_>) -> Result<Vec<Object>, Failure> {
    let mut page = source.page(None).await?;
    let mut objects = page.objects;
    while page.next.is_some() {
        page = source.page(page.next).await?;
        objects.append(&mut page.objects);
    }
    Ok(objects)
}
