//! Notices that a running gang is below its minimum, tracks how long it has been, and says what
//! the gang stands to lose.

use std::collections::BTreeMap;

use super::census::Census;
use super::gangs::Shortage;
use super::outbox::Task;
use super::roles::Need;
use super::tenancy::Stake;
use super::timers::Timer;
use super::{Engine, GangId};
use crate::Notice;
use crate::object::GangPolicy;

/// Room is held for a later stage this many times as long as for a lost member.
const STAGE_GRACES: u32 = 6;

#[derive(Default)]
pub struct Repair {
    /// It has less than it started with, so it goes before all other work.
    pub urgent: bool,
    pub may_hold: bool,
    releasable: bool,
}

impl Engine {
    pub(super) fn assess(
        &mut self,
        id: GangId,
        census: &Census,
        policy: &GangPolicy,
        need: &Need,
    ) -> Repair {
        self.record_successes(id, census, policy);
        if census.running.is_empty() {
            self.end_run(id);
            return Repair::default();
        }
        let repair = self.track_shortage(id, census, policy, need);
        self.set_releasable(id, repair.releasable);
        let tenancies = census.running.iter().filter_map(|pod| self.tenancy_of(*pod));
        let whole = Stake {
            gang: id,
            members: census.running.clone(),
            together: repair.releasable,
            surplus: need.surplus as u32,
            worth: tenancies.clone().map(|tenancy| tenancy.worth).sum(),
            since: tenancies.map(|tenancy| tenancy.since).fold(self.now, Ord::min),
            is_whole_gang: true,
            topology_key: policy.topology_key.clone(),
            releasable: repair.releasable,
        };
        self.set_stakes(need, whole);
        repair
    }

    /// The highest role that is evicted whole decides for all below it.
    fn set_stakes(&mut self, need: &Need, mut stake: Stake) {
        stake.together |= need.layout.evicted_whole;
        if stake.together || need.children.is_empty() {
            return self.set_stake(stake);
        }
        for role in &need.children {
            let (members, surplus) =
                (role.crew.running.clone(), stake.surplus.min(role.surplus as u32));
            let topology_key = role.topology_key.cloned().or(stake.topology_key.clone());
            self.set_stakes(
                role,
                Stake { members, surplus, is_whole_gang: false, topology_key, ..stake },
            );
        }
    }

    fn track_shortage(
        &mut self,
        id: GangId,
        census: &Census,
        policy: &GangPolicy,
        need: &Need,
    ) -> Repair {
        let min_count = need.full as u32;
        let present = match need.children.is_empty() {
            true => census.present(policy),
            false => need.full.saturating_sub(need.missing) as u32,
        };
        let (mut lowest_start, mut highest_start) = (u32::MAX, 0);
        for pod in &census.running {
            let Some(link) = &mut self.pods[*pod].link else { continue };
            let start = *link.declared.marks.started_with.get_or_insert(min_count);
            (lowest_start, highest_start) = (lowest_start.min(start), highest_start.max(start));
        }
        let gang = &mut self.gangs[id];
        if present >= min_count {
            (gang.whole_at, gang.preempted) = (gang.whole_at.max(min_count), false);
        }
        let is_below = |start: u32| present < min_count.min(start.max(gang.whole_at));
        let (is_short, is_below_its_start) = (is_below(highest_start), is_below(lowest_start));
        // What was taken from it on purpose is not given back out of turn.
        let urgent = is_short && !gang.preempted;
        let awaits_stage = need.needed_leaves().iter().any(|leaf| leaf.later.is_some());
        // Members that vanished while we were down may have succeeded.
        let has_evidence = !gang.vacancies.is_empty()
            || !census.waiting.is_empty()
            || policy.progress.is_some()
            || gang.preempted
            || awaits_stage;
        let Some(grace) = self.repair_grace.filter(|_| is_short && has_evidence) else {
            self.end_shortage(id);
            return Repair { urgent, ..Repair::default() };
        };
        gang.vacancies.truncate(need.full);
        gang.shortage.take_if(|shortage| shortage.awaits_stage != awaits_stage);
        let grace_ends = self.now + if awaits_stage { grace * STAGE_GRACES } else { grace };
        let shortage =
            gang.shortage.get_or_insert(Shortage { grace_ends, awaits_stage, announced: false });
        if self.now < shortage.grace_ends {
            self.timers.set(Timer::Grace(id), shortage.grace_ends);
            return Repair { urgent, may_hold: urgent, releasable: false };
        }
        if !std::mem::replace(&mut shortage.announced, true) {
            let notice = Notice::BelowMinimum { gang: gang.key.clone(), present, min_count };
            self.notify(census.running[0], notice);
        }
        // A gated member is a later stage too, which its controller has yet to let go.
        let releasable = is_below_its_start
            && !awaits_stage
            && self.holds.promise_of(super::Unit::Gang(id)).is_none()
            && !census.waiting.iter().any(|pod| self.pods[*pod].gated)
            && census.running.iter().all(|pod| self.may_be_evicted(*pod))
            && !self.is_rolling_out(id);
        Repair { urgent, may_hold: false, releasable }
    }

    fn is_rolling_out(&self, id: GangId) -> bool {
        let members = self.gangs[id].members.iter().map(|pod| &self.pods[*pod]);
        let unfinished = members.filter(|pod| !pod.phase.is_terminal());
        let mut revisions = BTreeMap::new();
        unfinished.filter_map(|pod| pod.owner.as_ref()).any(|owner| {
            *revisions.entry(&owner.workload).or_insert(&owner.revision) != &owner.revision
        })
    }

    /// Keeps the count of deleted successes on a running member, for our successor.
    fn record_successes(&mut self, id: GangId, census: &Census, policy: &GangPolicy) {
        let gang = &mut self.gangs[id];
        gang.deleted_successes = census.deleted_successes;
        for pod in &gang.members {
            if let Some(link) = &mut self.pods[*pod].link {
                link.credited = census.succeeded.binary_search(pod).is_ok();
            }
        }
        let mut marks = census.running.iter().filter_map(|pod| self.pods[*pod].link.as_ref());
        let count = Some(census.deleted_successes);
        if policy.progress.is_none()
            && census.deleted_successes > 0
            && !marks.any(|link| link.declared.marks.deleted_successes == count)
            && let Some(carrier) = census.running.iter().find(|pod| self.pods[**pod].ours)
            && let Some(link) = &mut self.pods[*carrier].link
        {
            link.declared.marks.deleted_successes = count;
            self.outbox.push_report(Task::Mark(*carrier), self.now);
        }
    }

    pub(super) fn end_shortage(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        gang.vacancies.clear();
        gang.shortage = None;
        self.timers.cancel(&Timer::Grace(id));
        self.set_releasable(id, false);
    }

    /// No member runs, so whoever comes next starts afresh.
    pub(super) fn end_run(&mut self, id: GangId) {
        self.end_shortage(id);
        let gang = &mut self.gangs[id];
        (gang.whole_at, gang.preempted) = (0, false);
    }

    /// A repair has begun, and the gang is not reviewed again until it ends.
    pub(super) fn stay_release(&mut self, id: GangId) {
        if !self.releasable.remove(&id) {
            return;
        }
        let mut running = self.gangs[id].members.iter().filter(|pod| self.pods[**pod].is_running());
        if let Some(stake) = running.find_map(|pod| self.tenancy_of(*pod)?.stake.as_deref()) {
            self.set_stake(Stake { releasable: false, ..stake.clone() });
        }
    }

    fn set_releasable(&mut self, id: GangId, releasable: bool) {
        if !releasable {
            self.releasable.remove(&id);
        } else if self.releasable.insert(id) {
            self.backlog.contest_anew();
        }
    }
}
