use std::fs;

use crate::support::*;

const TRACES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/traces");

fn compared(path: &str) -> Value {
    windlass(&["simulate", path, "--compare", "stock", "-o", "json"], "").json()
}

/// One figure of Windlass and of both models.
fn each(results: &Value, pointer: &str) -> [f64; 3] {
    [0, 1, 2].map(|run| results["runs"][run].pointer(pointer).and_then(Value::as_f64).unwrap())
}

#[test]
fn without_paths_it_plays_the_built_in_day_and_calls_models_models() {
    let run = windlass(&["simulate", "--compare", "stock"], "");
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    let parts = ["Replica-hours", "Resizes in place", "Nodes reclaimed", "l4-spot-a"];
    for text in ["1d simulated", "Stock (model)", "Stock + gangs (model)"].iter().chain(&parts) {
        assert!(run.stdout.contains(text), "{text} is not in\n{}", run.stdout);
    }
    assert_eq!(
        run.stdout,
        windlass(&["simulate", "examples/day.yaml", "--compare", "stock"], "").stdout
    );
}

#[test]
fn the_seed_decides_the_run() {
    let runs =
        |seed| windlass(&["simulate", "--seed", seed, "-o", "json"], "").json()["runs"].take();
    assert_eq!(runs("7"), runs("7"));
    assert_ne!(runs("7"), runs("8"));
}

#[test]
fn the_deadlock_example_deadlocks_only_without_gang_admission() {
    assert_eq!(each(&compared("examples/deadlock.yaml"), "/jobs/neverStarted"), [0.0, 2.0, 0.0]);
}

#[test]
fn the_failure_example_loses_half_an_hour_of_its_gang() {
    let results = compared("examples/failure.yaml");
    assert_eq!(each(&results, "/gpuHours/lost").map(f64::round), [16.0; 3]);
    assert_eq!(each(&results, "/gpuHours/useful"), [192.0; 3]);
}

#[test]
fn the_traces_example_runs_every_row_and_follows_the_demand() {
    let results = compared("examples/traces");
    assert_eq!(each(&results, "/jobs/finished"), [5.0; 3]);
    assert_eq!(each(&results, "/replicaWaits/count"), [8.0; 3]);
    assert_eq!(results["final"]["placements"].as_array().unwrap().len(), 1);
}

#[test]
fn the_devices_example_runs_whole_gpus_and_fractions_on_copied_slices() {
    let results = compared("examples/devices.yaml");
    assert_eq!(each(&results, "/gpuHours/paid"), [16.0; 3]);
    assert_eq!(each(&results, "/jobs/finished"), [2.0; 3]);
    let devices = results["final"]["devices"].as_array().unwrap();
    assert!(devices.len() == 4 && devices.iter().all(|it| it["share"]["memory"] == "20Gi"));
}

#[test]
fn the_final_state_of_plain_manifests_is_their_plan() {
    let run = windlass(&["simulate", "examples/two-jobs.yaml", "-o", "json"], "");
    let plan = windlass(&["plan", "examples/two-jobs.yaml", "-o", "json"], "").json();
    assert_eq!(run.json()["final"], plan);
    assert!(run.stderr.contains("no Scenario"), "{}", run.stderr);
}

#[test]
fn files_saved_by_windows_and_spreadsheets_give_the_same_results() {
    let folder = tempfile::tempdir().unwrap();
    let resave = |name: &str, change: fn(String) -> Vec<u8>| {
        let text = fs::read_to_string(format!("{TRACES}/{name}")).unwrap().replace('\n', "\r\n");
        fs::write(folder.path().join(name), change(text)).unwrap();
    };
    resave("scenario.yaml", |text| format!("\u{feff}---\r\n---\r\n{text}---\r\n").into());
    resave("jobs.csv", |text| {
        let german = text.replace(',', ";").replace('.', ",").replace("2026-03-12", "12.03.2026");
        format!(
            "\u{feff}Jobs im März;;\r\n\r\n{};;;;;\r\n",
            german.replace("2026-03-13", "13.03.2026")
        )
        .into()
    });
    resave("requests.csv", |text| {
        let tabbed = format!("\u{feff}{}", text.replace(',', "\t"));
        tabbed.encode_utf16().flat_map(u16::to_le_bytes).collect()
    });
    assert_eq!(compared(folder.path().to_str().unwrap()), compared(TRACES));

    resave("jobs.csv", |text| text.replace("45m", "short").into());
    let run = windlass(&["simulate", folder.path().to_str().unwrap()], "");
    assert_eq!((run.code, &*run.stdout), (Some(2), ""));
    assert!(run.stderr.contains("jobs.csv:3: runtime: \"short\""), "{}", run.stderr);
}

#[test]
fn unused_kinds_are_counted_on_standard_error() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}}";
    let run = windlass(&["simulate", "examples/deadlock.yaml", "-", "-o", "yaml"], secret);
    assert_eq!((run.code, &*run.stderr), (Some(0), "Skipped 1 Secret.\n"));
    assert!(run.stdout.contains("\nfinal:"), "{}", run.stdout);
}

#[test]
fn a_second_scenario_is_refused() {
    let run = windlass(&["simulate", "examples/deadlock.yaml", "examples/failure.yaml"], "");
    assert!(run.code == Some(2) && run.stderr.contains("second Scenario"), "{}", run.stderr);
}

#[test]
fn a_report_never_replaces_a_manifest() {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let run = windlass(&["simulate", "--report", file.path().to_str().unwrap()], "");
    assert_eq!((run.code, fs::read(file).unwrap().len()), (Some(2), 0));
}
