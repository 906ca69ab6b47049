mod brute_force;
mod choices;
mod hard_cases;
mod pools;

use std::sync::Arc;

use super::{Choice, Found, Inventory, Miss, Touched};
use crate::object::*;

const DRIVER: &str = "gpu.example.com";
const AMPLE_STEPS: u64 = 10_000_000;

/// Stands in for CEL.
struct Function<F>(F);

impl<F: Fn(&Description) -> Result<Attribute, Name> + Send + Sync> Program for Function<F> {
    fn evaluate(&self, device: &Arc<Description>) -> Result<Attribute, Name> {
        self.0(device)
    }
}

fn expression(
    source: &str,
    function: impl Fn(&Description) -> Result<Attribute, Name> + Send + Sync + 'static,
) -> Expression {
    Expression { source: source.into(), program: Arc::new(Function(function)) }
}

/// Fails on a device without the attribute, as CEL does.
fn one_of(name: &'static str, values: &[i64]) -> Expression {
    let values: Vec<_> = values.iter().map(|value| Scalar::Int(*value)).collect();
    expression(&format!("{name} in {values:?}"), move |device| {
        let attribute = device.attribute(name).ok_or(format!("no such key: {name}"))?;
        Ok(Attribute::One(Scalar::Bool(values.contains(&attribute.values()[0]))))
    })
}

fn node() -> Node {
    Node { name: "n0".into(), ..Node::default() }
}

fn device(name: impl ToString, attributes: &[(&str, &[i64])]) -> Device {
    let attributes = attributes.iter().map(|(name, values)| {
        let attribute = match values {
            [value] => Attribute::One(Scalar::Int(*value)),
            _ => Attribute::List(values.iter().map(|value| Scalar::Int(*value)).collect()),
        };
        (Name::from(*name), attribute)
    });
    let description = Description {
        driver: DRIVER.into(),
        attributes: attributes.collect(),
        ..Default::default()
    };
    Device {
        name: name.to_string().into(),
        description: description.into(),
        reach: Reach::Node("n0".into()),
        ..Device::default()
    }
}

fn numbered(count: i64) -> Vec<Device> {
    (0..count).map(|index| device(index, &[("index", &[index])])).collect()
}

fn shareable(mut device: Device, total: Milli) -> Device {
    let description = Arc::make_mut(&mut device.description);
    description.shareable = true;
    description.capacities = [Capacity { name: "memory".into(), total, policy: None }].into();
    device
}

fn slice(name: &str, devices: Vec<Device>) -> DeviceSlice {
    let pool = PoolId { driver: DRIVER.into(), name: name.into() };
    DeviceSlice { name: name.into(), pool, slice_count: 1, devices, ..DeviceSlice::default() }
}

/// GPUs with an A100's placements. A device is named `gpu-profile-first slice`.
fn mig(gpus: i64) -> DeviceSlice {
    const PROFILES: [(i64, i64, &[i64]); 5] = [
        (1, 1, &[0, 1, 2, 3, 4, 5, 6]),
        (2, 2, &[0, 2, 4]),
        (3, 4, &[0, 4]),
        (4, 4, &[0]),
        (7, 8, &[0]),
    ];
    let counters = |compute: i64, slices: std::ops::Range<i64>| {
        let slices = slices.map(|slice| (format!("memory-slice-{slice}").into(), 1));
        slices.chain([("compute".into(), compute.into())]).collect()
    };
    let mut pool = slice("mig", Vec::new());
    for gpu in 0..gpus {
        let set: Name = format!("gpu-{gpu}").into();
        pool.counter_sets.push(CounterSet { name: set.clone(), counters: counters(7, 0..8) });
        for (profile, width, starts) in PROFILES {
            for start in starts {
                let counters = counters(profile, *start..start + width);
                let draws = vec![Draw { set: set.clone(), counters, groups: Vec::new() }];
                let name = format!("{gpu}-{profile}g-{start}");
                let plain = device(name, &[("profile", &[profile]), ("parent", &[gpu])]);
                pool.devices.push(Device { draws, ..plain });
            }
        }
    }
    pool
}

fn inventory(slices: impl IntoIterator<Item = DeviceSlice>) -> Inventory {
    let mut inventory = Inventory::default();
    let class = DeviceClass { name: "any".into(), ..DeviceClass::default() };
    inventory.set_class(&"any".into(), Some(class));
    for slice in slices {
        inventory.set_slice(&slice.name.clone(), Some(slice));
    }
    inventory
}

fn any(count: u32) -> Alternative {
    Alternative { class: "any".into(), count: Some(count), ..Alternative::default() }
}

fn selected(count: u32, name: &'static str, values: &[i64]) -> Alternative {
    Alternative { selectors: vec![one_of(name, values)], ..any(count) }
}

fn share(amount: Milli) -> Alternative {
    Alternative { capacity: vec![("memory".into(), amount)], ..any(1) }
}

/// Requests are named `r0`, `r1` and so on, and the alternatives of a list `r0/0`, `r0/1`.
fn lists(requests: impl IntoIterator<Item = Vec<Alternative>>) -> ClaimSpec {
    let requests = requests.into_iter().enumerate().map(|(index, mut alternatives)| {
        let name: Name = format!("r{index}").into();
        let is_list = alternatives.len() > 1;
        for (rank, alternative) in alternatives.iter_mut().enumerate() {
            alternative.name = if is_list { format!("{name}/{rank}").into() } else { name.clone() };
        }
        Request { name, alternatives }
    });
    ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() }
}

fn claim(requests: impl IntoIterator<Item = Alternative>) -> ClaimSpec {
    lists(requests.into_iter().map(|request| vec![request]))
}

fn constrained(mut claim: ClaimSpec, attribute: &str, distinct: bool) -> ClaimSpec {
    let attribute = attribute.into();
    claim.constraints.push(DeviceConstraint { attribute, distinct, requests: Vec::new() });
    claim
}

fn allocate(inventory: &Inventory, claims: &[ClaimSpec], mut steps: u64) -> Result<Found, Miss> {
    let claims: Vec<_> = claims.iter().cloned().map(Arc::new).collect();
    inventory.allocate(&node(), &claims, Choice::Packing, &mut steps)
}

/// Allocates and charges a claim, and returns its devices' names.
fn give(inventory: &mut Inventory, claim: ClaimSpec) -> Result<String, Miss> {
    let allocation = allocate(inventory, &[claim], AMPLE_STEPS)?.allocations.remove(0);
    inventory.charge(&allocation, &mut Touched::default());
    let names: Vec<&str> = allocation.grants.iter().map(|grant| &*grant.device.name).collect();
    Ok(names.join(" "))
}
