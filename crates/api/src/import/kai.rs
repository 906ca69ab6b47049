use std::collections::BTreeMap;

use super::{Found, Imported, Input, Rest, Source, unless_empty};
use crate::crd::queue::{QueueSpec, ResourceShare};
use crate::manifest::Error;
use crate::{Quantity, parse_duration};

pub(super) static QUEUE: Source =
    Source { group: "scheduling.run.ai", versions: &["v2"], name: "Queue", plural: "queues" };

const DEFAULT_PRIORITY: i32 = 100;
/// Each resource, and the thousandths of it in one of KAI's units: GPUs, millicores, megabytes.
const UNITS: [(&str, f64); 3] = [("nvidia.com/gpu", 1e3), ("cpu", 1.0), ("memory", 1e9)];
/// In KAI's units. It stands in for a quota without end, being more than any cluster has.
const PLENTY: f64 = 1e9;

const ADVICE: [&str; 2] = [
    "KAI: none of its controllers is needed. Keep its PodGroup CRD if you or an operator write \
     PodGroups; the gangs that its pod-grouper made are inferred.",
    "KAI: pods with a gpu-fraction or gpu-memory annotation need its scheduler and binder, and \
     stay pending under Windlass.",
];

wire! {
    pub struct Queue {
        pub spec: Spec,
    }

    pub struct Spec {
        pub display_name: String,
        pub parent_queue: String,
        pub priority: Option<i32>,
        pub resources: Resources,
        pub preempt_min_runtime: Option<String>,
        pub reclaim_min_runtime: Option<String>,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Resources {
        pub gpu: Resource,
        pub cpu: Resource,
        pub memory: Resource,
        #[serde(flatten)]
        pub rest: Rest,
    }

    /// A negative amount is unlimited.
    pub struct Resource {
        pub quota: f64,
        pub limit: f64,
        pub over_quota_weight: f64,
        #[serde(flatten)]
        pub rest: Rest,
    }
}

impl Spec {
    /// In the order of [`UNITS`].
    fn amounts(&self) -> [&Resource; 3] {
        [&self.resources.gpu, &self.resources.cpu, &self.resources.memory]
    }
}

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let queues = input.all::<Queue>(&QUEUE)?;
    out.advice.extend(ADVICE.iter().filter(|_| !queues.is_empty()));
    let specs = || queues.iter().map(|queue| &queue.object.spec);
    let is_ranked = specs().any(|spec| spec.priority.is_some_and(|it| it != DEFAULT_PRIORITY));
    let is_rationed = [0, 1, 2].map(|at| specs().any(|spec| spec.amounts()[at].quota > 0.0));
    for Found { document, metadata, origin, object: Queue { spec } } in &queues {
        out.lose_fields(origin, "spec", &spec.rest);
        out.lose_fields(origin, "spec.resources", &spec.resources.rest);
        let weight = spec.resources.gpu.over_quota_weight;
        let mut resources = BTreeMap::new();
        for ((theirs, (name, unit)), is_rationed) in
            spec.amounts().into_iter().zip(UNITS).zip(is_rationed)
        {
            out.lose_fields(origin, "spec.resources.*", &theirs.rest);
            if theirs.over_quota_weight != weight && is_rationed {
                out.lose(origin, format!("the overQuotaWeight of {name} gave way to that of GPUs"));
            }
            if theirs.quota < 0.0 && theirs.limit < 0.0 && !is_rationed {
                continue;
            }
            let (share, change) = theirs.share(unit);
            if let Some(change) = change {
                out.lose(origin, format!("{name} {change}"));
            }
            resources.insert(name.to_owned(), share);
        }
        let runtimes = [&spec.preempt_min_runtime, &spec.reclaim_min_runtime];
        let [preempt, reclaim] =
            runtimes.map(|text| text.as_deref().map(parse_duration).transpose());
        let seconds = |it: Result<Option<_>, _>| it.map_err(|cause| document.error(cause));
        let (preempt, reclaim) = (seconds(preempt)?, seconds(reclaim)?);
        if preempt != reclaim {
            out.lose(
                origin,
                "the longer of preemptMinRuntime and reclaimMinRuntime now applies to both",
            );
        }
        let ours = QueueSpec {
            parent: Some(spec.parent_queue.clone()).filter(|parent| !parent.is_empty()),
            resources: unless_empty(resources),
            weight: Some(weight).filter(|weight| *weight != 1.0),
            priority: is_ranked.then(|| spec.priority.unwrap_or(DEFAULT_PRIORITY)),
            min_runtime: preempt.max(reclaim).map(|longest| format!("{}s", longest.as_secs())),
            ..QueueSpec::default()
        };
        out.add_queue(&metadata.name, origin, document, ours)?;
    }
    Ok(())
}

impl Resource {
    /// With what the user should know about it.
    fn share(&self, unit: f64) -> (ResourceShare, Option<&'static str>) {
        let quantity = |amount: f64| Quantity::from_milli((amount * unit).round() as u128);
        let (quota, limit, change) = match (self.quota, self.limit) {
            (..0.0, ..0.0) => (PLENTY, None, Some("has an unlimited quota, now a very large one")),
            (quota, ..0.0) => (quota, None, None),
            (..=0.0, 0.0) => (0.0, Some(0.0), Some("has a limit of 0, as an unset one is in KAI")),
            (..0.0, limit) => (limit, Some(limit), None),
            (quota, 0.0) => {
                (quota, Some(quota), Some("has no limit set, so its quota is its limit"))
            }
            (quota, limit) if quota > limit => {
                (limit, Some(limit), Some("had its quota lowered to its limit"))
            }
            (quota, limit) => (quota, Some(limit), None),
        };
        let (quota, limit) = (Some(quantity(quota)), limit.map(quantity));
        (ResourceShare { quota, limit, ..ResourceShare::default() }, change)
    }
}
