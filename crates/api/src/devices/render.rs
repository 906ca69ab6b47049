//! What we write on claims, as JSON. Empty fields are left out, as the API server does.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use windlass_core::object::{
    Allocation, Consumer, ConsumerKind, DeviceConfig, DeviceToleration, Effect, Grant, Milli,
    NodeSelector, NodeTerm, Operator,
};

/// `status.allocation`. The claim's UID makes its share IDs unique.
pub fn allocation(allocation: &Allocation, claim_uid: &str) -> Value {
    let results = allocation.grants.iter().enumerate();
    let results = results.map(|(index, grant)| result(grant, (claim_uid, allocation.since, index)));
    let since = allocation.since.and_then(|since| Timestamp::from_second(since.0 / 1000).ok());
    compact(json!({
        "devices": compact(json!({
            "results": results.collect::<Value>(),
            "config": allocation.configs.iter().map(config).collect::<Value>(),
        })),
        "nodeSelector": match &allocation.nodes {
            NodeSelector::Everywhere => Value::Null,
            NodeSelector::AnyOf(terms) => {
                json!({"nodeSelectorTerms": terms.iter().map(node_term).collect::<Value>()})
            }
        },
        "allocationTimestamp": since,
    }))
}

/// An item of `status.reservedFor`.
pub fn consumer(consumer: &Consumer) -> Value {
    let (group, resource) = match consumer.kind {
        ConsumerKind::Group => (Some("scheduling.k8s.io"), "podgroups"),
        _ => (None, "pods"),
    };
    let Consumer { name, uid, .. } = consumer;
    compact(json!({"apiGroup": group, "resource": resource, "name": name, "uid": uid}))
}

/// The shortest exact spelling.
pub fn quantity(milli: Milli) -> String {
    const BINARY: [(&str, u32); 4] = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
    let units = milli / 1000;
    let suffix = BINARY.into_iter().find(|(_, shift)| units > 0 && units % (1 << shift) == 0);
    match suffix {
        _ if milli % 1000 != 0 => format!("{milli}m"),
        Some((suffix, shift)) => format!("{}{suffix}", units >> shift),
        None => units.to_string(),
    }
}

pub(super) fn compact(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields
            .retain(|_, value| !value.is_null() && value.as_array().is_none_or(|a| !a.is_empty()));
    }
    object
}

fn result(grant: &Grant, identity: impl Hash) -> Value {
    let handling = grant.handling.as_deref();
    let consumed = grant.share.as_ref().filter(|share| !share.is_empty()).map(|share| {
        let amounts = share.iter().map(|(name, milli)| (name.to_string(), quantity(*milli).into()));
        amounts.collect::<Map<_, _>>()
    });
    compact(json!({
        "request": grant.request,
        "driver": grant.device.pool.driver,
        "pool": grant.device.pool.name,
        "device": grant.device.name,
        "adminAccess": grant.admin.then_some(true),
        "tolerations": grant.tolerations.iter().map(toleration).collect::<Value>(),
        "bindingConditions": handling.map(|handling| &handling.binding_conditions),
        "bindingFailureConditions": handling.map(|handling| &handling.failure_conditions),
        "skipNodeOperations": handling.map(|handling| &handling.skipped_operations),
        "shareID": grant.share.as_ref().map(|_| share_id(identity)),
        "consumedCapacity": consumed,
    }))
}

/// A UUID that a retried write repeats.
fn share_id(identity: impl Hash) -> String {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, &identity).hash(&mut hasher);
        hasher.finish()
    };
    let hex = format!("{:016x}{:016x}", half(0), half(1));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

fn toleration(toleration: &DeviceToleration) -> Value {
    compact(json!({
        "key": toleration.key,
        "operator": if toleration.value.is_some() { "Equal" } else { "Exists" },
        "value": toleration.value,
        "effect": toleration.effect.map(|effect| match effect {
            Effect::NoExecute => "NoExecute",
            _ => "NoSchedule",
        }),
        "tolerationSeconds": toleration.seconds,
    }))
}

fn config(config: &DeviceConfig) -> Value {
    compact(json!({
        "source": if config.from_class { "FromClass" } else { "FromClaim" },
        "requests": config.requests,
        "opaque": config.opaque.parse::<Value>().ok(),
    }))
}

fn node_term(term: &NodeTerm) -> Value {
    let labels = term.labels.0.iter().map(|rule| requirement(&rule.key, &rule.operator));
    let fields = term.name.iter().map(|operator| requirement("metadata.name", operator));
    compact(json!({
        "matchExpressions": labels.collect::<Value>(),
        "matchFields": fields.collect::<Value>(),
    }))
}

fn requirement(key: &str, operator: &Operator) -> Value {
    let (operator, values) = match operator {
        Operator::In(values) => ("In", json!(values)),
        Operator::NotIn(values) => ("NotIn", json!(values)),
        Operator::Exists => ("Exists", Value::Null),
        Operator::DoesNotExist => ("DoesNotExist", Value::Null),
        Operator::Gt(bound) => ("Gt", json!([bound.to_string()])),
        Operator::Lt(bound) => ("Lt", json!([bound.to_string()])),
    };
    compact(json!({"key": key, "operator": operator, "values": values}))
}
