//! Nodes that do not exist yet. They are in the model only while purchases are being worked out.

use super::{Cluster, NodeId};
use crate::object::{DeviceSlice, Name, Node};

pub struct FutureNode {
    pub node: Node,
    pub slices: Vec<DeviceSlice>,
}

impl Cluster {
    pub fn add_future(&mut self, FutureNode { node, slices }: FutureNode) -> NodeId {
        for slice in slices {
            self.devices.inventory.set_slice(&slice.name.clone(), Some(slice));
        }
        let name = node.name.clone();
        self.apply_node(node);
        self.nodes.entry(&name)
    }

    /// The one that was added last. Holds stay on it, as on a node that is gone.
    pub fn remove_future(&mut self, name: &Name) {
        let inventory = &mut self.devices.inventory;
        for slice in inventory.slices_of(name).map(|it| it.name.clone()).collect::<Vec<_>>() {
            inventory.set_slice(&slice, None);
        }
        self.nodes.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Identity, Occupant, Population, Presence, Selection, Trial};
    use crate::object::{PODS, Shape};
    use crate::placement::{Packing, Placer};

    #[test]
    fn tallies_and_rankings_that_follow_future_nodes_agree_with_a_count() {
        let (mut cluster, mut random) = (Cluster::default(), fastrand::Rng::with_seed(1));
        let mut placer = Placer::new(Box::new(Packing));
        let node = |name: &Name, zone: u8, future| {
            let labels = [("zone", zone.to_string())].into_iter().collect();
            let allocatable = [(PODS, 1000)].into_iter().collect();
            let mut node = Node { name: name.clone(), labels, allocatable, ..Node::default() };
            node.outlook.future = future;
            node
        };
        cluster.apply_node(node(&"real".into(), 0, false));
        let identity = Identity { namespace: Name::default(), labels: Default::default() };
        let shape = Shape { requests: [(PODS, 1)].into_iter().collect(), ..Shape::default() };
        let member = cluster.catalog.member(identity, &Name::default(), shape);
        let everyone = Selection { selectors: Vec::new(), live_only: false };
        let everyone = Population::Selected(crate::intern::Interner::default().intern(everyone));
        let zone = cluster.catalog.topology("zone".into());
        let (mut future, mut pods) = (Vec::<Name>::new(), Vec::new());
        for _ in 0..5000 {
            let name = Name::from(random.u8(..6).to_string());
            match random.u8(..6) {
                0 if !future.contains(&name) => {
                    let node = node(&name, random.u8(..4), true);
                    cluster.add_future(FutureNode { node, slices: Vec::new() });
                    future.push(name);
                }
                1 => future.pop().iter().for_each(|name| cluster.remove_future(name)),
                2 if pods.len() < 20 => {
                    let node =
                        cluster.nodes.entry(&if random.bool() { name } else { "real".into() });
                    pods.push(cluster.add(Occupant::new(node, member.clone(), Presence::Live)));
                }
                3 if !pods.is_empty() => {
                    cluster.remove(pods.swap_remove(random.usize(..pods.len())));
                }
                4 => {
                    let mut trial = Trial::new(&mut cluster);
                    let id = trial.tally(everyone.clone(), &zone);
                    let (tally, nodes) = (&trial.neighbours[id], &trial.nodes);
                    let zones = crate::model::Domains::new(&zone, nodes).divide(nodes.by_name());
                    let load = |id: &NodeId| nodes[*id].occupants.len() as u32;
                    let counts =
                        Vec::from_iter(zones.iter().map(|it| it.iter().map(load).sum::<u32>()));
                    assert_eq!(tally.domains.divide(nodes.by_name()), zones);
                    assert_eq!(
                        (&tally.counts, Some(&tally.fewest)),
                        (&counts, counts.iter().min())
                    );
                    let room = nodes.by_name().iter().map(|id| nodes[*id].copies(&member.demand));
                    assert_eq!(
                        placer.copies(&trial, &member.demand, None),
                        room.map(u64::from).sum()
                    );
                }
                _ => {}
            }
        }
    }
}
