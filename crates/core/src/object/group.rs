use std::fmt;

use super::{Key, Name, Problem};

/// The kinds of object that can declare a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKind {
    Native,
    Coscheduling,
    Job,
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "PodGroup",
            Self::Coscheduling => "coscheduling PodGroup",
            Self::Job => "Job",
        })
    }
}

/// A pod's link to its gang, which is in the pod's namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub gang: GangName,
    /// What the pod's own annotations declare. Only read when no object declares the gang.
    pub min_count: Option<u32>,
    pub topology_key: Option<Name>,
    pub marks: Marks,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GangName {
    /// The kind of object that declares the gang, or `None` if the pods do.
    pub declared_by: Option<GroupKind>,
    pub name: Name,
    /// Tells runs under one name apart: a Job's UID, a JobSet's UID and attempt, or empty.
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
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    /// A Job that is no gang.
    Independent,
    Gang(GangPolicy),
    Broken(Problem),
}

/// A basic native group is a gang with a minimum of one and a size of `u32::MAX`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangPolicy {
    pub min_count: u32,
    /// How many members the object expects at once: a Job's parallelism, else `min_count`.
    /// More pods than this suggest that an update of the object is on its way.
    pub size: u32,
    pub topology_key: Option<Name>,
    /// Set for Jobs, whose status outlives their pods.
    pub progress: Option<JobProgress>,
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
