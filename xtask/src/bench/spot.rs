//! What a service of eight replicas costs on spot capacity in three zones, and how much of it is up.

use std::fs;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_testbed::objects::{object, pod};

use super::nodes::{node_group, own};
use super::usage::simulate;
use super::{Args, print_heading};

const ZONES: [&str; 3] = ["us-east-2b", "us-west-2a", "us-west-2c"];
const REPLICAS: u32 = 8;
const ON_DEMAND_PRICE: f64 = 3.0;
const SPOT_PRICE: f64 = 1.0;
const SEEDS: std::ops::Range<u64> = 101..104;
const SPARES: [u32; 5] = [0, 1, 2, 3, 4];
const ON_DEMAND_MINIMUMS: [u32; 3] = [0, 1, 2];

#[derive(Deserialize)]
struct Availability {
    metadata: Sampling,
    data: Vec<u32>,
}

#[derive(Deserialize)]
struct Sampling {
    gap_seconds: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let Some(folder) = args.traces_for("spot")? else { return Ok(()) };
    let read = |zone: &&str| {
        let path = folder.join(format!("{zone}_v100_1.json"));
        let trace = || anyhow::Ok(serde_json::from_slice::<Availability>(&fs::read(&path)?)?);
        trace().with_context(|| format!("reading {}", path.display()))
    };
    let traces = ZONES.iter().map(read).collect::<Result<Vec<_>>>()?;
    let spans = traces.iter().map(|it| it.data.len() * it.metadata.gap_seconds);
    let half = spans.min().unwrap_or(0) / 2;
    let from = if args.tuning { 0 } else { half };
    let mut objects = vec![node_group("on-demand", 1, ON_DEMAND_PRICE)];
    let mut rules =
        vec![json!({"name": "*", "startup": "5m", "devicesAfter": "1m", "notice": "2m"})];
    for (zone, Availability { metadata: Sampling { gap_seconds }, data }) in
        ZONES.iter().zip(&traces)
    {
        let labels = json!({"topology.kubernetes.io/zone": zone});
        let terms = json!({"capacityType": "Spot", "template": {"labels": labels}});
        objects.push(node_group(zone, 1, SPOT_PRICE).spec(terms));
        let levels = data.iter().skip(from / gap_seconds).enumerate();
        let levels =
            levels.map(|(index, count)| json!({"at": index * gap_seconds, "machines": count}));
        rules.push(json!({"name": zone, "stock": levels.collect::<Vec<_>>()}));
    }
    objects.push(own("Scenario", "spot").spec(json!({"duration": half, "nodeGroups": rules})));
    let replica_hours = f64::from(REPLICAS) * half as f64 / 3600.0;
    print_heading(
        &format!("spot: {} hours, mean of {} seeds", half / 3600, SEEDS.count()),
        &[
            "On-demand minimum",
            "Spare",
            "Replica-minutes served, %",
            "Cost, % of on-demand",
            "Reclaims",
        ],
    );
    let grid = ON_DEMAND_MINIMUMS.iter().flat_map(|least| SPARES.map(|spare| (*least, spare)));
    for (least, spare) in grid {
        let mut replica = pod("", 1).label("app", "llm").annotation("windlass.dev/spot", "prefer");
        replica = replica.annotation("windlass.dev/on-demand-minimum", least);
        replica = replica.annotation("windlass.dev/spot-spare", spare);
        let service = object("apps/v1", "Deployment", "llm").spec(json!({
            "replicas": REPLICAS, "selector": {"matchLabels": {"app": "llm"}}, "template": replica.template(),
        }));
        let objects = [&objects[..], &[service]].concat();
        let runs = SEEDS
            .map(|seed| Ok(simulate(&objects, &["--seed", &seed.to_string()])?["runs"][0].take()));
        let runs = runs.collect::<Result<Vec<Value>>>()?;
        let mean = |of: fn(&Value) -> Option<f64>| {
            runs.iter().filter_map(of).sum::<f64>() / runs.len() as f64
        };
        println!(
            "| {least} | {spare} | {:.2} | {:.1} | {:.0} |",
            100.0 * mean(|run| run["gpuHours"]["useful"].as_f64()) / replica_hours,
            100.0 * mean(|run| run["cost"].as_f64()) / (replica_hours * ON_DEMAND_PRICE),
            mean(|run| run["nodeGroups"]
                .as_array()?
                .iter()
                .map(|it| it["reclaims"].as_f64())
                .sum()),
        );
    }
    Ok(())
}
