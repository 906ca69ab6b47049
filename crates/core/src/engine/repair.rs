//! Notices that a running gang is below its minimum, and tracks how long it has been.

use super::census::Census;
use super::gangs::Shortage;
use super::outbox::Task;
use super::timers::Timer;
use super::{Engine, GangId};
use crate::Notice;
use crate::object::GangPolicy;

#[derive(Default)]
pub struct Repair {
    /// It has less than it started with, so it goes before all other work.
    pub urgent: bool,
    pub may_hold: bool,
}

impl Engine {
    pub(super) fn assess(&mut self, id: GangId, census: &Census, policy: &GangPolicy) -> Repair {
        self.record_successes(id, census, policy);
        if census.running.is_empty() {
            self.gangs[id].whole_at = 0;
            self.end_shortage(id);
            return Repair::default();
        }
        let (min_count, present) = (policy.min_count, census.present(policy));
        let (mut lowest_start, mut highest_start) = (u32::MAX, 0);
        for pod in &census.running {
            let Some(link) = &mut self.pods[*pod].link else { continue };
            let start = *link.declared.marks.started_with.get_or_insert(min_count);
            (lowest_start, highest_start) = (lowest_start.min(start), highest_start.max(start));
        }
        let gang = &mut self.gangs[id];
        if present >= min_count {
            gang.whole_at = gang.whole_at.max(min_count);
        }
        let is_below = |start: u32| present < min_count.min(start.max(gang.whole_at));
        let (urgent, below_what_it_started_with) =
            (is_below(highest_start), is_below(lowest_start));
        // Members that vanished while we were down may have succeeded.
        let has_evidence =
            !gang.vacancies.is_empty() || !census.waiting.is_empty() || policy.progress.is_some();
        let Some(grace) = self.repair_grace.filter(|_| urgent && has_evidence) else {
            self.end_shortage(id);
            return Repair { urgent, may_hold: false };
        };
        gang.vacancies.truncate((min_count - present) as usize);
        let grace_ends = self.now + grace;
        let shortage = gang.shortage.get_or_insert(Shortage {
            grace_ends,
            release_after: grace_ends,
            announced: false,
        });
        let may_hold = self.now < shortage.grace_ends;
        let due = self.now >= shortage.release_after;
        if !due {
            self.timers.set(Timer::Grace(id), shortage.release_after);
        } else if !std::mem::replace(&mut shortage.announced, true) {
            let notice = Notice::BelowMinimum { gang: gang.key.clone(), present, min_count };
            self.notify(census.running[0], notice);
        }
        let releasable = due && below_what_it_started_with && self.may_be_released(id, census);
        self.set_releasable(id, releasable);
        Repair { urgent, may_hold }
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

    /// No member of ours is left, so whoever comes next starts afresh.
    pub(super) fn end_run(&mut self, id: GangId) {
        self.end_shortage(id);
        self.gangs[id].whole_at = 0;
    }

    fn set_releasable(&mut self, id: GangId, releasable: bool) {
        if !releasable {
            self.releasable.remove(&id);
        } else if self.releasable.insert(id) {
            self.backlog.wake_all();
        }
    }
}
