//! A group's dealings with its provider. An order is stored before it is placed and names the size
//! to reach, and nothing is removed while one is open, so placing it again never buys twice.

use std::collections::BTreeMap;
use std::time::Duration;

use super::GroupState;
use crate::object::{Fault, FaultKind, Key, Name, NodeGroupStatus, Order};
use crate::time::backoff;
use crate::{NodeAction, Outcome, ProviderCall, Reference, Time};

/// A provider's lists may lag this far behind a call that it has accepted.
const LAG: Duration = Duration::from_secs(30);
/// Unanswered tries of one order, over about half a minute, before other groups get their turn.
const MOST_TRIES: u32 = 9;
/// A call that got no answer may still take effect for this long.
const DOUBT: Duration = Duration::from_secs(120);
const AFTER_REFUSAL: Duration = Duration::from_secs(60);
/// Between writes of a status that holds no new order.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
const MOST_REMOVED_AT_ONCE: usize = 100;
const MOST_GANGS_NAMED: usize = 32;

#[derive(Default)]
pub(super) struct Calls {
    /// With the size that it will lead to.
    in_flight: Option<(ProviderCall, u32)>,
    call_pace: Pace,
    /// Each with the time from which it is taken to have failed.
    removing: BTreeMap<Name, Time>,
    expected: Option<(u32, Time)>,
    /// `None` until we have written one ourselves, which shuts out a leader that has been replaced.
    recorded: Option<NodeGroupStatus>,
    recording: Option<NodeGroupStatus>,
    record_pace: Pace,
    /// Of our last write, until the watch has caught up.
    version: Option<Name>,
}

#[derive(Default)]
struct Pace {
    not_before: Time,
    failures: u32,
}

impl Pace {
    fn fail(&mut self, now: Time) {
        self.failures += 1;
        self.not_before = now + backoff(self.failures);
    }
}

impl Calls {
    pub fn expected_size(&self) -> Option<u32> {
        self.expected.map(|(size, _)| size)
    }

    pub fn note_size(&mut self, reported: u32) {
        self.expected.take_if(|(size, _)| *size == reported);
    }

    pub fn forget_expectation_by(&mut self, now: Time) {
        self.expected.take_if(|(_, until)| now >= *until);
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Time> {
        let doubts = self.removing.values().copied().filter(|until| until.0 < i64::MAX);
        doubts.chain(self.expected.map(|(_, until)| until))
    }
}

impl GroupState {
    pub(super) fn open_order(&self) -> Option<&Order> {
        self.status.orders.last().filter(|order| !order.accepted)
    }

    pub(super) fn withdraw_order_unless(&mut self, may_grow: bool) {
        let (most, is_sent) = (self.terms().max_nodes, self.calls.in_flight.is_some());
        self.status.orders.retain(|it| it.accepted || is_sent || (may_grow && it.size <= most));
    }

    /// Its spec has changed, which may have mended whatever failed.
    pub fn start_afresh(&mut self) {
        self.status.setback = None;
        (self.calls.recorded, self.calls.version) = (None, None);
    }

    /// Whether a removal that has been sent may yet take effect.
    pub fn may_be_removing(&self, instance: &Name, now: Time) -> bool {
        self.calls.removing.get(instance).is_some_and(|until| now < *until)
    }

    /// Orders all that has been decided since the last order, and returns whether there was any.
    pub fn write_order(&mut self, now: Time) -> bool {
        if self.open_order().is_some() || self.calls.in_flight.is_some() {
            return false;
        }
        let size = self.size();
        let mut gangs: Vec<Option<Key>> = Vec::new();
        for berth in self.berths.iter_mut().filter(|berth| !berth.is_ordered) {
            (berth.is_ordered, berth.since) = (true, Some(now));
            gangs.push(berth.gang.clone());
        }
        let count = gangs.len() as u32;
        gangs.dedup();
        self.status.orders.extend((count > 0).then(|| Order {
            key: format!("{}-{}-{}", self.object.uid, now.0, self.serial).into(),
            count,
            size,
            atomic: count > 1 && matches!(gangs[..], [Some(_)]),
            placed: now,
            accepted: false,
            gangs: gangs.into_iter().flatten().take(MOST_GANGS_NAMED).collect(),
        }));
        count > 0
    }

    /// `Err` says when to ask again.
    pub fn next_record(&mut self, now: Time) -> Result<Option<NodeAction>, Time> {
        let is_known = self.stock.is_some() || self.unreadable.is_some() || !self.is_valid();
        let (status, calls) = (&self.status, &self.calls);
        if !is_known || calls.recording.is_some() || calls.recorded.as_ref() == Some(status) {
            return Ok(None);
        }
        let holds_up_calls = !self.is_recorded() && calls.record_pace.failures == 0;
        if now < calls.record_pace.not_before && !holds_up_calls {
            return Err(calls.record_pace.not_before);
        }
        self.calls.recording = Some(status.clone());
        Ok(Some(NodeAction::Record {
            group: Reference {
                key: Key::global(self.object.name.clone()),
                uid: self.object.uid.clone(),
            },
            version: self.calls.version.clone().unwrap_or_else(|| self.object.version.clone()),
            status: status.clone().into(),
        }))
    }

    /// Whether a successor would place the same order as we would, or like us none.
    fn is_recorded(&self) -> bool {
        self.calls.recorded.as_ref().is_some_and(|recorded| {
            recorded.orders.last().filter(|order| !order.accepted) == self.open_order()
        })
    }

    pub fn finish_record(&mut self, outcome: Outcome, now: Time) {
        let calls = &mut self.calls;
        let status = calls.recording.take();
        if let Outcome::Stored(version) = outcome {
            (calls.recorded, calls.version) = (status, Some(version));
            calls.record_pace = Pace { not_before: now + STATUS_INTERVAL, failures: 0 };
        } else {
            // It may have landed.
            (calls.recorded, calls.version) = (None, None);
            calls.record_pace.fail(now);
        }
    }

    /// `released` are instances whose nodes have been emptied, or `None` while nothing may go.
    pub fn next_call(
        &mut self,
        now: Time,
        released: Option<Vec<Name>>,
    ) -> Result<Option<ProviderCall>, Time> {
        if self.calls.in_flight.is_some() || !self.is_operable() || !self.is_recorded() {
            return Ok(None);
        }
        let Some((call, size)) = self.wanted_call(now, released) else { return Ok(None) };
        let pace = &self.calls.call_pace;
        let is_new_order = matches!(call, ProviderCall::Grow(_)) && pace.failures == 0;
        if now < pace.not_before && !is_new_order {
            return Err(pace.not_before);
        }
        if let ProviderCall::Remove(ids) = &call {
            self.calls.removing.retain(|_, until| now < *until);
            self.calls.removing.extend(ids.iter().map(|id| (id.clone(), Time(i64::MAX))));
        }
        self.calls.in_flight = Some((call.clone(), size));
        Ok(Some(call))
    }

    fn wanted_call(&self, now: Time, released: Option<Vec<Name>>) -> Option<(ProviderCall, u32)> {
        if let Some(order) = self.open_order() {
            return Some((ProviderCall::Grow(order.clone()), order.size));
        }
        let size = self.ordered_size();
        let mut doomed = released.map_or(Vec::new(), |ids| [ids, self.condemned.clone()].concat());
        doomed.retain(|id| self.state_of(id).is_some());
        doomed.truncate(MOST_REMOVED_AT_ONCE);
        if !doomed.is_empty() {
            let left = size.saturating_sub(doomed.len() as u32);
            return Some((ProviderCall::Remove(doomed), left));
        }
        let live = self.instances.values().filter(|tracked| tracked.is_live()).count() as u32;
        (self.setback(now).is_some() && size > live)
            .then_some((ProviderCall::Cancel { size: live }, live))
    }

    /// Returns the instances that the provider has refused to remove.
    pub fn finish_call(&mut self, outcome: Outcome, now: Time) -> Vec<Name> {
        let Some((call, size)) = self.calls.in_flight.take() else { return Vec::new() };
        let named = if let ProviderCall::Remove(ids) = &call { ids.clone() } else { Vec::new() };
        let doubt = if matches!(outcome, Outcome::Uncertain(_)) { DOUBT } else { Duration::ZERO };
        self.calls.removing.extend(named.iter().map(|id| (id.clone(), now + doubt)));
        let fault = match outcome {
            Outcome::Done => {
                self.accept(call, size, now);
                return Vec::new();
            }
            Outcome::Failed(fault) => fault,
            Outcome::Refused(words) => Fault { kind: FaultKind::Misconfigured, words },
            other => {
                self.calls.call_pace.fail(now);
                if self.calls.call_pace.failures < MOST_TRIES {
                    return Vec::new();
                }
                let words = if let Outcome::Uncertain(words) = other { words } else { "".into() };
                let fault = Fault { kind: FaultKind::Unreachable, words };
                // A removal may yet take effect, so it is never given up for want of an answer.
                if !matches!(call, ProviderCall::Grow(_)) {
                    self.status.refusal = Some(fault);
                    return Vec::new();
                }
                fault
            }
        };
        self.calls.call_pace = Pace::default();
        if let ProviderCall::Grow(_) = call {
            self.suffer(fault, now);
            return Vec::new();
        }
        self.status.refusal = Some(fault);
        self.calls.call_pace.not_before = now + AFTER_REFUSAL;
        named
    }

    fn accept(&mut self, call: ProviderCall, size: u32, now: Time) {
        self.calls.call_pace = Pace::default();
        self.status.refusal.take_if(|_| !matches!(call, ProviderCall::Grow(_)));
        self.calls.expected = Some((size, now + LAG));
        self.stock.iter().for_each(|stock| self.calls.note_size(stock.size));
        match call {
            ProviderCall::Grow(_) => {
                self.status.orders.iter_mut().for_each(|it| it.accepted = true)
            }
            ProviderCall::Remove(ids) => {
                for id in ids {
                    self.instances.entry(id).and_modify(|tracked| tracked.removed = Some(now));
                }
            }
            ProviderCall::Cancel { .. } => {}
        }
    }
}
