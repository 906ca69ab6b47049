//! Who is served first, and who gives way to whom.

use std::cmp::{Ordering, Reverse};

use super::tree::Account;
use super::{Amounts, QueueId, Tree};
use crate::object::Reclaim;

/// By how much of a fair share a claimant's past may exceed its victim's before that counts.
const PAST_TOLERANCE: f64 = 0.25;

/// Among siblings, lower is served first.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Standing {
    is_past_quota: bool,
    priority: Reverse<i32>,
    /// Present and past usage, against its fair share.
    load: f64,
}

/// Work that wants room, with what its queue would be charged.
pub struct Claim<'a> {
    pub queue: QueueId,
    pub priority: i32,
    pub charge: &'a Amounts,
}

impl Account {
    /// GPUs without a quota are borrowed. Other resources count only where they have one, so that
    /// a quota of GPUs alone covers the CPU and memory that go with them.
    pub(super) fn has_quota_on(&self, measure: usize, is_gpu: &[bool]) -> bool {
        is_gpu[measure] || self.quota[measure] > 0
    }

    fn running(&self, measure: usize) -> i64 {
        self.used[measure] - self.held[measure]
    }

    /// Whether all that work of this kind is charged stays within quota at the given usage.
    fn covers(&self, work: &Amounts, is_gpu: &[bool], usage: impl Fn(usize) -> i64) -> bool {
        let mut measures = work.measures().filter(|m| self.has_quota_on(*m, is_gpu)).peekable();
        measures.peek().is_some() && measures.all(|measure| usage(measure) <= self.quota[measure])
    }

    /// The largest part of a fair share, over the contended measures that `work` has.
    fn load(&self, work: &Amounts, usage: impl Fn(usize) -> f64) -> f64 {
        let measures = work.measures().filter(|measure| self.contended[*measure] > 0);
        measures.map(|m| usage(m) / self.share[m].max(1) as f64).fold(0.0, f64::max)
    }

    fn past(&self, measure: usize) -> f64 {
        self.past.get(measure).copied().unwrap_or(0.0)
    }

    pub(super) fn rank(&mut self, is_gpu: &[bool]) {
        self.standing = Standing {
            is_past_quota: !self.covers(&self.waiting, is_gpu, |m| self.used[m] + 1),
            priority: Reverse(self.terms.priority),
            load: self.load(&self.contended, |m| (self.used[m] as f64 + self.past(m)) / 2.0),
        };
    }
}

impl Tree {
    /// The two ancestors that are siblings, and the level that they are at.
    fn fork(&self, a: QueueId, b: QueueId) -> Option<(usize, &Account, &Account)> {
        let mut pairs = self[a].path.iter().zip(&self[b].path).enumerate();
        pairs.find(|(_, (a, b))| a != b).map(|(level, (a, b))| (level, &self[*a], &self[*b]))
    }

    pub fn order(&self, a: QueueId, b: QueueId) -> Ordering {
        let order = self.fork(a, b).and_then(|(_, a, b)| a.standing.partial_cmp(&b.standing));
        order.unwrap_or(Ordering::Equal)
    }

    pub fn others_wait(&self, queue: QueueId) -> bool {
        self[QueueId::ROOT].waiting.beyond(&self[queue].waiting).measures().next().is_some()
    }

    fn stays_within_quota(&self, account: &Account, claim: &Claim) -> bool {
        account.covers(claim.charge, &self.is_gpu, |m| account.used[m] + claim.charge[m])
    }

    pub fn is_within_quota(&self, claim: &Claim) -> bool {
        self.is_active() && self.stays_within_quota(&self[claim.queue], claim)
    }

    /// Whether its queue has less than its fair share now, or would still be within quota.
    pub fn is_owed_room(&self, claim: &Claim) -> bool {
        let account = &self[claim.queue];
        self.is_within_quota(claim)
            || account.load(claim.charge, |m| account.running(m) as f64) < 1.0
    }

    pub fn stays_within_share(&self, claim: &Claim) -> bool {
        let mut path = self[claim.queue].path.iter().map(|id| &self[*id]);
        path.all(|account| self.load_after(account, claim) <= 1.0)
    }

    fn load_after(&self, account: &Account, claim: &Claim) -> f64 {
        account.load(claim.charge, |m| (account.used[m] + claim.charge[m]) as f64)
    }

    /// A quick test that [`Self::may_reclaim`] could be true of anyone.
    pub fn could_reclaim(&self, claim: &Claim) -> bool {
        let is_owed = |account: &Account| {
            let is_contended = claim.charge.measures().any(|m| account.contended[m] > 0);
            self.stays_within_quota(account, claim)
                || (is_contended && account.load(claim.charge, |m| account.used[m] as f64) < 1.0)
        };
        self.anyone_borrows
            && self[claim.queue].terms.reclaim != Reclaim::Never
            && self[claim.queue].path.iter().any(|id| is_owed(&self[*id]))
    }

    /// Whether the claim may displace running work of another queue.
    ///
    /// Quota can always be taken back from a borrower. Beyond quota, the victim must be over its
    /// fair share and the two must not swap places, so that the room is never taken back.
    pub fn may_reclaim(&self, claim: &Claim, victim: &Claim) -> bool {
        let reaches = match self[claim.queue].terms.reclaim {
            Reclaim::Never => false,
            Reclaim::LowerPriority => victim.priority < claim.priority,
            Reclaim::Any => true,
        };
        let Some((level, ours, theirs)) = self.fork(claim.queue, victim.queue).filter(|_| reaches)
        else {
            return false;
        };
        let mut below_fork = self[victim.queue].path[level..].iter().map(|id| &self[*id]);
        if below_fork.any(|queue| queue.covers(victim.charge, &self.is_gpu, |m| queue.running(m))) {
            return false;
        }
        if self.stays_within_quota(ours, claim) {
            return true;
        }
        if theirs.load(claim.charge, |m| theirs.running(m) as f64) <= 1.0 {
            return false;
        }
        let our_load = self.load_after(ours, claim);
        if ours.terms.priority > theirs.terms.priority {
            return our_load <= 1.0;
        }
        let their_load =
            theirs.load(claim.charge, |m| (theirs.running(m) - victim.charge[m]) as f64);
        let past = |queue: &Account| queue.load(claim.charge, |measure| queue.past(measure));
        our_load + (past(ours) - past(theirs) - PAST_TOLERANCE).max(0.0) <= their_load
    }
}
