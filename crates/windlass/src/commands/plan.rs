use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use windlass_api::Translator;
use windlass_api::manifest::Manifests;
use windlass_core::object::Object;
use windlass_sim::plan::{self, Plan, Purchase};

use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of manifests, or - for standard input [default: the live cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Place only the pods whose spec.schedulerName is this; may be repeated [default: every pod]
    #[arg(long, value_name = "NAME")]
    scheduler_name: Vec<String>,
    #[command(flatten)]
    peers: super::peers::Args,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let translator = Translator::new(&args.scheduler_name).with_peers(args.peers.into());
    let (objects, now, _) = super::input::read(&args.paths, &translator, global)?;
    let mut plan = plan::for_objects(objects, now);
    if let Some(namespace) = global.namespace.as_ref().filter(|_| args.paths.is_empty()) {
        plan.restrict_to(namespace);
    }
    output::print(global.output, &plan, |out| tables(out, &plan))?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the user what was left out of the manifests, and what was assumed.
pub fn note_assumptions(manifests: &mut Manifests, own_kinds_used: &[&str]) {
    for document in manifests.own.iter().filter(|it| !own_kinds_used.contains(&&*it.kind)) {
        *manifests.skipped.entry(format!("{}.windlass.dev", document.kind)).or_default() += 1;
    }
    let gives_nodes = |object: &Object| matches!(object, Object::Node(_) | Object::NodeGroup(_));
    if !manifests.objects.iter().any(|dated| gives_nodes(&dated.object)) {
        let advice = "the input has no Nodes; add the output of `kubectl get nodes -o yaml`";
        manifests.warnings.insert(advice.into());
    }
    note_skipped(&manifests.skipped);
    for warning in &manifests.warnings {
        output::note(format_args!("warning: {warning}"));
    }
}

pub fn note_skipped(skipped: &BTreeMap<String, usize>) {
    if !skipped.is_empty() {
        let counts = skipped.iter().map(|(kind, n)| format!("{n} {}", kind.escape_debug()));
        output::note(format_args!("Skipped {}.", counts.collect::<Vec<_>>().join(", ")));
    }
}

fn tables(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let Plan { placements, pending, evictions, .. } = plan;
    let rows: Vec<_> = placements.iter().map(|it| [&*it.pod, &it.node]).collect();
    output::table(out, ["PLACE", "ON NODE"], &rows)?;
    let shares = plan.devices.iter().map(|it| {
        let amounts = it.share.iter().map(|(capacity, amount)| format!("{capacity}={amount}"));
        amounts.collect::<Vec<_>>().join(",")
    });
    let shares: Vec<String> = shares.collect();
    let rows = plan.devices.iter().zip(&shares);
    let rows: Vec<_> = rows.map(|(it, share)| [&*it.pod, &it.request, &it.device, share]).collect();
    output::table(out, ["GIVE", "FOR REQUEST", "DEVICE", "SHARE"], &rows)?;
    let rows: Vec<_> = evictions.iter().map(|it| [&*it.pod, &it.beneficiary]).collect();
    output::table(out, ["EVICT", "FOR"], &rows)?;
    purchase_table(out, &plan.purchases)?;
    let rows: Vec<_> = plan.releases.iter().map(|it| [&*it.node, &it.node_group]).collect();
    output::table(out, ["RELEASE", "FROM NODE GROUP"], &rows)?;
    let rows: Vec<_> = pending.iter().map(|it| [&*it.pod, &it.reason, &it.message]).collect();
    output::table(out, ["PENDING", "REASON", "MESSAGE"], &rows)?;
    let (placed, waiting, evicted) = (placements.len(), pending.len(), evictions.len());
    write!(out, "{placed} to place, {waiting} pending, {evicted} to evict")?;
    match (plan.purchases.iter().map(|it| u64::from(it.count)).sum::<u64>(), plan.releases.len()) {
        (0, 0) => writeln!(out, "."),
        (bought, released) => writeln!(out, "; nodes: {bought} to buy, {released} to release."),
    }
}

pub fn purchase_table(out: &mut dyn Write, purchases: &[Purchase]) -> io::Result<()> {
    let counts: Vec<_> = purchases.iter().map(|it| it.count.to_string()).collect();
    let rows = counts.iter().zip(purchases).map(|(count, it)| [&**count, &it.node_group]);
    output::table(out, ["BUY", "IN NODE GROUP"], &rows.collect::<Vec<_>>())
}
