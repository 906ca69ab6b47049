use windlass_api::keys;

use crate::support::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": "u1", "controller": true}])
}

fn gang(object: &Value) -> Option<(Option<GroupKind>, String, String)> {
    let gang = pod(object.clone()).membership?.gang;
    Some((gang.declared_by, gang.name.to_string(), gang.run.to_string()))
}

fn policy(kind: GroupKind, mut object: Value) -> Policy {
    object["metadata"]["name"] = json!("g");
    let Object::Group(group) = decode(Kind::Group(kind), object) else { unreachable!() };
    group.policy
}

#[test]
fn each_declaration_outranks_the_one_before() {
    let mut object = json!({"metadata": {"ownerReferences": owned_by("batch/v1", "Job", "job")}});
    assert_eq!(gang(&object), Some((Some(GroupKind::Job), "job".into(), "u1".into())));
    object["metadata"]["annotations"][keys::MIN_COUNT] = json!("2");
    assert_eq!(gang(&object), Some((None, "job".into(), "u1".into())));
    object["metadata"]["labels"][keys::GANG] = json!("ours");
    assert_eq!(gang(&object), Some((None, "ours".into(), "".into())));
    object["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = json!("co");
    assert_eq!(gang(&object), Some((Some(GroupKind::Coscheduling), "co".into(), "".into())));
    object["spec"]["schedulingGroup"]["podGroupName"] = json!("native");
    assert_eq!(gang(&object), Some((Some(GroupKind::Native), "native".into(), "".into())));
}

#[test]
fn another_schedulers_job_is_no_gang() {
    let metadata = json!({"ownerReferences": owned_by("batch/v1", "Job", "job")});
    assert_eq!(gang(&json!({"metadata": metadata, "spec": {"schedulerName": "other"}})), None);
}

#[test]
fn a_restarted_jobset_is_a_new_run_and_a_rollout_is_not() {
    let attempt = |attempt: &str| {
        gang(&json!({"metadata": {"labels": {keys::GANG: "g",
            "jobset.sigs.k8s.io/jobset-uid": "u", "jobset.sigs.k8s.io/restart-attempt": attempt}}}))
    };
    assert_ne!(attempt("0"), attempt("1"));
    let revision = |hash: &str| {
        gang(&json!({"metadata": {
            "labels": {"pod-template-hash": hash}, "annotations": {keys::MIN_COUNT: "2"},
            "ownerReferences": owned_by("apps/v1", "ReplicaSet", &format!("web-{hash}"))}}))
    };
    assert_eq!(revision("aaa").unwrap(), revision("bbb").unwrap());
}

#[test]
fn a_bad_minimum_is_a_short_problem_on_its_pod() {
    for text in ["", "0", "-1", "two", "1.5", "all", "99999999999", &"x".repeat(100_000)] {
        let metadata = json!({"labels": {keys::GANG: "g"}, "annotations": {keys::MIN_COUNT: text}});
        let Some(Problem::Invalid(why)) = pod(json!({"metadata": metadata})).problem else {
            panic!("{text:?} was accepted")
        };
        assert!(why.contains(keys::MIN_COUNT) && why.len() < 200, "{why}");
    }
}

#[test]
fn marks_read_back_as_they_were_written() {
    let marks = Marks { started_with: Some(8), deleted_successes: Some(3) };
    let metadata = json!({"labels": {keys::GANG: "g"}, "annotations": keys::annotations(marks)});
    assert_eq!(pod(json!({"metadata": metadata})).membership.unwrap().marks, marks);
}

#[test]
fn a_job_takes_its_minimum_from_its_annotation() {
    let job = |minimum: &str| {
        let object = json!({"metadata": {"annotations": {keys::MIN_COUNT: minimum}},
            "spec": {"parallelism": 4, "completions": 20},
            "status": {"succeeded": 2, "failedIndexes": "5,7-9"}});
        policy(GroupKind::Job, object)
    };
    let Policy::Gang(all) = job("all") else { panic!("no gang") };
    assert_eq!((all.min_count, all.size), (4, 4));
    assert_eq!(all.progress, Some(JobProgress { completions: Some(20), finished: 6 }));
    std::assert_matches!(job("5"), Policy::Broken(Problem::Invalid(why)) if why.contains("parallelism"));
    assert_eq!(policy(GroupKind::Job, json!({})), Policy::Independent);
}

#[test]
fn native_groups_are_basic_or_gang() {
    let native = |policy_field: Value| {
        let topology = json!({"topology": [{"key": "rack"}]});
        let spec = json!({"schedulingPolicy": policy_field, "schedulingConstraints": topology});
        policy(GroupKind::Native, json!({"spec": spec}))
    };
    let Policy::Gang(gang) = native(json!({"gang": {"minCount": 3}})) else { panic!("no gang") };
    assert_eq!((gang.min_count, gang.topology_key.as_deref()), (3, Some("rack")));
    let Policy::Gang(basic) = native(json!({"basic": {}})) else { panic!("no gang") };
    assert_eq!((basic.min_count, basic.size), (1, u32::MAX));
    std::assert_matches!(native(json!({"gang": {}})), Policy::Broken(_));
}

#[test]
fn a_malformed_bound_pod_still_counts_and_a_malformed_group_starts_nothing() {
    let pod = pod(json!({"spec": {"nodeName": "n", "tolerations": 7,
        "containers": [{"resources": {"requests": {"cpu": 2}}}]}}));
    assert_eq!((pod.node.as_deref(), pod.shape.requests.get(CPU)), (Some("n"), 2000));
    std::assert_matches!(pod.problem, Some(Problem::Invalid(_)));
    let group = policy(GroupKind::Coscheduling, json!({"spec": {"minMember": "many"}}));
    std::assert_matches!(group, Policy::Broken(_));
}

#[test]
fn empty_and_unreadable_node_terms_match_nothing() {
    let with = |terms: Value| {
        pod(
            json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}}),
        )
    };
    let term = |operator, value| json!([{"matchExpressions": [{"key": "gen", "operator": operator, "values": [value]}]}]);
    let fits = |terms| with(terms).shape.nodes.affinity.matches(&node(&[("gen", "5")]));
    assert!(fits(term("Gt", "4")));
    assert!(fits(
        json!([{}, {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}])
    ));
    for terms in [json!([]), json!([{}]), term("Gt", "x"), term("Lt", "5"), term("Like", "5")] {
        assert!(!fits(terms.clone()), "{terms}");
    }
    std::assert_matches!(with(term("Like", "5")).problem, Some(Problem::Unsupported(_)));
}

#[test]
fn tolerations_follow_upstreams_defaults() {
    let taint = Taint { key: "sla".into(), value: "950".into(), effect: Effect::NoSchedule };
    let cases = [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "sla", "value": "950"}), true),
        (json!({"key": "sla"}), false),
        (json!({"key": "sla", "operator": "Exists", "effect": "NoExecute"}), false),
        (json!({"key": "sla", "operator": "Gt", "value": "900"}), true),
        (json!({"key": "sla", "operator": "Lt", "value": "900"}), false),
    ];
    for (rule, expected) in cases {
        let pod = pod(json!({"spec": {"tolerations": [rule]}}));
        assert_eq!(pod.shape.nodes.tolerations[0].tolerates(&taint), expected, "{rule}");
    }
}

#[test]
fn label_keys_narrow_affinity_and_spread() {
    let term = json!({"topologyKey": "zone", "labelSelector": {},
        "matchLabelKeys": ["app", "absent"], "mismatchLabelKeys": ["tenant"]});
    let spread = json!({"topologyKey": "zone", "maxSkew": 1, "labelSelector": {},
        "whenUnsatisfiable": "DoNotSchedule"});
    let pod = pod(json!({"metadata": {"labels": {"app": "a", "tenant": "t"}}, "spec": {
        "affinity": {"podAntiAffinity": {REQUIRED: [term]}}, "topologySpreadConstraints": [spread]}}));
    let NeighbourRules { anti_affinity, spread, .. } = pod.shape.neighbours;
    let pods = &anti_affinity[0].pods;
    assert_eq!(pods.namespaces, [Name::from("ns")]);
    assert!(pods.labels.matches(&[("app", "a"), ("tenant", "other")].into_iter().collect()));
    assert!(!pods.labels.matches(&pod.labels));
    assert!(!spread[0].term.pods.labels.matches(&pod.labels));
    assert!(spread[0].honour_affinity && !spread[0].honour_taints);
}

#[test]
fn a_volumes_zone_labels_bar_only_nodes_that_are_elsewhere() {
    const BETA: &str = "failure-domain.beta.kubernetes.io/zone";
    const ZONE: &str = "topology.kubernetes.io/zone";
    let object = json!({
        "metadata": {"labels": {BETA: "a__b"},
            "annotations": {"volume.beta.kubernetes.io/storage-class": "old"}},
        "spec": {"storageClassName": "new", "awsElasticBlockStore": {"volumeID": "aws://a/vol-1"}}});
    let Object::Volume(volume) = decode(Kind::Volume, object) else { unreachable!() };
    let reaches = |labels: &[_]| volume.zones.matches(&node(labels));
    assert!(reaches(&[]) && reaches(&[(BETA, "b")]) && reaches(&[(ZONE, "a")]));
    assert!(!reaches(&[(ZONE, "c")]) && !reaches(&[(BETA, "c"), (ZONE, "a")]));
    assert!(!reaches(&[("topology.kubernetes.io/region", "r")]));
    assert_eq!(&*volume.traits.class, "old");
    let disk = Attachable { driver: "ebs.csi.aws.com".into(), handle: "vol-1".into() };
    assert_eq!(volume.attachable, Some(disk));
}

#[test]
fn a_pod_keeps_only_the_volumes_and_features_that_constrain_it() {
    let pod = pod(json!({"spec": {
    "containers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}],
    "volumes": [
        {"name": "tmp", "emptyDir": {}},
        {"name": "scratch", "ephemeral": {}},
        {"name": "data", "gcePersistentDisk": {"pdName": "d", "readOnly": true}},
    ]}}));
    let disk = Attachable { driver: "pd.csi.storage.gke.io".into(), handle: "d".into() };
    let expected = [
        PodVolume::Claim { name: "p-scratch".into(), ephemeral: true },
        PodVolume::Disk { disk, sharing: DiskSharing::Shared },
    ];
    assert_eq!(pod.shape.volumes, expected);
    assert_eq!(pod.shape.nodes.features, [Name::from("RestartAllContainersOnContainerExits")]);
}
