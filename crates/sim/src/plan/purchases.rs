//! Providers that accept every call at once. What they are asked for does not arrive in time.

use std::collections::BTreeMap;

use serde::Serialize;
use windlass_core::object::{Instance, Key, Kind, Name, Object, Stock};
use windlass_core::{Action, Event, NodeAction, Outcome, ProviderCall};

use super::Driver;
use crate::roster;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Purchase {
    pub node_group: String,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub node_group: String,
    pub node: String,
}

impl Purchase {
    pub fn of(group: &str, count: u32) -> Option<Self> {
        (count > 0).then(|| Self { node_group: group.into(), count })
    }
}

impl Release {
    pub fn new(group: &str, node: &str) -> Self {
        Self { node_group: group.into(), node: node.into() }
    }
}

#[derive(Default)]
pub struct Providers {
    stocks: BTreeMap<Name, Stock>,
    bought: BTreeMap<Name, u32>,
    pub releases: Vec<Release>,
    versions: u64,
}

impl Providers {
    pub fn of(objects: &[Object]) -> Self {
        let (mut groups, mut nodes) = (Vec::new(), Vec::new());
        for object in objects {
            match object {
                Object::NodeGroup(group) => groups.push(&**group),
                Object::Node(node) => nodes.push(node),
                _ => {}
            }
        }
        let mut stocks = vec![Stock::default(); groups.len()];
        for (node, home) in nodes.iter().zip(roster::homes(&groups, &nodes)) {
            let (id, node) = (node.name.clone(), Some(node.name.clone()));
            if let Some(home) = home {
                stocks[home].instances.push(Instance { id, node, ..Instance::default() });
            }
        }
        for (group, stock) in groups.iter().zip(&mut stocks) {
            stock.template.clone_from(&group.status.provider_template);
            let nodes = stock.instances.len() as u32;
            stock.size = nodes.saturating_add(roster::on_their_way(group, nodes));
        }
        let stocks = groups.iter().map(|group| group.name.clone()).zip(stocks).collect();
        Self { stocks, ..Self::default() }
    }

    pub fn reports(&self) -> Vec<Event> {
        self.stocks.iter().map(|(name, it)| Event::Stocked(name.clone(), Ok(it.clone()))).collect()
    }

    pub fn purchases(&self) -> Vec<Purchase> {
        self.bought.iter().filter_map(|(group, count)| Purchase::of(group, *count)).collect()
    }

    fn call(&mut self, group: Name, call: ProviderCall, echoes: &mut Vec<Event>) -> Option<()> {
        let stock = self.stocks.get_mut(&group)?;
        let bought = self.bought.entry(group.clone()).or_default();
        match call {
            ProviderCall::Grow(order) => {
                *bought += order.size.saturating_sub(stock.size);
                stock.size = stock.size.max(order.size);
            }
            ProviderCall::Cancel { size } => {
                let size = size.clamp(stock.instances.len() as u32, stock.size);
                *bought = bought.saturating_sub(stock.size - size);
                stock.size = size;
            }
            ProviderCall::Remove(ids) => {
                for Instance { id, .. } in stock.instances.extract_if(.., |it| ids.contains(&it.id))
                {
                    stock.size -= 1;
                    self.releases.push(Release::new(&group, &id));
                    echoes.push(Event::Deleted(Kind::Node, Key::global(id)));
                }
            }
        }
        echoes.push(Event::Stocked(group, Ok(stock.clone())));
        Some(())
    }
}

impl Driver {
    pub(super) fn perform_on_nodes(
        &mut self,
        action: NodeAction,
        echoes: &mut Vec<Event>,
    ) -> Option<Outcome> {
        match action {
            NodeAction::Record { group, status, .. } => {
                let Object::NodeGroup(mut group) = self.stored.get(Kind::NodeGroup, &group.key)?
                else {
                    return None;
                };
                self.providers.versions += 1;
                let version = Name::from(format!("planned-{}", self.providers.versions));
                (group.status, group.version) = (*status, version.clone());
                echoes.push(Event::Applied(Object::NodeGroup(group)));
                return Some(Outcome::Stored(version));
            }
            NodeAction::Call { group, call } => self.providers.call(group, call, echoes)?,
            NodeAction::Taint { .. } => {
                return self.stored.perform(&Action::Nodes(action), self.now, echoes);
            }
            NodeAction::Sweep { pod } => echoes.push(Event::Deleted(Kind::Pod, pod.key)),
            NodeAction::Warn { .. } => {}
        }
        Some(Outcome::Done)
    }
}
