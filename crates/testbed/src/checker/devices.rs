//! No device is given out beyond what it has, and a bound pod's claims are ready for it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::resources::thousandths;
use super::snapshot::{Resident, Snapshot};
use super::{Rule, Violation};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn amount(quantity: &Value) -> i128 {
    thousandths(&quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned))
}

fn results(claim: &Value) -> impl Iterator<Item = &Value> {
    items(&claim["status"]["allocation"]["devices"]["results"])
}

pub(super) fn check(snapshot: &Snapshot, residents: &[Resident], found: &mut Vec<Violation>) {
    check_amounts(snapshot, found);
    for resident in residents.iter().filter(|resident| resident.scheduled) {
        for name in claim_names(resident) {
            let claim = snapshot.device_claims.get(&format!("{}/{name}", resident.namespace()));
            if let Err(flaw) =
                check_claim(snapshot, resident, claim.map_or(&Value::Null, |c| &c.data))
            {
                found.push(Rule::UnreadyDevices.broken(format!("{resident}: claim {name} {flaw}")));
            }
        }
    }
}

/// Whole devices, shared capacities and counters are each an account with a limit.
fn check_amounts(snapshot: &Snapshot, found: &mut Vec<Violation>) {
    let mut uses: BTreeMap<String, Vec<&Value>> = BTreeMap::new();
    let granted = snapshot.device_claims.values().flat_map(|claim| results(&claim.data));
    for result in granted.filter(|result| result["adminAccess"] != true) {
        let device = format!("{}/{}/{}", result["driver"], result["pool"], result["device"]);
        uses.entry(device).or_default().push(result);
    }
    let mut left: BTreeMap<String, i128> = BTreeMap::new();
    for (device, results) in &uses {
        let whole = results.iter().filter(|result| result["shareID"].is_null()).count();
        left.insert(device.clone(), 1 - whole as i128 - i128::from(whole < results.len()));
    }
    let mut book = |account: String, amount: i128| *left.entry(account).or_default() += amount;
    for spec in snapshot.slices.values().map(|slice| &slice.data["spec"]) {
        let pool = format!("{}/{}", spec["driver"], spec["pool"]["name"]);
        for set in items(&spec["sharedCounters"]) {
            for (name, counter) in fields(&set["counters"]) {
                book(format!("{pool}/{} {name}", set["name"]), amount(&counter["value"]));
            }
        }
        for device in items(&spec["devices"]) {
            let id = format!("{pool}/{}", device["name"]);
            let Some(results) = uses.get(&id) else { continue };
            for (name, capacity) in fields(&device["capacity"]) {
                let consumed =
                    results.iter().filter_map(|result| result["consumedCapacity"].get(name));
                book(
                    format!("{id} {name}"),
                    amount(&capacity["value"]) - consumed.map(amount).sum::<i128>(),
                );
            }
            for draw in items(&device["consumesCounters"]) {
                for (name, counter) in fields(&draw["counters"]) {
                    book(
                        format!("{pool}/{} {name}", draw["counterSet"]),
                        -amount(&counter["value"]),
                    );
                }
            }
        }
    }
    let overdrawn = left.into_iter().filter(|(_, left)| *left < 0);
    found.extend(
        overdrawn.map(|(account, _)| Rule::DeviceOverdrawn.broken(account.replace('"', ""))),
    );
}

fn claim_names<'a>(resident: &Resident<'a>) -> impl Iterator<Item = &'a String> {
    let named = resident.spec.resource_claims.iter().flatten();
    let statuses = resident.pod.status.iter();
    let made = statuses.clone().flat_map(|status| status.resource_claim_statuses.iter().flatten());
    let extended = statuses.filter_map(|status| status.extended_resource_claim_status.as_ref());
    (named.filter_map(|entry| entry.resource_claim_name.as_ref()))
        .chain(made.filter_map(|entry| entry.resource_claim_name.as_ref()))
        .chain(extended.map(|status| &status.resource_claim_name))
}

fn check_claim(snapshot: &Snapshot, resident: &Resident, claim: &Value) -> Result<(), String> {
    let group = resident.spec.scheduling_group.as_ref().and_then(|it| it.pod_group_name.as_deref());
    let is_for_it = |consumer: &Value| match consumer["resource"].as_str() {
        Some("podgroups") => consumer["name"].as_str() == group,
        _ => consumer["uid"].as_str() == resident.pod.metadata.uid.as_deref(),
    };
    if !items(&claim["status"]["reservedFor"]).any(is_for_it) {
        return Err("is not reserved for it".into());
    }
    for result in results(claim) {
        let specs = snapshot.slices.values().map(|slice| &slice.data["spec"]);
        let pool = specs.filter(|it| {
            (&it["driver"], &it["pool"]["name"]) == (&result["driver"], &result["pool"])
        });
        for spec in pool {
            let device = items(&spec["devices"]).find(|device| device["name"] == result["device"]);
            let node =
                device.and_then(|device| device["nodeName"].as_str().or(spec["nodeName"].as_str()));
            if let Some(node) = node.filter(|node| *node != resident.node_name()) {
                return Err(format!("has a device of {node}"));
            }
        }
    }
    Ok(())
}
