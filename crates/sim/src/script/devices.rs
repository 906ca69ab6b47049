//! Slices, their copies, and the faults of their devices.

use std::collections::{BTreeMap, BTreeSet};

use windlass_core::Time;
use windlass_core::object::{DeviceId, DeviceSlice, Key, Name, Reach};

use super::failures::Schedule;
use super::nodes::Lineage;
use super::{Cue, Writer, rules};
use crate::Error;
use crate::scenario::DeviceFault;

const MOST_DEVICES: usize = 2_000_000;

impl Writer<'_> {
    /// A slice that names a node goes wherever that node's copies do.
    pub(super) fn write_slices(
        &mut self,
        slices: Vec<(Time, DeviceSlice)>,
        nodes: &Lineage,
        occupied: &BTreeSet<Name>,
    ) -> Result<(), Error> {
        let (mut written, mut devices) = (BTreeMap::new(), 0);
        for (time, slice) in slices {
            let home = home(&slice).and_then(|node| nodes.get_key_value(node));
            let heirs = home.map_or(vec![None], |(_, heirs)| heirs.iter().map(Some).collect());
            devices += heirs.len() * slice.devices.len().max(1);
            if devices > MOST_DEVICES {
                return Err(Error::TooLarge { what: "devices", most: MOST_DEVICES });
            }
            for heir in heirs {
                let (time, slice) = match home.zip(heir) {
                    Some(((node, _), heir)) if heir != node => (time, copy(&slice, node, heir)),
                    Some((_, node)) if occupied.contains(node) => {
                        (self.script.start, slice.clone())
                    }
                    _ => (time, slice.clone()),
                };
                if let Some((_, twin)) = written.insert(slice.name.clone(), (time, slice)) {
                    return Err(Error::SameName { kind: "slices", name: twin.name.to_string() });
                }
            }
        }
        self.write_faults(written.values().map(|(_, slice)| slice))?;
        written.into_values().try_for_each(|(time, slice)| self.cue(time, Cue::Slice(slice.into())))
    }

    fn write_faults<'a>(
        &mut self,
        slices: impl Iterator<Item = &'a DeviceSlice> + Clone,
    ) -> Result<(), Error> {
        let key = |name: &Name| Key::global(name.clone());
        let pools: Vec<_> = slices.clone().map(|slice| key(&slice.pool.name)).collect();
        for (index, fault) in self.spec.device_faults.iter().enumerate() {
            let DeviceFault { pools: pattern, devices, state, at, every, length } = fault;
            self.check_names("pool", [pattern].into_iter(), &pools)?;
            let picked = slices.clone().filter(|it| rules::names(pattern, &key(&it.pool.name)));
            let ids = picked.flat_map(|slice| {
                let id = |name: &Name| DeviceId { pool: slice.pool.clone(), name: name.clone() };
                slice.devices.iter().map(move |device| id(&device.name))
            });
            let mut ids = Vec::from_iter(ids.collect::<BTreeSet<_>>());
            let names: Vec<_> = ids.iter().map(|id| key(&id.name)).collect();
            let devices = devices.clone().unwrap_or_else(|| "*".into());
            self.check_names("device of those pools", [&devices].into_iter(), &names)?;
            ids.retain(|id| rules::names(&devices, &key(&id.name)));
            let schedule = Schedule { pattern, at: *at, every: *every, length: *length };
            self.write_schedule(&format!("device fault {index}"), schedule, &ids, |id, length| {
                Cue::DeviceFault { state: *state, device: id.clone().into(), length }
            })?;
        }
        Ok(())
    }
}

fn home(slice: &DeviceSlice) -> Option<&Name> {
    match &slice.reach {
        Some(Reach::Node(node)) => Some(node),
        _ => None,
    }
}

/// A pool that is named after its node, as most are, is named after the copy.
fn copy(slice: &DeviceSlice, node: &Name, heir: &Name) -> DeviceSlice {
    let rename = |name: &Name| match name == node {
        true => heir.clone(),
        false => format!("{heir}-{name}").into(),
    };
    let mut copy = slice.clone();
    (copy.name, copy.pool.name) = (rename(&slice.name), rename(&slice.pool.name));
    confine(&mut copy, heir);
    copy
}

pub fn confine(slice: &mut DeviceSlice, node: &Name) {
    slice.reach = Some(Reach::Node(node.clone()));
    slice.devices.iter_mut().for_each(|device| device.reach = Reach::Node(node.clone()));
}
