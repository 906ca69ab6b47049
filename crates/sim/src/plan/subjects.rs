//! Finds the pod, gang or workload that a user means by a name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use windlass_core::object::{Key, Name};

pub(super) const POD: &str = "Pod";
pub(super) const GANG: &str = "Gang";
const MOST_SUGGESTIONS: usize = 5;
const SHORT_NAMES: [(&str, &str); 6] = [
    ("po", "pod"),
    ("pg", "podgroup"),
    ("deploy", "deployment"),
    ("rs", "replicaset"),
    ("sts", "statefulset"),
    ("ds", "daemonset"),
];

/// `NAME`, `KIND/NAME`, `NAMESPACE/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub text: &'a str,
    /// Without one, `default` comes first and then any other.
    pub namespace: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("there is no {what} named {text:?}{}", listed("; the nearest are ", .nearest))]
    Unknown { what: &'static str, text: String, nearest: Vec<String> },
    #[error("{text:?} is in several namespaces{}", listed("; choose with -n, or name one of ", .matches))]
    Ambiguous { text: String, matches: Vec<String> },
}

fn listed(lead: &str, names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!("{lead}{}", names.join(", ")) }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    pub key: Key,
    pub kind: Name,
}

impl Subject {
    fn is_of_kind(&self, written: &str) -> bool {
        // As in `jobs.batch`, and `Volcano PodGroup`.
        let written = written.split('.').next().unwrap_or_default().to_lowercase();
        let kind = self.kind.rsplit(' ').next().unwrap_or_default().to_lowercase();
        written == kind
            || written.strip_suffix('s') == Some(&kind)
            || SHORT_NAMES.contains(&(&written, &kind))
    }
}

/// As it can be written in a query.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.rsplit(' ').next().unwrap_or_default().to_lowercase();
        write!(f, "{}", format!("{kind}/{}", self.key).escape_debug())
    }
}

/// Each with its pods.
#[derive(Default)]
pub(super) struct Subjects(BTreeMap<Subject, BTreeSet<Key>>);

impl Subjects {
    pub fn add(&mut self, kind: &str, key: Key, pod: Option<&Key>) {
        self.0.entry(Subject { key, kind: kind.into() }).or_default().extend(pod.cloned());
    }

    /// Of namesakes, a pod comes first and then a gang. `what` says what was looked among.
    pub fn find(
        &self,
        Query { text, namespace }: Query,
        what: &'static str,
    ) -> Result<(&Subject, &BTreeSet<Key>), NotFound> {
        let mut parts = text.rsplitn(3, '/');
        let name = parts.next().unwrap_or_default();
        let readings = match (parts.next(), parts.next()) {
            (Some(word), None) => vec![(Some(word), namespace), (None, Some(word))],
            (Some(namespace), kind) => vec![(kind, Some(namespace))],
            (None, _) => vec![(None, namespace)],
        };
        for (kind, namespace) in readings {
            let matches = self.0.iter().filter(|(it, _)| {
                *it.key.name == *name
                    && kind.is_none_or(|kind| it.is_of_kind(kind))
                    && namespace.is_none_or(|namespace| *it.key.namespace == *namespace)
            });
            let mut matches: Vec<_> = matches.collect();
            matches.sort_by_key(|(it, _)| {
                (&*it.key.namespace != "default", &it.key, &*it.kind != POD, &*it.kind != GANG)
            });
            matches.dedup_by_key(|(it, _)| &it.key);
            match matches[..] {
                [] => {}
                [only] => return Ok(only),
                [first, ..] if &*first.0.key.namespace == "default" => return Ok(first),
                _ => {
                    let matches = matches.iter().take(MOST_SUGGESTIONS).map(|it| it.0.to_string());
                    let matches = matches.collect();
                    return Err(NotFound::Ambiguous { text: text.into(), matches });
                }
            }
        }
        Err(NotFound::Unknown { what, text: text.into(), nearest: self.nearest(name) })
    }

    fn nearest(&self, name: &str) -> Vec<String> {
        // No object's name is longer.
        let name: String = name.chars().take(253).collect();
        let mut all: Vec<_> = self.0.keys().collect();
        all.dedup_by_key(|it| &it.key);
        all.sort_by_cached_key(|it| strsim::damerau_levenshtein(&name, &it.key.name));
        all.iter().take(MOST_SUGGESTIONS).map(ToString::to_string).collect()
    }
}
