use std::io::{self, Write};
use std::process::ExitCode;

use windlass_sim::plan::Query;
use windlass_sim::plan::explain::{Explanation, State, explain};

use super::{input, plan};
use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, gang or workload: NAME, KIND/NAME such as pod/a-0 or job/a, or NAMESPACE/NAME
    #[arg(value_name = "POD-or-GANG")]
    subject: String,
    #[command(flatten)]
    paths: input::Paths,
    #[command(flatten)]
    view: input::View,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let subject = std::path::Path::new(&args.subject);
    anyhow::ensure!(
        !(input::looks_like_a_manifest(subject) && subject.exists()),
        "name what to explain before the paths, as in: windlass explain job/NAME {}",
        args.subject
    );
    let (objects, now, _) = args.view.read(&args.paths.into_vec(), global)?;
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
    let remedies = it.remedies.iter().map(|remedy| [&remedy.message]);
    output::table(out, ["TRIED ON THE MODEL, ONE CHANGE AT A TIME"], remedies)?;
    plan::purchase_table(out, &it.purchases)?;
    plan::placement_table(out, "RUNNING", &it.running)?;
    plan::placement_table(out, "PLACE", &it.placements)?;
    plan::eviction_table(out, &it.evictions)
}
