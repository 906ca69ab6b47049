//! The figures as rows of text, for the terminal and the report.

use super::{Figures, GpuHours, NodeGroup, Summary, Waits, amount, grouped, percent, wait};
use crate::ledger::Use;
use crate::scenario::Span;
use crate::services;

impl Summary {
    /// The rows of the table, each with a cell for every run. Rows that say nothing are left out.
    pub fn rows(&self) -> Vec<(&'static str, Vec<String>)> {
        fn hours(run: &Figures, usage: Use) -> Option<String> {
            let GpuHours { paid, .. } = run.gpu_hours;
            let (hours, share) = (run.gpu_hours.of(usage), run.gpu_hours.share(usage));
            (paid > 0.0).then(|| format!("{} ({})", amount(hours), percent(share)))
        }
        fn count(count: usize) -> Option<String> {
            (count > 0).then(|| grouped(count as f64))
        }
        fn waits(waits: &Waits) -> Option<String> {
            (waits.count > 0)
                .then(|| format!("{} / {}", wait(waits.p50_seconds), wait(waits.p95_seconds)))
        }
        fn part(hours: f64) -> Option<String> {
            (hours > 0.0).then(|| amount(hours))
        }
        fn in_groups(run: &Figures, each: fn(&NodeGroup) -> usize) -> Option<String> {
            count(run.node_groups.iter().map(each).sum())
        }
        type Cell = fn(&Figures) -> Option<String>;
        let rows: [(&str, &str, Cell); _] = [
            ("GPU-hours paid", "", |run| Some(amount(run.gpu_hours.paid))),
            ("  useful", "", |run| hours(run, Use::Useful)),
            ("  held by partial gangs", "", |run| hours(run, Use::Held)),
            ("  idle", "", |run| hours(run, Use::Idle)),
            ("    while booting", "0", |run| part(run.booting_gpu_hours)),
            ("    on empty nodes", "0", |run| part(run.empty_node_gpu_hours)),
            ("  lost to evictions and failures", "", |run| hours(run, Use::Lost)),
            ("Jobs", "0", |run| count(run.jobs.arrived)),
            ("  finished", "0", |run| count(run.jobs.finished)),
            ("  failed", "0", |run| count(run.jobs.failed)),
            ("  unfinished", "0", |run| count(run.jobs.unfinished)),
            ("  never started", "0", |run| count(run.jobs.never_started)),
            ("Job wait, p50 / p95", "-", |run| waits(&run.job_waits)),
            ("  gangs only", "-", |run| waits(&run.gang_waits)),
            ("Replica wait, p50 / p95", "-", |run| waits(&run.replica_waits)),
            ("  never started", "0", |run| count(run.replica_waits.never_started)),
            ("Core-hours requested", "-", |run| Some(amount(run.sizes.as_ref()?.cpu.requested))),
            ("  unused", "-", |run| Some(amount(run.sizes.as_ref()?.cpu.unused))),
            ("  time above the request", "-", |run| {
                Some(percent(run.sizes.as_ref()?.cpu.time_above_request))
            }),
            ("GiB-hours requested", "-", |run| Some(amount(run.sizes.as_ref()?.memory.requested))),
            ("  unused", "-", |run| Some(amount(run.sizes.as_ref()?.memory.unused))),
            ("  time above the request", "-", |run| {
                Some(percent(run.sizes.as_ref()?.memory.time_above_request))
            }),
            ("OOM kills", "0", |run| count(run.sizes.as_ref()?.oom_kills)),
            ("Resizes in place", "0", |run| count(run.sizes.as_ref()?.resizes_in_place)),
            ("Replica-hours", "-", |run| services::replica_hours(&run.services)),
            ("  demand beyond capacity", "-", |run| services::shortfall(&run.services)),
            ("  p95 latency, worst service", "-", |run| services::worst_latency(&run.services)),
            ("Evictions", "0", |run| count(run.evictions)),
            ("Nodes bought", "0", |run| in_groups(run, |group| group.bought as usize)),
            ("Nodes released", "0", |run| in_groups(run, |group| group.released)),
            ("Nodes reclaimed", "0", |run| in_groups(run, |group| group.reclaims as usize)),
            ("Cost", "-", |run| run.cost.map(amount)),
        ];
        let row = |(label, blank, cell): (&'static str, &str, Cell)| {
            let cells: Vec<_> = self.runs.iter().map(cell).collect();
            let says_something = cells.iter().any(Option::is_some);
            says_something.then(|| {
                (label, cells.into_iter().map(|cell| cell.unwrap_or(blank.into())).collect())
            })
        };
        rows.into_iter().filter_map(row).collect()
    }

    pub fn length(&self) -> Span {
        Span::try_from_secs(self.seconds).unwrap_or(Span::LONGEST)
    }
}

impl NodeGroup {
    pub const COLUMNS: [&str; 9] = [
        "Node group",
        "Capacity",
        "Node-hours",
        "Cost",
        "Most nodes",
        "Bought",
        "Released",
        "Reclaimed",
        "Faults",
    ];

    pub fn cells(&self) -> [String; 9] {
        [
            self.name.clone(),
            self.capacity_type.clone(),
            amount(self.node_hours),
            amount(self.cost),
            self.most_nodes.to_string(),
            self.bought.to_string(),
            self.released.to_string(),
            self.reclaims.to_string(),
            self.faults.to_string(),
        ]
    }
}
