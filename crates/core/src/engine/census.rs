//! Counts a gang: who belongs to its current run, and how many more must be placed together.

use rustc_hash::FxHashMap;

use super::PodId;
use super::casting::cast;
use super::gangs::{Gang, Gangs};
use super::pods::{Link, PodState, Pods};
use crate::Wait;
use crate::object::{GangPolicy, GroupKind, Key, Name, Phase, Policy, Problem};

pub struct Census {
    pub running: Vec<PodId>,
    /// Oldest first. Includes pods that are gated or otherwise blocked.
    pub waiting: Vec<PodId>,
    /// Members of this run that succeeded and still exist.
    pub succeeded: Vec<PodId>,
    /// Members of this run that succeeded and were deleted.
    pub deleted_successes: u32,
    pub has_been_whole: bool,
    /// Of the Job that all live members belong to, whose last wave may be short.
    completions: Option<u32>,
    /// Members of split roles, each with its copy.
    pub cast: Vec<(PodId, Name)>,
    /// The gang's terms, or why it has none.
    pub policy: Result<GangPolicy, Wait>,
}

impl Census {
    pub fn take(gang: &Gang, gangs: &Gangs, pods: &Pods) -> Self {
        let members = current_run(gang, pods);
        let those = |wanted: &dyn Fn(&PodState) -> bool| -> Vec<(PodId, &PodState)> {
            members.iter().filter(|(_, pod)| wanted(pod)).copied().collect()
        };
        let (running, mut waiting) = (those(&PodState::is_running), those(&PodState::is_waiting));
        waiting.sort_by_key(|(_, pod)| (pod.created, &pod.reference.key.name));
        let live = || running.iter().chain(&waiting).map(|(_, pod)| *pod);

        let mut owners: Vec<_> = live().filter_map(|pod| pod.owner.as_ref()).collect();
        owners.sort();
        owners.dedup();
        let is_live =
            |owner: Option<_>| owner.is_some_and(|one| owners.binary_search(&one).is_ok());
        let started = running.iter().map(|(_, pod)| pod.created).min();
        let succeeded = members.iter().filter(|(_, pod)| {
            let overlapped = |link: &Link| started.is_some_and(|start| link.finished > start);
            matches!(pod.phase, Phase::Succeeded { .. })
                && (is_live(pod.owner.as_ref()) || pod.link.as_deref().is_some_and(overlapped))
        });
        let run_goes_on = started.is_some() || is_live(gang.deleted_successes_owner.as_ref());
        let marked = live().filter_map(|pod| pod.link.as_ref()?.declared.marks.deleted_successes);
        let remembered = if run_goes_on { gang.deleted_successes } else { 0 };

        let ids = |pods: &[(PodId, &PodState)]| pods.iter().map(|(id, _)| *id).collect();
        let mut census = Self {
            cast: Vec::new(),
            succeeded: succeeded.map(|(id, _)| *id).collect(),
            deleted_successes: marked.fold(remembered, u32::max),
            policy: match gang.name.declared_by {
                None => declared_by_pods(live()),
                Some(kind) => declared_by_group(kind, gang, gangs, live()),
            },
            completions: match owners[..] {
                [only] if running.is_empty() => {
                    only.workload.strip_prefix("Job/").and_then(|name| {
                        let key = Key::new(gang.key.namespace.clone(), name);
                        gangs.groups.get(&(GroupKind::Job, key))?.context.completions
                    })
                }
                _ => None,
            },
            has_been_whole: gang.whole_at > 0,
            running: ids(&running),
            waiting: ids(&waiting),
        };
        if let Some(policy) = census.policy.as_mut().ok().filter(|it| !it.layout.roles.is_empty()) {
            let members = [&census.running[..], &census.waiting, &census.succeeded].concat();
            census.cast = cast(policy, gang, &members, pods);
        }
        census
    }

    fn successes(&self, policy: &GangPolicy) -> u32 {
        let seen = self.deleted_successes.saturating_add(self.succeeded.len() as u32);
        policy.progress.map_or(seen, |job| job.finished.max(self.succeeded.len() as u32))
    }

    /// Members that are not missing: those that run, and those that have succeeded.
    pub fn present(&self, policy: &GangPolicy) -> u32 {
        self.successes(policy).saturating_add(self.running.len() as u32)
    }

    /// How many members must run at once, now that some have succeeded.
    pub fn to_run(&self, policy: &GangPolicy) -> usize {
        let (min, successes) = (policy.min_count.max(1), self.successes(policy));
        let to_run = match policy.progress.and_then(|job| job.completions) {
            Some(completions) => min.min(completions.saturating_sub(successes)),
            // A full set of successes ends a wave, and the next starts whole.
            None if self.running.is_empty() => match self.completions {
                Some(all) if successes >= min => min.min(all.saturating_sub(successes)),
                _ => min - successes % min,
            },
            None => min.saturating_sub(successes),
        };
        to_run as usize
    }
}

/// Leaves out the pods of a controller that has been deleted and created again.
fn current_run<'a>(gang: &Gang, pods: &'a Pods) -> Vec<(PodId, &'a PodState)> {
    let mut members: Vec<_> = gang.members.iter().map(|id| (*id, &pods[*id])).collect();
    if members.windows(2).all(|pair| pair[0].1.owner == pair[1].1.owner) {
        return members;
    }
    let mut newest = FxHashMap::default();
    for (id, pod) in &members {
        let Some(owner) = &pod.owner else { continue };
        let seen = (pod.is_live(), pod.created, *id, &owner.uid);
        let latest = newest.entry((&owner.workload, &owner.revision)).or_insert(seen);
        *latest = seen.max(*latest);
    }
    members.retain(|(_, pod)| {
        let owner = pod.owner.as_ref();
        owner.is_none_or(|owner| *newest[&(&owner.workload, &owner.revision)].3 == owner.uid)
    });
    members
}

fn invalid(text: String) -> Wait {
    Wait::Problem(Problem::Invalid(text.into()))
}

fn declared_by_pods<'a>(pods: impl Iterator<Item = &'a PodState>) -> Result<GangPolicy, Wait> {
    let declared: Vec<_> = pods.filter_map(|pod| Some(&pod.link.as_ref()?.declared)).collect();
    let layout = declared.iter().find_map(|pod| pod.layout.as_deref()).cloned().unwrap_or_default();
    let min_count = agreed("min-count", declared.iter().filter_map(|pod| pod.min_count))?
        .or((!layout.roles.is_empty()).then_some(1))
        .ok_or_else(|| invalid("no member has the annotation windlass.dev/min-count".into()))?;
    let keys = declared.iter().filter_map(|pod| pod.topology_key.as_ref());
    let topology_key = agreed("topology-key", keys)?.cloned();
    Ok(GangPolicy { min_count, size: u32::MAX, topology_key, progress: None, layout })
}

fn agreed<T: Ord + Copy + std::fmt::Display>(
    annotation: &str,
    values: impl Iterator<Item = T> + Clone,
) -> Result<Option<T>, Wait> {
    match values.clone().min().zip(values.max()) {
        Some((low, high)) if low != high => {
            Err(invalid(format!("members disagree on windlass.dev/{annotation}: {low} and {high}")))
        }
        agreed => Ok(agreed.map(|(value, _)| value)),
    }
}

fn declared_by_group<'a>(
    kind: GroupKind,
    gang: &Gang,
    gangs: &Gangs,
    mut members: impl Iterator<Item = &'a PodState>,
) -> Result<GangPolicy, Wait> {
    let missing = || Wait::MissingGroup { kind, name: gang.key.name.clone() };
    let group = gangs.root_of(gangs.group_of(gang).ok_or_else(missing)?)?;
    let name = &gang.key.name;
    let misfit = members.find_map(|pod| match group.priority {
        _ if kind.is_native() && !pod.ours => Some("different schedulers"),
        Some(priority) if priority != pod.priority => Some("a priority other than the group's"),
        _ => None,
    });
    match (&group.policy, misfit) {
        (_, Some(misfit)) => Err(invalid(format!("members of {kind} {name} have {misfit}"))),
        _ if kind == GroupKind::Composite => gangs.policy_of_tree(group),
        (Policy::Gang(policy), _) => Ok(policy.clone()),
        (Policy::Broken(problem), _) => Err(Wait::Problem(problem.clone())),
        (Policy::Independent, _) => Err(missing()),
    }
}
