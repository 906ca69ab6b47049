//! Pods that only some nodes have a disk for.

use crate::outcome::*;
use crate::support::*;

fn disk_on(node: &str) -> Object {
    volume_on(node, HOSTNAME, node).spec(json!({"storageClassName": "local"}))
}

#[test]
fn a_pod_preempts_where_its_disk_is_though_others_are_cheaper() {
    let running = |node: &str, priority| pod(node, 1).on(node).spec(json!({"priority": priority}));
    let urgent = pod("urgent", 1).mounts("n1").spec(json!({"priority": 9}));
    let work = [running("n0", 0), running("n1", 5), disk_on("n1"), bound_claim("n1"), urgent];
    let outcome = plan(&[&nodes(2, 1), &work]);
    assert_eq!(Vec::from_iter(outcome.evicted.keys()), ["n1"]);
    assert_eq!(outcome.placed["urgent"], "n1");
}

#[test]
fn an_unbound_claim_finds_a_disk_whether_few_nodes_have_one_or_many() {
    let class = late_binding_class("local", "kubernetes.io/no-provisioner");
    let unbound = claim("data").spec(json!({"storageClassName": "local"}));
    let work = [class, unbound, pod("db", 1).mounts("data")];
    for count in [1, 300] {
        let hosts = Vec::from_iter((0..count).map(|at| node(&format!("with-disk-{at}"), 1)));
        let available = json!({"status": {"phase": "Available"}});
        let disks = hosts.iter().map(|host| disk_on(host.name()).with(available.clone()));
        let outcome = plan(&[&nodes(3, 1), &hosts, &Vec::from_iter(disks), &work]);
        assert_eq!(outcome.placed["db"], "with-disk-0");
    }
}
