//! Works out what a unit is ready to ask for, and tells the pods that cannot ask why not.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::backlog::{Ticket, Urgency};
use super::census::Census;
use super::gangs::{Freshness, Progress};
use super::outbox::Task;
use super::timers::Timer;
use super::{Engine, GangId, PodId, Unit};
use crate::Wait;
use crate::model::Member;
use crate::object::{GangPolicy, Name};
use crate::placement::{Applicant, Confinement, Request, unusable_claim};

/// When a gang has more pods than its group expects, an update of the group may be on its way.
/// We read it once the pods have stopped coming for this long, or have been coming for that long.
const SETTLE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// What a unit asks of `fit`.
pub struct Bid {
    pub ticket: Ticket,
    /// The first applicants of the request. Any others stand for pods that do not exist yet.
    pub pods: Vec<PodId>,
    pub request: Request,
    /// Set if too few members are ready, so that room can only be held.
    pub incomplete: Option<Arc<Wait>>,
    /// The gang is below its minimum and within its grace: hold whatever room is found.
    pub may_hold: bool,
    pub min_count: Option<u32>,
}

impl Engine {
    /// `None` if the unit has nothing to ask for until it is touched again.
    pub(super) fn review(&mut self, unit: Unit) -> Option<Bid> {
        let bid = match unit {
            Unit::Pod(id) => return self.review_pod(id),
            Unit::Gang(id) => self.review_gang(id),
        };
        if bid.is_none() {
            self.drop_hold(unit);
        }
        bid
    }

    fn review_pod(&mut self, id: PodId) -> Option<Bid> {
        self.pods.get(id).filter(|pod| pod.is_waiting())?;
        if self.unit_of(id) != Unit::Pod(id) || !self.is_ready(id) {
            return None;
        }
        let (applicant, pod) = (self.applicant(id), &self.pods[id]);
        Some(Bid {
            ticket: Ticket {
                urgency: Urgency::Normal,
                priority: Reverse(pod.priority),
                created: pod.created,
                key: pod.reference.key.clone(),
            },
            pods: vec![id],
            request: Request::flat(vec![applicant], 1, None),
            incomplete: None,
            may_hold: false,
            min_count: None,
        })
    }

    fn is_ready(&mut self, id: PodId) -> bool {
        let pod = &self.pods[id];
        if pod.gated || pod.backing_off {
            return false;
        }
        let claims = || unusable_claim(&self.cluster.storage, pod.member.mounts.as_ref()?);
        let wait = pod.problem.clone().map(Wait::Problem).or_else(claims);
        let Some(wait) = wait.or_else(|| self.unusable_device_claim(id)) else {
            return true;
        };
        self.set_wait(id, &Arc::new(wait));
        false
    }

    fn applicant(&mut self, id: PodId) -> Applicant {
        let pod = &self.pods[id];
        let favourite = pod.favourite.as_ref().and_then(|node| self.cluster.nodes.find(node));
        Applicant { member: self.with_needs(id), favourite }
    }

    fn review_gang(&mut self, id: GangId) -> Option<Bid> {
        let gang = self.gangs.get(id)?;
        let census = (!gang.independent && !gang.releasing)
            .then(|| Census::take(gang, self.gangs.group_of(gang), &self.pods))
            .filter(|all| all.waiting.iter().chain(&all.running).any(|pod| self.pods[*pod].ours));
        let Some(census) = census else {
            self.end_run(id);
            return None;
        };
        let (ready, blocked): (Vec<_>, Vec<_>) =
            census.waiting.iter().partition(|pod| self.is_ready(**pod));
        let policy = match &census.policy {
            Ok(policy) => policy,
            Err(wait) => {
                self.end_shortage(id);
                self.set_gang_wait(id, &ready, &Arc::new(wait.clone()));
                if matches!(wait, Wait::MissingGroup { .. }) && !ready.is_empty() {
                    self.is_confirmed(id);
                }
                return None;
            }
        };
        let repair = self.assess(id, &census, policy);
        let required = census.required(policy);
        if required == 0 && !census.running.is_empty() {
            self.set_progress(id, Progress::Started);
        }
        let has_surplus = (census.running.len() + census.waiting.len()) as u64 > policy.size.into();
        let incomplete = if ready.len() < required {
            let wait = self.why_incomplete(&blocked, ready.len(), required, policy);
            self.set_gang_wait(id, &ready, &wait);
            Some(wait)
        } else if ready.is_empty() || (has_surplus && !repair.urgent && !self.is_confirmed(id)) {
            return None;
        } else {
            None
        };
        let mut applicants: Vec<_> = ready.iter().map(|pod| self.applicant(*pod)).collect();
        if incomplete.is_some() {
            if !repair.may_hold {
                return None;
            }
            applicants.extend(self.stand_ins(id, &blocked).take(required - ready.len()));
        }
        let live = || census.running.iter().chain(&census.waiting).map(|pod| &self.pods[*pod]);
        let ticket = Ticket {
            urgency: if repair.urgent { Urgency::Repair } else { Urgency::Normal },
            priority: Reverse(live().map(|pod| pod.priority).min()?),
            created: live().map(|pod| pod.created).min()?,
            key: self.gangs[id].key.clone(),
        };
        let confinement = policy.topology_key.clone().map(|key| self.confinement(key, &census));
        let min = required.clamp(1, applicants.len().max(1));
        (!applicants.is_empty()).then(|| Bid {
            ticket,
            pods: ready,
            request: Request::flat(applicants, min, confinement),
            incomplete,
            may_hold: repair.may_hold,
            min_count: Some(policy.min_count),
        })
    }

    /// The gang shares the wait of a blocked member, because that is what to act on.
    fn why_incomplete(
        &self,
        blocked: &[PodId],
        ready: usize,
        required: usize,
        policy: &GangPolicy,
    ) -> Arc<Wait> {
        let mut ungated = blocked.iter().map(|pod| &self.pods[*pod]).filter(|pod| !pod.gated);
        ungated.find_map(|pod| pod.wait.clone()).unwrap_or_else(|| {
            let present = policy.min_count.saturating_sub((required - ready) as u32);
            Arc::new(Wait::TooFewMembers { present, min_count: policy.min_count })
        })
    }

    /// Shapes for the members that cannot be placed yet: blocked pods, then lost ones.
    fn stand_ins(&mut self, id: GangId, blocked: &[PodId]) -> impl Iterator<Item = Applicant> {
        let blocked = blocked.iter().map(|pod| {
            let mut applicant = self.applicant(*pod);
            applicant.member = Member { mounts: None, ..self.device_stand_in(*pod) };
            applicant
        });
        let blocked: Vec<_> = blocked.collect();
        blocked.into_iter().chain(self.gangs[id].vacancies.iter().map(|vacancy| Applicant {
            member: vacancy.member.clone(),
            favourite: vacancy.node.as_ref().and_then(|node| self.cluster.nodes.find(node)),
        }))
    }

    fn confinement(&mut self, key: Name, census: &Census) -> Confinement {
        let pinned = census.running.iter().find_map(|pod| {
            let node = self.cluster.occupants[self.pods[*pod].seat.occupant()?].node;
            self.cluster.nodes[node].spec.as_ref()?.labels.get(&key).cloned()
        });
        Confinement { topology: self.cluster.catalog.topology(key), pinned }
    }

    /// Whether the gang's group is known to be current. If not, sets about finding out.
    fn is_confirmed(&mut self, id: GangId) -> bool {
        let gang = &mut self.gangs[id];
        if let Freshness::Doubtful { first_joined, last_joined } = gang.freshness {
            let settled = (last_joined + SETTLE.0).min(first_joined + SETTLE.1);
            if settled <= self.now {
                gang.freshness = Freshness::Reading;
                self.outbox.push_urgent(Task::ReadGroup(id));
            } else {
                self.timers.set(Timer::Review(Unit::Gang(id)), settled);
            }
        }
        gang.freshness == Freshness::Confirmed
    }
}
