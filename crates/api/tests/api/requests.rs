use proptest::prelude::*;

use crate::support::*;

fn container(milli: i64) -> Value {
    json!({"name": "c", "resources": {"requests": {"cpu": format!("{milli}m")}}})
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_request_is_the_peak_over_the_life_of_the_pod(
        init in prop::collection::vec((0..4000i64, any::<bool>()), 0..5),
        main in prop::collection::vec(0..4000i64, 1..4),
        whole in prop::option::weighted(0.2, 0..9000i64),
        overhead in 0..300i64,
    ) {
        let sidecars = |started: usize| -> i64 {
            init[..started].iter().filter(|(_, stays)| *stays).map(|(milli, _)| milli).sum()
        };
        let starting = (0..init.len()).map(|step| sidecars(step) + init[step].0);
        let peak = starting.fold(sidecars(init.len()) + main.iter().sum::<i64>(), i64::max);

        let init_container = |&(milli, stays): &(i64, bool)| {
            let mut container = container(milli);
            container["restartPolicy"] = json!(stays.then_some("Always"));
            container
        };
        let pod = pod(json!({"spec": {
            "initContainers": init.iter().map(init_container).collect::<Value>(),
            "containers": main.iter().copied().map(container).collect::<Value>(),
            "resources": whole.map(|milli| container(milli)["resources"].clone()),
            "overhead": {"cpu": format!("{overhead}m")},
        }}));
        prop_assert_eq!(pod.shape.requests.get(CPU), whole.unwrap_or(peak) + overhead);
    }
}

#[test]
fn pod_level_requests_replace_only_what_they_may_name() {
    let requests = json!({"cpu": 1, "memory": "1Ki", "nvidia.com/gpu": 2});
    let pod = pod(json!({"spec": {
        "containers": [{"resources": {"requests": requests}}],
        "resources": {"requests": {"cpu": 4, "nvidia.com/gpu": 1}},
    }}));
    let expected = [("cpu", 4000), ("memory", 1024), ("nvidia.com/gpu", 2)];
    assert_eq!(pod.shape.requests, expected.into_iter().collect());
}

#[test]
fn a_resizing_pod_takes_its_largest_feasible_figure() {
    let cpu = |wanted, reason| {
        let status = json!({"name": "c", "allocatedResources": {"cpu": 2},
            "resources": {"requests": {"cpu": 3}}});
        let pod = pod(json!({
            "spec": {"nodeName": "n", "containers": [container(wanted)]},
            "status": {"containerStatuses": [status],
                "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]},
        }));
        pod.shape.requests.get(CPU)
    };
    assert_eq!(cpu(1000, "Deferred"), 3000);
    assert_eq!(cpu(8000, "Deferred"), 8000);
    assert_eq!(cpu(8000, "Infeasible"), 3000);
}

#[test]
fn sidecars_and_the_host_network_take_ports_but_init_containers_do_not() {
    let pod = pod(json!({"spec": {
        "hostNetwork": true,
        "initContainers": [
            {"ports": [{"hostPort": 1}]},
            {"restartPolicy": "Always", "ports": [{"hostPort": 2, "hostIP": "0.0.0.0"}]},
        ],
        "containers": [{"ports": [{"containerPort": 3, "protocol": "UDP", "hostIP": "10.0.0.1"}]}],
    }}));
    let expected = [
        HostPort { address: None, protocol: Protocol::Tcp, port: 2 },
        HostPort { address: "10.0.0.1".parse().ok(), protocol: Protocol::Udp, port: 3 },
    ];
    assert_eq!(pod.shape.ports, expected);
}
