//! Charges and refunds, the limits that they must respect, and the memory of past usage.

use super::tree::Account;
use super::{Amounts, QueueId, Tree};
use crate::object::{QueueStatus, Usage};
use crate::{Ceiling, Excess, Time};

const HALF_LIFE_SECONDS: f64 = 86_400.0;

/// A fading average, after usage has been steady for a while.
fn average(past: f64, used: f64, elapsed: std::time::Duration) -> f64 {
    used + (past - used) * 0.5f64.powf(elapsed.as_secs_f64() / HALF_LIFE_SECONDS)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Running,
    /// Running, and not preemptible.
    Shielded,
    Held,
    Waiting,
    /// Another scheduler's pod, which leaves less to share.
    Foreign,
}

impl Account {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    /// What its siblings cannot have.
    pub(super) fn kept(&self) -> Amounts {
        let mut kept = self.reserved.beyond(&self.committed);
        kept.add(&self.committed, 1);
        kept
    }

    pub(super) fn past_at(&self, measure: usize, now: Time) -> f64 {
        let used = (self.used[measure] - self.held[measure]) as f64;
        average(self.past.get(measure).copied().unwrap_or(0.0), used, now.since(self.past_at))
    }

    pub(super) fn age(&mut self, measures: usize, now: Time) {
        if self.past_at != now {
            self.past = (0..measures).map(|measure| self.past_at(measure, now)).collect();
            self.past_at = now;
        }
    }
}

impl Tree {
    /// `sign` is 1 to charge and -1 to refund.
    pub fn post(&mut self, queue: QueueId, entry: Entry, amounts: &Amounts, sign: i64, now: Time) {
        if !self.is_active() {
            return;
        }
        self.shares_are_stale = true;
        if entry == Entry::Foreign {
            return self.capacity.add(amounts, -sign);
        }
        let mut committed = Amounts::default();
        committed.add(amounts, sign);
        for id in self[queue].path.clone().into_iter().rev().chain([QueueId::ROOT]) {
            let account = &mut self.accounts[id.index()];
            if entry == Entry::Waiting {
                account.waiting.add(amounts, sign);
                continue;
            }
            account.age(self.measures.len(), now);
            account.used.add(amounts, sign);
            match entry {
                Entry::Held => account.held.add(amounts, sign),
                Entry::Shielded => account.shielded.add(amounts, sign),
                _ => {}
            }
            let before = account.kept();
            account.committed.add(&committed, 1);
            committed = account.kept();
            committed.add(&before, -1);
            account.rank(&self.is_gpu);
        }
    }

    pub fn add_capacity(&mut self, amounts: &Amounts, sign: i64) {
        self.capacity.add(amounts, sign);
        self.shares_are_stale = true;
    }

    /// Each ceiling that this further charge would break, and by how much.
    pub fn excesses(&self, queue: QueueId, charge: &Amounts, shielded: bool) -> Vec<Excess> {
        let mut found = Vec::new();
        let mut check = |ceiling, account: &Account, measure: usize, needed: i64, left: i64| {
            if needed > 0 && needed > left {
                let (queue, measure) = (account.name.clone(), self.measures[measure].clone());
                found.push(Excess { ceiling, queue, measure, needed, left });
            }
        };
        let leaf = &self[queue];
        for measure in charge.measures().filter(|m| shielded && leaf.has_quota_on(*m, &self.is_gpu))
        {
            let left = leaf.quota[measure] - leaf.shielded[measure];
            check(Ceiling::Quota, leaf, measure, charge[measure], left);
        }
        // A charge within a queue's own reserve asks nothing more of its parent.
        let mut growth = charge.clone();
        for account in leaf.path.iter().rev().map(|id| &self[*id]) {
            for (measure, limit) in &account.limits {
                let left = limit - account.committed[*measure];
                check(Ceiling::Limit, account, *measure, growth[*measure], left);
            }
            growth = growth.beyond(&account.reserved.beyond(&account.committed));
        }
        let all = &self[QueueId::ROOT];
        for measure in growth.measures() {
            // If it is not there even with the reserves, room is what is short.
            if all.used[measure] + charge[measure] <= self.capacity[measure] {
                let left = self.capacity[measure] - all.committed[measure];
                check(Ceiling::Reserves, leaf, measure, growth[measure], left);
            }
        }
        found
    }

    /// By how much the charge would take the queue past its quota. `held` is charged already.
    pub fn lacking_quota(&self, queue: QueueId, charge: &Amounts, held: &Amounts) -> Vec<Excess> {
        let account = &self[queue];
        let measures = charge.measures().filter(|m| account.has_quota_on(*m, &self.is_gpu));
        let all = measures.map(|measure| Excess {
            ceiling: Ceiling::Quota,
            queue: account.name.clone(),
            measure: self.measures[measure].clone(),
            needed: charge[measure],
            left: account.quota[measure] - account.used[measure] + held[measure],
        });
        all.filter(|excess| excess.needed > excess.left).collect()
    }

    /// Whether the charge could be admitted if nothing else ran.
    pub fn could_ever_admit(&self, queue: QueueId, charge: &Amounts) -> bool {
        let mut limits = self[queue].path.iter().flat_map(|id| &self[*id].limits);
        limits.all(|(measure, limit)| charge[*measure] <= *limit)
    }

    /// Pods can be marked unpreemptible after they start. That counts only within quota.
    pub fn shields(&self, queue: QueueId) -> bool {
        let account = &self[queue];
        let mut measures =
            account.shielded.measures().filter(|m| account.has_quota_on(*m, &self.is_gpu));
        self.is_active()
            && measures.all(|measure| account.shielded[measure] <= account.quota[measure])
    }

    pub fn status(&self, queue: QueueId, now: Time) -> QueueStatus {
        let account = &self[queue];
        let usage = self.measures.iter().enumerate().map(|(index, measure)| Usage {
            measure: measure.clone(),
            used: account.used[index] - account.held[index],
            waiting: account.waiting[index] + account.held[index],
            fair_share: account.share[index],
            past: account.past_at(index, now).round() as i64,
        });
        let usage = usage.filter(|u| [u.used, u.waiting, u.fair_share, u.past] != [0; 4]).collect();
        QueueStatus { problem: account.problem.clone(), usage, as_of: now }
    }

    pub(super) fn restore_past(&mut self, queue: QueueId, status: &QueueStatus) {
        let mut past = vec![0.0; self.measures.len()];
        for Usage { measure, past: stored, .. } in &status.usage {
            if let Some(index) = self.index_of(&measure.resource, measure.model.as_deref()) {
                past[index] = *stored as f64;
            }
        }
        let account = &mut self.accounts[queue.index()];
        (account.past, account.past_at) = (past.into(), status.as_of);
    }
}

impl QueueStatus {
    /// The status at a later time, had usage stayed as it was.
    pub(crate) fn continued_to(&self, now: Time) -> Self {
        let usage = self.usage.iter().map(|usage| {
            let past = average(usage.past as f64, usage.used as f64, now.since(self.as_of));
            Usage { past: past as i64, ..usage.clone() }
        });
        Self { problem: self.problem.clone(), usage: usage.collect(), as_of: now }
    }
}
