//! VerticalPodAutoscalers and their checkpoints, which are the VPA project's kinds, and what a sizer
//! is shown of pods and namespaces.

mod checkpoint;
mod limits;
mod pods;
mod spec;
mod status;

pub use checkpoint::{Checkpoint, checkpoint_name};
pub use limits::{ResourceQuota, limits};
pub use pods::{view, workloads_of};
pub use spec::{VerticalPodAutoscaler, Vpa};
pub use status::{Finding, Status};

use serde_json::{Value, json};
use windlass_core::sizing::{Pair, Resource, Size};

use crate::Quantity;
use crate::wire::Amounts;

pub const GROUP: &str = "autoscaling.k8s.io";
pub const API_VERSION: &str = "autoscaling.k8s.io/v1";
pub const KIND: &str = "VerticalPodAutoscaler";
pub const PLURAL: &str = "verticalpodautoscalers";
pub const CHECKPOINT_KIND: &str = "VerticalPodAutoscalerCheckpoint";
/// The name in `spec.recommenders` that makes an object ours.
pub const RECOMMENDER: &str = "windlass";

/// In the engine's units.
pub fn amount(resource: Resource, quantity: Quantity) -> i64 {
    if resource == Resource::Cpu { quantity.milli() } else { quantity.units() }
}

fn pair(amounts: &Amounts) -> Pair<Option<i64>> {
    Pair::from_fn(|resource| Some(amount(resource, *amounts.get(resource.name())?)))
}

/// With zero for what is absent.
pub fn figures(amounts: &Amounts) -> Pair<i64> {
    let pair = pair(amounts);
    Pair::from_fn(|resource| pair[resource].unwrap_or(0))
}

/// Without what is zero.
fn resource_list(amounts: Pair<i64>) -> Value {
    let set = Resource::ALL.into_iter().filter(|resource| amounts[*resource] > 0);
    let text = |resource| match resource {
        Resource::Cpu => format!("{}m", amounts.cpu),
        Resource::Memory => Quantity::from_milli(amounts.memory as u128 * 1000).to_string(),
    };
    set.map(|resource| (resource.name(), text(resource))).collect()
}

/// A merge patch of a container's `resources` that sets the figures that are not zero.
pub fn requirements(size: &Size) -> Value {
    json!({"requests": resource_list(size.requests), "limits": resource_list(size.limits)})
}
