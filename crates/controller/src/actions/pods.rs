use std::collections::BTreeMap;

use serde_json::{Value, json};
use tracing::debug;
use windlass_api::keys::{CHARGED_TO, annotations};
use windlass_core::object::Marks;
use windlass_core::{Reference, Wait};

use super::events::Note;
use super::{Executor, Step, Target, condition, now};
use crate::resource::PODS;
use crate::server::Verb;

const SCHEDULED: &str = "PodScheduled";

impl Executor {
    pub(super) async fn bind(
        &self,
        pod: &Reference,
        node: &str,
        marks: Marks,
        queue: Option<&str>,
    ) -> Step {
        let mut annotations = annotations(marks);
        annotations.extend(queue.map(|queue| (CHARGED_TO, queue.into())));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.key.name, "uid": pod.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node},
        });
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
        let target = Target::new("bind a pod", PODS, pod);
        self.write(&target, Verb::Create, "/binding", &binding, is_bound).await?;
        debug!("bound {} to {node}", pod.key);
        Ok(())
    }

    pub(super) async fn mark(&self, pod: &Reference, marks: Marks) -> Step {
        self.annotate(pod, annotations(marks)).await
    }

    /// Through `status`, which takes annotations too, so that we need no right to change a spec.
    pub(super) async fn annotate(&self, pod: &Reference, wanted: BTreeMap<&str, String>) -> Step {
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
        nominated: Option<&str>,
    ) -> Step {
        let message = wait.to_string();
        let mut refusal = json!({"type": SCHEDULED, "status": "False", "reason": wait.reason(), "message": message});
        if first {
            refusal["lastTransitionTime"] = now().into();
        }
        let patch = json!({
            "metadata": {"uid": pod.uid, "resourceVersion": version},
            "status": {"nominatedNodeName": nominated, "conditions": [refusal]},
        });
        let is_reported =
            |pod: &Value| condition(pod, SCHEDULED).is_some_and(|it| it["message"] == message);
        let target = Target::new("say why a pod waits", PODS, pod).at(version);
        self.write(&target, Verb::StrategicPatch, "/status", &patch, is_reported).await?;
        // The condition stands whether or not its Event gets through.
        let _ = self.record(pod, Note::failed_scheduling(&message, version)).await;
        Ok(())
    }
}
