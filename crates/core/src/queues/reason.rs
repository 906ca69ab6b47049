//! Why a queue keeps a pod waiting.

use std::fmt;

use crate::object::{Measure, Name, Quantity, is_gpu};

#[derive(Clone, Debug, PartialEq)]
pub enum QueueWait {
    /// The pod names no queue, and none is the obvious one.
    Unnamed,
    Unknown(Name),
    /// To the pod's namespace.
    Closed(Name),
    /// With what is wrong with it.
    Unusable(Name, Name),
    OnHold(Name),
    Over(Excess),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Excess {
    pub ceiling: Ceiling,
    pub queue: Name,
    pub measure: Measure,
    pub needed: i64,
    /// Negative if the queue is over already.
    pub left: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ceiling {
    Limit,
    /// Work that cannot be preempted stays within quota.
    Quota,
    /// What is free is reserved for other queues.
    Reserves,
}

impl fmt::Display for QueueWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unnamed => f.write_str(
                "No queue: set the label windlass.dev/queue, or create a Queue named default",
            ),
            Self::Unknown(name) => write!(f, "Queue {name} does not exist"),
            Self::Closed(name) => write!(f, "Queue {name} is not open to this namespace"),
            Self::Unusable(name, problem) => write!(f, "Queue {name} is unusable: {problem}"),
            Self::OnHold(name) => write!(f, "Queue {name} is on hold"),
            Self::Over(Excess { ceiling, queue, measure, .. }) => match ceiling {
                Ceiling::Limit => write!(f, "Over the limit on {measure} of queue {queue}"),
                Ceiling::Quota => {
                    write!(f, "Not preemptible, and over the quota of {measure} of queue {queue}")
                }
                Ceiling::Reserves => write!(f, "The free {measure} is reserved for other queues"),
            },
        }
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [needed, left, short] =
            [self.needed, self.left.max(0), self.needed - self.left].map(|n| self.measure.show(n));
        write!(f, "needs {needed}, {left} left, {short} short")
    }
}

impl Measure {
    /// An amount of it as a user would write it.
    pub fn show(&self, amount: i64) -> String {
        match is_gpu(&self.resource) {
            true => (amount as f64 / 1000.0).to_string(),
            false => Quantity(&self.resource, amount).to_string(),
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource)?;
        self.model.iter().try_for_each(|model| write!(f, " ({model})"))
    }
}
