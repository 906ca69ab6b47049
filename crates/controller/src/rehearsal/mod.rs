//! A dry run: the engine's actions seem to succeed, and are soon taken back.
//!
//! Without the first it would never get past an eviction or a claim. Without the second its picture
//! would drift from the cluster, in which another scheduler does something else, or nothing.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use windlass_api::Store;
use windlass_core::object::{Fault, Key, Kind, Name, Object, Stock};
use windlass_core::{Action, ActionId, Engine, Event, NodeAction, Outcome, Time};

use crate::Monitor;

/// Shorter than any of the engine's deadlines for a gang to be whole or a node to come.
const PRETENCE_LASTS: Duration = Duration::from_secs(60);

pub(crate) struct Rehearsal {
    monitor: Arc<Monitor>,
    /// As the engine has them.
    store: Store,
    /// How each object that we have pretended to change really is.
    truth: BTreeMap<(Kind, Key), Option<Object>>,
    /// The engine forgets these with their groups.
    stocks: BTreeMap<Name, Result<Stock, Fault>>,
    ends: Option<Time>,
}

impl Rehearsal {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        let (store, truth, stocks) = Default::default();
        Self { monitor, store, truth, stocks, ends: None }
    }

    pub fn next_wakeup(&self) -> Option<Time> {
        self.ends
    }

    /// Passes on what has really happened.
    pub fn handle(&mut self, engine: &mut Engine, now: Time, mut event: Event) {
        match &mut event {
            Event::Applied(object) => {
                // The engine would drop an update whose version a pretended write has taken.
                if let Object::DeviceClaim(claim) = object {
                    claim.version = Name::default();
                }
                let identity = object.identity();
                if matches!(object, Object::Pod(pod) if pod.node.is_some()) {
                    self.truth.remove(&identity);
                } else if let Some(truth) = self.truth.get_mut(&identity) {
                    *truth = Some(object.clone());
                }
            }
            Event::Deleted(kind, key) => {
                self.truth.remove(&(*kind, key.clone()));
                self.stocks.retain(|group, _| (*kind, group) != (Kind::NodeGroup, &key.name));
            }
            Event::ListStarted(kind) => {
                self.take_back(engine, now);
                self.store.clear(*kind);
            }
            Event::Stocked(group, stock) => drop(self.stocks.insert(group.clone(), stock.clone())),
            _ => {}
        }
        self.tell(engine, now, event);
    }

    /// Returns only the actions that read.
    pub fn poll(&mut self, engine: &mut Engine, now: Time) -> Vec<(ActionId, Action)> {
        if self.ends.is_some_and(|end| end <= now) {
            self.take_back(engine, now);
        }
        let is_read = |(_, action): &(_, Action)| matches!(action, Action::ReadGroup { .. });
        let (reads, writes): (_, Vec<_>) = engine.poll(now).into_iter().partition(is_read);
        for (id, action) in writes {
            self.monitor.note(&action);
            let mut echoes = Vec::new();
            let outcome = match &action {
                Action::Nodes(NodeAction::Record { version, .. }) => {
                    Some(Outcome::Stored(version.clone()))
                }
                other => self.store.perform(other, now, &mut echoes),
            };
            // These have no echo, but the engine counts on them.
            match action {
                Action::Nodes(NodeAction::Call { group, .. }) => {
                    self.remember((Kind::NodeGroup, Key::global(group)), now)
                }
                Action::Resize { pod, .. } => self.remember((Kind::Pod, pod.key), now),
                _ => {}
            };
            engine.handle(now, Event::Finished(id, outcome.unwrap_or(Outcome::Gone)));
            for echo in echoes {
                match &echo {
                    Event::Applied(object) => self.remember(object.identity(), now),
                    Event::Deleted(kind, key) => self.remember((*kind, key.clone()), now),
                    _ => {}
                }
                self.tell(engine, now, echo);
            }
        }
        reads
    }

    fn remember(&mut self, identity: (Kind, Key), now: Time) {
        self.truth.entry(identity).or_insert_with_key(|(kind, key)| self.store.get(*kind, key));
        self.ends.get_or_insert(now + PRETENCE_LASTS);
    }

    /// All at once, so that no gang is taken back in part. Only a deletion makes the engine forget
    /// what it has done to an object.
    fn take_back(&mut self, engine: &mut Engine, now: Time) {
        self.ends = None;
        let truth = std::mem::take(&mut self.truth);
        for (kind, key) in truth.keys().cloned() {
            self.tell(engine, now, Event::Deleted(kind, key));
        }
        for ((kind, key), object) in truth {
            object.into_iter().for_each(|object| self.tell(engine, now, Event::Applied(object)));
            if let Some(stock) = self.stocks.get(&key.name).filter(|_| kind == Kind::NodeGroup) {
                engine.handle(now, Event::Stocked(key.name, stock.clone()));
            }
        }
    }

    fn tell(&mut self, engine: &mut Engine, now: Time, event: Event) {
        match &event {
            Event::Applied(object) => self.store.insert(object.clone()),
            Event::Deleted(kind, key) => self.store.remove(*kind, key),
            _ => {}
        }
        engine.handle(now, event);
    }
}
