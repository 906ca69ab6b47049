//! The mistakes of a first day, each of which gets a way forward.

use crate::support::*;

const EXAMPLE: &str = "examples/two-jobs.yaml";

#[test]
fn kubectls_habits_are_understood() {
    for command in [&["plan"][..], &["simulate"], &["check"], &["status"], &["explain", "train-b"]]
    {
        let with = |args: &[&str]| windlass(&[command, &["-ojson"], args].concat(), "").json();
        assert_eq!(with(&["-f", EXAMPLE, "-A"]), with(&[EXAMPLE]), "{command:?}");
    }
}

#[test]
fn a_wrong_command_line_is_told_the_right_one() {
    for (args, advice) in [
        (&["plan"][..], "give the paths of manifests"),
        (&["check", "deploy/helm/windlass"], "helm template"),
        (&["simulate", "examples/traces/jobs.csv"], "named in a Scenario"),
        (&["explain", EXAMPLE, "job/train-b"], "explain job/NAME examples/two-jobs.yaml"),
        (&["status", "gang", EXAMPLE], "the sections are queues, gangs"),
    ] {
        let run = windlass(args, "");
        assert!(run.code == Some(2) && run.stderr.contains(advice), "{args:?}: {}", run.stderr);
    }
}

#[test]
fn a_key_that_has_no_effect_is_named_with_its_fix() {
    for (kind, metadata, fix) in [
        ("Job", "labels: {windlass.dev/min-count: all}", "Make it an annotation\n"),
        ("Job", "annotations: {windlass.dev/minCount: all}", "is windlass.dev/min-count, as an"),
        ("Job", "annotations: {windlass.dev/queue: a}", "Make it a label\n"),
        ("Job", "labels: {windlass.dev/gang: a}", "Make it a label of the pod template"),
        ("Job", "annotations: {windlass.dev/max-duration: long}", "such as 90m"),
        ("Deployment", "annotations: {windlass.dev/min-count: '2'}", "of the pod template"),
    ] {
        let group = if kind == "Job" { "batch" } else { "apps" };
        let workload = format!(
            "{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: a, {metadata}}}, \
             spec: {{template: {{spec: {{containers: [{{name: a}}]}}}}}}}}"
        );
        let (planned, checked) =
            (windlass(&["plan", "-"], &workload).stderr, windlass(&["check", "-"], &workload));
        assert!(planned.contains(fix) && checked.stdout.contains(fix), "{metadata}: {planned}");
    }
}

#[test]
fn import_refuses_a_misspelt_kind_in_place_of_leaving_a_queue_out() {
    let queue = "{apiVersion: scheduling.run.ai/v2, kind: queue, metadata: {name: a}}";
    let run = windlass(&["import", "-"], queue);
    assert!(run.stderr.contains("<stdin>:1: cannot read scheduling.run.ai/v2 queue; use Queue"));
}

/// The server drops a null default, so Helm would find the CRDs that kubectl applied in conflict.
#[test]
fn the_crds_have_nothing_that_the_server_drops() {
    assert!(!windlass(&["crds", "-ojson"], "").json().to_string().contains(r#""default":null"#));
}

#[test]
fn check_says_when_a_command_before_it_printed_nothing() {
    assert_eq!(windlass(&["check", EXAMPLE, "-"], "").stderr, "warning: <stdin> is empty\n");
}

#[test]
fn a_slip_in_one_of_our_kinds_is_not_skipped() {
    for (written, meant) in [
        ("windlass.dev/v1alpha1, kind: Nodegroup", "windlass.dev/v1alpha1 NodeGroup"),
        ("windlass.dev/v1, kind: Queue", "windlass.dev/v1alpha1 Queue"),
        ("autoscaling/v2, kind: HorizontalPodAutoScaler", "autoscaling/v2 HorizontalPodAutoscaler"),
    ] {
        let run = windlass(&["check", "-"], format!("{{apiVersion: {written}}}"));
        assert!(run.stderr.contains(&format!("; use {meant}")), "{}", run.stderr);
    }
}
