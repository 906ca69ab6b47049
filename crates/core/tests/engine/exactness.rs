//! Small gangs of unlike members, against brute force.

use std::collections::HashSet;

use proptest::prelude::*;
use windlass_core::object::*;

use crate::world::*;

#[derive(Clone, Copy, Debug)]
enum Rule {
    None,
    OnlyIn(usize),
    ApartOnHosts(usize),
    InZoneWith(usize),
    SpreadOverZones,
}

#[derive(Clone, Debug)]
struct Want {
    cpus: i64,
    gpus: i64,
    app: usize,
    rule: Rule,
}

#[derive(Clone, Debug)]
struct Host {
    cpus: i64,
    gpus: i64,
    zone: usize,
}

type Assignment = Vec<Option<usize>>;

/// Whether the pod may be bound next, by the rules as Kubernetes states them.
fn admits(hosts: &[Host], wants: &[Want], placed: &Assignment, pod: usize, host: usize) -> bool {
    let (want, zone) = (&wants[pod], hosts[host].zone);
    let others = || wants.iter().zip(placed).filter_map(|(want, host)| Some((want, (*host)?)));
    let here = || others().filter(|(_, at)| *at == host).map(|(want, _)| want);
    let count =
        |app, zone| others().filter(|(o, at)| o.app == app && hosts[*at].zone == zone).count();
    let own_rule = match want.rule {
        Rule::None => true,
        Rule::OnlyIn(wanted) => zone == wanted,
        Rule::ApartOnHosts(app) => here().all(|other| other.app != app),
        Rule::InZoneWith(app) => {
            count(app, zone) > 0 || (app == want.app && others().all(|(other, _)| other.app != app))
        }
        Rule::SpreadOverZones => {
            hosts.iter().all(|h| count(want.app, zone) <= count(want.app, h.zone))
        }
    };
    own_rule
        && here().all(|other| !matches!(other.rule, Rule::ApartOnHosts(app) if app == want.app))
        && here().map(|other| other.cpus).sum::<i64>() + want.cpus <= hosts[host].cpus
        && here().map(|other| other.gpus).sum::<i64>() + want.gpus <= hosts[host].gpus
}

/// Whether some order of bindings, each among `allowed`, places `min` pods.
fn can_place(
    hosts: &[Host],
    wants: &[Want],
    min: usize,
    allowed: impl Fn(usize, usize) -> bool,
) -> bool {
    let (mut seen, mut open) = (HashSet::new(), vec![vec![None; wants.len()]]);
    while let Some(placed) = open.pop() {
        if placed.iter().flatten().count() >= min {
            return true;
        }
        for pod in (0..wants.len()).filter(|pod| placed[*pod].is_none()) {
            for host in (0..hosts.len()).filter(|host| allowed(pod, *host)) {
                let mut next = placed.clone();
                next[pod] = Some(host);
                if admits(hosts, wants, &placed, pod, host) && seen.insert(next.clone()) {
                    open.push(next);
                }
            }
        }
    }
    false
}

fn schedule(hosts: &[Host], wants: &[Want], min: usize) -> (World, Assignment) {
    let mut world = World::new(hosts.iter().enumerate().map(|(index, host)| Node {
        allocatable: [(CPU, host.cpus * 1000), (GPU, host.gpus), (PODS, 110)].into_iter().collect(),
        ..in_zone(node(&index.to_string(), 0), &host.zone.to_string())
    }));
    world.submit(wants.iter().enumerate().map(|(index, want)| {
        let mut pod = member("a", index, min as u32, 0);
        let (shape, app) = (&mut pod.shape, want.app.to_string());
        shape.requests = [(CPU, want.cpus * 1000), (GPU, want.gpus)].into_iter().collect();
        match want.rule {
            Rule::None => {}
            Rule::OnlyIn(zone) => {
                shape.nodes.selector.0.push(Requirement::equals("zone", zone.to_string()))
            }
            Rule::ApartOnHosts(app) => {
                shape.neighbours.anti_affinity.push(term(&app.to_string(), HOST))
            }
            Rule::InZoneWith(app) => shape.neighbours.affinity.push(term(&app.to_string(), "zone")),
            Rule::SpreadOverZones => shape.neighbours.spread.push(spread(&app, "zone", true)),
        }
        Pod { labels: [("app", app)].into_iter().collect(), ..pod }
    }));
    let node_of = |index| world.node_of(&format!("a-{index}")).map(|node| node.parse().unwrap());
    let placed = (0..wants.len()).map(node_of).collect();
    (world, placed)
}

fn check(hosts: &[Host], wants: &[Want], spare: usize) -> Result<(), TestCaseError> {
    let min = wants.len().saturating_sub(spare).max(1);
    let (world, placed) = schedule(hosts, wants, min);
    let count = placed.iter().flatten().count();
    prop_assert!(can_place(hosts, wants, count, |pod, host| placed[pod] == Some(host)));
    if count < min {
        prop_assert_eq!(count, 0);
        prop_assert!(!can_place(hosts, wants, min, |_, _| true));
        prop_assert!(
            world.engine.waiting().all(|(_, wait)| wait.unwrap().reason() == "Unschedulable")
        );
    }
    Ok(())
}

fn hosts() -> impl Strategy<Value = Vec<Host>> {
    let host =
        (3..11i64, 1..7i64, 0..3usize).prop_map(|(cpus, gpus, zone)| Host { cpus, gpus, zone });
    prop::collection::vec(host, 2..=6)
}

fn want(rule: impl Strategy<Value = Rule>) -> impl Strategy<Value = Want> {
    (1..7i64, 0..5i64, 0..2usize, rule).prop_map(|(cpus, gpus, app, rule)| Want {
        cpus,
        gpus,
        app,
        rule,
    })
}

fn any_rule() -> impl Strategy<Value = Rule> {
    prop_oneof![
        2 => Just(Rule::None),
        1 => (0..3usize).prop_map(Rule::OnlyIn),
        2 => (0..2usize).prop_map(Rule::ApartOnHosts),
        2 => (0..2usize).prop_map(Rule::InZoneWith),
        2 => Just(Rule::SpreadOverZones),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn members_of_different_sizes(
        hosts in hosts(),
        wants in prop::collection::vec(want(Just(Rule::None)), 2..=8),
        spare in 0..3usize,
    ) {
        check(&hosts, &wants, spare)?;
    }

    #[test]
    fn members_with_rules_about_each_other(
        hosts in hosts(),
        wants in prop::collection::vec(want(any_rule()), 2..=8),
        spare in 0..3usize,
    ) {
        check(&hosts, &wants, spare)?;
    }

    #[test]
    fn identical_members(hosts in hosts(), want in want(any_rule()), size in 2..=6usize) {
        check(&hosts, &vec![want; size], 0)?;
    }
}
