//! What is tried when free room is not enough, in order: release broken gangs, reclaim from other
//! queues, move pods that have opted in, and preempt. Nobody goes unless the whole bid then fits.

use rustc_hash::FxHashSet;

use super::holds::{Hold, Holder, Purpose};
use super::review::Bid;
use super::timers::Timer;
use super::victims::{Means, Taken, Victims};
use super::{Engine, PodId, Unit};
use crate::Eviction;
use crate::model::{Occupant, OccupantId, Trial};
use crate::placement::{Applicant, Confinement, Fit, Latitude, Request};
use crate::preemption::{Planner, Sacrifice, Vacating};

/// A move is disruption too: it may involve at most this multiple of what it makes room for.
const MOST_MOVED_PER_GPU_STARTED: f64 = 2.0;
/// Plans tried, each without a pod that had nowhere to go in the one before.
const MOST_MOVE_PLANS: usize = 8;

pub struct Remedy {
    pub means: Means,
    pub vacating: Vacating,
    /// Where the successors of each moved pod will go.
    pub new_homes: Vec<(PodId, Occupant)>,
}

impl Engine {
    /// The means that are worth planning for this bid.
    pub(super) fn means_for(&self, bid: &Bid) -> Vec<Means> {
        if bid.incomplete.is_some() {
            return Vec::new();
        }
        let (tree, claim) = (&self.queues.tree, bid.claim());
        let may_disrupt = !self.is_in_outage();
        let other_queues = bid.preempts && tree.could_reclaim(&claim);
        // After a restart, a nomination is all that is left of a preemption under way.
        let is_nominated =
            || bid.pods.iter().flatten().any(|pod| self.pods[*pod].nominated.is_some());
        let lower_priority = bid.preempts
            && tree[claim.queue].terms.preempt
            && self.tenancies.has_lower_priority(claim.queue, claim.priority);
        let may_move =
            self.tenancies.movable > 0 && bid.is_minimum && tree.stays_within_share(&claim);
        let displace =
            |other_queues, lower_priority| Means::Displace { other_queues, lower_priority };
        let options = [
            (may_disrupt && !self.releasable.is_empty(), Means::Release),
            (other_queues || is_nominated(), displace(other_queues, false)),
            (may_disrupt && may_move, Means::Move),
            (lower_priority, displace(other_queues, true)),
        ];
        options.into_iter().filter(|(applies, _)| *applies).map(|(_, means)| means).collect()
    }

    pub(super) fn find_remedy(
        &mut self,
        unit: Unit,
        bid: &Bid,
        lifted: &[OccupantId],
    ) -> Option<Remedy> {
        self.means_for(bid).into_iter().find_map(|means| {
            let remedy = match means {
                Means::Move => self.plan_moves(unit, bid, lifted)?,
                _ => {
                    let vacating =
                        self.plan(unit, bid, means, lifted, &self.evictions.spared(self.now))?;
                    Remedy { means, vacating, new_homes: Vec::new() }
                }
            };
            let victims = self.victims_of(&remedy.vacating.sacrifices).count();
            let is_budgeted = matches!(means, Means::Displace { .. }) || self.may_disrupt(victims);
            (is_budgeted && !remedy.vacating.sacrifices.is_empty()).then_some(remedy)
        })
    }

    pub(super) fn plan(
        &mut self,
        unit: Unit,
        bid: &Bid,
        means: Means,
        lifted: &[OccupantId],
        excluded: &FxHashSet<PodId>,
    ) -> Option<Vacating> {
        let mut victims = Victims {
            means,
            bid,
            now: self.now,
            pods: &self.pods,
            tenancies: &self.tenancies,
            budgets: &self.budgets,
            books: &mut self.queues,
            excluded,
            tally: Taken::default(),
        };
        let planner = Planner {
            placer: &mut self.placer,
            trial: &mut Trial::without(&mut self.cluster, lifted),
            request: &bid.request,
            candidates: &mut victims,
            least_loss: self.least_loss,
        };
        let vacating = planner.plan();
        if let Some(until) = victims.tally.shielded_until.filter(|_| vacating.is_none()) {
            self.timers.set(Timer::Contest(Some(unit)), until);
        }
        vacating
    }

    /// The pods that must be evicted, without those that are leaving anyway.
    pub(super) fn victims_of(&self, sacrifices: &[Sacrifice]) -> impl Iterator<Item = PodId> {
        let tenancies = sacrifices
            .iter()
            .flat_map(|one| &one.occupants)
            .filter_map(|id| self.tenancies.get(*id));
        tenancies.filter(|tenancy| tenancy.entry.is_some()).map(|tenancy| tenancy.pod)
    }

    fn plan_moves(&mut self, unit: Unit, bid: &Bid, lifted: &[OccupantId]) -> Option<Remedy> {
        let mut excluded = self.evictions.spared(self.now);
        for _ in 0..MOST_MOVE_PLANS {
            let vacating = self.plan(unit, bid, Means::Move, lifted, &excluded)?;
            let moved =
                self.victims_of(&vacating.sacrifices).filter_map(|pod| self.tenancy_of(pod));
            let moved: f64 = moved.map(|tenancy| tenancy.worth).sum();
            let started: f64 = vacating.room.iter().map(|(_, new)| self.cluster.worth(new)).sum();
            if moved > MOST_MOVED_PER_GPU_STARTED * started {
                return None;
            }
            match self.rehouse(&vacating, lifted) {
                Ok(new_homes) => return Some(Remedy { means: Means::Move, vacating, new_homes }),
                Err(homeless) => excluded.extend(homeless),
            }
        }
        None
    }

    /// Fits the moved pods around the bid, or names some that have nowhere to go.
    fn rehouse(
        &mut self,
        vacating: &Vacating,
        lifted: &[OccupantId],
    ) -> Result<Vec<(PodId, Occupant)>, Vec<PodId>> {
        let mut movers = Vec::new();
        for sacrifice in vacating.sacrifices.chunks(1) {
            let pods: Vec<PodId> = self.victims_of(sacrifice).collect();
            let stake = pods.first().and_then(|pod| self.tenancy_of(*pod)?.stake.clone());
            let key = stake.and_then(|stake| stake.topology_key.clone());
            let confinement = key.map(|key| Confinement::to(self.cluster.catalog.topology(key)));
            let applicants = pods.iter().map(|pod| Applicant::from(self.successor_of(*pod)));
            movers.push((Request::flat(applicants.collect(), pods.len(), confinement), pods));
        }
        movers.sort_by_key(|(request, _)| {
            std::cmp::Reverse(request.applicants.first().map(|one| one.member.demand.compute.gpus))
        });
        let gone = vacating.sacrifices.iter().flat_map(|one| &one.occupants).chain(lifted);
        let mut trial = Trial::without(&mut self.cluster, &gone.copied().collect::<Vec<_>>());
        for (_, occupant) in &vacating.room {
            trial.place(occupant.clone());
        }
        let mut new_homes = Vec::new();
        for (request, pods) in movers {
            let Fit::Placed(placed) = self.placer.fit(&mut trial, &request, Latitude::default())
            else {
                return Err(pods);
            };
            let homes =
                placed.iter().map(|one| (pods[one.applicant], &trial.occupants[one.occupant]));
            new_homes.extend(homes.map(|(pod, home)| (pod, home.clone())));
        }
        Ok(new_homes)
    }

    pub(super) fn apply_remedy(&mut self, unit: Unit, bid: &Bid, remedy: Remedy) {
        let Remedy { means, vacating: Vacating { sacrifices, room }, new_homes } = remedy;
        let (queue, priority) = (bid.ticket.queue, bid.ticket.priority.0);
        for (pod, home) in new_homes {
            self.hold_for_heir(pod, home);
        }
        let occupants = sacrifices.iter().flat_map(|one| &one.occupants);
        let awaited = occupants.filter_map(|id| Some(self.tenancies.get(*id)?.pod)).collect();
        for pod in self.victims_of(&sacrifices).collect::<Vec<_>>() {
            let cause = match means {
                Means::Release => Eviction::Release,
                Means::Move => Eviction::Move,
                _ if self.tenancy_of(pod).is_some_and(|t| t.queue == queue) => Eviction::Preemption,
                _ => Eviction::Reclaim,
            };
            self.doom(pod, bid.ticket.key.clone(), cause);
        }
        let nominations = room.iter().filter_map(|(applicant, occupant)| {
            Some((bid.pods[*applicant]?, self.cluster.nodes[occupant.node].name.clone()))
        });
        let nominations = nominations.collect();
        let room = room.into_iter().map(|(_, occupant)| occupant).collect();
        self.set_hold(Holder::Unit(unit), Hold::new(Purpose::Vacating, queue, priority), room);
        self.await_evictions(unit, bid, awaited, nominations);
    }
}
