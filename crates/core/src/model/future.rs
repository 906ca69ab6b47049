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

    /// Holds stay on it, as on a node that is gone.
    pub fn remove_future(&mut self, name: &Name) {
        let inventory = &mut self.devices.inventory;
        for slice in inventory.slices_of(name).map(|it| it.name.clone()).collect::<Vec<_>>() {
            inventory.set_slice(&slice, None);
        }
        self.nodes.remove(name);
    }
}
