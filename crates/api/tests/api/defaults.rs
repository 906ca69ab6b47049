use crate::support::*;

#[test]
fn a_pod_takes_defaults_from_objects_that_come_after_it() {
    let pods = pods(objects(
        "
apiVersion: v1
kind: Pod
metadata: {name: a}
spec:
  runtimeClassName: vm
  containers: [{name: main, resources: {limits: {memory: 1Ki, nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: b, namespace: other}
spec: {priorityClassName: high, resources: {limits: {cpu: 3}}, containers: [{name: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: admitted, uid: u}
spec: {priority: 1, containers: [{name: main}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec: {limits: [{type: Container, default: {cpu: 2}, defaultRequest: {memory: 1Gi}}]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: vm}
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {vm: 'yes'}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 5, globalDefault: true}
",
    ));
    let requests = [("cpu", 2250), ("memory", 1024), ("nvidia.com/gpu", 1)];
    assert_eq!(pods[0].shape.requests, requests.into_iter().collect());
    assert_eq!(pods[0].shape.nodes.selector.0, [Requirement::equals("vm", "yes")]);
    assert_eq!(pods[1].shape.requests, [("cpu", 3000)].into_iter().collect());
    assert_eq!(pods[2].shape.requests, Resources::default());
    assert_eq!(pods.iter().map(|pod| pod.priority).collect::<Vec<_>>(), [5, 100, 1]);
}

#[test]
fn nodes_and_namespaces_get_what_a_cluster_gives_them() {
    let objects = objects(
        "
{apiVersion: v1, kind: Node, metadata: {name: n}, status: {capacity: {cpu: 4}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: ml}, spec: {containers: [{}]}}",
    );
    let [Object::Node(node), _, Object::Namespace(namespace)] = &objects[..] else {
        panic!("{objects:?}")
    };
    assert_eq!(node.allocatable, [("cpu", 4000), ("pods", 110)].into_iter().collect());
    assert_eq!(node.labels.get("kubernetes.io/hostname"), Some(&node.name));
    assert_eq!(namespace.labels.get("kubernetes.io/metadata.name"), Some(&"ml".into()));
}

#[test]
fn claims_are_bound_unless_they_wait_for_a_pod() {
    let volume = |name, size| {
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"capacity": {"storage": size}}})
    };
    let claim = |name, mut spec: Value| {
        spec["resources"] = json!({"requests": {"storage": "2Gi"}});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
    };
    let class = |name, mode, is_default| {
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "csi",
            "volumeBindingMode": mode, "metadata": {"name": name,
                "annotations": {"storageclass.kubernetes.io/is-default-class": is_default}}})
    };
    let input = json!([
        claim("static", json!({"storageClassName": ""})),
        claim("named", json!({"volumeName": "exact"})),
        claim("dynamic", json!({"storageClassName": "now"})),
        claim("defaulted", json!({})),
        volume("small", "1Gi"),
        volume("exact", "2Gi"),
        volume("huge", "9Gi"),
        volume("large", "3Gi"),
        class("now", "Immediate", "false"),
        class("later", "WaitForFirstConsumer", "true"),
    ]);
    let objects = objects(&input.to_string());
    let claim = |at: usize| match &objects[at] {
        Object::VolumeClaim(claim) => {
            (&*claim.traits.class, claim.volume.as_deref(), claim.bind_completed)
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(claim(0), ("", Some("large"), true));
    assert_eq!(claim(1), ("", Some("exact"), true));
    std::assert_matches!(claim(2), ("now", Some(_), true));
    assert_eq!(claim(3), ("later", None, false));
}
