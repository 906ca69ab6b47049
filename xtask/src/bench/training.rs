//! Synthetic training gangs at 90% load, against models of gang admission with upstream's
//! preemption.

use std::fmt::Write;
use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use super::usage::measure;
use super::{Args, print_heading};

const DAYS: f64 = 14.0;
const LOAD: f64 = 0.9;
const URGENT_SHARE: f64 = 0.2;
const SEEDS: std::ops::Range<u64> = 101..111;
/// Share of the jobs, pods, GPUs of each pod, and the runtime's median and p95 in minutes. Most
/// jobs are short and small, and most GPU time goes to a few large ones.
const JOBS: [(f64, u32, u32, f64, f64); 5] = [
    (0.70, 1, 1, 2.0, 30.0),
    (0.15, 1, 8, 10.0, 180.0),
    (0.09, 4, 8, 20.0, 360.0),
    (0.05, 16, 8, 60.0, 720.0),
    (0.01, 64, 8, 120.0, 1440.0),
];
/// With the divisor that gives the column's unit.
const COLUMNS: [(&str, &str, f64); 10] = [
    ("Useful GPU-hours", "/gpuHours/useful", 1.0),
    ("Lost GPU-hours", "/gpuHours/lost", 1.0),
    ("GPU-hours waited for", "/waitReasons", 1.0),
    ("Jobs finished", "/jobs/finished", 1.0),
    ("Large gangs' wait, min: p50", "/largeJobWaits/p50Seconds", 60.0),
    ("p95", "/largeJobWaits/p95Seconds", 60.0),
    ("With restarts: mean", "/largeJobWaits/totalMeanSeconds", 60.0),
    ("With restarts: p95", "/largeJobWaits/totalP95Seconds", 60.0),
    ("Urgent jobs' p95 wait, min", "/urgentJobWaits/p95Seconds", 60.0),
    ("Small jobs' p95 wait, min", "/smallJobWaits/p95Seconds", 60.0),
];

pub fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let input = args.data.as_deref().unwrap_or(scratch.path()).join("training.yaml");
    fs::write(&input, manifests(args.nodes.unwrap_or(256))?)?;
    let input = input.to_string_lossy();
    let fortnight = |seed: u64| {
        let seed = seed.to_string();
        Ok(measure(["simulate", &input, "--compare", "stock-packed", "--seed", &seed])?.printed)
    };
    let results = SEEDS.map(fortnight).collect::<Result<Vec<Value>>>()?;
    print_heading(
        &format!("training: median of {} seeds", results.len()),
        &[&["Scheduler"][..], &COLUMNS.map(|(title, ..)| title)].concat(),
    );
    for (index, run) in results[0]["runs"].as_array().into_iter().flatten().enumerate() {
        let cells = COLUMNS.map(|(_, pointer, divisor)| {
            let figure = |result: &Value| match result["runs"][index].pointer(pointer)? {
                Value::Array(reasons) => reasons.iter().map(|it| it["gpuHours"].as_f64()).sum(),
                figure => figure.as_f64(),
            };
            let mut all: Vec<_> =
                results.iter().map(|one| figure(one).unwrap_or(f64::INFINITY)).collect();
            all.sort_by(f64::total_cmp);
            let median = (all[all.len() / 2] + all[(all.len() - 1) / 2]) / 2.0 / divisor;
            format!("{median:.0}").replace("inf", "never")
        });
        println!("| {} | {} |", run["scheduler"].as_str().unwrap_or_default(), cells.join(" | "));
    }
    Ok(())
}

/// Jobs and their scenario rules, for so many nodes. Each class is a priority with its share.
pub fn jobs(nodes: usize, days: f64, classes: &[(i32, f64)]) -> (Vec<Value>, Vec<Value>) {
    // The mean of a log-normal distribution, in seconds.
    let mean =
        |median: f64, p95: f64| 60.0 * median * (((p95 / median).ln() / 1.645).powi(2) / 2.0).exp();
    let gpu_seconds_per_job: f64 = JOBS
        .iter()
        .map(|(share, pods, gpus, median, p95)| {
            share * f64::from(pods * gpus) * mean(*median, *p95)
        })
        .sum();
    let seconds = days * 86_400.0;
    let jobs = LOAD * nodes as f64 * 8.0 * seconds / gpu_seconds_per_job;
    let (mut objects, mut rules) = (Vec::new(), Vec::new());
    for (priority, of_class) in classes {
        for (share, pods, gpus, median, p95) in JOBS {
            let (name, copies) =
                (format!("p{priority}-{pods}x{gpus}"), (jobs * share * of_class).round().max(1.0));
            let limits = json!({"nvidia.com/gpu": gpus, "cpu": gpus * 10, "memory": format!("{}Gi", gpus * 80)});
            let annotations =
                json!({"windlass.dev/min-count": "all", "windlass.dev/disruption-mode": "all"});
            let ignored =
                json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
            objects.push(json!({
                "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations},
                "spec": {
                    "parallelism": pods, "completions": pods, "podFailurePolicy": {"rules": [ignored]},
                    "template": {"spec": {"priority": priority, "containers": [{"name": "main", "resources": {"limits": limits}}]}},
                },
            }));
            rules.push(json!({
                "name": name, "copies": copies as u32, "every": {"mean": seconds / copies},
                "runtime": {"median": median * 60.0, "p95": p95 * 60.0}, "checkpointEvery": "1h",
            }));
        }
    }
    (objects, rules)
}

fn manifests(nodes: usize) -> Result<String> {
    let allocatable = json!({"nvidia.com/gpu": 8, "cpu": 96, "memory": "768Gi", "pods": 110});
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": allocatable}}),
    ];
    let (jobs, rules) = jobs(nodes, DAYS, &[(0, 1.0 - URGENT_SHARE), (100, URGENT_SHARE)]);
    objects.extend(jobs);
    objects.push(json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Scenario",
        "spec": {"nodes": [{"name": "n", "copies": nodes}], "workloads": rules},
    }));
    let mut text = String::new();
    objects.iter().try_for_each(|object| writeln!(text, "---\n{object}"))?;
    Ok(text)
}
