//! Turns other systems' queues and autoscalers into ours, and Kubernetes 1.36's groups into 1.37's.

pub mod adapter;
pub mod hpa;
mod kai;
mod kueue;
mod native;
mod volcano;
pub mod vpa;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::crd::API_VERSION;
use crate::crd::queue::QueueSpec;
use crate::manifest::{Document, Error};
use crate::wire::{Header, Meta};

/// A kind that is read, in any of its versions. The preferred one comes first.
pub struct Source {
    pub group: &'static str,
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub plural: &'static str,
}

pub static SOURCES: [&Source; 12] = [
    &kueue::CLUSTER_QUEUE,
    &kueue::COHORT,
    &kueue::LOCAL_QUEUE,
    &kueue::FLAVOR,
    &kueue::PRIORITY_CLASS,
    &kueue::NAMESPACE,
    &volcano::QUEUE,
    &kai::QUEUE,
    &native::WORKLOAD,
    &native::POD_GROUP,
    &hpa::HPA,
    &vpa::VPA,
];

#[derive(Default)]
pub struct Imported {
    pub objects: Vec<Value>,
    /// What was not carried over, or had to change.
    pub losses: Vec<String>,
    /// Which of the peers' components must stay, and what to do next.
    pub advice: Vec<&'static str>,
    /// What could be done better than it was.
    pub proposals: Vec<String>,
    /// How many objects there were of each kind that is not read.
    pub skipped: BTreeMap<String, usize>,
    queues: BTreeMap<String, (String, QueueSpec)>,
}

/// `namespace` is for the objects that name none.
pub fn import(documents: &[Document], namespace: &str) -> Result<Imported, Error> {
    let input = Input { documents, namespace };
    let mut imported = Imported::default();
    let is_read = |it: &Document| {
        SOURCES.iter().any(|source| source.describes(it)) || !adapter::configurations(it).is_empty()
    };
    for other in documents.iter().filter(|it| !is_read(it)) {
        let Document { api_version, kind, .. } = other;
        // Without a flavor or a parent, the other queues would come out wrong.
        let word = kind.trim_matches(|c: char| !c.is_alphanumeric());
        let is_meant = |it: &&&Source| it.name.eq_ignore_ascii_case(word) && it.has(api_version);
        if let Some(Source { name, .. }) = SOURCES.iter().find(is_meant) {
            return Err(other.error(format!("cannot read {api_version} {kind}; use {name}")));
        }
        *imported.skipped.entry(format!("{api_version} {kind}")).or_default() += 1;
    }
    kueue::convert(&input, &mut imported)?;
    volcano::convert(&input, &mut imported)?;
    kai::convert(&input, &mut imported)?;
    let queues = std::mem::take(&mut imported.queues);
    for (name, (origin, spec)) in &queues {
        if let Some(parent) = spec.parent.as_ref().filter(|it| !queues.contains_key(*it)) {
            imported.lose(origin, format!("its parent {parent} is not in the input"));
        }
        if let Err(problem) = spec.terms() {
            imported.lose(origin, format!("the Queue needs mending: {problem}"));
        }
        let metadata = json!({"name": name});
        let queue =
            json!({"apiVersion": API_VERSION, "kind": "Queue", "metadata": metadata, "spec": spec});
        imported.objects.push(queue);
    }
    native::convert(&input, &mut imported)?;
    hpa::convert(&input, &mut imported)?;
    vpa::convert(&input, &mut imported)?;
    Ok(imported)
}

struct Input<'a> {
    documents: &'a [Document],
    namespace: &'a str,
}

/// One object of the input.
struct Found<'a, T> {
    document: &'a Document,
    metadata: Meta,
    /// Its kind and name, for messages.
    origin: String,
    object: T,
}

impl<'a> Input<'a> {
    /// By name. An object that is repeated counts once.
    fn all<T: DeserializeOwned + PartialEq>(
        &self,
        source: &Source,
    ) -> Result<Vec<Found<'a, T>>, Error> {
        let mut found = BTreeMap::new();
        for document in self.documents.iter().filter(|it| source.describes(it)) {
            let Header { mut metadata } = document.decode()?;
            if metadata.name.is_empty() {
                return Err(document.error(format!("the {} has no metadata.name", source.name)));
            }
            metadata.namespace = match (source.is_namespaced(), &*metadata.namespace) {
                (false, _) => "".into(),
                (true, "") => self.namespace.into(),
                (true, given) => given.into(),
            };
            let (key, object) = (metadata.key(), document.decode()?);
            let origin = format!("{} {key}", source.name);
            match found.entry(key) {
                Entry::Vacant(place) => {
                    place.insert(Found { document, metadata, origin, object });
                }
                Entry::Occupied(first) if first.get().object == object => {}
                Entry::Occupied(first) => {
                    let Document { file, line, .. } = first.get().document;
                    return Err(
                        document.error(format!("{origin} differs from the one at {file}:{line}"))
                    );
                }
            }
        }
        Ok(found.into_values().collect())
    }
}

impl Source {
    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }

    pub(crate) fn describes(&self, document: &Document) -> bool {
        document.kind == self.name && self.has(&document.api_version)
    }

    fn has(&self, api_version: &str) -> bool {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        group == self.group && self.versions.contains(&version)
    }

    fn is_namespaced(&self) -> bool {
        matches!(
            self.name,
            "HorizontalPodAutoscaler"
                | "VerticalPodAutoscaler"
                | "LocalQueue"
                | "Workload"
                | "PodGroup"
        )
    }
}

impl Imported {
    fn add_queue(
        &mut self,
        name: &str,
        origin: &str,
        document: &Document,
        spec: QueueSpec,
    ) -> Result<(), Error> {
        match self.queues.insert(name.into(), (origin.into(), spec)) {
            None => Ok(()),
            Some(_) => Err(document.error(format!(
                "two queues would be named {name}; import one system's objects at a time"
            ))),
        }
    }

    fn lose(&mut self, origin: &str, what: impl Display) {
        self.losses.push(format!("{origin}: {what}"));
    }

    /// Names every field that we did not read, so that none is dropped in silence.
    fn lose_fields(&mut self, origin: &str, path: &str, rest: &Rest) {
        for (field, _) in rest.iter().filter(|(_, value)| !is_blank(value)) {
            self.lose(origin, format!("{path}.{field} has no counterpart"));
        }
    }
}

/// The fields of a mapping that its type does not name.
type Rest = BTreeMap<String, Value>;

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "",
    }
}

const NO_STRICT_ORDER: &str =
    "strict FIFO order has no counterpart; room is held for the first gang, and others backfill";

fn unless_empty<T>(items: T) -> Option<T>
where
    for<'a> &'a T: IntoIterator,
{
    let is_empty = (&items).into_iter().next().is_none();
    (!is_empty).then_some(items)
}
