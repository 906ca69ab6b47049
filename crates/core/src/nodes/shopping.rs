//! Finds the cheapest new nodes with which a request fits. Groups are opened from the best value
//! down until `fit` succeeds, and then cut back from the worst. Nothing here places a pod itself.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Berth, Blueprint};
use crate::Time;
use crate::intern::Interned;
use crate::model::{Cluster, Demand, FutureNode, Member, NodeState, OccupantId, Trial};
use crate::object::Name;
use crate::placement::{Fit, Latitude, Placement, Placer, Request};

/// Rounds of looking for a cheaper basket that has less of one group.
const MOST_IMPROVEMENTS: usize = 3;

/// By demand and group: how many such pods a new node takes.
pub type Yields = FxHashMap<(u64, Name), u64>;

#[derive(Clone)]
pub struct Offer {
    pub group: Name,
    pub blueprint: Arc<Blueprint>,
    pub price: f64,
    /// Of its latest berth.
    pub serial: u64,
    pub most: u32,
    /// A lower tier is taken first, whatever the prices.
    pub tier: u32,
}

impl Offer {
    fn sample(&self, index: u32, now: Time) -> FutureNode {
        self.blueprint.build(&Berth::name(&self.group, self.serial_of(index)), now)
    }

    fn serial_of(&self, index: u32) -> u64 {
        self.serial + 1 + u64::from(index)
    }
}

#[derive(Default)]
pub struct Basket {
    /// Each placed applicant, with its node's name.
    pub seats: Vec<(usize, Name, Member)>,
    /// Each new node's group and serial.
    pub nodes: Vec<(Name, u64)>,
    pub price: f64,
}

pub struct Shopping<'a> {
    pub placer: &'a mut Placer,
    pub cluster: &'a mut Cluster,
    pub request: &'a Request,
    pub lifted: &'a [OccupantId],
    pub now: Time,
    /// Further pods like it that wait, which can make a larger node the better buy.
    pub followers: usize,
    pub allows: Option<&'a dyn Fn(&NodeState) -> bool>,
    /// Whether the queue's limits admit these placements.
    pub admits: &'a mut dyn FnMut(&Cluster, &[Placement]) -> bool,
    pub yields: &'a mut Yields,
    /// Counts each call of `fit`.
    pub fits: &'a mut u32,
}

/// An offer, with the most nodes of it that could be of use and the least that it could all cost.
#[derive(Clone)]
struct Rung {
    offer: Offer,
    useful: u32,
    least_price: f64,
}

impl Shopping<'_> {
    /// With the nodes that exist or are on their way.
    pub fn without_buying(&mut self) -> Option<Basket> {
        self.probe(&[], &[])
    }

    pub fn cheapest(&mut self, offers: Vec<Offer>) -> Option<Basket> {
        let mut ladder = self.ladder(offers);
        let mut best = self.climb(&ladder)?;
        let floor = ladder.iter().map(|rung| rung.least_price).fold(f64::MAX, f64::min);
        let goes_by_price = self.followers == 0 && ladder.iter().all(|rung| rung.offer.tier == 0);
        for _ in (0..MOST_IMPROVEMENTS).filter(|_| goes_by_price) {
            ladder.retain(|rung| rung.offer.price < best.price || best.count(&rung.offer) > 0);
            if best.price <= floor * (1.0 + 1e-9) || ladder.len() < 2 {
                break;
            }
            let Some((index, most, cheaper)) = self.improve(&ladder, &best) else { break };
            (ladder[index].useful, best) = (most, cheaper);
        }
        Some(best)
    }

    /// The first cheaper basket that has one node fewer of some group, or none of it.
    fn improve(&mut self, ladder: &[Rung], best: &Basket) -> Option<(usize, u32, Basket)> {
        for index in (0..ladder.len()).rev() {
            let Some(fewer) = best.count(&ladder[index].offer).checked_sub(1) else { continue };
            for most in [fewer].into_iter().chain((fewer > 0).then_some(0)) {
                let mut capped = ladder.to_vec();
                capped[index].useful = most;
                if let Some(basket) = self.climb(&capped).filter(|it| it.price < best.price) {
                    return Some((index, most, basket));
                }
            }
        }
        None
    }

    /// The offers whose nodes can take some applicant, best value first.
    fn ladder(&mut self, offers: Vec<Offer>) -> Vec<Rung> {
        let minimum = self.request.minimum();
        let kinds = minimum.chunk_by(|a, b| a.member.demand == b.member.demand);
        let kinds: Vec<(&Interned<Demand>, u64)> =
            kinds.map(|run| (&run[0].member.demand, run.len() as u64)).collect();
        let counts_suffice = self.request.is_flat()
            && minimum
                .iter()
                .all(|one| one.member.company.is_none() && one.member.mounts.is_none());
        let mut trial = Trial::without(self.cluster, self.lifted);
        let lacking = kinds.iter().map(|(demand, count)| {
            let confined = self.request.root.confinement.is_some() || self.allows.is_some();
            let room = if confined { 0 } else { self.placer.copies(&trial, demand, None) };
            count.saturating_sub(room).max(1) + self.followers as u64
        });
        let lacking: Vec<u64> = lacking.collect();
        let key = |demand: &Interned<Demand>, offer: &Offer| (demand.id(), offer.group.clone());
        let is_known =
            |offer| kinds.iter().all(|(it, _)| self.yields.contains_key(&key(it, offer)));
        let unknown: Vec<&Offer> = offers.iter().filter(|offer| !is_known(offer)).collect();
        let samples = trial.add_nodes(unknown.iter().map(|offer| offer.sample(0, self.now)));
        for (demand, _) in &kinds {
            for (offer, node) in unknown.iter().zip(&samples) {
                self.yields
                    .insert(key(demand, offer), self.placer.copies(&trial, demand, Some(&[*node])));
            }
        }
        let rungs = offers.into_iter().filter_map(|offer| {
            let copies = kinds.iter().map(|(demand, _)| self.yields[&key(demand, &offer)]);
            let served: Vec<_> = copies.enumerate().filter(|(_, copies)| *copies > 0).collect();
            let (largest, each) = *served.first()?;
            let by_count = served.iter().map(|(kind, copies)| kinds[*kind].1.div_ceil(*copies));
            let useful = if counts_suffice { by_count.sum() } else { minimum.len() as u64 };
            let whole_nodes = offer.price * lacking[largest].div_ceil(each) as f64;
            let least_price = offer.price * lacking[largest] as f64 / each as f64;
            let useful = useful.min(offer.most.into()) as u32;
            Some((whole_nodes, Rung { offer, useful, least_price }))
        });
        let mut rungs: Vec<_> = rungs.collect();
        rungs.sort_by(|(a, ours), (b, theirs)| {
            ours.offer.tier.cmp(&theirs.offer.tier).then(a.total_cmp(b))
        });
        rungs.into_iter().map(|(_, rung)| rung).collect()
    }

    fn climb(&mut self, ladder: &[Rung]) -> Option<Basket> {
        let mut counts: Vec<u32> = Vec::new();
        let mut basket = loop {
            let more = ladder.get(counts.len()..).filter(|more| !more.is_empty())?;
            counts.extend(more.iter().take(counts.len().max(1)).map(|rung| rung.useful));
            if let Some(basket) = self.probe(ladder, &counts) {
                break basket;
            }
        };
        for index in (0..counts.len()).rev() {
            let offer = &ladder[index].offer;
            let (mut too_few, mut enough) = (None, basket.count(offer));
            // Without the first there would be nothing new at all, which is known to fail.
            if index == 0 && counts[1..].iter().all(|count| *count == 0) {
                too_few = Some(0);
            }
            // Packing usually gets it right, so one fewer is tried before halving.
            let mut is_first_try = true;
            while enough > too_few.map_or(0, |count| count + 1) {
                let lowest = too_few.map_or(0, |count| count + 1);
                counts[index] = if is_first_try { enough - 1 } else { lowest.midpoint(enough - 1) };
                is_first_try = false;
                match self.probe(ladder, &counts) {
                    Some(smaller) => (enough, basket) = (smaller.count(offer), smaller),
                    None => too_few = Some(counts[index]),
                }
            }
            counts[index] = enough;
        }
        Some(basket)
    }

    /// Fits the request with so many new nodes of each rung, and keeps those that it uses.
    fn probe(&mut self, ladder: &[Rung], counts: &[u32]) -> Option<Basket> {
        let offers = ladder.iter().map(|rung| &rung.offer).zip(counts);
        let wares = offers.flat_map(|(offer, count)| (0..*count).map(move |index| (offer, index)));
        let mut trial = Trial::without(self.cluster, self.lifted);
        let added =
            trial.add_nodes(wares.clone().map(|(offer, index)| offer.sample(index, self.now)));
        let scope = self.allows.map(|allows| {
            let nodes = trial.nodes.by_name().iter().copied();
            nodes.filter(|node| allows(&trial.nodes[*node])).collect::<Vec<_>>()
        });
        *self.fits += 1;
        let latitude = Latitude { scope: scope.as_deref(), ..Latitude::default() };
        let Fit::Placed(placements) = self.placer.fit(&mut trial, self.request, latitude) else {
            return None;
        };
        if !(self.admits)(&trial, &placements) {
            return None;
        }
        let mut basket = Basket::default();
        for Placement { applicant, occupant } in placements {
            let occupant = &trial.occupants[occupant];
            let node = trial.nodes[occupant.node].name.clone();
            basket.seats.push((applicant, node, occupant.member.clone()));
        }
        for ((offer, index), node) in wares.zip(added) {
            if !trial.nodes[node].occupants.is_empty() {
                basket.nodes.push((offer.group.clone(), offer.serial_of(index)));
                basket.price += offer.price;
            }
        }
        Some(basket)
    }
}

impl Basket {
    fn count(&self, offer: &Offer) -> u32 {
        self.nodes.iter().filter(|(group, _)| *group == offer.group).count() as u32
    }
}
