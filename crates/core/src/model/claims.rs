//! Which allocation counts for each device claim: the stored one, one on its way to the API
//! server, or one that a trial has planned.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Demand, Resource};
use crate::devices::{Choice, Inventory, Touched};
use crate::intern::{Interned, Interner};
use crate::object::{Allocation, ClaimSpec, ConsumerKind, DeviceClaim, Key, Name, PodClaims};

/// What a demand asks of a node's devices. Pods with like claims share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// The unallocated claims that no other pod uses.
    pub claims: Vec<Arc<ClaimSpec>>,
    /// For each of those, how many containers refer to it.
    pub containers: Vec<u32>,
    /// Requests that a class serves on nodes without a device plugin for them.
    pub extended: Vec<(Interned<Resource>, Name, u32)>,
    /// Its claim for extended resources is allocated already, so none can be added.
    pub extended_is_settled: bool,
    pub headroom: Vec<(Name, i64)>,
}

/// One member's claims. All but `declared` is filled in on the way to a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimUse {
    pub declared: PodClaims,
    /// The names of [`Needs::claims`]. A member whose pod does not exist has none.
    pub own: Vec<Key>,
    pub shared: Vec<SharedClaim>,
    /// What its claim for extended resources would be called.
    pub extended: Option<Key>,
    pub allotted: Vec<Allotted>,
    /// It is placed, but its own devices are chosen later, together with its neighbours'.
    pub deferred: bool,
}

/// A claim that is allocated already, or that other pods use too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedClaim {
    pub key: Key,
    pub containers: u32,
    /// The pod would take another of the claim's places for consumers.
    pub is_newcomer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Allotted {
    pub claim: Option<Key>,
    pub allocation: Arc<Allocation>,
    /// Chosen for this member, rather than found in place.
    pub fresh: bool,
    pub containers: u32,
    pub is_newcomer: bool,
}

#[derive(Default)]
pub struct ClaimState {
    pub stored: Option<DeviceClaim>,
    /// In a write that may have taken effect, or still may.
    pub sent: Option<Arc<Allocation>>,
    pub planned: Option<Arc<Allocation>>,
    /// Occupants that have it allotted, and those of them that it does not list yet.
    pub planners: u32,
    pub newcomers: u32,
    /// Its consumers that a trial has lifted.
    lifted: u32,
    charged: Option<Arc<Allocation>>,
    spec: Option<Interned<Arc<ClaimSpec>>>,
}

impl ClaimState {
    pub fn allocation(&self) -> Option<&Arc<Allocation>> {
        let stored = self.stored.as_ref().and_then(|claim| claim.allocation.as_ref());
        stored.or(self.sent.as_ref()).or(self.planned.as_ref())
    }

    /// The controller manager frees a claim when its last pod is gone. A group keeps its own.
    fn would_be_released(&self) -> bool {
        self.lifted > 0
            && self.planners == 0
            && self.stored.as_ref().is_some_and(|claim| {
                claim.consumers.len() <= self.lifted as usize
                    && claim.consumers.iter().all(|each| each.kind == ConsumerKind::Pod)
            })
    }
}

#[derive(Default)]
pub struct Devices {
    pub inventory: Inventory,
    pub choice: Choice,
    claims: FxHashMap<Key, Box<ClaimState>>,
    specs: Interner<Arc<ClaimSpec>>,
    /// The extended resources that pods have asked classes for.
    pub(super) extended: Vec<Interned<Resource>>,
    /// Every node's summary of its devices is out of date.
    pub(super) is_stale: bool,
}

impl Devices {
    pub fn state(&self, key: &Key) -> Option<&ClaimState> {
        self.claims.get(key).map(|state| &**state)
    }

    pub fn claim(&self, key: &Key) -> Option<&DeviceClaim> {
        self.state(key)?.stored.as_ref()
    }

    pub fn claims(&self) -> impl Iterator<Item = &DeviceClaim> {
        self.claims.values().filter_map(|state| state.stored.as_ref())
    }

    /// A pod's own and then its shared ones. `None` if it needs no devices.
    pub fn unallocated_claims(
        &self,
        demand: &Demand,
        shared: &[SharedClaim],
    ) -> Option<Vec<Arc<ClaimSpec>>> {
        let own = demand.needs.as_ref()?.claims.iter();
        let open =
            shared.iter().filter_map(|it| self.claim(&it.key)).filter(|it| it.allocation.is_none());
        Some(own.chain(open.map(|claim| &claim.spec)).cloned().collect())
    }

    pub(super) fn store(
        &mut self,
        key: &Key,
        mut claim: Option<DeviceClaim>,
        touched: &mut Touched,
    ) {
        let spec = claim.as_mut().map(|claim| {
            let spec = self.specs.intern(claim.spec.clone());
            claim.spec = Arc::clone(&spec);
            spec
        });
        let old = self.state(key).and_then(|state| state.spec.clone());
        for (spec, sign) in [(&old, -1), (&spec, 1)] {
            let constraints = spec.iter().flat_map(|spec| &spec.constraints);
            for matched in constraints.filter(|constraint| !constraint.distinct) {
                self.inventory.count_grouping(&matched.attribute, sign);
            }
        }
        self.edit(key, touched, |state| (state.stored, state.spec) = (claim, spec));
    }

    /// A hold takes the devices and leaves the claims alone, because its pod may never come.
    pub(super) fn count(
        &mut self,
        claims: &ClaimUse,
        held: bool,
        sign: i32,
        touched: &mut Touched,
    ) {
        for allotted in &claims.allotted {
            match (&allotted.claim, allotted.fresh) {
                (Some(key), fresh) if !held => self.edit(key, touched, |state| {
                    state.planners = state.planners.saturating_add_signed(sign);
                    let newcomers = if allotted.is_newcomer { sign } else { 0 };
                    state.newcomers = state.newcomers.saturating_add_signed(newcomers);
                    if state.planners == 0 {
                        state.planned = None;
                    } else if fresh {
                        state.planned.get_or_insert_with(|| allotted.allocation.clone());
                    }
                }),
                (_, true) if sign > 0 => self.inventory.hold(&allotted.allocation, touched),
                (_, true) => self.inventory.release_hold(&allotted.allocation, touched),
                (_, false) => {}
            }
        }
    }

    pub(super) fn count_lifted(&mut self, key: &Key, sign: i32, touched: &mut Touched) {
        self.edit(key, touched, |state| state.lifted = state.lifted.saturating_add_signed(sign));
    }

    /// Keeps the inventory's charge equal to the allocation that counts.
    pub(super) fn edit(
        &mut self,
        key: &Key,
        touched: &mut Touched,
        edit: impl FnOnce(&mut ClaimState),
    ) {
        let state = self.claims.entry(key.clone()).or_default();
        edit(state);
        let current = state.allocation().filter(|_| !state.would_be_released()).cloned();
        let old = std::mem::replace(&mut state.charged, current.clone());
        if !old.as_ref().zip(current.as_ref()).is_some_and(|(old, new)| old.takes_the_same(new)) {
            old.iter().for_each(|old| self.inventory.release(old, touched));
            current.iter().for_each(|new| self.inventory.charge(new, touched));
        }
        if state.stored.is_none() && current.is_none() && state.planners + state.lifted == 0 {
            self.claims.remove(key);
        }
    }
}
