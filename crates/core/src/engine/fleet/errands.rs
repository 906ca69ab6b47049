//! The fleet's writes and provider calls. They keep out of the outbox's window, so a provider that
//! hangs holds up nothing but its own group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::outbox::Task;
use crate::engine::{Engine, PodId};
use crate::object::{Departure, Key, Name, Node};
use crate::time::backoff;
use crate::{Action, ActionId, NodeAction, Outcome, Reference, Time};

/// Taints, warnings and sweeps in flight at once.
const MOST_IN_FLIGHT: usize = 32;
/// For the watch to echo a taint, before it is written again.
const ECHO: Duration = Duration::from_secs(5);
/// A node that its provider would not remove is used again for this long.
const AFTER_REFUSAL: Duration = Duration::from_secs(1800);
const MOST_TRIES: u32 = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Errand {
    Record(Name),
    Call(Name),
    Warn(PodId),
    Taint(Name),
    Sweep(Key),
}

#[derive(Default)]
pub struct Errands {
    queued: BTreeSet<(Time, Errand)>,
    /// The failures of each that is queued or in flight.
    open: FxHashMap<Errand, u32>,
    /// `None` if its group has gone.
    in_flight: BTreeMap<ActionId, Option<Errand>>,
    small_in_flight: usize,
    warnings: FxHashMap<PodId, Time>,
    /// Pods whose eviction waits for their warning.
    to_evict: FxHashSet<PodId>,
    pub groups_are_stale: bool,
    pub statuses_are_stale: bool,
    groups_due: Option<Time>,
}

impl Errands {
    pub fn queue(&mut self, errand: Errand, due: Time) {
        if !self.open.contains_key(&errand) {
            self.open.insert(errand.clone(), 0);
            self.queued.insert((due, errand));
        }
    }

    pub fn warn(&mut self, pod: PodId, reclaim_at: Time, now: Time) {
        self.warnings.insert(pod, reclaim_at);
        self.queue(Errand::Warn(pod), now);
    }

    pub fn is_warning(&self, pod: PodId) -> bool {
        self.warnings.contains_key(&pod)
    }

    pub fn forget_group(&mut self, group: &Name) {
        for errand in self.in_flight.values_mut() {
            errand.take_if(
                |it| matches!(it, Errand::Record(name) | Errand::Call(name) if name == group),
            );
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        let small = self.queued.first().filter(|_| self.small_in_flight < MOST_IN_FLIGHT);
        let groups = self.groups_are_stale.then(Time::default).or(self.groups_due);
        small.map(|(due, _)| *due).into_iter().chain(groups).min()
    }

    fn close(&mut self, errand: &Errand) {
        self.open.remove(errand);
        if let Errand::Warn(pod) = errand {
            self.warnings.remove(pod);
            self.to_evict.remove(pod);
        }
    }
}

impl Engine {
    /// A pod reads its warning as it stops, so that goes first. Time is short, so it gets one try.
    pub(crate) fn evict_once_warned(&mut self, pod: PodId) {
        match self.fleet.errands.open.get(&Errand::Warn(pod)) {
            Some(0) => drop(self.fleet.errands.to_evict.insert(pod)),
            _ => self.outbox.push_urgent(Task::Evict(pod)),
        }
    }

    /// Only nodes of groups get our taint. One that has it keeps it until it is called off.
    fn wanted_taint(&self, node: &Node) -> Option<Departure> {
        let is_markable =
            self.fleet.roll.assets.contains_key(&node.name) || node.leaving_taint().is_some();
        Some(self.fleet.departures.get(&node.name).filter(|_| is_markable)?.why)
    }

    pub(super) fn check_taint(&mut self, node: &Node) {
        let is_tainted = node.leaving_taint().is_some();
        if self.wanted_taint(node).is_some() != is_tainted {
            self.fleet.errands.queue(Errand::Taint(node.name.clone()), self.now);
        }
        if let Some(leaving) = self.fleet.departures.get_mut(&node.name) {
            leaving.tainted_since = is_tainted.then(|| leaving.tainted_since.unwrap_or(self.now));
        }
    }

    pub(crate) fn send_errands(&mut self, actions: &mut Vec<(ActionId, Action)>) {
        let errands = &mut self.fleet.errands;
        let is_due = errands.groups_due.take_if(|due| *due <= self.now).is_some();
        if std::mem::take(&mut errands.groups_are_stale) || is_due {
            self.deal_with_groups(actions);
        }
        while self.fleet.errands.small_in_flight < MOST_IN_FLIGHT
            && self.fleet.errands.queued.first().is_some_and(|(due, _)| *due <= self.now)
            && let Some((_, errand)) = self.fleet.errands.queued.pop_first()
        {
            match self.small_action(&errand) {
                Some(action) => {
                    self.fleet.errands.small_in_flight += 1;
                    self.launch_errand(errand, action, actions);
                }
                None => self.fleet.errands.close(&errand),
            }
        }
    }

    fn launch_errand(
        &mut self,
        errand: Errand,
        action: NodeAction,
        actions: &mut Vec<(ActionId, Action)>,
    ) {
        let id = self.outbox.next_id();
        self.fleet.errands.in_flight.insert(id, Some(errand));
        actions.push((id, Action::Nodes(action)));
    }

    fn small_action(&mut self, errand: &Errand) -> Option<NodeAction> {
        match errand {
            Errand::Taint(name) => {
                let node = self.cluster.nodes[self.cluster.nodes.find(name)?].spec.as_ref()?;
                let leaving = self.wanted_taint(node);
                let target =
                    Reference { key: Key::global(name.clone()), uid: node.machine.uid.clone() };
                (leaving.is_some() != node.leaving_taint().is_some())
                    .then_some(NodeAction::Taint { node: target, leaving })
            }
            Errand::Warn(id) => Some(NodeAction::Warn {
                pod: self.pods.get(*id).filter(|pod| pod.is_live())?.reference.clone(),
                reclaim_at: *self.fleet.errands.warnings.get(id)?,
            }),
            Errand::Sweep(key) => {
                let remnant = self.fleet.remnants.get(key)?;
                let is_in_group =
                    remnant.was_in_group || self.fleet.roll.assets.contains_key(&remnant.node);
                (remnant.ours || is_in_group)
                    .then(|| NodeAction::Sweep { pod: remnant.pod.clone() })
            }
            Errand::Record(_) | Errand::Call(_) => None,
        }
    }

    fn deal_with_groups(&mut self, actions: &mut Vec<(ActionId, Action)>) {
        let now = self.now;
        for group in self.fleet.groups.values_mut() {
            if group.write_order(now) {
                self.fleet.last_order = Some(now);
            }
        }
        if std::mem::take(&mut self.fleet.errands.statuses_are_stale) {
            self.refresh_statuses();
        }
        let (mut waits, mut released) = (Vec::new(), self.released());
        for name in self.fleet.groups.keys().cloned().collect::<Vec<_>>() {
            let group = &self.fleet.groups[&name];
            let may_shrink = !self.is_frozen(group) && !group.terms().grows_only;
            let released = may_shrink.then(|| released.remove(&name).unwrap_or_default());
            let Some(group) = self.fleet.groups.get_mut(&name) else { continue };
            let call = group.next_call(now, released);
            let call =
                call.map(|call| call.map(|call| NodeAction::Call { group: name.clone(), call }));
            let steps = [
                (Errand::Call(name.clone()), call),
                (Errand::Record(name), group.next_record(now)),
            ];
            for (errand, step) in steps {
                match step {
                    Ok(Some(action)) => self.launch_errand(errand, action, actions),
                    Ok(None) => {}
                    Err(time) => waits.push(time),
                }
            }
        }
        self.fleet.errands.groups_due = waits.into_iter().min();
    }

    /// By group: the instances that may go, looked at once more.
    fn released(&self) -> BTreeMap<Name, Vec<Name>> {
        let mut released: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
        let departures = self.fleet.departures.iter().filter(|(_, leaving)| leaving.is_released);
        let assets = departures.filter_map(|(name, _)| self.fleet.roll.assets.get(name));
        for asset in assets.filter(|asset| self.cargo(asset.node).pods.is_empty()) {
            released.entry(asset.group.clone()).or_default().extend(asset.instance.clone());
        }
        released
    }

    /// Hands the outcome back if the action was no errand.
    pub(crate) fn finish_errand(&mut self, id: ActionId, outcome: Outcome) -> Option<Outcome> {
        let (fleet, now) = (&mut self.fleet, self.now);
        let Some(errand) = fleet.errands.in_flight.remove(&id) else { return Some(outcome) };
        match errand? {
            Errand::Record(name) => {
                fleet.groups.get_mut(&name)?.finish_record(outcome, now);
                fleet.errands.groups_are_stale = true;
            }
            Errand::Call(name) => {
                let refused = fleet.groups.get_mut(&name)?.finish_call(outcome, now);
                let is_refused = |id: &Name| refused.contains(id);
                let assets = fleet.roll.assets.iter().take_while(|_| !refused.is_empty());
                let kept = assets.filter(|(node, asset)| {
                    asset.group == name
                        && asset.instance.as_ref().is_some_and(is_refused)
                        && fleet.departures.get(*node).is_some_and(|it| it.deadline.is_none())
                });
                for node in kept.map(|(node, _)| node.clone()).collect::<Vec<_>>() {
                    self.call_off(&node, AFTER_REFUSAL);
                }
                self.fleet.look_by(now);
            }
            small => self.finish_small_errand(small, &outcome),
        }
        None
    }

    fn finish_small_errand(&mut self, errand: Errand, outcome: &Outcome) {
        let errands = &mut self.fleet.errands;
        errands.small_in_flight -= 1;
        if let Errand::Warn(pod) = errand
            && errands.to_evict.remove(&pod)
        {
            self.outbox.push_urgent(Task::Evict(pod));
        }
        let failures = errands.open.entry(errand.clone()).or_default();
        *failures += 1;
        let is_over = matches!(outcome, Outcome::Done | Outcome::Gone) || *failures >= MOST_TRIES;
        if !is_over {
            errands.queued.insert((self.now + backoff(*failures), errand));
            return;
        }
        match &errand {
            // It may be wanted the other way by now.
            Errand::Taint(_) if *outcome == Outcome::Done && *failures < MOST_TRIES => {
                errands.queued.insert((self.now + ECHO, errand));
                return;
            }
            Errand::Warn(id) => {
                let reclaim_at = errands.warnings.get(id).copied();
                self.pods
                    .get_mut(*id)
                    .into_iter()
                    .for_each(|it| it.mooring.reclaim_at = reclaim_at);
            }
            Errand::Sweep(key) => drop(self.fleet.remnants.remove(key)),
            _ => {}
        }
        errands.close(&errand);
    }
}
