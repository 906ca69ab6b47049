//! From wire types to the engine's objects. It never fails: what is wrong with a pod or a group
//! travels with it as a [`Problem`].

pub mod budget;
mod group;
mod machine;
mod membership;
mod mooring;
mod neighbours;
mod node;
mod pod;
pub(crate) mod requests;
mod selector;
mod standing;
mod storage;
pub(crate) mod terms;

pub(crate) use group::{check_size, group};
pub use group::{composite_pod_group, pod_group};
pub use machine::is_startup_taint;
pub(crate) use node::node_rules;
pub use node::{namespace, node};
pub(crate) use pod::{deployment_of, phase};
pub use requests::resources;
pub(crate) use selector::node_term;
pub use selector::{label_selector, node_selector};
pub(crate) use storage::ephemeral_claims;
pub use storage::{
    claim, csi_driver, csi_node, storage_capacity, storage_class, volume, volume_attachment,
};

use std::sync::Arc;

use windlass_core::object::{Name, Problem};

use crate::formats::Peers;

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Knows which pods are ours. The default takes every pod.
#[derive(Clone, Debug, Default)]
pub struct Translator {
    scheduler_names: Arc<[String]>,
    pub(crate) peers: Arc<Peers>,
}

impl Translator {
    /// Without names, every pod is ours.
    pub fn new(scheduler_names: &[String]) -> Self {
        Self { scheduler_names: scheduler_names.into(), ..Self::default() }
    }

    pub fn with_peers(self, peers: Peers) -> Self {
        Self { peers: peers.into(), ..self }
    }

    fn serves(&self, scheduler_name: &str) -> bool {
        let name = if scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { scheduler_name };
        self.scheduler_names.is_empty() || self.scheduler_names.iter().any(|ours| ours == name)
    }
}

/// Keeps the first problem, so that translation can go on with the rest of the object.
#[derive(Default)]
pub struct Problems(pub Option<Problem>);

impl Problems {
    pub fn invalid(&mut self, text: impl Into<Name>) {
        self.0.get_or_insert(Problem::Invalid(text.into()));
    }

    pub fn unsupported(&mut self, text: impl Into<Name>) {
        self.0.get_or_insert(Problem::Unsupported(text.into()));
    }
}

pub(crate) fn non_empty(text: &Name) -> Option<Name> {
    (!text.is_empty()).then(|| text.clone())
}

/// The items of one of k8s-openapi's optional lists.
fn listed<T>(items: &Option<Vec<T>>) -> &[T] {
    items.as_deref().unwrap_or_default()
}

fn names(texts: &Option<Vec<String>>) -> Vec<Name> {
    listed(texts).iter().map(|text| crate::wire::shared(text)).collect()
}
