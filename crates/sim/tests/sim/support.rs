pub use serde_json::{Value, json};
use windlass_api::{Translator, manifest};
pub use windlass_sim::Scheduler::{self, *};
use windlass_sim::summary::Summary;
use windlass_sim::{Error, Script, simulate};

pub const ALL: [Scheduler; 3] = [Windlass, StockModel, StockGangModel];

pub fn script(text: &str) -> Result<Script, Error> {
    let translator = Translator::new(&[]);
    let options = manifest::Options { namespace: None, translator: translator.clone() };
    Script::new(manifest::read_text("test.yaml", text, &options)?, translator, None)
}

/// `spec` is the scenario's, in YAML's flow style and without its braces.
pub fn manifests(spec: &str, objects: &[Value]) -> String {
    let scenario = format!("apiVersion: windlass.dev/v1alpha1\nkind: Scenario\nspec: {{{spec}}}\n");
    objects.iter().fold(scenario, |text, object| format!("{text}---\n{object}\n"))
}

pub fn compare(schedulers: &[Scheduler], spec: &str, objects: &[Value]) -> Summary {
    simulate(&script(&manifests(spec, objects)).unwrap(), schedulers, |_, _| {}).unwrap().summary
}

/// Under Windlass and without delays, so that times are round.
pub fn run(spec: &str, objects: &[Value]) -> Summary {
    compare(&[Windlass], &format!("{INSTANT}, {spec}"), objects)
}

pub const INSTANT: &str = "delays: {api: 0, podStart: 0, podStop: 0, volume: 0, device: 0}";

/// As `pod@node`, without namespaces.
pub fn placements(summary: &Summary) -> Vec<String> {
    let placed = summary.final_state.placements.iter();
    placed
        .map(|placed| format!("{}@{}", placed.pod.trim_start_matches("default/"), placed.node))
        .collect()
}

/// Useful, held, lost and idle GPU-hours of one run.
pub fn hours(summary: &Summary, run: usize) -> [f64; 4] {
    let hours = &summary.runs[run].gpu_hours;
    [hours.useful, hours.held_by_partial_gangs, hours.lost, hours.idle]
        .map(|hours| (hours * 100.0).round() / 100.0)
}

pub trait With {
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn node(name: &str, gpus: u32) -> Value {
    let allocatable = json!({"cpu": 64, "memory": "512Gi", "pods": 110, "nvidia.com/gpu": gpus});
    object("v1", "Node", name).with(json!({"status": {"allocatable": allocatable}}))
}

fn pod_spec(gpus: u32) -> Value {
    let limits = json!({"cpu": 4, "memory": "32Gi", "nvidia.com/gpu": gpus});
    json!({"containers": [{"name": "main", "resources": {"limits": limits}}]})
}

pub fn pod(name: &str, gpus: u32) -> Value {
    object("v1", "Pod", name).with(json!({"spec": pod_spec(gpus)}))
}

pub fn service(kind: &str, name: &str, replicas: u32, gpus: u32) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(gpus)});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name).with(json!({"spec": spec}))
}

pub fn job(name: &str, pods: u32, gpus: u32) -> Value {
    let spec =
        json!({"parallelism": pods, "completions": pods, "template": {"spec": pod_spec(gpus)}});
    object("batch/v1", "Job", name).with(json!({"spec": spec}))
}

pub fn gang(name: &str, pods: u32, gpus: u32) -> Value {
    job(name, pods, gpus)
        .with(json!({"metadata": {"annotations": {"windlass.dev/min-count": "all"}}}))
}

pub fn created(time: &str) -> Value {
    json!({"metadata": {"creationTimestamp": format!("2026-03-01T{time}:00Z")}})
}
