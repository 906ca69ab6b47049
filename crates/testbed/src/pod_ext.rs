use k8s_openapi::api::core::v1::{Pod, PodCondition};
use kube::ResourceExt;

pub trait PodExt {
    fn node(&self) -> Option<&str>;
    fn phase(&self) -> &str;
    /// The `PodScheduled=False` condition.
    fn refusal(&self) -> Option<&PodCondition>;
    /// One line for people: the name, and the node or why there is none.
    fn summary(&self) -> String;
}

impl PodExt for Pod {
    fn node(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn phase(&self) -> &str {
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
    }

    fn refusal(&self) -> Option<&PodCondition> {
        let conditions = self.status.as_ref()?.conditions.as_ref()?;
        conditions
            .iter()
            .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
    }

    fn summary(&self) -> String {
        let message = self.refusal().and_then(|refusal| refusal.message.as_deref());
        format!("{}  {}  {}", self.name_any(), self.phase(), self.node().or(message).unwrap_or("-"))
    }
}
