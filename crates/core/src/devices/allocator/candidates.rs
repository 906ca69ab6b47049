//! Which of a node's devices each request could use, taken alone.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::search::{Candidate, Values, Want};
use super::{Menu, Miss, Supply};
use crate::devices::inventory::Inventory;
use crate::devices::pool::{Pool, PoolState, Unit};
use crate::devices::tally::Take;
use crate::object::{
    Alternative, ClaimSpec, Description, Device, DeviceClass, DeviceConstraint, Expression,
    MAX_CLAIM_DEVICES, Name, Node, Problem, Reach, Scalar,
};

/// A node's devices in upstream's order, and the claims that want them.
pub(super) struct View<'a> {
    pub inventory: &'a Inventory,
    pub node: &'a Node,
    pub claims: &'a [Arc<ClaimSpec>],
    pub pools: Vec<&'a Pool>,
    /// Each device's position in `pools`, and its unit there.
    pub devices: Vec<(usize, usize)>,
    /// Every claim's constraints, with the claim.
    pub rules: Vec<(usize, &'a DeviceConstraint)>,
    cost_limit: OnceCell<u64>,
}

/// One alternative, and its devices.
pub(super) struct Listing<'a> {
    pub alternative: &'a Alternative,
    pub class: &'a DeviceClass,
    pub want: Want,
    /// Why it cannot be met.
    pub miss: Option<Miss>,
    /// An expression failed on a device that was free. Upstream stops at the first device that
    /// fails, so listing does too: those before it may be enough.
    pub error: Option<Miss>,
    /// It may match devices that other nodes use too.
    roaming: bool,
}

impl Listing<'_> {
    /// The least that each copy takes. `All` skips full devices, so later copies may take fewer.
    pub fn each(&self) -> u32 {
        self.alternative.count.unwrap_or(1).max(1)
    }
}

/// Numbers each distinct value of a constrained attribute.
type Numbering = FxHashMap<Scalar, u32>;

impl<'a> View<'a> {
    pub fn new(inventory: &'a Inventory, node: &'a Node, claims: &'a [Arc<ClaimSpec>]) -> Self {
        let pools = inventory.pools_on(node);
        let mut devices = Vec::with_capacity(pools.iter().map(|pool| pool.units.len()).sum());
        for (index, pool) in pools.iter().enumerate().filter(|(_, p)| p.state == PoolState::Ready) {
            devices.extend(pool.units_on(node).map(|unit| (index, unit)));
        }
        let rules = claims.iter().enumerate();
        let rules = rules.flat_map(|(at, claim)| claim.constraints.iter().map(move |c| (at, c)));
        Self {
            inventory,
            node,
            claims,
            pools,
            devices,
            rules: rules.collect(),
            cost_limit: OnceCell::new(),
        }
    }

    pub fn pool(&self, device: usize) -> &'a Pool {
        self.pools[self.devices[device].0]
    }

    pub fn unit(&self, device: usize) -> &'a Unit {
        &self.pool(device).units[self.devices[device].1]
    }

    pub fn device(&self, device: usize) -> &'a Device {
        self.pool(device).device(self.devices[device].1)
    }

    /// Devices in different families never compete, except through constraints.
    pub fn family(&self, device: usize) -> (usize, usize) {
        (self.devices[device].0, self.unit(device).family)
    }

    /// The thousandths of a physical device that a candidate takes.
    pub fn size(&self, candidate: &Candidate) -> u32 {
        self.pool(candidate.device).size(self.devices[candidate.device].1, &candidate.take)
    }

    /// The free thousandths of the fullest counter set that any of the candidates draws on.
    pub fn least_room(&self, candidates: &[Candidate]) -> Option<u32> {
        let siblings = candidates.chunk_by(|a, b| self.family(a.device) == self.family(b.device));
        let rooms = siblings.filter_map(|siblings| {
            let pool = self.pool(siblings[0].device);
            Some(pool.tally.set_room(pool, self.unit(siblings[0].device).sets.first()?.0))
        });
        rooms.min()
    }

    /// How many more times a candidate can be given.
    pub fn uses(&self, candidate: &Candidate) -> u32 {
        let Some(amounts) = &candidate.take else { return 1 };
        let pool = self.pool(candidate.device);
        let left = pool.tally.capacities_left(pool, self.devices[candidate.device].1);
        let limits = left.zip(amounts).filter(|(_, amount)| **amount > 0);
        let limit = limits.map(|(left, amount)| left / amount).min();
        limit.and_then(|limit| u32::try_from(limit).ok()).unwrap_or(u32::MAX)
    }

    /// An upper bound on how often the alternative can be met.
    pub fn copies(&self, listing: &Listing) -> u32 {
        let want = &listing.want;
        if listing.roaming {
            return u32::MAX;
        }
        if listing.miss.is_some() {
            return listing.error.is_some().into();
        }
        if want.admin {
            return u32::MAX;
        }
        let uses = want.candidates.iter().map(|candidate| self.uses(candidate));
        let most = uses.fold(0, u32::saturating_add) / listing.each();
        // Each copy comes from one group of a matched attribute.
        let matched = want.rules.iter().position(|rule| !self.rules[*rule].1.distinct);
        let Some(position) = matched.filter(|_| want.count > 1) else { return most };
        let mut groups: SmallVec<u32, 8> = SmallVec::new();
        for candidate in &want.candidates {
            for value in candidate.values[position].iter().map(|value| *value as usize) {
                groups.resize(groups.len().max(value + 1), 0);
                groups[value] = groups[value].saturating_add(self.uses(candidate));
            }
        }
        groups.iter().map(|uses| uses / listing.each()).fold(0, u32::saturating_add).min(most)
    }

    pub fn menus(&self) -> Result<Vec<Menu<'a>>, Miss> {
        let mut numbering = Numbering::default();
        let mut menus = Vec::new();
        for (claim, spec) in self.claims.iter().enumerate() {
            for request in &spec.requests {
                let listings = request.alternatives.iter();
                let listings = listings.map(|each| self.listing(claim, each, &mut numbering));
                menus.push(Menu { listings: listings.collect::<Result<_, _>>()? });
            }
        }
        Ok(menus)
    }

    fn listing(
        &self,
        claim: usize,
        alternative: &'a Alternative,
        numbering: &mut Numbering,
    ) -> Result<Listing<'a>, Miss> {
        let class = self.inventory.class(&alternative.class);
        let class =
            class.ok_or_else(|| Miss::MissingClass { claim, class: alternative.class.clone() })?;
        if let Some(problem) = &class.problem {
            return Err(Miss::Broken { claim, problem: problem.clone() });
        }
        let applies = |rule: &usize| {
            let (owner, constraint) = self.rules[*rule];
            owner == claim && alternative.is_among(&constraint.requests)
        };
        let rules = (0..self.rules.len()).filter(applies).collect();
        let want = Want { claim, admin: alternative.admin, rules, ..Want::default() };
        let mut listing =
            Listing { alternative, class, want, miss: None, error: None, roaming: false };
        let mut supply = Supply::default();
        for device in 0..self.devices.len() {
            if let Err(text) = self.consider(device, &mut listing, &mut supply, numbering) {
                let problem = Problem::Invalid(text.into());
                listing.error = Some(Miss::Broken { claim, problem });
                break;
            }
        }
        let all = (supply.free + supply.busy + supply.tainted).max(1);
        supply.wanted = alternative.count.unwrap_or(all);
        listing.want.count = supply.wanted as usize;
        listing.miss = self.judge(&listing, supply);
        Ok(listing)
    }

    fn judge(&self, listing: &Listing, supply: Supply) -> Option<Miss> {
        let Listing { alternative, want, .. } = listing;
        let (claim, wants_all) = (want.claim, alternative.count.is_none());
        let unready = self.pools.iter().find(|pool| pool.state != PoolState::Ready);
        let nothing_matches = supply.free + supply.busy + supply.tainted == 0;
        if wants_all && listing.error.is_some() {
            listing.error.clone()
        } else if let Some(pool) = unready.filter(|_| wants_all || nothing_matches) {
            Some(Miss::Pool { pool: pool.id.clone(), state: pool.state.clone() })
        } else if want.count > MAX_CLAIM_DEVICES {
            Some(Miss::TooMany { claim })
        } else if supply.free < supply.wanted {
            let (request, class) = (alternative.name.clone(), alternative.class.clone());
            Some(Miss::Short { claim, request, class, supply })
        } else {
            // The free devices that are not candidates lack a constrained attribute.
            let rule = want.rules.first().filter(|_| want.candidates.len() < want.count)?;
            Some(Miss::Constraint { claim, attribute: self.rules[*rule].1.attribute.clone() })
        }
    }

    fn consider(
        &self,
        device: usize,
        listing: &mut Listing,
        supply: &mut Supply,
        numbering: &mut Numbering,
    ) -> Result<(), String> {
        let (pool, unit, index) = (self.pool(device), self.unit(device), self.devices[device].1);
        let Listing { alternative, class, .. } = *listing;
        let description = &self.device(device).description;
        let wants_all = alternative.count.is_none();
        let out_of_use = !alternative.admin && pool.tally.is_taken_whole(index);
        let class_limit = self.inventory.verdicts.cost_limit(class.selectors.len());
        let selected = self.selects(&class.selectors, device, class_limit).and_then(|selected| {
            Ok(selected && self.selects(&alternative.selectors, device, self.cost_limit())?)
        });
        if selected == Ok(false) {
            return Ok(());
        }
        listing.roaming |= pool.reaches.iter().any(|reach| !matches!(reach, Reach::Node(_)));
        match selected {
            // Upstream does not evaluate a device that is taken.
            Err(_) if out_of_use && !wants_all => return Ok(()),
            Err(error) => return Err(format!("request {}: {error}", alternative.name)),
            Ok(_) => {}
        }
        let Some(take) = take(description, alternative) else { return Ok(()) };
        if !alternative.admin && !pool.tally.admits(pool, index, &take) {
            // As upstream, `All` means the shared devices that still have room.
            let mut left = pool.tally.capacities_left(pool, index).zip(take.iter().flatten());
            let skipped = wants_all && left.any(|(left, amount)| left < *amount);
            supply.busy += u32::from(!skipped);
        } else if unit.untolerated(&alternative.tolerations).next().is_some()
            || (unit.quarantined && !alternative.admin)
        {
            supply.tainted += 1;
        } else {
            let values = listing.want.rules.iter().map(|rule| {
                self.values(device, alternative, &self.rules[*rule].1.attribute, numbering)
            });
            let values: SmallVec<Values, 1> = values.collect::<Result<_, _>>()?;
            supply.free += 1;
            if values.iter().all(|values| !values.is_empty()) {
                listing.want.candidates.push(Candidate { device, take, values });
            }
        }
        Ok(())
    }

    /// For each of the claims' own expressions.
    fn cost_limit(&self) -> u64 {
        *self.cost_limit.get_or_init(|| self.inventory.cost_limit(self.claims))
    }

    fn selects(&self, selectors: &[Expression], device: usize, limit: u64) -> Result<bool, String> {
        let description = self.unit(device).description;
        for selector in selectors {
            let verdict = self.inventory.verdicts.selects(selector, description, limit);
            if !verdict.map_err(|error| self.failure(selector, device, &error))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Empty if the device lacks the attribute. A derived attribute shadows a published one.
    fn values(
        &self,
        device: usize,
        alternative: &Alternative,
        name: &Name,
        numbering: &mut Numbering,
    ) -> Result<Values, String> {
        let derived = alternative.derived.iter().find(|(derived, _)| derived == name);
        let derived = derived.map(|(_, expression)| {
            let description = self.unit(device).description;
            let result =
                self.inventory.verdicts.evaluate(expression, description, self.cost_limit());
            result.map_err(|error| {
                let failure = self.failure(expression, device, &error);
                format!("request {}: derived attribute {name}: {failure}", alternative.name)
            })
        });
        let derived = derived.transpose()?;
        let attribute =
            derived.as_ref().or_else(|| self.device(device).description.attribute(name));
        let numbers = attribute.iter().flat_map(|attribute| attribute.values()).map(|value| {
            let next = numbering.len() as u32;
            *numbering.entry(value.clone()).or_insert(next)
        });
        let mut values: Values = numbers.collect();
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    /// Names the driver and not the device, so that the message stays the same from node to node.
    fn failure(&self, expression: &Expression, device: usize, error: &str) -> String {
        const MOST_QUOTED: usize = 120;
        let words: Vec<&str> = expression.source.split_whitespace().collect();
        let mut source = words.join(" ");
        if let Some((cut, _)) = source.char_indices().nth(MOST_QUOTED) {
            source.replace_range(cut.., "…");
        }
        format!("`{source}` fails on a device of {}: {error}", self.pool(device).id.driver)
    }
}

/// What the alternative would consume, or `None` if the device can never serve it.
fn take(description: &Description, alternative: &Alternative) -> Option<Take> {
    if !description.shareable && alternative.capacity.is_empty() {
        return Some(None);
    }
    let mut asked: SmallVec<_, 2> =
        std::iter::repeat_n(None, description.capacities.len()).collect();
    for (name, amount) in &alternative.capacity {
        asked[description.capacity_index(name)?] = Some(*amount);
    }
    let amounts = description.capacities.iter().zip(asked);
    let amounts = amounts.map(|(capacity, asked)| capacity.consumption(asked));
    let amounts = amounts.collect::<Option<_>>()?;
    // On a device that is not shared, capacity requests only filter.
    Some(description.shareable.then_some(amounts))
}
