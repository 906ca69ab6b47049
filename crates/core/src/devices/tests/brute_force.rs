//! Compares the allocator with trying everything, under rules that are written out again here.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

use super::{any, *};

const CAPACITY: Milli = 4;
const COUNTER: Milli = 4;

/// One device given to one request of one claim.
#[derive(Clone, Copy)]
struct Given<'a> {
    claim: usize,
    to: &'a Alternative,
    device: &'a Device,
}

impl Given<'_> {
    fn amount(&self) -> Milli {
        self.to.capacity.first().map_or(CAPACITY, |(_, amount)| *amount)
    }

    fn is_eligible(&self) -> bool {
        let passes = |selector: &Expression| {
            selector.program.evaluate(&self.device.description, &mut { MAX_EXPRESSION_COST })
                == Ok(Attribute::One(Scalar::Bool(true)))
        };
        self.to.selectors.iter().all(passes)
            && (self.to.capacity.is_empty() || self.device.description.shareable)
    }
}

fn devices_hold(given: &[Given], devices: &[Device]) -> bool {
    let uses = |device: &Device| -> Vec<&Given> {
        given.iter().filter(|each| each.device.name == device.name).collect()
    };
    let occupied = |device: &&Device| uses(device).iter().any(|each| !each.to.admin);
    let device_holds = |device: &Device| {
        let uses = uses(device);
        let occupying = uses.iter().filter(|each| !each.to.admin);
        match device.description.shareable {
            true => occupying.map(|each| each.amount()).sum::<Milli>() <= CAPACITY,
            false => {
                let once = |a: &&Given| uses.iter().filter(|b| a.claim == b.claim).count() == 1;
                occupying.count() <= 1 && uses.iter().all(once)
            }
        }
    };
    let set_holds = |set: &str| {
        let draws = devices.iter().filter(occupied).flat_map(|device| &device.draws);
        let draws: Vec<_> = draws.filter(|draw| &*draw.set == set).collect();
        let all_in = |group: &str| draws.iter().all(|draw| draw.groups.contains(&group.into()));
        draws.iter().map(|draw| draw.counters[0].1).sum::<Milli>() <= COUNTER
            && (draws.iter().all(|draw| draw.groups.is_empty()) || all_in("x") || all_in("y"))
    };
    devices.iter().all(device_holds) && set_holds("s") && set_holds("t")
}

fn constraint_holds(given: &[Given], claim: usize, constraint: &DeviceConstraint) -> bool {
    let covered = given.iter().filter(|g| g.claim == claim && g.to.is_among(&constraint.requests));
    let sets = covered.map(|each| each.device.description.attribute(&constraint.attribute));
    let Some(sets) = sets.collect::<Option<Vec<_>>>() else { return false };
    let holders = |value: &Scalar| sets.iter().filter(|set| set.values().contains(value)).count();
    let mut values = sets.iter().flat_map(|set| set.values());
    match constraint.distinct {
        true => values.all(|value| holders(value) == 1),
        false => sets.is_empty() || values.any(|value| holders(value) == sets.len()),
    }
}

fn is_valid(given: &[Given], devices: &[Device], claims: &[ClaimSpec]) -> bool {
    let tolerated = |each: &Given| each.device.taints.is_empty() || !each.to.tolerations.is_empty();
    given.iter().all(|each| each.is_eligible() && tolerated(each))
        && devices_hold(given, devices)
        && claims.iter().enumerate().all(|(index, claim)| {
            claim.constraints.iter().all(|constraint| constraint_holds(given, index, constraint))
        })
}

fn can_extend<'a>(
    given: &[Given<'a>],
    asked: &[(usize, &'a Alternative)],
    devices: &'a [Device],
    claims: &[ClaimSpec],
) -> bool {
    let Some((&(claim, to), rest)) = asked.split_first() else { return true };
    let eligible = devices.iter().map(|device| Given { claim, to, device });
    let eligible: Vec<_> = eligible.filter(Given::is_eligible).collect();
    let count = to.count.unwrap_or(eligible.len().max(1) as u32);
    (0..1u32 << eligible.len()).filter(|subset| subset.count_ones() == count).any(|subset| {
        let added = eligible.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
        let given: Vec<_> = given.iter().chain(added.map(|(_, each)| each)).copied().collect();
        is_valid(&given, devices, claims) && can_extend(&given, rest, devices, claims)
    })
}

/// The first list of alternatives that has a solution.
fn best_alternatives<'a>(
    devices: &'a [Device],
    claims: &'a [ClaimSpec],
) -> Option<Vec<(usize, &'a Alternative)>> {
    let mut lists = vec![Vec::new()];
    for (index, claim) in claims.iter().enumerate() {
        for request in &claim.requests {
            let extended = lists.iter().flat_map(|list: &Vec<_>| {
                request.alternatives.iter().map(|each| [&list[..], &[(index, each)]].concat())
            });
            lists = extended.collect();
        }
    }
    lists.into_iter().find(|asked| can_extend(&[], asked, devices, claims))
}

fn devices() -> impl Strategy<Value = Vec<Device>> {
    let groups = prop_oneof![3 => Just(vec![]), 1 => subsequence(vec!["x", "y"], 1..=2)];
    let draws = (subsequence(vec!["s", "t"], 0..=2), 1..=3 as Milli, groups);
    let values = weighted(0.95, subsequence(vec![0, 1, 2, 3], 1..=2));
    let flags = (prop::bool::weighted(0.3), prop::bool::weighted(0.08));
    vec((0..3i64, 0..2i64, values, weighted(0.5, draws), flags), 3..=7).prop_map(|devices| {
        let devices = devices.into_iter().enumerate();
        let devices = devices.map(|(name, (kind, numa, values, draws, (shared, tainted)))| {
            let (kind, numa) = ([kind], [numa]);
            let mut attributes = vec![("kind", &kind[..]), ("numa", &numa[..])];
            attributes.extend(values.as_deref().map(|values| ("list", values)));
            let mut device = device(name, &attributes);
            if let Some((sets, amount, groups)) = draws {
                device.draws.extend(sets.into_iter().map(|set| Draw {
                    set: set.into(),
                    counters: vec![("c".into(), amount)],
                    groups: groups.iter().map(|group| Name::from(*group)).collect(),
                }));
            }
            let taint = Taint { key: "k".into(), value: "".into(), effect: Effect::NoSchedule };
            device.taints.extend(tainted.then_some(taint));
            if shared { shareable(device, CAPACITY) } else { device }
        });
        devices.collect()
    })
}

fn claims() -> impl Strategy<Value = Vec<ClaimSpec>> {
    let count = prop_oneof![12 => Just(Some(1)), 5 => Just(Some(2)), 1 => Just(None)];
    let kinds = weighted(0.4, subsequence(vec![0, 1, 2], 1..=2));
    let alternative = (count, kinds, weighted(0.25, 1..=3 as Milli), prop::bool::weighted(0.2));
    let alternative = alternative.prop_map(|(count, kinds, amount, tolerant)| Alternative {
        count,
        selectors: kinds.iter().map(|kinds| one_of("kind", kinds)).collect(),
        capacity: amount.iter().map(|amount| ("memory".into(), *amount)).collect(),
        tolerations: Vec::from_iter(tolerant.then(DeviceToleration::default)),
        ..any(1)
    });
    let request = prop_oneof![
        8 => vec(alternative.clone(), 1),
        3 => vec(alternative.clone(), 2..=3),
        1 => alternative.prop_map(|plain| vec![Alternative { admin: true, ..plain }]),
    ];
    let scope = prop_oneof![Just(vec![]), subsequence(vec!["r0", "r1", "r0/1"], 1..=2)];
    let attribute = prop::sample::select(vec!["numa", "list"]);
    let constraint =
        (attribute, prop::bool::ANY, scope).prop_map(|(attribute, distinct, scope)| {
            let requests = scope.into_iter().map(Name::from).collect();
            DeviceConstraint { attribute: attribute.into(), distinct, requests }
        });
    let claim = (vec(request, 1..=3), vec(constraint, 0..=2))
        .prop_map(|(requests, constraints)| ClaimSpec { constraints, ..lists(requests) });
    // Repeated claims exercise the rules for twins.
    prop_oneof![vec(claim.clone(), 1..=2), claim.prop_map(|claim| vec![claim; 2])]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_finds_the_best_alternatives_whenever_any_exist(devices in devices(), claims in claims()) {
        let mut pool = slice("p", devices.clone());
        let set = |name: &str| CounterSet { name: name.into(), counters: vec![("c".into(), COUNTER)] };
        pool.counter_sets = vec![set("s"), set("t")];
        let mut inventory = inventory([pool]);
        let (found, best) = match (allocate(&inventory, &claims, AMPLE_STEPS), best_alternatives(&devices, &claims)) {
            (Ok(found), Some(best)) => (found, best),
            (Err(miss), None) if miss != Miss::Undecided => return Ok(()),
            (found, best) => return Err(TestCaseError::fail(format!("{found:?}, not {best:?}"))),
        };

        let mut given = Vec::new();
        for (claim, to) in best {
            let grants = found.allocations[claim].grants.iter().filter(|g| g.request == to.name);
            let mut names: Vec<_> = grants.map(|grant| &grant.device.name).collect();
            names.dedup();
            let all = devices.iter().map(|device| Given { claim, to, device });
            let eligible = all.clone().filter(Given::is_eligible).count();
            prop_assert_eq!(names.len(), to.count.map_or(eligible, |count| count as usize));
            given.extend(all.filter(|each| names.contains(&&each.device.name)));
        }
        let grants = || found.allocations.iter().flat_map(|allocation| &allocation.grants);
        prop_assert_eq!(grants().count(), given.len());
        prop_assert!(is_valid(&given, &devices, &claims));
        let specs: Vec<_> = claims.iter().cloned().map(Arc::new).collect();
        prop_assert!(inventory.estimate(&node(), &specs).copies > 0);

        let tally = |inventory: &Inventory| inventory.pools_on(&node())[0].tally.clone();
        let before = tally(&inventory);
        found.allocations.iter().for_each(|each| inventory.charge(each, &mut Touched::default()));
        prop_assert!(!grants().any(|grant| inventory.is_overdrawn(&grant.device)));
        found.allocations.iter().for_each(|each| inventory.release(each, &mut Touched::default()));
        prop_assert_eq!(tally(&inventory), before);
    }
}
