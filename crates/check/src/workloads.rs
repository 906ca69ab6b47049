//! What a workload asks of its scheduler, and schedulers that share GPUs.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use windlass_api::ignored_keys;

use crate::catalog::{Subject, items};
use crate::input::{Input, Runner};
use crate::{Report, Rule};

/// Of a container that SIGKILL or SIGTERM ended.
const EXIT_CODES: [u32; 2] = [137, 143];

pub fn check(input: &Input, report: &mut Report) {
    check_schedulers(input, report);
    input.catalog.of_kind("Job").for_each(|job| check_failure_policy(job, report));
    for runner in input.runners() {
        for ignored in ignored_keys(&runner.template.metadata, runner.workload) {
            let consequence = format!("{} has no effect", ignored.key);
            report.find(Rule::IgnoredKey, runner.subject, consequence, ignored.fix);
        }
    }
}

fn check_schedulers(input: &Input, report: &mut Report) {
    let mut seen = HashSet::new();
    let mut by_scheduler: BTreeMap<&str, Vec<&Runner>> = BTreeMap::new();
    for runner in input.runners().filter(|it| !it.pod.standing.part_of_node) {
        let (shape, spec) = (&runner.pod.shape, &runner.template.spec);
        let name = &*spec.scheduler_name;
        let name = if name.is_empty() { "default-scheduler" } else { name };
        let wants_gpus = shape.requests.gpus() > 0 || !spec.resource_claims.is_empty();
        if wants_gpus && seen.insert((name, &shape.nodes)) {
            by_scheduler.entry(name).or_default().push(runner);
        }
    }
    for (name, runners) in &by_scheduler {
        for (other, rivals) in by_scheduler.iter().filter(|(other, _)| name < *other) {
            let Some([runner, rival]) = sharing_nodes(input, runners, rivals) else { continue };
            let consequence = format!(
                "{name} places it on GPUs where {other} places {}: the two can give out the same GPU, and break each other's gangs",
                rival.subject
            );
            let fix = "Use one scheduler for GPU work, or give each a tainted pool of its own";
            report.find(Rule::TwoSchedulers, runner.subject, consequence, fix);
        }
    }
}

/// One of each that can go to the same GPU pool or, if the input has none, that select alike.
fn sharing_nodes<'a>(
    input: &Input,
    runners: &[&'a Runner<'a>],
    rivals: &[&'a Runner<'a>],
) -> Option<[&'a Runner<'a>; 2]> {
    let mut pools = input.pools.iter().filter(|pool| pool.has_gpus).peekable();
    if pools.peek().is_none() {
        let selection =
            |it: &'a Runner| (&it.pod.shape.nodes.selector, &it.pod.shape.nodes.affinity);
        let rivals: HashMap<_, _> = rivals.iter().rev().map(|it| (selection(it), *it)).collect();
        return runners.iter().find_map(|it| Some([*it, *rivals.get(&selection(it))?]));
    }
    pools.find_map(|pool| {
        let fits = |it: &&&Runner| it.pod.shape.nodes.rejection(&pool.node).is_none();
        Some([*runners.iter().find(fits)?, *rivals.iter().find(fits)?])
    })
}

/// The first rule that matches a preempted pod decides. Without one, the failure is counted.
fn check_failure_policy(job: &Subject, report: &mut Report) {
    let value = job.value();
    let matches_preemption = |rule: &&Value| {
        let (codes, mut conditions) = (&rule["onExitCodes"], items(&rule["onPodConditions"]));
        let is_listed = |code: &u32| items(&codes["values"]).any(|it| it == code);
        conditions.any(|it| it["type"] == "DisruptionTarget" && it["status"] != "False")
            || (codes.is_object()
                && EXIT_CODES.iter().any(|code| is_listed(code) == (codes["operator"] == "In")))
    };
    let (spec, status) = (&value["spec"], &value["status"]);
    let rule = items(&spec["podFailurePolicy"]["rules"]).find(matches_preemption);
    let consequence = match rule.and_then(|rule| rule["action"].as_str()).unwrap_or("Count") {
        _ if items(&status["conditions"])
            .any(|it| it["type"] == "Complete" || it["type"] == "Failed") =>
        {
            return;
        }
        "FailJob" | "FailIndex" => {
            "A rule of its podFailurePolicy fails it when a pod is preempted or its node is reclaimed"
        }
        "Count" if spec["backoffLimit"] == 0 || spec["backoffLimitPerIndex"] == 0 => {
            "With no retry allowed, it fails when a pod is preempted or its node is reclaimed"
        }
        _ => return,
    };
    let fix = "Put first in podFailurePolicy.rules: {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}";
    report.find(Rule::PreemptionFailsJob, job, consequence, fix);
}
