//! The virtual-time driver: the engine that `run` uses, in a played cluster.
//!
//! A [`Script`] says what happens when. [`simulate`] plays it once for each [`Scheduler`], and
//! keeps books of what became of every GPU.

mod history;
mod ledger;
pub mod plan;
pub mod report;
pub mod roster;
pub mod scenario;
mod script;
pub mod services;
pub mod sizes;
mod stock;
pub mod summary;
mod trace;
mod world;

use jiff::Timestamp;
use windlass_api::manifest;
use windlass_core::Time;

use history::History;
use ledger::Ledger;
pub use script::Script;
pub use stock::{Scheduler, StockScorer};
use summary::{Figures, Summary};
use world::World;

/// What `simulate` runs when it is given no manifests.
pub const BUILT_IN: &str = include_str!("../day.yaml");

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] manifest::Error),
    #[error("a simulation has at most {} {what}", summary::grouped(*most as f64))]
    TooLarge { what: &'static str, most: usize },
    #[error("two {kind} would be named {name:?}")]
    SameName { kind: &'static str, name: String },
}

pub struct Results {
    pub summary: Summary,
    description: Option<String>,
    nodes: usize,
    start: Time,
    end: Time,
    runs: Vec<Run>,
}

struct Run {
    ledger: Ledger,
    history: History,
}

/// Plays the script under each scheduler; the first one's final state is kept. `progress` is told
/// which is running, and the share of all the work that is done.
pub fn simulate(
    script: &Script,
    schedulers: &[Scheduler],
    mut progress: impl FnMut(Scheduler, f64),
) -> Result<Results, Error> {
    let (start, mut end) = (script.start, script.start);
    let mut worlds = Vec::new();
    for (done, &scheduler) in schedulers.iter().enumerate() {
        let mut world = World::new(script, scheduler);
        let mut tell = |share| progress(scheduler, (done as f64 + share) / schedulers.len() as f64);
        // All are paid until the last one ends, or a deadlock would look cheap.
        end = end.max(world.run(&mut tell)?);
        worlds.push((scheduler, world));
    }
    let (mut figures, mut runs, mut final_state) = (Vec::new(), Vec::new(), None);
    for (scheduler, world) in worlds {
        let (ledger, history, plan) = world.close(end);
        figures.push(Figures::new(scheduler, &ledger, &history, start, end));
        runs.push(Run { ledger, history });
        final_state.get_or_insert(plan);
    }
    let summary = Summary {
        scenario: script.name.clone(),
        seed: script.seed,
        start: Timestamp::from_millisecond(start.0).unwrap_or(Timestamp::MIN),
        seconds: end.since(start).as_secs_f64(),
        runs: figures,
        final_state: final_state.unwrap_or_default(),
    };
    Ok(Results {
        summary,
        description: script.description.clone(),
        nodes: script.node_count(),
        start,
        end,
        runs,
    })
}
