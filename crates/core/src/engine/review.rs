//! Works out what a unit is ready to ask for, and tells the pods that cannot ask why not.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::census::Census;
use super::gangs::{Freshness, Progress};
use super::holds::Holder;
use super::outbox::Task;
use super::roles::{Need, Roster};
use super::timers::Timer;
use super::turns::{Ticket, Urgency};
use super::{Engine, GangId, PodId, Unit};
use crate::placement::{Applicant, Request, unusable_claim};
use crate::queues::{Amounts, Claim, Tree};
use crate::{Excess, Wait};

/// When a gang has more pods than its group expects, an update of the group may be on its way.
/// We read it once the pods have stopped coming for this long, or have been coming for that long.
const SETTLE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// What a unit asks for.
#[derive(Clone)]
pub struct Bid {
    pub ticket: Ticket,
    pub gang: Option<GangId>,
    pub request: Request,
    /// By applicant. One without a pod stands in for a member that does not exist yet.
    pub pods: Vec<Option<PodId>>,
    /// The least that its queue would be charged for its minimum.
    pub charge: Amounts,
    /// It asks for what it needs to run, rather than for more members.
    pub is_minimum: bool,
    pub preempts: bool,
    pub shielded: bool,
    /// The longest that it will run, if every member has said.
    pub duration: Option<Duration>,
    /// Set if too few members are ready, so that room can only be held.
    pub incomplete: Option<Arc<Wait>>,
    /// The gang is below its minimum and within its grace: hold whatever room is found.
    pub may_hold: bool,
    pub min_count: Option<u32>,
}

impl Bid {
    /// For no pod yet, and at no charge.
    pub fn new(ticket: Ticket, request: Request) -> Self {
        Self {
            ticket,
            gang: None,
            request,
            pods: Vec::new(),
            charge: Amounts::default(),
            is_minimum: true,
            preempts: false,
            shielded: false,
            duration: None,
            incomplete: None,
            may_hold: false,
            min_count: None,
        }
    }

    pub fn claim(&self) -> Claim<'_> {
        Claim { queue: self.ticket.queue, priority: self.ticket.priority.0, charge: &self.charge }
    }

    pub fn excesses(&self, tree: &Tree, charge: &Amounts) -> Vec<Excess> {
        tree.excesses(self.ticket.queue, charge, self.shielded)
    }

    /// Counts a member with device claims as at least one.
    pub fn gpus(&self) -> f64 {
        let demands = self.request.applicants.iter().map(|one| &one.member.demand);
        demands.map(|demand| demand.compute.gpus.max(demand.needs.is_some().into()) as f64).sum()
    }

    pub fn real_pods(&self) -> Vec<PodId> {
        self.pods.iter().flatten().copied().collect()
    }
}

impl Engine {
    /// `None` if the unit has nothing to ask for until it is touched again.
    pub(super) fn review(&mut self, unit: Unit) -> Option<Bid> {
        let bid = match unit {
            Unit::Pod(id) if self.pods.get(id).is_some_and(|pod| !pod.ours) => return None,
            Unit::Pod(id) => self.review_pod(id),
            Unit::Gang(id) => self.review_gang(id),
        };
        let want = bid.as_ref().map(|bid| {
            let members = bid.request.applicants.iter().map(|one| &one.member);
            (bid.ticket.queue, self.queues.estimate(&self.cluster, members))
        });
        self.set_want(unit, want);
        if bid.is_none() {
            self.drop_hold(Holder::Unit(unit));
        }
        bid
    }

    fn review_pod(&mut self, id: PodId) -> Option<Bid> {
        self.pods.get(id).filter(|pod| pod.is_waiting())?;
        if self.unit_of(id) != Unit::Pod(id) || !self.is_ready(id) {
            return None;
        }
        let request = Request::flat(vec![self.applicant(id)], 1, None);
        let bid = self.bid(&[id], request, vec![Some(id)], Urgency::Normal);
        bid.map_err(|wait| self.set_wait(id, &wait)).ok()
    }

    /// `live` are all of the unit's pods, those that run first.
    fn bid(
        &mut self,
        live: &[PodId],
        mut request: Request,
        pods: Vec<Option<PodId>>,
        urgency: Urgency,
    ) -> Result<Bid, Arc<Wait>> {
        let queue = self.open_queue(live[0], urgency == Urgency::Repair);
        let queue = queue.map_err(|wait| Arc::new(Wait::Queue(wait)))?;
        request.racks = self.racks();
        let longest = |longest: Duration, pod: &PodId| Some(longest.max(self.max_duration(*pod)?));
        let duration = pods.iter().flatten().try_fold(Duration::ZERO, longest);
        self.set_tenures(&mut request, &pods, duration);
        let minimum = if self.queues.tree.is_active() { request.minimum() } else { Vec::new() };
        let charge = self.queues.estimate(&self.cluster, minimum.iter().map(|one| &one.member));
        let (first, standing) = (&self.pods[live[0]], self.standing(live[0]));
        let members = || live.iter().map(|pod| &self.pods[*pod]);
        let ticket = Ticket {
            urgency,
            queue,
            priority: Reverse(members().map(|pod| pod.priority).fold(i32::MAX, i32::min)),
            created: members().map(|pod| pod.created).fold(first.created, Ord::min),
            key: first.reference.key.clone(),
        };
        let keeps_gpus = live.iter().any(|pod| self.keeps_gpus(*pod, &charge));
        Ok(Bid {
            charge,
            preempts: !standing.never_preempts && members().all(|pod| !pod.standing.never_preempts),
            shielded: standing.not_preemptible || keeps_gpus,
            duration,
            pods,
            ..Bid::new(ticket, request)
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

    pub(super) fn applicant(&mut self, id: PodId) -> Applicant {
        let pod = &self.pods[id];
        let favourite = pod.nominated.as_ref().or(pod.favourite.as_ref());
        let favourite = favourite.and_then(|node| self.cluster.nodes.find(node));
        Applicant { member: self.with_needs(id), favourite }
    }

    fn review_gang(&mut self, id: GangId) -> Option<Bid> {
        let gang = self.gangs.get(id)?;
        let census = (!gang.independent)
            .then(|| Census::take(gang, &self.gangs, &self.pods))
            .filter(|all| all.waiting.iter().chain(&all.running).any(|pod| self.pods[*pod].ours));
        let Some(census) = census else {
            self.end_run(id);
            return None;
        };
        let casts = census.cast.iter().map(|(pod, role)| (pod, Some(role.clone())));
        for (pod, cast) in self.gangs[id].members.iter().map(|pod| (pod, None)).chain(casts) {
            if let Some(link) = &mut self.pods[*pod].link {
                link.cast = cast;
            }
        }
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
        let need = Need::of(policy, &census, ready.clone(), blocked.clone(), &self.pods);
        let repair = self.assess(id, &census, policy, &need);
        let has_started = !census.running.is_empty();
        if need.missing == 0 && has_started {
            self.set_progress(id, Progress::Started);
        }
        let (mut roster, namespace) = (Roster::default(), self.gangs[id].key.namespace.clone());
        let root = self.role_for(&need, need.missing == 0, &mut roster, &namespace);
        let root = root.filter(|_| roster.pods.iter().any(Option::is_some));
        let live = [&census.running[..], &census.waiting].concat();
        let left_out: Vec<_> = {
            let mut asked: Vec<_> =
                roster.pods.iter().flatten().filter(|_| root.is_some()).collect();
            asked.sort();
            ready.iter().copied().filter(|pod| asked.binary_search(&pod).is_err()).collect()
        };
        let short =
            (root.is_none() || !left_out.is_empty()).then(|| self.why_incomplete(&blocked, &need));
        if let Some(wait) = short.as_ref().filter(|_| need.missing > 0 || !left_out.is_empty()) {
            self.set_gang_wait(id, &left_out, wait);
        }
        let (request, incomplete) = match root {
            Some(_)
                if live.len() as u64 > policy.size.into()
                    && !repair.urgent
                    && !self.is_confirmed(id) =>
            {
                return None;
            }
            Some(root) => {
                let at_least = need.short_of_total;
                (Request { at_least, ..Request::new(roster.applicants, root) }, None)
            }
            None if repair.may_hold => {
                roster = self.missing_members(id, &need);
                let min = Some(roster.applicants.len()).filter(|count| *count > 0)?;
                (Request::flat(roster.applicants, min, self.confinement(&need)), short)
            }
            None => return None,
        };
        let urgency = if repair.urgent { Urgency::Repair } else { Urgency::Normal };
        let bid = self.bid(&live, request, roster.pods, urgency);
        let bid = bid.map_err(|wait| self.set_gang_wait(id, &ready, &wait)).ok()?;
        Some(Bid {
            ticket: Ticket { key: self.gangs[id].key.clone(), ..bid.ticket },
            gang: Some(id),
            is_minimum: need.missing > 0,
            incomplete,
            may_hold: repair.may_hold,
            min_count: Some(need.full as u32),
            ..bid
        })
    }

    /// The gang shares the wait of a blocked member, because that is what to act on.
    fn why_incomplete(&self, blocked: &[PodId], need: &Need) -> Arc<Wait> {
        let mut ungated = blocked.iter().map(|pod| &self.pods[*pod]).filter(|pod| !pod.gated);
        ungated.find_map(|pod| pod.wait.clone()).unwrap_or_else(|| {
            let short = need.first_incomplete().unwrap_or(need);
            let (present, min_count) = (short.full.saturating_sub(short.lacking), short.full);
            Arc::new(Wait::TooFewMembers { present: present as u32, min_count: min_count as u32 })
        })
    }

    /// Those that are ready, then shapes for the others: blocked pods, later stages, lost members.
    fn missing_members(&mut self, id: GangId, need: &Need) -> Roster {
        let (mut roster, namespace) = (Roster::default(), self.gangs[id].key.namespace.clone());
        for leaf in need.needed_leaves() {
            let end = roster.applicants.len() + leaf.missing;
            for pod in leaf.crew.ready.iter().take(leaf.missing) {
                roster.applicants.push(self.applicant(*pod));
                roster.pods.push(Some(*pod));
            }
            for pod in &leaf.crew.blocked {
                let member = self.device_stand_in(*pod).stand_in();
                roster.applicants.push(Applicant { member, ..self.applicant(*pod) });
            }
            let lost = self.gangs[id].vacancies.iter();
            let lost = lost.filter(|lost| leaf.name.is_none() || lost.role.as_ref() == leaf.name);
            roster.applicants.extend(lost.map(|vacancy| Applicant {
                member: vacancy.member.clone(),
                favourite: vacancy.node.as_ref().and_then(|node| self.cluster.nodes.find(node)),
            }));
            match leaf.later {
                Some(template) => {
                    roster.applicants.resize(end, self.stand_in(template, &namespace))
                }
                None => roster.applicants.truncate(end),
            }
            roster.pods.resize(roster.applicants.len(), None);
        }
        roster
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
