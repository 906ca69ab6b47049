//! Dynamic resource allocation through `windlass plan`, which also covers what 1.37 added.

use windlass_testbed::devices::*;
use windlass_testbed::objects::*;

use crate::support::*;

struct Plan(Value);

/// The class comes with it.
fn plan(objects: impl IntoIterator<Item = Object>) -> Plan {
    let documents = [gpu_class()].into_iter().chain(objects).map(|object| object.to_string());
    Plan(
        windlass(&["plan", "-", "-o", "json"], documents.collect::<Vec<_>>().join("\n---\n"))
            .json(),
    )
}

impl Plan {
    fn texts(&self, list: &str, pod: &str, field: &str) -> Vec<&str> {
        let items = self.0[list].as_array().into_iter().flatten();
        let of_pod =
            items.filter(|item| item["pod"].as_str().unwrap()["default/".len()..].starts_with(pod));
        of_pod.map(|item| item[field].as_str().unwrap()).collect()
    }

    fn nodes(&self, pods: &str) -> Vec<&str> {
        self.texts("placements", pods, "node")
    }

    /// Without driver and pool.
    fn devices(&self, pods: &str) -> Vec<&str> {
        self.texts("devices", pods, "device")
            .iter()
            .filter_map(|id| id.rsplit('/').next())
            .collect()
    }

    #[track_caller]
    fn assert_waits(&self, pod: &str, reason: &str, words: &str) {
        let (reasons, messages) =
            (self.texts("pending", pod, "reason"), self.texts("pending", pod, "message"));
        assert!(
            reasons.first() == Some(&reason) && messages[0].contains(words),
            "{:#}",
            self.0["pending"]
        );
    }
}

fn selecting(count: usize, expression: &str) -> Value {
    merged(some_gpus(count), json!({"selectors": [cel(expression)]}))
}

/// A pod and its template.
fn asking(name: &str, devices: Value) -> [Object; 2] {
    [claim_template(name, devices), pod(name, 0).claims_like(name)]
}

fn host(name: &str, devices: impl IntoIterator<Item = Value>) -> [Object; 2] {
    [node(name, 0), slice(name, devices)]
}

#[test]
fn a_jobs_pods_get_claims_from_their_template_and_fill_one_node_first() {
    let job = job("train", 3, pod("train", 0).claims_like("pair"));
    let pair = claim_template("pair", exactly(some_gpus(2)));
    let plan = plan([host("n0", gpus(8)), host("n1", gpus(8)), [job, pair]].concat());
    assert_eq!(plan.nodes("train"), ["n0"; 3]);
    assert_eq!(plan.devices("train"), ["gpu-0", "gpu-1", "gpu-2", "gpu-3", "gpu-4", "gpu-5"]);
}

#[test]
fn one_device_too_few_is_a_definite_answer_with_numbers() {
    let plan = plan([host("n0", gpus(31)), asking("wide", exactly(some_gpus(32)))].concat());
    plan.assert_waits(
        "wide",
        "Unschedulable",
        "gpu.example.com: the pod needs 32, 31 free, 1 short",
    );
}

#[test]
fn a_gang_that_no_alignment_serves_is_refused_rather_than_left_undecided() {
    let mut aligned = json!({"constraints": [{"matchAttribute": format!("{GPU_DRIVER}/numa")}]});
    aligned["requests"] =
        json!([{"name": "a", "exactly": some_gpus(2)}, {"name": "b", "exactly": some_gpus(1)}]);
    let hosts = (0..40).flat_map(|index| host(&format!("n{index}"), gpus(8)));
    let members = gang("train", 81, 0).into_iter().map(|pod| pod.claims_like("three"));
    let plan = plan(hosts.chain(members).chain([claim_template("three", aligned)]));
    plan.assert_waits("train", "Unschedulable", "room for 80 of 81 pods");
}

#[test]
fn members_that_compete_for_a_nodes_devices_are_solved_together() {
    let templates =
        [("a", "GPU.index in [0, 1]"), ("b", "GPU.index in [0, 2]"), ("c", "GPU.index in [0, 2]")];
    let members = templates.into_iter().flat_map(|(name, expression)| {
        let [template, pod] = asking(name, exactly(selecting(1, expression)));
        [template, pod.in_gang("train", 3)]
    });
    assert_eq!(plan(members.chain(host("n0", gpus(3)))).devices("a"), ["gpu-1"]);
}

#[test]
fn a_shared_claim_lands_in_the_rack_that_has_room_for_the_whole_gang() {
    let racks = (0..30).flat_map(|rack| {
        let name = format!("r{rack:02}");
        let reach = json!({"nodeName": null, "nodeSelector": nodes_labelled("rack", &[&name])});
        let nodes = (0..if rack == 20 { 8 } else { 7 })
            .map(|i| node(&format!("{name}-{i}"), 8).label("rack", &name));
        nodes.chain([slice(&name, gpus(1)).spec(reach)]).collect::<Vec<_>>()
    });
    let racks: Vec<_> = racks.chain([device_claim("fabric", exactly(some_gpus(1)))]).collect();
    let members = |size| gang("train", size, 8).into_iter().map(|pod| pod.claims("fabric"));
    let placed = plan(racks.iter().cloned().chain(members(8)));
    assert_eq!(placed.nodes("train").iter().filter(|node| node.starts_with("r20")).count(), 8);
    plan(racks.into_iter().chain(members(9))).assert_waits("train", "Unschedulable", "of 9 pods");
}

#[test]
fn devices_that_every_node_reaches_are_counted_once() {
    let fabric = slice("fabric", gpus(10)).spec(json!({"nodeName": null, "allNodes": true}));
    let members = gang("train", 11, 0).into_iter().map(|pod| pod.claims_like("one"));
    let others = [fabric, claim_template("one", exactly(some_gpus(1)))];
    let plan = plan(nodes(50, 0).into_iter().chain(others).chain(members));
    plan.assert_waits("train", "Unschedulable", "the gang needs 11, 10 free, 1 short");
}

#[test]
fn a_node_with_an_earlier_alternative_wins_over_a_tighter_one() {
    let list = [("two", 2), ("one", 1)]
        .map(|(name, count)| merged(some_gpus(count), json!({"name": name})));
    let devices = json!({"requests": [{"name": "gpu", "firstAvailable": list}]});
    let plan = plan([host("n0", gpus(1)), host("n1", gpus(8)), asking("either", devices)].concat());
    assert_eq!(
        (plan.nodes("either"), plan.texts("devices", "either", "request")),
        (vec!["n1"], vec!["gpu/two"; 2])
    );
}

#[test]
fn admin_access_sees_every_device_and_takes_none() {
    let all = json!({"deviceClassName": GPU_DRIVER, "allocationMode": "All", "adminAccess": true});
    let one = || exactly(some_gpus(1));
    let plan = plan(
        [
            host("n0", gpus(2)),
            asking("a", one()),
            asking("monitor", exactly(all)),
            asking("z", one()),
        ]
        .concat(),
    );
    assert_eq!(plan.devices(""), ["gpu-0", "gpu-0", "gpu-1", "gpu-1"]);
}

#[test]
fn list_and_derived_attributes_align_devices_of_two_drivers() {
    let numa = "resource.kubernetes.io/numaNode";
    let gpu =
        |name: &str, nodes: Value| json!({"name": name, "attributes": {numa: {"ints": nodes}}});
    let nic = json!({"name": "nic", "attributes": {"slot": {"string": "numa3-a"}}});
    let nics = slice("nics", [nic]).spec(json!({"driver": "nic.example.com", "nodeName": "n0"}));
    let nic_class = cluster_object(RESOURCE_API, "DeviceClass", "nic")
        .spec(json!({"selectors": [cel("device.driver == 'nic.example.com'")]}));
    let derived = json!([{"name": numa, "expression": "int(device.attributes['nic.example.com'].slot.find('[0-9]+'))"}]);
    let devices = json!({
        "requests": [
            {"name": "gpu", "exactly": selecting(1, "device.attributes['resource.kubernetes.io'].numaNode.includes(1)")},
            {"name": "nic", "exactly": {"deviceClassName": "nic", "derivedAttributes": derived}},
        ],
        "constraints": [{"matchAttribute": numa}],
    });
    let gpus =
        [gpu("near", json!([0, 1])), gpu("other", json!([2, 3])), gpu("both", json!([1, 3]))];
    let plan = plan([host("n0", gpus), [nics, nic_class], asking("aligned", devices)].concat());
    assert_eq!(plan.devices("aligned"), ["both", "nic"]);
}

#[test]
fn partitions_of_one_gpu_must_share_a_compatibility_group() {
    let one = json!({"slices": {"value": "1"}});
    let partitions = ["mig", "vgpu", "mig"].into_iter().zip(0..).map(|(group, index)| {
        let draw = json!({"counterSet": "gpu", "counters": one, "compatibilityGroups": [group]});
        json!({"name": format!("{group}-{index}"), "consumesCounters": [draw]})
    });
    let pool = json!({"pool": {"name": "n0", "resourceSliceCount": 2}, "nodeName": "n0"});
    let counters =
        json!({"sharedCounters": [{"name": "gpu", "counters": {"slices": {"value": "7"}}}]});
    let slices =
        [slice("a", partitions).spec(pool.clone()), slice("b", []).spec(pool).spec(counters)];
    let pods = [asking("first", exactly(some_gpus(2))), asking("second", exactly(some_gpus(1)))];
    let plan = plan([node("n0", 0)].into_iter().chain(slices).chain(pods.concat()));
    assert_eq!(plan.devices("first"), ["mig-0", "mig-2"]);
    plan.assert_waits("second", "Unschedulable", "Insufficient devices");
}

#[test]
fn cpus_as_devices_are_charged_to_the_node_or_to_a_pod_level_request() {
    let mapping = json!({"capacityKey": "cores", "capacityMultiplier": "2"});
    let socket = json!({
        "name": "socket",
        "allowMultipleAllocations": true,
        "capacity": {"cores": {"value": "48"}},
        "nodeAllocatableResources": {"cpu": {"mapping": mapping}},
    });
    let cores = exactly(merged(some_gpus(1), json!({"capacity": {"requests": {"cores": "20"}}})));
    let user = |name| pod(name, 0).claims_like("cores");
    let capped = user("capped").spec(json!({"resources": {"requests": {"cpu": "8"}}}));
    let pods = [capped, user("first"), pod("plain", 0).request("cpu", 30), user("second")];
    let plan =
        plan(host("n0", [socket]).into_iter().chain([claim_template("cores", cores)]).chain(pods));
    assert_eq!((plan.nodes("first"), plan.nodes("plain")), (vec!["n0"], vec!["n0"]));
    plan.assert_waits("second", "Unschedulable", "Insufficient cpu for the pod's devices");
    plan.assert_waits("capped", "SchedulerError", "Pod-level cpu too small");
}

#[test]
fn only_a_groups_claim_serves_more_than_256_pods() {
    let fabric = slice("fabric", gpus(1)).spec(json!({"nodeName": null, "allNodes": true}));
    let members = pods("wide", 300, 0).into_iter().map(|pod| pod.in_native_group("wide"));
    let base: Vec<_> = nodes(3, 0).into_iter().chain([fabric]).collect();
    let entries =
        json!({"resourceClaims": [{"name": "link", "resourceClaimTemplateName": "link"}]});
    let owned = [
        native_group("wide", Some(300)).spec(entries),
        claim_template("link", exactly(some_gpus(1))),
    ];
    let grouped = plan(
        base.iter().cloned().chain(owned).chain(members.clone().map(|it| it.claims_like("link"))),
    );
    assert_eq!(grouped.nodes("wide").len(), 300);

    let plain = [native_group("wide", None), device_claim("link", exactly(some_gpus(1)))];
    let limited = plan(base.into_iter().chain(plain).chain(members.map(|it| it.claims("link"))));
    assert_eq!(limited.nodes("wide").len(), 256);
    limited.assert_waits("wide", "WaitingForDevices", "No place for another pod in claim link");
}

#[test]
fn each_broken_claim_is_reported_on_its_own_pod() {
    let one = |more| exactly(merged(some_gpus(1), more));
    let cases = [
        (
            "field",
            one(json!({"priorityHint": 3})),
            "SchedulerError",
            "unknown field \"priorityHint\" in request gpu",
        ),
        (
            "mode",
            one(json!({"allocationMode": "Most"})),
            "SchedulerError",
            "allocationMode \"Most\"",
        ),
        (
            "syntax",
            exactly(selecting(1, "GPU.index ==")),
            "SchedulerError",
            "is invalid: request gpu: Syntax error",
        ),
        (
            "key",
            exactly(selecting(1, "GPU.colour == 'red'")),
            "SchedulerError",
            "No such key: colour",
        ),
        ("type", exactly(selecting(1, "GPU.index")), "SchedulerError", "not a boolean"),
        (
            "class",
            one(json!({"deviceClassName": "tpu"})),
            "WaitingForDevices",
            "DeviceClass tpu, which does not exist",
        ),
        ("many", one(json!({"count": 1u64 << 40})), "SchedulerError", "More than 32 devices"),
        ("none", exactly(selecting(1, "GPU.index > 9")), "Unschedulable", "No matching device"),
    ];
    let broken = cases.iter().flat_map(|(name, devices, ..)| asking(name, devices.clone()));
    let others = [pod("absent", 0).claims("nothing"), pod("unmade", 0).claims_like("nothing")];
    let plan = plan(
        broken.chain(others).chain(host("n0", gpus(2))).chain(asking("sound", one(json!({})))),
    );
    for (pod, _, reason, words) in cases {
        plan.assert_waits(pod, reason, words);
    }
    plan.assert_waits("absent", "WaitingForDevices", "nothing does not exist");
    plan.assert_waits("unmade", "WaitingForDevices", "has not been created from its template");
    assert_eq!(plan.nodes("sound"), ["n0"]);
}

#[test]
fn a_selector_that_is_too_costly_for_a_large_fleet_is_refused_and_stops_nothing_else() {
    let fleet = |nodes: usize| {
        let hosts = (0..nodes).flat_map(|node| {
            let serial = json!({"attributes": {"serial": {"int": node}}});
            host(&format!("n{node}"), gpus(128).map(|gpu| merged(gpu, serial.clone())))
        });
        let costly = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| {
            let patterns = format!("lists.range(20).all(i, '{name}'.matches('.'))");
            merged(selecting(1, &format!("GPU.index > 0 || {patterns}")), json!({"name": name}))
        });
        let costly = json!({"requests": [{"name": "gpu", "firstAvailable": costly}]});
        let pods =
            [asking("costly", costly), asking("cheap", exactly(selecting(1, "GPU.index > 0")))];
        plan(hosts.chain(pods.concat()))
    };
    assert_eq!(fleet(1).nodes("costly").len(), 1);
    let large = fleet(8);
    large.assert_waits("costly", "SchedulerError", "cost limit of 8192, its share of");
    assert_eq!(large.nodes("cheap").len(), 1);
}

#[test]
fn a_small_partition_spares_the_model_that_large_ones_need() {
    let model = |name: &str, gpus: usize, total: u32| {
        let set = |gpu: usize| format!("gpu-{gpu}");
        let counters = |slices: u32| json!({"slices": {"value": slices}});
        let partition = |gpu, slices| {
            json!({
                "name": format!("{}-{slices}g", set(gpu)),
                "attributes": {"slices": {"int": slices}},
                "consumesCounters": [{"counterSet": set(gpu), "counters": counters(slices)}],
            })
        };
        let sets = (0..gpus).map(|gpu| json!({"name": set(gpu), "counters": counters(total)}));
        let [node, slice] =
            host(name, (0..gpus).flat_map(|gpu| [partition(gpu, 1), partition(gpu, total)]));
        let node = node.allocatable("cpu", 1000).allocatable("memory", "10Ti");
        [node, slice.spec(json!({"sharedCounters": sets.collect::<Value>()}))]
    };
    let [template, large] = asking("large", exactly(selecting(1, "GPU.slices == 7")));
    let large = [template, job("large", 36, large)];
    let small = asking("small", exactly(selecting(1, "GPU.slices == 1")));
    let late = json!({"metadata": {"creationTimestamp": "2100-01-01T00:00:00Z"}});
    let small = small.map(|object| object.with(late.clone()));
    let plan = plan([model("a100", 37, 7), model("a30", 20, 4), large, small].concat());
    assert_eq!(plan.nodes("small"), ["a30"]);
}
