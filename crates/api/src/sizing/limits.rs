//! What a namespace lets a pod ask for.

use windlass_core::sizing::{Limits, Resource};

use super::{amount, pair};
use crate::wire::{Amounts, LimitRange};

wire! {
    pub struct ResourceQuota {
        pub status: QuotaStatus,
    }

    pub struct QuotaStatus {
        pub hard: Amounts,
        pub used: Amounts,
    }
}

/// A quota counts whatever its scopes, which errs towards leaving a pod as it is.
pub fn limits<'a>(
    ranges: impl IntoIterator<Item = &'a LimitRange>,
    quotas: impl IntoIterator<Item = &'a ResourceQuota>,
) -> Limits {
    let mut limits = Limits::default();
    for item in ranges.into_iter().flat_map(|range| &range.spec.limits) {
        let ranges = match &*item.r#type {
            "Container" => &mut limits.container,
            "Pod" => &mut limits.pod,
            _ => continue,
        };
        for resource in Resource::ALL {
            let range = &mut ranges[resource];
            let ratio = item.max_limit_request_ratio.get(resource.name());
            range.min = range.min.max(pair(&item.min)[resource].unwrap_or(0));
            range.max = range.max.min(pair(&item.max)[resource].unwrap_or(i64::MAX));
            range.ratio = ratio.map_or(range.ratio, |it| range.ratio.min(it.milli() as f64 / 1e3));
        }
    }
    for QuotaStatus { hard, used } in quotas.into_iter().map(|quota| &quota.status) {
        for (name, hard) in hard.iter() {
            let (left, resource) = match name.strip_prefix("limits.") {
                Some(resource) => (&mut limits.quota_left.limits, resource),
                None => (&mut limits.quota_left.requests, name.trim_start_matches("requests.")),
            };
            if let Some(resource) = Resource::named(resource) {
                let unused = hard.saturating_sub(used.get(name).copied().unwrap_or_default());
                left[resource] = left[resource].min(amount(resource, unused));
            }
        }
    }
    limits
}
