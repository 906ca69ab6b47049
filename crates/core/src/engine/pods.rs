//! What the engine remembers of each pod.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::GangId;
use super::evictions::Doom;
use super::tenancy::Stake;
use crate::intern::{Interned, Interner};
use crate::model::{Member, OccupantId};
use crate::object::{GroupKind, Key, Membership, Mooring, Name, Owner, Phase, Problem, Standing};
use crate::{Reference, Time, Wait};

/// Never reused, and in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(u64);

impl PodId {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    None,
    /// Its operation is getting volumes or devices ready.
    Reserved(OccupantId),
    /// Its Binding is decided, and perhaps sent.
    Binding(OccupantId),
    /// The API server has said so, in a reply or on the watch.
    Bound(OccupantId),
}

impl Seat {
    pub fn occupant(self) -> Option<OccupantId> {
        match self {
            Self::None => None,
            Self::Reserved(id) | Self::Binding(id) | Self::Bound(id) => Some(id),
        }
    }
}

pub struct PodState {
    pub reference: Reference,
    pub version: Name,
    pub created: Time,
    pub ours: bool,
    pub priority: i32,
    pub member: Member,
    pub problem: Option<Problem>,
    pub link: Option<Box<Link>>,
    pub owner: Option<Interned<Owner>>,
    pub phase: Phase,
    pub gated: bool,
    pub terminating: bool,
    pub protected: bool,
    pub seat: Seat,
    pub standing: Standing,
    pub mooring: Mooring,
    /// We have decided to evict it.
    pub doom: Option<Box<Doom>>,
    /// The node on which its volumes or devices were prepared.
    pub favourite: Option<Name>,
    /// The node in its status, and the one that should be there.
    pub nominated: Option<Name>,
    pub nomination: Option<Name>,
    pub wait: Option<Arc<Wait>>,
    pub reported: Option<Name>,
    /// Writes for it that have failed in a row.
    pub failures: u32,
    pub backing_off: bool,
}

pub struct Link {
    pub gang: GangId,
    pub declared: Membership,
    /// The copy of a split role that it is in.
    pub cast: Option<Name>,
    /// When it succeeded.
    pub finished: Time,
    /// It succeeded in the gang's current run.
    pub credited: bool,
    pub stake: Option<Arc<Stake>>,
}

impl PodState {
    pub fn is_live(&self) -> bool {
        !self.terminating && !self.phase.is_terminal()
    }

    pub fn is_unbound(&self) -> bool {
        self.ours && self.is_live() && !matches!(self.seat, Seat::Bound(_))
    }

    pub fn is_running(&self) -> bool {
        self.is_live()
            && self.doom.is_none()
            && matches!(self.seat, Seat::Binding(_) | Seat::Bound(_))
    }

    pub fn is_waiting(&self) -> bool {
        self.ours && self.is_live() && matches!(self.seat, Seat::None | Seat::Reserved(_))
    }

    pub fn gang(&self) -> Option<GangId> {
        self.link.as_ref().map(|link| link.gang)
    }

    /// Under a composite, each PodGroup is a role.
    pub fn role(&self) -> Option<&Name> {
        let Link { declared, cast, .. } = self.link.as_deref()?;
        let is_native = declared.gang.declared_by == Some(GroupKind::Native);
        cast.as_ref().or(declared.role.as_ref()).or(is_native.then_some(&declared.gang.name))
    }

    /// Everything whose change is a reason to decide again.
    pub fn decisive(&self) -> impl PartialEq + use<> {
        let link = self.link.as_ref().map(|link| {
            (link.gang, Membership { marks: Default::default(), ..link.declared.clone() })
        });
        let standing = Standing { charged_to: None, started: None, ..self.standing.clone() };
        let state =
            (self.is_running(), self.terminating, self.phase.is_terminal(), self.gated, standing);
        (self.member.clone(), self.problem.clone(), self.owner.clone(), self.protected, link, state)
    }
}

#[derive(Default)]
pub struct Pods {
    states: FxHashMap<PodId, Box<PodState>>,
    ids: FxHashMap<Key, PodId>,
    /// Unbound pods of ours, by the claims that they mount.
    by_claim: BTreeSet<(Key, PodId)>,
    pub owners: Interner<Owner>,
    last_id: u64,
}

impl Index<PodId> for Pods {
    type Output = PodState;

    fn index(&self, id: PodId) -> &PodState {
        &self.states[&id]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, id: PodId) -> &mut PodState {
        self.get_mut(id).expect("the pod is known")
    }
}

impl Pods {
    pub fn get(&self, id: PodId) -> Option<&PodState> {
        self.states.get(&id).map(|pod| &**pod)
    }

    pub fn get_mut(&mut self, id: PodId) -> Option<&mut PodState> {
        self.states.get_mut(&id).map(|pod| &mut **pod)
    }

    pub fn insert(&mut self, state: PodState) -> PodId {
        self.last_id += 1;
        let id = PodId(self.last_id);
        self.ids.insert(state.reference.key.clone(), id);
        self.states.insert(id, Box::new(state));
        id
    }

    pub fn remove(&mut self, id: PodId) {
        if let Some(pod) = self.states.remove(&id) {
            self.ids.remove(&pod.reference.key);
            self.index_claims(id, &pod.member, false);
        }
    }

    pub fn find(&self, key: &Key) -> Option<PodId> {
        self.ids.get(key).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &PodState> {
        self.states.values().map(|pod| &**pod)
    }

    /// In no order.
    pub fn entries(&self) -> impl Iterator<Item = (PodId, &PodState)> {
        self.states.iter().map(|(id, pod)| (*id, &**pod))
    }

    pub fn ids(&self) -> Vec<PodId> {
        let mut ids: Vec<_> = self.states.keys().copied().collect();
        ids.sort();
        ids
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn wanting(&self, claim: &Key) -> Vec<PodId> {
        let range = (claim.clone(), PodId::FIRST)..=(claim.clone(), PodId::LAST);
        self.by_claim.range(range).map(|(_, pod)| *pod).collect()
    }

    pub fn wanting_claims(&self) -> Vec<PodId> {
        self.by_claim.iter().map(|(_, pod)| *pod).collect()
    }

    pub fn index_claims(&mut self, id: PodId, member: &Member, wanted: bool) {
        for (claim, _) in member.mounts.iter().flat_map(|mounts| mounts.claims()) {
            match wanted {
                true => self.by_claim.insert((claim, id)),
                false => self.by_claim.remove(&(claim, id)),
            };
        }
    }
}
