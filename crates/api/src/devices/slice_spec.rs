//! A slice as the spec that would publish it on any node: without the node's name, or taints.

use serde_json::{Map, Value, json};
use windlass_core::object::{
    Attribute, Capacity, Device, DeviceSlice, Milli, Name, NodeCharge, Scalar, ShareSizes,
};

use super::render::{compact, quantity};

pub fn slice_spec(slice: &DeviceSlice) -> Value {
    let sets = slice.counter_sets.iter();
    let sets = sets.map(|set| json!({"name": set.name, "counters": counters(&set.counters)}));
    let handling = slice.devices.first().and_then(|device| device.handling.as_ref());
    compact(json!({
        "driver": slice.pool.driver,
        "pool": {"name": slice.pool.name},
        "devices": slice.devices.iter().map(device).collect::<Value>(),
        "sharedCounters": sets.collect::<Value>(),
        "skipNodeOperations": handling.map(|it| &it.skipped_operations),
    }))
}

fn by_name<'a>(entries: impl Iterator<Item = (&'a Name, Value)>) -> Option<Map<String, Value>> {
    let map: Map<_, _> = entries.map(|(name, value)| (name.to_string(), value)).collect();
    (!map.is_empty()).then_some(map)
}

fn device(device: &Device) -> Value {
    let (description, handling) = (&device.description, device.handling.as_deref());
    let draws = device.draws.iter().map(|draw| {
        compact(json!({
            "counterSet": draw.set,
            "counters": counters(&draw.counters),
            "compatibilityGroups": draw.groups,
        }))
    });
    let charges = handling.into_iter().flat_map(|it| &it.node_charges);
    compact(json!({
        "name": device.name,
        "attributes": by_name(description.attributes.iter().map(|(name, it)| (name, attribute(it)))),
        "capacity": by_name(description.capacities.iter().map(|it| (&it.name, capacity(it)))),
        "allowMultipleAllocations": description.shareable.then_some(true),
        "consumesCounters": draws.collect::<Value>(),
        "bindsToNode": handling.map(|it| it.binds_to_node),
        "bindingConditions": handling.map(|it| &it.binding_conditions),
        "bindingFailureConditions": handling.map(|it| &it.failure_conditions),
        "nodeAllocatableResources": by_name(charges.map(|it| (&it.resource, node_charge(it)))),
    }))
}

fn attribute(attribute: &Attribute) -> Value {
    let typed = |scalar: &Scalar| match scalar {
        Scalar::Bool(value) => ("bool", json!(value)),
        Scalar::Int(value) => ("int", json!(value)),
        Scalar::String(value) => ("string", json!(value)),
        Scalar::Version(value) => ("version", json!(value)),
    };
    let mut fields = json!({});
    for (field, value) in attribute.values().iter().map(typed) {
        match (attribute, format!("{field}s")) {
            (Attribute::One(_), _) => fields[field] = value,
            (_, list) => match fields[&list].as_array_mut() {
                Some(values) => values.push(value),
                None => fields[&list] = json!([value]),
            },
        }
    }
    fields
}

fn capacity(capacity: &Capacity) -> Value {
    let policy = capacity.policy.as_ref().map(|policy| {
        let mut fields = match &policy.sizes {
            ShareSizes::Any => json!({}),
            ShareSizes::OneOf(sizes) => {
                json!({"validValues": sizes.iter().copied().map(quantity).collect::<Value>()})
            }
            ShareSizes::Range { min, max, step } => json!({"validRange": compact(json!({
                "min": quantity(*min), "max": max.map(quantity), "step": quantity(*step),
            }))}),
        };
        fields["default"] = json!(policy.default.map(quantity));
        compact(fields)
    });
    compact(json!({"value": quantity(capacity.total), "requestPolicy": policy}))
}

fn counters(counters: &[(Name, Milli)]) -> Map<String, Value> {
    let values = counters.iter().map(|(name, milli)| (name, json!({"value": quantity(*milli)})));
    by_name(values).unwrap_or_default()
}

fn node_charge(charge: &NodeCharge) -> Value {
    let mapping = charge.mapping.as_ref().map(|it| match &it.capacity {
        Some(key) => json!({"capacityKey": key, "capacityMultiplier": quantity(it.multiplier)}),
        None => json!({"deviceMultiplier": quantity(it.multiplier)}),
    });
    let (per_pod, per_container) = (quantity(charge.per_pod), quantity(charge.per_container));
    compact(
        json!({"mapping": mapping, "overhead": {"perPod": per_pod, "perContainer": per_container}}),
    )
}
