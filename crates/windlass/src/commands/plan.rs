use std::io::{self, Write};
use std::process::ExitCode;

use windlass_api::Translator;
use windlass_sim::plan::{self, Eviction, Placement, Plan, Purchase};

use super::input;
use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: input::Paths,
    /// Place only the pods whose spec.schedulerName is this; may be repeated [default: every pod]
    #[arg(long, value_name = "NAME")]
    scheduler_name: Vec<String>,
    #[command(flatten)]
    peers: super::peers::Args,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let translator = Translator::new(&args.scheduler_name).with_peers(args.peers.into());
    let paths = args.paths.into_vec();
    let (objects, now, _) = input::read(&paths, &translator, global)?;
    let mut plan = plan::for_objects(objects, now);
    if let Some(namespace) = global.namespace.as_ref().filter(|_| paths.is_empty()) {
        plan.restrict_to(namespace);
    }
    output::print(global.output, &plan, |out| tables(out, &plan))?;
    Ok(ExitCode::SUCCESS)
}

fn tables(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let Plan { placements, pending, evictions, .. } = plan;
    placement_table(out, "PLACE", placements)?;
    let devices = plan.devices.iter().map(|it| {
        let share: Vec<_> =
            it.share.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
        [it.pod.clone(), it.request.clone(), it.device.clone(), share.join(",")]
    });
    output::table(out, ["GIVE", "FOR REQUEST", "DEVICE", "SHARE"], devices)?;
    eviction_table(out, evictions)?;
    purchase_table(out, &plan.purchases)?;
    let releases = plan.releases.iter().map(|it| [&it.node, &it.node_group]);
    output::table(out, ["RELEASE", "FROM NODE GROUP"], releases)?;
    let waits = pending.iter().map(|it| [&it.pod, &it.reason, &it.message]);
    output::table(out, ["PENDING", "REASON", "MESSAGE"], waits)?;
    let (placed, waiting, evicted) = (placements.len(), pending.len(), evictions.len());
    write!(out, "{placed} to place, {waiting} pending, {evicted} to evict")?;
    match (plan.purchases.iter().map(|it| u64::from(it.count)).sum::<u64>(), plan.releases.len()) {
        (0, 0) => writeln!(out, "."),
        (bought, released) => writeln!(out, "; nodes: {bought} to buy, {released} to release."),
    }
}

pub fn purchase_table(out: &mut dyn Write, purchases: &[Purchase]) -> io::Result<()> {
    let rows = purchases.iter().map(|it| [it.count.to_string(), it.node_group.clone()]);
    output::table(out, ["BUY", "IN NODE GROUP"], rows)
}

pub fn placement_table(out: &mut dyn Write, title: &str, pods: &[Placement]) -> io::Result<()> {
    output::table(out, [title, "ON NODE"], pods.iter().map(|it| [&it.pod, &it.node]))
}

pub fn eviction_table(out: &mut dyn Write, evictions: &[Eviction]) -> io::Result<()> {
    output::table(out, ["EVICT", "FOR"], evictions.iter().map(|it| [&it.pod, &it.beneficiary]))
}
