//! Device health in a pod's status, and the record of it in a Node's annotations.

use std::collections::BTreeMap;

use windlass_core::object::{DeviceId, Health, HealthReport, PoolId, Quarantine};

use crate::keys::{HEARD_REPORTS, QUARANTINE_PREFIX};
use crate::wire::{self, shared};

/// Starts each value, which is a list with commas. A value of another version is left alone.
const VERSION: &str = "v1:";

/// Device plugins report here too, under their resource's name. Those devices have no claim.
pub fn reports(status: &wire::PodStatus) -> Vec<HealthReport> {
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let statuses = containers.flat_map(|container| &container.allocated_resources_status);
    let of_claims =
        statuses.filter_map(|it| Some((it.name.strip_prefix("claim:")?, &it.resources)));
    let reports = of_claims.flat_map(|(name, resources)| {
        let (claim, request) = name.split_once('/').unwrap_or((name, ""));
        resources.iter().map(move |resource| HealthReport {
            claim: shared(claim),
            request: (!request.is_empty()).then(|| shared(request)),
            resource: resource.resource_id.clone(),
            health: match &*resource.health {
                "Healthy" => Health::Healthy,
                "Unhealthy" => Health::Unhealthy,
                _ => Health::Unknown,
            },
        })
    });
    reports.collect()
}

pub fn quarantine(node: &wire::Meta) -> Option<Box<Quarantine>> {
    let mut record = Quarantine::default();
    for (key, value) in node.annotations.iter() {
        let items = value.strip_prefix(VERSION).into_iter().flat_map(|list| list.split(','));
        if let Some(name) = key.strip_prefix(QUARANTINE_PREFIX) {
            record.devices.extend(items.filter_map(device_id).filter(|id| *id.name == *name));
        } else if **key == *HEARD_REPORTS {
            let pairs = items.filter_map(|item| item.rsplit_once('@'));
            record.heard.extend(pairs.filter_map(|(uid, id)| Some((uid.into(), device_id(id)?))));
        }
    }
    (record != Quarantine::default()).then(|| record.into())
}

/// The annotations that differ between two records. `None` removes one.
pub fn changes(from: &Quarantine, to: &Quarantine) -> BTreeMap<String, Option<String>> {
    let (from, to) = (annotations(from), annotations(to));
    let changed = from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key));
    changed.map(|key| (key.clone(), to.get(key).cloned())).collect()
}

/// A key for each device's name, so that `kubectl annotate` can clear one device.
fn annotations(record: &Quarantine) -> BTreeMap<String, String> {
    let devices =
        record.devices.iter().map(|id| (format!("{QUARANTINE_PREFIX}{}", id.name), id.to_string()));
    let heard = record.heard.iter().map(|(uid, id)| (HEARD_REPORTS.into(), format!("{uid}@{id}")));
    let mut lists: BTreeMap<String, Vec<String>> = BTreeMap::new();
    devices.chain(heard).for_each(|(key, item)| lists.entry(key).or_default().push(item));
    lists.into_iter().map(|(key, items)| (key, format!("{VERSION}{}", items.join(",")))).collect()
}

/// Only the pool's name may contain slashes.
fn device_id(text: &str) -> Option<DeviceId> {
    let (driver, rest) = text.trim().split_once('/')?;
    let (pool, name) = rest.rsplit_once('/')?;
    Some(DeviceId { pool: PoolId { driver: driver.into(), name: pool.into() }, name: name.into() })
}
