use serde_json::{Value, json};
use windlass_api::sizing::requirements;
use windlass_core::Reference;
use windlass_core::object::Name;
use windlass_core::sizing::Size;

use super::{Executor, Step, Target};
use crate::resource::PODS;
use crate::server::Verb;

impl Executor {
    pub(super) async fn resize(
        &self,
        pod: &Reference,
        version: &str,
        containers: &[(Name, Size)],
    ) -> Step {
        let sized =
            |(name, size): &(Name, Size)| json!({"name": name, "resources": requirements(size)});
        let containers: Value = containers.iter().map(sized).collect();
        let patch = json!({
            "metadata": {"uid": pod.uid, "resourceVersion": version},
            "spec": {"containers": containers},
        });
        // If it did take effect, the pod has another version, and the engine treats the two alike.
        let target = Target::new("resize a pod", PODS, pod).at(version);
        self.write(&target, Verb::StrategicPatch, "/resize", &patch, |_| false).await
    }
}
