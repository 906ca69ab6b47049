//! Tells a stock-out from a spent quota by the provider's words.
//!
//! There is one table, because AWS gives no code for a failed launch, and because a gRPC server or
//! a Cluster API provider passes on the words of whichever cloud is behind it.

use windlass_core::object::{Fault, FaultKind};

use crate::fault;

/// In lower case. The first kind with a match wins: GCE calls its rate limits quotas.
const PHRASES: [(FaultKind, &[&str]); 3] = [
    (
        FaultKind::Unreachable,
        &[
            "ratelimitexceeded",
            "rate limit",
            "rate exceeded",
            "requestlimitexceeded",
            "request limit exceeded",
            "throttl",
            "too many requests",
            "toomanyrequests",
            // Busy with another change.
            "resourcenotready",
            "resourcecontention",
            "scalingactivityinprogress",
            "anotheroperationinprogress",
            "conflictingconcurrentwrite",
        ],
    ),
    (
        FaultKind::Quota,
        &[
            "quota",
            "limitexceeded",
            "vcpu limit",
            "instance limit",
            "max spot instance count",
            "maxspotinstancecount",
        ],
    ),
    (
        FaultKind::StockOut,
        &[
            // GCE
            "resource_pool_exhausted",
            "insufficient_capacity",
            "does not have enough resources",
            "does not have available resources",
            "no available resources",
            // AWS
            "insufficientinstancecapacity",
            "insufficient capacity",
            "not have sufficient",
            "no spot capacity",
            "capacity-not-available",
            "unfulfillablecapacity",
            "reservationcapacityexceeded",
            "spotmaxpricetoolow",
            // Azure
            "allocationfailed",
            "allocationrequest",
            "skunotavailable",
            // OpenStack
            "no valid host",
        ],
    ),
];

/// `Unreachable` stands for throttling. `None`: the words do not say.
pub fn diagnose(words: &str) -> Option<FaultKind> {
    let words = words.to_lowercase();
    let is_said = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    PHRASES.iter().find(|(_, phrases)| is_said(phrases)).map(|(kind, _)| *kind)
}

/// Why a machine could not be created.
pub(crate) fn creation_fault(words: String) -> Fault {
    fault(diagnose(&words).unwrap_or(FaultKind::Misconfigured), words)
}

/// The shape of an error at GCE and Azure.
#[derive(serde::Deserialize)]
pub(crate) struct Coded {
    #[serde(default, alias = "reason")]
    pub code: String,
    #[serde(default)]
    pub message: String,
}

impl Coded {
    pub fn words<'a>(errors: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        let each = errors.into_iter().map(|it| format!("{}: {}", it.code, it.message));
        each.reduce(|all, next| format!("{all}; {next}"))
    }
}

#[cfg(test)]
mod tests {
    use windlass_core::object::FaultKind::{Quota, StockOut, Unreachable};

    use super::*;

    #[test]
    fn words_that_look_alike_are_told_apart() {
        for (words, kind) in [
            ("rateLimitExceeded: Quota exceeded for quota metric 'Queries'", Some(Unreachable)),
            ("quotaExceeded: Quota 'NVIDIA_H100_GPUS' exceeded", Some(Quota)),
            ("RequestLimitExceeded: Request limit exceeded.", Some(Unreachable)),
            ("VcpuLimitExceeded", Some(Quota)),
            ("more vCPU capacity than your current vCPU limit of 0 allows", Some(Quota)),
            ("Max spot instance count exceeded.", Some(Quota)),
            ("There is no Spot capacity available that matches your request.", Some(StockOut)),
            ("OverconstrainedZonalAllocationRequest", Some(StockOut)),
            ("The security group 'sg-1' does not exist in VPC 'vpc-1'", None),
        ] {
            assert_eq!(diagnose(words), kind, "{words}");
        }
    }
}
