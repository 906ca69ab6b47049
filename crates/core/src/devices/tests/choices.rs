use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn ties_follow_pool_and_slice_names_then_the_drivers_order() {
    let mut late = slice("a", vec![device("z", &[]), device("y", &[])]);
    late.slice_count = 2;
    let early = DeviceSlice { name: "0".into(), devices: vec![device("x", &[])], ..late.clone() };
    let mut inventory = inventory([slice("b", vec![device("w", &[])]), late, early]);
    assert_eq!(give(&mut inventory, claim([any(1), any(2), any(1)])).unwrap(), "x z y w");
}

#[test]
fn pools_with_binding_conditions_go_last() {
    let handling = Handling { binding_conditions: vec!["Attached".into()], ..Handling::default() };
    let slow = Device { handling: Some(handling.into()), ..device("slow", &[]) };
    let mut inventory = inventory([slice("a", vec![slow]), slice("b", vec![device("quick", &[])])]);
    assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "quick");
}

#[test]
fn small_partitions_fill_one_gpu_and_keep_its_large_placements() {
    let mut inventory = inventory([mig(2)]);
    let profile = |profile| claim([selected(1, "profile", &[profile])]);
    let given = [1, 2, 7, 4].map(|size| give(&mut inventory, profile(size)).unwrap());
    assert_eq!(given, ["0-1g-6", "0-2g-4", "1-7g-0", "0-4g-0"]);
    assert_eq!(*inventory.gpu_room(&node()), [0, 0]);
}

#[test]
fn a_share_goes_where_it_fits_most_tightly() {
    let devices = numbered(3).into_iter().map(|device| shareable(device, 1000)).collect();
    let mut inventory = inventory([slice("p", devices)]);
    let given =
        [500, 700, 300, 400].map(|size| give(&mut inventory, claim([share(size)])).unwrap());
    assert_eq!(given, ["0", "1", "1", "0"]);
    assert_eq!(*inventory.gpu_room(&node()), [100, 0, 1000]);
    let estimate = inventory.estimate(&node(), &[claim([share(100)]).into()]);
    assert_eq!((estimate.copies, &*estimate.gpus), (11, &[100][..]));
}

#[test]
fn single_gpus_do_not_break_a_second_pair() {
    for attribute in ["resource.kubernetes.io/pcieRoot", "island"] {
        let devices = (0..4).map(|index| device(index, &[(attribute, &[index % 2])])).collect();
        let mut inventory = inventory([slice("p", devices)]);
        inventory.count_grouping(&"island".into(), 1);
        let given = [(); 2].map(|()| give(&mut inventory, claim([any(1)])).unwrap());
        assert_eq!(given, ["0", "2"]);
    }
}

#[test]
fn a_matched_claim_takes_the_smallest_group_that_is_enough() {
    let devices = (0..6).map(|index| device(index, &[("numa", &[index / 4])])).collect();
    let wanted = constrained(claim([any(2)]), "numa", false);
    assert_eq!(give(&mut inventory([slice("p", devices)]), wanted).unwrap(), "4 5");
}

#[test]
fn a_derived_attribute_shadows_the_published_one() {
    let parity = expression("index % 2", |device| match device.attribute("index") {
        Some(Attribute::One(Scalar::Int(index))) => Ok(Attribute::One(Scalar::Int(index % 2))),
        _ => Err("no index".into()),
    });
    let request = Alternative { derived: vec![("index".into(), parity)], ..any(2) };
    let wanted = constrained(claim([request]), "index", false);
    assert_eq!(give(&mut inventory([slice("p", numbered(3))]), wanted).unwrap(), "0 2");
}

#[test]
fn shares_are_rounded_up_to_what_the_policy_allows() {
    let capacity = |sizes| {
        let policy = Some(Box::new(SharePolicy { default: Some(4), sizes }));
        Capacity { name: "memory".into(), total: 20, policy }
    };
    let asked = [None, Some(1), Some(5), Some(10), Some(11)];
    let range = capacity(ShareSizes::Range { min: 4, max: Some(12), step: 3 });
    assert_eq!(asked.map(|n| range.consumption(n)), [Some(4), Some(4), Some(7), Some(10), None]);
    let listed = capacity(ShareSizes::OneOf(vec![4, 10]));
    assert_eq!(asked.map(|n| listed.consumption(n)), [Some(4), Some(4), Some(10), Some(10), None]);
}

#[test]
fn a_failing_selector_is_reported_only_for_a_device_that_is_needed() {
    let mut inventory =
        inventory([slice("p", vec![device("a", &[("v", &[1])]), device("b", &[])])]);
    let wanted = || claim([selected(1, "v", &[1])]);
    assert_eq!(give(&mut inventory, wanted()).unwrap(), "a");
    let Err(Miss::Broken { problem: Problem::Invalid(text), .. }) = give(&mut inventory, wanted())
    else {
        panic!("the selector fails on b");
    };
    assert!(text.ends_with("fails on a device of gpu.example.com: no such key: v"), "{text}");
    assert_eq!(give(&mut inventory, claim([any(1)])).unwrap(), "b");
    std::assert_matches!(give(&mut inventory, wanted()), Err(Miss::Short { .. }));
}

#[test]
fn an_expression_runs_once_for_each_distinct_device() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let counted = expression("counted", |_| {
        RUNS.fetch_add(1, Ordering::Relaxed);
        Ok(Attribute::One(Scalar::Bool(true)))
    });
    let pool = slice("p", (0..8).map(|index| device(index, &[("numa", &[index / 4])])).collect());
    let mut inventory = inventory([pool.clone()]);
    for _ in 0..8 {
        give(&mut inventory, claim([Alternative { selectors: vec![counted.clone()], ..any(1) }]))
            .unwrap();
        inventory.set_slice(&pool.name, Some(pool.clone()));
    }
    assert_eq!(RUNS.load(Ordering::Relaxed), 2);
}

#[test]
fn configurations_follow_the_chosen_alternatives() {
    let mut inventory = inventory([slice("p", numbered(2))]);
    let class =
        DeviceClass { name: "any".into(), configs: vec!["class".into()], ..Default::default() };
    inventory.set_class(&"any".into(), Some(class));
    let config = |from_class, opaque: &str, requests: &[&str]| {
        let requests = requests.iter().map(|name| Name::from(*name)).collect();
        DeviceConfig { from_class, requests, opaque: opaque.into() }
    };
    let mut wanted = lists([vec![any(2), any(1)], vec![any(1)]]);
    wanted.configs = vec![
        config(false, "unchosen", &["r0/0"]),
        config(false, "chosen", &["r0/1"]),
        config(false, "all", &["r0", "r1"]),
    ];
    let found = allocate(&inventory, &[wanted], AMPLE_STEPS).unwrap();
    let expected =
        [config(true, "class", &[]), config(false, "chosen", &["r0/1"]), config(false, "all", &[])];
    assert_eq!((found.fallbacks, &*found.allocations[0].configs), (1, &expected[..]));
}
