use windlass_core::object::*;
use windlass_core::{Action, Outcome};

use crate::world::*;

/// A gang of two on full nodes, whose first member has just reported its device unhealthy.
pub fn ailing() -> World {
    let mut world = World::of_gpu_nodes(2, 1);
    world.submit(gang("a", 2, 1));
    let pool = PoolId { driver: "nic.example.com".into(), name: "pool".into() };
    let device = DeviceId { pool, name: "nic-0".into() };
    let grants = vec![Grant { device: device.clone(), ..Grant::default() }];
    let holder = Consumer { kind: ConsumerKind::Pod, name: "a-0".into(), uid: "uid-a-0".into() };
    world.apply(Object::DeviceClaim(Box::new(DeviceClaim {
        key: Key::new("default", "nic"),
        allocation: Some(Allocation { grants, ..Allocation::default() }.into()),
        consumers: vec![holder],
        ..DeviceClaim::default()
    })));
    world.edit("a-0", |pod| {
        let entry = PodClaim { claim: Some("nic".into()), ..PodClaim::default() };
        pod.shape.claims = Some(PodClaims { entries: vec![entry], ..PodClaims::default() }.into());
        let resource = device.to_string().into();
        pod.health =
            vec![HealthReport { resource, health: Health::Unhealthy, ..Default::default() }];
    });
    world
}

fn refuse(world: &mut World, is_refused: fn(&Action) -> bool) {
    world.interference = Box::new(move |it| is_refused(it).then(|| Outcome::Refused("no".into())));
}

#[test]
fn the_evicted_members_room_is_kept_for_its_successor() {
    let mut world = ailing();
    world.submit([pod("rival", 1)]);
    world.run_for(60);
    assert_eq!((world.evicted(), world.node_of("rival")), (vec!["a-0"], None));
    world.submit([member("a", 2, 2, 1)]);
    assert_eq!(world.running("a-"), 2);
}

#[test]
fn nobody_is_evicted_until_the_record_is_stored() {
    let mut world = ailing();
    refuse(&mut world, |action| matches!(action, Action::RecordHealth { .. }));
    world.run_for(60);
    assert_eq!((world.evicted().len(), world.engine.quarantined().len()), (0, 1));
    refuse(&mut world, |_| false);
    world.run_for(20);
    assert_eq!(world.evicted(), ["a-0"]);
}

#[test]
fn a_refused_eviction_is_asked_again_after_a_respite() {
    let mut world = ailing();
    refuse(&mut world, |action| matches!(action, Action::Evict { .. }));
    world.run_for(290);
    assert_eq!((world.evicted().len(), world.running("a-")), (1, 2));
    refuse(&mut world, |_| false);
    world.run_for(30);
    assert_eq!(world.running("a-"), 1);
}

#[test]
fn a_report_counts_even_if_its_pod_and_claim_go_before_the_next_poll() {
    let mut world = ailing();
    world.remove(Kind::DeviceClaim, Key::new("default", "nic"));
    world.delete("a-0");
    world.run_for(1);
    assert_eq!(world.engine.quarantined().len(), 1);
}
