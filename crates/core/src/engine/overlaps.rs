//! Repairs what a deposed leader's writes break when they land after we have taken over. Only a pod
//! that such a write has put out of place is removed, and only while it has not started.

use std::time::Duration;

use super::census::Census;
use super::pods::{PodState, Seat};
use super::timers::Timer;
use super::{Engine, PodId};
use crate::model::{NodeState, OccupantId, Trial};
use crate::object::{Key, Name, Phase};
use crate::{Eviction, Notice, Time};

/// For a kubelet to refuse whichever pod reached it last, and for the watches to agree.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Overlaps {
    /// When our first lists ended, and the last pod in them. No predecessor knew of a later one.
    takeover: Option<(Time, PodId)>,
    /// In the order in which the writes landed.
    suspects: Vec<Suspect>,
}

#[derive(Clone, Copy)]
struct Suspect {
    pod: PodId,
    since: Time,
    /// Its node had no room for it when it arrived. What overfills the node later is not its doing.
    overfilled: bool,
}

impl Engine {
    pub(super) fn note_takeover(&mut self) {
        if self.repair_overlaps && self.overlaps.takeover.is_none() {
            let last = self.pods.entries().map(|(id, _)| id).max();
            self.overlaps.takeover = Some((self.now, last.unwrap_or(PodId::FIRST)));
            self.inherit_claims();
        }
    }

    /// Whether the watch shows a pod of ours on a node to which we have not bound it.
    pub(super) fn is_surprise(&self, id: PodId, node: &Name) -> bool {
        let pod = &self.pods[id];
        let is_expected = matches!(pod.seat, Seat::Binding(_) | Seat::Bound(_))
            && self.host(id).is_some_and(|host| host.name == *node);
        pod.ours && pod.is_live() && !is_expected
    }

    /// A Binding checks no capacity, so one that we did not send may have overfilled its node.
    pub(super) fn audit_binding(&mut self, id: PodId) {
        let Some(node) = self.host(id).filter(|node| node.spec.is_some()) else { return };
        let short = node.overcommitted(&self.pods[id].member.demand);
        let notice = short
            .map(|it| Notice::Overcommitted { node: node.name.clone(), resource: it.name.clone() });
        self.suspect(id, notice.is_some());
        notice.into_iter().for_each(|notice| self.notify(id, notice));
    }

    fn suspect(&mut self, pod: PodId, overfilled: bool) {
        let Overlaps { takeover, suspects } = &mut self.overlaps;
        if takeover.is_some_and(|(_, last)| pod <= last) {
            suspects.retain(|it| it.pod != pod);
            suspects.push(Suspect { pod, since: self.now, overfilled });
            self.timers.set(Timer::Overlap(pod), self.now);
        }
    }

    pub(super) fn judge_suspect(&mut self, id: PodId) {
        let Some(rank) = self.overlaps.suspects.iter().position(|it| it.pod == id) else { return };
        match self.repair(rank) {
            Some(again) => self.timers.set(Timer::Overlap(id), again),
            None => drop(self.overlaps.suspects.remove(rank)),
        }
    }

    /// Returns when to look again, unless the case is closed.
    fn repair(&mut self, rank: usize) -> Option<Time> {
        let Suspect { pod: id, since, overfilled } = self.overlaps.suspects[rank];
        let pod = self.pods.get(id).filter(|pod| pod.is_live())?;
        let (claims, later) = (pod.member.claim_keys(), Some(self.now + PATIENCE));
        if pod.doom.is_some() {
            return later;
        }
        // No kubelet objects to the wrong rack, so waiting would only let the pod start there.
        let notice = if let Some(level) = self.level_broken_by(id) {
            Some(Notice::OutsideTopology { level })
        } else if self.now < since + PATIENCE {
            return Some(since + PATIENCE);
        } else if claims.iter().any(|key| self.claims.writes.is_queued(key)) {
            return later;
        } else if let Some(lost) = claims.into_iter().find(|key| !self.is_usable_by(id, key)) {
            Some(Notice::ClaimLost { claim: lost.name })
        } else if overfilled && self.is_in_room_that_we_gave(rank) {
            None
        } else {
            return None;
        };
        // Nothing would bring back a pod without an owner.
        let pod = &self.pods[id];
        if pod.phase == Phase::Pending && pod.owner.is_some() && self.may_be_evicted(id) {
            self.evict_to_replace(id, Eviction::Overlap);
            return later;
        }
        notice.into_iter().for_each(|notice| self.notify(id, notice));
        None
    }

    /// The overlap is between two leaders if the node could hold what either of them put there.
    fn is_in_room_that_we_gave(&mut self, rank: usize) -> bool {
        let suspects = &self.overlaps.suspects;
        let is_among = |id, some: &[Suspect]| some.iter().any(|it| it.pod == id && it.overfilled);
        let Some(seat) = self.pods[suspects[rank].pod].seat.occupant() else { return false };
        let node = self.cluster.occupants[seat].node;
        let without = |is_left_out: &dyn Fn(PodId, &PodState) -> bool| -> Vec<OccupantId> {
            let occupants = self.cluster.nodes[node].occupants.iter().copied();
            let pod = |occupant: &OccupantId| Some(self.tenancies.get(*occupant)?.pod);
            let is_lifted = |id| !self.pods[id].is_running() || is_left_out(id, &self.pods[id]);
            occupants.filter(|it| pod(it).is_some_and(is_lifted)).collect()
        };
        let cases = [
            (without(&|id, _| is_among(id, &suspects[rank + 1..])), false),
            (without(&|id, _| is_among(id, suspects)), true),
            (without(&|id, _| self.was_placed_by_us(id)), true),
        ];
        let demand = self.pods[suspects[rank].pod].member.demand.clone();
        cases.into_iter().all(|(lifted, fits)| {
            let trial = Trial::without(&mut self.cluster, &lifted);
            trial.nodes[node].overcommitted(&demand).is_none() == fits
        })
    }

    /// The topology level at which the pod is apart from the members that we have placed.
    fn level_broken_by(&self, id: PodId) -> Option<Name> {
        let pod = &self.pods[id];
        let gang = Some(&self.gangs[pod.gang()?]).filter(|gang| !gang.independent)?;
        let census = Census::take(gang, &self.gangs, &self.pods);
        let placed = || census.running.iter().copied().filter(|peer| self.was_placed_by_us(*peer));
        let of_gang = census.policy.as_ref().ok()?.topology_key.as_ref();
        let levels = placed().flat_map(|peer| {
            let stake = self.tenancy_of(peer).and_then(|tenancy| tenancy.stake.as_ref());
            let of_role = stake.filter(|_| self.pods[peer].role() == pod.role());
            let of_role = of_role.and_then(|stake| stake.topology_key.as_ref());
            of_gang.into_iter().chain(of_role).map(move |level| (peer, level))
        });
        let domain = |pod: PodId, level: &Name| self.host(pod)?.spec.as_ref()?.labels.get(level);
        let mut apart = levels.filter(|(peer, level)| {
            domain(id, level).zip(domain(*peer, level)).is_some_and(|(own, other)| own != other)
        });
        apart.next().map(|(_, level)| level.clone())
    }

    /// A kubelet starts no pod whose claim is not reserved for it, and never gives up on it either.
    fn is_usable_by(&self, id: PodId, key: &Key) -> bool {
        let Some(claim) = self.cluster.devices.claim(key) else { return false };
        let node = self.host(id).and_then(|node| node.spec.as_ref());
        let reach = claim.allocation.as_ref().map(|allocation| &allocation.nodes);
        let is_reserved = claim.consumers.iter().any(|it| self.pod_of(key, it) == Some(id))
            || claim.consumers.contains(&self.consumer(id, key));
        is_reserved && reach.is_some_and(|reach| node.is_none_or(|node| reach.matches(node)))
    }

    fn was_placed_by_us(&self, id: PodId) -> bool {
        let (pod, Overlaps { takeover, suspects }) = (&self.pods[id], &self.overlaps);
        let is_recent = takeover.is_some_and(|(time, _)| pod.standing.started >= Some(time));
        pod.ours && is_recent && !suspects.iter().any(|it| it.pod == id)
    }

    fn host(&self, id: PodId) -> Option<&NodeState> {
        let occupant = &self.cluster.occupants[self.pods[id].seat.occupant()?];
        Some(&self.cluster.nodes[occupant.node])
    }
}
