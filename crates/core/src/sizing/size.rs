//! Amounts of the two resources that can be resized.

use std::ops::{Index, IndexMut};

use crate::object::{CPU, MEMORY};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// In thousandths of a core.
    Cpu,
    /// In bytes.
    Memory,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => CPU,
            Self::Memory => MEMORY,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.name() == name)
    }

    /// To a whole thousandth or MiB, and to no more than can be summed without overflow.
    pub(super) fn round_up(self, amount: f64) -> i64 {
        const MOST: f64 = 1e14;
        let step = if self == Self::Cpu { 1.0 } else { f64::from(1 << 20) };
        ((amount.min(MOST) / step).ceil() * step) as i64
    }
}

/// One value for each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pair<T> {
    pub cpu: T,
    pub memory: T,
}

impl<T> Pair<T> {
    pub fn from_fn(mut value: impl FnMut(Resource) -> T) -> Self {
        Self { cpu: value(Resource::Cpu), memory: value(Resource::Memory) }
    }
}

impl<T> Index<Resource> for Pair<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        }
    }
}

impl<T> IndexMut<Resource> for Pair<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

/// A container's resources. Zero is unset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub requests: Pair<i64>,
    pub limits: Pair<i64>,
}

impl Size {
    /// Only the figures that differ from `old`. Writing another back could round it.
    pub fn since(self, old: Self) -> Self {
        self.zip(old, |new, old| if new == old { 0 } else { new })
    }

    /// With the figures that `change` sets.
    pub fn with(self, change: Self) -> Self {
        self.zip(change, |old, new| if new == 0 { old } else { new })
    }

    pub(super) fn sum<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Self {
        sizes.into_iter().fold(Self::default(), |sum, size| sum.zip(*size, i64::saturating_add))
    }

    pub(super) fn zip(self, other: Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        let zip = |a: Pair<i64>, b: Pair<i64>| Pair::from_fn(|it| combine(a[it], b[it]));
        Self {
            requests: zip(self.requests, other.requests),
            limits: zip(self.limits, other.limits),
        }
    }
}

/// A request outside the bounds is set to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    pub lower: i64,
    pub target: i64,
    pub upper: i64,
}

impl Band {
    pub(super) fn new(resource: Resource, figures: [f64; 3]) -> Self {
        let [lower, target, upper] = figures.map(|amount| resource.round_up(amount));
        Self { lower, target, upper }
    }

    pub(super) fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self { lower: change(self.lower), target: change(self.target), upper: change(self.upper) }
    }

    pub(super) fn contains(self, request: i64) -> bool {
        (self.lower..=self.upper).contains(&request)
    }
}
