//! `windlass simulate` on its built-in day, and on a month of a large cluster.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::usage::{Measured, measure};
use super::{Args, print_heading};

const SECONDS: f64 = 30.0 * 86_400.0;
/// Share of the jobs, pods of each, and GPUs of each pod.
const JOBS: [(f64, u32, u32); 5] =
    [(0.6, 1, 1), (0.2, 1, 4), (0.14, 2, 8), (0.05, 8, 8), (0.01, 32, 8)];
const SERVICES: usize = 20;
/// Of the cluster's GPUs, every four hours.
const SERVING: [f64; 6] = [0.05, 0.06, 0.12, 0.15, 0.13, 0.09];
/// Jobs, and the share of all GPU time that they ask for. Services ask for a tenth more.
const RUNS: [(usize, f64); 4] =
    [(10_000, 0.75), (100_000, 0.75), (1_000_000, 0.75), (100_000, 1.2)];

pub fn run(args: &Args) -> Result<()> {
    day()?;
    month(args)
}

fn day() -> Result<()> {
    const SEEDS: usize = 21;
    /// With the factor that gives the column's unit.
    const COLUMNS: [(&str, &str, f64); 7] = [
        ("Cost", "/cost", 1.0),
        ("Useful GPU-hours", "/gpuHours/useful", 1.0),
        ("Held by partial gangs", "/gpuHours/heldByPartialGangs", 1.0),
        ("Jobs never started", "/jobs/neverStarted", 1.0),
        ("Job wait p95, min", "/jobWaits/p95Seconds", 1.0 / 60.0),
        ("Gang wait p95, min", "/gangWaits/p95Seconds", 1.0 / 60.0),
        ("Replica wait p95, min", "/replicaWaits/p95Seconds", 1.0 / 60.0),
    ];
    let day =
        |seed: usize| measure(["simulate", "--compare", "stock", "--seed", &seed.to_string()]);
    let days = (1..=SEEDS).map(day).collect::<Result<Vec<_>>>()?;
    let slowest = days.iter().map(|day| day.seconds).fold(0.0, f64::max);
    print_heading(
        &format!(
            "simulate: the built-in day, median (range) of {SEEDS} seeds; slowest {slowest:.2} s"
        ),
        &[&["Scheduler"][..], &COLUMNS.map(|(title, ..)| title)].concat(),
    );
    for (index, run) in days[0].printed["runs"].as_array().into_iter().flatten().enumerate() {
        let cells = COLUMNS.map(|(_, pointer, factor)| {
            let figure = |day: &Measured| day.printed["runs"][index].pointer(pointer)?.as_f64();
            let mut figures: Vec<_> =
                days.iter().map(|day| figure(day).unwrap_or(f64::INFINITY) * factor).collect();
            figures.sort_by(f64::total_cmp);
            let [least, median, most] = [0, SEEDS / 2, SEEDS - 1].map(|at| figures[at]);
            format!("{median:.0} ({least:.0} to {most:.0})").replace("inf", "never")
        });
        println!("| {} | {} |", run["scheduler"].as_str().unwrap_or_default(), cells.join(" | "));
    }
    Ok(())
}

fn month(args: &Args) -> Result<()> {
    let nodes = args.nodes.unwrap_or(1000);
    print_heading(
        &format!("simulate: 30 days, {nodes} nodes"),
        &["Jobs", "Load", "Finished", "Useful GPU time", "Seconds", "Peak MiB"],
    );
    let scratch = tempfile::tempdir()?;
    let folder = args.data.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    for (jobs, load) in RUNS {
        let input = folder.join(format!("simulate-{jobs}-{load}.yaml"));
        fs::write(&input, manifests(nodes, jobs, load)?)?;
        let report = folder.join("report.html");
        let Measured { printed: results, seconds, peak_mib: peak, .. } =
            measure([Path::new("simulate"), &input, Path::new("--report"), &report])?;
        let run = &results["runs"][0];
        let hours = |kind| run["gpuHours"][kind].as_f64().context("unexpected results");
        println!(
            "| {} | {:.0}% | {} | {:.0}% | {seconds:.1} | {peak} |",
            run["jobs"]["arrived"],
            (load + 0.1) * 100.0,
            run["jobs"]["finished"],
            hours("useful")? / hours("paid")? * 100.0,
        );
    }
    Ok(())
}

/// More jobs are shorter jobs, so that the load stays the same.
fn manifests(nodes: usize, jobs: usize, load: f64) -> Result<String> {
    let gpus = nodes as f64 * 8.0;
    let gpus_per_job: f64 =
        JOBS.iter().map(|(share, pods, gpus)| share * f64::from(pods * gpus)).sum();
    let runtime = load * gpus * SECONDS / (jobs as f64 * gpus_per_job);
    let template = |name: &str, gpus: u32| {
        let limits =
            json!({"nvidia.com/gpu": gpus, "cpu": gpus * 10, "memory": format!("{}Gi", gpus * 80)});
        let container = json!({"name": "main", "resources": {"limits": limits}});
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
    };
    let allocatable = json!({"nvidia.com/gpu": 8, "cpu": 96, "memory": "768Gi", "pods": 110});
    let mut objects = vec![json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": allocatable},
    })];
    let mut rules = Vec::new();
    for (share, pods, gpus) in JOBS {
        let (name, copies) = (format!("job-{pods}x{gpus}"), (share * jobs as f64).round());
        let gang = if pods > 1 { json!({"windlass.dev/min-count": "all"}) } else { json!({}) };
        objects.push(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": gang},
            "spec": {"parallelism": pods, "completions": pods, "template": template(&name, gpus)},
        }));
        rules.push(json!({
            "name": name, "copies": copies as u32, "every": {"mean": 0.98 * SECONDS / copies},
            "runtime": {"mean": runtime}, "checkpointEvery": "30m",
        }));
    }
    for name in (0..SERVICES).map(|index| format!("service-{index}")) {
        objects.push(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template(&name, 1)},
        }));
    }
    let demand = SERVING.map(|share| share * gpus / SERVICES as f64);
    rules.push(json!({"name": "service-*", "traffic": {"step": "4h", "demand": demand}}));
    objects.push(json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Scenario",
        "spec": {
            "duration": SECONDS,
            "nodes": [{"name": "n", "copies": nodes, "hourlyPrice": 24}],
            "workloads": rules,
            "failures": [{"nodes": "*", "every": {"mean": "3h"}, "for": "2h"}],
        },
    }));
    let mut text = String::new();
    objects.iter().try_for_each(|object| writeln!(text, "---\n{object}"))?;
    Ok(text)
}
