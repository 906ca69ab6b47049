//! Claims, and the classes and taint rules that share their selectors.

use std::sync::Arc;

use windlass_core::object::{
    Allocation, Alternative, ClaimSpec, Consumer, ConsumerKind, DeviceClaim, DeviceClass,
    DeviceConfig, DeviceConstraint, DeviceId, DeviceTaintRule, DeviceToleration, Expression, Grant,
    Handling, MAX_CLAIM_DEVICES, Milli, Name, PoolId, Problem, Readiness, Request,
};

use super::slice::{effect, taint};
use super::{EXTENDED_CLAIM, FINALIZER, cel};
use crate::translate::{Problems, node_selector};
use crate::wire::{self, Condition, shared};

/// The API's limit on a claim's requests and constraints, and on a request's selectors.
const MAX_ITEMS: usize = 32;
const MAX_ALTERNATIVES: usize = 8;

pub fn claim(claim: &wire::ResourceClaim) -> DeviceClaim {
    let wire::ResourceClaim { metadata, spec, status } = claim;
    let (spec, problem) = claim_spec(spec);
    DeviceClaim {
        key: metadata.key(),
        uid: metadata.uid.clone(),
        version: metadata.resource_version.clone(),
        spec,
        problem,
        allocation: status.allocation.as_ref().map(|stored| allocation(stored).into()),
        readiness: readiness(status),
        consumers: status.reserved_for.iter().map(consumer).collect(),
        owner: metadata.controller().map(|owner| owner.uid.clone()),
        deleting: metadata.deletion_timestamp.is_some(),
        protected: metadata.finalizers.iter().any(|name| name == FINALIZER),
        extended_for: (metadata.controller())
            .filter(|owner| {
                owner.is("v1", "Pod") && metadata.annotations.get(EXTENDED_CLAIM).is_some()
            })
            .map(|owner| owner.name.clone()),
    }
}

pub fn claim_spec(spec: &wire::ResourceClaimSpec) -> (Arc<ClaimSpec>, Option<Problem>) {
    let devices = &spec.devices;
    let mut problems = Problems::default();
    refuse_unknown(&spec.unknown, "spec", &mut problems);
    refuse_unknown(&devices.unknown, "spec.devices", &mut problems);
    if devices.requests.len().max(devices.constraints.len()) > MAX_ITEMS {
        problems.invalid(format!("it has more than {MAX_ITEMS} requests or constraints"));
        return (Arc::default(), problems.0);
    }
    let requests: Vec<_> =
        devices.requests.iter().map(|each| request(each, &mut problems)).collect();
    let constraints = devices.constraints.iter().map(|each| constraint(each, &mut problems));
    let constraints: Vec<_> = constraints.collect();
    let configs = devices.config.iter().map(|config| DeviceConfig {
        from_class: false,
        requests: config.requests.clone(),
        opaque: opaque(config, &mut problems),
    });
    let configs: Vec<_> = configs.collect();

    let named = constraints.iter().flat_map(|each| &each.requests);
    for name in named.chain(configs.iter().flat_map(|each| &each.requests)) {
        let mut alternatives = requests.iter().flat_map(|request| &request.alternatives);
        if !alternatives.any(|each| each.is_among(std::slice::from_ref(name))) {
            problems.invalid(format!("it has no request named {name}"));
        }
    }
    (ClaimSpec { requests, constraints, configs }.into(), problems.0)
}

pub fn class(class: &wire::DeviceClass) -> DeviceClass {
    let (name, spec) = (&class.metadata.name, &class.spec);
    let mut problems = Problems::default();
    DeviceClass {
        name: name.clone(),
        created: class.metadata.created().unwrap_or_default(),
        selectors: selectors(&spec.selectors, &format!("DeviceClass {name}"), &mut problems),
        configs: spec.config.iter().map(|config| opaque(config, &mut problems)).collect(),
        extended_resource: spec.extended_resource_name.clone(),
        problem: problems.0,
    }
}

/// A selector that cannot be read is left out, which taints more rather than less.
pub fn taint_rule(rule: &wire::DeviceTaintRule) -> DeviceTaintRule {
    let name = rule.metadata.name.clone();
    let Some(selector) = rule.spec.device_selector.clone() else {
        return DeviceTaintRule { name, ..DeviceTaintRule::default() };
    };
    DeviceTaintRule {
        name,
        driver: selector.driver,
        pool: selector.pool,
        device: selector.device,
        class: selector.device_class_name,
        selectors: selectors(&selector.selectors, "", &mut Problems::default()),
        taint: taint(&rule.spec.taint),
    }
}

fn refuse_unknown(unknown: &wire::Unknown, place: &str, problems: &mut Problems) {
    if let Some((field, _)) = unknown.iter().find(|(_, value)| value.is_some()) {
        problems.unsupported(format!("unknown field {field:?} in {place}"));
    }
}

fn request(request: &wire::DeviceRequest, problems: &mut Problems) -> Request {
    let name = &request.name;
    refuse_unknown(&request.unknown, &format!("request {name}"), problems);
    let alternatives = match (&request.exactly, &*request.first_available) {
        (Some(exactly), []) => vec![alternative(name, exactly, problems)],
        (None, list) if (1..=MAX_ALTERNATIVES).contains(&list.len()) => {
            if list.iter().any(|each| each.admin_access) {
                problems.invalid(format!("request {name}: adminAccess needs exactly"));
            }
            let full_name = |each: &wire::DeviceSubRequest| format!("{name}/{}", each.name);
            list.iter().map(|each| alternative(&full_name(each), each, problems)).collect()
        }
        _ => {
            let rule =
                format!("either exactly, or firstAvailable with 1 to {MAX_ALTERNATIVES} items");
            problems.invalid(format!("request {name} needs {rule}"));
            Vec::new()
        }
    };
    Request { name: shared(name), alternatives }
}

fn alternative(name: &str, asked: &wire::DeviceSubRequest, problems: &mut Problems) -> Alternative {
    let place = format!("request {name}");
    refuse_unknown(&asked.unknown, &place, problems);
    refuse_unknown(&asked.capacity.unknown, &place, problems);
    if asked.device_class_name.is_empty() {
        problems.invalid(format!("{place} needs a deviceClassName"));
    }
    let count = match (&*asked.allocation_mode, asked.count) {
        ("All", _) => None,
        ("" | "ExactCount", count @ 0..) => {
            Some(count.clamp(1, MAX_CLAIM_DEVICES as i64 + 1) as u32)
        }
        ("" | "ExactCount", _) => {
            problems.invalid(format!("{place} has a negative count"));
            None
        }
        (mode, _) => {
            problems.unsupported(format!("allocationMode {mode:?} in {place}"));
            None
        }
    };
    let derived = asked.derived_attributes.iter().filter_map(|derived| {
        Some((derived.name.clone(), expression(&derived.expression, &place, problems)?))
    });
    Alternative {
        name: shared(name),
        class: shared(&asked.device_class_name),
        derived: derived.collect(),
        selectors: selectors(&asked.selectors, &place, problems),
        count,
        admin: asked.admin_access,
        tolerations: tolerations(&asked.tolerations, problems),
        capacity: amounts(&asked.capacity.requests).collect(),
    }
}

fn amounts(amounts: &wire::Amounts) -> impl Iterator<Item = (Name, Milli)> {
    amounts.iter().map(|(name, amount)| (name.clone(), amount.exact_milli()))
}

fn selectors(
    list: &[wire::DeviceSelector],
    place: &str,
    problems: &mut Problems,
) -> Vec<Expression> {
    if list.len() > MAX_ITEMS {
        problems.invalid(format!("{place} has more than {MAX_ITEMS} selectors"));
    }
    let selectors = list.iter().take(MAX_ITEMS).filter_map(|selector| {
        refuse_unknown(&selector.unknown, &format!("a selector of {place}"), problems);
        if selector.cel.is_none() {
            problems.unsupported(format!("a selector without cel in {place}"));
        }
        expression(&selector.cel.as_ref()?.expression, place, problems)
    });
    selectors.collect()
}

fn expression(source: &str, place: &str, problems: &mut Problems) -> Option<Expression> {
    cel::compile(source).map_err(|error| problems.invalid(format!("{place}: {error}"))).ok()
}

fn tolerations(list: &[wire::DeviceToleration], problems: &mut Problems) -> Vec<DeviceToleration> {
    let tolerations = list.iter().filter_map(|toleration| {
        let value = match &*toleration.operator {
            "" | "Equal" => Some(toleration.value.clone()),
            "Exists" => None,
            other => {
                problems.unsupported(format!("device toleration operator {other:?}"));
                return None;
            }
        };
        let any_effect = toleration.effect.is_empty();
        Some(DeviceToleration {
            key: Some(toleration.key.clone()).filter(|key| !key.is_empty()),
            value,
            effect: if any_effect { None } else { Some(effect(&toleration.effect)?) },
            seconds: toleration.toleration_seconds,
        })
    });
    tolerations.collect()
}

fn constraint(constraint: &wire::DeviceConstraint, problems: &mut Problems) -> DeviceConstraint {
    refuse_unknown(&constraint.unknown, "a constraint", problems);
    let attribute = match (&constraint.match_attribute, &constraint.distinct_attribute) {
        (Some(name), None) | (None, Some(name)) if name.contains('/') => shared(name),
        _ => {
            problems.invalid(
                "a constraint needs one matchAttribute or distinctAttribute, with its domain",
            );
            Name::default()
        }
    };
    let distinct = constraint.distinct_attribute.is_some();
    DeviceConstraint { attribute, distinct, requests: constraint.requests.clone() }
}

fn opaque(config: &wire::DeviceConfig, problems: &mut Problems) -> Name {
    if config.opaque.is_none() {
        problems.unsupported("a device configuration that is not opaque");
    }
    config.opaque.as_ref().map_or_default(|opaque| shared(&opaque.to_string()))
}

fn allocation(stored: &wire::AllocationResult) -> Allocation {
    // What cannot be read matches no node and tolerates nothing.
    let mut problems = Problems::default();
    let grants = stored.devices.results.iter().map(|result| {
        let pool = PoolId { driver: shared(&result.driver), name: shared(&result.pool) };
        let handling = (!result.binding_conditions.is_empty()).then(|| Handling {
            binding_conditions: result.binding_conditions.clone(),
            failure_conditions: result.binding_failure_conditions.clone(),
            ..Handling::default()
        });
        Grant {
            request: shared(&result.request),
            device: DeviceId { pool, name: shared(&result.device) },
            admin: result.admin_access,
            share: result.share_id.as_ref().map(|_| amounts(&result.consumed_capacity).collect()),
            tolerations: tolerations(&result.tolerations, &mut problems),
            handling: handling.map(Arc::new),
        }
    });
    Allocation {
        grants: grants.collect(),
        nodes: node_selector(stored.node_selector.as_ref(), &mut problems),
        configs: Vec::new(),
        since: stored.allocation_timestamp.map(crate::time_of),
    }
}

fn readiness(status: &wire::ResourceClaimStatus) -> Readiness {
    let mut readiness = Readiness::Ready;
    for result in status.allocation.iter().flat_map(|stored| &stored.devices.results) {
        let reported = status.devices.iter().find(|it| {
            (&it.driver, &it.pool, &it.device) == (&result.driver, &result.pool, &result.device)
                && (it.share_id.is_none() || it.share_id == result.share_id)
        });
        let holds = |name: &Name| {
            reported
                .and_then(|it| Condition::find(&it.conditions, name))
                .is_some_and(Condition::holds)
        };
        if let Some(failure) = result.binding_failure_conditions.iter().find(|name| holds(name)) {
            return Readiness::Failed(failure.clone());
        }
        if !result.binding_conditions.iter().all(holds) {
            readiness = Readiness::Waiting;
        }
    }
    readiness
}

fn consumer(reference: &wire::ConsumerReference) -> Consumer {
    let kind = match (&*reference.api_group, &*reference.resource) {
        ("", "pods") => ConsumerKind::Pod,
        ("scheduling.k8s.io", "podgroups") => ConsumerKind::Group,
        _ => ConsumerKind::Other,
    };
    Consumer { kind, name: reference.name.clone(), uid: reference.uid.clone() }
}
