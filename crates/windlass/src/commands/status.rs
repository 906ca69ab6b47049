use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use windlass_sim::plan::Query;
use windlass_sim::plan::holdings::{Holdings, holdings};
use windlass_sim::plan::status::{Gang, NodeGroup, Pool, Queue, Status, status};

use super::{input, scalers};
use crate::{Global, output};

pub(super) const NONE: &str = "-";

#[derive(clap::Args)]
#[command(
    override_usage = "windlass status [OPTIONS] [queues|gangs|nodegroups|pools|scalers|POD] [PATH]..."
)]
#[command(mut_arg("paths", |arg| arg.value_name("ARG").help(
    "First, optionally, a section (queues, gangs, nodegroups, pools, scalers, or several with \
     commas) or a pod (NAME, pod/NAME or pod/NAMESPACE/NAME). Then files or folders of manifests, \
     or - for standard input [default: the live cluster]"
)))]
pub struct Args {
    #[command(flatten)]
    paths: input::Paths,
    #[command(flatten)]
    view: input::View,
}

const SECTIONS: [&str; 5] = ["queues", "gangs", "nodegroups", "pools", "scalers"];

enum Topic {
    Sections(Vec<&'static str>),
    Pod(String),
}

impl Topic {
    /// `None` for a path, also a mistyped one.
    fn of(word: &Path) -> Option<Self> {
        let text = word.to_str()?;
        let section = |part| SECTIONS.into_iter().find(|section| *section == part);
        if let Some(sections) = text.split(',').map(section).collect() {
            Some(Self::Sections(sections))
        } else if text == "-" || input::looks_like_a_manifest(word) || word.exists() {
            None
        } else {
            let kind = text.split_once('/').map(|(kind, _)| kind);
            let is_pod = kind.is_none_or(|kind| matches!(kind, "pod" | "pods" | "po"));
            is_pod.then(|| Self::Pod(text.into()))
        }
    }
}

pub fn run(mut args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let topic = args.paths.take_first(Topic::of);
    let paths = &args.paths.into_vec();
    let (objects, now, declared) = args.view.read(paths, global)?;
    let namespace = global.namespace.as_deref();
    match topic.unwrap_or(Topic::Sections(SECTIONS.into())) {
        Topic::Pod(text) => {
            let holdings = holdings(objects, now, Query { text: &text, namespace });
            let holdings = holdings
                .map_err(|error| anyhow!("{error}; the sections are {}", SECTIONS.join(", ")))?;
            output::print(global.output, &holdings, |out| devices(out, &holdings))?;
        }
        Topic::Sections(sections) => {
            let all = status(objects, now, namespace.filter(|_| paths.is_empty()));
            let shown = Status {
                queues: all.queues.filter(|_| sections.contains(&"queues")),
                gangs: all.gangs.filter(|_| sections.contains(&"gangs")),
                node_groups: all.node_groups.filter(|_| sections.contains(&"nodegroups")),
                pools: all.pools.filter(|_| sections.contains(&"pools")),
                quarantined: all.quarantined.filter(|_| sections.contains(&"pools")),
            };
            let scalers = match sections.contains(&"scalers") {
                true if paths.is_empty() => Some(scalers::of_cluster(global)?),
                true => Some(scalers::of_manifests(&declared)),
                false => None,
            };
            let shown = Shown { status: shown, scalers };
            output::print(global.output, &shown, |out| tables(out, &shown))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    scalers: Option<Vec<scalers::Row>>,
}

fn tables(out: &mut dyn Write, Shown { status, scalers }: &Shown) -> io::Result<()> {
    if let Some(queues) = &status.queues {
        let header = [
            "QUEUE",
            "STATE",
            "RESOURCE",
            "USED",
            "QUOTA",
            "LIMIT",
            "FAIR SHARE",
            "WAITING",
            "PROBLEM",
        ];
        let none = "No Queues: all work shares one unlimited queue.";
        section(out, header, queues.iter().flat_map(queue_rows), none)?;
    }
    if let Some(gangs) = &status.gangs {
        let header =
            ["GANG", "STATE", "QUEUE", "MINIMUM", "RUNNING", "WAITING", "SUCCEEDED", "MESSAGE"];
        section(out, header, gangs.iter().map(gang_row), "No gangs.")?;
    }
    if let Some(rows) = scalers {
        section(out, scalers::HEADER, rows.iter().map(scalers::Row::cells), "No WorkloadScalers.")?;
    }
    if let Some(groups) = &status.node_groups {
        let header = [
            "NODE GROUP",
            "CAPACITY",
            "MIN",
            "MAX",
            "READY",
            "BOOTING",
            "LEAVING",
            "HOURLY COST",
            "RECLAIMS",
            "STATE",
            "MESSAGE",
        ];
        section(out, header, groups.iter().map(node_group_row), "No node groups.")?;
        if groups.len() > 1 {
            let cost: f64 = groups.iter().map(|group| group.hourly_cost).sum();
            writeln!(out, "Together the node groups cost {cost:.2} an hour.\n")?;
        }
    }
    if let Some(pools) = &status.pools {
        let header =
            ["DRIVER", "POOL", "TOTAL", "ALLOCATED", "FREE", "TAINTED", "UNHEALTHY", "STATE"];
        section(out, header, pools.iter().map(pool_row), "No device pools.")?;
    }
    let rows = status.quarantined.iter().flatten().map(|it| [&it.device, &it.node]);
    output::table(out, ["QUARANTINED", "RECORDED ON NODE"], rows)
}

fn section<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    if_empty: &str,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    match rows.peek() {
        None => writeln!(out, "{if_empty}\n"),
        Some(_) => output::table(out, header, rows),
    }
}

/// One for each resource. Only the first names the queue.
fn queue_rows(queue: &Queue) -> Vec<[String; 9]> {
    let rows = queue.resources.iter().map(|it| {
        let limit = it.limit.as_deref().unwrap_or(NONE);
        ["", "", &it.resource, &it.used, &it.quota, limit, &it.fair_share, &it.waiting, ""]
            .map(String::from)
    });
    let mut rows: Vec<_> = rows.collect();
    rows.resize(rows.len().max(1), [NONE; 9].map(String::from));
    let [name, state, .., problem] = &mut rows[0];
    *name = format!("{}{}", "  ".repeat(queue.depth), queue.name);
    (*state, *problem) = (queue.state.clone(), queue.problem.clone().unwrap_or_default());
    rows
}

fn gang_row(gang: &Gang) -> [String; 8] {
    [
        gang.name.clone(),
        gang.state.into(),
        gang.queue.as_deref().unwrap_or(NONE).into(),
        gang.min_count.map_or(NONE.into(), |count| count.to_string()),
        gang.running.to_string(),
        gang.waiting.to_string(),
        gang.succeeded.to_string(),
        gang.message.clone().unwrap_or_default(),
    ]
}

fn node_group_row(it: &NodeGroup) -> [String; 11] {
    [
        it.name.clone(),
        it.capacity_type.clone(),
        it.min_nodes.to_string(),
        it.max_nodes.to_string(),
        it.ready.to_string(),
        it.booting.to_string(),
        it.leaving.to_string(),
        format!("{:.2}", it.hourly_cost),
        it.reclaims.to_string(),
        it.state.clone(),
        it.message.clone().unwrap_or_default(),
    ]
}

fn pool_row(it: &Pool) -> [String; 8] {
    let [total, allocated, free, tainted, unhealthy] =
        [it.total, it.allocated, it.free, it.tainted, it.unhealthy].map(|count| count.to_string());
    [
        it.driver.clone(),
        it.pool.clone(),
        total,
        allocated,
        free,
        tainted,
        unhealthy,
        it.state.clone(),
    ]
}

fn devices(out: &mut dyn Write, holdings: &Holdings) -> io::Result<()> {
    let place = holdings.node.as_ref().map_or("has no node".into(), |node| format!("is on {node}"));
    output::line(out, &format!("Pod {} {place}.", holdings.pod))?;
    writeln!(out)?;
    let mut rows = Vec::new();
    for claim in &holdings.claims {
        for (request, device) in
            claim.requests.iter().flat_map(|it| it.devices.iter().map(move |device| (it, device)))
        {
            let mut id = format!("{}/{}/{}", device.driver, device.pool, device.name);
            if holdings.quarantined.contains(&id) {
                id += " (quarantined)";
            }
            let mut attributes = device.attributes.iter().flat_map(|(name, typed)| {
                typed.values().map(move |value| format!("{name}={value}"))
            });
            let first = attributes.next().unwrap_or(NONE.into());
            rows.push([claim.metadata.name.clone(), request.name.clone(), id, first]);
            rows.extend(attributes.map(|more| [String::new(), String::new(), String::new(), more]));
        }
    }
    let header = ["CLAIM", "REQUEST", "DEVICE", "ATTRIBUTES"];
    section(out, header, rows.into_iter(), "It holds no devices through claims.")
}
