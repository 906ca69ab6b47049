//! Queue status, and letting work in that waits for a peer's admission.

use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;
use windlass_api::crd::queue::QueueStatus;
use windlass_api::formats::volcano;
use windlass_api::keys::ADMITTED;
use windlass_core::object::{self as model, GroupKind, Kind};
use windlass_core::{Outcome, Reference};

use super::{Executor, Step, Target, now};
use crate::server::Verb;

impl Executor {
    /// Reads first, to keep the condition's transition time.
    pub(super) async fn report_queue(
        &self,
        queue: &Reference,
        status: &model::QueueStatus,
    ) -> Step {
        let resource = self.served.get(Kind::Queue).ok_or(Outcome::Gone)?;
        let target = Target::new("write a Queue's status", resource, queue);
        let stored = QueueStatus::deserialize(&self.read(&target).await?["status"]);
        let status = json!(QueueStatus::new(status, &stored.unwrap_or_default(), now()));
        let patch = json!({"metadata": {"uid": queue.uid}, "status": status});
        let is_reported = |queue: &Value| queue["status"] == status;
        self.write(&target, Verb::MergePatch, "/status", &patch, is_reported).await
    }

    /// At the version that was read, so as never to undo a later phase or a user's suspension.
    pub(super) async fn admit(&self, kind: GroupKind, group: &Reference) -> Step {
        let (mut patch, is_admitted): (_, fn(&Value) -> bool) = match kind {
            GroupKind::Job => (
                json!({"metadata": {"annotations": {ADMITTED: "true"}}, "spec": {"suspend": false}}),
                |job| {
                    job["spec"]["suspend"] != true
                        || job["metadata"]["annotations"][ADMITTED].is_string()
                },
            ),
            // Its definition has no status subresource.
            volcano::KIND => (json!({"status": {"phase": volcano::INQUEUE}}), |group| {
                !volcano::is_pending(group["status"]["phase"].as_str().unwrap_or_default())
            }),
            _ => return Err(Outcome::Refused(format!("a {kind} needs no admission").into())),
        };
        let resource = self.served.get(Kind::Group(kind)).ok_or(Outcome::Gone)?;
        let target = Target::new("admit a workload", resource, group);
        let current = self.read(&target).await?;
        if is_admitted(&current) {
            return Ok(());
        }
        let version = current["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        patch["metadata"]["resourceVersion"] = version.into();
        self.write(&target.at(version), Verb::MergePatch, "", &patch, is_admitted).await?;
        info!("admitted {kind} {}", group.key);
        Ok(())
    }
}
