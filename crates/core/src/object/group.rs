use std::fmt;

use super::{Key, Labels, Name, Problem, Resources, Shape};

/// The kinds of object that can declare a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKind {
    Native,
    /// The native CompositePodGroup. Pods name a PodGroup, and join the root of its tree.
    Composite,
    Coscheduling,
    /// Another system's group object, by its name in messages. Its pods wait until it exists.
    Foreign(&'static str),
    Job,
    /// A workload's own kind, such as `JobSet`. Its pods are independent if it does not exist.
    /// One that no pod names as its gang still gives its queue to the pods that it controls.
    Owner(&'static str),
}

impl GroupKind {
    pub fn is_native(self) -> bool {
        matches!(self, Self::Native | Self::Composite)
    }

    pub fn is_workload(self) -> bool {
        matches!(self, Self::Job | Self::Owner(_))
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "PodGroup",
            Self::Coscheduling => "coscheduling PodGroup",
            Self::Composite => "CompositePodGroup",
            Self::Job => "Job",
            Self::Foreign(name) | Self::Owner(name) => name,
        })
    }
}

/// A pod's link to its gang, which is in the pod's namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership {
    pub gang: GangName,
    /// What the pod's own annotations declare. Only read when no object declares the gang.
    pub min_count: Option<u32>,
    pub topology_key: Option<Name>,
    pub marks: Marks,
    /// The leaf role that it fills, if the gang has roles.
    pub role: Option<Name>,
    /// Further terms, where the pods declare the gang. The oldest member's that has any apply.
    pub layout: Option<std::sync::Arc<Layout>>,
    /// The most members that its run will have. An older revision's may be fewer than the object
    /// now asks for.
    pub max_size: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GangName {
    /// The kind of object that declares the gang, or `None` if the pods do.
    pub declared_by: Option<GroupKind>,
    pub name: Name,
    /// Tells runs under one name apart: a Job's UID, a JobSet's UID and attempt, or empty.
    /// Except for Jobs, every run is declared by the one object of that name.
    pub run: Name,
}

/// What we store on members, because a successor could not work it out from the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The gang's minimum when this pod was bound. Raising the minimum never releases a gang.
    pub started_with: Option<u32>,
    /// Members that succeeded and have been deleted since. They are not missing.
    pub deleted_successes: Option<u32>,
}

/// A PodGroup or a Job.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub kind: GroupKind,
    pub key: Key,
    pub uid: Name,
    pub policy: Policy,
    /// A native group's resolved priority, which every member must share.
    pub priority: Option<i32>,
    /// A native group's `PodGroupInitiallyScheduled` condition.
    pub condition: Option<GroupCondition>,
    pub context: GroupContext,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupContext {
    /// The CompositePodGroup that a native or composite group is part of.
    pub parent: Option<Name>,
    pub queue: Option<Name>,
    /// Its controller creates no pods until we admit it, for at least these resources.
    pub awaits_admission: Option<Resources>,
    /// These apply to every member, as in [`super::Standing`].
    pub never_preempts: bool,
    pub not_preemptible: bool,
    /// A native group's `resourceClaims`.
    pub claims: Box<[super::PodClaim]>,
    pub max_duration: Option<std::time::Duration>,
    /// A Job's, for when something else declares its gang.
    pub completions: Option<u32>,
    /// The workload that made it, whose queue applies if it names none.
    pub owner: Option<(GroupKind, Name)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    /// A Job that is no gang.
    Independent,
    Gang(GangPolicy),
    Broken(Problem),
}

/// A basic native group is a gang with a minimum of one and a size of `u32::MAX`. A composite's
/// `min_count` is its `minGroupCount`, and one if it is basic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangPolicy {
    pub min_count: u32,
    /// How many members the object expects at once: a Job's parallelism, else `min_count`.
    /// More pods than this suggest that an update of the object is on its way.
    pub size: u32,
    pub topology_key: Option<Name>,
    /// Set for Jobs, whose status outlives their pods.
    pub progress: Option<JobProgress>,
    pub layout: Layout,
}

/// The shape of a gang, or of one of its roles, beyond its minimum and its required topology.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Members share one value of this label if they can, and else stay as close as they can.
    pub preferred_topology: Option<Name>,
    /// Disruption mode `all`: its members are evicted together or not at all.
    pub evicted_whole: bool,
    pub roles: Vec<RolePolicy>,
    /// How many of `roles` must start together; `None` for all. Each of the others starts whole,
    /// as room allows, which also suits stages that run one after another.
    pub min_roles: Option<u32>,
    /// Of a whole gang: once it has met its minimum, members come and go as they like.
    pub only_to_start: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RolePolicy {
    /// A leaf's name is unique within its gang.
    pub name: Name,
    /// Members, counted over all roles below it.
    pub min_count: u32,
    pub topology_key: Option<Name>,
    pub layout: Layout,
    /// Set if its pods are created only after other roles have started. Room is held for them.
    pub later: Option<Box<Template>>,
    pub split: Option<Box<Split>>,
}

/// Makes a leaf role a pattern. Each copy has the role's minimum and topology.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split {
    /// Its members, whatever role they name.
    pub selector: super::Selector,
    /// There is a copy for each combination of these labels' values.
    pub by: Vec<Name>,
    /// How many copies must start together. Each further one starts whole, as room allows.
    pub copies: u32,
}

/// A member whose pod does not exist yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub labels: Labels,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobProgress {
    pub completions: Option<u32>,
    /// Completions that need no further pod: successes, and indexes that failed for good.
    pub finished: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupCondition {
    Scheduled,
    /// With its message.
    Waiting(Name),
}
