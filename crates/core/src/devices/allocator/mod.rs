//! Chooses devices for one pod's claims on one node.
//!
//! The search goes from the coarsest choice to the finest, and counts before each:
//!
//! 1. an alternative for each request, in the claim's order ([`Inventory::allocate`]);
//! 2. a value for each `matchAttribute`, tightest group first (`groups`);
//! 3. the devices: those that strand least (`greedy`), and if that fails, a complete search
//!    (`exhaustive`) that is pruned by matching (`bounds`).

mod bounds;
mod candidates;
mod exhaustive;
mod greedy;
mod groups;
mod results;
mod search;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::candidates::{Listing, View};
use self::search::{Pick, Search, Spent, Want};
use super::inventory::Inventory;
use super::pool::PoolState;
use super::queries::is_gpu_driver;
use crate::object::{Allocation, ClaimSpec, MAX_CLAIM_DEVICES, Name, Node, PoolId, Problem};

/// How to choose among devices that all satisfy a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// Leave intact GPUs, attribute groups and large shares whole. Ties go by name.
    #[default]
    Packing,
    /// By name alone, for comparison.
    FirstFit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// One for each claim.
    pub allocations: Vec<Allocation>,
    /// How far down their lists the chosen alternatives are, summed.
    pub fallbacks: u32,
}

/// Why a node's devices do not serve a pod. `claim` is a position in the list that was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    /// One request cannot be met, even alone. For a list, this describes its last alternative.
    Short {
        claim: usize,
        request: Name,
        class: Name,
        supply: Supply,
    },
    /// There are enough devices for each request, but not with this constraint.
    Constraint {
        claim: usize,
        attribute: Name,
    },
    /// There are enough devices for each request, but not for all at once.
    Together,
    /// The claim would get more devices than an allocation can list.
    TooMany {
        claim: usize,
    },
    Pool {
        pool: PoolId,
        state: PoolState,
    },
    /// No node can help until the claim or its class changes.
    Broken {
        claim: usize,
        problem: Problem,
    },
    MissingClass {
        claim: usize,
        class: Name,
    },
    /// The budget ran out: nothing is proved.
    Undecided,
}

/// Numbers of devices, for one request on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Supply {
    pub wanted: u32,
    pub free: u32,
    pub busy: u32,
    /// Untolerated or quarantined.
    pub tainted: u32,
}

/// What counting alone says about a pod's claims on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// No more such pods fit. Devices that other nodes reach too count as endless, so this only
    /// changes when a pool that names the node does.
    pub copies: u32,
    /// At least this many alternatives are passed over.
    pub fallbacks: u32,
    /// The thousandths of a GPU that each requested GPU, share or partition takes.
    pub gpus: SmallVec<u16, 8>,
    /// If partitions are asked for: the thousandths that they leave of the fullest GPUs that offer them.
    pub remainder: Option<u32>,
}

/// What several nodes have for one request. For a list, all but `copies` is of its last alternative.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Total {
    pub claim: usize,
    pub class: Name,
    pub wanted: u32,
    /// Devices or shares. One that several of the nodes reach counts once.
    pub free: u32,
    pub most_on_one_node: u32,
    /// It can be met no more often than this.
    pub copies: u32,
}

/// One request, with the devices that each of its alternatives could use.
struct Menu<'a> {
    listings: Vec<Listing<'a>>,
}

impl Inventory {
    /// Finds devices for all of `claims` at once, and charges nothing. `steps` is the budget, of
    /// which the rest is left.
    pub fn allocate(
        &self,
        node: &Node,
        claims: &[Arc<ClaimSpec>],
        choice: Choice,
        steps: &mut u64,
    ) -> Result<Found, Miss> {
        let view = View::new(self, node, claims);
        let menus = view.menus()?;
        for menu in &menus {
            menu.check()?;
        }
        let mut search = Search::new(&view, choice, steps);
        let mut chosen = Vec::new();
        match choose(&mut search, &menus, &mut chosen) {
            Ok(Some(picks)) => {
                let listings: Vec<_> =
                    menus.iter().zip(&chosen).map(|(menu, at)| &menu.listings[*at]).collect();
                // Upstream only meets an error in an alternative that it tries.
                let tried = menus.iter().zip(&chosen).flat_map(|(menu, at)| &menu.listings[..*at]);
                if let Some(error) = first_error(tried) {
                    return Err(error);
                }
                let fallbacks = chosen.iter().sum::<usize>() as u32;
                Ok(Found { allocations: view.allocations(&listings, picks), fallbacks })
            }
            Ok(None) => Err(first_error(menus.iter().flat_map(|menu| &menu.listings))
                .unwrap_or_else(|| blame(&mut search, &menus))),
            Err(Spent) => Err(Miss::Undecided),
        }
    }

    /// Errors count as room for one, so that the allocator gets to report them.
    pub fn estimate(&self, node: &Node, claims: &[Arc<ClaimSpec>]) -> Estimate {
        let view = View::new(self, node, claims);
        let Ok(menus) = view.menus() else { return Estimate { copies: 1, ..Estimate::default() } };
        let mut estimate = Estimate { copies: u32::MAX, ..Estimate::default() };
        for menu in &menus {
            let copies: SmallVec<u32, 8> = menu.listings.iter().map(|l| view.copies(l)).collect();
            let Some(first) = copies.iter().position(|copies| *copies > 0) else {
                return Estimate::default();
            };
            let total = copies.into_iter().fold(0, u32::saturating_add);
            estimate.copies = estimate.copies.min(total);
            estimate.fallbacks += first as u32;
            let want = &menu.listings[first].want;
            if let Some(candidate) = want.candidates.first()
                && !want.admin
                && is_gpu_driver(&view.pool(candidate.device).id.driver)
            {
                let size = view.size(candidate).min(u16::MAX.into()) as u16;
                estimate.gpus.extend(std::iter::repeat_n(size, want.count.min(MAX_CLAIM_DEVICES)));
                if let Some(room) = view.least_room(&want.candidates) {
                    *estimate.remainder.get_or_insert(0) += room.saturating_sub(size.into());
                }
            }
        }
        estimate
    }

    /// One for each request, or none if a class is missing.
    pub fn totals<'a>(
        &self,
        nodes: impl Iterator<Item = &'a Node>,
        claims: &[Arc<ClaimSpec>],
    ) -> Vec<Total> {
        // By request, then alternative.
        let mut totals: Vec<Vec<Total>> = Vec::new();
        let mut seen = FxHashSet::default();
        for node in nodes.filter(|_| !claims.is_empty()) {
            let view = View::new(self, node, claims);
            let Ok(menus) = view.menus() else { return Vec::new() };
            totals.resize(menus.len(), Vec::new());
            for (request, menu) in menus.iter().enumerate() {
                totals[request].resize(menu.listings.len(), Total::default());
                for (rank, listing) in menu.listings.iter().enumerate() {
                    let (total, want) = (&mut totals[request][rank], &listing.want);
                    let mut here = 0u32;
                    for candidate in &want.candidates {
                        let uses = view.uses(candidate);
                        here = here.saturating_add(uses);
                        if seen.insert((
                            request,
                            rank,
                            std::ptr::from_ref(view.unit(candidate.device)),
                        )) {
                            total.free = total.free.saturating_add(uses);
                        }
                    }
                    (total.claim, total.class) = (want.claim, listing.alternative.class.clone());
                    total.wanted = total.wanted.max(want.count as u32);
                    total.most_on_one_node = total.most_on_one_node.max(here);
                    total.copies = if want.admin { u32::MAX } else { total.free / listing.each() };
                }
            }
        }
        let merged = totals.into_iter().filter_map(|mut alternatives| {
            let copies = alternatives.iter().map(|each| each.copies).fold(0, u32::saturating_add);
            Some(Total { copies, ..alternatives.pop()? })
        });
        merged.collect()
    }
}

impl Menu<'_> {
    /// Fails if no alternative has enough devices, or on an error that upstream is sure to meet.
    fn check(&self) -> Result<(), Miss> {
        let mut last = Miss::Together;
        for listing in &self.listings {
            match (&listing.error, &listing.miss) {
                (Some(error), Some(_)) => return Err(error.clone()),
                (None, Some(miss)) => last = miss.clone(),
                (_, None) => return Ok(()),
            }
        }
        Err(last)
    }

    /// Asks no more than any alternative does, so it stands in until one is chosen.
    fn loosest(&self) -> Want {
        let mut usable = self.listings.iter().filter(|listing| listing.miss.is_none());
        let mut want = usable.next().map_or_default(|listing| listing.want.clone());
        usable.for_each(|other| want.loosen(&other.want));
        want
    }
}

fn first_error<'a>(mut listings: impl Iterator<Item = &'a Listing<'a>>) -> Option<Miss> {
    listings.find_map(|listing| listing.error.clone())
}

/// Extends `chosen` to the first list of alternatives that has a solution.
fn choose(
    search: &mut Search,
    menus: &[Menu],
    chosen: &mut Vec<usize>,
) -> Result<Option<Vec<Pick>>, Spent> {
    let start = chosen.len();
    while menus.get(chosen.len()).is_some_and(|menu| menu.listings.len() == 1) {
        chosen.push(0);
    }
    let fixed = menus.iter().zip(chosen.iter()).map(|(menu, at)| menu.listings[*at].want.clone());
    let wants: Vec<Want> = fixed.chain(menus[chosen.len()..].iter().map(Menu::loosest)).collect();
    let solution = search.solve(&wants)?;
    if solution.is_some() {
        let Some(menu) = menus.get(chosen.len()) else { return Ok(solution) };
        for (index, _) in menu.listings.iter().enumerate().filter(|(_, l)| l.miss.is_none()) {
            chosen.push(index);
            if let Some(picks) = choose(search, menus, chosen)? {
                return Ok(Some(picks));
            }
            chosen.pop();
        }
    }
    chosen.truncate(start);
    Ok(None)
}

/// Names the likeliest cause of a failure that no single request explains.
fn blame(search: &mut Search, menus: &[Menu]) -> Miss {
    let mut wants: Vec<Want> = menus.iter().map(Menu::loosest).collect();
    if let Some(claim) = search::oversized_claim(&wants) {
        return Miss::TooMany { claim };
    }
    let rules = menus.iter().flat_map(|menu| &menu.listings).flat_map(|l| &l.want.rules);
    let Some(&rule) = rules.min() else { return Miss::Together };
    wants.iter_mut().for_each(Want::drop_rules);
    let (claim, constraint) = search.view.rules[rule];
    match search.solve(&wants) {
        Ok(None) => Miss::Together,
        _ => Miss::Constraint { claim, attribute: constraint.attribute.clone() },
    }
}
