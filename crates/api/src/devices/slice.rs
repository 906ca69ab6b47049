use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::NodeSelector;
use windlass_core::object::{
    Attribute, Capacity, CounterSet, Description, Device, DeviceSlice, DeviceTaint, Draw, Effect,
    Handling, Mapping, Milli, Name, NodeCharge, PoolId, Problem, Reach, Scalar, SharePolicy,
    ShareSizes,
};

use crate::Quantity;
use crate::translate::{Problems, node_term};
use crate::wire::{self, shared};

pub fn slice(slice: &wire::ResourceSlice) -> DeviceSlice {
    let spec = &slice.spec;
    let mut problems = Problems::default();
    let own_reach = (!spec.per_device_node_selection)
        .then(|| reach(&spec.node_name, &spec.node_selector, spec.all_nodes, &mut problems));
    if spec.driver.is_empty() || spec.pool.name.is_empty() {
        problems.invalid("it needs a driver and a pool name");
    }
    let devices = spec.devices.iter().map(|device| Device {
        name: shared(&device.name),
        description: description(device, &spec.driver, &mut problems).into(),
        reach: own_reach.clone().unwrap_or_else(|| {
            reach(&device.node_name, &device.node_selector, device.all_nodes, &mut problems)
        }),
        taints: device.taints.iter().filter_map(taint).collect(),
        draws: device.consumes_counters.iter().map(draw).collect(),
        handling: handling(device, spec),
    });
    let devices = devices.collect();
    let sets = spec.shared_counters.iter();
    let sets =
        sets.map(|set| CounterSet { name: shared(&set.name), counters: counters(&set.counters) });
    DeviceSlice {
        name: slice.metadata.name.clone(),
        pool: PoolId { driver: shared(&spec.driver), name: shared(&spec.pool.name) },
        generation: spec.pool.generation,
        slice_count: spec.pool.resource_slice_count,
        reach: own_reach,
        devices,
        counter_sets: sets.collect(),
        problem: problems.0.map(|(Problem::Invalid(text) | Problem::Unsupported(text))| text),
    }
}

fn reach(node: &str, selector: &Option<NodeSelector>, all: bool, problems: &mut Problems) -> Reach {
    match (node, selector.as_ref().map(|selector| &*selector.node_selector_terms), all) {
        ("", None, true) => Reach::Everywhere,
        ("", Some([term]), false) => Reach::Matching(node_term(term, problems).into()),
        (name, None, false) if !name.is_empty() => Reach::Node(shared(name)),
        _ => {
            problems
                .invalid("it needs exactly one of nodeName, allNodes and a one-term nodeSelector");
            Reach::Everywhere
        }
    }
}

fn description(device: &wire::Device, driver: &str, problems: &mut Problems) -> Description {
    let attributes = device.attributes.iter().filter_map(|(name, value)| {
        let attribute = attribute(value);
        let is_bad = |value: &Scalar| {
            matches!(value, Scalar::Version(text) if text.parse::<semver::Version>().is_err())
        };
        if attribute.iter().flat_map(Attribute::values).any(is_bad) {
            problems.invalid(format!("attribute {name} of {} is no semantic version", device.name));
        }
        // One of a type that we do not know is absent, so that selectors on it fail.
        Some((shared(name), attribute?))
    });
    let capacities = device.capacity.iter().map(|(name, capacity)| Capacity {
        name: shared(name),
        total: capacity.value.exact_milli(),
        policy: capacity.request_policy.as_ref().map(|policy| Box::new(share_policy(policy))),
    });
    Description {
        driver: shared(driver),
        shareable: device.allow_multiple_allocations,
        attributes: attributes.collect(),
        capacities: capacities.collect(),
    }
}

fn attribute(value: &wire::DeviceAttribute) -> Option<Attribute> {
    let string = |text: &String| Scalar::String(shared(text));
    let version = |text: &String| Scalar::Version(shared(text));
    let one = (value.bool.map(Scalar::Bool).or(value.int.map(Scalar::Int)))
        .or_else(|| value.string.as_ref().map(string))
        .or_else(|| value.version.as_ref().map(version));
    one.map(Attribute::One).or_else(|| {
        let list: Arc<[Scalar]> = (value.bools.iter().copied().map(Scalar::Bool))
            .chain(value.ints.iter().copied().map(Scalar::Int))
            .chain(value.strings.iter().map(string))
            .chain(value.versions.iter().map(version))
            .collect();
        (!list.is_empty()).then_some(Attribute::List(list))
    })
}

fn share_policy(policy: &wire::RequestPolicy) -> SharePolicy {
    let sizes = match (&policy.valid_range, &*policy.valid_values) {
        (Some(range), _) => ShareSizes::Range {
            min: range.min.exact_milli(),
            max: range.max.map(Quantity::exact_milli),
            step: range.step.exact_milli().max(1),
        },
        (None, []) => ShareSizes::Any,
        (None, values) => ShareSizes::OneOf(values.iter().map(|v| v.exact_milli()).collect()),
    };
    SharePolicy { default: policy.default.map(Quantity::exact_milli), sizes }
}

/// `None` for the effect `None`, and for unknown ones, which the API says to treat alike.
pub(super) fn effect(name: &str) -> Option<Effect> {
    match name {
        "NoSchedule" => Some(Effect::NoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

pub(super) fn taint(taint: &wire::DeviceTaint) -> Option<DeviceTaint> {
    let effect = effect(&taint.effect)?;
    Some(DeviceTaint { key: taint.key.clone(), value: taint.value.clone(), effect })
}

fn draw(consumption: &wire::CounterConsumption) -> Draw {
    Draw {
        set: shared(&consumption.counter_set),
        counters: counters(&consumption.counters),
        groups: consumption.compatibility_groups.clone(),
    }
}

fn counters(counters: &BTreeMap<String, wire::Counter>) -> Vec<(Name, Milli)> {
    counters.iter().map(|(name, counter)| (shared(name), counter.value.exact_milli())).collect()
}

fn handling(device: &wire::Device, slice: &wire::SliceSpec) -> Option<Arc<Handling>> {
    let current = device.node_allocatable_resources.iter().map(|(name, declared)| NodeCharge {
        resource: shared(name),
        mapping: declared.mapping.as_ref().map(mapping),
        per_pod: declared.overhead.per_pod.exact_milli(),
        per_container: declared.overhead.per_container.exact_milli(),
    });
    let older =
        device.node_allocatable_resource_mappings.iter().map(|(name, declared)| NodeCharge {
            resource: shared(name),
            mapping: Some(mapping(declared)),
            ..Default::default()
        });
    let handling = Handling {
        binds_to_node: device.binds_to_node,
        binding_conditions: device.binding_conditions.clone(),
        failure_conditions: device.binding_failure_conditions.clone(),
        skipped_operations: slice.skip_node_operations.clone(),
        node_charges: current.chain(older).collect(),
    };
    (handling != Handling::default()).then(|| handling.into())
}

fn mapping(declared: &wire::AllocatableMapping) -> Mapping {
    let multiplier = declared
        .capacity_multiplier
        .or(declared.device_multiplier)
        .or(declared.allocation_multiplier);
    let multiplier = multiplier.unwrap_or(Quantity::from_units(1)).exact_milli();
    Mapping { capacity: declared.capacity_key.clone(), multiplier }
}
