//! The order in which units that are ready get their turn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Unit;
use crate::Time;
use crate::object::Key;
use crate::queues::{QueueId, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Repair,
    Normal,
    /// A long search, which runs when nothing else is ready.
    Patient,
}

/// Within an urgency and a queue, lower goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub urgency: Urgency,
    pub queue: QueueId,
    pub priority: Reverse<i32>,
    pub created: Time,
    pub key: Key,
}

pub type Entry = (Ticket, Unit);

/// Entries to be tried, apart for each urgency and queue.
#[derive(Default)]
pub struct Ready(BTreeMap<(Urgency, QueueId), BTreeSet<Entry>>);

impl Ready {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, entry: Entry) {
        self.0.entry((entry.0.urgency, entry.0.queue)).or_default().insert(entry);
    }

    pub fn remove(&mut self, entry: &Entry) {
        let lane = (entry.0.urgency, entry.0.queue);
        if self.0.get_mut(&lane).is_some_and(|entries| entries.remove(entry) && entries.is_empty())
        {
            self.0.remove(&lane);
        }
    }

    /// The first entry of the queue that is owed most, within the highest urgency.
    pub fn first(&self, tree: &Tree) -> Option<&Entry> {
        let ((urgency, _), _) = self.0.first_key_value()?;
        let lanes = self.0.iter().take_while(|((other, _), _)| other == urgency);
        let (_, entries) = lanes.min_by(|((_, a), ours), ((_, b), theirs)| {
            let age = |entries: &BTreeSet<Entry>| entries.first().map(|(ticket, _)| ticket.created);
            tree.order(*a, *b).then_with(|| age(ours).cmp(&age(theirs)))
        })?;
        entries.first()
    }
}

impl Extend<Entry> for Ready {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        entries.into_iter().for_each(|entry| self.insert(entry));
    }
}
