//! Device drivers publish slices, prepare allocated devices, and have faults.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::{
    DeviceClaim, DeviceId, DeviceSlice, Grant, Key, Kind, Name, Object, PoolId, Reach, Readiness,
};

use super::claims::grants;
use super::{Timer, World};
use crate::scenario::DeviceState;

#[derive(Default)]
pub struct Drivers {
    /// As they are without faults.
    slices: BTreeMap<PoolId, BTreeMap<Name, DeviceSlice>>,
    /// Each with its end.
    faults: BTreeMap<(DeviceState, DeviceId), Time>,
    /// Claims, each with the date of its allocation. All take equally long, so they are in order.
    /// They are no timers, because endless retries must not keep a run going.
    preparing: VecDeque<(Time, Key, Option<Time>)>,
}

impl Drivers {
    pub fn next_answer(&self) -> Option<Time> {
        self.preparing.front().map(|(time, ..)| *time)
    }

    pub fn is(&self, state: DeviceState, device: &DeviceId) -> bool {
        !self.faults.is_empty() && self.faults.contains_key(&(state, device.clone()))
    }

    pub fn pools(&self) -> Vec<PoolId> {
        self.slices.keys().cloned().collect()
    }

    pub fn devices<'a>(&'a self, pool: &'a PoolId) -> impl Iterator<Item = DeviceId> {
        let slices = self.slices.get(pool).into_iter().flat_map(BTreeMap::values);
        let devices = slices.flat_map(|slice| &slice.devices);
        devices.map(|device| DeviceId { pool: pool.clone(), name: device.name.clone() })
    }

    fn present(&self, slice: &DeviceSlice) -> DeviceSlice {
        let id = |name: &Name| DeviceId { pool: slice.pool.clone(), name: name.clone() };
        let mut present = slice.clone();
        present.devices.retain(|device| !self.is(DeviceState::Absent, &id(&device.name)));
        present
    }

    fn readiness(&self, claim: &DeviceClaim) -> Readiness {
        let awaited = grants(claim).filter_map(|grant| Some((grant, grant.handling.as_ref()?)));
        let mut awaited = awaited.filter(|(_, handling)| !handling.binding_conditions.is_empty());
        let is = |state, grant: &Grant| self.is(state, &grant.device);
        let failing = awaited.clone().filter(|(grant, _)| is(DeviceState::Failing, grant));
        let mut conditions = failing.flat_map(|(_, handling)| &handling.failure_conditions);
        // A device without a failure condition cannot say that it fails.
        let silent = [DeviceState::NotReady, DeviceState::Failing, DeviceState::Absent];
        match conditions.next() {
            Some(condition) => Readiness::Failed(condition.clone()),
            None if awaited.any(|(grant, _)| silent.iter().any(|state| is(*state, grant))) => {
                Readiness::Waiting
            }
            None => Readiness::Ready,
        }
    }
}

impl World<'_> {
    pub(super) fn add_slice(&mut self, slice: DeviceSlice) {
        self.pay_for_slice(&slice);
        let pool = slice.pool.clone();
        self.drivers.slices.entry(pool.clone()).or_default().insert(slice.name.clone(), slice);
        self.publish_pool(&pool);
        self.follow_device_taints(&[pool]);
    }

    /// The pools that are on this node alone go with its machine.
    pub(super) fn remove_slices_of(&mut self, node: &Name) {
        let local = Some(Reach::Node(node.clone()));
        let pools =
            self.drivers.slices.extract_if(.., |_, it| it.values().all(|it| it.reach == local));
        for slice in pools.flat_map(|(_, slices)| slices.into_values()).collect::<Vec<_>>() {
            self.stop_paying_for(&slice);
            self.publish_deletion(Kind::DeviceSlice, Key::global(slice.name));
        }
    }

    /// A pool whose devices are all absent has no slices.
    fn publish_pool(&mut self, pool: &PoolId) {
        let given = self.drivers.slices.get(pool).into_iter().flat_map(BTreeMap::values);
        let slices: Vec<_> = given.map(|slice| self.drivers.present(slice)).collect();
        let is_empty = slices.iter().all(|slice| slice.devices.is_empty());
        for slice in slices {
            match is_empty {
                true => self.publish_deletion(Kind::DeviceSlice, Key::global(slice.name)),
                false => self.publish(Object::DeviceSlice(slice)),
            }
        }
    }

    pub(super) fn prepare_devices(&mut self, claim: &DeviceClaim) {
        if let (Readiness::Waiting, Some(allocation)) = (&claim.readiness, &claim.allocation) {
            let due = self.now + self.script.delays.device.0;
            self.drivers.preparing.push_back((due, claim.key.clone(), allocation.since));
        }
    }

    pub(super) fn answer_binding_conditions(&mut self) {
        let now = self.now;
        while let Some((_, key, since)) = self.drivers.preparing.pop_front_if(|it| it.0 <= now) {
            let is_awaited = |claim: &&DeviceClaim| {
                claim.readiness == Readiness::Waiting
                    && claim.allocation.as_ref().is_some_and(|allocation| allocation.since == since)
            };
            let Some(claim) = self.claims.get(&key).filter(is_awaited) else { continue };
            let readiness = self.drivers.readiness(claim);
            if readiness != Readiness::Waiting {
                self.store_device_claim(DeviceClaim { readiness, ..claim.clone() });
            }
        }
    }

    pub(super) fn begin_fault(
        &mut self,
        state: DeviceState,
        device: &DeviceId,
        length: Option<Duration>,
    ) {
        let until = self.now + length.unwrap_or(Duration::MAX);
        let known = self.drivers.faults.entry((state, device.clone())).or_insert(until);
        *known = until.max(*known);
        if let Some(length) = length {
            self.set_timer(length, Timer::FaultOver(state, device.clone()));
        }
        self.follow_fault(state, device);
    }

    pub(super) fn end_fault(&mut self, state: DeviceState, device: &DeviceId) {
        let fault = (state, device.clone());
        // Faults can overlap.
        if self.drivers.faults.get(&fault).is_some_and(|until| *until <= self.now) {
            self.drivers.faults.remove(&fault);
            self.follow_fault(state, device);
        }
    }

    fn follow_fault(&mut self, state: DeviceState, device: &DeviceId) {
        if state == DeviceState::Absent {
            self.publish_pool(&device.pool);
        }
        let has_it = |claim: &&DeviceClaim| grants(claim).any(|grant| grant.device == *device);
        let mut holders: Vec<_> = self.claims.all().filter(has_it).cloned().collect();
        holders.sort_by(|one, other| one.key.cmp(&other.key));
        if state != DeviceState::Unhealthy {
            return holders.iter().for_each(|claim| self.prepare_devices(claim));
        }
        let users: Vec<_> = holders.iter().flat_map(|it| self.claims.users(&it.key)).collect();
        users.into_iter().for_each(|pod| self.report_health(pod));
        if !self.drivers.is(state, device) {
            self.clear_quarantine(device);
        }
    }
}
