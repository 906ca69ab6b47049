//! A pod's shape in the form that placement uses: split by concern, each part interned.

use std::sync::Arc;

use super::{ClaimUse, Needs};
use crate::intern::Interned;
use crate::object::{HostPort, Key, Labels, Name, NodeRules, PodSelector, PodVolume, Requirement};
use crate::placement::Compute;

/// What is placed. Its pod may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub demand: Interned<Demand>,
    pub identity: Interned<Identity>,
    pub company: Option<Interned<Company>>,
    pub mounts: Option<Interned<Mounts>>,
    /// With the devices that it is allotted, so a hold for a placed member covers them.
    pub claims: Option<Arc<ClaimUse>>,
}

impl Member {
    /// For a successor, whose volumes may be new ones.
    pub fn stand_in(self) -> Self {
        Self { mounts: None, ..self }
    }
}

/// The part of a shape that can be judged by looking at one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Demand {
    /// GPUs first, so that they are named when several resources are short. Includes a pod slot.
    pub requests: Vec<(Interned<Resource>, i64)>,
    pub compute: Compute,
    pub ports: Vec<HostPort>,
    pub rules: Interned<NodeRules>,
    /// Set once its claims have been looked up, which is before each attempt.
    pub needs: Option<Needs>,
}

impl Demand {
    pub fn amount(&self, resource: &Interned<Resource>) -> i64 {
        self.requests.iter().find(|(own, _)| own == resource).map_or(0, |(_, amount)| *amount)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub name: Name,
    pub class: ResourceClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceClass {
    Gpu,
    Cpu,
    Memory,
    Other,
}

/// How selectors see a pod.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub namespace: Name,
    pub labels: Labels,
}

/// The pods that all of these selectors match.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub selectors: Vec<PodSelector>,
    /// Topology spread does not count terminating pods; affinity does.
    pub live_only: bool,
}

impl Selection {
    pub fn rules(&self) -> impl Iterator<Item = &Requirement> {
        self.selectors.iter().flat_map(|pods| &pods.labels.0)
    }

    /// Empty if it may reach into several.
    pub fn only_namespace(&self) -> Name {
        let narrow =
            |it: &&PodSelector| it.namespace_selector.is_none() && it.namespaces.len() == 1;
        self.selectors.iter().find(narrow).map_or_default(|it| it.namespaces[0].clone())
    }
}

/// Which pods a member must, or must not, be near.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Company {
    /// Upstream counts a pod only if it matches every required affinity term.
    pub affinity: Option<(Interned<Selection>, Vec<Interned<Topology>>)>,
    pub terms: Vec<Interned<Term>>,
    pub spread: Vec<SpreadRule>,
}

impl Company {
    pub fn selections(&self) -> impl Iterator<Item = &Interned<Selection>> {
        let affinity = self.affinity.iter().map(|(selection, _)| selection);
        let terms = self.terms.iter().map(|term| &term.selection);
        affinity.chain(terms).chain(self.spread.iter().map(|rule| &rule.selection))
    }
}

/// A rule that works in both directions: it also binds the pods that it selects.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub selection: Interned<Selection>,
    pub topology: Interned<Topology>,
    pub stance: Stance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stance {
    Forbid,
    Avoid(u8),
    Prefer(u8),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SpreadRule {
    pub selection: Interned<Selection>,
    pub topology: Interned<Topology>,
    pub required: bool,
    pub max_skew: u32,
    pub min_domains: u32,
}

/// Divides nodes by the value of one label. Topology spread also leaves some nodes out.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Topology {
    pub key: Name,
    pub other_keys: Vec<Name>,
    pub affinity_of: Option<Interned<NodeRules>>,
    pub tolerations_of: Option<Interned<NodeRules>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Mounts {
    pub namespace: Name,
    /// The pod's UID, if it has ephemeral claims.
    pub owner: Option<Name>,
    pub volumes: Vec<PodVolume>,
}

impl Mounts {
    /// Each claim once, and whether it is ephemeral.
    pub fn claims(&self) -> impl Iterator<Item = (Key, bool)> {
        self.volumes.iter().filter_map(|volume| match volume {
            PodVolume::Claim { name, ephemeral } => {
                Some((Key::new(self.namespace.clone(), name.clone()), *ephemeral))
            }
            PodVolume::Disk { .. } => None,
        })
    }
}
