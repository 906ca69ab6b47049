use serde_json::{Value, json};
use tracing::{debug, info};
use windlass_api::keys::annotations;
use windlass_core::object::{Key, Marks};
use windlass_core::{Outcome, Reference, Wait};

use super::events::Note;
use super::{Executor, Step, Target, condition, now};
use crate::resource::PODS;
use crate::server::{Failure, Verb};

const SCHEDULED: &str = "PodScheduled";
const DISRUPTION_TARGET: &str = "DisruptionTarget";

impl Executor {
    pub(super) async fn bind(&self, pod: &Reference, node: &str, marks: Marks) -> Step {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.key.name, "uid": pod.uid, "annotations": annotations(marks)},
            "target": {"kind": "Node", "name": node},
        });
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
        let target = Target::new("bind a pod", PODS, pod);
        self.write(&target, Verb::Create, "/binding", &binding, is_bound).await?;
        debug!("bound {} to {node}", pod.key);
        Ok(())
    }

    /// Through `status`, which takes annotations too, so that we need no right to change a spec.
    pub(super) async fn mark(&self, pod: &Reference, marks: Marks) -> Step {
        let wanted = annotations(marks);
        let patch = json!({"metadata": {"uid": pod.uid, "annotations": wanted}});
        let is_marked = |pod: &Value| {
            wanted.iter().all(|(key, value)| pod["metadata"]["annotations"][key] == *value)
        };
        let target = Target::new("annotate a pod", PODS, pod);
        self.write(&target, Verb::StrategicPatch, "/status", &patch, is_marked).await
    }

    pub(super) async fn report_wait(
        &self,
        pod: &Reference,
        version: &str,
        wait: &Wait,
        first: bool,
    ) -> Step {
        let message = wait.to_string();
        let mut refusal = json!({"type": SCHEDULED, "status": "False", "reason": wait.reason(), "message": message});
        if first {
            refusal["lastTransitionTime"] = now().into();
        }
        let patch = json!({
            "metadata": {"uid": pod.uid, "resourceVersion": version},
            "status": {"nominatedNodeName": null, "conditions": [refusal]},
        });
        let is_reported =
            |pod: &Value| condition(pod, SCHEDULED).is_some_and(|it| it["message"] == message);
        let target = Target::new("say why a pod waits", PODS, pod).at(version);
        self.write(&target, Verb::StrategicPatch, "/status", &patch, is_reported).await?;
        // The condition stands whether or not its Event gets through.
        let _ = self.record(pod, Note::failed_scheduling(&message, version)).await;
        Ok(())
    }

    /// The dry run comes first because a Job's `podFailurePolicy` reads `DisruptionTarget`: a pod
    /// that its disruption budget protects must not be left carrying it.
    pub(super) async fn evict(&self, pod: &Reference, beneficiary: &Key, message: &str) -> Step {
        let target = Target::new("evict a pod", PODS, pod);
        self.request_eviction(&target, pod, "?dryRun=All").await?;
        self.set_disruption_target(&target, "True", message).await?;
        let result = self.request_eviction(&target, pod, "").await;
        match result {
            Ok(()) => {
                info!("evicted {} for {beneficiary}: {message}", pod.key);
                let _ = self.record(pod, Note::preempted(message)).await;
            }
            // Should this fail, the disruption controller clears the condition in two minutes.
            Err(Outcome::Refused(_)) => {
                let _ = self.set_disruption_target(&target, "False", "Eviction was refused").await;
            }
            Err(_) => {}
        }
        result
    }

    async fn request_eviction(&self, target: &Target<'_>, pod: &Reference, query: &str) -> Step {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        let path = format!("{}/eviction{query}", target.path);
        let Err(failure) = self.send(Verb::Create, &path, &eviction).await else { return Ok(()) };
        // The engine shows these words to the beneficiary, so they must not name the victim.
        if breaks_budget(&failure) {
            let cause = format!("a disruption budget protects {}", pod.key);
            self.server.trouble.warn(format!("cannot {}", target.task), cause);
            return Err(Outcome::Refused("a disruption budget forbids an eviction".into()));
        }
        let is_terminating = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
        self.investigate(target, failure, is_terminating).await.map_err(anonymous)
    }

    async fn set_disruption_target(&self, target: &Target<'_>, status: &str, why: &str) -> Step {
        let patch = json!({
            "metadata": {"uid": target.uid},
            "status": {"conditions": [{
                "type": DISRUPTION_TARGET,
                "status": status,
                "reason": "PreemptionByScheduler",
                "message": why,
                "lastTransitionTime": now(),
            }]},
        });
        let is_set = |pod: &Value| {
            condition(pod, DISRUPTION_TARGET).is_some_and(|it| it["status"] == status)
        };
        self.write(target, Verb::StrategicPatch, "/status", &patch, is_set).await.map_err(anonymous)
    }
}

/// A budget refuses with 429, like throttling, or 403. Only the cause tells them apart.
fn breaks_budget(failure: &Failure) -> bool {
    let Failure::Status { status, .. } = failure else { return false };
    status.details.iter().flat_map(|it| &it.causes).any(|cause| cause.reason == "DisruptionBudget")
}

fn anonymous(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Refused(_) => Outcome::Refused("an eviction was not allowed".into()),
        Outcome::Uncertain(_) => Outcome::Uncertain("an eviction failed".into()),
        other => other,
    }
}
