//! Nodes, their copies and their failures.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::keys::HOSTNAME;
use windlass_core::Time;
use windlass_core::object::{Key, Name, Node};

use super::{Cue, MOST_NODES, Writer, numbered, rules};
use crate::Error;
use crate::scenario::NodeRule;

/// Each node of the manifests, with the nodes that stand for it: itself, its copies or both.
pub type Lineage = BTreeMap<Name, Vec<Name>>;

impl Writer<'_> {
    /// The `occupied` nodes have pods among the manifests.
    pub(super) fn write_nodes(
        &mut self,
        nodes: Vec<(Time, Node)>,
        occupied: &BTreeSet<Name>,
    ) -> Result<Lineage, Error> {
        let given: Vec<_> = nodes.iter().map(|(_, node)| Key::global(node.name.clone())).collect();
        self.check_names("Node", self.spec.nodes.iter().map(|rule| &rule.name), &given)?;
        let (mut names, mut lineage) = (BTreeSet::new(), Lineage::new());
        for ((time, node), key) in nodes.into_iter().zip(&given) {
            let matching = self.spec.nodes.iter().filter(|rule| rules::names(&rule.name, key));
            let rule = matching.fold(NodeRule::default(), NodeRule::overridden_by);
            if rule.hourly_price.is_some_and(|price| !(0.0..1e12).contains(&price)) {
                return Err(
                    self.mistake(format!("the hourlyPrice of {key} must be a number from 0 up"))
                );
            }
            if rule.domains.is_some() && rule.copies.is_none() {
                return Err(self.mistake(format!("the domains of {key} need `copies`")));
            }
            if names.len() + rule.copies.unwrap_or(1) as usize > MOST_NODES {
                return Err(Error::TooLarge { what: "nodes", most: MOST_NODES });
            }
            let has_pods = occupied.contains(&node.name);
            let original = (has_pods || rule.copies.is_none()).then(|| node.clone());
            let time = if has_pods { self.script.start } else { time };
            let copies = (0..rule.copies.unwrap_or(0)).map(|index| copy(&node, &rule, index));
            let heirs = lineage.entry(key.name.clone()).or_default();
            for node in original.into_iter().chain(copies) {
                heirs.push(node.name.clone());
                if !names.insert(node.name.clone()) {
                    return Err(Error::SameName { kind: "nodes", name: node.name.to_string() });
                }
                self.cue(
                    time,
                    Cue::Node { node: Box::new(node), hourly_price: rule.hourly_price },
                )?;
            }
        }
        Ok(lineage)
    }
}

fn copy(node: &Node, rule: &NodeRule, index: u32) -> Node {
    let count = rule.copies.unwrap_or(1);
    let name = numbered(&node.name, index, count);
    let mut labels: BTreeMap<_, _> = node.labels.iter().cloned().collect();
    labels.insert(HOSTNAME.into(), name.clone());
    for (label, size) in rule.domains.iter().flatten() {
        labels.insert(
            label.as_str().into(),
            numbered(&node.name, index / *size, count.div_ceil(size.get())),
        );
    }
    let mut copy = Node { name, labels: labels.into_iter().collect(), ..node.clone() };
    copy.machine.provider_id = Name::default();
    copy
}
