//! The cluster's topology levels, found from its nodes' labels.

use std::collections::BTreeSet;

use super::Engine;
use super::roles::Need;
use crate::intern::Interned;
use crate::model::{Topology, Trial};
use crate::object::{Name, is_topology_level};
use crate::placement::Confinement;

/// With its number of domains.
pub type Level = (usize, Interned<Topology>);

#[derive(Default)]
pub struct Levels {
    revision: u64,
    /// They were found while purchases were worked out, and hold only until that is over.
    with_future: bool,
    /// Narrowest first.
    known: Vec<Level>,
}

impl Engine {
    pub(super) fn levels(&mut self) -> &[Level] {
        let (nodes, levels) = (&self.cluster.nodes, &mut self.levels);
        if levels.revision != nodes.revision || (levels.with_future && nodes.future().is_empty()) {
            (levels.revision, levels.with_future) = (nodes.revision, !nodes.future().is_empty());
            let labels = self.cluster.nodes.specs().flat_map(|(_, node)| node.labels.iter());
            let keys: BTreeSet<&Name> = labels.map(|(key, _)| key).collect();
            let keys = keys.into_iter().filter(|key| is_topology_level(key));
            let keys: Vec<Name> = keys.cloned().collect();
            self.levels.known = keys.into_iter().map(|key| self.level(key)).collect();
            self.levels.known.sort_by_key(|(domains, _)| std::cmp::Reverse(*domains));
        }
        &self.levels.known
    }

    pub(super) fn level(&mut self, key: Name) -> Level {
        let topology = self.cluster.catalog.topology(key);
        (Trial::new(&mut self.cluster).domains(&topology).count(), topology)
    }

    /// The level whose used domains fill first. Zones are left alone: they are there to fail apart.
    pub(super) fn racks(&mut self) -> Option<Interned<Topology>> {
        let mut levels = self.levels().iter();
        levels.find(|(_, level)| !level.key.ends_with("zone")).map(|(_, level)| level.clone())
    }

    /// A role that names any topology takes the tightest domain that it fits in.
    pub(super) fn confinement(&mut self, need: &Need) -> Option<Confinement> {
        let preferred = need.layout.preferred_topology.as_ref();
        need.topology_key.or(preferred)?;
        let required = need.topology_key.map(|key| self.level(key.clone()));
        let mut ladder = self.levels().to_vec();
        ladder.extend(preferred.map(|key| self.level(key.clone())));
        ladder.retain(|level| required.as_ref().is_none_or(|required| level.0 > required.0));
        ladder.sort_by_key(|(domains, level)| (std::cmp::Reverse(*domains), level.id()));
        ladder.dedup();
        let seats = need.crew.running.iter().filter_map(|pod| self.pods[*pod].seat.occupant());
        let mut nodes = seats.map(|seat| self.cluster.occupants[seat].node);
        let has_key = |node: &_| {
            let spec = self.cluster.nodes[*node].spec.as_ref();
            spec.is_some_and(|spec| {
                need.topology_key.is_none_or(|key| spec.labels.get(key).is_some())
            })
        };
        Some(Confinement {
            near: nodes.find(has_key),
            required: required.map(|(_, level)| level),
            preferred: ladder.into_iter().map(|(_, level)| level).collect(),
        })
    }
}
