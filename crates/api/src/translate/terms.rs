//! What labels and annotations say, in our keys or a peer's, on any kind of object.

use std::time::Duration;

use windlass_core::object::{GangPolicy, Layout, Name, Policy, RolePolicy};

use super::Problems;
use crate::formats::DECLARED;
use crate::keys;
use crate::wire::{Meta, shared};

#[derive(Default)]
pub(crate) struct Terms {
    pub queue: Option<Name>,
    /// Topology keys.
    pub required: Option<Name>,
    pub preferred: Option<Name>,
    pub evicted_whole: bool,
    pub not_preemptible: bool,
    pub max_duration: Option<Duration>,
}

impl Terms {
    /// Our keys come first.
    pub fn of(object: &Meta, problems: &mut Problems) -> Self {
        let ours = Self {
            queue: object.label(keys::QUEUE).cloned(),
            required: annotated_key(object, keys::TOPOLOGY_KEY, problems),
            preferred: annotated_key(object, keys::PREFERRED_TOPOLOGY_KEY, problems),
            evicted_whole: says(object, keys::DISRUPTION_MODE, ["all", "single"], problems),
            not_preemptible: says(object, keys::PREEMPTIBLE, ["false", "true"], problems),
            max_duration: object.max_duration(),
        };
        DECLARED.iter().fold(ours, |terms, format| terms.or((format.terms)(object, problems)))
    }

    /// From the fields of a topology constraint, which are empty if unset.
    pub fn within(required: &Name, preferred: &Name, problems: &mut Problems) -> Self {
        let mut read = |key: &Name| match key.is_empty() {
            true => None,
            false => label_key("a topology level", key, problems),
        };
        Self { required: read(required), preferred: read(preferred), ..Self::default() }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            queue: self.queue.or(other.queue),
            required: self.required.or(other.required),
            preferred: self.preferred.or(other.preferred),
            evicted_whole: self.evicted_whole || other.evicted_whole,
            not_preemptible: self.not_preemptible || other.not_preemptible,
            max_duration: self.max_duration.or(other.max_duration),
        }
    }

    /// Whether they say anything that takes a gang.
    pub fn bind_pods_together(&self) -> bool {
        self.required.is_some() || self.preferred.is_some() || self.evicted_whole
    }

    pub fn layout(&self, roles: Vec<RolePolicy>) -> Layout {
        Layout {
            preferred_topology: self.preferred.clone(),
            evicted_whole: self.evicted_whole,
            roles,
            ..Layout::default()
        }
    }

    pub fn role(&self, name: &str, min_count: u32, roles: Vec<RolePolicy>) -> RolePolicy {
        RolePolicy {
            name: shared(name),
            min_count,
            topology_key: self.required.clone(),
            layout: self.layout(roles),
            ..RolePolicy::default()
        }
    }

    pub fn gang(&self, min_count: u32, roles: Vec<RolePolicy>) -> GangPolicy {
        GangPolicy {
            min_count,
            size: min_count,
            topology_key: self.required.clone(),
            layout: self.layout(roles),
            ..GangPolicy::default()
        }
    }

    /// Without a minimum it is a basic group, whose pods start one by one.
    pub fn policy(&self, min_count: u32, roles: Vec<RolePolicy>) -> Policy {
        Policy::Gang(match min_count {
            0 => GangPolicy { size: u32::MAX, ..self.gang(1, roles) },
            _ => self.gang(min_count, roles),
        })
    }
}

/// Whether an annotation that takes one of two words has the first.
pub(super) fn says(object: &Meta, key: &str, words: [&str; 2], problems: &mut Problems) -> bool {
    let Some(text) = object.annotations.text(key) else { return false };
    let is = |word: &str| text.trim_ascii().eq_ignore_ascii_case(word);
    if !words.into_iter().any(is) {
        problems.invalid(format!(
            "{key} is {}; use {:?} or {:?}",
            quoted(text),
            words[0],
            words[1]
        ));
    }
    is(words[0])
}

/// Reads a count of pods. `all` is what that word stands for, where it is allowed.
pub(crate) fn count(
    key: &str,
    text: &str,
    all: Option<u32>,
    problems: &mut Problems,
) -> Option<u32> {
    let count = match text.trim_ascii() {
        "all" => all,
        number => number.parse().ok().filter(|count| *count > 0),
    };
    if count.is_none() {
        let or_all = if key == keys::MIN_COUNT { " or, on a Job itself, \"all\"" } else { "" };
        problems
            .invalid(format!("{key} is {}; use a whole number from 1 up{or_all}", quoted(text)));
    }
    count
}

/// The label key that an annotation names.
pub(crate) fn annotated_key(object: &Meta, key: &str, problems: &mut Problems) -> Option<Name> {
    label_key(key, object.annotations.get(key)?, problems)
}

pub(crate) fn label_key(field: &str, key: &Name, problems: &mut Problems) -> Option<Name> {
    const LONGEST_LABEL_KEY: usize = 253 + 1 + 63;
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if key.is_empty() || key.len() > LONGEST_LABEL_KEY || !key.bytes().all(allowed) {
        problems.invalid(format!("{field} is {}, which is no label key", quoted(key)));
        return None;
    }
    Some(key.clone())
}

/// An annotation may be 256 KiB long, and this goes into conditions and Events.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 40;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
