//! What the inventory can tell about devices, allocations and pools.

use smallvec::SmallVec;

use super::WHOLE;
use super::inventory::Inventory;
use super::pool::{Charge, Pool, PoolState};
use crate::DeviceProblem;
use crate::object::{
    Allocation, Attribute, Device, DeviceId, DeviceTaint, Effect, Expression, Grant, Name, Node,
    NodeCharge, NodeCharges, PoolId, Reach, Scalar,
};

/// Device counts. A shared device can be both allocated and free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolSummary {
    pub pool: PoolId,
    pub state: PoolState,
    pub total: usize,
    pub allocated: usize,
    /// Those that a request without tolerations could get.
    pub free: usize,
    pub tainted: usize,
    pub quarantined: usize,
}

impl Inventory {
    pub fn device(&self, id: &DeviceId) -> Option<&Device> {
        self.locate(id).map(|(pool, unit)| pool.device(unit))
    }

    /// Its own and the rules'.
    pub fn taints(&self, id: &DeviceId) -> &[DeviceTaint] {
        self.locate(id).map_or(&[], |(pool, unit)| &pool.units[unit].taints)
    }

    /// Whether the device is allocated twice, or beyond its capacity or counters.
    pub fn is_overdrawn(&self, id: &DeviceId) -> bool {
        self.locate(id).is_some_and(|(pool, unit)| pool.is_overdrawn(unit))
    }

    /// Whether a device is reached by selector, so that several nodes compete for it.
    pub fn roams(&self, allocation: &Allocation) -> bool {
        let mut devices = allocation.grants.iter().filter_map(|grant| self.device(&grant.device));
        devices.any(|device| !matches!(device.reach, Reach::Node(_)))
    }

    /// Whether the node reaches any such device, free or not.
    pub fn has_match(&self, node: &Node, class: &str, selectors: &[Expression]) -> bool {
        let Some(class) = self.class(class) else { return false };
        self.pools_on(node).into_iter().any(|pool| {
            pool.units_on(node).any(|unit| {
                let passes = |each| self.verdicts.passes(each, pool.units[unit].description);
                passes(&class.selectors) && passes(selectors)
            })
        })
    }

    /// Why no further pod should start on a device that is allocated already. One that is not
    /// published just now raises none: drivers move devices between slices as they attach them.
    pub fn objection(&self, grant: &Grant) -> Option<DeviceProblem> {
        let (pool, index) = self.locate(&grant.device)?;
        let unit = &pool.units[index];
        match unit.untolerated(&grant.tolerations).find(|taint| taint.effect == Effect::NoExecute) {
            Some(taint) => Some(DeviceProblem::Tainted(taint.key.clone())),
            None if grant.admin => None,
            None if unit.quarantined => Some(DeviceProblem::Unhealthy),
            None => pool.is_overdrawn(index).then_some(DeviceProblem::Overlap),
        }
    }

    pub fn node_charges(&self, allocation: &Allocation) -> NodeCharges {
        let mut charges = NodeCharges::default();
        for (grant, device, charge) in self.declared_charges(allocation) {
            let total = charges.0.entry(charge.resource.clone()).or_default();
            total.per_pod += charge.per_pod;
            total.per_container += charge.per_container;
            let Some(mapping) = &charge.mapping else { continue };
            let base = mapping.capacity.as_ref().map_or(Some(1000), |name| {
                let description = &device.description;
                let capacity = &description.capacities[description.capacity_index(name)?];
                let mut share = grant.share.iter().flat_map(|share| share.iter());
                Some(share.find(|(name, _)| *name == capacity.name).map_or(capacity.total, |s| s.1))
            });
            total.mapped += base.unwrap_or(0).saturating_mul(mapping.multiplier) / 1000;
        }
        charges
    }

    /// A claim on devices that are a node's CPU or memory serves one pod only.
    pub fn is_unshareable(&self, allocation: &Allocation) -> bool {
        self.declared_charges(allocation).any(|(_, _, charge)| charge.mapping.is_some())
    }

    fn declared_charges<'a>(
        &'a self,
        allocation: &'a Allocation,
    ) -> impl Iterator<Item = (&'a Grant, &'a Device, &'a NodeCharge)> {
        let grants = allocation.grants.iter().filter(|grant| !grant.admin);
        grants.filter_map(|grant| Some((grant, self.device(&grant.device)?))).flat_map(
            |(grant, device)| {
                let charges = device.handling.iter().flat_map(|handling| &handling.node_charges);
                charges.map(move |charge| (grant, device, charge))
            },
        )
    }

    /// A granted GPU's model, and the thousandths of it. The model is the driver's name if the
    /// device does not say.
    pub fn gpu_size(&self, grant: &Grant) -> Option<(Name, u32)> {
        let (pool, _) = self
            .locate(&grant.device)
            .filter(|(pool, _)| !grant.admin && is_gpu_driver(&pool.id.driver))?;
        let charge =
            Charge { device: grant.device.name.clone(), share: grant.share.clone(), held: false };
        let (unit, take) = pool.take(&charge)?;
        let description = &pool.device(unit).description;
        let model =
            match ["productName", "model"].iter().find_map(|name| description.attribute(name)) {
                Some(Attribute::One(Scalar::String(model))) => model,
                _ => &pool.id.driver,
            };
        Some((model.clone(), pool.size(unit, &take)))
    }

    /// The free thousandths of each physical GPU that belongs to this node alone. A counter set
    /// is one GPU, and has no room once none of its partitions can be had.
    pub fn gpu_room(&self, node: &Node) -> SmallVec<u16, 8> {
        let mut rooms = SmallVec::new();
        let pools = self.local.get(&node.name).into_iter().flatten().map(|slot| &self.pools[*slot]);
        for pool in pools.filter(|p| p.state == PoolState::Ready && is_gpu_driver(&p.id.driver)) {
            // Per counter set: what its devices leave, and whether any of it can be had.
            let mut sets: SmallVec<Option<(u32, bool)>, 8> =
                std::iter::repeat_n(None, pool.sets.len()).collect();
            for index in pool.units_on(node) {
                let unit = &pool.units[index];
                let room = pool.tally.room(pool, index);
                let usable = room > 0 && unit.taints.is_empty() && !unit.quarantined;
                if unit.sets.is_empty() {
                    rooms.push(if usable { room as u16 } else { 0 });
                }
                for (set, _) in &unit.sets {
                    let (left, open) = sets[*set].get_or_insert((WHOLE, false));
                    *open |= usable;
                    if pool.tally.is_used(index) {
                        let size = unit.size / unit.sets.len() as u32;
                        *left = left.saturating_sub(size * (WHOLE - room) / WHOLE);
                    }
                }
            }
            let sets = sets.into_iter().flatten();
            rooms.extend(sets.map(|(left, open)| if open { left as u16 } else { 0 }));
        }
        rooms
    }

    /// The physical GPUs of a pool. A counter set is one.
    pub fn gpus_in(&self, pool: &PoolId) -> usize {
        let slot = self.pool_slots.get(pool).filter(|_| is_gpu_driver(&pool.driver));
        slot.map(|slot| &self.pools[*slot]).map_or(0, |pool| {
            pool.sets.len() + pool.units.iter().filter(|unit| unit.sets.is_empty()).count()
        })
    }

    /// Sorted by pool.
    pub fn summaries(&self) -> Vec<PoolSummary> {
        let pools = self.pools.iter().map(|(_, pool)| pool).filter(|pool| !pool.slices.is_empty());
        let mut summaries: Vec<_> = pools.map(summarise).collect();
        summaries.sort_by(|a, b| a.pool.cmp(&b.pool));
        summaries
    }
}

/// Whether a driver's devices are accelerators, which placement packs and protects.
pub(super) fn is_gpu_driver(driver: &str) -> bool {
    driver.split(['.', '-']).any(|word| matches!(word, "gpu" | "tpu" | "neuron" | "gaudi"))
}

fn summarise(pool: &Pool) -> PoolSummary {
    let count = |test: &dyn Fn(usize) -> bool| (0..pool.units.len()).filter(|u| test(*u)).count();
    let tainted = |unit: usize| !pool.units[unit].taints.is_empty();
    let quarantined = |unit: usize| pool.units[unit].quarantined;
    let ready = pool.state == PoolState::Ready;
    PoolSummary {
        pool: pool.id.clone(),
        state: pool.state.clone(),
        total: pool.units.len(),
        allocated: count(&|unit| pool.tally.is_used(unit)),
        free: count(&|u| ready && pool.tally.room(pool, u) > 0 && !tainted(u) && !quarantined(u)),
        tainted: count(&tainted),
        quarantined: count(&quarantined),
    }
}
