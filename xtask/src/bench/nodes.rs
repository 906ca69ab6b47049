//! Idle paid GPU-hours and waits on an elastic cluster, against a model of Cluster Autoscaler
//! behind gang admission.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_testbed::objects::{Object, cluster_object, job, node, pod};

use super::alibaba::read;
use super::usage::simulate;
use super::{Args, print_heading, training};

const DAY: f64 = 86_400.0;
/// The days of the trace to tune on, and to report on.
const HALVES: [(f64, f64); 2] = [(0.0, 15.0), (16.0, 31.0)];
const SEEDS: [std::ops::Range<u64>; 2] = [1..3, 101..104];
const TRAINING_DAYS: f64 = 7.0;
const PACKED: &str = "packed-gang-model";

/// Minutes unneeded, minutes of pause after a purchase, and the threshold.
type Tuning = (u32, u32, f64);
const DEFAULTS: Tuning = (10, 10, 0.5);

#[derive(Deserialize)]
struct InstanceRow {
    cpu_request: u32,
    gpu_request: u32,
    memory_request: f64,
    creation_time: Option<f64>,
    deletion_time: Option<f64>,
}

struct Workload {
    objects: Vec<Object>,
    scenario: Value,
    seeds: Vec<u64>,
    sweep: Vec<Tuning>,
}

/// Means over the seeds.
struct Outcome {
    label: String,
    figures: [f64; COLUMNS.len()],
}

/// With the digits to show.
const COLUMNS: [(&str, &str, usize); 9] = [
    ("Idle GPU-hours", "/gpuHours/idle", 0),
    ("Mean wait, s", "/jobWaits/meanSeconds", 1),
    ("Wait p95, s", "/jobWaits/p95Seconds", 0),
    ("Gangs' mean wait, s", "/gangWaits/meanSeconds", 0),
    ("Idle: booting", "/bootingGpuHours", 0),
    ("Idle: empty nodes", "/emptyNodeGpuHours", 0),
    ("Useful GPU-hours", "/gpuHours/useful", 0),
    ("Cost", "/cost", 0),
    ("Evictions", "/evictions", 0),
];

pub fn run(args: &Args) -> Result<()> {
    let part = usize::from(!args.tuning);
    compare("synthetic training gangs", &gangs(part), args)?;
    if let Some(folder) = args.traces_for("the DLRM trace of nodes")? {
        let scratch = tempfile::tempdir()?;
        let replay = args.data.as_deref().unwrap_or(scratch.path()).join("dlrm.csv");
        compare("the DLRM trace", &inference(folder, HALVES[part], &replay)?, args)?;
    }
    Ok(())
}

fn compare(title: &str, workload: &Workload, args: &Args) -> Result<()> {
    let columns = COLUMNS.map(|(title, ..)| title);
    print_heading(&format!("nodes: {title}"), &[&["Scheduler"][..], &columns].concat());
    let ours = workload.measure("windlass", None)?;
    if !args.contenders().any(|it| it != super::Contender::Windlass) {
        return Ok(());
    }
    let mut models = vec![workload.measure("stock-gang-model", Some(DEFAULTS))?];
    for tuning in [DEFAULTS].iter().chain(&workload.sweep) {
        models.push(workload.measure(PACKED, Some(*tuning))?);
    }
    let as_quick = models.iter().filter(|model| model.wait() <= ours.wait());
    let quickest = models.iter().min_by(|a, b| a.wait().total_cmp(&b.wait()));
    let best = as_quick.min_by(|a, b| a.idle().total_cmp(&b.idle())).or(quickest);
    let best = best.context("no model was run")?;
    println!(
        "\nWindlass has {:.2} of the idle hours of {}, and {:.2} of those of {}.",
        ours.idle() / models[1].idle(),
        models[1].label,
        ours.idle() / best.idle(),
        best.label
    );
    Ok(())
}

impl Outcome {
    fn idle(&self) -> f64 {
        self.figures[0]
    }

    fn wait(&self) -> f64 {
        self.figures[1]
    }
}

impl Workload {
    /// Prints its row.
    fn measure(&self, scheduler: &str, tuning: Option<Tuning>) -> Result<Outcome> {
        let (unneeded, pause, threshold) = tuning.unwrap_or(DEFAULTS);
        let model = json!({
            "unneededTime": unneeded * 60, "delayAfterAdd": pause * 60, "utilizationThreshold": threshold,
        });
        let scenario = own("Scenario", "nodes").spec(self.scenario.clone());
        let scenario = scenario.spec(json!({"clusterAutoscaler": model}));
        let objects = [&self.objects[..], &[scenario]].concat();
        let mut figures = [0.0; COLUMNS.len()];
        for seed in &self.seeds {
            let results = simulate(&objects, &["--only", scheduler, "--seed", &seed.to_string()])?;
            for (sum, (_, pointer, _)) in figures.iter_mut().zip(COLUMNS) {
                let figure = results["runs"][0].pointer(pointer).and_then(Value::as_f64);
                *sum += figure.unwrap_or(f64::NAN) / self.seeds.len() as f64;
            }
        }
        let label = match tuning {
            Some(_) => format!("{scheduler}: {unneeded}m, {pause}m, {threshold}"),
            None => scheduler.into(),
        };
        let cells = figures.iter().zip(COLUMNS).map(|(it, (.., digits))| format!("{it:.digits$}"));
        println!("| {label} | {} |", cells.collect::<Vec<_>>().join(" | ").replace("NaN", "-"));
        Ok(Outcome { label, figures })
    }
}

pub fn own(kind: &str, name: &str) -> Object {
    cluster_object("windlass.dev/v1alpha1", kind, name)
}

/// Its nodes are like the testbed's.
pub fn node_group(name: &str, gpus: u32, hourly_price: f64) -> Object {
    own("NodeGroup", name).spec(json!({
        "maxNodes": 2000,
        "hourlyPrice": hourly_price.to_string(),
        "template": {"allocatable": node(name, gpus)["status"]["allocatable"]},
    }))
}

/// The jobs of the `training` benchmark, all of one priority. None can be moved, so the threshold
/// does not matter.
fn gangs(part: usize) -> Workload {
    let (jobs, rules) = training::jobs(256, TRAINING_DAYS, &[(0, 1.0)]);
    let jobs = jobs.into_iter().map(Object::from);
    let sweep = [0, 2, 5, 15, 20].map(|unneeded| (unneeded, 0, 0.5));
    Workload {
        objects: jobs.chain([node_group("gpu", 8, 8.0)]).collect(),
        scenario: json!({"workloads": rules}),
        seeds: SEEDS[part].clone().collect(),
        sweep: [&sweep[..], &[(2, 10, 0.5)]].concat(),
    }
}

/// Each instance with a GPU is a Job that may be moved and loses no work by it. Those that run at
/// the start find just enough nodes.
fn inference(folder: &Path, (from, to): (f64, f64), replay: &Path) -> Result<Workload> {
    let rows: Vec<InstanceRow> = read(&folder.join("disaggregated_DLRM_trace.csv"))?;
    let (mut text, mut at_start) = (String::from("arrival,runtime,cpu,memory\n"), 0_u32);
    for row in rows.iter().filter(|row| row.gpu_request == 1) {
        let arrival = (row.creation_time.unwrap_or(0.0) - from * DAY).max(0.0);
        let end = row.deletion_time.unwrap_or(2.0 * to * DAY) - from * DAY;
        if arrival < end && arrival < (to - from) * DAY {
            let InstanceRow { cpu_request: cpu, memory_request: memory, .. } = row;
            writeln!(text, "{arrival:.0}s,{:.0}s,{cpu},{memory}Gi", end - arrival)?;
            at_start += u32::from(arrival == 0.0);
        }
    }
    fs::write(replay, text)?;
    let template = pod("", 1).annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true");
    let ignored = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let instance = job("dlrm", 1, template).spec(json!({"podFailurePolicy": {"rules": [ignored]}}));
    let first_node = node("first", 8).label("windlass.dev/node-group", "gpu");
    let sweep = [2, 10, 60, 120, 240].map(|unneeded| [0.5, 0.9].map(|share| (unneeded, 0, share)));
    Ok(Workload {
        objects: vec![instance, first_node, node_group("gpu", 8, 8.0)],
        scenario: json!({
            "duration": (to - from) * DAY,
            "nodes": [{"name": "first", "copies": at_start.div_ceil(8)}],
            "workloads": [{"name": "dlrm", "trace": {"file": replay}, "checkpointEvery": 0}],
        }),
        seeds: vec![0],
        sweep: sweep.concat(),
    })
}
