//! The objects under check, as they were written.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;
use windlass_api::KINDS;
use windlass_api::crd::scaler::{self, hpa};
use windlass_api::manifest::Document;
use windlass_api::wire::Header;
use windlass_core::object::{Key, Pod};

pub struct Subject<'a> {
    pub document: &'a Document,
    pub key: Key,
    /// Its place in the input.
    pub position: usize,
}

impl Subject<'_> {
    pub fn kind(&self) -> &str {
        &self.document.kind
    }

    pub fn value(&self) -> Value {
        self.document.decode().unwrap_or_default()
    }

    pub fn is_scaler(&self) -> bool {
        self.kind() == scaler::KIND || hpa::describes(self.document)
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind())?;
        if self.key.name.is_empty() { Ok(()) } else { write!(f, " {}", self.key) }
    }
}

pub struct Catalog<'a> {
    pub subjects: Vec<Subject<'a>>,
    index: HashMap<(&'a str, Key), usize>,
}

impl<'a> Catalog<'a> {
    /// `namespace` is for objects that name none.
    pub fn new(documents: &'a [Document], namespace: &str) -> Self {
        let subject = |(position, document): (usize, &'a Document)| {
            // Other projects' kinds may have any metadata.
            let mut key = document.decode::<Header>().unwrap_or_default().metadata.key();
            if KINDS.iter().any(|info| info.name == document.kind && !info.namespaced) {
                key = Key::global(key.name);
            } else if key.namespace.is_empty() {
                key.namespace = namespace.into();
            }
            Subject { document, key, position }
        };
        let subjects: Vec<_> = documents.iter().enumerate().map(subject).collect();
        let index = subjects.iter().map(|it| ((&*it.document.kind, it.key.clone()), it.position));
        Self { index: index.collect(), subjects }
    }

    pub fn find(&self, kind: &str, key: &Key) -> Option<&Subject<'a>> {
        // Shortens the lifetime of the keys to that of `kind`.
        let index: &HashMap<(&str, Key), usize> = &self.index;
        index.get(&(kind, key.clone())).map(|position| &self.subjects[*position])
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Subject<'a>> {
        self.subjects.iter().filter(move |subject| subject.kind() == kind)
    }

    pub fn has(&self, kind: &str) -> bool {
        self.of_kind(kind).next().is_some()
    }

    pub fn owner_of(&self, pod: &Pod) -> Option<&Subject<'a>> {
        let (kind, name) = pod.owner.as_ref()?.workload.split_once('/')?;
        self.find(kind, &Key::new(pod.key.namespace.clone(), name))
    }
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// A container's command and arguments.
pub fn words(container: &Value) -> impl Iterator<Item = &str> {
    let parts = items(&container["command"]).chain(items(&container["args"]));
    parts.filter_map(Value::as_str).flat_map(str::split_whitespace)
}
