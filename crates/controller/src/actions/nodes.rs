//! The writes of node autoscaling. Provider calls are [`crate::nodes`]'s.

use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;
use windlass_api::crd::node_group::NodeGroupStatus;
use windlass_api::keys::RECLAIM_AT;
use windlass_api::wire::Header;
use windlass_core::object::{self as model, Departure, LEAVING_TAINT};
use windlass_core::{NodeAction, Outcome, Reference, Time};

use super::evictions::{delete_options, is_terminating};
use super::{Executor, Step, Target, now};
use crate::resource::{NODE_GROUPS, NODES, PODS};
use crate::server::Verb;

impl Executor {
    pub(super) async fn act_on_nodes(&self, action: &NodeAction) -> Outcome {
        let step = match action {
            NodeAction::Record { group, version, status } => {
                return self.record_group(group, version, status).await.unwrap_or_else(|it| it);
            }
            NodeAction::Call { group, call } => return self.keepers.call(group, call).await,
            NodeAction::Taint { node, leaving } => self.taint(node, *leaving).await,
            NodeAction::Warn { pod, reclaim_at } => self.warn(pod, *reclaim_at).await,
            NodeAction::Sweep { pod } => {
                let target = Target::new("delete a pod that a node shutdown failed", PODS, pod);
                self.write(&target, Verb::Delete, "", &delete_options(pod), is_terminating).await
            }
        };
        step.err().unwrap_or(Outcome::Done)
    }

    /// An update, since a patch would leave labels of an earlier template behind.
    async fn record_group(
        &self,
        group: &Reference,
        version: &str,
        status: &model::NodeGroupStatus,
    ) -> Step<Outcome> {
        let target = Target::new("write a NodeGroup's status", NODE_GROUPS, group).at(version);
        let mut object = self.read(&target).await?;
        if target.has_changed(&object) {
            return Err(Outcome::Stale);
        }
        let stored = NodeGroupStatus::deserialize(&object["status"]).unwrap_or_default();
        object["status"] = json!(NodeGroupStatus::new(status, &stored, &now()));
        let path = format!("{}/status", target.path);
        match self.exchange::<Header>(Verb::Update, &path, &object).await {
            Ok(written) => Ok(Outcome::Stored(written.metadata.resource_version)),
            // If it took effect all the same, the group is at another version, and so stale.
            Err(failure) => {
                self.investigate(&target, failure, |_| false).await.map(|()| Outcome::Stale)
            }
        }
    }

    /// Taints are one list, so it is replaced at the version that was read.
    async fn taint(&self, node: &Reference, leaving: Option<Departure>) -> Step {
        let wanted = leaving
            .map(|why| json!({"key": LEAVING_TAINT, "value": why.name(), "effect": "NoSchedule"}));
        let taints_of =
            |node: &Value| node["spec"]["taints"].as_array().cloned().unwrap_or_default();
        let is_done = |node: &Value| {
            taints_of(node).into_iter().find(|taint| taint["key"] == LEAVING_TAINT) == wanted
        };
        let target = Target::new("taint a node", NODES, node);
        let current = self.read(&target).await?;
        if is_done(&current) {
            return Ok(());
        }
        let mut taints = taints_of(&current);
        taints.retain(|taint| taint["key"] != LEAVING_TAINT);
        taints.extend(wanted.clone());
        let version = current["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
        self.write(&target.at(version), Verb::MergePatch, "", &patch, is_done).await?;
        match leaving {
            Some(why) => info!("emptying node {}: {}", node.key, why.name()),
            None => info!("keeping node {} after all", node.key),
        }
        Ok(())
    }

    async fn warn(&self, pod: &Reference, reclaim_at: Time) -> Step {
        let moment = jiff::Timestamp::from_millisecond(reclaim_at.0).unwrap_or_default();
        self.annotate(pod, [(RECLAIM_AT, moment.to_string())].into()).await
    }
}
