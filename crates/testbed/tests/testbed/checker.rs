//! Each rule is shown to object to one placement and to accept a similar one.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use windlass_testbed::ControlPlane;
use windlass_testbed::checker::{self, Rule, Snapshot};
use windlass_testbed::objects::*;

/// Two nodes of 8 GPUs: `n0` in zone `a`, and `n1` in zone `b`. Later objects replace earlier ones
/// of the same name.
fn broken_rules(objects: &[Object], bindings: &[(&str, &str)]) -> Vec<Rule> {
    let nodes = [node("n0", 8).label(ZONE, "a"), node("n1", 8).label(ZONE, "b")];
    let mut snapshot = Snapshot::of(&[&nodes, objects].concat()).unwrap();
    for (pod, node) in bindings {
        snapshot.assume(&format!("default/{pod}"), node).unwrap();
    }
    Vec::from_iter(
        snapshot.violations().iter().map(|violation| violation.rule).collect::<BTreeSet<_>>(),
    )
}

/// The pod `p` breaks `rule`, and only it, on `n0`, and nothing on `n1`.
#[track_caller]
fn only_on_n0(rule: Rule, objects: &[Object]) {
    assert_eq!(broken_rules(objects, &[("p", "n0")]), [rule]);
    assert_eq!(broken_rules(objects, &[("p", "n1")]), []);
}

fn web(name: &str) -> Object {
    pod(name, 0).label("app", "web")
}

#[test]
fn every_part_of_a_request_counts_towards_overcommitment() {
    let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
    let init = |amount| json!({"name": "init", "resources": cpu(amount)});
    let sidecar =
        |amount| json!({"name": "sidecar", "restartPolicy": "Always", "resources": cpu(amount)});
    let p = || pod("p", 0).request("cpu", 1);
    for pod in [
        p().request("cpu", "2001m"),
        p().request("memory", "1Gi"),
        p().request(GPU, 1),
        p().push("initContainers", init("3")),
        p().push("initContainers", sidecar("1500m")),
        p().push("initContainers", sidecar("1")).push("initContainers", init("1500m")),
        p().spec(json!({"overhead": {"cpu": "1500m"}})),
        p().spec(json!({"resources": cpu("3")})),
    ] {
        let other = self::pod("other", 8).request("cpu", 94).request("memory", "824G").on("n0");
        only_on_n0(Rule::Overcommitted, &[other, pod]);
    }
    only_on_n0(
        Rule::Overcommitted,
        &[node("n0", 8).allocatable("pods", 1), pod("other", 0).on("n0"), p()],
    );
}

#[test]
fn shrinking_and_terminating_pods_keep_their_room_and_finished_ones_do_not() {
    let other = |patch| pod("other", 8).request("cpu", 1).on("n0").with(patch);
    let status = json!({"name": "main", "resources": {"requests": {"cpu": "96"}}});
    let shrinking = other(json!({"status": {"containerStatuses": [status]}}));
    only_on_n0(Rule::Overcommitted, &[shrinking, pod("p", 0).request("cpu", 1)]);
    let terminating = other(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    only_on_n0(Rule::Overcommitted, &[terminating, pod("p", 1)]);
    assert_eq!(
        broken_rules(
            &[other(json!({"status": {"phase": "Succeeded"}})), pod("p", 1)],
            &[("p", "n0")]
        ),
        []
    );
}

#[test]
fn a_node_that_the_pod_may_not_use_is_caught() {
    only_on_n0(Rule::NodeAffinity, &[pod("p", 0).spec(json!({"nodeSelector": {ZONE: "b"}}))]);
    only_on_n0(
        Rule::NodeAffinity,
        &[pod("p", 0).requires("nodeAffinity", nodes_labelled(ZONE, &["b"]))],
    );
    let tainted = |name, value| {
        node(name, 8).push("taints", json!({"key": "k", "value": value, "effect": "NoSchedule"}))
    };
    let tolerant = pod("p", 0).push("tolerations", json!({"key": "k", "value": "y"}));
    only_on_n0(Rule::Taint, &[tainted("n0", "x"), tainted("n1", "y"), tolerant]);
    only_on_n0(Rule::Cordon, &[node("n0", 8).spec(json!({"unschedulable": true})), pod("p", 0)]);
    assert_eq!(broken_rules(&[pod("p", 0)], &[("p", "n9")]), [Rule::MissingNode]);
}

#[test]
fn a_host_port_clashes_only_on_the_same_protocol() {
    let listening = |name, protocol, ip| {
        pod(name, 0).container(json!({
            "ports": [{"containerPort": 1, "hostPort": 80, "protocol": protocol, "hostIP": ip}],
        }))
    };
    let others = [listening("tcp", "TCP", "").on("n0"), listening("udp", "UDP", "").on("n1")];
    only_on_n0(Rule::HostPort, &[&others[..], &[listening("p", "TCP", "127.0.0.1")]].concat());
}

#[test]
fn anti_affinity_is_caught_in_both_directions_and_across_selected_namespaces() {
    let shy = |name| pod(name, 0).requires("podAntiAffinity", json!([app_term("web", ZONE)]));
    only_on_n0(Rule::PodAntiAffinity, &[web("other").on("n0"), shy("p")]);
    only_on_n0(Rule::PodAntiAffinity, &[shy("other").on("n0"), web("p")]);

    let mut term = app_term("web", ZONE);
    term["namespaceSelector"] = json!({"matchLabels": {"team": "x"}});
    let others =
        [web("a").namespace("x").on("n0"), web("b").on("n1"), namespace("x").label("team", "x")];
    only_on_n0(
        Rule::PodAntiAffinity,
        &[&others[..], &[pod("p", 0).requires("podAntiAffinity", json!([term]))]].concat(),
    );
}

#[test]
fn affinity_needs_a_neighbour_unless_the_pod_is_the_first_of_its_kind() {
    let social = |pod: Object| pod.requires("podAffinity", json!([app_term("web", ZONE)]));
    only_on_n0(Rule::PodAffinity, &[web("other").on("n1"), social(pod("p", 0))]);
    only_on_n0(Rule::PodAffinity, &[web("other").on("n1"), social(web("p"))]);
    let pair = [social(web("a")), social(web("b"))];
    assert_eq!(broken_rules(&pair, &[("a", "n0"), ("b", "n0")]), []);
    assert_eq!(broken_rules(&pair, &[("a", "n0"), ("b", "n1")]), [Rule::PodAffinity]);
}

#[test]
fn skew_is_caught() {
    let spread = |name| web(name).spread(app_spread("web", ZONE));
    only_on_n0(Rule::Spread, &[web("other").on("n0"), spread("p")]);
    only_on_n0(Rule::Spread, &[node("n0", 8), spread("p")]);
    let three = ["a", "b", "c"].map(spread);
    assert_eq!(broken_rules(&three, &[("a", "n0"), ("b", "n0"), ("c", "n1")]), []);
    assert_eq!(broken_rules(&three, &[("a", "n0"), ("b", "n0"), ("c", "n0")]), [Rule::Spread]);
}

#[test]
fn volumes_that_the_pod_cannot_have_are_caught() {
    let p = || pod("p", 0).mounts("data");
    let pinned = volume_on("data", ZONE, "b");
    only_on_n0(Rule::VolumeTopology, &[pinned, bound_claim("data"), p()]);
    only_on_n0(
        Rule::VolumeTopology,
        &[volume("data").label(ZONE, "b__c"), bound_claim("data"), p()],
    );
    assert_eq!(broken_rules(&[claim("data"), p()], &[("p", "n0")]), [Rule::UnboundClaim]);

    let sharing = |mode| {
        let claim = bound_claim("data").spec(json!({"accessModes": [mode]}));
        broken_rules(
            &[volume("data"), claim, pod("other", 0).mounts("data").on("n0"), p()],
            &[("p", "n0")],
        )
    };
    assert_eq!(sharing("ReadWriteOncePod"), [Rule::SharedVolume]);
    assert_eq!(sharing("ReadWriteOnce"), []);

    let disks = ["data", "logs"].map(|name| [volume(name), bound_claim(name)]).concat();
    let rest = [
        attach_limit("n0", 1),
        attach_limit("n1", 1),
        pod("other", 0).mounts("logs").on("n0"),
        p(),
    ];
    only_on_n0(Rule::AttachLimit, &[&disks[..], &rest].concat());
}

#[test]
fn a_gang_below_its_minimum_is_caught_however_it_is_declared() {
    let owner = json!({
        "metadata": {
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "g", "uid": "1"}],
        },
    });
    let declarations: [(Object, &dyn Fn(Object) -> Object); 4] = [
        (namespace("default"), &|pod| pod.in_gang("g", 2)),
        (job("g", 2, pod("", 0)).annotation(MIN_COUNT, "all"), &|pod| pod.with(owner.clone())),
        (coscheduling_group("g", 2), &|pod| pod.label(COSCHEDULING_GROUP, "g")),
        (native_group("g", Some(2)), &|pod| pod.in_native_group("g")),
    ];
    for (group, join) in declarations {
        let mut objects = [group, join(pod("a", 1)), join(pod("b", 1))];
        assert_eq!(broken_rules(&objects, &[]), []);
        assert_eq!(broken_rules(&objects, &[("a", "n0")]), [Rule::PartialGang]);
        assert_eq!(broken_rules(&objects, &[("a", "n0"), ("b", "n0")]), []);
        objects[2] = objects[2].clone().with(json!({"status": {"phase": "Succeeded"}}));
        assert_eq!(broken_rules(&objects, &[("a", "n0")]), []);
    }
}

#[tokio::test]
async fn the_gang_that_kube_scheduler_leaves_half_bound_is_caught() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create(nodes(1, 2).into_iter().chain(gang("train", 4, 1))).await?;
    checker::check(&plane).await?;

    let _scheduler = plane.start_kube_scheduler("windlass")?;
    plane.wait_bound("train-", 2).await?;
    let error = checker::check(&plane).await.unwrap_err().to_string();
    assert!(
        error.ends_with(
            "1 violations:\nPartialGang: gang default/train has 2 pods bound and needs 4"
        ),
        "{error}"
    );
    Ok(())
}
