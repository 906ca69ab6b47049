use futures::future::join_all;
use serde_json::Value;
use tracing::warn;
use windlass_api::manifest::Document;
use windlass_api::{Translator, import, snapshot};
use windlass_core::object::{Kind, Object};

use crate::discovery::discover_all;
use crate::list::Source;
use crate::permissions::doing_without;
use crate::resource::Resource;
use crate::server::{Failure, Items, Server};
use crate::snapshot::list_all;
use crate::{Connection, Error, Permission};

/// Lists every kind that the engine knows, once. Writes nothing.
pub async fn read_cluster(
    connection: &Connection,
    translator: &Translator,
) -> Result<Vec<Object>, Error> {
    let server = &connection.open().await?;
    let kinds = discover_all(server).await?;
    let sources = kinds.iter().map(|&(info, resource)| Source {
        server: server.clone(),
        translator: translator.clone(),
        info,
        resource,
    });
    let lists = join_all(sources.map(read_all)).await;
    let mut firsts = lists.iter().flatten().filter_map(|list| list.first());
    let has_node_groups = firsts.any(|object| matches!(object, Object::NodeGroup(_)));
    let (mut objects, mut missing) = (Vec::new(), Vec::new());
    for (&(info, resource), list) in kinds.iter().zip(lists) {
        match list {
            Ok(list) => objects.extend(list),
            Err(failure) => match failure.code() {
                // They only matter to node groups.
                Some(403) if info.kind == Kind::DaemonSet && !has_node_groups => {}
                Some(403) if info.is_dispensable() => warn!("{}", doing_without(info)),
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

async fn read_all(source: Source) -> Result<Vec<Object>, Failure> {
    if source.info.kind == Kind::NodeGroup {
        return crate::nodes::read_groups(&source.server).await;
    }
    source.list().await?.all().await
}

/// Lists those of the kinds that the server has, as they are.
pub async fn read_sources(
    connection: &Connection,
    sources: &[&'static import::Source],
) -> Result<Vec<Document>, Error> {
    let server = connection.open().await?;
    let optional = |it: &&import::Source| {
        snapshot::Source::optional(it.group, it.versions, it.name, it.plural)
    };
    let url = server.url.clone();
    let keep = move |source: &snapshot::Source, version: &str, object: Value| {
        let api_version = source.api_version(version);
        Some(Document::served(&url, &api_version, source.name, &object.to_string()))
    };
    let kinds: Vec<_> = sources.iter().map(optional).collect();
    let (mut documents, mut missing) = list_all(&server, &kinds, keep).await?;
    // The queues are still worth having.
    let autoscalers = [import::hpa::HPA.plural, import::vpa::VPA.plural];
    for kind in missing.extract_if(.., |kind| autoscalers.iter().any(|it| kind.starts_with(it))) {
        warn!("not allowed to list {kind}, so they are left out");
    }
    if documents.iter().any(|it| it.kind == import::hpa::HPA.name) {
        match read_adapter_rules(&server).await {
            Ok(rules) => documents.extend(rules),
            Err(failure) => warn!("cannot look for prometheus-adapter's rules: {failure}"),
        }
    }
    match missing.is_empty() {
        true => Ok(documents),
        false => {
            let (url, task) = (server.url.to_string(), format!("list {}", missing.join(", ")));
            Err(Error::Failed { url, task, cause: "forbidden".into() })
        }
    }
}

/// They are in a ConfigMap beside the Service that provides a metrics API.
pub(crate) async fn read_adapter_rules(server: &Server) -> Result<Vec<Document>, Failure> {
    let mut namespaces = std::collections::BTreeSet::new();
    let services = Resource::v1("apiregistration.k8s.io", "apiservices").collection_path("");
    for service in server.get::<Items<Value>>(&services).await?.items.unwrap_or_default() {
        let spec = &service["spec"];
        if spec["group"] == "custom.metrics.k8s.io" || spec["group"] == "external.metrics.k8s.io" {
            namespaces.extend(spec["service"]["namespace"].as_str().map(str::to_owned));
        }
    }
    let mut rules = Vec::new();
    for namespace in namespaces {
        let path = Resource::v1("", "configmaps").collection_path(&namespace);
        let maps = server.get::<Items<Value>>(&path).await?.items.into_iter().flatten();
        let maps = maps.map(|it| Document::served(&server.url, "v1", "ConfigMap", &it.to_string()));
        rules.extend(maps.filter(|it| !import::adapter::configurations(it).is_empty()));
    }
    Ok(rules)
}
