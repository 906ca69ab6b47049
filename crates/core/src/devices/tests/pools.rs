use super::*;
use crate::devices::PoolState;

fn publish(inventory: &mut Inventory, slice: DeviceSlice) -> Touched {
    inventory.set_slice(&slice.name.clone(), Some(slice))
}

#[test]
fn only_the_newest_generation_counts_and_only_when_complete() {
    let mut inventory = inventory([slice("p", vec![device("old", &[])])]);
    let part = |name: &str| DeviceSlice {
        name: name.into(),
        generation: 2,
        slice_count: 2,
        ..slice("p", vec![device(name, &[])])
    };
    publish(&mut inventory, part("a"));
    let Err(Miss::Pool { state, .. }) = give(&mut inventory, claim([any(1)])) else {
        panic!("the pool is being updated");
    };
    assert_eq!(state, PoolState::Incomplete { slices: 1, expected: 2 });
    publish(&mut inventory, part("b"));
    assert_eq!(give(&mut inventory, claim([any(2)])).unwrap(), "a b");
    for name in ["a", "b"] {
        inventory.set_slice(&name.into(), None);
    }
    assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "old");
}

#[test]
fn an_invalid_pool_blocks_all_but_leaves_other_pools_usable() {
    let twice = slice("a", vec![device("x", &[]), device("x", &[])]);
    let uncounted = DeviceSlice { counter_sets: Vec::new(), ..mig(1) };
    for broken in [twice, uncounted] {
        let mut inventory = inventory([broken, slice("z", vec![device("good", &[])])]);
        let all = claim([Alternative { count: None, ..any(1) }]);
        std::assert_matches!(give(&mut inventory, all), Err(Miss::Pool { .. }));
        assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "good");
    }
}

#[test]
fn a_device_that_is_withdrawn_and_published_again_is_still_taken() {
    let mut inventory = inventory([mig(1)]);
    let whole = claim([selected(1, "profile", &[7])]);
    let allocation = allocate(&inventory, &[whole], AMPLE_STEPS).unwrap().allocations.remove(0);
    inventory.charge(&allocation, &mut Touched::default());
    inventory.set_slice(&"mig".into(), None);
    publish(&mut inventory, mig(1));
    assert!(give(&mut inventory, claim([any(1)])).is_err());
    inventory.set_slice(&"mig".into(), None);
    inventory.release(&allocation, &mut Touched::default());
    assert!(inventory.is_empty());
}

#[test]
fn rules_taint_and_quarantine_ignores_tolerations() {
    let mut inventory = inventory([slice("p", numbered(3))]);
    let taint = Some(Taint { key: "repair".into(), value: "".into(), effect: Effect::NoSchedule });
    let rule = DeviceTaintRule { device: Some("0".into()), taint, ..DeviceTaintRule::default() };
    assert_eq!(*inventory.set_rule(&"rule".into(), Some(rule)).nodes, ["n0".into()]);
    let sick = DeviceId { pool: slice("p", Vec::new()).pool, name: "1".into() };
    inventory.set_quarantined(&sick, true);
    let summary = &inventory.summaries()[0];
    assert_eq!((summary.total, summary.free, summary.tainted, summary.quarantined), (3, 1, 1, 1));

    let tolerant = || claim([Alternative { tolerations: vec![Default::default()], ..any(1) }]);
    assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "2");
    assert_eq!(give(&mut inventory, tolerant()).unwrap(), "0");
    assert!(give(&mut inventory, tolerant()).is_err());
    inventory.set_quarantined(&sick, false);
    assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "1");
}

#[test]
fn a_device_that_spans_nodes_draws_counters_on_all_of_them() {
    let mut pool = mig(1);
    let rack = NodeTerm { labels: Selector(vec![Requirement::equals("rack", "a")]), name: vec![] };
    pool.devices.last_mut().unwrap().reach = Reach::Matching(rack.clone().into());
    let mut inventory = inventory([pool]);
    let other = Node { name: "n1".into(), labels: [("rack", "a")].into_iter().collect(), ..node() };
    let claims = [claim([any(1)]).into()];
    let found = inventory.allocate(&other, &claims, Choice::Packing, &mut 1000).unwrap();
    assert_eq!(found.allocations[0].nodes, NodeSelector::AnyOf(vec![rack]));
    inventory.charge(&found.allocations[0], &mut Touched::default());
    assert!(give(&mut inventory, claim([any(1)])).is_err());
}

#[test]
fn a_second_allocation_of_one_device_is_noticed() {
    let mut inventory = inventory([slice("p", numbered(1))]);
    let found = allocate(&inventory, &[claim([any(1)])], AMPLE_STEPS).unwrap();
    let overdrawn = [(); 2].map(|()| {
        inventory.charge(&found.allocations[0], &mut Touched::default());
        inventory.is_overdrawn(&found.allocations[0].grants[0].device)
    });
    assert_eq!(overdrawn, [false, true]);
}
