//! Other projects' ways to declare gangs and queues, read as they are.
//!
//! A format is one file here and one entry in [`DECLARED`] or [`INFERRED`]. If it has objects of
//! its own, they also get a row in [`crate::KINDS`] and a rule in the chart's `rules/`.
//!
//! A pod that its controller creates only after others have started is never waited for: it gets
//! a role with a template, for which room is held, or a stage of its own.

pub mod apps;
pub mod coscheduling;
pub mod grove;
pub mod jobset;
pub mod kai;
pub mod kubeflow;
pub mod kueue;
pub mod leader_worker_set;
pub mod ray;
pub mod volcano;
mod yunikorn;

use windlass_core::object::{
    GangName, GangPolicy, Group, GroupKind, Membership, Name, Policy, RolePolicy, Template,
};

use crate::Translator;
use crate::keys::MIN_COUNT;
use crate::manifest::requests_from_limits;
use crate::translate::terms::{Terms, count};
use crate::translate::{Problems, group};
use crate::wire::{self, Meta, shared};

pub(crate) struct Format {
    /// Those that it reads. All others are dropped on arrival.
    pub annotations: &'static [&'static str],
    /// The gang of a pod that is in this format.
    pub claim: fn(&Meta, &mut Problems) -> Option<Membership>,
    /// What its labels and annotations say, on a pod or on anything that owns or groups pods.
    pub terms: fn(&Meta, &mut Problems) -> Terms,
}

impl Format {
    const SILENT: Self =
        Self { annotations: &[], claim: |_, _| None, terms: |_, _| Terms::default() };
}

/// Gangs that a user has declared. The first format to claim a pod has it.
pub(crate) static DECLARED: [Format; 6] = [
    coscheduling::FORMAT,
    volcano::FORMAT,
    kai::FORMAT,
    grove::FORMAT,
    kueue::FORMAT,
    yunikorn::FORMAT,
];

/// Gangs that follow from the kind of workload, for pods that declare none. These claim other
/// schedulers' pods too, or a gang would wait for ever for a launcher that is running.
pub(crate) static INFERRED: [Format; 4] =
    [jobset::FORMAT, leader_worker_set::FORMAT, kubeflow::FORMAT, ray::FORMAT];

/// What the administrator tells us about the systems that run beside us, or that we replace.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    /// Move Volcano's PodGroups to `Inqueue`, as its scheduler would.
    pub admit_volcano: bool,
    /// Resume suspended Jobs that name a Kueue queue, as Kueue would.
    pub admit_kueue: bool,
    /// Kueue is running and enforces quotas. Its mark on a pod is a label, which anyone can write.
    pub trust_kueue: bool,
    /// The node label of each of Volcano's network tiers, from tier 1 up.
    pub volcano_tiers: Vec<Name>,
}

fn member(kind: GroupKind, name: &str, run: &str, role: Option<&Name>) -> Membership {
    let gang = GangName { declared_by: Some(kind), name: shared(name), run: shared(run) };
    Membership { gang, role: role.cloned(), ..Membership::default() }
}

/// A member of a gang that has no object. `format` keeps its names apart from other formats'.
fn self_declared(format: &str, name: &str, min_count: Option<u32>) -> Membership {
    let gang = GangName { declared_by: None, name: shared(name), run: shared(format) };
    Membership { gang, min_count, ..Membership::default() }
}

fn total(roles: &[RolePolicy]) -> u32 {
    let members = |role: &RolePolicy| {
        role.min_count.saturating_mul(role.split.as_ref().map_or(1, |split| split.copies))
    };
    roles.iter().map(members).fold(0, u32::saturating_add)
}

/// The role of the pods that a controller makes from `template`.
fn role(
    name: &str,
    count: u32,
    template: &wire::PodTemplate,
    problems: &mut Problems,
) -> RolePolicy {
    Terms::of(&template.metadata, problems).role(name, count, Vec::new())
}

/// Stands in for a pod that `owner` will make from `template`.
fn later(owner: &Meta, template: &wire::PodTemplate) -> Option<Box<Template>> {
    let mut pod = wire::Pod { spec: template.spec.clone(), ..wire::Pod::default() };
    pod.metadata.namespace = owner.namespace.clone();
    pod.metadata.labels = template.metadata.labels.clone();
    // Its claims may not exist yet.
    pod.spec.volumes.clear();
    // The API server does this to a pod, but not to a template.
    requests_from_limits(&mut pod.spec, None);
    let pod = Translator::default().pod(&pod);
    Some(Box::new(Template { labels: pod.labels, shape: pod.shape }))
}

/// The gang that a workload's spec implies.
#[derive(Default)]
struct Inferred {
    roles: Vec<RolePolicy>,
    /// Each role is a stage, which starts on its own.
    staged: bool,
    /// A lower minimum that the workload asks for, in any mix of its roles.
    min_available: Option<u32>,
    terms: Terms,
    problems: Problems,
}

impl Inferred {
    fn into_group(self, kind: GroupKind, metadata: &Meta) -> Group {
        let Self { mut roles, staged, min_available, terms, mut problems } = self;
        let terms = Terms::of(metadata, &mut problems).or(terms);
        let size = total(&roles);
        let annotated = (metadata.annotations.text(MIN_COUNT))
            .and_then(|text| count(MIN_COUNT, text, Some(size.max(1)), &mut problems));
        let mut min_count = match staged {
            true => roles.iter().map(|stage| stage.min_count).min().unwrap_or(0),
            false => size,
        };
        let lower = annotated.or(min_available).filter(|lower| *lower < size);
        if let Some(lower) = lower {
            min_count = lower.min(present_at_first(&roles, staged));
            roles.iter_mut().for_each(waive_minimum);
        }
        let mut gang = GangPolicy { size, ..terms.gang(min_count.max(1), roles) };
        if staged && lower.is_none() {
            gang.layout.min_roles = Some(1);
        }
        group(kind, metadata, &terms, Policy::Gang(gang), problems)
    }
}

/// Members that exist before any of them has started. Of stages, the smallest counts.
fn present_at_first(roles: &[RolePolicy], staged: bool) -> u32 {
    let each = roles.iter().map(|role| match role.later {
        Some(_) => 0,
        None if role.layout.roles.is_empty() => total(std::slice::from_ref(role)),
        None => present_at_first(&role.layout.roles, false),
    });
    if staged { each.min().unwrap_or(0) } else { each.fold(0, u32::saturating_add) }
}

/// Leaves the role its topology.
fn waive_minimum(role: &mut RolePolicy) {
    (role.min_count, role.later) = (0, None);
    role.layout.roles.iter_mut().for_each(waive_minimum);
}
