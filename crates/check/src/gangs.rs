//! Gangs that cannot start or stay whole, and schedulers that share GPUs.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use windlass_api::Translator;
use windlass_api::manifest::{Error, Manifests};
use windlass_core::Wait;
use windlass_core::object::{Key, NodeGroupStatus, Object};
use windlass_sim::plan;

use crate::input::{Input, Runner, Subject, items};
use crate::{Report, Rule};

/// Of a container that SIGKILL or SIGTERM ended.
const EXIT_CODES: [u32; 2] = [137, 143];

pub fn check(input: &Input, manifests: Manifests, report: &mut Report) -> Result<(), Error> {
    check_schedulers(input, report);
    input.of_kind("Job").for_each(|job| check_failure_policy(job, report));
    if input.of_kind("Scenario").next().is_some() {
        report.skip(
            "whether gangs can start",
            "a Scenario makes more nodes and pods than the input shows",
        );
        return Ok(());
    }
    let state = plan::starting_state(manifests, &Translator::default());
    let (mut objects, now) = state.map_err(|cause| Error::new("the input", None, cause))?;
    let mut subjects: HashMap<Key, &Subject> = HashMap::new();
    for object in &mut objects {
        match object {
            // What stops a purchase for now says nothing of what could ever fit.
            Object::NodeGroup(group) => {
                group.terms.paused = false;
                group.status = NodeGroupStatus { setback: None, ..group.status.clone() };
            }
            Object::NodePolicy(policy) => policy.paused = false,
            Object::Pod(pod) => {
                let gang = pod
                    .membership
                    .as_ref()
                    .map(|it| Key::new(pod.key.namespace.clone(), it.gang.name.clone()));
                let subject = input.owner_of(pod).or_else(|| input.find("Pod", &pod.key));
                gang.zip(subject)
                    .into_iter()
                    .for_each(|(gang, it)| _ = subjects.entry(gang).or_insert(it));
            }
            _ => {}
        }
    }
    let groups =
        input.subjects.iter().filter(|it| it.kind() != "Pod" && it.kind().ends_with("Group"));
    subjects.extend(groups.map(|subject| (subject.key.clone(), subject)));
    let subject_of = |gang: &Key| {
        subjects.get(gang).copied().or_else(|| input.subjects.iter().find(|it| it.key == *gang))
    };
    let (gangs, hopeless) = plan::prospects(objects, now);
    for gang in gangs.iter().filter(|gang| gang.running > 0 && gang.missing > 0) {
        let (running, missing) = (gang.running, gang.missing);
        let consequence = format!(
            "Gang {} holds room with {running} pods and lacks {missing}, so it does no work",
            gang.key
        );
        let fix = format!("See windlass explain -n {} {}", gang.key.namespace, gang.key.name);
        subject_of(&gang.key)
            .into_iter()
            .for_each(|it| report.find(Rule::GangBelowMinimum, it, &consequence, &fix));
    }
    let knows_nodes = input.of_kind("Node").next().is_some()
        || input.groups.iter().any(|it| it.terms.template.has_size());
    for (gang, wait) in hopeless {
        let (rule, fix) = match wait {
            Wait::TooFewMembers { .. } => {
                (Rule::GangBelowMinimum, "Lower its minimum, or create more pods")
            }
            Wait::Problem(_) => (Rule::Invalid, "Mend its declaration"),
            Wait::Queue(_) => {
                (Rule::GangNeverFits, "Make the gang smaller, or raise its queue's limit")
            }
            _ if knows_nodes => {
                (Rule::GangNeverFits, "Make it smaller, ease its constraints, or allow more nodes")
            }
            _ => {
                report.skip(
                    "whether gangs can fit",
                    "the input has no Nodes, and no NodeGroup with a template",
                );
                continue;
            }
        };
        let consequence = format!(
            "Gang {gang} cannot start even on an empty cluster with every node group at its maximum. {wait}"
        );
        subject_of(&gang)
            .into_iter()
            .for_each(|subject| report.find(rule, subject, &consequence, fix));
    }
    Ok(())
}

fn check_schedulers(input: &Input, report: &mut Report) {
    let mut seen = HashSet::new();
    let mut by_scheduler: BTreeMap<&str, Vec<&Runner>> = BTreeMap::new();
    for runner in input.runners.values().filter(|it| !it.pod.standing.part_of_node) {
        let (shape, name) = (&runner.pod.shape, &*runner.spec.scheduler_name);
        let name = if name.is_empty() { "default-scheduler" } else { name };
        let wants_gpus = shape.requests.gpus() > 0 || !runner.spec.resource_claims.is_empty();
        if wants_gpus && seen.insert((name, &shape.nodes)) {
            by_scheduler.entry(name).or_default().push(runner);
        }
    }
    let overlap = |a: &Runner, b: &Runner| {
        let (a, b) = (&a.pod.shape.nodes, &b.pod.shape.nodes);
        let mut pools = input.pools.iter().filter(|pool| pool.has_gpus).peekable();
        match pools.peek() {
            Some(_) => {
                pools.any(|pool| a.rejection(&pool.node).or(b.rejection(&pool.node)).is_none())
            }
            None => (&a.selector, &a.affinity) == (&b.selector, &b.affinity),
        }
    };
    for (name, runners) in &by_scheduler {
        for (other, rivals) in by_scheduler.iter().filter(|(other, _)| name < *other) {
            let mut pairs =
                runners.iter().flat_map(|runner| rivals.iter().map(move |rival| (runner, rival)));
            let Some((runner, rival)) = pairs.find(|(a, b)| overlap(a, b)) else { continue };
            let consequence = format!(
                "{name} places it on GPUs where {other} places {}: the two can give out the same GPU, and break each other's gangs",
                input.subjects[rival.subject]
            );
            let fix = "Use one scheduler for GPU work, or give each a tainted pool of its own";
            report.find(Rule::TwoSchedulers, &input.subjects[runner.subject], consequence, fix);
        }
    }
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
