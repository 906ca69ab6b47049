//! Gangs that are declared in other projects' formats, and in the native ones.

use crate::outcome::*;
use crate::support::*;

fn volcano(spec: Value) -> Object {
    object("scheduling.volcano.sh/v1beta1", "PodGroup", "g").spec(spec)
}

fn volcano_task(task: &str, count: usize) -> Vec<Object> {
    some(task, count, |pod| {
        pod.annotation("scheduling.k8s.io/group-name", "g").label("volcano.sh/task-spec", task)
    })
}

fn kai(spec: Value) -> Object {
    object("scheduling.run.ai/v2alpha2", "PodGroup", "g").spec(spec)
}

fn kai_subgroup(name: &str, count: usize) -> Vec<Object> {
    some(name, count, |pod| {
        pod.annotation("pod-group-name", "g").label("kai.scheduler/subgroup-name", name)
    })
}

fn grove(spec: Value) -> Object {
    object("scheduler.grove.io/v1alpha1", "PodGang", "g").spec(spec)
}

fn clique(name: &str, count: usize) -> Vec<Object> {
    some(name, count, |pod| pod.label("grove.io/podgang", "g").label("grove.io/podclique", name))
}

fn in_kueue_group(pod: Object) -> Object {
    pod.label("kueue.x-k8s.io/pod-group-name", "g")
        .annotation("kueue.x-k8s.io/pod-group-total-count", 3)
}

fn in_task_group(pod: Object, name: &str, sizes: &[(&str, u32)]) -> Object {
    let groups: Vec<_> = (sizes.iter())
        .map(|(name, size)| json!({"name": name, "minMember": size, "minResource": {GPU: "1"}}))
        .collect();
    let pod =
        pod.label("applicationId", "app").annotation("yunikorn.apache.org/task-group-name", name);
    if sizes.is_empty() {
        pod
    } else {
        pod.annotation("yunikorn.apache.org/task-groups", json!(groups))
    }
}

#[test]
fn in_every_format_three_pods_start_together_or_not_at_all() {
    let alpha = native_group("g", Some(3)).with(
        json!({"apiVersion": "scheduling.k8s.io/v1alpha2", "spec": {"disruptionMode": "Pod"}}),
    );
    let volcano_job = object("batch.volcano.sh/v1alpha1", "Job", "w")
        .spec(json!({"tasks": [{"name": "a", "replicas": 3, "template": pod("", 1).template()}]}));
    let annotated = |it: Object| it.annotation("scheduling.volcano.sh/group-min-member", 3);
    let deployment = object("apps/v1", "Deployment", "w")
        .spec(json!({"replicas": 3, "template": pod("", 1).template()}));
    let formats = [
        (vec![volcano(json!({"minMember": 3}))], volcano_task("w", 3)),
        (
            vec![kai(json!({"minMember": 3}))],
            some("w", 3, |it| it.annotation("pod-group-name", "g")),
        ),
        (vec![grove(json!({"podgroups": [{"name": "w", "minReplicas": 3}]}))], clique("w", 3)),
        (vec![alpha], some("w", 3, |it| it.in_native_group("g"))),
        (vec![], some("w", 3, in_kueue_group)),
        (vec![], some("w", 3, |it| in_task_group(it, "w", &[("w", 3)]))),
        (vec![volcano_job], vec![]),
        (vec![annotated(job("w", 3, pod("", 1)))], vec![]),
        (vec![annotated(deployment)], vec![]),
    ];
    for (objects, pods) in &formats {
        let what = manifests(&[objects, pods]);
        let short = plan(&[&nodes(2, 1), objects, pods]);
        assert_eq!((short.count("w"), short.pending.len()), (0, 3), "{what}{short:#?}");
        assert_eq!(plan(&[&nodes(3, 1), objects, pods]).count("w"), 3, "{what}");
    }
}

#[test]
fn a_pod_whose_group_is_absent_is_told_so() {
    let outcome =
        plan(&[&nodes(3, 1), &volcano_task("v", 1), &kai_subgroup("k", 1), &clique("c", 1)]);
    outcome.assert_waits("v-0", "Waiting for Volcano PodGroup g: it does not exist, or its kind");
    outcome.assert_waits("k-0", "KAI PodGroup g");
    outcome.assert_waits("c-0", "Grove PodGang g");
}

#[test]
fn native_comes_before_a_peers_group_and_that_before_our_annotations() {
    let pods = |edit: fn(Object) -> Object| -> Vec<_> {
        volcano_task("w", 2).into_iter().map(|pod| edit(pod.in_gang("ours", 9))).collect()
    };
    let (pair, nine) = (volcano(json!({"minMember": 2})), volcano(json!({"minMember": 9})));
    assert_eq!(plan(&[&nodes(2, 1), &[pair], &pods(|it| it)]).count("w"), 2);
    let groups = [nine, native_group("n", Some(2))];
    assert_eq!(plan(&[&nodes(2, 1), &groups, &pods(|it| it.in_native_group("n"))]).count("w"), 2);
}

#[test]
fn volcano_tasks_each_reach_their_minimum_unless_the_group_asks_for_less() {
    let group = |min: u32| [volcano(json!({"minMember": min, "minTaskMember": {"ps": 1, "a": 2}}))];
    let workers = volcano_task("a", 4);
    assert_eq!(plan(&[&nodes(4, 1), &group(3), &workers]).count(""), 0);
    let whole = plan(&[&nodes(3, 1), &group(3), &workers, &volcano_task("ps", 1)]);
    assert_eq!((whole.count("ps"), whole.count("a")), (1, 2));
    assert_eq!(plan(&[&nodes(4, 1), &group(2), &workers]).count("a"), 4);
}

#[test]
fn a_volcano_tier_is_a_label_by_its_name_or_by_the_option() {
    let group = |topology: Value| [volcano(json!({"minMember": 3, "networkTopology": topology}))];
    let (split, pods) = (racks(&[2, 2]), volcano_task("w", 3));
    let numbered = group(json!({"mode": "hard", "highestTierAllowed": 1}));
    plan(&[&split, &numbered, &pods]).assert_waits("w-0", "--volcano-tiers");
    let tiers = ["--volcano-tiers=rack,zone"];
    plan_with(&tiers, &[&split, &numbered, &pods]).assert_waits("w-0", "rack");
    assert_eq!(plan_with(&tiers, &[&racks(&[2, 3]), &numbered, &pods]).racks("w"), ["r1"].into());
    assert_eq!(plan(&[&split, &group(json!({"highestTierName": "rack"})), &pods]).count("w"), 0);
    let soft = group(json!({"mode": "soft", "highestTierName": "rack"}));
    assert_eq!(plan(&[&split, &soft, &pods]).count("w"), 3);
}

#[test]
fn each_volcano_subgroup_starts_whole_in_a_domain_of_its_own_choice() {
    let group = |least: u32| {
        [volcano(json!({"minMember": 2, "subGroupPolicy": [{
            "name": "shards",
            "subGroupSize": 2,
            "minSubGroups": least,
            "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "w"}},
            "matchLabelKeys": ["shard"],
            "networkTopology": {"highestTierName": "rack"},
        }]}))]
    };
    let shard = |name: &str| {
        let pods = some(name, 2, |pod| pod.annotation("scheduling.k8s.io/group-name", "g"));
        pods.into_iter()
            .map(|it| it.label("volcano.sh/task-spec", "w").label("shard", name))
            .collect()
    };
    let shards: [Vec<_>; 3] = ["a", "b", "c"].map(shard);
    let pods = shards.concat();
    let outcome = plan(&[&racks(&[3, 3]), &group(2), &pods]);
    assert_eq!(outcome.count(""), 4, "{outcome:#?}");
    for name in ["a", "b", "c"] {
        assert_eq!(outcome.racks(name).len() * 2, outcome.count(name), "{outcome:#?}");
    }
    assert_eq!(plan(&[&racks(&[3, 3]), &group(3), &pods]).count(""), 0);
    assert_eq!(plan(&[&racks(&[9]), &group(2), &shards[0]]).count(""), 0);
    assert_eq!(plan(&[&racks(&[3, 3, 2]), &group(0), &pods]).count(""), 6);
}

#[test]
fn kai_and_grove_keep_a_bundle_of_roles_in_one_rack() {
    let within = json!({"requiredTopologyLevel": "rack"});
    let of_kai = kai(json!({"minMember": 2, "subGroups": [
        {"name": "decode", "topologyConstraint": within},
        {"name": "d-lead", "parent": "decode", "minMember": 1},
        {"name": "d-work", "parent": "decode", "minMember": 2},
        {"name": "prefill", "minMember": 2, "topologyConstraint": within},
    ]}));
    let within = json!({"packConstraint": {"required": "rack"}});
    let of_grove = grove(json!({
        "podgroups": [
            {"name": "d-lead", "minReplicas": 1},
            {"name": "d-work", "minReplicas": 2},
            {"name": "prefill", "minReplicas": 2, "topologyConstraint": within},
        ],
        "topologyConstraintGroupConfigs":
            [{"name": "decode", "podGroupNames": ["d-lead", "d-work"], "topologyConstraint": within}],
    }));
    for (group, role) in [(of_kai, kai_subgroup as fn(&str, usize) -> _), (of_grove, clique)] {
        let all = [vec![group], role("d-lead", 1), role("d-work", 2), role("prefill", 2)].concat();
        let outcome = plan(&[&racks(&[2, 3]), &all]);
        assert_eq!((outcome.racks("d-"), outcome.racks("prefill")), (["r1"].into(), ["r0"].into()));
        assert_eq!(plan(&[&racks(&[2, 2, 2]), &all]).count(""), 0);
    }
}

#[test]
fn composite_groups_start_as_many_whole_children_as_fit() {
    let root = |least: u32| {
        object("scheduling.k8s.io/v1alpha3", "CompositePodGroup", "root")
            .spec(json!({"schedulingPolicy": {"gang": {"minGroupCount": least}}}))
    };
    let child = |name: &str| {
        let group =
            native_group(name, Some(2)).spec(json!({"parentCompositePodGroupName": "root"}));
        [vec![group], some(name, 2, |pod| pod.in_native_group(name))].concat()
    };
    let children = ["a", "b", "c"].map(child).concat();
    assert_eq!(plan(&[&nodes(5, 1), &[root(2)], &children]).count(""), 4);
    assert_eq!(plan(&[&nodes(5, 1), &[root(3)], &children]).count(""), 0);
}

#[test]
fn a_spark_driver_starts_alone_with_room_held_for_its_executors() {
    let driver = in_task_group(pod("driver", 1), "driver", &[("driver", 1), ("executor", 2)]);
    let others = pods("other", 3, 1);
    assert_eq!(plan(&[&nodes(2, 1), std::slice::from_ref(&driver)]).count(""), 0);
    let outcome = plan(&[&nodes(4, 1), std::slice::from_ref(&driver), &others]);
    assert_eq!((outcome.count("driver"), outcome.count("other")), (1, 1));
    let first = in_task_group(pod("executor", 1), "executor", &[]);
    assert_eq!(plan(&[&nodes(3, 1), &[driver.on("n0"), first]]).count("executor"), 1);
}

#[test]
fn pods_that_come_one_by_one_are_no_gang() {
    let fast =
        in_kueue_group(pod("fast", 1)).annotation("kueue.x-k8s.io/pod-group-fast-admission", true);
    let ordered = object("apps/v1", "StatefulSet", "set")
        .annotation("scheduling.volcano.sh/group-min-member", 3)
        .spec(json!({"replicas": 3, "template": pod("", 1).template()}));
    let outcome = plan(&[&nodes(2, 1), &[fast, ordered]]);
    assert_eq!((outcome.count("fast"), outcome.count("set")), (1, 1));
}

#[test]
fn a_job_with_kueues_topology_is_placed_whole_in_one_domain() {
    let with =
        |key: &str| [job("w", 3, pod("", 1).annotation(&format!("kueue.x-k8s.io/{key}"), "rack"))];
    let required = with("podset-required-topology");
    assert_eq!(plan(&[&racks(&[2, 2]), &required]).count("w"), 0);
    assert_eq!(plan(&[&racks(&[2, 3]), &required]).racks("w"), ["r1"].into());
    let preferred = with("podset-preferred-topology");
    assert_eq!(plan(&[&racks(&[2, 2]), &preferred]).count("w"), 3);
    assert_eq!(plan(&[&racks(&[2, 3]), &preferred]).racks("w"), ["r1"].into());
}

#[test]
fn a_suspended_kueue_job_is_planned_only_if_we_are_to_admit_it() {
    let held = [job("w", 2, pod("", 1))
        .label("kueue.x-k8s.io/queue-name", "q")
        .spec(json!({"suspend": true}))];
    let untouched = plan(&[&nodes(2, 1), &held]);
    assert!(untouched.placed.is_empty() && untouched.stderr.contains("--admit kueue"));
    assert_eq!(plan_with(&["--admit=kueue"], &[&nodes(2, 1), &held]).count("w"), 2);
}

#[test]
fn what_cannot_be_honoured_is_named_and_stops_nothing_else() {
    let circular =
        kai(json!({"subGroups": [{"name": "x", "parent": "y"}, {"name": "y", "parent": "x"}]}));
    let bad = [
        pod("fraction", 0).annotation("gpu-fraction", "0.5"),
        pod("slices", 1).annotation("kueue.x-k8s.io/podset-slice-required-topology", "rack"),
        pod("garbled", 1).annotation("yunikorn.apache.org/task-groups", "[{"),
        in_task_group(pod("huge", 1), "a", &[("a", 2_000_000_000)]),
        pod("uncounted", 1).label("kueue.x-k8s.io/pod-group-name", "g"),
        pod("mode", 1).annotation("windlass.dev/disruption-mode", "some"),
        circular,
    ];
    let outcome = plan(&[&nodes(9, 1), &bad, &kai_subgroup("x", 1), &[pod("fine", 1)]]);
    assert_eq!(outcome.placed.keys().collect::<Vec<_>>(), ["fine"]);
    outcome.assert_waits("fraction", "gpu-fraction");
    outcome.assert_waits("slices", "podset-slice-required-topology");
    outcome.assert_waits("garbled", "yunikorn.apache.org/task-groups");
    outcome.assert_waits("huge", "more than 65536");
    outcome.assert_waits("uncounted", "pod-group-total-count");
    outcome.assert_waits("mode", "use \"all\" or \"single\"");
    outcome.assert_waits("x-0", "cycle");
}
