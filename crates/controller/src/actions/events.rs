use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use serde_json::json;
use windlass_core::{Notice, Outcome, Reference};

use super::{Executor, Step, clip};
use crate::resource::EVENTS;
use crate::server::Verb;

// The limits of `events.k8s.io/v1`.
const NOTE_BYTES: usize = 1024;
const INSTANCE_BYTES: usize = 128;
const NAME_BYTES: usize = 253;

/// Who our Events say they are from.
pub(crate) struct Reporter {
    instance: String,
}

impl Reporter {
    pub fn new() -> Self {
        let instance = format!("windlass-{}", hostname::get().unwrap_or_default().display());
        Self { instance: clip(&instance, INSTANCE_BYTES).into() }
    }
}

#[derive(Hash)]
pub(crate) struct Note<'a> {
    pub warning: bool,
    pub action: &'static str,
    pub reason: &'a str,
    pub text: &'a str,
    /// Tells apart Events that say the same about one object.
    pub occasion: &'a str,
}

impl<'a> Note<'a> {
    pub fn failed_scheduling(text: &'a str, occasion: &'a str) -> Self {
        Self { warning: true, action: "Scheduling", reason: "FailedScheduling", text, occasion }
    }

    pub fn preempted(text: &'a str) -> Self {
        Self { warning: false, action: "Preempting", reason: "Preempted", text, occasion: "" }
    }

    /// The same for a second try, which therefore cannot make a second Event.
    fn name(&self, pod: &Reference) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((&pod.uid, self));
        let suffix = format!(".{hash:016x}");
        let stem = clip(&pod.key.name, NAME_BYTES - suffix.len()).trim_end_matches(['-', '.']);
        format!("{stem}{suffix}")
    }
}

impl Executor {
    pub(super) async fn notify(&self, pod: &Reference, notice: &Notice) -> Step {
        let (warning, reason, text) = (notice.is_warning(), notice.reason(), &notice.to_string());
        let action = if warning { "Scheduling" } else { "Binding" };
        self.record(pod, Note { warning, action, reason, text, occasion: "" }).await
    }

    pub(super) async fn record(&self, pod: &Reference, note: Note<'_>) -> Step {
        self.announce(("v1", "Pod"), pod, note).await
    }

    /// Writes an Event about a namespaced object.
    pub async fn announce(
        &self,
        (api_version, kind): (&str, &str),
        object: &Reference,
        note: Note<'_>,
    ) -> Step {
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": note.name(object)},
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": "windlass",
            "reportingInstance": self.reporter.instance,
            "type": if note.warning { "Warning" } else { "Normal" },
            "action": note.action,
            "reason": note.reason,
            "note": clip(note.text, NOTE_BYTES),
            "regarding": {
                "apiVersion": api_version,
                "kind": kind,
                "namespace": object.key.namespace,
                "name": object.key.name,
                "uid": object.uid,
            },
        });
        let path = EVENTS.collection_path(&object.key.namespace);
        match self.send(Verb::Create, &path, &event).await {
            Ok(()) => Ok(()),
            Err(failure) => match failure.code() {
                Some(409) => Ok(()),
                Some(404) => Err(Outcome::Gone),
                _ => Err(self.give_up("write an Event", failure).await),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_core::object::Key;

    use super::*;
    use crate::is_object_name;

    #[test]
    fn a_pod_with_the_longest_name_gets_a_valid_event_name() {
        for name in ["a".repeat(253), format!("{}a", "a-".repeat(126))] {
            let pod = Reference { key: Key::new("default", name), uid: "uid".into() };
            assert!(is_object_name(&Note::preempted("text").name(&pod)));
        }
    }

    #[test]
    fn a_long_note_is_cut_between_characters() {
        assert_eq!(clip(&"€".repeat(500), NOTE_BYTES), "€".repeat(341));
    }
}
