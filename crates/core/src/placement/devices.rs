//! Whether a node's devices serve a member, and which of them it gets.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::Constraint;
use crate::devices::{Miss, Supply};
use crate::model::{
    Allotted, ClaimUse, Cluster, Demand, Member, NodeId, SharedClaim, Trial, extended_claim,
};
use crate::object::{
    ClaimSpec, MAX_CLAIM_CONSUMERS, Name, NodeCharges, NodeSelector, Problem, Resources,
};

/// Passing over one alternative counts as much as a preference of the highest weight.
pub const FALLBACK_PENALTY: u32 = 100;
/// Allocator steps that any node gets, and that a node which turns out to fit gets.
const STEPS_PER_NODE: (u64, u64) = (2_000, 20_000);

/// How one `fit` goes about devices. Every kind shares it.
#[derive(Default)]
pub struct Tactic {
    /// Steps for the nodes that need more than their own.
    pub spare_steps: Cell<u64>,
    pub gave_up: Cell<bool>,
    /// Leave devices unchosen while members are placed, and only check that each node could
    /// serve all of its new members at once.
    pub defers: Cell<bool>,
    /// Allocate a shared claim only where it reaches exactly these nodes.
    pub anchor: RefCell<Option<NodeSelector>>,
}

/// What a member would get on a node.
#[derive(Default)]
pub struct Outline {
    /// In the order of its own claims, its extended resources, and its shared claims.
    pub allotted: Vec<Allotted>,
    /// What the devices add to its ordinary requests.
    extra: Resources,
    fallbacks: u32,
}

impl Demand {
    /// The claims that would have to be allocated for it on a node.
    pub fn claims_on(&self, cluster: &Cluster, node: NodeId) -> Vec<Arc<ClaimSpec>> {
        let Some(needs) = &self.needs else { return Vec::new() };
        let backed = needs.extended.iter().filter(|each| cluster.nodes[node].is_backed(&each.0));
        let mut counts = backed.map(|(_, class, count)| (class, *count)).peekable();
        let extended = counts.peek().is_some().then(|| extended_claim(counts));
        needs.claims.iter().cloned().chain(extended).collect()
    }
}

impl Tactic {
    /// The penalty that the ranking's estimate has missed.
    pub fn judge(
        &self,
        cluster: &Cluster,
        demand: &Demand,
        shared: &[SharedClaim],
        node: NodeId,
    ) -> Result<u32, Constraint> {
        let Some(needs) = &demand.needs else { return Ok(0) };
        let allowed = STEPS_PER_NODE.0 + self.spare_steps.get();
        let mut left = allowed;
        let outline =
            self.outline(cluster, demand, shared, node, &self.deferred(cluster, node), &mut left);
        let own = if outline.is_ok() { STEPS_PER_NODE.1 } else { STEPS_PER_NODE.0 };
        self.spare_steps.update(|spare| spare.saturating_sub((allowed - left).saturating_sub(own)));
        let fallbacks = outline?.fallbacks;
        let spec = cluster.nodes[node].spec.as_ref().filter(|_| fallbacks > 0);
        let foreseen = spec
            .map_or(0, |node| cluster.devices.inventory.estimate(node, &needs.claims).fallbacks);
        Ok(fallbacks.saturating_sub(foreseen) * FALLBACK_PENALTY)
    }

    /// The member as it would stand on a node that [`Self::judge`] has accepted.
    pub fn allot(&self, trial: &mut Trial, member: &Member, node: NodeId) -> Member {
        let others = self.deferred(trial, node);
        self.allot_beside(trial, member, node, &others, u64::MAX).unwrap_or_else(|| member.clone())
    }

    /// Leaves enough for `others`, which are claims that the node must serve later.
    pub fn allot_beside(
        &self,
        trial: &mut Trial,
        member: &Member,
        node: NodeId,
        others: &[Arc<ClaimSpec>],
        mut steps: u64,
    ) -> Option<Member> {
        let Some(needs) = &member.demand.needs else { return Some(member.clone()) };
        let mut claims = member.claims.as_deref().cloned().unwrap_or_default();
        let outline = self.outline(trial, &member.demand, &claims.shared, node, others, &mut steps);
        let Outline { mut allotted, extra, .. } = outline.ok()?;
        let unshared = allotted.len() - claims.shared.len();
        for (index, each) in allotted[..unshared].iter_mut().enumerate() {
            let is_own = index < needs.claims.len();
            each.claim =
                if is_own { claims.own.get(index) } else { claims.extended.as_ref() }.cloned();
        }
        // Nodes are checked one by one, so a device that others reach too must be taken now.
        let roams = |each: &Allotted| trial.devices.inventory.roams(&each.allocation);
        let deferred = self.defers.get() && !allotted[..unshared].iter().any(roams);
        if deferred {
            allotted.drain(..unshared);
        }
        claims = ClaimUse { allotted, deferred, ..claims };
        let demand = trial.enlarged(&member.demand, &extra);
        Some(Member { demand, claims: Some(claims.into()), ..member.clone() })
    }

    fn deferred(&self, cluster: &Cluster, node: NodeId) -> Vec<Arc<ClaimSpec>> {
        if !self.defers.get() {
            return Vec::new();
        }
        let members = cluster.pods_on(node).map(|occupant| &occupant.member);
        let deferred = members.filter(|member| member.claims.as_ref().is_some_and(|c| c.deferred));
        deferred.flat_map(|member| member.demand.claims_on(cluster, node)).collect()
    }

    pub fn outline(
        &self,
        cluster: &Cluster,
        demand: &Demand,
        shared: &[SharedClaim],
        id: NodeId,
        others: &[Arc<ClaimSpec>],
        steps: &mut u64,
    ) -> Result<Outline, Constraint> {
        let devices = &cluster.devices;
        let (Some(needs), Some(node)) = (&demand.needs, &cluster.nodes[id].spec) else {
            return Ok(Outline::default());
        };
        let mut specs = demand.claims_on(cluster, id);
        let unshared = specs.len();
        if needs.extended_is_settled && unshared > needs.claims.len() {
            return Err(Constraint::DevicesTogether);
        }
        let mut existing = Vec::new();
        for claim in shared {
            let elsewhere = || Constraint::ClaimElsewhere(claim.key.name.clone());
            let state = devices.state(&claim.key).ok_or_else(elsewhere)?;
            let stored = state.stored.as_ref().ok_or_else(elsewhere)?;
            let consumers = stored.consumers.len() + state.newcomers as usize;
            let is_full = consumers >= MAX_CLAIM_CONSUMERS
                || (consumers > 0
                    && state.allocation().is_some_and(|a| devices.inventory.is_unshareable(a)));
            match state.allocation() {
                _ if is_full && claim.is_newcomer => {
                    return Err(Constraint::ClaimFull(claim.key.name.clone()));
                }
                Some(allocation) if !allocation.nodes.matches(node) => return Err(elsewhere()),
                Some(_) => {}
                None => specs.push(stored.spec.clone()),
            }
            existing.push(state.allocation());
        }

        let (mut fresh, mut fallbacks) = (Vec::new(), 0);
        if !specs.is_empty() {
            specs.extend_from_slice(others);
            let found = devices.inventory.allocate(node, &specs, devices.choice, steps);
            let found = found.map_err(|miss| self.constraint(miss))?;
            (fresh, fallbacks) = (found.allocations, found.fallbacks);
        }
        let mut fresh = fresh.into_iter().map(Arc::new);
        let own = fresh.by_ref().take(unshared).enumerate().map(|(index, allocation)| {
            let containers = needs.containers.get(index).copied().unwrap_or(1);
            Allotted { claim: None, allocation, fresh: true, containers, is_newcomer: true }
        });
        let mut allotted: Vec<Allotted> = own.collect();
        for (claim, existing) in shared.iter().zip(existing) {
            let allocation = existing.cloned().or_else(|| fresh.next()).unwrap_or_default();
            let &SharedClaim { containers, is_newcomer, .. } = claim;
            let (claim, fresh) = (Some(claim.key.clone()), existing.is_none());
            allotted.push(Allotted { claim, allocation, fresh, containers, is_newcomer });
        }
        if let Some(anchor) = &*self.anchor.borrow()
            && let Some(first) = allotted[unshared..].iter().find(|each| each.fresh)
            && first.allocation.nodes != *anchor
        {
            return Err(Constraint::DevicesTogether);
        }
        let charges = allotted.iter().map(|each| devices.inventory.node_charges(&each.allocation));
        let charges = charges.zip(&allotted).map(|(charges, each)| (charges, each.containers));
        let extra = extra_requests(cluster, demand, id, NodeCharges::total(charges))?;
        Ok(Outline { allotted, extra, fallbacks })
    }

    fn constraint(&self, miss: Miss) -> Constraint {
        match miss {
            Miss::Short { class, supply: Supply { free: 0, busy: 0, tainted: 0, .. }, .. } => {
                Constraint::NoDevices(class)
            }
            Miss::Short { class, supply, .. } if supply.free + supply.tainted >= supply.wanted => {
                Constraint::DeviceTaint(class)
            }
            Miss::Short { class, .. } => Constraint::Devices(class),
            Miss::Constraint { attribute, .. } => Constraint::DeviceAttribute(attribute),
            Miss::Together => Constraint::DevicesTogether,
            Miss::TooMany { .. } => Constraint::TooManyDevices,
            Miss::Pool { pool, .. } => Constraint::DevicePool(pool.driver),
            Miss::Broken {
                problem: Problem::Invalid(text) | Problem::Unsupported(text), ..
            } => Constraint::DeviceError(text),
            Miss::MissingClass { class, .. } => Constraint::NoDevices(class),
            Miss::Undecided => {
                self.gave_up.set(true);
                Constraint::DeviceSearch
            }
        }
    }
}

/// Devices that are CPU or memory, or need some, take it from the node. Where the pod has a
/// pod-level request, they must fit within that instead.
fn extra_requests(
    cluster: &Cluster,
    demand: &Demand,
    node: NodeId,
    charges: Resources,
) -> Result<Resources, Constraint> {
    let headroom = |name: &Name| {
        let mut all = demand.needs.iter().flat_map(|needs| &needs.headroom);
        all.find(|(resource, _)| resource == name).map(|(_, headroom)| *headroom)
    };
    let mut extra = Vec::new();
    for (name, amount) in charges.iter() {
        let requested = demand.requests.iter().find(|(resource, _)| resource.name == *name);
        let needed = amount.saturating_add(requested.map_or(0, |(_, amount)| *amount));
        match headroom(name) {
            Some(room) if room < amount => return Err(Constraint::PodLevelRequest(name.clone())),
            Some(_) => {}
            None if cluster.nodes[node].free_by_name(name) < needed => {
                return Err(Constraint::DeviceOverhead(name.clone()));
            }
            None => extra.push((name.clone(), amount)),
        }
    }
    Ok(extra.into_iter().collect())
}
