//! Each service's demand against its ready replicas.

use maud::{Html, html};

use super::chart::{self, Height, Series, TimeAxis, Tone};
use super::page;
use crate::summary::amount;
use crate::{Results, Run, services};

/// Those with the most demand.
const MOST_CHARTS: usize = 4;
/// In the order of an account's levels.
const KEYS: [(Tone, &str); 3] = [
    (Tone::Good, "Demand served"),
    (Tone::Bad, "Demand beyond capacity"),
    (Tone::Neutral, "Capacity beyond demand"),
];

pub fn section(results: &Results, axis: TimeAxis) -> Html {
    let all = &results.summary.runs[0].services;
    let mut charted: Vec<_> = (0..all.len()).collect();
    charted.sort_by(|one, other| all[*other].demand_hours.total_cmp(&all[*one].demand_hours));
    let series = |run: &Run, place: usize| -> [Series; 3] {
        let levels = &run.history.services[place].levels;
        std::array::from_fn(|at| Series {
            tone: KEYS[at].0,
            steps: levels[at].curve.means(results.end),
        })
    };
    let top = |place| chart::top(results.runs.iter().map(|run| series(run, place))).ceil();
    let body = html! {
        (chart::legend(&KEYS))
        @for &place in charted.iter().take(MOST_CHARTS) {
            @let (name, top) = (&all[place].name, top(place));
            @for (figures, run) in results.each_run() {
                @let service = &figures.services[place..=place];
                figure {
                    figcaption {
                        (name) " under " (figures.scheduler.title())
                        span.muted {
                            " · " (amount(service[0].replica_hours)) " replica-hours"
                            @if let Some(shortfall) = services::shortfall(service) { " · shortfall " (shortfall) }
                            @if let Some(latency) = services::worst_latency(service) { " · p95 latency " (latency) }
                        }
                    }
                    (chart::areas(&format!("Demand and capacity of {name}"), &series(run, place), top, axis, Height::Full))
                    (axis.labels())
                }
            }
        }
        @if all.len() > MOST_CHARTS { p.muted { "And " (all.len() - MOST_CHARTS) " services with less demand." } }
    };
    html! { @if !all.is_empty() { (page::section("services", "Demand and capacity, in replicas", body)) } }
}
