//! Answers questions about the present: the state of queues and gangs, and why something waits.
//! For engines that write nothing; looking can reorder what a live one does next.

use std::sync::Arc;

use super::attempt::Why;
use super::holds::Holder;
use super::review::Bid;
use super::victims::Means;
use super::{Engine, Unit};
use crate::devices::Inventory;
use crate::model::{Member, OccupantId, Trial};
use crate::object::{Allowance, DeviceId, GangName, Key, Name, NodeRules, Operator, Toleration};
use crate::placement::{Confinement, Effort, Parts, Request, Role};
use crate::queues::Amounts;
use crate::{Change, Constraint, Explanation, GangSummary, QueueSummary, Time, Wait, WhatIf};

impl Engine {
    /// Takes in every event so far, and decides nothing.
    pub(super) fn survey(&mut self) {
        self.regroup();
        self.muster();
        self.review_health();
        self.refresh_books();
        for unit in std::mem::take(&mut self.touched) {
            if !self.operations.contains_key(&unit) {
                self.review(unit);
            }
        }
        self.queues.tree.refresh_shares(self.now);
    }

    pub fn inventory(&self) -> &Inventory {
        &self.cluster.devices.inventory
    }

    /// Each device with the node that has, or is about to get, the record of it.
    pub fn quarantined(&mut self) -> Vec<(Name, DeviceId)> {
        self.review_health();
        self.wards.quarantined().map(|(node, device)| (node.clone(), device.clone())).collect()
    }

    /// The gang that a pod is placed with, unless it is placed alone.
    pub fn gang_of(&self, pod: &Key) -> Option<(Key, GangName)> {
        let Unit::Gang(gang) = self.unit_of(self.pods.find(pod)?) else { return None };
        Some((self.gangs[gang].key.clone(), self.gangs[gang].name.clone()))
    }

    /// Parents first.
    pub fn queue_summaries(&mut self) -> Vec<QueueSummary> {
        self.survey();
        self.queue_overviews()
    }

    /// Those with live members of ours, by namespace.
    pub fn gang_summaries(&mut self) -> Vec<GangSummary> {
        self.survey();
        self.gang_overviews().map(|gang| gang.summary).collect()
    }

    /// `key` names a pod or a gang. A member is explained with its gang.
    pub fn explain(&mut self, key: &Key) -> Option<Explanation> {
        self.survey();
        let gang = || self.gangs.find(key).map(Unit::Gang);
        let unit = self.pods.find(key).map(|pod| self.unit_of(pod)).or_else(gang)?;
        let (subject, pods) = match unit {
            Unit::Pod(pod) => (key.clone(), vec![pod]),
            Unit::Gang(gang) => {
                (self.gangs[gang].key.clone(), self.gangs[gang].members.iter().copied().collect())
            }
        };
        let bid = self.review(unit).filter(|bid| bid.incomplete.is_none());
        // A member that the gang goes ahead without has a reason of its own.
        let asked = self.pods.find(key).filter(|pod| self.pods[*pod].is_waiting());
        let bid = bid.filter(|bid| asked.is_none() || bid.pods.contains(&asked));
        let own_wait = asked.map(|pod| &self.pods[pod]).and_then(|pod| match pod.gated {
            true => Some(Arc::new(Wait::Gated)),
            false => pod.wait.clone(),
        });
        let waiting: Vec<_> =
            pods.iter().map(|pod| &self.pods[*pod]).filter(|pod| pod.is_waiting()).collect();
        let gated = || waiting.iter().any(|pod| pod.gated).then(|| Arc::new(Wait::Gated));
        let mut explanation = Explanation {
            subject,
            is_gang: matches!(unit, Unit::Gang(_)),
            placed: pods.iter().filter(|pod| self.pods[**pod].is_running()).count() as u32,
            waiting: waiting.len() as u32,
            wait: own_wait
                .or_else(|| waiting.iter().find_map(|pod| pod.wait.clone()))
                .or_else(gated),
            tried: Vec::new(),
        };
        if let Some(bid) = bid.filter(|_| !self.operations.contains_key(&unit)) {
            let holders = self.holders_out_of_the_way(unit, &bid);
            self.lifting(&holders, |engine, lifted| {
                engine.try_changes(unit, &bid, lifted, &mut explanation)
            });
            if matches!(explanation.wait.as_deref(), Some(Wait::NoRoom(_))) {
                explanation.tried.splice(..0, self.try_more_quota(unit, &bid));
            }
        }
        Some(explanation)
    }

    /// Whether it could take its room back from borrowers, if it were within its queue's quota.
    fn try_more_quota(&mut self, unit: Unit, bid: &Bid) -> Option<WhatIf> {
        let lacking =
            self.queues.tree.lacking_quota(bid.ticket.queue, &bid.charge, &self.held_for(unit));
        let actual = self.queues.get(&lacking.first()?.queue)?.clone();
        let mut raised = actual.clone();
        for excess in &lacking {
            let (allowances, more) = (&mut raised.terms.allowances, excess.needed - excess.left);
            match allowances.iter_mut().find(|allowance| allowance.measure == excess.measure) {
                Some(allowance) => allowance.quota += more,
                None => allowances.push(Allowance {
                    measure: excess.measure.clone(),
                    reserved: 0,
                    quota: more,
                    limit: None,
                }),
            }
        }
        self.queues.apply(raised);
        self.survey();
        let reclaim = Means::Displace { other_queues: true, lower_priority: false };
        let bid = self.review(unit).filter(|bid| bid.preempts);
        let victims = bid.and_then(|bid| {
            let holders = self.holders_out_of_the_way(unit, &bid);
            let plan = self.lifting(&holders, |engine, lifted| {
                engine.plan(unit, &bid, reclaim, lifted, &Default::default())
            });
            Some(self.victims_of(&plan?.sacrifices).count() as u32)
        });
        self.queues.apply(actual);
        let victims = victims.filter(|victims| *victims > 0)?;
        Some(WhatIf { change: Change::Quota { lacking, victims }, fits: true })
    }

    fn holders_out_of_the_way(&self, unit: Unit, bid: &Bid) -> Vec<Holder> {
        let mut holders = self.own_holders(unit, bid);
        self.add_yielding_holders(bid, &mut holders);
        holders
    }

    fn why_not(&mut self, bid: &Bid, lifted: &[OccupantId]) -> Option<Why> {
        let placed = self.place(bid, lifted, Effort::Longer);
        placed.map(|placed| self.unplace(&placed)).err().map(|failure| failure.why)
    }

    fn try_changes(
        &mut self,
        unit: Unit,
        bid: &Bid,
        lifted: &[OccupantId],
        into: &mut Explanation,
    ) {
        let Some(why) = self.why_not(bid, lifted) else { return into.wait = None };
        let wait = self.describe(bid, lifted, &why);
        let mut note = |change, fits| into.tried.push(WhatIf { change, fits });
        let mut variations = Vec::new();
        if let Why::Over(excess) = why {
            // The estimate can be less than what a placement would be charged.
            let mut lacking = bid.excesses(&self.queues.tree, &bid.charge);
            lacking.extend(lacking.is_empty().then_some(*excess));
            let fits = self.room_without(&bid.request, lifted).is_some();
            note(Change::Quota { lacking, victims: 0 }, fits);
        } else {
            variations = self.variations(&bid.request, &wait);
            self.try_buying(bid, lifted).into_iter().for_each(|it| note(it.change, it.fits));
        }
        let mut widened = false;
        for (change, request) in variations {
            let is_widening = matches!(change, Change::WidenTopology(_));
            if !(is_widening && widened) {
                let fits = self.why_not(&Bid { request, ..bid.clone() }, lifted).is_none();
                widened |= is_widening && fits;
                note(change, fits);
            }
        }
        if let Some(most) = self.largest_minimum(bid, lifted) {
            note(Change::LowerMinimum(most), true);
        }
        let (mut urgent, nobody) = (bid.clone(), Default::default());
        urgent.ticket.priority.0 = i32::MAX;
        let preempt = Means::Displace { other_queues: false, lower_priority: true };
        if let Some(plan) = self.plan(unit, &urgent, preempt, lifted, &nobody) {
            let above = plan.sacrifices.iter().map(|one| one.quote.price.rank).max().unwrap_or(0);
            let victims = self.victims_of(&plan.sacrifices).count() as u32;
            if victims > 0 && above >= bid.ticket.priority.0.into() {
                note(Change::RaisePriority { above: above as i32, victims }, true);
            }
        }
        let waited = self.plan(unit, bid, Means::Wait, lifted, &nobody);
        let ends =
            || waited.iter().flat_map(|plan| &plan.sacrifices).map(|one| one.quote.price.rank);
        let last = ends().max().filter(|end| *end != i64::MAX).map(|end| Time(end).since(self.now));
        note(Change::Wait { pods: ends().count() as u32, at_most: last }, waited.is_some());
        into.wait = Some(Arc::new(wait));
    }

    /// The request with each of its rules eased in turn.
    fn variations(&mut self, request: &Request, wait: &Wait) -> Vec<(Change, Request)> {
        let mut variations = Vec::new();
        if let Some(required) = narrowest_required(&request.root) {
            let domains = self.level(required).0;
            let wider: Vec<_> =
                self.levels().iter().filter(|(count, _)| *count < domains).cloned().collect();
            for level in wider.into_iter().map(Some).chain([None]) {
                let mut request = request.clone();
                widen(&mut request.root, level.as_ref(), &mut Trial::new(&mut self.cluster));
                variations.push((
                    Change::WidenTopology(level.map(|(_, level)| level.key.clone())),
                    request,
                ));
            }
        }
        let (Wait::NoRoom(shortfall) | Wait::Undecided(shortfall)) = wait else {
            return variations;
        };
        for (constraint, _) in &shortfall.nodes {
            let tolerate = |key: &Name, rules: &mut NodeRules| {
                let (key, operator) = (Some(key.clone()), Operator::Exists);
                rules.tolerations.push(Toleration { key, operator, effect: None });
            };
            let (change, ease): (_, &dyn Fn(&mut NodeRules)) = match constraint {
                Constraint::Taint(key) => {
                    (Change::Tolerate(key.clone()), &|rules| tolerate(key, rules))
                }
                Constraint::Cordon => (Change::Uncordon, &|rules| {
                    tolerate(&"node.kubernetes.io/unschedulable".into(), rules)
                }),
                Constraint::NodeAffinity => (Change::DropNodeSelector, &|rules| {
                    (rules.selector, rules.affinity) = Default::default();
                }),
                _ => continue,
            };
            let mut request = request.clone();
            for Member { demand, .. } in request.applicants.iter_mut().map(|one| &mut one.member) {
                *demand = self.cluster.catalog.with_rules(demand, ease);
            }
            variations.push((change, request));
        }
        if request.applicants.iter().any(|one| one.member.company.is_some()) {
            let mut request = request.clone();
            request.applicants.iter_mut().for_each(|one| one.member.company = None);
            variations.push((Change::DropNeighbourRules, request));
        }
        variations
    }

    /// The largest minimum with which a gang without roles would start now.
    fn largest_minimum(&mut self, bid: &Bid, lifted: &[OccupantId]) -> Option<u32> {
        let asked = bid.request.root.min;
        let smaller: Vec<usize> = (1..asked).filter(|_| bid.request.is_flat()).collect();
        let most = smaller.partition_point(|min| {
            let mut bid = Bid { charge: Amounts::default(), ..bid.clone() };
            bid.request.root.min = *min;
            self.why_not(&bid, lifted).is_none()
        });
        let min_count = bid.min_count.filter(|_| most > 0)?;
        Some(min_count.saturating_sub((asked - most) as u32))
    }
}

fn narrowest_required(role: &Role) -> Option<Name> {
    let below = match &role.parts {
        Parts::Roles(roles) => roles.iter().find_map(narrowest_required),
        Parts::Applicants(_) => None,
    };
    below.or_else(|| Some(role.confinement.as_ref()?.required.as_ref()?.key.clone()))
}

/// Widens every role that requires something narrower than `level`.
fn widen(role: &mut Role, level: Option<&super::levels::Level>, trial: &mut Trial) {
    if let Some(Confinement { required: Some(required), near, .. }) = role.confinement.clone()
        && level.is_none_or(|(domains, _)| trial.domains(&required).count() > *domains)
    {
        role.confinement =
            level.map(|(_, level)| Confinement { near, ..Confinement::to(level.clone()) });
    }
    if let Parts::Roles(roles) = &mut role.parts {
        roles.iter_mut().for_each(|role| widen(role, level, trial));
    }
}
