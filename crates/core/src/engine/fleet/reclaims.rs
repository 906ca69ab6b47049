//! Nodes that end whatever we do. Their pods' next homes are ordered at once, and the pods keep
//! running for as long as that is of use.

use std::collections::BTreeMap;
use std::time::Duration;

use super::departures::Leaving;
use super::errands::Errand;
use crate::engine::pods::Seat;
use crate::engine::tenancy::Ends;
use crate::engine::{Engine, PodId, Unit};
use crate::object::{Departure, Key, Name, Node, Pod, Warning};
use crate::placement::Confinement;
use crate::{Eviction, Reference, Time};

/// How long before a reclaim its notice comes: on AWS, and elsewhere.
const NOTICE: (Duration, Duration) = (Duration::from_secs(120), Duration::from_secs(30));
/// A node that is still ready this long after its reclaim has not been reclaimed.
const FALSE_ALARM: Duration = Duration::from_secs(300);
/// For the write that tells a pod to stop.
const MARGIN: Duration = Duration::from_secs(2);
/// A failed pod stays this long, for whoever collects its logs or status.
const REMNANT_STAY: Duration = Duration::from_secs(60);

pub struct Remnant {
    pub pod: Reference,
    pub ours: bool,
    pub node: Name,
    pub was_in_group: bool,
}

impl Engine {
    pub(crate) fn note_remnant(&mut self, key: &Key, pod: Option<&Pod>) {
        let remnant = pod.filter(|pod| pod.mooring.is_remnant && !pod.terminating);
        let Some((pod, node)) = remnant.and_then(|pod| Some((pod, pod.node.clone()?))) else {
            if !self.fleet.remnants.is_empty() {
                self.fleet.remnants.remove(key);
            }
            return;
        };
        let was_in_group = self.fleet.roll.assets.contains_key(&node);
        let reference = Reference { key: key.clone(), uid: pod.uid.clone() };
        let remnant = Remnant { pod: reference, ours: pod.ours, node, was_in_group };
        if self.fleet.manner.looks_ahead && !self.fleet.remnants.contains_key(key) {
            self.fleet.remnants.insert(key.clone(), remnant);
            self.fleet.errands.queue(Errand::Sweep(key.clone()), self.now + REMNANT_STAY);
        }
    }

    /// Starts or ends the node's departure as its notices say.
    pub(super) fn heed_warning(&mut self, node: &Node) {
        let (fleet, now) = (&mut self.fleet, self.now);
        let group =
            fleet.roll.assets.get(&node.name).and_then(|it| fleet.groups.get_mut(&it.group));
        let known = fleet.departures.get(&node.name).filter(|it| it.why == Departure::Reclaimed);
        let known = known.and_then(|leaving| leaving.deadline);
        let usual = if node.machine.provider_id.starts_with("aws:") { NOTICE.0 } else { NOTICE.1 };
        let notice = group.as_ref().and_then(|group| group.terms().notice).unwrap_or(usual);
        let deadline = match node.machine.warning.filter(|_| fleet.manner.looks_ahead) {
            Some(Warning::ShuttingDown) => Some(known.map_or(now, |known| known.min(now))),
            Some(Warning::Reclaim(None)) => known.or(Some(now + notice)),
            // The annotation outlives the machine that it was about.
            Some(Warning::Reclaim(Some(time))) => Some(time).filter(|time| {
                let is_reborn = fleet.roll.boots.get(&node.name).is_some_and(|it| it.since > *time);
                let ready_since = node.machine.ready_since;
                !is_reborn && ready_since.is_none_or(|it| it <= *time && now < *time + FALSE_ALARM)
            }),
            // Its kubelet has gone silent, as was announced.
            _ => known.filter(|known| node.unready && now >= *known),
        };
        match (known, deadline) {
            (Some(_), None) => drop(fleet.departures.remove(&node.name)),
            (_, Some(time)) if known != deadline => {
                let is_news = known.is_none() && node.outlook.capacity.can_be_reclaimed();
                group.into_iter().for_each(|group| group.status.reclaims += u32::from(is_news));
                let leaving = Leaving { deadline, ..Leaving::new(Departure::Reclaimed, now) };
                fleet.departures.insert(node.name.clone(), leaving);
                fleet.look_by(now.min(time));
            }
            _ => {}
        }
    }

    pub(super) fn attend_forced_departures(&mut self) {
        let forced = self
            .fleet
            .departures
            .iter()
            .filter_map(|(node, it)| Some((it.deadline?, node.clone())));
        let mut forced: Vec<(Time, Name)> = forced.collect();
        forced.sort();
        let mut roles: BTreeMap<_, Vec<PodId>> = BTreeMap::new();
        let mut others = Vec::new();
        for (deadline, name) in &forced {
            let mut lone = Vec::new();
            for pod in self.endangered(name, *deadline) {
                match self.unit_of(pod) {
                    _ if self.pods[pod].owner.is_none() => {}
                    Unit::Pod(_) => lone.push(pod),
                    gang => {
                        roles.entry((gang, self.pods[pod].role().cloned())).or_default().push(pod)
                    }
                }
                self.warn(pod, *deadline);
            }
            others.push((name, lone));
        }
        for pods in roles.into_values() {
            let confinement = self.domain_of(&pods);
            self.rehome(&pods, confinement, f64::MAX, None);
        }
        for (name, pods) in others {
            let homes = self.rehome(&pods, None, f64::MAX, None).unwrap_or_else(|| {
                let each = pods.chunks(1).filter(|_| pods.len() > 1);
                each.filter_map(|pod| self.rehome(pod, None, f64::MAX, None)).flatten().collect()
            });
            self.move_out(name, homes, Eviction::Evacuation);
        }
        forced.iter().for_each(|(deadline, name)| self.see_out(name, *deadline));
    }

    /// The pods on the node that are ours to look after, and will not have ended in time.
    fn endangered(&self, name: &Name, deadline: Time) -> Vec<PodId> {
        let is_in_group = self.fleet.roll.assets.contains_key(name);
        let mut pods = self.cluster.nodes.find(name).map_or_default(|it| self.cargo(it).pods);
        pods.retain(|id| {
            let ends = self.tenancy_of(*id).map(|tenancy| tenancy.ends);
            let ends_in_time =
                matches!(ends, Some(Ends::By(end)) if self.now < end && end < deadline);
            let pod = &self.pods[*id];
            (pod.ours || is_in_group) && matches!(pod.seat, Seat::Bound(_)) && !ends_in_time
        });
        pods
    }

    /// Tells the pod, and with it the whole of its gang.
    fn warn(&mut self, id: PodId, deadline: Time) {
        let is_told = |engine: &Self, id: PodId| {
            let told = engine.pods[id].mooring.reclaim_at;
            // The annotation holds whole seconds.
            let second = Duration::from_secs(1);
            told.is_some_and(|told| told <= deadline && deadline.min(engine.now) < told + second)
                || engine.fleet.errands.is_warning(id)
        };
        let gang = match self.unit_of(id) {
            Unit::Gang(gang) if !is_told(self, id) => {
                self.gangs[gang].members.iter().copied().collect()
            }
            _ => vec![id],
        };
        for pod in gang {
            if self.pods[pod].is_running() && !is_told(self, pod) {
                self.fleet.errands.warn(pod, deadline, self.now);
            }
        }
    }

    /// Where the rest of the gang is, if it must stay together.
    fn domain_of(&mut self, pods: &[PodId]) -> Option<Confinement> {
        let stake = self.tenancy_of(*pods.first()?)?.stake.clone()?;
        let level = self.cluster.catalog.topology(stake.topology_key.clone()?);
        let seats = stake.members.iter().filter_map(|pod| self.pods.get(*pod)?.seat.occupant());
        let mut nodes = seats.map(|seat| self.cluster.occupants[seat].node);
        let near = nodes.find(|node| {
            self.cluster.nodes[*node].spec.is_some() && !self.cluster.nodes[*node].is_closed()
        });
        Some(Confinement { near, ..Confinement::to(level) })
    }

    /// Stops each pod in time to use its grace period, and then lets the machine go, so that its
    /// provider does not replace what we have replaced already.
    fn see_out(&mut self, name: &Name, deadline: Time) {
        let now = self.now;
        let is_announced =
            self.fleet.departures.get(name).is_some_and(|it| it.why == Departure::Reclaimed);
        // An age limit is our own estimate, which is no ground for ending anyone's work.
        for id in self.endangered(name, deadline).into_iter().filter(|_| is_announced) {
            let lead = (self.pods[id].mooring.grace + MARGIN).as_millis().min(i64::MAX as u128);
            match Time(deadline.0.saturating_sub(lead as i64)) {
                due if now < due => self.fleet.look_by(due),
                _ if self.evictions.was_refused_within(id, now, super::SCAN_INTERVAL) => {
                    self.fleet.look_by(now + super::SCAN_INTERVAL);
                }
                _ => self.doom(id, Key::global(name.clone()), Eviction::Interruption),
            }
        }
        let Some(id) = self.cluster.nodes.find(name) else { return };
        let (cargo, node) = (self.cargo(id), &self.cluster.nodes[id]);
        let has_outlived =
            !is_announced && node.spec.as_ref().is_some_and(|it| it.outlook.ends.is_none());
        let is_empty = cargo.pods.is_empty() && !cargo.is_emptying;
        // A machine that nobody can take back may only be restarting.
        let is_ours_to_remove = !is_announced || node.is_spot();
        let is_over = is_announced && now >= deadline && cargo.pods.is_empty();
        if let Some(leaving) = self.fleet.departures.get_mut(name) {
            let is_sealed = is_announced || leaving.tainted_since.is_some();
            leaving.is_released = is_ours_to_remove && is_sealed && (is_empty || is_over);
        }
        if has_outlived && !self.is_past_recall(name) {
            return self.call_off(name, Duration::ZERO);
        }
        let reviews =
            [Duration::ZERO, FALSE_ALARM, super::muster::OVERTIME].map(|it| deadline + it);
        reviews
            .into_iter()
            .find(|time| now < *time)
            .into_iter()
            .for_each(|it| self.fleet.look_by(it));
    }
}
