//! What drivers and administrators publish: slices, classes and taint rules.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Effect, Name, Node, NodeTerm, Problem};
use crate::Time;

/// Thousandths of a capacity's or counter's unit. Wide enough that sums are exact.
pub type Milli = i128;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub driver: Name,
    pub name: Name,
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.driver, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId {
    pub pool: PoolId,
    pub name: Name,
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.pool, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceSlice {
    pub name: Name,
    pub pool: PoolId,
    pub generation: i64,
    /// How many slices this generation of the pool has.
    pub slice_count: i64,
    /// `None` where each device has its own.
    pub reach: Option<Reach>,
    pub devices: Vec<Device>,
    pub counter_sets: Vec<CounterSet>,
    /// Why it could not be read, which makes its pool invalid.
    pub problem: Option<Name>,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    Node(Name),
    Matching(Arc<NodeTerm>),
    #[default]
    Everywhere,
}

impl Reach {
    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.name,
            Self::Matching(term) => term.matches(node),
            Self::Everywhere => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub name: Name,
    pub description: Arc<Description>,
    /// Its own or its slice's.
    pub reach: Reach,
    pub taints: Vec<DeviceTaint>,
    pub draws: Vec<Draw>,
    /// `None` for the usual device, which has none of these.
    pub handling: Option<Arc<Handling>>,
}

/// What follows from allocating a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handling {
    pub binds_to_node: bool,
    pub binding_conditions: Vec<Name>,
    pub failure_conditions: Vec<Name>,
    pub skipped_operations: Vec<Name>,
    pub node_charges: Vec<NodeCharge>,
}

/// What a device takes from one of its node's ordinary resources, in thousandths even for memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeCharge {
    pub resource: Name,
    pub mapping: Option<Mapping>,
    pub per_pod: Milli,
    pub per_container: Milli,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    /// The capacity whose consumption is multiplied. Without one, the device counts as one unit.
    pub capacity: Option<Name>,
    pub multiplier: Milli,
}

/// All that an expression can see of a device. Names are as published, with or without a domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Description {
    pub driver: Name,
    /// `allowMultipleAllocations`.
    pub shareable: bool,
    pub attributes: Box<[(Name, Attribute)]>,
    pub capacities: Box<[Capacity]>,
}

impl Description {
    /// Splits a name into its domain, which defaults to the driver's, and its identifier.
    pub fn qualify<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.driver, name))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let index = self.position(self.attributes.iter().map(|(name, _)| name), name)?;
        Some(&self.attributes[index].1)
    }

    pub fn capacity_index(&self, name: &str) -> Option<usize> {
        self.position(self.capacities.iter().map(|capacity| &capacity.name), name)
    }

    fn position<'a>(&self, mut names: impl Iterator<Item = &'a Name>, name: &str) -> Option<usize> {
        let wanted = self.qualify(name);
        names.position(|name| name.ends_with(wanted.1) && self.qualify(name) == wanted)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    String(Name),
    Version(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    One(Scalar),
    List(Arc<[Scalar]>),
}

impl Attribute {
    /// Constraints see a scalar as a set of one.
    pub fn values(&self) -> &[Scalar] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::List(values) => values,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capacity {
    pub name: Name,
    pub total: Milli,
    pub policy: Option<Box<SharePolicy>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SharePolicy {
    pub default: Option<Milli>,
    pub sizes: ShareSizes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ShareSizes {
    #[default]
    Any,
    OneOf(Vec<Milli>),
    /// `step` is positive.
    Range {
        min: Milli,
        max: Option<Milli>,
        step: Milli,
    },
}

impl Capacity {
    /// What a request for `amount` consumes, or `None` if the device can never give that much.
    pub fn consumption(&self, amount: Option<Milli>) -> Option<Milli> {
        let policy = self.policy.as_deref();
        let rounded = match (amount, policy.map(|policy| &policy.sizes)) {
            (None, _) => policy.and_then(|policy| policy.default).unwrap_or(self.total),
            (Some(amount), None | Some(ShareSizes::Any)) => amount,
            (Some(amount), Some(ShareSizes::OneOf(sizes))) => {
                sizes.iter().copied().filter(|size| *size >= amount).min()?
            }
            (Some(amount), Some(&ShareSizes::Range { min, max, step })) => {
                let rounded = min + ((amount - min).max(0) + step - 1) / step * step;
                max.is_none_or(|max| rounded <= max).then_some(rounded)?
            }
        };
        (rounded <= self.total).then_some(rounded)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CounterSet {
    pub name: Name,
    pub counters: Vec<(Name, Milli)>,
}

/// What a partition takes from one counter set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draw {
    pub set: Name,
    pub counters: Vec<(Name, Milli)>,
    /// `compatibilityGroups`.
    pub groups: Vec<Name>,
}

/// Only taints that block allocation are translated: `NoSchedule` and `NoExecute`.
pub type DeviceTaint = super::Taint;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceToleration {
    /// `None` matches every key, value or effect.
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<Effect>,
    /// Only copied to the allocation, for the controller that evicts.
    pub seconds: Option<i64>,
}

impl DeviceToleration {
    pub fn tolerates(&self, taint: &DeviceTaint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceTaintRule {
    pub name: Name,
    /// `None` matches every driver, pool or device.
    pub driver: Option<Name>,
    pub pool: Option<Name>,
    pub device: Option<Name>,
    /// Only 1.34's alpha API has these two.
    pub class: Option<Name>,
    pub selectors: Vec<Expression>,
    /// `None` if the rule selects nothing or blocks nothing.
    pub taint: Option<DeviceTaint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClass {
    pub name: Name,
    pub created: Time,
    pub selectors: Vec<Expression>,
    /// Each configuration as JSON, which only drivers read.
    pub configs: Vec<Name>,
    pub extended_resource: Option<Name>,
    pub problem: Option<Problem>,
}

/// What one evaluation may cost at most: a few milliseconds. Comparing ten attributes costs about 100.
pub const MAX_EXPRESSION_COST: u64 = 50_000;

/// A compiled CEL expression. The result must depend on the arguments alone: it is cached.
pub trait Program: Send + Sync {
    /// Takes what it costs out of `allowance`, and fails if that is too little.
    fn evaluate(&self, device: &Arc<Description>, allowance: &mut u64) -> Result<Attribute, Name>;
}

/// Expressions with the same source are equal.
#[derive(Clone)]
pub struct Expression {
    pub source: Name,
    pub program: Arc<dyn Program>,
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source) || self.source == other.source
    }
}

impl Eq for Expression {}

impl Hash for Expression {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
