//! What a scaler needs to know of its target and that target's pods.

use std::sync::LazyLock;

use regex::Regex;
use windlass_core::object::{self as model, Expectation, Operator, Requirement, Selector};
use windlass_core::replicas::{Readiness, Replica};

use crate::formats::leader_worker_set::{Templates, WORKER_INDEX};
use crate::manifest::requests_from_limits;
use crate::translate::{phase, requests::is_pod_level};
use crate::wire::{Condition, Meta, Pod, PodTemplate};
use crate::{Translator, time_of};

wire! {
    /// A workload of any kind.
    pub struct Target {
        pub metadata: Meta,
        pub spec: TargetSpec,
    }

    pub struct TargetSpec {
        pub template: Option<PodTemplate>,
        pub leader_worker_template: Option<Templates>,
    }
}

impl Target {
    /// `selector` is its scale's.
    pub fn expectation(
        self,
        scaler: model::Key,
        mut selector: Selector,
        replicas: u32,
        translator: &Translator,
    ) -> Expectation {
        let (size, template) = match self.spec.leader_worker_template {
            Some(gang) => {
                // The scale selects only leaders.
                selector.0.retain(|rule| &*rule.key != WORKER_INDEX);
                (gang.workers() + 1, Some(gang.worker_template))
            }
            None => (1, self.spec.template),
        };
        let template = template.map(|PodTemplate { metadata, mut spec }| {
            let Meta { name, namespace, uid, .. } = self.metadata;
            requests_from_limits(&mut spec, None);
            let metadata = Meta { name, namespace, uid, ..metadata };
            Box::new(translator.pod(&Pod { metadata, spec, ..Pod::default() }))
        });
        Expectation { key: scaler, selector, pods: replicas.saturating_mul(size), template }
    }
}

pub fn replica(pod: &Pod) -> Replica {
    let created = pod.metadata.created().unwrap_or_default();
    Replica {
        phase: phase(&pod.status),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        created,
        started: pod.status.start_time.map(time_of),
        readiness: Condition::find(&pod.status.conditions, "Ready").map(|it| Readiness {
            ready: it.holds(),
            since: it.last_transition_time.map_or(created, time_of),
        }),
        serving: None,
    }
}

/// In thousandths, as the HPA counts it. `None` if a container that counts requests none.
pub fn request(pod: &Pod, resource: &str, container: Option<&str>) -> Option<i64> {
    let whole = pod.spec.resources.requests.get(resource);
    if let Some(amount) = whole.filter(|_| container.is_none() && is_pod_level(resource)) {
        return Some(amount.milli());
    }
    let sidecars = pod.spec.init_containers.iter().filter(|it| it.is_sidecar());
    let counted = sidecars
        .chain(&pod.spec.containers)
        .filter(|it| container.is_none_or(|name| name == it.name));
    let amounts = counted.map(|it| it.resources.requests.get(resource).copied());
    Some(amounts.reduce(|sum, amount| Some(sum? + amount?))??.milli())
}

/// From the syntax of `kubectl -l`, which a scale's status has. `None` if it selects every pod.
pub fn parse_selector(text: &str) -> Option<Selector> {
    static RULE: LazyLock<Regex> = LazyLock::new(|| {
        let rule = r"(!?) *([^ ,=!()]+) *(?:(==?|!=) *([^ ,=!()]*)| (in|notin) *\(([^()]*)\))?";
        Regex::new(&format!("^ *{rule} *(?:,|$)")).expect("it is valid")
    });
    let (mut rest, mut rules) = (text, Vec::new());
    while !rest.is_empty() {
        let parts = RULE.captures(rest)?;
        let part = |a, b| parts.get(a).or(parts.get(b)).map_or("", |it| it.as_str());
        let values = part(4, 6).split(',').map(|value| value.trim().into()).collect();
        let operator = match (&parts[1], part(3, 5)) {
            ("", "") => Operator::Exists,
            ("", "!=" | "notin") => Operator::NotIn(values),
            ("", _) => Operator::In(values),
            (_, "") => Operator::DoesNotExist,
            _ => return None,
        };
        rules.push(Requirement { key: parts[2].into(), operator });
        rest = &rest[parts[0].len()..];
    }
    (!rules.is_empty()).then_some(Selector(rules))
}
