//! Nodes, their copies and their failures.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::keys::HOSTNAME;
use windlass_core::Time;
use windlass_core::object::{Key, Name, Node};

use super::{Cue, MOST_NODES, Writer, numbered, random_stream, rules};
use crate::Error;
use crate::scenario::{Failure, NodeRule};

impl Writer<'_> {
    /// Returns the names of all nodes. `occupied` ones have pods among the manifests.
    pub(super) fn write_nodes(
        &mut self,
        nodes: Vec<(Time, Node)>,
        occupied: &BTreeSet<Name>,
    ) -> Result<Vec<Key>, Error> {
        let given: Vec<_> = nodes.iter().map(|(_, node)| Key::global(node.name.clone())).collect();
        self.check_names("Node", self.spec.nodes.iter().map(|rule| &rule.name), &given)?;
        let mut names = BTreeSet::new();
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
            for node in original.into_iter().chain(copies) {
                if !names.insert(node.name.clone()) {
                    return Err(Error::SameName { kind: "nodes", name: node.name.to_string() });
                }
                self.cue(
                    time,
                    Cue::Node { node: Box::new(node), hourly_price: rule.hourly_price },
                )?;
            }
        }
        Ok(names.into_iter().map(Key::global).collect())
    }

    pub(super) fn write_failures(&mut self, nodes: &[Key]) -> Result<(), Error> {
        self.check_names("node", self.spec.failures.iter().map(|failure| &failure.nodes), nodes)?;
        for (index, Failure { nodes: pattern, at, every, outage }) in
            self.spec.failures.iter().enumerate()
        {
            let nodes: Vec<_> = nodes.iter().filter(|key| rules::names(pattern, key)).collect();
            let mut rng = random_stream(self.script.seed, &format!("failure {index}"));
            let cue = |node: &Key, rng: &mut _| Cue::Outage {
                node: node.name.clone(),
                length: outage.map(|span| span.draw(rng)),
            };
            match (at, every, self.script.end) {
                (Some(at), None, _) => {
                    for node in nodes {
                        self.cue(self.script.start + at.0, cue(node, &mut rng))?;
                    }
                }
                (None, Some(every), Some(end)) => {
                    let mut time = self.script.start + every.draw(&mut rng);
                    while time < end {
                        self.cue(time, cue(nodes[rng.usize(..nodes.len())], &mut rng))?;
                        time = time + every.draw(&mut rng);
                    }
                }
                _ => {
                    let choice = "either `at`, or `every` in a scenario with a `duration`";
                    return Err(self.mistake(format!("the failure of {pattern:?} needs {choice}")));
                }
            }
        }
        Ok(())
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
    Node { name, labels: labels.into_iter().collect(), ..node.clone() }
}
