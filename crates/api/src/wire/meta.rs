use std::time::Duration;

use jiff::Timestamp;
use windlass_core::Time;
use windlass_core::object::{Key, Name};

use super::{Annotations, Strings, shared};
use crate::{keys, parse_duration, time_of};

wire! {
    /// An object of any kind.
    pub struct Header {
        pub metadata: Meta,
    }

    pub struct Meta {
        pub name: Name,
        pub generate_name: Name,
        pub namespace: Name,
        pub uid: Name,
        pub resource_version: Name,
        pub generation: i64,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub deletion_grace_period_seconds: Option<i64>,
        pub labels: Strings,
        pub annotations: Annotations,
        pub finalizers: Vec<String>,
        pub owner_references: Vec<OwnerReference>,
    }

    pub struct OwnerReference {
        pub api_version: Name,
        pub kind: Name,
        pub name: Name,
        pub uid: Name,
        pub controller: bool,
    }

    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
    }
}

impl Meta {
    pub fn key(&self) -> Key {
        Key { namespace: shared(&self.namespace), name: self.name.clone() }
    }

    pub fn created(&self) -> Option<Time> {
        self.creation_timestamp.map(time_of)
    }

    /// The max-duration annotation, such as `90m` or `2d`. An unreadable one means endless.
    pub fn max_duration(&self) -> Option<Duration> {
        parse_duration(self.annotations.text(keys::MAX_DURATION)?).ok()
    }

    /// Gives an object that no API server has seen a UID, the same one in every run.
    pub fn default_uid(&mut self, kind: &str) {
        let uid = |kind: &str, name: &str| format!("{kind}/{}/{name}", self.namespace).into();
        for owner in self.owner_references.iter_mut().filter(|owner| owner.uid.is_empty()) {
            owner.uid = uid(&owner.kind, &owner.name);
        }
        if self.uid.is_empty() {
            self.uid = uid(kind, &self.name);
        }
    }

    /// An empty value counts as none.
    pub fn label(&self, key: &str) -> Option<&Name> {
        self.labels.get(key).filter(|value| !value.is_empty())
    }

    pub fn annotation(&self, key: &str) -> Option<&Name> {
        self.annotations.get(key).filter(|value| !value.is_empty())
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl OwnerReference {
    /// Other groups have kinds of the same names, such as Volcano's Job.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        *self.api_version == *api_version && *self.kind == *kind
    }
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// Whether an object could have this name. Other text must never become part of a path.
pub fn is_object_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_edge)
            && label.ends_with(is_edge)
            && label.chars().all(|c| is_edge(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_would_change_a_path_is_no_name() {
        for text in ["", ".", "..", "a/b", "a?watch=1", "a%2Fb", "a b", "-a", "A", &"a".repeat(254)]
        {
            assert!(!is_object_name(text), "{text:?}");
        }
        assert!(is_object_name("train-7.team.example"));
    }
}
