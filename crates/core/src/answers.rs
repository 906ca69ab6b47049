//! What the engine says when it is asked about the present.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::object::{
    CapacityType, GroupKind, Key, Name, NodeGroupStatus, NodeGroupTerms, QueueState, QueueStatus,
    QueueTerms, is_gpu,
};
use crate::{Ceiling, Excess, Wait};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSummary {
    pub name: Name,
    pub terms: QueueTerms,
    /// Its own, or a stricter one of an ancestor.
    pub state: QueueState,
    pub status: QueueStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeGroupSummary {
    pub name: Name,
    pub terms: NodeGroupTerms,
    pub capacity: CapacityType,
    pub status: NodeGroupStatus,
    pub nodes: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GangSummary {
    pub key: Key,
    pub declared_by: Option<GroupKind>,
    pub queue: Option<Name>,
    /// `None` while its declaration is missing or invalid.
    pub min_count: Option<u32>,
    pub running: u32,
    pub waiting: u32,
    pub succeeded: u32,
    /// How many more must run for it to have its minimum.
    pub missing: u32,
    /// Why its waiting members wait, as far as that is known.
    pub message: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub subject: Key,
    pub is_gang: bool,
    pub placed: u32,
    pub waiting: u32,
    /// `None` if nothing waits, or if what waits fits now.
    pub wait: Option<Arc<Wait>>,
    pub tried: Vec<WhatIf>,
}

/// One change, tried on the model by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct WhatIf {
    pub change: Change,
    pub fits: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Every ceiling that is in the way, and how many borrowers' pods it would then displace.
    Quota {
        lacking: Vec<Excess>,
        victims: u32,
    },
    /// To this level, or to the whole cluster.
    WidenTopology(Option<Name>),
    Tolerate(Name),
    Uncordon,
    DropNodeSelector,
    DropNeighbourRules,
    /// So many nodes of each group, beside those that are on their way.
    Buy(Vec<(Name, u32)>),
    /// Never fits.
    Grow {
        group: Name,
        obstacle: Name,
    },
    /// In place of requiring this label of spot nodes.
    AllowOnDemand {
        key: Name,
        value: Name,
    },
    LowerMinimum(u32),
    RaisePriority {
        above: i32,
        victims: u32,
    },
    /// For this many pods to end, by their own limits if they all have one.
    Wait {
        pods: u32,
        at_most: Option<Duration>,
    },
}

impl fmt::Display for WhatIf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !matches!(self.change, Change::Quota { .. } | Change::Grow { .. }) {
            f.write_str(if self.fits { "fits if " } else { "does not fit even if " })?;
        }
        match &self.change {
            Change::Quota { lacking, victims } => {
                let lacking: Vec<_> = lacking.iter().map(lack).collect();
                write!(f, "needs {}", lacking.join(" and "))?;
                match (self.fits, victims) {
                    (false, _) => f.write_str(", and free room as well"),
                    (true, 0) => Ok(()),
                    (true, _) => write!(f, ", which would preempt {victims} of other queues' pods"),
                }
            }
            Change::WidenTopology(Some(level)) => write!(f, "the topology is widened to {level}"),
            Change::WidenTopology(None) => f.write_str("the topology is not required"),
            Change::Tolerate(key) => write!(f, "it tolerates the taint {key}"),
            Change::Uncordon => f.write_str("the cordoned nodes are uncordoned"),
            Change::DropNodeSelector => f.write_str("its node selector and affinity are dropped"),
            Change::DropNeighbourRules => {
                f.write_str("its pod affinity, anti-affinity and spread are dropped")
            }
            Change::Buy(nodes) if nodes.is_empty() => {
                f.write_str("it waits for the nodes that are starting")
            }
            Change::Buy(nodes) => {
                let each: Vec<_> =
                    nodes.iter().map(|(group, n)| format!("{group} grows by {n}")).collect();
                write!(f, "node group {}", each.join(" and "))
            }
            Change::Grow { group, obstacle } => {
                write!(f, "node group {group} cannot help: {obstacle}")
            }
            Change::AllowOnDemand { key, value } => write!(
                f,
                "it may fall back to on-demand nodes. Stop requiring {key}, and add: \
                 affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: \
                 [{{weight: 100, preference: {{matchExpressions: \
                 [{{key: {key}, operator: In, values: [\"{value}\"]}}]}}}}]}}}}"
            ),
            Change::LowerMinimum(count) => write!(f, "its minimum is lowered to {count}"),
            Change::RaisePriority { above, victims } => {
                write!(
                    f,
                    "its priority is above {above}, which would preempt {victims} of its queue's pods"
                )
            }
            Change::Wait { .. } if !self.fits => f.write_str("every pod that can end has ended"),
            Change::Wait { pods, at_most } => {
                write!(f, "it waits for {pods} of the running pods to end")?;
                at_most
                    .iter()
                    .try_for_each(|time| write!(f, ", at most {} min", time.as_secs().div_ceil(60)))
            }
        }
    }
}

fn lack(Excess { ceiling, queue, measure, needed, left }: &Excess) -> String {
    let amount = measure.show(needed - left);
    let unit = match (is_gpu(&measure.resource), &measure.model) {
        (false, _) => measure.to_string(),
        (true, model) => {
            let model = model.as_ref().map_or_default(|model| format!("{model} "));
            format!("{model}GPU{}", if amount == "1" { "" } else { "s" })
        }
    };
    match ceiling {
        Ceiling::Quota => format!("{amount} more {unit} of quota in queue {queue}"),
        Ceiling::Limit => format!("{amount} more {unit} in the limit of queue {queue}"),
        Ceiling::Reserves => format!("{amount} {unit} out of other queues' reserves"),
    }
}
