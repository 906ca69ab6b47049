//! Writes device claims. Each claim has at most one write under way, worked out afresh from what
//! is stored and what operations want, so a conflict or a restart needs no special case. What is
//! stored for our unbound pods and wanted by no operation is adopted by their next attempt, or
//! else given back.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::outbox::Task;
use super::pods::Seat;
use super::reservations::Progress;
use super::timers::Timer;
use super::{Engine, PodId};
use crate::object::{ConsumerKind, DeviceClaim, Key, Kind};
use crate::time::backoff;
use crate::{Action, ClaimWrite, Outcome, Preparation, Reference, Time, Wait};

/// How long an allocation waits for its pod's next attempt before it is given back.
const ADOPTION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ClaimWrites {
    /// Queued writes, each with what was sent if its outcome is not known yet.
    queued: FxHashMap<Key, Option<ClaimWrite>>,
    /// When each allocation that no operation wants is given back.
    expiries: FxHashMap<Key, Time>,
    /// Claims that a reply has told us of before the watch, with their versions.
    ahead: FxHashMap<Key, u64>,
    /// A predecessor's release could still land on these, until we have written to them.
    pub inherited: FxHashSet<Key>,
}

impl ClaimWrites {
    pub fn is_queued(&self, key: &Key) -> bool {
        self.queued.contains_key(key)
    }

    /// False for a watch event that a reply has overtaken.
    pub fn is_news(&mut self, key: &Key, claim: Option<&DeviceClaim>) -> bool {
        let version = claim.and_then(|claim| claim.version.parse::<u64>().ok());
        let known = self.ahead.get(key).copied();
        let order = version.zip(known).map(|(version, known)| version.cmp(&known));
        if order.is_none_or(|order| order.is_ge()) {
            self.ahead.remove(key);
        }
        order.is_none_or(|order| order.is_gt())
    }

    /// A fresh list is at least as new as every reply so far.
    pub fn start_list(&mut self) {
        self.ahead.clear();
    }
}

impl Engine {
    /// Nothing is decided during a list, so every claim is looked at once the last one ends.
    pub(super) fn reconcile_all_claims(&mut self) {
        let keys = self.cluster.devices.claims().map(|claim| claim.key.clone());
        for key in keys.collect::<BTreeSet<_>>() {
            self.audit_claim(&key);
            self.reconcile_claim(&key);
        }
    }

    /// Only what is allocated for unbound pods, or for groups, is ever released.
    pub(super) fn inherit_claims(&mut self) {
        let allocated = self.cluster.devices.claims().filter(|it| it.allocation.is_some());
        let releasable = allocated.filter(|claim| {
            claim.consumers.iter().any(|it| it.kind == ConsumerKind::Group)
                || !self.pods_wanting_claim(&claim.key).is_empty()
        });
        self.claims.writes.inherited = releasable.map(|claim| claim.key.clone()).collect();
    }

    /// Gives the pod's allocations back at once rather than let its next attempt adopt them.
    pub(super) fn expire_claims(&mut self, id: PodId) {
        for key in self.allotted(id).iter().filter_map(|a| a.claim.clone()).collect::<Vec<_>>() {
            self.claims.writes.expiries.insert(key, self.now);
        }
    }

    /// Skips the work of [`Self::reconcile_claim`] where nothing can be left to give back.
    pub(super) fn reconcile_unwanted(&mut self, key: &Key) {
        let claim = self.cluster.devices.claim(key);
        if claim.is_some_and(|claim| claim.allocation.is_some() || claim.extended_for.is_some()) {
            self.timers.set(Timer::Claim(key.clone()), self.now);
        }
    }

    pub(super) fn reconcile_claim(&mut self, key: &Key) {
        if !self.lists.is_empty() || self.claims.writes.is_queued(key) {
            return;
        }
        let timer = Timer::Claim(key.clone());
        if self.surplus(key).is_none() {
            self.claims.writes.expiries.remove(key);
            self.timers.cancel(&timer);
        } else {
            let claim = self.cluster.devices.claim(key);
            let is_useless =
                claim.is_some_and(|c| c.allocation.is_none() || self.claim_problem(c).is_some());
            let latest = if is_useless { self.now } else { self.now + ADOPTION };
            let expiry = *self.claims.writes.expiries.entry(key.clone()).or_insert(latest);
            if expiry > self.now {
                self.timers.set(timer, expiry);
            }
        }
        if self.next_write(key).is_some() {
            self.claims.writes.queued.insert(key.clone(), None);
            self.outbox.push_urgent(Task::WriteClaim(key.clone()));
        }
    }

    fn next_write(&self, key: &Key) -> Option<ClaimWrite> {
        let is_due = self.claims.writes.expiries.get(key).is_some_and(|expiry| *expiry <= self.now);
        self.reservation(key).or_else(|| self.surplus(key).filter(|_| is_due))
    }

    /// The next step towards reserving the claim for the pods that operations have placed.
    fn reservation(&self, key: &Key) -> Option<ClaimWrite> {
        let state = self.cluster.devices.state(key).filter(|state| state.planners > 0)?;
        let mut pods = self.claims.wanting(key);
        pods.retain(|pod| self.is_reserving(*pod) && self.device_progress(*pod) != Progress::Lost);
        let first = *pods.first()?;
        let Some(claim) = &state.stored else {
            let occupant = &self.cluster.occupants[self.pods[first].seat.occupant()?];
            let extended = &occupant.member.demand.needs.as_ref()?.extended;
            let backed =
                extended.iter().filter(|each| self.cluster.nodes[occupant.node].is_backed(&each.0));
            let classes = backed.map(|(resource, class, _)| (resource.name.clone(), class.clone()));
            let pod = self.pods[first].reference.clone();
            return Some(ClaimWrite::Create {
                claim: key.clone(),
                pod,
                classes: classes.collect(),
            });
        };
        let mut consumers: Vec<_> = pods.iter().map(|pod| self.consumer(*pod, key)).collect();
        consumers.retain(|consumer| !claim.consumers.contains(consumer));
        consumers.dedup();
        let (version, reference) = (claim.version.clone(), reference(claim));
        let allocation = match (&claim.allocation, claim.protected) {
            (Some(_), _) if consumers.is_empty() => {
                let adoption = ClaimWrite::Adopt { claim: reference, version };
                return self.claims.writes.inherited.contains(key).then_some(adoption);
            }
            (Some(_), _) => None,
            (None, false) => return Some(ClaimWrite::Protect { claim: reference, version }),
            (None, true) => {
                let mut allocation = (**state.planned.as_ref()?).clone();
                allocation.since = Some(self.now);
                if claim.extended_for.is_some() && self.is_extended(first, key) {
                    allocation.share_out(&claim.spec);
                }
                Some(Arc::new(allocation))
            }
        };
        Some(ClaimWrite::Reserve { claim: reference, version, allocation, consumers })
    }

    /// The write that gives back what the claim holds for unbound pods of ours that have no seat.
    fn surplus(&self, key: &Key) -> Option<ClaimWrite> {
        let state = self.cluster.devices.state(key)?;
        let claim = state.stored.as_ref().filter(|claim| !claim.deleting)?;
        let mut idle = self.pods_wanting_claim(key);
        idle.retain(|pod| self.pods[*pod].seat == Seat::None);
        let (first, version) = (*idle.first()?, claim.version.clone());
        if claim.extended_for.is_some()
            && claim.owner.as_ref() == Some(&self.pods[first].reference.uid)
        {
            return Some(ClaimWrite::Delete { claim: reference(claim), version });
        }
        claim.allocation.as_ref()?;
        let mut consumers: Vec<_> = idle.iter().map(|pod| self.consumer(*pod, key)).collect();
        // A group keeps its claim once any member has been bound.
        let members =
            self.pods[first].gang().into_iter().flat_map(|gang| &self.gangs[gang].members);
        let has_started = || {
            members.clone().any(|pod| {
                self.pods[*pod].seat != Seat::None || self.pods[*pod].phase.is_terminal()
            })
        };
        consumers.dedup();
        consumers.retain(|each| {
            claim.consumers.contains(each) && !(each.kind == ConsumerKind::Group && has_started())
        });
        let is_last = claim.consumers.iter().all(|each| consumers.contains(each));
        // Without the finalizer, no scheduler made the allocation, so it is not ours to clear.
        let deallocate = is_last && claim.protected && state.planners == 0;
        (deallocate || !consumers.is_empty()).then(|| ClaimWrite::Release {
            claim: reference(claim),
            version,
            consumers,
            deallocate,
        })
    }

    /// A write whose outcome is unknown is repeated, and its devices stay taken until it is known.
    pub(super) fn claim_write(&mut self, key: &Key) -> Option<Action> {
        let Some(write) = self.claims.writes.queued.remove(key)?.or_else(|| self.next_write(key))
        else {
            self.pods_wanting_claim(key).into_iter().for_each(|pod| self.touch_pod(pod));
            return None;
        };
        if let ClaimWrite::Reserve { allocation: Some(allocation), .. } = &write {
            self.cluster.set_sent(key, Some(allocation.clone()));
        }
        self.claims.writes.queued.insert(key.clone(), Some(write.clone()));
        Some(Action::WriteClaim(write))
    }

    pub(super) fn finish_claim_write(&mut self, key: &Key, outcome: Outcome) {
        let Some(Some(write)) = self.claims.writes.queued.get(key).cloned() else { return };
        let known = self.cluster.devices.claim(key);
        let number = |claim: &DeviceClaim| claim.version.parse::<u64>().ok();
        let mut refusal = None;
        match outcome {
            Outcome::Claim(claim) => {
                self.claims.writes.inherited.remove(key);
                let is_newer = known.map_or(matches!(write, ClaimWrite::Create { .. }), |known| {
                    known.uid == claim.uid && number(known).is_none_or(|n| Some(n) < number(&claim))
                });
                if is_newer {
                    self.claims
                        .writes
                        .ahead
                        .extend(number(&claim).map(|version| (key.clone(), version)));
                    if let Some(unconfirmed) = self.lists.get_mut(&Kind::DeviceClaim) {
                        unconfirmed.remove(key);
                    }
                    self.change_claim(key, Some(*claim));
                }
            }
            Outcome::Refused(words) => refusal = Some(Wait::Refused(words)),
            // It stays until the watch says so, because a namesake may follow.
            _ => match known
                .filter(|known| write.target().is_some_and(|(claim, _)| claim.uid == known.uid))
            {
                Some(known) => {
                    self.change_claim(key, Some(DeviceClaim { deleting: true, ..known.clone() }))
                }
                None => refusal = Some(Wait::Preparing(Preparation::Devices)),
            },
        }
        let touched = self.cluster.set_sent(key, None);
        self.note_devices(&touched);
        self.claims.writes.queued.remove(key);
        for pod in self.pods_wanting_claim(key) {
            refusal.iter().for_each(|wait| self.abandon_devices(pod, wait.clone()));
            self.touch_pod(pod);
        }
        if refusal.is_some()
            && matches!(write, ClaimWrite::Release { .. } | ClaimWrite::Delete { .. })
        {
            self.claims.writes.expiries.insert(key.clone(), self.now + backoff(u32::MAX));
        }
        self.reconcile_claim(key);
    }
}

fn reference(claim: &DeviceClaim) -> Reference {
    Reference { key: claim.key.clone(), uid: claim.uid.clone() }
}
