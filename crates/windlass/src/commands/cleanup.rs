use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use windlass_controller::{Cleaned, Removal, clean_up};
use windlass_core::object::Object;
use windlass_sim::roster::homes;

use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    lease: super::lease::Args,
}

#[derive(Serialize)]
struct Report {
    removed: Vec<Removal>,
    billed: Vec<Billed>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Billed {
    node_group: String,
    /// As its provider last reported them, with those on order.
    machines: usize,
    hourly_cost: f64,
    /// Those that its selector or its template's labels identify.
    nodes: Vec<String>,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        global.namespace.is_none(),
        "cleanup covers every namespace, so it takes no --namespace; for the Lease, use --lease-namespace"
    );
    let election = (!args.dry_run).then(|| args.lease.into());
    let Cleaned { removals, objects } =
        super::block_on(clean_up(&global.connection(), election.as_ref()))??;
    let report = Report { removed: removals, billed: billed(objects) };
    output::print(global.output, &report, |out| tables(out, &report, args.dry_run))?;
    Ok(ExitCode::SUCCESS)
}

fn billed(objects: Vec<Object>) -> Vec<Billed> {
    let (mut groups, mut nodes) = (Vec::new(), Vec::new());
    for object in &objects {
        match object {
            Object::NodeGroup(group) => groups.push(&**group),
            Object::Node(node) => nodes.push(node),
            _ => {}
        }
    }
    let homes = homes(&groups, &nodes);
    let billed = groups.iter().enumerate().map(|(place, group)| {
        let members = nodes.iter().zip(&homes).filter(|(_, home)| **home == Some(place));
        let nodes: Vec<_> = members.map(|(node, _)| node.name.to_string()).collect();
        let counts = [group.status.ready, group.status.booting, group.status.leaving];
        let machines = nodes.len().max(counts.map(|count| count as usize).iter().sum());
        let hourly_cost = group.status.hourly_cost.max(machines as f64 * group.terms.hourly_price);
        Billed { node_group: group.name.to_string(), machines, hourly_cost, nodes }
    });
    billed.filter(|group| group.machines > 0 || group.hourly_cost > 0.0).collect()
}

fn tables(out: &mut dyn Write, report: &Report, is_dry_run: bool) -> io::Result<()> {
    let verb = if is_dry_run { "Would remove" } else { "Removed" };
    let (pods, others): (Vec<_>, Vec<_>) =
        report.removed.iter().partition(|it| it.resource == "pods");
    let marks =
        others.iter().flat_map(|it| it.marks.iter().map(|mark| [it.resource, &it.name, mark]));
    output::table(out, ["FROM", "NAME", &verb.to_uppercase()], marks)?;
    writeln!(out, "{verb} our annotations from {} pods.\n", pods.len())?;
    let cells = |it: &Billed| {
        [
            it.node_group.clone(),
            it.machines.to_string(),
            format!("{:.2}", it.hourly_cost),
            it.nodes.join(","),
        ]
    };
    let rows = report.billed.iter().map(cells);
    output::table(out, ["STILL BILLED", "MACHINES", "PER HOUR", "NODES"], rows)?;
    match report.billed.is_empty() {
        true => writeln!(out, "No node group has machines."),
        false => writeln!(
            out,
            "Nothing will release these machines. Shrink their groups at the provider, or hand them to another autoscaler."
        ),
    }
}
