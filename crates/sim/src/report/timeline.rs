//! When the largest gangs waited and worked.

use maud::{Html, html};
use windlass_core::Time;

use super::chart::{self, TimeAxis, Tone};
use super::page;
use crate::history::Story;
use crate::ledger::Use;
use crate::summary::grouped;
use crate::{Results, Run};

const MOST_GANGS: usize = 24;
/// A stretch shorter than this share of the run would be too thin to see.
const THINNEST: f64 = 0.002;
const WAITING: Tone = Tone::Accent;

pub fn section(results: &Results, axis: TimeAxis) -> Html {
    let count = gangs(&results.runs[0]).count();
    let keys = [
        (WAITING, "Waiting or starting"),
        (Tone::Warning, "Holding GPUs below its minimum"),
        (Tone::Good, "Working"),
    ];
    page::section(
        "gangs",
        "Timeline of gangs",
        html! {
            @if count == 0 {
                p.muted { "This scenario has no gangs." }
            } @else {
                @if count > MOST_GANGS { p.muted { (MOST_GANGS) " of " (grouped(count as f64)) " gangs: the largest from each stretch of arrivals." } }
                (chart::legend(&keys))
                @for (figures, run) in results.each_run() {
                    figure {
                        figcaption { (figures.scheduler.title()) }
                        @for gang in largest(run) {
                            @let gpus = format!("{} GPUs", grouped(gang.gpus as f64 / 1000.0));
                            (chart::lane(&gang.key.to_string(), &gpus, &stretches(gang, results), axis))
                        }
                        div.row { span {} (axis.labels()) }
                    }
                }
            }
        },
    )
}

/// Spread over the run, so that a backlog shows. Every run has the same jobs, so each shows the same.
fn largest(run: &Run) -> Vec<&Story> {
    let mut gangs: Vec<_> = gangs(run).collect();
    gangs.sort_by_key(|gang| (gang.arrived, &gang.key));
    let edge = |part: usize| part * gangs.len() / MOST_GANGS;
    let parts = (0..MOST_GANGS).map(|part| &gangs[edge(part)..edge(part + 1)]);
    parts.filter_map(|part| part.iter().copied().max_by_key(|gang| gang.gpus)).collect()
}

fn gangs(run: &Run) -> impl Iterator<Item = &Story> {
    run.history.stories.iter().filter(|story| story.is_gang && !story.is_replica)
}

fn stretches(gang: &Story, results: &Results) -> Vec<(Tone, f64, f64)> {
    let length = results.end.since(results.start).as_secs_f64().max(1e-3);
    let place = |time: Time| time.since(results.start).as_secs_f64() / length;
    let end = place(gang.ended.map_or(results.end, |(time, _)| time));
    let uses = std::iter::once(Use::Idle).chain(gang.phases.iter().map(|(_, usage)| *usage));
    let ends = gang.phases.iter().map(|(time, _)| place(*time)).chain([end]);
    let (mut stretches, mut drawn) = (Vec::new(), place(gang.arrived));
    for (usage, to) in uses.zip(ends) {
        if to - drawn >= THINNEST {
            stretches.push((if usage == Use::Idle { WAITING } else { usage.key().0 }, drawn, to));
            drawn = to;
        }
    }
    // However briefly a gang worked or waited, it shows.
    let tone = gang.started.map_or(WAITING, |_| Tone::Good);
    if stretches.iter().all(|(shown, ..)| *shown != tone) {
        let from = place(gang.started.unwrap_or(gang.arrived)).min(1.0 - THINNEST);
        stretches.push((tone, from, from + THINNEST));
    }
    stretches
}
