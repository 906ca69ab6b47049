//! Buying and releasing nodes, and spot capacity, on manifests.

mod plan;
mod simulate;
mod spot;

use windlass_testbed::objects::*;

use crate::inspect::{json_on, on};
use crate::support::*;

fn own(kind: &str, name: &str) -> Object {
    cluster_object("windlass.dev/v1alpha1", kind, name)
}

/// Up to ten nodes like the testbed's.
fn group(name: &str, gpus: u32, hourly_price: u32) -> Object {
    own("NodeGroup", name).spec(json!({
        "maxNodes": 10,
        "hourlyPrice": hourly_price.to_string(),
        "template": {"allocatable": node(name, gpus)["status"]["allocatable"]},
    }))
}

fn labelled(group: Object, key: &str, value: &str) -> Object {
    group.spec(json!({"template": {"labels": {key: value}}}))
}

fn member(name: &str, gpus: u32, group: &str) -> Object {
    node(name, gpus).label("windlass.dev/node-group", group)
}

/// A Job that needs all of its pods, and that no disruption fails.
fn training(name: &str, count: usize, template: Object) -> Object {
    let ignored = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    job(name, count, template)
        .annotation(MIN_COUNT, "all")
        .spec(json!({"podFailurePolicy": {"rules": [ignored]}}))
}

fn service(name: &str, replicas: u32, template: Object) -> Object {
    object("apps/v1", "Deployment", name).spec(json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template.label("app", name).template(),
    }))
}

fn budget(app: &str, spec: Value) -> Object {
    object("policy/v1", "PodDisruptionBudget", app)
        .spec(json!({"selector": {"matchLabels": {"app": app}}}))
        .spec(spec)
}

/// As `2 h100, 1 a100`.
fn purchases(plan: &Value) -> String {
    let all = plan["purchases"].as_array().unwrap().iter();
    let all = all.map(|it| format!("{} {}", it["count"], it["nodeGroup"].as_str().unwrap()));
    all.collect::<Vec<_>>().join(", ")
}

/// What `simulate` printed, without the delays of pods, so that times are round.
#[derive(Debug)]
struct Played(Value);

fn scenario(spec: Value) -> Object {
    own("Scenario", "test").spec(json!({"delays": {"podStart": 0, "podStop": 0}})).spec(spec)
}

#[track_caller]
fn play(objects: &[Object], spec: Value) -> Played {
    Played(json_on(&[objects, &[scenario(spec)]].concat(), &["simulate"]))
}

impl Played {
    /// Of Windlass's run. Groups are numbered in the order of the input.
    #[track_caller]
    fn get(&self, pointer: &str) -> f64 {
        let figure = self.0["runs"][0].pointer(pointer).and_then(Value::as_f64);
        figure.unwrap_or_else(|| panic!("no {pointer} in {:#}", self.0))
    }

    #[track_caller]
    fn assert(&self, pointer: &str, range: std::ops::RangeInclusive<f64>) {
        assert!(range.contains(&self.get(pointer)), "{pointer} is not in {range:?}: {:#}", self.0);
    }

    #[track_caller]
    fn assert_all(&self, figures: &[(&str, u32)]) {
        figures.iter().for_each(|(at, it)| self.assert(at, f64::from(*it)..=f64::from(*it)));
    }

    fn purchases(&self) -> String {
        purchases(&self.0["final"])
    }
}
