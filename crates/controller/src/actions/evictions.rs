//! The one way in which a pod is removed.

use serde_json::{Value, json};
use tracing::info;
use windlass_core::object::Key;
use windlass_core::{Eviction, Outcome, Reference};

use super::events::Note;
use super::{Executor, Step, Target, condition, now};
use crate::resource::PODS;
use crate::server::{Failure, Verb};

pub(super) const DISRUPTION_TARGET: &str = "DisruptionTarget";

impl Executor {
    pub(super) async fn evict(&self, pod: &Reference, beneficiary: &Key, cause: Eviction) -> Step {
        let message = cause.to_string();
        self.remove(pod, cause, &message).await.map_err(anonymous)?;
        info!("evicted {} for {beneficiary}: {message}", pod.key);
        let mut note = Note::preempted(&message);
        if let Some(reason) = node_reason(cause) {
            (note.action, note.reason) = ("Evicting", reason);
        }
        let _ = self.record(pod, note).await;
        Ok(())
    }

    /// The dry run comes first because a Job's `podFailurePolicy` reads `DisruptionTarget`: a pod
    /// that its disruption budget protects must not be left carrying it.
    async fn remove(&self, pod: &Reference, cause: Eviction, message: &str) -> Step {
        let target = Target::new("evict a pod", PODS, pod);
        if !cause.overrides_budgets() {
            self.request_eviction(&target, pod, "?dryRun=All").await?;
        }
        self.set_disruption_target(&target, "True", cause, message).await?;
        let result = match cause.overrides_budgets() {
            true => {
                self.write(&target, Verb::Delete, "", &delete_options(pod), is_terminating).await
            }
            false => self.request_eviction(&target, pod, "").await,
        };
        // Should this fail, the disruption controller clears the condition in two minutes.
        if let Err(Outcome::Refused(_)) = result {
            let _ =
                self.set_disruption_target(&target, "False", cause, "Eviction was refused").await;
        }
        result
    }

    async fn request_eviction(&self, target: &Target<'_>, pod: &Reference, query: &str) -> Step {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
            "deleteOptions": delete_options(pod),
        });
        let path = format!("{}/eviction{query}", target.path);
        let Err(failure) = self.send(Verb::Create, &path, &eviction).await else { return Ok(()) };
        if breaks_budget(&failure) {
            let cause = format!("a disruption budget protects {}", pod.key);
            self.server.trouble.warn(format!("cannot {}", target.task), &cause);
            return Err(Outcome::Refused(cause.into()));
        }
        self.investigate(target, failure, is_terminating).await
    }

    async fn set_disruption_target(
        &self,
        target: &Target<'_>,
        status: &str,
        cause: Eviction,
        why: &str,
    ) -> Step {
        let patch = disruption_target(target, status, cause, why);
        let is_set = |pod: &Value| {
            condition(pod, DISRUPTION_TARGET).is_some_and(|it| it["status"] == status)
        };
        self.write(target, Verb::StrategicPatch, "/status", &patch, is_set).await
    }
}

/// No other pod gains by these, and kube-scheduler waits for the room of a preempted one.
fn node_reason(cause: Eviction) -> Option<&'static str> {
    match cause {
        Eviction::Consolidation => Some("NodeConsolidation"),
        Eviction::Overlap => Some("LateWrite"),
        Eviction::Evacuation | Eviction::Interruption => Some("NodeReclaim"),
        _ => None,
    }
}

pub(super) fn disruption_target(
    target: &Target<'_>,
    status: &str,
    cause: Eviction,
    why: &str,
) -> Value {
    json!({
        "metadata": {"uid": target.uid},
        "status": {"conditions": [{
            "type": DISRUPTION_TARGET,
            "status": status,
            "reason": node_reason(cause).unwrap_or("PreemptionByScheduler"),
            "message": why,
            "lastTransitionTime": now(),
        }]},
    })
}

pub(super) fn delete_options(pod: &Reference) -> Value {
    json!({"preconditions": {"uid": pod.uid}})
}

pub(super) fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// A budget refuses with 429, like throttling, or 403. Only the cause tells them apart.
fn breaks_budget(failure: &Failure) -> bool {
    let Failure::Status { status, .. } = failure else { return false };
    status.details.iter().flat_map(|it| &it.causes).any(|cause| cause.reason == "DisruptionBudget")
}

/// The engine may show an outcome's words to the beneficiary, who must not learn of the victim.
fn anonymous(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Refused(_) => Outcome::Refused("an eviction was not allowed".into()),
        Outcome::Uncertain(_) => Outcome::Uncertain("an eviction failed".into()),
        other => other,
    }
}
