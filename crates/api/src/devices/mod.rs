//! Dynamic Resource Allocation on the wire: its objects in, allocations out.

mod cel;
mod claim;
pub mod health;
mod pod;
pub mod render;
mod slice;
mod slice_spec;

pub use claim::{claim, claim_spec, class, taint_rule};
pub use pod::{charge_statuses, device_requests, entry, extended_claim, pod_claims};
pub use slice::slice;
pub use slice_spec::slice_spec;

/// Without it, the controller manager never clears an allocation.
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// Marks the claim that a scheduler makes for a pod's extended resources.
pub const EXTENDED_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";
