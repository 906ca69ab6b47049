//! HorizontalPodAutoscalers, WorkloadScalers and VerticalPodAutoscalers.

use windlass_api::crd::scaler::{Origin, Scaler, Via};
use windlass_api::import::hpa::is_latency;
use windlass_api::sizing::{self, Vpa};
use windlass_core::object::{Key, MEMORY};
use windlass_core::replicas::{Metric, MetricKind, Target};
use windlass_core::sizing::{Mode, Resource};

use crate::catalog::{Subject, items};
use crate::input::{Input, Runner};
use crate::{Report, Rule};

/// In percent of the request.
const SENSIBLE_TARGETS: std::ops::RangeInclusive<u32> = 20..=90;
/// A maximum this high was chosen never to be reached.
const ENDLESS_REPLICAS: u32 = 1000;

pub fn check(input: &Input, report: &mut Report) {
    for (subject, scaler) in &input.scalers {
        match scaler {
            Ok(scaler) => check_scaler(input, subject, scaler, report),
            Err(_) if subject.value()["spec"]["maxReplicas"].is_null() => {
                let consequence = "It has no maxReplicas, so the API server refuses it";
                report.find(
                    Rule::NoUpperBound,
                    subject,
                    consequence,
                    "Set maxReplicas to what you can afford",
                );
            }
            Err(cause) => report.invalid(subject, "It cannot scale anything", cause),
        }
    }
    for sizer in input.sizers.values().flatten() {
        if let Some(subject) = input.catalog.find(sizing::KIND, &sizer.key) {
            check_sizer(subject, sizer, report);
        }
    }
}

fn check_scaler(input: &Input, subject: &Subject, scaler: &Scaler, report: &mut Report) {
    let (kind, namespace) = (&scaler.target.kind, &scaler.key.namespace);
    let target = input.catalog.find(kind, &Key::new(namespace.clone(), &*scaler.target.name));
    let target = target.and_then(|subject| input.runner(subject));
    if scaler.spec.max_replicas >= ENDLESS_REPLICAS {
        let most = scaler.spec.max_replicas;
        let consequence = format!(
            "A maximum of {most} bounds nothing: one bad metric can fill the cluster or the bill"
        );
        report.find(
            Rule::NoUpperBound,
            subject,
            consequence,
            "Set maxReplicas to what you can afford",
        );
    }
    for (metric, origin) in scaler.spec.metrics.iter().zip(&scaler.origins) {
        check_metric(subject, metric, origin, report);
        if let Some(target) = target {
            check_requests(subject, metric, origin, target, report);
        }
    }
    // One that Windlass serves leaves such a resource alone.
    for sizer in
        input.sizers.get(&scaler.target()).into_iter().flatten().filter(|sizer| !sizer.is_ours)
    {
        let Some(policy) = sizer.policy.as_ref().ok().filter(|it| it.mode != Mode::Off) else {
            continue;
        };
        let mut yielded = policy.clone();
        sizer.yield_to([scaler], &mut yielded);
        if yielded != *policy {
            let consequence = format!(
                "VerticalPodAutoscaler {} changes the requests that this target is a share of, so the two undo each other",
                sizer.key.name
            );
            let fix = "Take that resource out of the VPA's controlledResources, or name the recommender windlass";
            report.find(Rule::ReplicasAndSizeFight, subject, consequence, fix);
        }
    }
    match target {
        Some(target) => check_target(input, scaler, target, report),
        None => report.skip(
            format!("requests, probes and budget behind {subject}"),
            format!(
                "its target, {kind} {}, is not in the input or is no built-in kind",
                scaler.target.name
            ),
        ),
    }
}

fn is_resource(metric: &Metric) -> bool {
    matches!(metric.kind, MetricKind::Resource | MetricKind::ContainerResource)
}

fn check_metric(subject: &Subject, metric: &Metric, origin: &Origin, report: &mut Report) {
    let name = &metric.name;
    if is_resource(metric) && &**name == MEMORY {
        let consequence = "Most programs keep their memory when load falls or replicas are added, so it grows and does not shrink";
        report.find(
            Rule::ScalesOnMemory,
            subject,
            consequence,
            "Scale on CPU, requests or queue length, and size memory with a VPA",
        );
    }
    let query = if let Via::Prometheus(source) = &origin.via { &*source.query } else { "" };
    if is_latency(name) || is_latency(query) {
        let consequence = format!(
            "{name} is a latency, which does not halve when replicas double, so the count swings"
        );
        let fix = "Scale on running plus queued requests; for vLLM, SGLang or Triton, use a WorkloadScaler's inference.latencyTarget";
        report.find(Rule::ScalesOnLatency, subject, consequence, fix);
    }
    if let Target::Utilization(percent) = metric.target
        && !SENSIBLE_TARGETS.contains(&percent)
    {
        let effect = match percent < *SENSIBLE_TARGETS.start() {
            true => "most of what is paid for stands idle",
            false => "pods are overloaded before new ones can start",
        };
        let consequence = format!("At a target of {percent}% of {name}, {effect}");
        report.find(
            Rule::ExtremeTarget,
            subject,
            consequence,
            "Use 50 to 80%, with requests near what a busy pod uses",
        );
    }
}

fn check_requests(
    subject: &Subject,
    metric: &Metric,
    origin: &Origin,
    target: &Runner,
    report: &mut Report,
) {
    let (spec, name) = (&target.template.spec, &metric.name);
    let has = |resources: &windlass_api::wire::Requirements| {
        resources.requests.iter().any(|(of, _)| of == name)
    };
    if !matches!(metric.target, Target::Utilization(_))
        || (origin.container.is_none() && has(&spec.resources))
    {
        return;
    }
    let running =
        spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.is_sidecar()));
    let mut measured =
        running.filter(|it| origin.container.as_ref().is_none_or(|only| *only == it.name));
    if let Some(container) = measured.find(|container| !has(&container.resources)) {
        let consequence = format!(
            "Container {} requests no {name}, so utilization is undefined and nothing is scaled",
            container.name
        );
        let fix = format!(
            "Set resources.requests.{name} on every container, or use an AverageValue target"
        );
        report.find(Rule::UtilizationWithoutRequests, subject, consequence, fix);
    }
}

fn check_target(input: &Input, scaler: &Scaler, target: &Runner, report: &mut Report) {
    let subject = target.subject;
    let value = subject.value();
    let mut containers = items(&value["spec"]["template"]["spec"]["containers"]);
    if containers.clone().all(|container| container["image"].is_null()) {
        report.skip(
            "readiness probes",
            "containers without an image, as in a snapshot, have lost their probes too",
        );
    } else if containers.all(|container| container["readinessProbe"].is_null()) {
        let consequence = "New replicas get traffic and count as capacity before they can serve";
        report.find(Rule::NoReadinessProbe, subject, consequence, "Add a readinessProbe");
    }
    if scaler.spec.max_replicas > 1 && input.budget_of(&target.pod).is_none() {
        let consequence =
            "A node drain or a scale-down of nodes can evict all of its replicas at once";
        report.find(
            Rule::NoDisruptionBudget,
            subject,
            consequence,
            "Add a PodDisruptionBudget with maxUnavailable",
        );
    }
}

fn check_sizer(subject: &Subject, sizer: &Vpa, report: &mut Report) {
    let policy = match &sizer.policy {
        Ok(policy) => policy,
        Err(cause) => return report.invalid(subject, "It cannot size anything", cause),
    };
    let named = policy.containers.iter().map(|(_, rules)| rules);
    let mut all = named.chain(policy.containers.is_empty().then_some(&policy.other_containers));
    let is_unbounded = all.any(|rules| {
        Resource::ALL.iter().any(|it| rules.controlled[*it] && rules.max[*it] == i64::MAX)
    });
    // Windlass evicts only for a size that fits.
    if is_unbounded && policy.mode != Mode::Off && !sizer.is_ours {
        let consequence =
            "It can raise requests past the largest node, and the evicted pod then never starts";
        report.find(
            Rule::NoUpperBound,
            subject,
            consequence,
            "Set maxAllowed in its containerPolicies",
        );
    }
}
