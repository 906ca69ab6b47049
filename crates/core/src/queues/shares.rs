//! Divides the cluster from the root down: reserves and quotas first, then by priority and weight.

use std::cmp::Reverse;

use super::{QueueId, Tree};
use crate::Time;

impl Tree {
    /// Shares follow demand, which binding a waiting pod does not change.
    pub fn refresh_shares(&mut self, now: Time) {
        if !std::mem::take(&mut self.shares_are_stale) || !self.is_active() {
            return;
        }
        for measure in 0..self.measures.len() {
            let demands = self.demands(measure);
            self.accounts[0].share[measure] = self.capacity[measure].max(0);
            for parent in 0..self.accounts.len() {
                if !self.accounts[parent].children.is_empty() {
                    self.divide(QueueId(parent as u32), measure, &demands);
                }
            }
        }
        self.anyone_borrows = false;
        for account in &mut self.accounts[1..] {
            account.age(self.measures.len(), now);
            account.rank(&self.is_gpu);
            let mut used = account.used.measures();
            self.anyone_borrows |= used.any(|m| account.used[m] > account.quota[m]);
        }
    }

    /// What each queue would use if it could, up to its limit and no less than its reserve.
    fn demands(&self, measure: usize) -> Vec<i64> {
        let mut demands = vec![0i64; self.accounts.len()];
        for (index, account) in self.accounts.iter().enumerate().skip(1).rev() {
            let own = account.used[measure].saturating_add(account.waiting[measure]);
            let wanted = if account.children.is_empty() { own } else { demands[index] };
            let limit = account.limits.iter().find(|(limited, _)| *limited == measure);
            let demand = wanted.min(limit.map_or(i64::MAX, |(_, limit)| *limit));
            demands[index] = demand.max(account.reserved[measure]);
            let parent = account.parent().index();
            demands[parent] = demands[parent].saturating_add(demands[index]);
        }
        demands
    }

    fn divide(&mut self, parent: QueueId, measure: usize, demands: &[i64]) {
        let available = self[parent].share[measure] as f64;
        let mut claims: Vec<_> = (self[parent].children.iter())
            .map(|id| {
                let (account, demand) = (&self[*id], demands[id.index()]);
                let share = demand.min(account.quota[measure]) as f64;
                let (priority, weight) = (account.terms.priority, account.terms.weight.max(1e-9));
                Portion { id: *id, priority, weight, share, unmet: demand as f64 - share }
            })
            .collect();
        let promised: f64 = claims.iter().map(|claim| claim.share).sum();
        let contended = promised + claims.iter().map(|claim| claim.unmet).sum::<f64>() > available;
        if !contended {
            claims.iter_mut().for_each(|claim| claim.share += claim.unmet);
        } else if promised > available {
            claims.iter_mut().for_each(|claim| claim.share *= available / promised);
        } else {
            share_surplus(&mut claims, available - promised);
        }
        for claim in claims {
            let account = &mut self.accounts[claim.id.index()];
            account.share[measure] = claim.share.round() as i64;
            account.contended[measure] = i64::from(contended);
        }
    }
}

struct Portion {
    id: QueueId,
    priority: i32,
    weight: f64,
    share: f64,
    unmet: f64,
}

/// Within a priority, those who want least for their weight are satisfied first, and what they
/// leave goes to the others.
fn share_surplus(claims: &mut [Portion], mut surplus: f64) {
    claims.sort_by_key(|claim| (Reverse(claim.priority), (claim.unmet / claim.weight).to_bits()));
    for tier in claims.chunk_by_mut(|a, b| a.priority == b.priority) {
        let mut weights: f64 = tier.iter().map(|claim| claim.weight).sum();
        for claim in tier {
            let given = claim.unmet.min(surplus * (claim.weight / weights).clamp(0.0, 1.0));
            claim.share += given;
            surplus -= given;
            weights -= claim.weight;
        }
    }
}
