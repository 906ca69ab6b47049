//! Gangs that follow from the kind of workload. Where a test has pods, it has just those that the
//! workload's operator would have created by then.

use crate::outcome::*;
use crate::support::*;

fn template() -> Value {
    pod("", 1).template()
}

fn replicated(name: &str, replicas: u32, pods: usize, depends_on: &[(&str, &str)]) -> Value {
    let needs: Vec<_> =
        depends_on.iter().map(|(name, status)| json!({"name": name, "status": status})).collect();
    let spec = &job("", pods, pod("", 1))["spec"];
    json!({"name": name, "replicas": replicas, "dependsOn": needs, "template": {"spec": spec}})
}

fn jobset(jobs: &[Value]) -> Object {
    object("jobset.x-k8s.io/v1alpha2", "JobSet", "w").spec(json!({"replicatedJobs": jobs}))
}

fn of_jobset(name: &str, index: u32, count: usize) -> Vec<Object> {
    some(&format!("{name}-{index}"), count, |pod| {
        pod.label("jobset.sigs.k8s.io/jobset-name", "w")
            .label("jobset.sigs.k8s.io/replicatedjob-name", name)
            .label("jobset.sigs.k8s.io/job-index", index)
    })
}

fn succeeded(pods: Vec<Object>) -> Vec<Object> {
    pods.into_iter()
        .map(|pod| pod.on("n0").with(json!({"status": {"phase": "Succeeded"}})))
        .collect()
}

fn leader_worker_set(size: u32) -> Object {
    object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "w")
        .spec(json!({"leaderWorkerTemplate": {"size": size, "workerTemplate": template()}}))
}

fn of_group(size: u32, index: u32) -> Object {
    pod(&format!("w-{index}"), 1)
        .label("leaderworkerset.sigs.k8s.io/name", "w")
        .label("leaderworkerset.sigs.k8s.io/group-index", 0)
        .label("leaderworkerset.sigs.k8s.io/worker-index", index)
        .annotation("leaderworkerset.sigs.k8s.io/size", size)
}

fn replica_specs(first: &str, workers: u32) -> Value {
    json!({first: {"template": template()}, "Worker": {"replicas": workers, "template": template()}})
}

fn pytorch_job(workers: u32) -> Object {
    object("kubeflow.org/v1", "PyTorchJob", "w")
        .spec(json!({"pytorchReplicaSpecs": replica_specs("Master", workers)}))
}

fn mpi_job() -> Object {
    object("kubeflow.org/v2beta1", "MPIJob", "w")
        .spec(json!({"mpiReplicaSpecs": replica_specs("Launcher", 2)}))
}

fn of_mpi_job(role: &str, count: usize) -> Vec<Object> {
    some(role, count, |pod| {
        pod.label("training.kubeflow.org/operator-name", "mpi-operator")
            .label("training.kubeflow.org/job-name", "w")
            .label("training.kubeflow.org/job-role", role)
    })
}

fn ray_cluster(mut workers: Value) -> Object {
    (workers["groupName"], workers["template"]) = (json!("gpu"), template());
    object("ray.io/v1", "RayCluster", "w")
        .spec(json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}))
}

#[test]
fn every_kind_is_expanded_to_three_pods_that_start_together_or_not_at_all() {
    let workloads = [
        jobset(&[replicated("a", 1, 1, &[]), replicated("b", 2, 1, &[])]),
        leader_worker_set(3),
        pytorch_job(2),
        mpi_job(),
        ray_cluster(json!({"replicas": 1, "numOfHosts": 2})),
    ];
    for workload in workloads.chunks(1) {
        let short = plan(&[&nodes(2, 1), workload]);
        assert_eq!((short.count("w"), short.pending.len()), (0, 3), "{}", workload[0]);
        assert_eq!(plan(&[&nodes(3, 1), workload]).count("w"), 3, "{}", workload[0]);
        let simulated =
            windlass(&["simulate", "-o", "json", "-"], manifests(&[&nodes(2, 1), workload]));
        assert_eq!(simulated.json()["final"]["pending"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_workload_that_can_use_less_starts_with_less() {
    let elastic = [
        pytorch_job(4).spec(json!({"elasticPolicy": {"minReplicas": 2}})),
        pytorch_job(4).spec(json!({"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}})),
        pytorch_job(4).annotation(MIN_COUNT, 3),
        ray_cluster(json!({"replicas": 4, "minReplicas": 2})),
    ];
    for workload in elastic.chunks(1) {
        assert_eq!(plan(&[&nodes(2, 1), workload]).count("w"), 0, "{}", workload[0]);
        assert_eq!(plan(&[&nodes(4, 1), workload]).count("w"), 4, "{}", workload[0]);
    }
    let scaled = ray_cluster(json!({"replicas": 4})).spec(json!({"enableInTreeAutoscaling": true}));
    assert_eq!(plan(&[&nodes(2, 1), &[scaled]]).count("w"), 2);
}

#[test]
fn each_group_of_a_leader_worker_set_is_a_gang() {
    let set = leader_worker_set(2).spec(json!({"replicas": 3}));
    assert_eq!(plan(&[&nodes(5, 1), &[set]]).count("w"), 4);
}

#[test]
fn a_group_of_an_earlier_and_smaller_revision_still_starts() {
    let all = [leader_worker_set(4), of_group(2, 0), of_group(2, 1)];
    assert_eq!(plan(&[&nodes(4, 1), &all]).count("w"), 2);
}

#[test]
fn early_pods_start_only_if_the_later_ones_will_fit_and_their_room_is_held() {
    let ready = [replicated("a", 1, 1, &[]), replicated("b", 1, 2, &[("a", "Ready")])];
    let in_order = jobset(&[replicated("a", 1, 1, &[]), replicated("b", 1, 2, &[])])
        .spec(json!({"startupPolicy": {"startupPolicyOrder": "InOrder"}}));
    let staged = [
        (jobset(&ready), of_jobset("a", 0, 1)),
        (in_order, of_jobset("a", 0, 1)),
        (leader_worker_set(3).spec(json!({"startupPolicy": "LeaderReady"})), vec![of_group(3, 0)]),
        (
            mpi_job().spec(json!({"launcherCreationPolicy": "WaitForWorkersReady"})),
            of_mpi_job("worker", 2),
        ),
    ];
    for (workload, early) in staged {
        let (workload, count) = (&[workload], early.len());
        assert_eq!(plan(&[&nodes(2, 1), workload, &early]).count(""), 0, "{}", workload[0]);
        let outcome = plan(&[&nodes(4, 1), workload, &early, &pods("other", 3, 1)]);
        assert_eq!((outcome.count(""), outcome.count("other")), (count + 1, 1), "{}", workload[0]);
    }
}

#[test]
fn an_exclusive_leader_goes_to_a_domain_that_has_room_for_its_followers() {
    let set =
        leader_worker_set(3).annotation("leaderworkerset.sigs.k8s.io/exclusive-topology", "rack");
    assert_eq!(plan(&[&racks(&[1, 3, 2]), &[set, of_group(3, 0)]]).racks("w"), ["r1"].into());

    let set = [jobset(&[replicated("a", 2, 2, &[])])
        .annotation("alpha.jobset.sigs.k8s.io/exclusive-topology", "rack")];
    let leaders = [of_jobset("a", 0, 1), of_jobset("a", 1, 1)].concat();
    assert_eq!(plan(&[&racks(&[1, 2, 1, 2]), &set, &leaders]).racks("a"), ["r1", "r3"].into());
    assert_eq!(plan(&[&racks(&[1, 2, 1]), &set, &leaders]).count("a"), 0);
}

#[test]
fn stages_that_follow_a_completion_each_start_whole_on_the_same_nodes() {
    let set = [jobset(&[
        replicated("load", 1, 2, &[]),
        replicated("train", 1, 3, &[("load", "Complete")]),
    ])];
    let (load, train) = (of_jobset("load", 0, 2), of_jobset("train", 0, 3));
    assert_eq!(plan(&[&nodes(1, 1), &set, &load]).count(""), 0);
    assert_eq!(plan(&[&nodes(2, 1), &set, &load]).count("load"), 2);
    let done = succeeded(load);
    assert_eq!(plan(&[&nodes(2, 1), &set, &done, &train]).count(""), 0);
    assert_eq!(plan(&[&nodes(3, 1), &set, &done, &train]).count("train"), 3);
    let expanded = plan(&[&nodes(9, 1), &set]);
    assert_eq!(expanded.count("w-"), 2);
    assert!(expanded.stderr.contains("JobSet default/w was only partly expanded"), "{expanded:#?}");
}

#[test]
fn the_last_wave_of_a_job_is_not_kept_waiting_for_a_full_one() {
    let mut waves = replicated("a", 1, 2, &[]);
    waves["template"]["spec"]["completions"] = json!(5);
    for jobs in [vec![waves.clone()], vec![waves, replicated("b", 1, 2, &[])]] {
        let mut pods = of_jobset("a", 0, 5);
        let last = pods.split_off(4);
        pods.extend(of_jobset("b", 0, 2 * (jobs.len() - 1)));
        assert_eq!(plan(&[&nodes(4, 1), &[jobset(&jobs)], &succeeded(pods), &last]).count("a"), 1);
    }
}

#[test]
fn a_launcher_that_another_scheduler_has_placed_counts() {
    let launcher =
        of_mpi_job("launcher", 1).remove(0).spec(json!({"schedulerName": null})).on("n0");
    let all: [&[_]; 3] = [&nodes(3, 1), &[mpi_job(), launcher], &of_mpi_job("worker", 2)];
    assert_eq!(plan_with(&["--scheduler-name=windlass"], &all).count("worker"), 2);
}

#[test]
fn pods_whose_workload_is_absent_run_one_by_one() {
    assert_eq!(plan(&[&nodes(2, 1), &of_jobset("a", 0, 3)]).count("a"), 2);
}

#[test]
fn a_train_job_gives_its_queue_to_its_jobset_and_is_not_expanded_itself() {
    let train_job = object("trainer.kubeflow.org/v1alpha1", "TrainJob", "w").in_queue("small");
    assert!(
        plan(&[std::slice::from_ref(&train_job)])
            .stderr
            .contains("TrainJob default/w was not expanded")
    );
    let owner = json!({"apiVersion": train_job["apiVersion"], "kind": "TrainJob", "name": "w", "controller": true});
    let set = jobset(&[replicated("node", 1, 2, &[])])
        .with(json!({"metadata": {"ownerReferences": [owner]}}));
    let outcome = plan(&[&nodes(2, 1), &[train_job, set, queue("small", 1, Some(1))]]);
    outcome.assert_waits("w-node-0-0", "small");
    assert!(!outcome.stderr.contains("expanded"), "{}", outcome.stderr);
}

#[test]
fn a_workload_of_absurd_size_is_refused_at_once() {
    let run =
        windlass(&["plan", "-"], jobset(&[replicated("a", 2_000_000_000, 1, &[])]).to_string());
    assert_eq!(run.code, Some(2));
    assert!(run.stderr.contains("JobSet default/w has more than 10000"), "{}", run.stderr);
}

#[test]
fn jobs_that_have_succeeded_are_not_waited_for_even_once_their_pods_are_gone() {
    let status = json!({"status": {"replicatedJobsStatus": [{"name": "a", "succeeded": 1}]}});
    for needs in [&[][..], &[("a", "Ready")], &[("a", "Complete")]] {
        let set = [jobset(&[replicated("a", 1, 1, &[]), replicated("b", 1, 2, needs)])
            .with(status.clone())];
        let placed =
            [1, 2].map(|count| plan(&[&nodes(count, 1), &set, &of_jobset("b", 0, 2)]).count("b"));
        assert_eq!(placed, [0, 2], "{needs:?}");
    }
}
