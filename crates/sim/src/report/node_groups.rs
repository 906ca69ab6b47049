//! What each node group cost, and its size over time.

use maud::{Html, html};

use super::chart::{self, Height, Series, TimeAxis, Tone};
use super::page;
use crate::Results;
use crate::summary::NodeGroup;

/// Those that cost Windlass most.
const MOST_CHARTS: usize = 8;

pub fn section(results: &Results, axis: TimeAxis) -> Html {
    let groups = &results.summary.runs[0].node_groups;
    let mut charted: Vec<_> = (0..groups.len()).collect();
    charted.sort_by(|one, other| groups[*other].cost.total_cmp(&groups[*one].cost));
    charted.truncate(MOST_CHARTS);
    let most_nodes = |place: usize| {
        let runs = results.summary.runs.iter();
        runs.map(|run| run.node_groups[place].most_nodes).max().unwrap_or(0) as f64
    };
    let body = html! {
        @for (figures, run) in results.each_run() {
            figure {
                figcaption { (figures.scheduler.title()) }
                div.scroll { table {
                    thead { tr { td {} @for title in &NodeGroup::COLUMNS[1..] { th.number scope="col" { (title) } } } }
                    tbody { @for group in &figures.node_groups {
                        tr {
                            th scope="row" { (group.name) }
                            @for cell in &group.cells()[1..] { td.number { (cell) } }
                        }
                    } }
                } }
                @for &place in &charted {
                    @let account = &run.history.groups[place];
                    @let label = format!("Nodes of {}", account.name);
                    @let series = Series { tone: Tone::Accent, steps: account.curve.means(results.end) };
                    p.muted { (label) }
                    (chart::areas(&label, &[series], most_nodes(place), axis, Height::Strip))
                }
                (axis.labels())
            }
        }
    };
    html! { @if !groups.is_empty() { (page::section("node-groups", "Node groups", body)) } }
}
