//! Turns picks into allocations, as upstream spells them.

use super::candidates::{Listing, View};
use super::search::Pick;
use crate::object::{
    Allocation, ClaimSpec, Device, DeviceConfig, DeviceId, Grant, Name, NodeSelector, NodeTerm,
    Reach,
};

impl View<'_> {
    /// `listings` has the chosen alternative of each request.
    pub fn allocations(&self, listings: &[&Listing], mut picks: Vec<Pick>) -> Vec<Allocation> {
        picks.sort_by_key(|pick| (pick.want, pick.candidate.device));
        let allocation = |(claim, spec): (usize, &std::sync::Arc<ClaimSpec>)| {
            let picks = || picks.iter().filter(|pick| listings[pick.want].want.claim == claim);
            let chosen: Vec<_> =
                listings.iter().copied().filter(|l| l.want.claim == claim).collect();
            Allocation {
                grants: picks().map(|pick| self.grant(listings[pick.want], pick)).collect(),
                nodes: self.nodes(picks().map(|pick| self.device(pick.candidate.device))),
                configs: configs(spec, &chosen),
                since: None,
            }
        };
        self.claims.iter().enumerate().map(allocation).collect()
    }

    fn grant(&self, listing: &Listing, Pick { candidate, .. }: &Pick) -> Grant {
        let device = self.device(candidate.device);
        let names = device.description.capacities.iter().map(|capacity| capacity.name.clone());
        let pool = self.pool(candidate.device).id.clone();
        Grant {
            request: listing.alternative.name.clone(),
            device: DeviceId { pool, name: device.name.clone() },
            admin: listing.alternative.admin,
            share: candidate.take.as_ref().map(|amounts| names.zip(amounts.clone()).collect()),
            tolerations: listing.alternative.tolerations.clone(),
            handling: device.handling.clone(),
        }
    }

    /// The nodes that reach all of the devices.
    fn nodes<'d>(&self, devices: impl Iterator<Item = &'d Device>) -> NodeSelector {
        let mut merged = NodeTerm::default();
        for device in devices {
            let bound = device.handling.as_ref().is_some_and(|handling| handling.binds_to_node);
            if bound || matches!(device.reach, Reach::Node(_)) {
                return NodeSelector::only(self.node.name.clone());
            }
            if let Reach::Matching(term) = &device.reach {
                add_missing(&mut merged.labels.0, &term.labels.0);
                add_missing(&mut merged.name, &term.name);
            }
        }
        match merged == NodeTerm::default() {
            true => NodeSelector::Everywhere,
            false => NodeSelector::AnyOf(vec![merged]),
        }
    }
}

fn add_missing<T: Clone + PartialEq>(known: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !known.contains(item) {
            known.push(item.clone());
        }
    }
}

/// Each used class's configurations once, then those of the claim that name a chosen alternative.
fn configs(spec: &ClaimSpec, chosen: &[&Listing]) -> Vec<DeviceConfig> {
    let mut configs = Vec::new();
    for (index, listing) in chosen.iter().enumerate() {
        let same_class = |other: &&&Listing| other.class.name == listing.class.name;
        if chosen[..index].iter().any(|other| same_class(&other)) {
            continue;
        }
        for opaque in listing.class.configs.iter().cloned() {
            let users = chosen.iter().filter(same_class);
            let requests: Vec<Name> = users.map(|user| user.alternative.name.clone()).collect();
            configs.push(DeviceConfig { from_class: true, requests, opaque });
        }
    }
    let covered = |config: &DeviceConfig| {
        chosen.iter().filter(|listing| listing.alternative.is_among(&config.requests)).count()
    };
    let applies = |config: &&DeviceConfig| config.requests.is_empty() || covered(config) > 0;
    configs.extend(spec.configs.iter().filter(applies).cloned());
    for config in &mut configs {
        if covered(config) == chosen.len() {
            config.requests.clear();
        }
    }
    configs
}
