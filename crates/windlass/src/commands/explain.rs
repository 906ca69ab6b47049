use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use windlass_sim::plan::explain::{Explanation, State, explain};
use windlass_sim::plan::{Placement, Query};

use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, gang or workload: NAME, KIND/NAME such as pod/a-0 or job/a, or NAMESPACE/NAME
    #[arg(value_name = "POD-or-GANG")]
    subject: String,
    /// Files or folders of manifests, or - for standard input [default: the live cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    view: super::input::View,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let (objects, now, _) = args.view.read(&args.paths, global)?;
    let query = Query { text: &args.subject, namespace: global.namespace.as_deref() };
    let explanation = explain(objects, now, query)?;
    output::print(global.output, &explanation, |out| describe(out, &explanation))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(out: &mut dyn Write, it: &Explanation) -> io::Result<()> {
    let verdict = match it.state {
        State::Waiting => "is waiting",
        State::WouldBePlaced if it.evictions.is_empty() => "would be placed now",
        State::WouldBePlaced => "would be placed now, after evictions",
        State::WouldBeEvicted => "is running, and would be evicted now, in whole or in part",
        State::OtherScheduler => {
            "waits for another scheduler; name that with --scheduler-name to see what Windlass would do"
        }
        State::Running => "is running",
        State::Terminating => "is terminating",
        State::Finished => "has finished",
        State::NoPods => "has no pods; it may be suspended, finished or waiting for admission",
    };
    output::line(out, &format!("{} {} {verdict}.", it.kind, it.name))?;
    let counts = [it.running.len(), it.placements.len(), it.waiting.len()];
    if counts.iter().sum::<usize>() > 1 {
        let [running, placed, waiting] = counts;
        let whose = it.gang.as_ref().map_or("Pods".into(), |gang| format!("Pods of gang {gang}"));
        let counts = format!("{running} running, {placed} to place, {waiting} waiting");
        output::line(out, &format!("{whose}: {counts}."))?;
    }
    if let Some((reason, message)) = it.reason.as_ref().zip(it.message.as_ref()) {
        output::line(out, &format!("{reason}: {message}"))?;
    }
    writeln!(out)?;
    let remedies: Vec<_> = it.remedies.iter().map(|remedy| [&*remedy.message]).collect();
    output::table(out, ["TRIED ON THE MODEL, ONE CHANGE AT A TIME"], &remedies)?;
    super::plan::purchase_table(out, &it.purchases)?;
    output::table(out, ["RUNNING", "ON NODE"], &rows(&it.running))?;
    output::table(out, ["PLACE", "ON NODE"], &rows(&it.placements))?;
    let evictions: Vec<_> = it.evictions.iter().map(|it| [&*it.pod, &it.beneficiary]).collect();
    output::table(out, ["EVICT", "FOR"], &evictions)
}

fn rows(placements: &[Placement]) -> Vec<[&str; 2]> {
    placements.iter().map(|it| [&*it.pod, &it.node]).collect()
}
