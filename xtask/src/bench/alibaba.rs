//! GPU allocation on Alibaba's 2023 trace, under the protocol of "Beware of Fragmentation"
//! (Weng et al., USENIX ATC 2023).

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_testbed::devices::*;
use windlass_testbed::objects::{Object, cluster_object, node, nodes_labelled, pod};

use super::usage::simulate;
use super::{Args, print_heading};

const LISTS: [&str; 4] = ["default", "gpushare60", "multigpu50", "gpuspec20"];
const SEEDS: std::ops::Range<u64> = 101..111;
const DEMAND_PERCENT: i64 = 130;
const WHOLE: i64 = 1000;
/// Between arrivals. Requests take no time, so each pod is settled before the next arrives, and
/// all have arrived within the five minutes after which room would be held for a waiting one.
const GAP_MILLIS: i64 = 10;

#[derive(Clone, Deserialize)]
struct NodeRow {
    sn: String,
    cpu_milli: i64,
    memory_mib: i64,
    gpu: usize,
    model: String,
}

#[derive(Clone, Deserialize)]
struct PodRow {
    cpu_milli: i64,
    memory_mib: i64,
    num_gpu: usize,
    /// Of each GPU.
    gpu_milli: i64,
    /// The models that will do, separated by bars.
    #[serde(default)]
    gpu_spec: String,
}

impl PodRow {
    fn demand(&self) -> i64 {
        self.num_gpu as i64 * self.gpu_milli
    }

    fn models(&self) -> Vec<&str> {
        self.gpu_spec.split_terminator('|').collect()
    }
}

pub fn run(args: &Args) -> Result<()> {
    let Some(folder) = args.traces_for("alibaba")? else { return Ok(()) };
    let nodes: Vec<NodeRow> = read(&folder.join("openb_node_list_gpu_node.csv"))?;
    let capacity: i64 = nodes.iter().map(|node| node.gpu as i64 * WHOLE).sum();
    print_heading(
        &format!("alibaba: GPU capacity allocated, %, {} seeds", SEEDS.count()),
        &["Pod list", "Mean", "Least", "Most"],
    );
    for list in LISTS {
        let rows = read(&folder.join(format!("openb_pod_list_{list}.csv")))?;
        let share = |seed| {
            let pods = arrivals(&rows, capacity * DEMAND_PERCENT / 100, seed)?;
            let allocated = audit(&nodes, &pods, &simulate(&objects(&nodes, &pods), &[])?)?;
            Ok(100.0 * allocated as f64 / capacity as f64)
        };
        let mut shares = SEEDS.map(share).collect::<Result<Vec<_>>>()?;
        shares.sort_by(f64::total_cmp);
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        println!("| {list} | {mean:.2} | {:.2} | {:.2} |", shares[0], shares[shares.len() - 1]);
    }
    Ok(())
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let rows = csv::Reader::from_path(path).and_then(|mut file| file.deserialize().collect());
    rows.with_context(|| format!("reading {}", path.display()))
}

/// The list shuffled, then cut short or lengthened by random copies until it asks for `demand`.
fn arrivals(rows: &[PodRow], demand: i64, seed: u64) -> Result<Vec<PodRow>> {
    ensure!(rows.iter().any(|row| row.demand() > 0), "no pod of the list asks for a GPU");
    let mut rng = Rng::with_seed(seed);
    let mut shuffled = rows.to_vec();
    rng.shuffle(&mut shuffled);
    let copies = std::iter::repeat_with(|| rows[rng.usize(..rows.len())].clone());
    let mut asked = 0;
    let within = |pod: &PodRow| {
        asked += pod.demand();
        asked <= demand
    };
    Ok(shuffled.into_iter().chain(copies).take_while(within).collect())
}

fn objects(nodes: &[NodeRow], pods: &[PodRow]) -> Vec<Object> {
    let mut objects = vec![gpu_class()];
    let shareable = json!({
        "allowMultipleAllocations": true, "attributes": null,
        "capacity": {"memory": null, "milli": {"value": WHOLE.to_string()}},
    });
    for row in nodes {
        let host = node(&row.sn, 0).label("model", &row.model).allocatable("pods", 1000);
        let host = host.allocatable("cpu", format!("{}m", row.cpu_milli));
        objects.push(host.allocatable("memory", format!("{}Mi", row.memory_mib)));
        objects.push(slice(&row.sn, gpus(row.gpu).map(|gpu| merged(gpu, shareable.clone()))));
    }
    let mut templates = BTreeSet::new();
    for (index, row) in pods.iter().enumerate() {
        let created =
            Timestamp::UNIX_EPOCH + SignedDuration::from_millis(index as i64 * GAP_MILLIS);
        let mut pod = pod(&format!("p{index}"), 0)
            .with(json!({"metadata": {"creationTimestamp": created.to_string()}}))
            .request("cpu", format!("{}m", row.cpu_milli))
            .request("memory", format!("{}Mi", row.memory_mib));
        if !row.gpu_spec.is_empty() {
            pod = pod.requires("nodeAffinity", nodes_labelled("model", &row.models()));
        }
        if row.demand() > 0 {
            let name = format!("{}x{}", row.num_gpu, row.gpu_milli);
            pod = pod.claims_like(&name);
            if templates.insert(name.clone()) {
                let share = json!({"capacity": {"requests": {"milli": row.gpu_milli.to_string()}}});
                objects.push(claim_template(&name, exactly(merged(some_gpus(row.num_gpu), share))));
            }
        }
        objects.push(pod);
    }
    objects.push(cluster_object("windlass.dev/v1alpha1", "Scenario", "alibaba").spec(json!({
        "duration": (pods.len() as i64 * GAP_MILLIS) as f64 / 1000.0,
        "delays": {"api": 0, "podStart": 0},
    })));
    objects
}

/// Replays the result in order of arrival, and returns the thousandths of GPUs allocated. It fails
/// if a pod was placed where it did not fit, placed late, or refused although it fitted.
fn audit(nodes: &[NodeRow], pods: &[PodRow], results: &Value) -> Result<i64> {
    let by_pod = |list: &str, field: &str| {
        let mut values: HashMap<&str, Vec<&str>> = HashMap::new();
        for item in results["final"][list].as_array().into_iter().flatten() {
            let text = |field| item[field].as_str().unwrap_or_default();
            values.entry(text("pod")).or_default().push(text(field));
        }
        values
    };
    let (placements, devices) = (by_pod("placements", "node"), by_pod("devices", "device"));
    let room = |node: &NodeRow| (node.sn.clone(), (node.clone(), vec![WHOLE; node.gpu]));
    let mut free: HashMap<_, _> = nodes.iter().map(room).collect();
    let (mut allocated, mut area) = (0, 0);
    for (index, pod) in pods.iter().enumerate() {
        let (name, models) = (format!("default/p{index}"), pod.models());
        let fits = |(node, gpus): &(NodeRow, Vec<i64>)| {
            node.cpu_milli >= pod.cpu_milli
                && node.memory_mib >= pod.memory_mib
                && gpus.iter().filter(|left| **left >= pod.gpu_milli).count() >= pod.num_gpu
                && (models.is_empty() || models.contains(&&*node.model))
        };
        let Some(node) = placements.get(&*name) else {
            ensure!(!free.values().any(fits), "{name} was refused although it fitted");
            continue;
        };
        let room = free.get_mut(node[0]).filter(|room| fits(room));
        let (node, gpus) = room.with_context(|| format!("{name} does not fit its node"))?;
        node.cpu_milli -= pod.cpu_milli;
        node.memory_mib -= pod.memory_mib;
        let given = devices.get(&*name).map_or(&[][..], Vec::as_slice);
        ensure!(given.len() == pod.num_gpu, "{name} has {} GPUs", given.len());
        for device in given {
            let number = device.strip_prefix(&format!("{GPU_DRIVER}/{}/gpu-", node.sn));
            let left = number.and_then(|number| gpus.get_mut(number.parse::<usize>().ok()?));
            let left = left.filter(|left| **left >= pod.gpu_milli);
            *left.with_context(|| format!("{name} does not fit {device}"))? -= pod.gpu_milli;
        }
        allocated += pod.demand();
        area += pod.demand() * (pods.len() - index) as i64 * GAP_MILLIS;
    }
    let useful = results["runs"][0]["gpuHours"]["useful"].as_f64().unwrap_or_default();
    ensure!((useful * 3.6e9 - area as f64).abs() < 1.0, "a pod was not placed as it arrived");
    Ok(allocated)
}
