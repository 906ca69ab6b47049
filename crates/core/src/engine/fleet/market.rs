//! What can be bought now, and the one function through which anything is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::Ceiling;
use crate::Time;
use crate::engine::Engine;
use crate::model::{Cluster, NodeState, Occupant, OccupantId, Presence};
use crate::nodes::{Basket, Berth, Blueprint, GroupState, Offer, Shopping, Yields};
use crate::object::{Key, Name};
use crate::placement::{Placement, Request};
use crate::queues::QueueId;

/// The first pause after a purchase that went unused, and the longest. It doubles each time.
const SNUB: (Duration, Duration) = (Duration::from_secs(600), Duration::from_secs(6 * 3600));

#[derive(Default)]
pub struct Market {
    pub is_changed: bool,
    /// Of each group, when it was last looked at.
    headroom: Vec<u32>,
    /// By demand and group. The empty name stands for every group.
    snubs: BTreeMap<(u64, Name), Snub>,
    /// The berths that are nodes of the model just now.
    shown: Option<Vec<Name>>,
    /// Kept for as long as the berths are shown.
    yields: Yields,
    pub vain_fits: u32,
}

#[derive(Default)]
struct Snub {
    until: Time,
    strikes: u32,
    is_over: bool,
}

impl Market {
    pub fn forgive(&mut self, group: &Name) {
        self.snubs.retain(|(_, snubbed), _| snubbed != group);
    }

    pub fn snub(&mut self, demand: u64, group: Name, now: Time) {
        let snub = self.snubs.entry((demand, group)).or_default();
        snub.until = now + (SNUB.0 * (1 << snub.strikes.min(8))).min(SNUB.1);
        (snub.strikes, snub.is_over) = (snub.strikes + 1, false);
    }

    pub fn is_snubbed(&self, demand: u64, group: &Name, now: Time) -> bool {
        self.snubs.get(&(demand, group.clone())).is_some_and(|snub| now < snub.until)
    }
}

/// What room is sought for, and on what terms.
#[derive(Clone, Copy)]
pub struct Want<'a> {
    pub request: &'a Request,
    pub lifted: &'a [OccupantId],
    /// The queue whose limits apply, and whether the work is shielded.
    pub account: Option<(QueueId, bool)>,
    pub followers: usize,
    /// New nodes must cost less than this per hour. Zero buys nothing.
    pub budget: f64,
    pub allows: Option<&'a dyn Fn(&NodeState) -> bool>,
    pub gang: Option<&'a Key>,
}

impl<'a> Want<'a> {
    pub fn new(request: &'a Request) -> Self {
        let (account, allows, gang) = (None, None, None);
        Self { request, lifted: &[], account, followers: 0, budget: f64::MAX, allows, gang }
    }

    fn cause(&self) -> u64 {
        self.request.applicants.first().map_or(0, |one| one.member.demand.id())
    }
}

impl Engine {
    /// Gives waiting work another turn when more can be bought, and a chance to preempt when less.
    pub(super) fn note_market(&mut self) {
        let headroom: Vec<u32> = self.headrooms().map(|(_, room)| room.unwrap_or(0)).collect();
        let (market, now) = (&mut self.fleet.market, self.now);
        let mut has_grown = std::mem::take(&mut market.is_changed);
        let before = std::mem::replace(&mut market.headroom, headroom);
        has_grown |= market.headroom.iter().zip(&before).any(|(is, was)| is > was);
        let has_closed = market.headroom.iter().zip(&before).any(|(is, was)| *is == 0 && *was > 0);
        market.snubs.retain(|_, snub| now < snub.until + SNUB.1);
        for snub in market.snubs.values_mut().filter(|snub| now >= snub.until) {
            has_grown |= !std::mem::replace(&mut snub.is_over, true);
        }
        let ends = market.snubs.values().map(|snub| snub.until).filter(|until| now < *until).min();
        ends.into_iter().for_each(|time| self.fleet.look_by(time));
        if has_grown {
            self.fleet.epoch += 1;
            self.backlog.shop_anew();
        }
        if has_closed {
            self.note_contest_changed();
        }
    }

    /// Whether any group that can grow, or has machines coming, suits one of the applicants.
    pub(crate) fn could_supply(&self, request: &Request) -> bool {
        self.headrooms()
            .any(|(it, room)| (room.is_ok() || !it.berths.is_empty()) && suits(it, request))
    }

    fn offers(&self, want: &Want) -> Vec<Offer> {
        let crowding = self.crowding_by_zone(want.request);
        let offers = self.headrooms().filter_map(|(group, headroom)| {
            let (name, serial, price) = (&group.object.name, group.serial, group.marginal_price());
            let is_snubbed = self.fleet.market.is_snubbed(want.cause(), name, self.now);
            let most = headroom.ok().filter(|_| price < want.budget && !is_snubbed)?;
            let blueprint = group.blueprint.clone().filter(|_| suits(group, want.request))?;
            let tier = crowding.as_ref().map_or(0, |crowding| crowding.tier_of(&blueprint.node));
            Some(Offer { group: name.clone(), blueprint, price, serial, most, tier })
        });
        offers.collect()
    }

    /// Where the request would go, and what would have to be bought. Leaves the future shown.
    pub(super) fn quote(&mut self, want: &Want) -> Option<Basket> {
        self.show_future();
        let mut fits = 0;
        let basket = self.shop(want, &mut fits, |shop| shop.without_buying()).or_else(|| {
            let offers = Some(self.offers(want)).filter(|offers| !offers.is_empty())?;
            let basket = self.shop(want, &mut fits, |shop| shop.cheapest(offers))?;
            let mut allowance = self.allowance();
            let is_affordable = basket.price < want.budget
                && basket.nodes.iter().map(|(group, _)| &self.fleet.groups[group]).all(|group| {
                    allowance.take(1, group);
                    !allowance.is_overdrawn_by(group)
                });
            is_affordable.then_some(basket)
        });
        self.fleet.market.vain_fits += if basket.is_none() { fits } else { 0 };
        basket
    }

    fn shop<T>(&mut self, want: &Want, fits: &mut u32, go: impl FnOnce(&mut Shopping) -> T) -> T {
        let books = &mut self.queues;
        let mut admits = |cluster: &Cluster, placements: &[Placement]| {
            let Some((queue, shielded)) = want.account.filter(|_| books.tree.is_active()) else {
                return true;
            };
            for one in placements {
                books.charges.note(&cluster.nodes, cluster.occupants[one.occupant].node);
            }
            let charge = books.charge_of_all(cluster, placements);
            books
                .tree
                .excesses(queue, &charge, shielded)
                .iter()
                .all(|it| it.ceiling == Ceiling::Reserves)
        };
        go(&mut Shopping {
            placer: &mut self.placer,
            cluster: &mut self.cluster,
            request: want.request,
            lifted: want.lifted,
            now: self.now,
            followers: want.followers,
            allows: want.allows,
            admits: &mut admits,
            yields: &mut self.fleet.market.yields,
            fits,
        })
    }

    /// Finds room, buying what it takes, and returns each placed applicant as it would stand.
    pub(super) fn procure(&mut self, want: &Want) -> Option<Vec<(usize, Occupant)>> {
        let mut basket = self.quote(want)?;
        while let Some(group) = self.bought_in_vain(&basket, want) {
            self.fleet.market.snub(want.cause(), group, self.now);
            self.note_market();
            basket = self.quote(want)?;
        }
        for (group, serial) in &basket.nodes {
            let berth =
                Berth { cause: Some(want.cause()), gang: want.gang.cloned(), ..Berth::default() };
            self.add_berth(group, *serial, berth);
        }
        let seats = basket.seats.into_iter().map(|(applicant, node, member)| {
            (applicant, Occupant::new(self.cluster.nodes.entry(&node), member, Presence::Live))
        });
        Some(seats.collect())
    }

    /// A group that is to be bought from again, though its last node for this cause stays unused.
    fn bought_in_vain(&self, basket: &Basket, want: &Want) -> Option<Name> {
        let roll = &self.fleet.roll;
        let unused = roll.unused.iter().take_while(|_| !basket.nodes.is_empty());
        let alike = unused.filter(|(_, cause)| **cause == want.cause());
        let mut assets = alike.filter_map(|(name, _)| roll.assets.get_key_value(name));
        let (_, asset) = assets.find(|(name, asset)| {
            basket.nodes.iter().any(|(group, _)| *group == asset.group)
                && basket.seats.iter().all(|(_, node, _)| node != *name)
                && self.cluster.nodes.find(name).is_some_and(|node| {
                    let occupants = self.cluster.nodes[node].occupants.iter();
                    let mut others = occupants.filter(|id| !want.lifted.contains(id));
                    !self.cluster.nodes[node].is_closed() && others.all(|id| self.is_daemon(*id))
                })
        })?;
        Some(asset.group.clone())
    }

    pub(super) fn add_berth(&mut self, name: &Name, serial: u64, berth: Berth) {
        let Some(group) = self.fleet.groups.get_mut(name) else { return };
        let berth = Berth { name: Berth::name(name, serial), ..berth };
        group.serial = group.serial.max(serial);
        let (blueprint, name) = (group.blueprint.clone(), berth.name.clone());
        group.berths.push_back(berth);
        blueprint.iter().for_each(|blueprint| self.show_berth(blueprint, name.clone()));
    }

    pub(super) fn show_future(&mut self) {
        if self.fleet.market.shown.is_some() {
            return;
        }
        self.fleet.market.shown = Some(Vec::new());
        let drawn = self.fleet.groups.values().filter_map(|it| Some((it.blueprint.as_ref()?, it)));
        let berths = drawn.flat_map(|(blueprint, group)| {
            group.berths.iter().map(|berth| (Arc::clone(blueprint), berth.name.clone()))
        });
        for (blueprint, name) in berths.collect::<Vec<_>>() {
            self.show_berth(&blueprint, name);
        }
    }

    fn show_berth(&mut self, blueprint: &Blueprint, name: Name) {
        let Some(shown) = &mut self.fleet.market.shown else { return };
        let node = self.cluster.add_future(blueprint.build(&name, self.now));
        self.queues.charges.note(&self.cluster.nodes, node);
        shown.push(name);
    }

    pub(super) fn hide_future(&mut self) {
        for ghost in std::mem::take(&mut self.fleet.ghosts) {
            self.cluster.remove(ghost);
        }
        for name in self.fleet.market.shown.take().into_iter().flatten().rev() {
            self.cluster.remove_future(&name);
        }
        self.fleet.market.yields.clear();
        self.cluster.nodes.settle();
    }
}

/// By labels and taints alone.
pub fn suits(group: &GroupState, request: &Request) -> bool {
    let mut alike = request.applicants.chunk_by(|a, b| a.member.demand == b.member.demand);
    group.blueprint.as_ref().is_some_and(|blueprint| {
        alike.any(|run| run[0].member.demand.rules.rejection(&blueprint.node).is_none())
    })
}
