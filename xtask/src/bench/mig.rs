//! A fleet of partitionable GPUs under churn: how much capacity is stranded, against first fit.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use windlass_testbed::devices::*;
use windlass_testbed::objects::{Object, cluster_object, job, node, pod};

use super::print_heading;
use super::usage::simulate;

/// Compute slices, memory slices, and the memory slices at which the partition can start.
type Profile = (u32, u32, &'static [u32]);

/// Each model with NVIDIA's MIG profiles for it, the largest last.
pub const MODELS: [(&str, &[Profile]); 2] = [
    (
        "a100",
        &[
            (1, 1, &[0, 1, 2, 3, 4, 5, 6]),
            (2, 2, &[0, 2, 4]),
            (3, 4, &[0, 4]),
            (4, 4, &[0]),
            (7, 8, &[0]),
        ],
    ),
    ("a30", &[(1, 1, &[0, 1, 2, 3]), (2, 2, &[0, 2]), (4, 4, &[0])]),
];
const NODES_OF_EACH: u32 = 8;
const GPUS_PER_NODE: u32 = 4;
/// Compute slices of a job, and the share of jobs that have so many. Any model will do.
const JOBS: [(u32, f64); 5] = [(1, 0.4), (2, 0.25), (3, 0.15), (4, 0.1), (7, 0.1)];
const MEAN_RUNTIME: f64 = 7200.0;
const SECONDS: f64 = 7.0 * 86_400.0;
/// The share of all compute slices that jobs ask for.
const LOADS: [f64; 3] = [0.7, 0.8, 0.9];
const SEEDS: std::ops::Range<u64> = 101..106;

pub fn run() -> Result<()> {
    /// With the factor that gives the column's unit.
    const COLUMNS: [(&str, &str, f64); 5] = [
        ("Stranded GPU-hours", "/strandedGpuHours", 1.0),
        ("Useful GPU-hours", "/gpuHours/useful", 1.0),
        ("Jobs finished", "/jobs/finished", 1.0),
        ("Job wait p50, min", "/jobWaits/p50Seconds", 1.0 / 60.0),
        ("Job wait p95, min", "/jobWaits/p95Seconds", 1.0 / 60.0),
    ];
    print_heading(
        &format!("mig: 7 days, mean of {} seeds", SEEDS.count()),
        &[&["Load", "Scheduler"][..], &COLUMNS.map(|(title, ..)| title)].concat(),
    );
    for load in LOADS {
        let objects = objects(load);
        let week = |seed: u64| {
            simulate(&objects, &["--compare", "stock-packed", "--seed", &seed.to_string()])
        };
        let weeks = SEEDS.map(week).collect::<Result<Vec<_>>>()?;
        for (index, run) in weeks[0]["runs"].as_array().context("no runs")?.iter().enumerate() {
            let cells = COLUMNS.map(|(_, pointer, factor)| {
                let figure = |week: &Value| week["runs"][index].pointer(pointer)?.as_f64();
                let sum: f64 = weeks.iter().map(|it| figure(it).unwrap_or(f64::INFINITY)).sum();
                format!("{:.0}", sum * factor / weeks.len() as f64).replace("inf", "never")
            });
            let scheduler = run["scheduler"].as_str().unwrap_or_default();
            println!("| {:.0}% | {scheduler} | {} |", load * 100.0, cells.join(" | "));
        }
    }
    Ok(())
}

fn objects(load: f64) -> Vec<Object> {
    let mut objects = vec![gpu_class()];
    let mut slices = 0;
    for (model, profiles) in MODELS {
        slices += profiles[profiles.len() - 1].0 * GPUS_PER_NODE * NODES_OF_EACH;
        objects.push(node(model, 0));
        objects.extend(self::slices(model, profiles));
    }
    let slices_per_job: f64 = JOBS.iter().map(|(slices, share)| f64::from(*slices) * share).sum();
    let jobs_per_second = load * f64::from(slices) / slices_per_job / MEAN_RUNTIME;
    let mut rules = Vec::new();
    for (slices, share) in JOBS {
        let name = format!("{slices}g");
        objects.push(template(&name, slices));
        // In proportion, so that a scheduler which packs CPU and memory packs GPUs too.
        let worker = pod(&name, 0).claims_like(&name).request("cpu", 3 * slices);
        objects.push(job(&name, 1, worker.request("memory", format!("{}Gi", 24 * slices))));
        let rate = jobs_per_second * share;
        rules.push(json!({
            "name": name, "copies": (rate * SECONDS * 1.2) as u32,
            "every": {"mean": 1.0 / rate}, "runtime": {"mean": MEAN_RUNTIME},
        }));
    }
    objects.push(cluster_object("windlass.dev/v1alpha1", "Scenario", "mig").spec(json!({
        "duration": SECONDS, "nodes": [{"name": "*", "copies": NODES_OF_EACH}], "workloads": rules,
    })));
    objects
}

pub fn template(name: &str, slices: u32) -> Object {
    let selectors = json!({"selectors": [cel(&format!("GPU.slices == {slices}"))]});
    claim_template(name, exactly(merged(some_gpus(1), selectors)))
}

pub fn slices(node: &str, profiles: &[Profile]) -> impl Iterator<Item = Object> {
    (0..GPUS_PER_NODE).flat_map(move |gpu| gpu_slices(node, gpu, profiles))
}

/// One slice for the GPU's counters, and one for its partitions.
fn gpu_slices(node: &str, gpu: u32, profiles: &[Profile]) -> [Object; 2] {
    let set = format!("gpu-{gpu}");
    let counters = |compute: u32, memory: std::ops::Range<u32>| {
        let amounts = memory.map(|index| (format!("memory-{index}"), 1));
        let amounts = amounts.chain([("compute".into(), compute)]);
        Map::from_iter(amounts.map(|(name, amount)| (name, json!({"value": amount.to_string()}))))
    };
    let partitions = profiles.iter().flat_map(|&(compute, memory, starts)| {
        starts.iter().map(move |&start| (compute, start, counters(compute, start..start + memory)))
    });
    let partitions = partitions.map(|(compute, start, counters)| {
        json!({
            "name": format!("{set}-{compute}g-{start}"),
            "attributes": {"slices": {"int": compute}},
            "consumesCounters": [{"counterSet": set, "counters": counters}],
        })
    });
    let (compute, memory, _) = profiles[profiles.len() - 1];
    let shared = json!([{"name": set, "counters": counters(compute, 0..memory)}]);
    let slices = [
        ("counters", slice(node, []).spec(json!({"sharedCounters": shared}))),
        ("partitions", slice(node, partitions)),
    ];
    slices.map(|(part, slice)| {
        let slice = slice.with(json!({"metadata": {"name": format!("{node}-{set}-{part}")}}));
        slice.spec(json!({"pool": {"resourceSliceCount": 2 * GPUS_PER_NODE}}))
    })
}
