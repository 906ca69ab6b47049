//! One group's books: the machines that it has, those that are on their way, and those that failed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Blueprint;
use super::calls::Calls;
use crate::Time;
use crate::devices::Inventory;
use crate::object::{
    CapacityType, Fault, FaultKind, Instance, InstanceState, Key, Name, Node, NodeGroup,
    NodeGroupStatus, NodeGroupTerms, Setback, Stock,
};

const USUAL_STARTUP: Duration = Duration::from_secs(360);
const BOOT_LIMIT: Duration = Duration::from_secs(900);
/// The first pause after a failure. It doubles with each further one.
const FIRST_SETBACK: Duration = Duration::from_secs(120);
/// For spot, which is worth asking for again, and for all else.
const LONGEST_SETBACK: (Duration, Duration) = (Duration::from_secs(600), Duration::from_secs(1800));
/// A machine that is not being deleted by then has been kept after all.
const REMOVAL_LIMIT: Duration = Duration::from_secs(300);
/// A provider's clock may differ from ours by this much.
const SKEW: Duration = Duration::from_secs(60);

/// A machine that is on its way. It is a node in trials, and holds can lie on it.
#[derive(Clone, Debug, Default)]
pub struct Berth {
    pub name: Name,
    pub is_ordered: bool,
    /// Unknown if a predecessor or the provider itself asked for it.
    pub since: Option<Time>,
    /// The demand and the gang that it was bought for.
    pub cause: Option<u64>,
    pub gang: Option<Key>,
    pub unwanted_since: Option<Time>,
}

impl Berth {
    /// No Node can have such a name.
    pub fn name(group: &str, serial: u64) -> Name {
        format!("{group} #{serial}").into()
    }
}

/// What has become of an instance's Node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sighting {
    #[default]
    Unseen,
    Booting,
    Arrived,
    Lost,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub instance: Instance,
    pub sighting: Sighting,
    since: Time,
    /// It was there before we were, and no stored order accounts for it.
    is_inherited: bool,
    is_blamed: bool,
    /// When its removal was accepted.
    pub removed: Option<Time>,
}

impl Tracked {
    pub fn is_live(&self) -> bool {
        self.removed.is_none() && self.instance.state != InstanceState::Deleting
    }
}

pub struct GroupState {
    /// With the status that was stored when we first saw it.
    pub object: NodeGroup,
    /// The status as we know it now.
    pub status: NodeGroupStatus,
    /// Without its instances. `None` until the provider has been read.
    pub stock: Option<Stock>,
    pub unreadable: Option<Fault>,
    pub(super) instances: BTreeMap<Name, Tracked>,
    pub blueprint: Option<Arc<Blueprint>>,
    /// Oldest first, so those that are ordered come before the others.
    pub berths: VecDeque<Berth>,
    /// Nodes that have become useful since the last reconciliation.
    pub arrivals: Vec<Name>,
    /// Instances that will never be of use.
    pub(super) condemned: Vec<Name>,
    pub(super) calls: Calls,
    /// At the last round. Machines that work is waiting for count.
    pub in_use: Option<u32>,
    pub serial: u64,
    first_seen: Time,
    unfilled_since: Option<Time>,
    fault_heard: Time,
}

impl GroupState {
    /// What a predecessor was waiting for counts before the provider has answered.
    pub fn new(object: NodeGroup, serial: u64, now: Time) -> Self {
        let mut status = object.status.clone();
        let boot_limit = object.terms.boot_limit.unwrap_or(BOOT_LIMIT);
        status.orders.retain(|order| now < order.placed + boot_limit);
        let mut group = Self {
            object,
            status,
            stock: None,
            unreadable: None,
            instances: BTreeMap::new(),
            blueprint: None,
            berths: VecDeque::new(),
            arrivals: Vec::new(),
            condemned: Vec::new(),
            calls: Calls::default(),
            in_use: None,
            serial,
            first_seen: now,
            unfilled_since: None,
            fault_heard: Time::default(),
        };
        group.await_machines(group.status.booting.min(group.terms().max_nodes) as usize);
        group
    }

    pub fn terms(&self) -> &NodeGroupTerms {
        &self.object.terms
    }

    pub fn is_valid(&self) -> bool {
        self.object.problem.is_none()
    }

    /// Its provider's word is current, and it may be changed.
    pub fn is_operable(&self) -> bool {
        self.is_valid() && self.stock.is_some() && self.unreadable.is_none()
    }

    pub fn capacity(&self) -> Option<CapacityType> {
        let drawn = self.blueprint.as_ref().map(|blueprint| blueprint.node.outlook.capacity);
        self.terms().capacity.or(drawn.filter(|capacity| capacity.can_be_reclaimed()))
    }

    /// Whether letting one of its nodes go could save anything.
    pub fn is_elastic(&self, capacity: CapacityType) -> bool {
        capacity != CapacityType::Reserved && self.terms().min_nodes < self.terms().max_nodes
    }

    /// Whether the node is ready, with all that the group's template promises.
    pub fn is_fulfilled_by(&self, node: &Node, inventory: &Inventory) -> bool {
        node.is_sound(inventory)
            && self.blueprint.as_ref().is_none_or(|it| it.is_fulfilled_by(node, inventory))
    }

    pub fn startup(&self) -> Duration {
        self.status.startup.unwrap_or(USUAL_STARTUP)
    }

    pub fn boot_limit(&self) -> Duration {
        self.terms().boot_limit.unwrap_or(BOOT_LIMIT)
    }

    /// What one more node adds to the bill. Among groups without prices, the smaller is cheaper.
    pub fn marginal_price(&self) -> f64 {
        let (capacity, price) = (self.capacity().unwrap_or_default(), self.terms().hourly_price);
        let size = self.blueprint.as_ref().map_or(0.0, |blueprint| blueprint.size()) * 1e-5;
        match capacity {
            CapacityType::Reserved => (price + size) * 1e-9,
            CapacityType::OnDemand => price + size,
            _ => price + size / 3.0,
        }
    }

    pub fn setback(&self, now: Time) -> Option<&Setback> {
        self.status.setback.as_ref().filter(|setback| now < setback.until)
    }

    /// With what has been decided and not ordered yet.
    pub fn size(&self) -> u32 {
        let unordered = self.berths.len() - self.berths.partition_point(|berth| berth.is_ordered);
        self.ordered_size().saturating_add(unordered as u32)
    }

    /// Counts a fall in size only once the provider has confirmed it.
    pub fn billed_size(&self) -> u32 {
        let reported = self.stock.as_ref().map_or(0, |stock| stock.size);
        self.size() + reported.saturating_sub(self.ordered_size())
    }

    pub(super) fn ordered_size(&self) -> u32 {
        let stored = || self.status.ready + self.status.leaving + self.berths.len() as u32;
        let reported = self.stock.as_ref().map_or_else(stored, |stock| stock.size);
        let size = self.calls.expected_size().unwrap_or(reported);
        self.open_order().map_or(size, |order| size.max(order.size))
    }

    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.values().map(|tracked| &tracked.instance)
    }

    /// `None` once it is being deleted.
    pub fn state_of(&self, instance: &Name) -> Option<&InstanceState> {
        self.instances.get(instance).filter(|it| it.is_live()).map(|it| &it.instance.state)
    }

    /// Returns the instances that have gone and come. One that has changed is among both.
    pub fn take_stock(&mut self, mut stock: Stock, now: Time) -> (Vec<Instance>, Vec<Instance>) {
        let (mut known, mut gone, mut come) =
            (std::mem::take(&mut self.instances), Vec::new(), Vec::new());
        let first_order = self.status.orders.first().map(|order| order.placed);
        for instance in std::mem::take(&mut stock.instances) {
            let was_ordered =
                instance.created.zip(first_order).is_some_and(|(made, asked)| made + SKEW >= asked);
            let old = known.remove(&instance.id);
            if old.as_ref().is_none_or(|old| old.instance != instance) {
                gone.extend(old.as_ref().map(|old| old.instance.clone()));
                come.push(instance.clone());
            }
            let tracked = match old {
                Some(old) => Tracked { instance, ..old },
                None => Tracked {
                    sighting: Sighting::Unseen,
                    since: instance.created.unwrap_or(now).min(now),
                    is_inherited: self.stock.is_none() && !was_ordered,
                    is_blamed: false,
                    removed: None,
                    instance,
                },
            };
            self.instances.insert(tracked.instance.id.clone(), tracked);
        }
        gone.extend(known.into_values().map(|tracked| tracked.instance));
        self.calls.note_size(stock.size);
        (self.stock, self.unreadable) = (Some(stock), None);
        (gone, come)
    }

    pub fn note_sighting(&mut self, instance: &Name, sighting: Sighting) {
        self.instances.entry(instance.clone()).and_modify(|tracked| tracked.sighting = sighting);
    }

    /// Stops growing for a while, and gives up what has not been ordered.
    pub fn suffer(&mut self, fault: Fault, now: Time) {
        self.withdraw_order_unless(false);
        if self.setback(now).is_some() {
            return;
        }
        let recent = self.status.setback.as_ref().filter(|old| now < old.until + LONGEST_SETBACK.1);
        let failures = recent.map_or(0, |old| old.failures);
        let is_spot = self.capacity().is_some_and(CapacityType::can_be_reclaimed);
        let longest = if is_spot { LONGEST_SETBACK.0 } else { LONGEST_SETBACK.1 };
        let until = now + (FIRST_SETBACK * (1 << failures.min(8))).min(longest);
        self.status.setback = Some(Setback { fault, until, failures: failures.saturating_add(1) });
    }

    /// Makes the berths agree with the provider, and returns those that have ended, each with the
    /// node that it became. `could_be_a_node` says whether an unclaimed Node was made since then.
    pub fn reconcile(
        &mut self,
        now: Time,
        may_grow: bool,
        could_be_a_node: impl Fn(Time) -> bool,
    ) -> Vec<(Berth, Option<Name>)> {
        self.calls.forget_expectation_by(now);
        for tracked in self.instances.values_mut() {
            tracked.removed.take_if(|removed| now >= *removed + REMOVAL_LIMIT);
        }
        self.withdraw_order_unless(may_grow && self.setback(now).is_none());
        let coming = match self.stock {
            _ if !self.is_valid() => 0,
            None if now < self.first_seen + self.boot_limit() => self.berths.len(),
            None => 0,
            Some(_) => self.count_coming(now, could_be_a_node),
        };
        let (mut ordered, unordered): (VecDeque<_>, VecDeque<_>) =
            self.berths.drain(..).partition(|berth| berth.is_ordered);
        let (mut ended, mut arrivals) = (Vec::new(), std::mem::take(&mut self.arrivals));
        while ordered.len() > coming {
            let node = arrivals.pop();
            let berth = if node.is_some() { ordered.pop_front() } else { ordered.pop_back() };
            let berth = berth.unwrap_or_default();
            if let Some(took) = berth.since.filter(|_| node.is_some()).map(|it| now.since(it)) {
                let blended = self.status.startup.map_or(took, |known| (known * 3 + took) / 4);
                self.status.startup = Some(Duration::from_secs(blended.as_secs()));
            }
            ended.push((berth, node));
        }
        self.berths = ordered;
        self.await_machines(coming);
        match may_grow && self.is_operable() && self.setback(now).is_none() {
            true => self.berths.extend(unordered),
            false => ended.extend(unordered.into_iter().map(|berth| (berth, None))),
        }
        self.forget_delivered_orders();
        ended
    }

    fn await_machines(&mut self, count: usize) {
        while self.berths.len() < count {
            self.serial += 1;
            let name = Berth::name(&self.object.name, self.serial);
            self.berths.push_back(Berth { name, is_ordered: true, ..Berth::default() });
        }
    }

    fn forget_delivered_orders(&mut self) {
        let mut later = self.status.orders.iter().map(|order| order.count as usize).sum::<usize>();
        let awaited = self.berths.len();
        self.status.orders.retain(|order| {
            later -= order.count as usize;
            later < awaited || !order.accepted
        });
    }

    fn count_coming(&mut self, now: Time, could_be_a_node: impl Fn(Time) -> bool) -> usize {
        let limit = self.boot_limit();
        let never_joined = || Fault {
            kind: FaultKind::NeverJoined,
            words: format!("a machine was not a Node after {} s", limit.as_secs()).into(),
        };
        let (mut live, mut booting, mut fault) = (0, 0, None);
        self.condemned.clear();
        for tracked in self.instances.values_mut().filter(|tracked| tracked.is_live()) {
            live += 1;
            if tracked.sighting == Sighting::Lost
                && tracked.instance.state == InstanceState::Creating
            {
                (tracked.sighting, tracked.since) = (Sighting::Unseen, now);
            }
            let is_late = tracked.sighting == Sighting::Unseen && now >= tracked.since + limit;
            let blame = match (&tracked.instance.state, tracked.sighting) {
                (_, Sighting::Arrived) => continue,
                (InstanceState::Failed(fault), _) => Some(fault.clone()),
                (_, Sighting::Lost) => None,
                // It may be running work under a name that we do not know, or in another cluster.
                (InstanceState::Running, _)
                    if is_late && (tracked.is_inherited || could_be_a_node(tracked.since)) =>
                {
                    continue;
                }
                _ if is_late => Some(never_joined()),
                _ => {
                    booting += 1;
                    continue;
                }
            };
            fault = blame.filter(|_| !std::mem::replace(&mut tracked.is_blamed, true)).or(fault);
            self.condemned.push(tracked.instance.id.clone());
        }
        let has_unfilled = self.ordered_size() as usize > live;
        let unfilled_since = has_unfilled.then(|| self.unfilled_since.unwrap_or(now));
        if let Some((time, late)) = self.stock.as_ref().and_then(|stock| stock.fault.clone())
            && time > std::mem::replace(&mut self.fault_heard, time)
            && unfilled_since.is_some_and(|since| time + SKEW >= since)
        {
            fault = Some(late);
        }
        let is_late = unfilled_since.is_some_and(|since| now >= since + limit);
        self.unfilled_since = unfilled_since.filter(|_| !is_late);
        if let Some(fault) = fault.or_else(|| is_late.then(never_joined)) {
            self.suffer(fault, now);
        }
        let most = (self.ordered_size() as usize).saturating_sub(live - booting);
        if self.setback(now).is_some() { booting.min(most) } else { most }
    }

    /// When it must be reconciled again, though nothing has happened.
    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        let unseen = self.instances.values().filter(|it| it.sighting == Sighting::Unseen);
        let unread = (self.stock.is_none() && !self.berths.is_empty()).then_some(self.first_seen);
        let waits = unseen.map(|it| it.since).chain(self.unfilled_since).chain(unread);
        let others = self.status.setback.iter().map(|it| it.until).chain(self.calls.deadlines());
        let removals = self.instances.values().filter_map(|it| Some(it.removed? + REMOVAL_LIMIT));
        waits
            .map(|since| since + self.boot_limit())
            .chain(others)
            .chain(removals)
            .filter(|time| *time > now)
            .min()
    }
}
