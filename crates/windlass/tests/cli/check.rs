//! `windlass check` on manifests. In mistakes.yaml, each object's comment names its findings.

use std::collections::BTreeSet;

use crate::support::*;

const MISTAKES: &str = include_str!("mistakes.yaml");

fn findings(run: &Run) -> BTreeSet<(u64, String)> {
    let report: Value =
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr));
    let all = report["findings"].as_array().unwrap().iter();
    all.map(|it| (it["line"].as_u64().unwrap(), it["id"].as_str().unwrap().into())).collect()
}

fn expected() -> BTreeSet<(u64, String)> {
    let marked = MISTAKES
        .lines()
        .zip(1..)
        .filter_map(|(text, line)| Some((line, text.split_once("# finds ")?.1)));
    marked.flat_map(|(line, ids)| ids.split(' ').map(move |id| (line, id.into()))).collect()
}

#[test]
fn each_mistake_is_found_on_its_line_and_its_sound_twin_is_not() {
    for text in [MISTAKES.to_owned(), format!("\u{feff}{}", MISTAKES.replace('\n', "\r\n"))] {
        let run = windlass(&["check", "-", "-o", "json"], text);
        let (found, expected) = (findings(&run), expected());
        let differing: Vec<_> = found.symmetric_difference(&expected).collect();
        assert!(differing.is_empty(), "{differing:?}\n{}", run.stdout);
        assert_eq!(run.code, Some(1));
    }
}

#[test]
fn every_rule_is_tested_and_documented() {
    let (tested, manual) = (expected(), include_str!("../../../../docs/check.md"));
    for id in windlass_check::Rule::IDS {
        assert!(tested.iter().any(|(_, found)| found == id) || *id == "no-on-demand-pool", "{id}");
        assert!(manual.contains(&format!("`{id}`")), "{id}");
    }
}

#[test]
fn a_cluster_of_spot_nodes_alone_is_found_and_a_finding_can_be_skipped() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: n, labels: {cloud.google.com/gke-spot: 'true'}}}";
    let run = windlass(&["check", "-"], node);
    assert!(run.stdout.starts_with("<stdin>:1: Node n [no-on-demand-pool]\n"), "{}", run.stdout);
    assert!(
        run.stdout.contains("\n  Fix: ")
            && run.stdout.contains("Not checked: the flags of kube-apiserver")
    );
    assert_eq!(windlass(&["check", "-", "--skip", "no-on-demand-pool"], node).code, Some(0));
    assert_eq!(windlass(&["check", "-", "--skip", "no-such-rule"], node).code, Some(2));
}

#[test]
fn input_that_cannot_be_read_is_no_clean_result() {
    for text in ["", "kind: [", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}"] {
        assert_eq!(windlass(&["check", "-"], text).code, Some(2), "{text}");
    }
}

#[test]
fn our_own_examples_have_no_findings_but_the_one_that_is_meant_to() {
    let run = windlass(&["check", "examples/mistakes.yaml"], "");
    assert!(run.stdout.ends_with("\n4 findings.\n"), "{}", run.stdout);
    let listed = |folder: &str| {
        let entries = std::fs::read_dir(format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR")));
        entries.into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let examples =
        listed("examples").filter(|it| !it.ends_with("worked") && !it.ends_with("mistakes.yaml"));
    for path in
        examples.chain(listed("examples/worked")).chain(listed("deploy").filter(|it| it.is_file()))
    {
        if path.is_dir() || path.extension().is_some_and(|it| it == "yaml") {
            let run = windlass(&["check", path.to_str().unwrap()], "");
            assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
        }
    }
}
