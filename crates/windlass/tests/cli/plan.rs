use std::fs;

use crate::support::*;

const NODE: &str = "
apiVersion: v1
kind: Node
metadata: {name: n0}
status: {capacity: {cpu: 8, nvidia.com/gpu: 4}}
";

fn job(name: &str, pods: u32, min_count: &str) -> String {
    format!(
        "---
apiVersion: batch/v1
kind: Job
metadata: {{name: {name}, annotations: {{windlass.dev/min-count: '{min_count}'}}}}
spec:
  parallelism: {pods}
  template:
    spec:
      containers: [{{name: main, resources: {{limits: {{nvidia.com/gpu: 1}}}}}}]
"
    )
}

fn plan(input: impl AsRef<[u8]>) -> Value {
    windlass(&["plan", "-o", "json", "-"], input).json()
}

fn column<'a>(plan: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    plan[list].as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}

#[test]
fn of_two_jobs_that_each_need_every_gpu_the_first_runs_whole() {
    let plan = windlass(&["plan", "examples/two-jobs.yaml", "-o", "json"], "").json();
    let names = |job| (0..8).map(|index| format!("default/{job}-{index}")).collect::<Vec<_>>();
    assert_eq!(column(&plan, "placements", "pod"), names("train-a"));
    assert_eq!(column(&plan, "pending", "pod"), names("train-b"));
    assert_eq!(column(&plan, "pending", "reason"), ["Unschedulable"; 8]);
    assert!(column(&plan, "pending", "message")[0].contains("needs 8, 0 free"), "{plan}");
    assert_eq!((&plan["evictions"], &plan["purchases"]), (&json!([]), &json!([])));
}

#[test]
fn the_table_and_yaml_say_what_the_json_does() {
    let input = format!("{NODE}{}---\n{{apiVersion: v1, kind: Service}}", job("a", 2, "all"));
    let table = windlass(&["plan", "-n", "ml", "-"], &input);
    let expected =
        "PLACE    ON NODE\nml/a-0   n0\nml/a-1   n0\n\n2 to place, 0 pending, 0 to evict.\n";
    assert_eq!((&*table.stdout, &*table.stderr), (expected, "Skipped 1 Service.\n"));
    let yaml = windlass(&["plan", "-o", "yaml", "-"], &input).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), plan(&input));
}

#[test]
fn a_bad_gang_annotation_stops_only_its_own_pods() {
    let plan = plan(format!("{NODE}{}{}", job("bad", 2, "two"), job("good", 2, "2")));
    assert_eq!(column(&plan, "placements", "pod"), ["default/good-0", "default/good-1"]);
    assert_eq!(column(&plan, "pending", "reason"), ["SchedulerError"; 2]);
    assert!(column(&plan, "pending", "message")[0].contains("min-count is \"two\""), "{plan}");
}

#[test]
fn bound_pods_are_the_starting_state_and_are_adopted() {
    let bound = "---
apiVersion: v1
kind: Pod
metadata:
  name: a-x7k2p
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: a, uid: '1234', controller: true}]
spec: {nodeName: n0, containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}
";
    let plan = plan(format!("{NODE}{bound}{}{}", job("b", 3, "all"), job("a", 2, "all")));
    assert_eq!(column(&plan, "placements", "pod"), ["default/a-0"]);
    assert_eq!(column(&plan, "pending", "pod").len(), 3);
}

#[test]
fn a_scheduler_name_leaves_other_pods_out() {
    let ours = job("ours", 1, "1") + "      schedulerName: windlass\n";
    let input = format!("{NODE}{}{ours}", job("theirs", 1, "1"));
    let plan = windlass(&["plan", "-", "-o", "json", "--scheduler-name", "windlass"], input).json();
    assert_eq!(column(&plan, "placements", "pod"), ["default/ours-0"]);
    assert_eq!(plan["pending"], json!([]));
}

#[test]
fn volumes_that_wait_for_a_pod_are_claimed_and_provisioned() {
    let storage = "---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: csi.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: spare}
spec: {storageClassName: disk, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  template: {spec: {containers: [{name: main}]}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";
    let plan = plan(format!("{NODE}{storage}"));
    assert_eq!(column(&plan, "placements", "pod"), ["default/db-0", "default/db-1"], "{plan}");
}

#[test]
fn a_folder_and_powershells_utf16_read_as_one_clean_file() {
    let job = job("a", 4, "all");
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    };
    let windows = format!("\u{feff}{}", job.replace('\n', "\r\n"));
    write("jobs/a.YML", &windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    write("nodes.yaml", NODE.as_bytes());
    write("README.md", b"# Not a manifest: [");
    write(".github/workflow.yml", b"on: push");
    let from_folder = windlass(&["plan", "-o", "json", folder.path().to_str().unwrap()], "").json();
    assert_eq!(column(&from_folder, "placements", "node"), ["n0"; 4]);
    assert_eq!(from_folder, plan(format!("{NODE}{job}")));
}

#[test]
fn bad_input_exits_with_2_and_one_line_that_says_why() {
    let pasted =
        format!("{NODE}{}", job("a", 1, "1").replace("  parallelism", "\u{a0} parallelism"));
    let endless = job("a", 2_000_000_000, "1");
    let cases: [(&[&str], &[u8], &str); 5] = [
        (&["plan", "-"], pasted.as_bytes(), "<stdin>:11: found a non-breaking space"),
        (&["plan", "-"], b"kind: Pod\n# caf\xe9\n", "<stdin>:2: the text is not UTF-8"),
        (&["plan", "-"], endless.as_bytes(), "Job default/a would bring"),
        (&["plan", "missing.yaml"], b"", "missing.yaml: "),
        (&["plan"], b"", "no-such-kubeconfig"),
    ];
    for (args, input, words) in cases {
        let Run { code, stdout, stderr } = windlass(args, input);
        assert_eq!((code, &*stdout), (Some(2), ""), "{stderr}");
        let last = stderr.lines().last().unwrap();
        assert!(last.starts_with("error: ") && last.contains(words), "{stderr}");
    }
    assert_eq!(windlass(&["plan", "-o", "xml", "-"], "").code, Some(2));
}

#[test]
fn the_empty_output_of_a_failed_command_is_pointed_out() {
    let Run { code, stderr, .. } = windlass(&["plan", "examples/two-jobs.yaml", "-"], "");
    assert_eq!((code, &*stderr), (Some(0), "warning: <stdin> is empty\n"));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["plan", "examples/two-jobs.yaml"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}
