//! `windlass simulate`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use windlass_api::{Translator, manifest};
use windlass_sim::summary::{NodeGroup, Summary};
use windlass_sim::{BUILT_IN, Results, Scheduler, Script, simulate};

use super::input;
use crate::{Global, output};

/// A shorter run shows no progress bar.
const LONG_RUN: Duration = Duration::from_secs(1);
const MOST_PENDING_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.help(
    "Manifests, with at most one Scenario: files, folders or `-` [default: a built-in day]"
)))]
pub struct Args {
    #[command(flatten)]
    paths: input::Paths,
    /// Also run the same input under models of another stack
    #[arg(long, value_name = "STACK")]
    compare: Option<Stack>,
    /// Run this scheduler alone, named as in the JSON output. The benchmarks' sweeps use it
    #[arg(long, hide = true, conflicts_with = "compare", value_parser = scheduler)]
    only: Option<Scheduler>,
    /// Write the results as a self-contained web page
    #[arg(long, value_name = "FILE.html", value_parser = report_path)]
    report: Option<PathBuf>,
    /// Overrides the scenario's seed
    #[arg(long)]
    seed: Option<u64>,
    /// Schedule only the pods that name this scheduler; repeatable [default: every pod]
    #[arg(long, value_name = "NAME")]
    scheduler_name: Vec<String>,
    #[command(flatten)]
    peers: super::peers::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stack {
    /// kube-scheduler's default scoring and Cluster Autoscaler, without and with gang admission
    Stock,
    /// Gang admission with the default scoring, and with scoring configured to pack GPUs
    StockPacked,
}

fn scheduler(name: &str) -> serde_json::Result<Scheduler> {
    serde_json::from_value(name.into())
}

/// Otherwise `--report scenario.yaml` would overwrite what was meant as the input.
fn report_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match ["yaml", "yml", "json", "csv"].iter().any(|input| extension == *input) {
        true => Err("the report is a web page; give it a name such as report.html"),
        false => Ok(path),
    }
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let translator = Translator::new(&args.scheduler_name).with_peers(args.peers.into());
    let options =
        manifest::Options { namespace: global.namespace.clone(), translator: translator.clone() };
    let manifests = match &args.paths.into_vec()[..] {
        [] => manifest::read_text("the built-in scenario", BUILT_IN, &options)?,
        paths => input::manifests(paths, &options, &["Scenario"])?,
    };
    let script = Script::new(manifests, translator, args.seed)?;
    script.notes.iter().for_each(output::warn);
    let mut schedulers = vec![args.only.unwrap_or(Scheduler::Windlass)];
    schedulers.extend(args.compare.into_iter().flat_map(|stack| match stack {
        Stack::Stock => Scheduler::STOCK_MODELS,
        Stack::StockPacked => [Scheduler::StockGangModel, Scheduler::PackedGangModel],
    }));
    let results = simulate_with_progress(&script, &schedulers)?;
    output::print(global.output, &results.summary, |out| table(out, &results.summary))?;
    if let Some(path) = &args.report {
        fs::write(path, results.html())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The bar draws itself on standard error, and only if that is a terminal.
fn simulate_with_progress(script: &Script, schedulers: &[Scheduler]) -> anyhow::Result<Results> {
    const STEPS: u64 = 1000;
    let style = ProgressStyle::with_template("{msg:22} {bar:40} {percent:>3}%  {eta} left")?;
    let bar = ProgressBar::new(STEPS).with_style(style);
    let results = simulate(script, schedulers, |scheduler, done| {
        if bar.elapsed() > LONG_RUN {
            bar.set_message(scheduler.title());
            bar.set_position((done * STEPS as f64) as u64);
        }
    });
    bar.finish_and_clear();
    Ok(results?)
}

fn table(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let Summary { scenario, seed, .. } = summary;
    output::line(out, &format!("{scenario}: {} simulated, seed {seed}", summary.length()))?;
    writeln!(out)?;
    let header = ("", summary.runs.iter().map(|run| run.scheduler.title().to_owned()).collect());
    let rows: Vec<(&str, Vec<String>)> = std::iter::once(header).chain(summary.rows()).collect();
    let labels = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    for (label, cells) in &rows {
        write!(out, "{label:labels$}")?;
        for (column, cell) in cells.iter().enumerate() {
            let width = rows.iter().map(|(_, cells)| cells[column].len()).max().unwrap_or(0);
            write!(out, "   {cell:>width$}")?;
        }
        writeln!(out)?;
    }
    let groups = &summary.runs[0].node_groups;
    if !groups.is_empty() {
        writeln!(out)?;
        let header = NodeGroup::COLUMNS.map(str::to_uppercase);
        output::table(out, header, groups.iter().map(NodeGroup::cells))?;
    }
    let pending = &summary.final_state.pending;
    if pending.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nPods still waiting at the end: {}", pending.len())?;
    let shown = pending.iter().take(MOST_PENDING_SHOWN).map(|pod| [&*pod.pod, &*pod.message]);
    output::table(out, ["POD", "MESSAGE"], shown)
}
