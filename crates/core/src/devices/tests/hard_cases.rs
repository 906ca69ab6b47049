//! Claims on which a plain depth-first search takes seconds or for ever, and upstream's defects.

use super::*;
use crate::devices::Supply;

const FEW_STEPS: u64 = 5_000;

#[track_caller]
fn refusal(pool: DeviceSlice, claims: &[ClaimSpec]) -> Miss {
    let miss = allocate(&inventory([pool]), claims, FEW_STEPS).unwrap_err();
    assert_ne!(miss, Miss::Undecided);
    miss
}

#[test]
fn what_cannot_be_had_is_refused_within_few_steps() {
    for (name, pool, claims) in impossible_cases() {
        let answer = allocate(&inventory([pool]), &claims, FEW_STEPS);
        assert!(answer.is_err_and(|miss| miss != Miss::Undecided), "{name}");
    }
}

#[test]
fn one_device_too_many_is_refused_by_counting() {
    let Miss::Short { supply, .. } = refusal(slice("p", numbered(31)), &[claim([any(32)])]) else {
        panic!("the request is short");
    };
    assert_eq!(supply, Supply { wanted: 32, free: 31, ..Supply::default() });
}

#[test]
fn a_wide_request_leaves_a_narrow_one_its_devices() {
    let wanted = claim([any(16), selected(16, "index", &Vec::from_iter(0..16))]);
    assert!(allocate(&inventory([slice("p", numbered(32))]), &[wanted], FEW_STEPS).is_ok());
}

#[test]
fn groups_that_are_all_too_small_are_refused() {
    let devices = (0..120).map(|index| device(index, &[("numa", &[index / 15])])).collect();
    let miss = refusal(slice("p", devices), &[constrained(claim([any(16)]), "numa", false)]);
    assert_eq!(miss, Miss::Constraint { claim: 0, attribute: "numa".into() });
}

#[test]
fn a_spent_budget_is_not_a_refusal() {
    let inventory = inventory([slice("p", numbered(32))]);
    assert_eq!(allocate(&inventory, &[claim([any(32)])], 10), Err(Miss::Undecided));
}

#[test]
fn a_rejected_partition_keeps_no_counters() {
    let mut pool = mig(1);
    let taint = Taint { key: "bad".into(), value: "".into(), effect: Effect::NoSchedule };
    pool.devices.iter_mut().find(|device| &*device.name == "0-4g-0").unwrap().taints.push(taint);
    let wanted = claim([selected(1, "profile", &[4, 7])]);
    assert_eq!(give(&mut inventory([pool]), wanted).unwrap(), "0-7g-0");
}

#[test]
fn pools_of_one_name_under_two_drivers_have_their_own_counters() {
    let mut other = mig(1);
    (other.name, other.pool.driver) = ("other".into(), "other.example.com".into());
    let mut inventory = inventory([mig(1), other]);
    assert_eq!(
        give(&mut inventory, claim([selected(2, "profile", &[7])])).unwrap(),
        "0-7g-0 0-7g-0"
    );
}

#[test]
fn a_distinct_attribute_is_compared_with_every_device_picked() {
    let devices =
        [1, 2, 1].iter().zip(0..).map(|(v, name)| device(name, &[("v", &[*v])])).collect();
    refusal(slice("p", devices), &[constrained(claim([any(3)]), "v", true)]);
}

#[test]
fn a_list_is_whole_again_after_backtracking() {
    let values: [&[i64]; 4] = [&[1, 2], &[1], &[2], &[2]];
    let devices = values.iter().zip(0..).map(|(v, name)| device(name, &[("v", v)])).collect();
    let wanted = constrained(claim([any(3)]), "v", false);
    assert_eq!(give(&mut inventory([slice("p", devices)]), wanted).unwrap(), "0 2 3");
}
