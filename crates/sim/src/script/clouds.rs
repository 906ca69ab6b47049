//! The provider behind each NodeGroup: its machines, its stock and its reclaims.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use windlass_api::translate::is_startup_taint;
use windlass_core::devices::Inventory;
use windlass_core::object::{
    CapacityType, DeviceSlice, Key, LEAVING_TAINT, Name, Node, NodeGroup, NodeTemplate, Object,
    Reach,
};

use super::failures::Schedule;
use super::{Cue, Writer, rules};
use crate::ledger::MilliGpus;
use crate::scenario::{AfterReclaim, Level, NodeGroupRule, RandomSpan, Reclaim, Span};
use crate::{Error, roster, trace};

const STARTUP: RandomSpan = RandomSpan::Fixed(Span::from_secs(300));
const DEVICES_AFTER: RandomSpan = RandomSpan::Fixed(Span::from_secs(60));
const NOTICE: Duration = Duration::from_secs(30);

pub type SupplierId = usize;

#[derive(Default)]
pub struct Clouds {
    pub suppliers: Vec<Supplier>,
    /// Every node of the manifests, if there is any group.
    pub homes: FxHashMap<Name, Option<SupplierId>>,
}

/// The provider's side of one group.
pub struct Supplier {
    pub group: NodeGroup,
    pub capacity: CapacityType,
    /// What its machines are really like. Without resources, it can make none.
    pub mould: NodeTemplate,
    /// Those in the mould's slices.
    pub claimable_gpus: MilliGpus,
    /// Machines that were ordered before the run began.
    pub on_their_way: u32,
    pub startup: RandomSpan,
    pub devices_after: RandomSpan,
    pub faults_after: Option<Duration>,
    pub atomic: bool,
    pub never_join: f64,
    pub notice: Duration,
    pub lifetime: Option<Duration>,
    pub after_reclaim: AfterReclaim,
}

/// Each with a number of machines.
#[derive(Clone, Copy)]
pub enum Market {
    Stock(u32),
    Quota(u32),
    Reclaim(u32),
}

impl Writer<'_> {
    /// After the nodes and their slices.
    pub(super) fn write_clouds(&mut self) -> Result<(), Error> {
        if !(0.0..=1.0).contains(&self.spec.cluster_autoscaler.utilization_threshold) {
            return Err(self.mistake("utilizationThreshold must be between 0 and 1"));
        }
        let (mut groups, mut nodes, mut slices) = (Vec::new(), Vec::new(), Vec::new());
        for (_, cue) in &self.script.cues {
            match cue {
                Cue::Node { node, .. } => nodes.push(&**node),
                Cue::Slice(slice) => slices.push(&**slice),
                Cue::Object(object) => {
                    if let Object::NodeGroup(group) = &**object {
                        groups.push(&**group);
                    }
                }
                _ => {}
            }
        }
        let keys: Vec<_> = groups.iter().map(|group| Key::global(group.name.clone())).collect();
        self.check_names("NodeGroup", self.spec.node_groups.iter().map(|rule| &rule.name), &keys)?;
        if groups.is_empty() {
            return Ok(());
        }
        let rule_for = |key| {
            let matching = self.spec.node_groups.iter().filter(|it| rules::names(&it.name, key));
            matching.fold(NodeGroupRule::default(), NodeGroupRule::overridden_by)
        };
        let rules: Vec<_> = keys.iter().map(rule_for).collect();
        let homes = roster::homes(&groups, &nodes);
        let supplier = |id: SupplierId| {
            let own = nodes.iter().zip(&homes).filter(|(_, home)| **home == Some(id));
            let own: Vec<_> = own.map(|(node, _)| *node).collect();
            Supplier::new(groups[id], &rules[id], &own, &slices)
        };
        self.script.clouds = Clouds {
            suppliers: (0..groups.len()).map(supplier).collect(),
            homes: nodes.iter().map(|node| node.name.clone()).zip(homes).collect(),
        };
        rules.iter().enumerate().try_for_each(|(id, rule)| self.write_market(id, &keys[id], rule))
    }

    fn write_market(
        &mut self,
        supplier: SupplierId,
        key: &Key,
        rule: &NodeGroupRule,
    ) -> Result<(), Error> {
        if rule.never_join.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            return Err(self.mistake(format!("the neverJoin of {key} must be between 0 and 1")));
        }
        let levels = |levels: &Option<Vec<Level>>| -> Vec<_> {
            let level = |it: &Level| (it.at.map_or(Duration::ZERO, |at| at.0), it.machines);
            levels.iter().flatten().map(level).collect()
        };
        let stock = match (&rule.stock, &rule.stock_trace) {
            (_, None) => levels(&rule.stock),
            (None, Some(file)) => {
                let rows = self.read_trace(file, trace::stock)?.into_iter();
                let mut rows: Vec<_> = rows.map(|(time, count)| (time, count as u32)).collect();
                rows.dedup_by_key(|(_, count)| *count);
                rows
            }
            _ => {
                let choice = "`stock` or a `stockTrace`, not both";
                return Err(self.mistake(format!("{key} can have {choice}")));
            }
        };
        let stock = stock.into_iter().map(|(at, count)| (at, Market::Stock(count)));
        let quota = levels(&rule.quota).into_iter().map(|(at, count)| (at, Market::Quota(count)));
        for (at, change) in stock.chain(quota) {
            if !self.is_over_at(self.script.start + at) {
                self.cue(self.script.start + at, Cue::Market { supplier, change })?;
            }
        }
        for (index, &Reclaim { at, every, machines }) in rule.reclaims.iter().flatten().enumerate()
        {
            let schedule = Schedule { pattern: &key.name, at, every, length: None };
            let change = Market::Reclaim(machines.unwrap_or(1));
            self.write_schedule(&format!("reclaim {index} of {key}"), schedule, &[()], |(), _| {
                Cue::Market { supplier, change }
            })?;
        }
        Ok(())
    }
}

impl Supplier {
    fn new(
        group: &NodeGroup,
        rule: &NodeGroupRule,
        nodes: &[&Node],
        slices: &[&DeviceSlice],
    ) -> Self {
        let terms = &group.terms;
        let mould = mould(group, nodes.first().copied(), slices);
        let capacity = terms.capacity.unwrap_or(CapacityType::of(&mould.labels));
        let usual_sequel = match capacity {
            CapacityType::Preemptible => AfterReclaim::Recreate,
            _ => AfterReclaim::Shrink,
        };
        Self {
            group: group.clone(),
            capacity,
            claimable_gpus: gpus_in(slices_for(&mould, &group.name)),
            mould,
            on_their_way: roster::on_their_way(group, nodes.len() as u32),
            startup: rule.startup.unwrap_or(STARTUP),
            devices_after: rule.devices_after.unwrap_or(DEVICES_AFTER),
            faults_after: rule.faults_after.map(|span| span.0),
            atomic: rule.atomic.unwrap_or(true),
            never_join: rule.never_join.unwrap_or(0.0),
            notice: rule.notice.map(|span| span.0).or(terms.notice).unwrap_or(NOTICE),
            lifetime: terms.lifetime.or(capacity.lifetime()),
            after_reclaim: rule.after_reclaim.unwrap_or(usual_sequel),
        }
    }
}

/// What the group's template leaves out is as on one of its nodes, or as its status has learned.
fn mould(group: &NodeGroup, node: Option<&Node>, slices: &[&DeviceSlice]) -> NodeTemplate {
    let of_node = |node: &Node| {
        let local = Some(Reach::Node(node.name.clone()));
        let lasting = node.taints.iter().filter(|taint| {
            !is_startup_taint(&taint.key)
                && !["node.kubernetes.io/", LEAVING_TAINT]
                    .iter()
                    .any(|it| taint.key.starts_with(it))
        });
        NodeTemplate {
            labels: node.labels.clone(),
            taints: lasting.cloned().collect(),
            allocatable: node.allocatable.clone(),
            slices: slices.iter().filter(|it| it.reach == local).map(|it| (*it).clone()).collect(),
        }
    };
    let seen = node.map(of_node).or(group.status.template.clone()).unwrap_or_default();
    fn either<T: Clone + Default + PartialEq>(given: &T, seen: T) -> T {
        if *given == T::default() { seen } else { given.clone() }
    }
    let given = &group.terms.template;
    NodeTemplate {
        labels: either(&given.labels, seen.labels),
        taints: either(&given.taints, seen.taints),
        allocatable: either(&given.allocatable, seen.allocatable),
        slices: either(&given.slices, seen.slices),
    }
}

/// The node has one pool for each driver.
pub fn slices_for(mould: &NodeTemplate, node: &Name) -> Vec<DeviceSlice> {
    let slice = |(index, original): (usize, &DeviceSlice)| {
        let siblings = mould.slices.iter().filter(|it| it.pool.driver == original.pool.driver);
        let mut slice = original.clone();
        (slice.name, slice.pool.name) = (format!("{node}-{index}").into(), node.clone());
        (slice.generation, slice.slice_count) = (1, siblings.count() as i64);
        super::devices::confine(&mut slice, node);
        slice
    };
    mould.slices.iter().enumerate().map(slice).collect()
}

fn gpus_in(slices: Vec<DeviceSlice>) -> MilliGpus {
    let pools: BTreeSet<_> = slices.iter().map(|slice| slice.pool.clone()).collect();
    let mut inventory = Inventory::default();
    for slice in slices {
        inventory.set_slice(&slice.name.clone(), Some(slice));
    }
    pools.iter().map(|pool| inventory.gpus_in(pool) as MilliGpus * 1000).sum()
}
