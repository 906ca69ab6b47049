//! Spot and preemptible nodes, and the work that goes on them.

use std::collections::HashMap;
use std::time::Duration;

use windlass_core::object::{
    CapacityType, Effect, Node, NodeRules, NodeSelector, SPOT_LABELS, Selector, Taint,
};

use crate::input::{Input, Pool, Runner};
use crate::{Report, Rule};

const GKE: &str = "cloud.google.com/";
const GKE_GRACE: Duration = Duration::from_secs(15);
const GPU_TAINT: &str = "nvidia.com/gpu";
/// Cluster DNS tolerates these.
const SYSTEM_TAINTS: [&str; 2] = ["CriticalAddonsOnly", "node-role.kubernetes.io/control-plane"];
/// The taints that GKE's guides add and that AKS always sets, by a part of their labels' keys.
const USUAL_TAINTS: [(&str, &str, &str); 4] = [
    ("gke-preemptible", "cloud.google.com/gke-preemptible", "true"),
    ("gke-spot", "cloud.google.com/gke-spot", "true"),
    ("azure.com/scalesetpriority", "kubernetes.azure.com/scalesetpriority", "spot"),
    ("azure.com/priority", "kubernetes.azure.com/scalesetpriority", "spot"),
];

pub fn check(input: &Input, report: &mut Report) {
    check_pools(input, report);
    let mut known = HashMap::new();
    let runners = input.runners().filter(|it| !it.pod.standing.part_of_node);
    for runner in runners.filter(|it| &*it.pod.key.namespace != "kube-system") {
        let (rules, subject) = (&runner.pod.shape.nodes, runner.subject);
        let exposure = known.entry(rules).or_insert_with(|| Exposure::of(rules, &input.pools));
        if exposure.is_on_gke_spot && runner.pod.mooring.grace > GKE_GRACE {
            let grace = runner.pod.mooring.grace.as_secs();
            let consequence = format!(
                "GKE gives a pod 15 s when it takes a node back, so a shutdown that needs {grace} s is cut short"
            );
            let fix = "Set terminationGracePeriodSeconds to 15 or less, and stop within it";
            report.find(Rule::GraceTooLong, subject, consequence, fix);
        }
        let Some(label) = exposure.required else { continue };
        check_budget(input, runner, report);
        if let Some(Taint { key, .. }) = &exposure.untolerated {
            let consequence = format!(
                "It requires {label} and does not tolerate {key}, which such nodes carry, so it stays pending"
            );
            let fix = format!("Add a toleration for {key}");
            report.find(Rule::SpotWithoutToleration, subject, consequence, fix);
        }
    }
}

/// What a pod's rules about nodes mean on spot capacity.
struct Exposure {
    is_on_gke_spot: bool,
    required: Option<&'static str>,
    untolerated: Option<Taint>,
}

impl Exposure {
    fn of(rules: &NodeRules, pools: &[Pool]) -> Self {
        let required = required_spot_label(rules);
        let selected = pools.iter().filter(|pool| rules.selects(&pool.node));
        let mut tolerated = rules.tolerations.iter().filter_map(|it| it.key.as_deref());
        let mut reachable =
            selected.clone().filter(|pool| rules.blocking_taint(&pool.node).is_none());
        let is_on_gke_spot = tolerated.any(is_gke_spot_key)
            || required.is_some_and(is_gke_spot_key)
            || (reachable.next().is_some_and(is_gke_spot) && reachable.all(is_gke_spot));
        let untolerated = required.and_then(|label| missing_toleration(rules, label, selected));
        Self { is_on_gke_spot, required, untolerated }
    }
}

fn is_gke_spot_key(key: &str) -> bool {
    key.starts_with(GKE) && SPOT_LABELS.iter().any(|(known, ..)| *known == key)
}

fn is_gke_spot(pool: &Pool) -> bool {
    pool.capacity == CapacityType::Preemptible
        || (pool.capacity == CapacityType::Spot
            && pool.node.labels.iter().any(|(key, _)| key.starts_with(GKE)))
}

fn check_pools(input: &Input, report: &mut Report) {
    let (spot, steady): (Vec<_>, Vec<_>) =
        input.pools.iter().partition(|pool| pool.capacity.can_be_reclaimed());
    for pool in spot.iter().filter(|pool| pool.has_gpus && is_gke_spot(pool)) {
        if !pool.node.taints.iter().any(|taint| &*taint.key == GPU_TAINT) {
            let consequence = "Its GPU nodes are open to any pod, so cluster DNS can land there and go down with a reclaim";
            let fix = "Taint the pool nvidia.com/gpu=present:NoSchedule. GKE omits that if no standard pool existed first";
            report.find(Rule::GpuPoolUntainted, pool.subject, consequence, fix);
        }
    }
    let keeps_out = |taint: &Taint| {
        taint.effect != Effect::PreferNoSchedule
            && !SYSTEM_TAINTS.contains(&&*taint.key)
            && !taint.key.starts_with("node.kubernetes.io/")
    };
    let has_nodes = input.catalog.has("Node");
    match spot.first() {
        _ if input.pools.is_empty() => {
            report.skip("node pools", "the input has no Nodes or NodeGroups")
        }
        Some(pool) if steady.iter().all(|it| has_nodes && it.node.taints.iter().any(keeps_out)) => {
            let consequence = "No on-demand node is open to system pods, so one reclaim can take DNS and the autoscalers with it";
            let fix = "Add a small on-demand pool without taints, and taint the spot pools";
            report.find(Rule::NoOnDemandPool, pool.subject, consequence, fix);
        }
        _ => {}
    }
}

/// The spot label without which it can go nowhere.
fn required_spot_label(rules: &NodeRules) -> Option<&'static str> {
    let required_by = |selector: &Selector| {
        let mut labels = SPOT_LABELS.iter();
        let found = labels.find(|(key, value, _)| {
            let mut own = selector.0.iter().filter(|rule| *rule.key == **key);
            let others =
                [None, Some("on-demand".into()), Some("ON_DEMAND".into()), Some("standard".into())];
            own.any(|rule| {
                let takes_others = others.iter().any(|other| rule.operator.accepts(other.as_ref()));
                let is_flag = *value == "true" && !rule.operator.accepts(None);
                rule.operator.accepts(Some(&(*value).into())) && (is_flag || !takes_others)
            })
        });
        found.map(|(key, ..)| *key)
    };
    required_by(&rules.selector).or_else(|| match &rules.affinity {
        NodeSelector::AnyOf(terms) => terms.iter().map(|term| required_by(&term.labels)).min()?,
        NodeSelector::Everywhere => None,
    })
}

/// By the pools that it selects or, if the input has none, by what such pools usually carry.
fn missing_toleration<'a>(
    rules: &NodeRules,
    label: &str,
    pools: impl Iterator<Item = &'a Pool<'a>>,
) -> Option<Taint> {
    let mut taints = pools.map(|pool| rules.blocking_taint(&pool.node)).peekable();
    if taints.peek().is_some() {
        return taints
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .find(|it| &*it.key != GPU_TAINT)
            .cloned();
    }
    let (_, key, value) = USUAL_TAINTS.iter().find(|(part, ..)| label.contains(part))?;
    let taint = Taint { key: (*key).into(), value: (*value).into(), effect: Effect::NoSchedule };
    rules.blocking_taint(&Node { taints: vec![taint], ..Node::default() }).cloned()
}

fn check_budget(input: &Input, runner: &Runner, report: &mut Report) {
    let budget = input
        .budget_of(&runner.pod)
        .and_then(|it| input.catalog.find("PodDisruptionBudget", &it.key));
    if let Some(budget) = budget {
        let consequence = format!(
            "{} runs only on spot nodes, and a reclaim ignores budgets: all of its pods can go at once",
            runner.subject
        );
        let fix =
            "Prefer spot nodes in place of requiring them, and set windlass.dev/on-demand-minimum";
        report.find(Rule::BudgetAgainstReclaim, budget, consequence, fix);
    }
}
