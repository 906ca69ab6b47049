use serde_json::{Value, json};
use tracing::{info, warn};
use windlass_api::devices::health;
use windlass_core::object::{Key, Quarantine};

use super::{Executor, Step, Target};
use crate::resource::NODES;
use crate::server::Verb;

impl Executor {
    /// Names only the annotations that change, so it cannot bring back one that an operator has
    /// just removed. A version would not do: kubelets rewrite their Node all the time.
    pub(super) async fn record_health(
        &self,
        node: &str,
        from: &Quarantine,
        to: &Quarantine,
    ) -> Step {
        let path = NODES.path(&Key::global(node));
        let target = Target { task: "record device health", path, uid: None, version: None };
        let changes = health::changes(from, to);
        let is_recorded = |node: &Value| {
            let annotations = &node["metadata"]["annotations"];
            changes.iter().all(|(key, value)| annotations[key].as_str() == value.as_deref())
        };
        let patch = json!({"metadata": {"annotations": changes}});
        self.write(&target, Verb::MergePatch, "", &patch, is_recorded).await?;
        for device in to.devices.difference(&from.devices) {
            warn!("quarantined {device}, which a pod on {node} reports unhealthy");
        }
        for device in from.devices.difference(&to.devices) {
            info!("{device} on {node} is healthy again");
        }
        Ok(())
    }
}
