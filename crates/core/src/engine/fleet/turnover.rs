//! How many of each group's nodes are vacant or leaving, and how many more may be disturbed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::engine::Engine;
use crate::nodes::GroupState;
use crate::object::Name;

const DISRUPTION_PERCENT: u32 = 10;
/// About as many nodes as can be emptied one after another while their replacements boot.
const WAITING_PER_MOVING: usize = 8;

#[derive(Clone, Copy)]
enum Stage {
    /// It is empty, or ends whatever we do.
    Going,
    /// It only waits for a cheaper replacement to boot, and disturbs nobody yet.
    Waiting,
    Moving,
}

/// The leaving nodes whose machines are not being deleted yet. Good for one round.
#[derive(Default)]
pub struct Turnover {
    by_node: FxHashMap<Name, (Name, Stage)>,
    /// Indexed by stage.
    by_group: FxHashMap<Name, [u32; 3]>,
}

impl Turnover {
    fn of(&self, group: &GroupState) -> [u32; 3] {
        self.by_group.get(&group.object.name).copied().unwrap_or_default()
    }

    /// Its size once the nodes that are leaving have gone.
    pub fn staying(&self, group: &GroupState) -> u32 {
        group.size().saturating_sub(self.of(group).iter().sum())
    }
}

impl Engine {
    pub(super) fn count_turnover(&mut self) {
        self.fleet.turnover = Turnover::default();
        for node in self.fleet.departures.keys().cloned().collect::<Vec<_>>() {
            self.recount_departure(&node);
        }
    }

    pub(super) fn recount_departure(&mut self, node: &Name) {
        let (new, turnover) = (self.stage_of(node), &mut self.fleet.turnover);
        if let Some((group, stage)) = turnover.by_node.remove(node) {
            turnover.by_group.entry(group).or_default()[stage as usize] -= 1;
        }
        if let Some((group, stage)) = new {
            turnover.by_group.entry(group.clone()).or_default()[stage as usize] += 1;
            turnover.by_node.insert(node.clone(), (group, stage));
        }
    }

    fn stage_of(&self, node: &Name) -> Option<(Name, Stage)> {
        let (leaving, asset) =
            (self.fleet.departures.get(node)?, self.fleet.roll.assets.get(node)?);
        self.fleet.groups[&asset.group].state_of(asset.instance.as_ref()?)?;
        let cargo = self.cargo(asset.node);
        let stage = match leaving.awaits_turn {
            _ if leaving.deadline.is_some() || (cargo.pods.is_empty() && !cargo.is_emptying) => {
                Stage::Going
            }
            true => Stage::Waiting,
            false => Stage::Moving,
        };
        Some((asset.group.clone(), stage))
    }

    /// Of each group: the nodes, ready or on their way, that nothing uses or is waiting for.
    pub(super) fn vacancies(&self) -> BTreeMap<Name, u32> {
        let (nodes, inventory) = (&self.cluster.nodes, &self.cluster.devices.inventory);
        let coming = self.fleet.groups.iter().map(|(name, group)| {
            let berths = group.berths.iter().filter(|berth| !nodes.is_occupied(&berth.name));
            (name.clone(), berths.count() as u32)
        });
        let mut vacancies: BTreeMap<Name, u32> = coming.collect();
        for asset in self.fleet.roll.assets.values().filter(|asset| !asset.is_dud) {
            let node = &nodes[asset.node];
            if node.occupants.iter().all(|occupant| self.is_daemon(*occupant))
                && !node.is_closed()
                && node.spec.as_ref().is_some_and(|it| it.is_sound(inventory) && !it.cordoned)
            {
                *vacancies.entry(asset.group.clone()).or_default() += 1;
            }
        }
        vacancies
    }

    /// How many of the group's nodes may have their pods moved at once.
    pub(super) fn disruption_budget(&self, group: &GroupState) -> usize {
        let stated =
            self.fleet.policies.values().filter_map(|policy| policy.disruption_percent).min();
        (group.size() as usize * stated.unwrap_or(DISRUPTION_PERCENT) as usize).div_ceil(100)
    }

    /// Whether pods may be moved off one more node, and whether one more may wait.
    pub(super) fn disruption_room(&self, group: &GroupState) -> (bool, bool) {
        let [_, waiting, moving] = self.fleet.turnover.of(group).map(|nodes| nodes as usize);
        let budget = self.disruption_budget(group);
        (moving < budget, waiting < budget * WAITING_PER_MOVING)
    }
}
