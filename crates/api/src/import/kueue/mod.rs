//! A ClusterQueue becomes a leaf, a Cohort its parent, and a LocalQueue one of its aliases.

mod quotas;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use windlass_core::object::{Name, Operator};

use self::quotas::{Flavors, Quotas, ResourceGroup};
use super::{Found, Imported, Input, NO_STRICT_ORDER, Rest, Source, unless_empty};
use crate::Quantity;
use crate::crd::queue::{Preempt, QueueSpec, Reclaim, State};
use crate::keys::NAMESPACE_NAME;
use crate::manifest::Error;
use crate::translate::{Problems, label_selector};
use crate::wire::{Present, Strings};

const fn source(name: &'static str, plural: &'static str) -> Source {
    Source { group: "kueue.x-k8s.io", versions: &["v1beta2", "v1beta1", "v1alpha1"], name, plural }
}

pub(super) static CLUSTER_QUEUE: Source = source("ClusterQueue", "clusterqueues");
pub(super) static COHORT: Source = source("Cohort", "cohorts");
pub(super) static LOCAL_QUEUE: Source = source("LocalQueue", "localqueues");
pub(super) static FLAVOR: Source = source("ResourceFlavor", "resourceflavors");
pub(super) static PRIORITY_CLASS: Source =
    source("WorkloadPriorityClass", "workloadpriorityclasses");
pub(super) static NAMESPACE: Source =
    Source { group: "", versions: &["v1"], name: "Namespace", plural: "namespaces" };

const ADVICE: [&str; 2] = [
    "Kueue: to replace it, remove its controller and its webhooks, and give `windlass run` \
     --admit kueue, which resumes suspended Jobs. Workloads of other kinds that are suspended, \
     and pods that Kueue has gated, must be let go or created again.",
    "Kueue: its controller must stay for admission checks, MultiKueue and ProvisioningRequests. \
     Then leave the quotas with it, and give `windlass run` --trust-kueue.",
];

wire! {
    pub struct ClusterQueue {
        pub spec: ClusterQueueSpec,
    }

    pub struct ClusterQueueSpec {
        #[serde(alias = "cohort")]
        pub cohort_name: String,
        pub resource_groups: Vec<ResourceGroup>,
        pub namespace_selector: Option<LabelSelector>,
        pub queueing_strategy: String,
        pub preemption: Preemption,
        pub stop_policy: Option<StopPolicy>,
        pub fair_sharing: FairSharing,
        // It goes with the order of flavors, whose loss is reported where there are several.
        pub flavor_fungibility: Present,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Preemption {
        pub reclaim_within_cohort: Option<Reclaim>,
        pub within_cluster_queue: Option<Within>,
        pub borrow_within_cohort: Borrowing,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Borrowing {
        pub policy: Option<Preempt>,
    }

    pub struct FairSharing {
        pub weight: Option<Quantity>,
    }

    pub struct Cohort {
        pub spec: CohortSpec,
    }

    pub struct CohortSpec {
        #[serde(alias = "parent")]
        pub parent_name: String,
        pub resource_groups: Vec<ResourceGroup>,
        pub fair_sharing: FairSharing,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct LocalQueue {
        pub spec: LocalQueueSpec,
    }

    pub struct LocalQueueSpec {
        pub cluster_queue: Name,
        pub stop_policy: Option<StopPolicy>,
        #[serde(flatten)]
        pub rest: Rest,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub enum StopPolicy {
    None,
    Hold,
    HoldAndDrain,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub enum Within {
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
}

impl FairSharing {
    fn weight(&self) -> Option<f64> {
        self.weight.map(|weight| weight.milli() as f64 / 1000.0).filter(|weight| *weight != 1.0)
    }
}

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let queues = input.all::<ClusterQueue>(&CLUSTER_QUEUE)?;
    let cohorts = input.all::<Cohort>(&COHORT)?;
    let locals = input.all::<LocalQueue>(&LOCAL_QUEUE)?;
    report_local_queues(&locals, &queues, out);
    if queues.is_empty() && cohorts.is_empty() {
        return Ok(());
    }
    out.advice.extend(ADVICE);
    for class in input.all::<Present>(&PRIORITY_CLASS)? {
        out.lose(&class.origin, "it has no counterpart; give the pods a PriorityClass");
    }
    let flavors = Flavors::read(input, out)?;
    let namespaces = input.all::<Present>(&NAMESPACE)?;
    // The two kinds may share a name.
    let name_of = |cohort: &str| match queues.iter().any(|it| *it.metadata.name == *cohort) {
        true => format!("{cohort}-cohort"),
        false => cohort.to_owned(),
    };
    let parent_of = |cohort: &str| (!cohort.is_empty()).then(|| name_of(cohort));

    // A cohort needs no object of its own.
    let mut tree = BTreeMap::new();
    let declared = |name: &str| cohorts.iter().find(|it| *it.metadata.name == *name);
    let parents = cohorts.iter().map(|it| (&*it.object.spec.parent_name, it.document));
    let named = queues.iter().map(|it| (&*it.object.spec.cohort_name, it.document)).chain(parents);
    for (name, document) in named.chain(cohorts.iter().map(|it| (&*it.metadata.name, it.document)))
    {
        if !name.is_empty() {
            tree.insert(name, (document, Quotas::default()));
        }
    }
    for Found { document, metadata, origin, object: ClusterQueue { spec } } in &queues {
        let mut quotas = Quotas::default();
        quotas.add_own(&spec.resource_groups, &flavors, origin, out);
        quotas.bar_other_models(&flavors);
        if let Some((_, of_cohort)) = tree.get_mut(&*spec.cohort_name) {
            of_cohort.add_child(&quotas);
        }
        let own: Vec<_> =
            locals.iter().filter(|it| it.object.spec.cluster_queue == metadata.name).collect();
        let ours = QueueSpec {
            parent: parent_of(&spec.cohort_name),
            allowed_namespaces: spec.allowed_namespaces(&own, &namespaces, origin, out),
            aliases: unless_empty(
                own.iter().map(|it| it.metadata.key().to_string()).collect::<Vec<_>>(),
            ),
            resources: quotas.shares(spec.cohort_name.is_empty(), &flavors),
            ..spec.policies(origin, out)
        };
        out.add_queue(&metadata.name, origin, document, ours)?;
    }

    let parent_name = |name: &str| declared(name).map_or("", |it| &*it.object.spec.parent_name);
    let depth = |name: &str| {
        let ancestors = std::iter::successors(Some(parent_name(name)), |it| Some(parent_name(it)));
        ancestors.take(cohorts.len() + 1).take_while(|it| !it.is_empty()).count()
    };
    let mut upwards: Vec<_> = tree.keys().copied().collect();
    upwards.sort_by_cached_key(|name| std::cmp::Reverse(depth(name)));
    for name in upwards {
        let Some((document, mut quotas)) = tree.remove(name) else { continue };
        let (origin, implicit) = (format!("Cohort {name}"), CohortSpec::default());
        let spec = declared(name).map_or(&implicit, |it| &it.object.spec);
        if depth(name) > cohorts.len() {
            out.lose(&origin, "its parents form a cycle, so its queues will start nothing");
        }
        out.lose_fields(&origin, "spec", &spec.rest);
        quotas.add_own(&spec.resource_groups, &flavors, &origin, out);
        if let Some((_, of_parent)) = tree.get_mut(&*spec.parent_name) {
            of_parent.add_child(&quotas);
        }
        let ours = QueueSpec {
            parent: parent_of(&spec.parent_name),
            resources: quotas.shares(spec.parent_name.is_empty(), &flavors),
            weight: spec.fair_sharing.weight(),
            ..QueueSpec::default()
        };
        out.add_queue(&name_of(name), &origin, document, ours)?;
    }
    Ok(())
}

fn report_local_queues(
    locals: &[Found<LocalQueue>],
    queues: &[Found<ClusterQueue>],
    out: &mut Imported,
) {
    for Found { origin, object: LocalQueue { spec }, .. } in locals {
        out.lose_fields(origin, "spec", &spec.rest);
        if spec.stop_policy.is_some_and(|policy| policy != StopPolicy::None) {
            out.lose(origin, "its stopPolicy has no counterpart, because it becomes an alias");
        }
        if !queues.iter().any(|queue| queue.metadata.name == spec.cluster_queue) {
            out.lose(
                origin,
                format!("its ClusterQueue {} is not in the input", spec.cluster_queue),
            );
        }
    }
}

impl ClusterQueueSpec {
    fn policies(&self, origin: &str, out: &mut Imported) -> QueueSpec {
        let preemption = &self.preemption;
        out.lose_fields(origin, "spec", &self.rest);
        out.lose_fields(origin, "spec.preemption", &preemption.rest);
        if self.queueing_strategy == "StrictFIFO" {
            out.lose(origin, NO_STRICT_ORDER);
        }
        if preemption.borrow_within_cohort.policy == Some(Preempt::LowerPriority) {
            out.lose(
                origin,
                "borrowWithinCohort has no counterpart; it reclaims up to its fair share",
            );
        }
        if preemption.within_cluster_queue == Some(Within::LowerOrNewerEqualPriority) {
            out.lose(origin, "work of equal priority is no longer preempted");
        }
        QueueSpec {
            weight: self.fair_sharing.weight(),
            reclaim: preemption.reclaim_within_cohort.or(Some(Reclaim::Never)),
            preempt: Some(match preemption.within_cluster_queue {
                None | Some(Within::Never) => Preempt::Never,
                Some(_) => Preempt::LowerPriority,
            }),
            state: match self.stop_policy {
                Some(StopPolicy::Hold) => Some(State::Hold),
                Some(StopPolicy::HoldAndDrain) => Some(State::Drain),
                Some(StopPolicy::None) | None => None,
            },
            ..QueueSpec::default()
        }
    }

    /// In Kueue a namespace needs a LocalQueue and must match the selector. If the input has no
    /// LocalQueue for this queue, the selector alone decides.
    fn allowed_namespaces(
        &self,
        locals: &[&Found<LocalQueue>],
        namespaces: &[Found<Present>],
        origin: &str,
        out: &mut Imported,
    ) -> Option<Vec<String>> {
        let selector = label_selector(self.namespace_selector.as_ref(), &mut Problems::default());
        let mut candidates: BTreeSet<&Name> =
            locals.iter().map(|it| &it.metadata.namespace).collect();
        if candidates.is_empty() {
            if selector.0.is_empty() {
                return None;
            }
            candidates.extend(namespaces.iter().map(|it| &it.metadata.name));
            for rule in selector.0.iter().filter(|rule| &*rule.key == NAMESPACE_NAME) {
                if let Operator::In(names) = &rule.operator {
                    candidates.extend(names);
                }
            }
        }
        let needs_labels = selector.0.iter().any(|rule| !matches!(&*rule.key, "" | NAMESPACE_NAME));
        candidates.retain(|name| {
            let known = namespaces.iter().find(|it| it.metadata.name == **name);
            if needs_labels && known.is_none() {
                out.lose(
                    origin,
                    format!(
                        "namespace {name} is not allowed, because its labels are not in the input"
                    ),
                );
                return false;
            }
            let mut labels: Strings = known.map_or_default(|it| it.metadata.labels.clone());
            labels.insert(NAMESPACE_NAME, (*name).clone());
            selector.matches(&labels.to_labels())
        });
        if candidates.is_empty() {
            out.lose(
                origin,
                "its namespaceSelector matches no namespace in the input, so it admits none",
            );
        } else if needs_labels {
            out.lose(origin, "its namespaceSelector became a fixed list");
        }
        Some(candidates.into_iter().map(|name| name.to_string()).collect())
    }
}
