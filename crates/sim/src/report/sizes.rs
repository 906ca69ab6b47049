//! Requested against used CPU and memory, over time.

use maud::{Html, html};
use windlass_core::sizing::Resource;

use super::chart::{self, Height, Series, TimeAxis, Tone};
use super::page;
use crate::Results;
use crate::sizes::{Account, Parts};

const KEYS: Parts<(Tone, &str)> = [
    (Tone::Good, "Requested and used"),
    (Tone::Neutral, "Requested and unused"),
    (Tone::Bad, "Used above the request"),
];

pub fn section(results: &Results, axis: TimeAxis) -> Html {
    let runs = results
        .each_run()
        .filter_map(|(figures, run)| Some((figures, run.history.sizes.as_ref()?)));
    let series = |account: &Account, resource: Resource| -> Vec<Series> {
        let parts = account.curves[resource].iter().zip(KEYS);
        parts.map(|(curve, (tone, _))| Series { tone, steps: curve.means(results.end) }).collect()
    };
    let top = |resource| chart::top(runs.clone().map(|run| series(run.1, resource))).ceil();
    let body = html! {
        (chart::legend(&KEYS))
        @for (figures, account) in runs.clone() {
            figure {
                figcaption { (figures.scheduler.title()) }
                @for (resource, label) in [(Resource::Cpu, "CPU, in cores"), (Resource::Memory, "Memory, in GiB")] {
                    p.muted { (label) }
                    (chart::areas(label, &series(account, resource), top(resource), axis, Height::Strip))
                }
                (axis.labels())
            }
        }
    };
    html! { @if runs.count() > 0 { (page::section("sizes", "Requested against used", body)) } }
}
