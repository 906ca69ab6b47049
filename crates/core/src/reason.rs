//! Why a pod waits. One value feeds conditions, Events and command output.

use std::fmt;

use crate::QueueWait;
use crate::object::{Closure, GroupKind, Name, Problem, Quantity};

/// Displays as `headline: detail`. The headline names what blocks and the detail has the numbers,
/// so a message is rewritten only when its headline changes. It names no object in another
/// namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Gated,
    Problem(Problem),
    MissingGroup {
        kind: GroupKind,
        name: Name,
    },
    TooFewMembers {
        present: u32,
        min_count: u32,
    },
    Volume {
        claim: Name,
        problem: ClaimProblem,
    },
    Device {
        claim: Name,
        problem: DeviceProblem,
    },
    Queue(QueueWait),
    NoRoom(Shortfall),
    /// The search ended without a placement or a proof that there is none.
    Undecided(Shortfall),
    /// Room was found and is being made ready, or a write is being retried.
    Preparing(Preparation),
    /// The API server refused a write, with these words.
    Refused(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preparation {
    Nodes,
    /// Pods that will have ended before a new node could be ready.
    Room,
    Volumes,
    Devices,
    Evictions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimProblem {
    Missing,
    Deleting,
    Lost,
    NotOwned,
    Unbound,
    InUse,
}

/// What is wrong with a ResourceClaim, wherever its pod would go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceProblem {
    /// The controller manager has yet to make it from its template.
    NotCreated,
    Missing,
    Deleting,
    NotOwned,
    Unreadable(Problem),
    MissingClass(Name),
    /// This failure condition of one of its devices is true.
    Failed(Name),
    TimedOut,
    /// One of its devices has this untolerated `NoExecute` taint.
    Tainted(Name),
    Unhealthy,
    Overlap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    /// What stops the nodes that come closest to fitting.
    pub constraint: Constraint,
    /// Pods that must be placed together, and how many of them there is room for.
    pub wanted: u32,
    pub fitting: u32,
    /// The label whose value they must share.
    pub topology_key: Option<Name>,
    /// Set when the constraint is a resource, or a number of devices.
    pub amounts: Option<Amounts>,
    /// How many nodes each constraint rules out for the next pod, most first.
    pub nodes: Vec<(Constraint, u32)>,
}

/// Of one resource, over the nodes that the pods may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub needed: i64,
    pub free: i64,
    pub most_on_one_node: i64,
    /// Not in use, but kept for other pods.
    pub held: i64,
}

/// In the order in which they are checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Constraint {
    NoNodes,
    NodeAffinity,
    Taint(Name),
    Cordon,
    Closed(Closure),
    OnDemandMinimum,
    ShortLived,
    Feature(Name),
    Topology(Name),
    Resource(Name),
    HostPort(u16),
    Spread(Name),
    PodAffinity(Name),
    PodAntiAffinity(Name),
    OthersAntiAffinity(Name),
    Disk,
    VolumeAffinity(Name),
    NoVolume(Name),
    ClaimInUse(Name),
    MissingDriver(Name),
    AttachLimit(Name),
    /// These three name a DeviceClass.
    NoDevices(Name),
    Devices(Name),
    DeviceTaint(Name),
    DeviceAttribute(Name),
    DevicesTogether,
    TooManyDevices,
    /// Of this driver.
    DevicePool(Name),
    DeviceError(Name),
    DeviceSearch,
    /// These two name an ordinary resource that devices take.
    DeviceOverhead(Name),
    PodLevelRequest(Name),
    /// These two name a ResourceClaim.
    ClaimElsewhere(Name),
    ClaimFull(Name),
}

impl Shortfall {
    pub(crate) fn of(constraint: Constraint, wanted: usize) -> Self {
        let (wanted, nodes) = (wanted as u32, Vec::new());
        Self { constraint, wanted, fitting: 0, topology_key: None, amounts: None, nodes }
    }
}

impl Constraint {
    /// How far a node that it rules out has got: 0 for the node's own traits, 1 for resources.
    pub(crate) fn stage(&self) -> u8 {
        match self {
            Self::NoNodes | Self::NodeAffinity | Self::Topology(_) => 0,
            Self::Taint(_) | Self::Cordon | Self::Feature(_) => 0,
            Self::ClaimElsewhere(_)
            | Self::Closed(_)
            | Self::OnDemandMinimum
            | Self::ShortLived => 0,
            Self::Resource(_) | Self::NoDevices(_) => 1,
            Self::Devices(_) => 2,
            Self::DeviceError(_) => 4,
            _ => 3,
        }
    }
}

impl Wait {
    /// Whether a stored message already names what this wait names.
    pub(crate) fn is_told_by(&self, message: &str) -> bool {
        let detail = message.strip_prefix(&self.headline());
        detail.is_some_and(|detail| detail.is_empty() || detail.starts_with(':'))
    }

    /// The condition's reason. Node autoscalers spend money on `Unschedulable`, so it is kept for
    /// waits that more nodes could end.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Gated => "SchedulingGated",
            Self::Problem(_) | Self::Refused(_) => "SchedulerError",
            Self::MissingGroup { .. } | Self::TooFewMembers { .. } => "WaitingForGang",
            Self::Volume { .. } | Self::Preparing(Preparation::Volumes) => "WaitingForVolume",
            Self::NoRoom(Shortfall { constraint: Constraint::ClaimInUse(_), .. }) => {
                "WaitingForVolume"
            }
            Self::Device { problem: DeviceProblem::Unreadable(_), .. } => "SchedulerError",
            Self::NoRoom(Shortfall {
                constraint:
                    Constraint::DeviceError(_)
                    | Constraint::TooManyDevices
                    | Constraint::PodLevelRequest(_),
                ..
            }) => "SchedulerError",
            Self::Device { .. } | Self::Preparing(Preparation::Devices) => "WaitingForDevices",
            Self::NoRoom(Shortfall {
                constraint:
                    Constraint::DevicePool(_) | Constraint::ClaimElsewhere(_) | Constraint::ClaimFull(_),
                ..
            }) => "WaitingForDevices",
            Self::Queue(QueueWait::Over(_)) => "QuotaExceeded",
            Self::Queue(_) => "WaitingForQueue",
            Self::NoRoom(_) => "Unschedulable",
            Self::Undecided(_) => "SearchBudgetSpent",
            Self::Preparing(Preparation::Nodes | Preparation::Room) => "WaitingForNodes",
            Self::Preparing(Preparation::Evictions) => "WaitingForEvictions",
        }
    }

    pub fn headline(&self) -> String {
        match self {
            Self::Gated => "Scheduling is gated".into(),
            Self::Problem(Problem::Invalid(text)) => format!("Invalid declaration: {text}"),
            Self::Problem(Problem::Unsupported(text)) => format!("Cannot evaluate: {text}"),
            Self::MissingGroup { kind, name } => format!("Waiting for {kind} {name}"),
            Self::TooFewMembers { .. } => "Waiting for the rest of the gang".into(),
            Self::Volume { claim, problem } => format!("Volume claim {claim} {problem}"),
            Self::Device { claim, problem } => format!("Device claim {claim} {problem}"),
            Self::Preparing(Preparation::Devices) => "Waiting for devices to be made ready".into(),
            Self::NoRoom(shortfall) => {
                let mut text = shortfall.constraint.to_string();
                text[..1].make_ascii_uppercase();
                text
            }
            Self::Queue(wait) => wait.to_string(),
            Self::Undecided(_) => "No placement found within the search budget".into(),
            Self::Preparing(Preparation::Volumes) => "Waiting for volumes to be bound".into(),
            Self::Preparing(Preparation::Evictions) => "Waiting for evicted pods to stop".into(),
            Self::Preparing(Preparation::Nodes) => "Waiting for new nodes to start".into(),
            Self::Preparing(Preparation::Room) => "Waiting for pods that are about to end".into(),
            Self::Refused(_) => "The API server refused a write".into(),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        match self {
            Self::MissingGroup {
                kind: GroupKind::Foreign(_) | GroupKind::Coscheduling, ..
            } => f.write_str(
                ": it does not exist, or its kind is not installed or not readable by Windlass",
            ),
            Self::MissingGroup { .. } => f.write_str(": it does not exist"),
            Self::TooFewMembers { present, min_count } => {
                write!(f, ": {present} of {min_count} pods exist and can be scheduled")
            }
            Self::NoRoom(Shortfall { constraint: Constraint::DeviceError(_), .. }) => Ok(()),
            Self::NoRoom(shortfall) | Self::Undecided(shortfall) => write!(f, ": {shortfall}"),
            Self::Queue(QueueWait::Over(excess)) => write!(f, ": {excess}"),
            Self::Refused(words) => write!(f, ": {words}"),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for ClaimProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "does not exist",
            Self::Deleting => "is being deleted",
            Self::Lost => "is bound to a volume that does not exist",
            Self::NotOwned => "was not created for this pod",
            Self::Unbound => "is not bound yet",
            Self::InUse => "is ReadWriteOncePod and in use",
        })
    }
}

impl fmt::Display for DeviceProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotCreated => f.write_str("has not been created from its template yet"),
            Self::Missing => f.write_str("does not exist"),
            Self::Deleting => f.write_str("is being deleted"),
            Self::NotOwned => f.write_str("was not created for this pod"),
            Self::Unreadable(Problem::Invalid(text)) => write!(f, "is invalid: {text}"),
            Self::Unreadable(Problem::Unsupported(text)) => {
                write!(f, "cannot be evaluated: {text}")
            }
            Self::MissingClass(class) => {
                write!(f, "needs DeviceClass {class}, which does not exist")
            }
            Self::Failed(condition) => write!(f, "has a device that reports {condition}"),
            Self::TimedOut => f.write_str("has a device that was not ready in time"),
            Self::Tainted(key) => write!(f, "has a device with the untolerated taint {key}"),
            Self::Unhealthy => f.write_str("has an unhealthy device"),
            Self::Overlap => f.write_str("has a device that another claim has too"),
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_CONSTRAINTS_LISTED: usize = 5;
        let in_gang = self.wanted > 1;
        if let Some(amounts) = self.amounts {
            let name = if let Constraint::Resource(name) = &self.constraint { name } else { "" };
            let show = |amount| Quantity(name, amount);
            let who = if in_gang { "the gang" } else { "the pod" };
            write!(f, "{who} needs {}, {} free", show(amounts.needed), show(amounts.free))?;
            if amounts.free < amounts.needed {
                write!(f, ", {} short", show(amounts.needed - amounts.free))?;
            } else {
                write!(f, " but at most {} on one node", show(amounts.most_on_one_node))?;
            }
            if amounts.held > 0 {
                write!(f, " ({} more held for other pods)", show(amounts.held))?;
            }
            f.write_str("; ")?;
        }
        match in_gang {
            true => write!(f, "room for {} of {} pods", self.fitting, self.wanted)?,
            false => f.write_str("no node fits")?,
        }
        if let Some(key) = &self.topology_key {
            write!(f, " within one {key}")?;
        }
        for (index, (constraint, count)) in self.nodes.iter().enumerate() {
            match index {
                0 => write!(f, ". Nodes ruled out: {count} by {constraint}")?,
                MOST_CONSTRAINTS_LISTED => return f.write_str(", and more."),
                _ => write!(f, ", {count} by {constraint}")?,
            }
        }
        f.write_str(".")
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoNodes => f.write_str("no nodes in the cluster"),
            Self::NodeAffinity => f.write_str("unmatched node selector or affinity"),
            Self::Taint(key) => write!(f, "untolerated taint {key}"),
            Self::Cordon => f.write_str("cordoned node"),
            Self::Closed(Closure::Booting) => f.write_str("node still booting"),
            Self::Closed(Closure::Leaving) => f.write_str("node being removed or reclaimed"),
            Self::OnDemandMinimum => f.write_str("spot node, below the on-demand minimum"),
            Self::ShortLived => f.write_str("node that ends before the work would"),
            Self::Feature(name) => write!(f, "missing node feature {name}"),
            Self::Topology(key) => write!(f, "gang topology {key}"),
            Self::Resource(name) => write!(f, "insufficient {name}"),
            Self::HostPort(port) => write!(f, "host port {port} in use"),
            Self::Spread(key) => write!(f, "topology spread over {key}"),
            Self::PodAffinity(key) => write!(f, "pod affinity on {key}"),
            Self::PodAntiAffinity(key) => write!(f, "pod anti-affinity on {key}"),
            Self::OthersAntiAffinity(key) => write!(f, "another pod's anti-affinity on {key}"),
            Self::Disk => f.write_str("disk in use"),
            Self::VolumeAffinity(claim) => write!(f, "unreachable volume of claim {claim}"),
            Self::NoVolume(claim) => write!(f, "no volume to bind or provision for claim {claim}"),
            Self::ClaimInUse(claim) => write!(f, "claim {claim} in use by another member"),
            Self::MissingDriver(driver) => write!(f, "missing CSI driver {driver}"),
            Self::AttachLimit(driver) => write!(f, "attach limit of {driver}"),
            Self::NoDevices(class) => write!(f, "no matching device of class {class}"),
            Self::Devices(class) => write!(f, "insufficient devices of class {class}"),
            Self::DeviceTaint(class) => write!(f, "tainted or unhealthy devices of class {class}"),
            Self::DeviceAttribute(name) => write!(f, "device constraint on {name}"),
            Self::DevicesTogether => f.write_str("too few devices for all requests at once"),
            Self::TooManyDevices => f.write_str("more than 32 devices in one claim"),
            Self::DevicePool(driver) => write!(f, "incomplete or invalid device pool of {driver}"),
            Self::DeviceError(text) => write!(f, "bad device expression in {text}"),
            Self::DeviceSearch => f.write_str("unfinished search for devices"),
            Self::DeviceOverhead(name) => write!(f, "insufficient {name} for the pod's devices"),
            Self::PodLevelRequest(name) => write!(f, "pod-level {name} too small for its devices"),
            Self::ClaimElsewhere(claim) => write!(f, "unreachable devices of claim {claim}"),
            Self::ClaimFull(claim) => write!(f, "no place for another pod in claim {claim}"),
        }
    }
}
