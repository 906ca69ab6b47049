//! `windlass explain` and `windlass status` on manifests.

use windlass_testbed::objects::*;

use crate::support::*;

pub fn on(objects: &[Object], args: &[&str]) -> Run {
    let documents: Vec<_> = objects.iter().map(ToString::to_string).collect();
    windlass(&[args, &["-"]].concat(), documents.join("\n---\n"))
}

pub fn json_on(objects: &[Object], args: &[&str]) -> Value {
    on(objects, &[args, &["-o", "json"]].concat()).json()
}

fn queue(name: &str, gpus: Value) -> Object {
    cluster_object("windlass.dev/v1alpha1", "Queue", name).spec(json!({"resources": {GPU: gpus}}))
}

fn in_queue(queue: &str, pods: Vec<Object>) -> Vec<Object> {
    pods.into_iter().map(|pod| pod.label("windlass.dev/queue", queue)).collect()
}

fn bound(pods: Vec<Object>, node: &str) -> Vec<Object> {
    pods.into_iter().map(|pod| pod.on(node)).collect()
}

fn remedies(explanation: &Value) -> Vec<&str> {
    let tried = explanation["remedies"].as_array().unwrap().iter();
    tried.filter(|it| it["fits"] == true).map(|it| it["message"].as_str().unwrap()).collect()
}

#[test]
fn work_ahead_in_line_takes_its_room_first() {
    let explain = |name| windlass(&["explain", name, "examples/two-jobs.yaml"], "").stdout;
    let first = explain("job/train-a");
    assert!(first.starts_with("Job default/train-a would be placed now.\n"), "{first}");
    assert!(first.contains("PLACE ") && !first.contains("TRIED"), "{first}");
    let second = explain("train-b");
    let words =
        ["Gang default/train-b is waiting.", "Insufficient nvidia.com/gpu", "fits if it waits"];
    assert!(words.iter().all(|words| second.contains(words)), "{second}");
}

#[test]
fn every_spelling_finds_the_same_gang() {
    let objects = [nodes(1, 4), gang("a", 6, 1)].concat();
    for name in ["a", "gang/a", "default/a", "a-3", "pod/a-3", "po/a-3", "pods/default/a-3"] {
        let explanation = json_on(&objects, &["explain", name]);
        assert_eq!(explanation["gang"], "default/a", "{name}");
        assert_eq!(explanation["waiting"].as_array().unwrap().len(), 6, "{name}");
        assert_eq!(remedies(&explanation), ["fits if its minimum is lowered to 4"], "{name}");
    }
    assert!(on(&objects, &["explain", "a", "-o", "yaml"]).stdout.contains("state: Waiting\n"));
}

#[test]
fn an_unknown_or_ambiguous_name_is_refused_with_the_nearest_ones() {
    let twins = ["x", "y"].map(|namespace| pod("twin", 1).namespace(namespace));
    let objects = [nodes(1, 4), gang("train", 2, 1), twins.into()].concat();
    for (args, words) in [
        (&["explain", "trian"][..], "the nearest are gang/default/train, "),
        (&["explain", "job/train"], "the nearest are gang/default/train, "),
        (&["explain", "twin"], "pod/x/twin, pod/y/twin"),
        (&["explain", "twin", "-n", "z"], "the nearest are pod/x/twin, "),
        (&["explain", ""], "there is no pod, gang or workload"),
        (&["status", "train"], "no pod named \"train\"; the nearest are pod/default/train-0"),
        (&["status", "examples/missing.yaml"], "examples/missing.yaml"),
    ] {
        let run = on(&objects, args);
        assert_eq!((run.code, &*run.stdout), (Some(2), ""), "{args:?}");
        assert!(run.stderr.contains(words), "{args:?}: {}", run.stderr);
    }
    assert_eq!(json_on(&objects, &["explain", "twin", "-n", "y"])["name"], "y/twin");
}

#[test]
fn a_preemptor_is_told_its_node_and_victim_and_the_victim_its_fate() {
    let urgent = pod("urgent", 4).spec(json!({"priority": 10}));
    let objects =
        [nodes(1, 4), vec![pod("low", 4).on("n0"), pod("idle", 0).on("n0"), urgent]].concat();
    let eviction = json!([{"pod": "default/low", "for": "default/urgent"}]);
    let winner = json_on(&objects, &["explain", "urgent"]);
    assert_eq!(winner["state"], "WouldBePlaced");
    assert_eq!(winner["placements"], json!([{"pod": "default/urgent", "node": "n0"}]));
    assert_eq!(winner["evictions"], eviction);
    let victim = json_on(&objects, &["explain", "low"]);
    assert_eq!((&victim["state"], &victim["evictions"]), (&json!("WouldBeEvicted"), &eviction));
    assert!(on(&objects, &["explain", "idle"]).stdout.starts_with("Pod default/idle is running."));
}

#[test]
fn pods_that_nothing_can_be_tried_for_say_why() {
    let gates = json!({"schedulingGates": [{"name": "example.com/hold"}]});
    let members = pods("a", 3, 1).into_iter().map(|pod| pod.in_gang("a", 1));
    let mut objects: Vec<_> = members.chain(nodes(1, 0)).collect();
    objects[1] = objects[1].clone().spec(gates);
    objects.extend([
        pod("foreign", 0).spec(json!({"schedulerName": "other"})),
        pod("done", 0).on("n0").with(json!({"status": {"phase": "Succeeded"}})),
        job("paused", 2, pod("", 0)).spec(json!({"suspend": true})),
    ]);
    let explain = |name| json_on(&objects, &["explain", name, "--scheduler-name", "windlass"]);
    assert_eq!(explain("a-0")["reason"], "Unschedulable");
    assert_eq!(explain("a-1")["reason"], "SchedulingGated");
    assert_eq!(explain("foreign")["state"], "OtherScheduler");
    assert_eq!(explain("done")["state"], "Finished");
    assert_eq!(explain("job/paused")["state"], "NoPods");
}

#[test]
fn the_quota_that_it_asks_for_is_just_enough_to_start_the_gang() {
    let cluster = |quota: u32| {
        let queues =
            vec![queue("research", json!({"quota": quota})), queue("other", json!({"quota": 2}))];
        let borrowers = in_queue("other", bound(pods("borrower", 8, 1), "n0"));
        [nodes(1, 8), queues, borrowers, in_queue("research", gang("train", 6, 1))].concat()
    };
    let short = json_on(&cluster(1), &["explain", "train"]);
    let remedy =
        "needs 5 more GPUs of quota in queue research, which would preempt 6 of other queues' pods";
    assert_eq!(remedies(&short).first(), Some(&remedy), "{short:#}");
    let enough = json_on(&cluster(6), &["explain", "train"]);
    assert_eq!(enough["state"], "WouldBePlaced");
    assert_eq!(enough["evictions"].as_array().unwrap().len(), 6);
}

#[test]
fn every_ceiling_in_the_way_is_named() {
    let team = queue("research", json!({"quota": 2, "limit": 4})).spec(json!({"parent": "org"}));
    let queues = vec![queue("org", json!({"quota": 2, "limit": 5})), team];
    let objects = [nodes(1, 8), queues, in_queue("research", gang("train", 6, 1))].concat();
    let explanation = json_on(&objects, &["explain", "train"]);
    assert_eq!(explanation["reason"], "QuotaExceeded");
    let both =
        "needs 2 more GPUs in the limit of queue research and 1 more GPU in the limit of queue org";
    assert_eq!(remedies(&explanation), [both, "fits if its minimum is lowered to 4"]);
}

#[test]
fn status_shows_the_present_and_places_nothing() {
    let under =
        |name, parent| queue(name, json!({"quota": 4, "limit": 6})).spec(json!({"parent": parent}));
    let queues = vec![
        queue("org", json!({"quota": 8})),
        queue("other", json!({})),
        under("team", "org"),
        under("stray", "gone"),
    ];
    let short = bound(gang("short", 3, 1)[..1].into(), "n0");
    let work = [bound(gang("a", 2, 1), "n0"), gang("b", 2, 1), short].concat();
    let objects = [nodes(1, 8), queues, in_queue("team", work)].concat();

    let status = json_on(&objects, &["status"]);
    let column = |list: &str, field: &str| -> Value {
        status[list].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    };
    assert_eq!(column("queues", "name"), json!(["org", "team", "other", "stray"]));
    let account = json!({
        "resource": GPU, "used": "3", "reserved": "0", "quota": "4", "limit": "6", "fairShare": "5", "waiting": "2",
    });
    assert_eq!(status["queues"][1]["resources"], json!([account]));
    assert!(status["queues"][3]["problem"].as_str().unwrap().contains("gone"));
    assert_eq!(column("gangs", "state"), json!(["Running", "Waiting", "BelowMinimum"]));
    assert_eq!(column("gangs", "running"), json!([2, 0, 1]));

    assert_eq!(json_on(&objects, &["status", "gangs"]), json!({"gangs": status["gangs"]}));
    let table = on(&objects, &["status", "queues,pools"]).stdout;
    assert!(table.contains("\n  team ") && table.contains("No device pools."), "{table}");
    assert!(!table.contains("GANG"), "{table}");
}
