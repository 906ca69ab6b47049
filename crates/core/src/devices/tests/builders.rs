//! Devices and claims for the tests and for the benchmark.

use super::*;

pub const DRIVER: &str = "gpu.example.com";

/// Stands in for CEL.
struct Function<F>(F);

impl<F: Fn(&Description) -> Result<Attribute, Name> + Send + Sync> Program for Function<F> {
    fn evaluate(&self, device: &Arc<Description>, _: &mut u64) -> Result<Attribute, Name> {
        self.0(device)
    }
}

pub fn expression(
    source: &str,
    function: impl Fn(&Description) -> Result<Attribute, Name> + Send + Sync + 'static,
) -> Expression {
    Expression { source: source.into(), program: Arc::new(Function(function)) }
}

/// Fails on a device without the attribute, as CEL does.
pub fn one_of(name: &'static str, values: &[i64]) -> Expression {
    let values: Vec<_> = values.iter().map(|value| Scalar::Int(*value)).collect();
    expression(&format!("{name} in {values:?}"), move |device| {
        let attribute = device.attribute(name).ok_or(format!("no such key: {name}"))?;
        Ok(Attribute::One(Scalar::Bool(values.contains(&attribute.values()[0]))))
    })
}

pub fn node() -> Node {
    Node { name: "n0".into(), ..Node::default() }
}

pub fn device(name: impl ToString, attributes: &[(&str, &[i64])]) -> Device {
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

pub fn numbered(count: i64) -> Vec<Device> {
    (0..count).map(|index| device(index, &[("index", &[index])])).collect()
}

pub fn shareable(mut device: Device, total: Milli) -> Device {
    let description = Arc::make_mut(&mut device.description);
    description.shareable = true;
    description.capacities = [Capacity { name: "memory".into(), total, policy: None }].into();
    device
}

pub fn slice(name: &str, devices: Vec<Device>) -> DeviceSlice {
    let pool = PoolId { driver: DRIVER.into(), name: name.into() };
    DeviceSlice { name: name.into(), pool, slice_count: 1, devices, ..DeviceSlice::default() }
}

/// GPUs with an A100's placements. A device is named `gpu-profile-first slice`.
pub fn mig(gpus: i64) -> DeviceSlice {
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

pub fn inventory(slices: impl IntoIterator<Item = DeviceSlice>) -> Inventory {
    let mut inventory = Inventory::default();
    let class = DeviceClass { name: "any".into(), ..DeviceClass::default() };
    inventory.set_class(&"any".into(), Some(class));
    for slice in slices {
        inventory.set_slice(&slice.name.clone(), Some(slice));
    }
    inventory
}

pub fn any(count: u32) -> Alternative {
    Alternative { class: "any".into(), count: Some(count), ..Alternative::default() }
}

pub fn selected(count: u32, name: &'static str, values: &[i64]) -> Alternative {
    Alternative { selectors: vec![one_of(name, values)], ..any(count) }
}

pub fn share(amount: Milli) -> Alternative {
    Alternative { capacity: vec![("memory".into(), amount)], ..any(1) }
}

/// Requests are named `r0`, `r1` and so on, and the alternatives of a list `r0/0`, `r0/1`.
pub fn lists(requests: impl IntoIterator<Item = Vec<Alternative>>) -> ClaimSpec {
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

pub fn claim(requests: impl IntoIterator<Item = Alternative>) -> ClaimSpec {
    lists(requests.into_iter().map(|request| vec![request]))
}

pub fn constrained(mut claim: ClaimSpec, attribute: &str, distinct: bool) -> ClaimSpec {
    let attribute = attribute.into();
    claim.constraints.push(DeviceConstraint { attribute, distinct, requests: Vec::new() });
    claim
}

/// Each has no solution, and an exponential number of ways to look for one.
pub fn impossible_cases() -> Vec<(&'static str, DeviceSlice, Vec<ClaimSpec>)> {
    let plain = |count| slice("p", numbered(count));
    let valued = |count, value: fn(i64) -> i64| {
        slice("p", (0..count).map(|index| device(index, &[("v", &[value(index)])])).collect())
    };
    let shared =
        slice("p", numbered(11).into_iter().map(|device| shareable(device, 1000)).collect());
    let narrow = || selected(1, "index", &[63]);
    let profile = |count, profile| selected(count, "profile", &[profile]);
    vec![
        ("32 devices of 31", plain(31), vec![claim([any(32)])]),
        ("12 one-device requests, 11 devices", plain(11), vec![claim(vec![any(1); 12])]),
        ("32 one-device claims, 31 devices", plain(31), vec![claim([any(1)]); 32]),
        (
            "16 of 64, then two requests for the same one",
            plain(64),
            vec![claim([any(16), narrow(), narrow()])],
        ),
        (
            "12 lists of two alternatives, 11 devices",
            plain(11),
            vec![lists(vec![vec![any(2), any(1)]; 12])],
        ),
        (
            "16 matching, in 8 groups of 15",
            valued(120, |n| n / 15),
            vec![constrained(claim([any(16)]), "v", false)],
        ),
        (
            "16 distinct, among 15 values",
            valued(60, |n| n % 15),
            vec![constrained(claim([any(16)]), "v", true)],
        ),
        ("12 shares above a half, 11 GPUs", shared, vec![claim((0..12).map(|n| share(600 + n)))]),
        (
            "8 x 4g, 8 x 3g and a 1g partition, 8 GPUs",
            mig(8),
            vec![claim([profile(8, 4), profile(8, 3), profile(1, 1)])],
        ),
    ]
}
