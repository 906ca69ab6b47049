//! What `plan` and the simulator both make of node groups, without a provider to ask.

use std::collections::HashMap;

use windlass_core::object::{Node, NodeGroup};

pub const NODE_GROUP_LABEL: &str = "windlass.dev/node-group";

/// For each node, the place of its group: the one whose status lists it, else the one that its
/// label names, else the first whose selector matches. A group that has no node in these ways, and
/// no selector, takes the nodes that have all of its template's labels.
pub fn homes(groups: &[&NodeGroup], nodes: &[&Node]) -> Vec<Option<usize>> {
    let declared = |node: &&Node| match node.labels.get(NODE_GROUP_LABEL) {
        Some(name) => groups.iter().position(|group| group.name == *name),
        None => groups.iter().position(|group| {
            group.terms.selector.as_ref().is_some_and(|it| it.matches(&node.labels))
        }),
    };
    let lists = groups.iter().map(|group| &group.status.nodes).enumerate();
    let listed: HashMap<_, _> =
        lists.flat_map(|(place, names)| names.iter().map(move |name| (name, place))).collect();
    let home = |node: &&Node| listed.get(&node.name).copied().or_else(|| declared(node));
    let mut homes: Vec<_> = nodes.iter().map(home).collect();
    let mut by_template: Vec<_> = groups.iter().enumerate().collect();
    by_template.retain(|(place, group)| {
        group.terms.selector.is_none()
            && group.terms.template.labels.iter().next().is_some()
            && !homes.contains(&Some(*place))
    });
    for (node, home) in nodes.iter().zip(&mut homes) {
        let looks_alike = |group: &NodeGroup| {
            let mut labels = group.terms.template.labels.iter();
            labels.all(|(key, value)| node.labels.get(key) == Some(value))
        };
        if home.is_none() && node.labels.get(NODE_GROUP_LABEL).is_none() {
            *home = by_template.iter().find(|it| looks_alike(it.1)).map(|(place, _)| *place);
        }
    }
    homes
}

/// How many machines its stored status says are coming, beyond the nodes that it has.
pub fn on_their_way(group: &NodeGroup, nodes: u32) -> u32 {
    let status = &group.status;
    let ordered = status.orders.last().map_or(0, |order| order.size);
    let counted = status.ready.saturating_add(status.booting).saturating_add(status.leaving);
    let booting = counted.saturating_sub(nodes).min(status.booting);
    booting.max(ordered.saturating_sub(nodes))
}
