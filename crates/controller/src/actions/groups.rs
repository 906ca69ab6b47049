use serde_json::{Value, json};
use windlass_api::KindInfo;
use windlass_api::keys::{ALPHA_SCHEDULED, COMPOSITE_SCHEDULED, GROUP_SCHEDULED};
use windlass_core::object::{GroupKind, Key, Kind, Object, Problem};
use windlass_core::{Outcome, Reference, Wait};

use super::evictions::{DISRUPTION_TARGET, disruption_target};
use super::{Executor, Step, Target, condition, now};
use crate::is_object_name;
use crate::server::Verb;

impl Executor {
    pub(super) async fn read_group(&self, kind: GroupKind, key: &Key) -> Step<Outcome> {
        // The name may come from an owner reference, where a tenant can write anything.
        let served = self.served.get(Kind::Group(kind)).filter(|_| is_object_name(&key.name));
        let path = served.ok_or(Outcome::Gone)?.path(key);
        let target = Target { task: "read a group", path, uid: None, version: None };
        let json = self.read(&target).await?.to_string();
        let decoded = KindInfo::of(Kind::Group(kind)).decode(&json, &self.translator);
        match decoded.map(|it| it.object) {
            Ok(Object::Group(group)) => Ok(Outcome::Read(Box::new(group))),
            _ => Err(Outcome::Refused(format!("{kind} {} cannot be read", key.name).into())),
        }
    }

    /// Reads first, because only the server knows whether the condition is true already.
    pub(super) async fn report_group(
        &self,
        kind: GroupKind,
        group: &Reference,
        wait: Option<&Wait>,
    ) -> Step {
        let resource = self.served.get(Kind::Group(kind)).ok_or(Outcome::Gone)?;
        let target = Target::new("write a PodGroup's status", resource, group);
        let name = match kind {
            GroupKind::Composite => COMPOSITE_SCHEDULED,
            _ if resource.version == "v1alpha2" => ALPHA_SCHEDULED,
            _ => GROUP_SCHEDULED,
        };
        let current = self.read(&target).await?;
        let Some(wanted) = next_condition(name, &current, wait) else { return Ok(()) };
        let version = current["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let patch = json!({
            "metadata": {"uid": group.uid, "resourceVersion": version},
            "status": {"conditions": [wanted]},
        });
        let is_reported = |group: &Value| next_condition(name, group, wait).is_none();
        self.write(&target.at(version), Verb::StrategicPatch, "/status", &patch, is_reported).await
    }

    pub(super) async fn report_disruption(&self, kind: GroupKind, group: &Reference) -> Step {
        let resource = self.served.get(Kind::Group(kind)).ok_or(Outcome::Gone)?;
        let target = Target::new("write a PodGroup's status", resource, group);
        let patch = disruption_target(
            &target,
            "True",
            windlass_core::Eviction::Preemption,
            "The group is being preempted as a whole",
        );
        let is_set = |group: &Value| condition(group, DISRUPTION_TARGET).is_some();
        self.write(&target, Verb::StrategicPatch, "/status", &patch, is_set).await
    }
}

/// `None` if the group says this already, or has been scheduled: that never reverts.
fn next_condition(name: &str, group: &Value, wait: Option<&Wait>) -> Option<Value> {
    let (status, reason) = match wait {
        None => ("True", "Scheduled"),
        Some(Wait::Problem(Problem::Invalid(_))) if name == COMPOSITE_SCHEDULED => {
            ("False", "Invalid")
        }
        Some(wait) if wait.reason() == "SchedulerError" => ("False", "SchedulerError"),
        // The API defines no other reason, and no autoscaler buys nodes for a group's condition.
        Some(_) => ("False", "Unschedulable"),
    };
    let message = wait.map_or("Enough of the group's pods have a node".into(), Wait::to_string);
    let old = condition(group, name);
    if old.is_some_and(|old| old["status"] == "True" || old["message"] == message) {
        return None;
    }
    let since = old.filter(|old| old["status"] == status).map(|old| &old["lastTransitionTime"]);
    Some(json!({
        "type": name,
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": group["metadata"]["generation"].as_i64().unwrap_or(0),
        "lastTransitionTime": since.cloned().unwrap_or_else(|| now().into()),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Wait = Wait::TooFewMembers { present: 1, min_count: 2 };

    fn group(status: &str) -> Value {
        let condition =
            json!({"type": GROUP_SCHEDULED, "status": status, "lastTransitionTime": "then"});
        json!({"status": {"conditions": [condition]}})
    }

    #[test]
    fn a_scheduled_group_never_reverts() {
        assert_eq!(next_condition(GROUP_SCHEDULED, &group("True"), Some(&WAIT)), None);
    }

    #[test]
    fn a_new_message_keeps_the_transition_time_and_an_upstream_reason() {
        let next = next_condition(GROUP_SCHEDULED, &group("False"), Some(&WAIT)).unwrap();
        assert_eq!(next["reason"], "Unschedulable");
        assert_eq!(next["lastTransitionTime"], "then");
        assert_ne!(
            next_condition(GROUP_SCHEDULED, &group("False"), None).unwrap()["lastTransitionTime"],
            "then"
        );
    }
}
