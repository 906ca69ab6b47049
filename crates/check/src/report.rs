use std::collections::BTreeSet;

use serde::Serialize;

use crate::catalog::Subject;

macro_rules! rules {
    ($($variant:ident = $id:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Rule {
            $(#[serde(rename = $id)] $variant,)*
        }

        impl Rule {
            pub const IDS: &[&str] = &[$($id),*];

            pub fn id(self) -> &'static str {
                Self::IDS[self as usize]
            }
        }
    };
}

rules! {
    Invalid = "invalid",
    RemovedApi = "removed-api",
    IgnoredKey = "ignored-key",
    UtilizationWithoutRequests = "utilization-without-requests",
    ReplicasAndSizeFight = "hpa-and-vpa",
    ScalesOnMemory = "scales-on-memory",
    ScalesOnLatency = "scales-on-latency",
    ExtremeTarget = "extreme-target",
    NoReadinessProbe = "no-readiness-probe",
    NoDisruptionBudget = "no-pdb",
    NoUpperBound = "no-upper-bound",
    UnknownVllmMetric = "unknown-vllm-metric",
    NoOnDemandPool = "no-on-demand-pool",
    GpuPoolUntainted = "gpu-pool-untainted",
    GraceTooLong = "grace-too-long",
    BudgetAgainstReclaim = "pdb-against-reclaim",
    SpotWithoutToleration = "spot-without-toleration",
    GangNeverFits = "gang-never-fits",
    GangBelowMinimum = "gang-below-minimum",
    TwoSchedulers = "two-schedulers",
    TwoAutoscalers = "two-autoscalers",
    PreemptionFailsJob = "preemption-fails-job",
    RemovedGate = "removed-gate",
    MissingGate = "missing-gate",
    KubeletRoll = "kubelet-roll",
    RemovedAdmissionPlugin = "removed-admission-plugin",
    AlphaGroups = "v1alpha2",
    ImplicitGang = "implicit-gang",
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub findings: Vec<Finding>,
    pub not_checked: BTreeSet<Unchecked>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// Both are `None` on a live cluster.
    pub file: Option<String>,
    pub line: Option<u64>,
    /// Its kind and name.
    pub object: String,
    #[serde(skip)]
    pub namespace: String,
    pub id: Rule,
    pub consequence: String,
    pub fix: String,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unchecked {
    pub what: String,
    pub why: String,
}

impl Report {
    pub(crate) fn find(
        &mut self,
        id: Rule,
        subject: &Subject,
        consequence: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.findings.push(Finding {
            file: Some(subject.document.file.to_string()),
            line: Some(subject.document.line),
            object: subject.to_string(),
            namespace: subject.key.namespace.to_string(),
            id,
            consequence: consequence.into(),
            fix: fix.into(),
        });
    }

    /// `effect` is what does not happen, and `cause` what is wrong with the spec.
    pub(crate) fn invalid(&mut self, subject: &Subject, effect: &str, cause: &str) {
        self.find(Rule::Invalid, subject, effect, format!("Mend this: {cause}"));
    }

    pub fn skip(&mut self, what: impl Into<String>, why: impl Into<String>) {
        self.not_checked.insert(Unchecked { what: what.into(), why: why.into() });
    }
}
