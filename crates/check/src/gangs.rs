//! Gangs that cannot start or stay whole.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use windlass_api::Translator;
use windlass_api::manifest::{Error, Manifests};
use windlass_api::workload::{Controller, Workload};
use windlass_core::Wait;
use windlass_core::object::{Key, Object, Policy};
use windlass_sim::plan;

use crate::catalog::{Catalog, Subject};
use crate::input::sample;
use crate::{Report, Rule};

pub fn check(
    catalog: &Catalog,
    mut manifests: Manifests,
    report: &mut Report,
) -> Result<(), Error> {
    if catalog.has("Scenario") {
        report.skip(
            "whether gangs can start",
            "a Scenario makes more nodes and pods than the input shows",
        );
        return Ok(());
    }
    manifests.workloads.iter_mut().for_each(leave_unexpanded_unless_a_gang);
    let state = plan::starting_state(manifests, &Translator::default());
    let (mut objects, now) = state.map_err(|cause| Error::new("the input", None, cause))?;
    let mut knows_nodes = catalog.has("Node");
    for object in &mut objects {
        // What stops a purchase for now says nothing of what could ever fit.
        match object {
            Object::NodeGroup(group) => {
                (group.terms.paused, group.status.setback) = (false, None);
                knows_nodes |= group.terms.template.has_size();
            }
            Object::NodePolicy(policy) => policy.paused = false,
            _ => {}
        }
    }
    let subjects = subjects_of(catalog, &objects);
    let (gangs, hopeless) = plan::prospects(objects, now);
    for gang in gangs.iter().filter(|gang| gang.running > 0 && gang.missing > 0) {
        let (running, missing) = (gang.running, gang.missing);
        let consequence = format!(
            "Gang {} holds room with {running} pods and lacks {missing}, so it does no work",
            gang.key
        );
        let fix = format!("See windlass explain -n {} {}", gang.key.namespace, gang.key.name);
        if let Some(subject) = subjects.get(&gang.key) {
            report.find(Rule::GangBelowMinimum, subject, consequence, fix);
        }
    }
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
        if let Some(subject) = subjects.get(&gang) {
            report.find(rule, subject, consequence, fix);
        }
    }
    Ok(())
}

/// The object to report each gang on: its group, else the owner of a member, else that member.
fn subjects_of<'a>(catalog: &'a Catalog, objects: &[Object]) -> HashMap<Key, &'a Subject<'a>> {
    let groups = catalog.subjects.iter().filter(|it| it.kind().ends_with("Group"));
    let mut subjects: HashMap<_, _> = groups.map(|it| (it.key.clone(), it)).collect();
    for object in objects {
        if let Object::Pod(pod) = object
            && let Some(member) = &pod.membership
            && let Entry::Vacant(place) =
                subjects.entry(Key::new(pod.key.namespace.clone(), member.gang.name.clone()))
            && let Some(subject) = catalog.owner_of(pod).or_else(|| catalog.find("Pod", &pod.key))
        {
            place.insert(subject);
        }
    }
    // The Jobs and pods that an operator would make are not in the input, but its object is.
    for subject in &catalog.subjects {
        subjects.entry(subject.key.clone()).or_insert(subject);
    }
    subjects
}

/// Pods that start one by one say nothing about gangs, and a service may have millions.
fn leave_unexpanded_unless_a_gang(workload: &mut Workload) {
    let [own] = &workload.groups()[..] else { return };
    let declared_by = || sample(workload).membership?.gang.declared_by;
    if own.policy == Policy::Independent && declared_by() == Some(own.kind) {
        match &mut workload.controller {
            Controller::Deployment { replicas } | Controller::StatefulSet { replicas, .. } => {
                *replicas = 0
            }
            Controller::Job(job) => job.spec.suspend = true,
            Controller::ReplicaSet { .. } | Controller::DaemonSet => {}
        }
    }
}
