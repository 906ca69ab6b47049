use serde_json::{Value, json};
use windlass_api::keys::{BOUND_BY_CONTROLLER, SELECTED_NODE};
use windlass_core::object::Key;
use windlass_core::{Outcome, Reference};

use super::{Executor, Step, Target};
use crate::resource::{VOLUME_CLAIMS, VOLUMES};
use crate::server::Verb;

impl Executor {
    pub(super) async fn claim_volume(&self, name: &str, version: &str, claim: &Reference) -> Step {
        let path = VOLUMES.path(&Key::global(name));
        let target = Target { task: "claim a volume", path, uid: None, version: Some(version) };
        let is_claimed = |volume: &Value| volume["spec"]["claimRef"]["uid"] == *claim.uid;
        let volume = self.read(&target).await?;
        if is_claimed(&volume) {
            return Ok(());
        }
        if target.has_changed(&volume) {
            return Err(Outcome::Stale);
        }
        let mut patch = json!({
            "metadata": {"resourceVersion": version},
            "spec": {"claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": claim.key.namespace,
                "name": claim.key.name,
                "uid": claim.uid,
            }},
        });
        // This lets the volume controller undo the choice, so not if a user made it.
        if volume["spec"]["claimRef"].is_null() {
            patch["metadata"]["annotations"] = json!({BOUND_BY_CONTROLLER: "yes"});
        }
        self.write(&target, Verb::MergePatch, "", &patch, is_claimed).await
    }

    pub(super) async fn provision_volume(
        &self,
        claim: &Reference,
        version: &str,
        node: &str,
    ) -> Step {
        let patch = json!({"metadata": {
            "uid": claim.uid,
            "resourceVersion": version,
            "annotations": {SELECTED_NODE: node},
        }});
        let is_selected = |claim: &Value| claim["metadata"]["annotations"][SELECTED_NODE] == node;
        let target = Target::new("ask for a volume", VOLUME_CLAIMS, claim).at(version);
        self.write(&target, Verb::MergePatch, "", &patch, is_selected).await
    }
}
