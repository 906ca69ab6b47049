//! Every offline command and every feature, through the binary, on a small and a large cluster.

mod capacity;
mod placing;
mod sketch;

use std::ffi::OsStr;
use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::{Args, print_heading, usage};
use sketch::Sketch;

const NODES: [usize; 3] = [50, 500, 5000];

/// Its name, the command, and what it adds to the cluster.
type Case = (&'static str, &'static [&'static str], fn(&mut Sketch));

const PLAN: &[&str] = &["plan"];
const SIMULATE: &[&str] = &["simulate"];
const CASES: [Case; 27] = [
    ("idle", PLAN, |_| {}),
    ("apps", PLAN, placing::apps),
    ("own-sizes", PLAN, placing::own_sizes),
    ("selectors", PLAN, placing::selectors),
    ("ports", PLAN, placing::ports),
    ("anti-affinity", PLAN, placing::anti_affinity),
    ("affinity", PLAN, placing::affinity),
    ("spread", PLAN, placing::spread),
    ("zonal-volumes", PLAN, placing::zonal_volumes),
    ("local-volumes", PLAN, placing::local_volumes),
    ("storage-capacity", PLAN, placing::storage_capacity),
    ("gangs", PLAN, placing::gangs),
    ("topology", PLAN, placing::topology),
    ("devices", PLAN, placing::devices),
    ("mig", PLAN, placing::mig),
    ("backlog", PLAN, capacity::backlog),
    ("preemption", PLAN, capacity::preemption),
    ("reclaim", PLAN, capacity::reclaim),
    ("moves", PLAN, capacity::moves),
    ("buying", PLAN, capacity::buying),
    ("consolidation", SIMULATE, capacity::consolidation),
    ("forecasting", SIMULATE, capacity::forecasting),
    ("sizing", SIMULATE, capacity::sizing),
    ("explain", &["explain", "asked"], capacity::one_to_explain),
    ("status", &["status"], capacity::reclaim),
    ("check", &["check"], capacity::reclaim),
    ("import", &["import"], capacity::kueue),
];

pub fn run(args: &Args) -> Result<()> {
    let sizes = args.nodes.map_or(NODES.to_vec(), |nodes| vec![nodes]);
    let titles = Vec::from_iter(sizes.iter().map(|nodes| format!("{nodes} nodes, s")));
    let mut columns = vec!["Case", "Command"];
    columns.extend(titles.iter().map(String::as_str).chain(["CPU s", "Peak MiB", "Outcome"]));
    print_heading(&format!("breadth: seed {}", args.seed), &columns);
    let scratch = tempfile::tempdir()?;
    let folder = args.data.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    for (name, command, draw) in CASES {
        if !args.case.is_empty() && !args.case.iter().any(|case| case == name) {
            continue;
        }
        let (mut seconds, mut largest) = (String::new(), String::new());
        for nodes in &sizes {
            let input = folder.join(format!("{name}-{nodes}-{}.json", args.seed));
            if !input.exists() {
                fs::write(&input, Sketch::drawn(*nodes, args.seed, draw))?;
            }
            let run = usage::measure(command.iter().map(OsStr::new).chain([input.as_os_str()]))?;
            seconds += &format!(" {:.2} |", run.seconds);
            let cpu = run.cpu.as_secs_f64();
            largest = format!("{cpu:.1} | {} | {}", run.peak_mib, outcome(&run.printed));
        }
        println!("| {name} | {} |{seconds} {largest} |", command[0]);
    }
    Ok(())
}

/// The lengths of its lists, which show that the case did its work.
fn outcome(printed: &Value) -> String {
    let lists = printed.get("final").unwrap_or(printed).as_object().into_iter().flatten();
    let lengths = lists.filter_map(|(name, list)| Some((name, list.as_array()?.len())));
    let told = lengths.filter(|(_, length)| *length > 0).map(|(name, n)| format!("{n} {name}"));
    told.collect::<Vec<_>>().join(", ")
}
