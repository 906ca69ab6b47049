use std::fmt;

use super::Name;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";

/// Positive amounts, sorted by name: CPU in thousandths, everything else in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Box<[(Name, i64)]>);

impl Resources {
    pub fn get(&self, resource: &str) -> i64 {
        self.0.iter().find(|(name, _)| &**name == resource).map_or(0, |(_, amount)| *amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn gpus(&self) -> i64 {
        let gpus = self.iter().filter(|(name, _)| is_gpu(name));
        gpus.fold(0, |sum, (_, amount)| sum.saturating_add(amount))
    }
}

/// Names must be distinct.
impl<N: Into<Name>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let positive = amounts.into_iter().filter(|(_, amount)| *amount > 0);
        let mut amounts: Vec<(Name, i64)> = positive.map(|(name, n)| (name.into(), n)).collect();
        amounts.sort();
        Self(amounts.into())
    }
}

/// Whether a device plugin's resource is an accelerator, which placement packs and protects.
pub fn is_gpu(resource: &str) -> bool {
    const OTHERS: [&str; 7] = [
        "nvidia.com/gpu.shared",
        "gpu.intel.com/i915",
        "gpu.intel.com/xe",
        "habana.ai/gaudi",
        "google.com/tpu",
        "aws.amazon.com/neuron",
        "aws.amazon.com/neuroncore",
    ];
    resource.ends_with("/gpu")
        || resource.starts_with("nvidia.com/mig-")
        || OTHERS.contains(&resource)
}

/// Displays an amount of the named resource as a user would write it: `1500m`, `12Gi`, `8`.
pub struct Quantity<'a>(pub &'a str, pub i64);

impl fmt::Display for Quantity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(resource, amount) = *self;
        if resource == CPU {
            return match amount % 1000 {
                0 => write!(f, "{}", amount / 1000),
                _ => write!(f, "{amount}m"),
            };
        }
        let in_bytes =
            matches!(resource, MEMORY | "ephemeral-storage") || resource.starts_with("hugepages-");
        let units = [("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];
        match units.into_iter().find(|(_, size)| in_bytes && amount >= *size) {
            Some((unit, size)) => {
                write!(f, "{}{unit}", (amount as f64 / size as f64 * 100.0).round() / 100.0)
            }
            None => write!(f, "{amount}"),
        }
    }
}
