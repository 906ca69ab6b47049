//! The live page. Like the simulator's report it has no script, and `maud` escapes every name.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use maud::{Html, html};
use windlass_controller::replicas::Summary;
use windlass_controller::{Activity, Role};
use windlass_core::{GangOverview, NodeGroupSummary, Overview, QueueSummary, WaitOverview};
use windlass_sim::plan::status::tree;
use windlass_sim::report::page::{page, section, tile};
use windlass_sim::scenario::Span;
use windlass_sim::summary::{grouped, percent};

use super::map::{Gpus, count, map};
use super::{GANG_STATES, View, gang_state};

const MOST_ROWS: usize = 200;

pub(super) fn html(view: &View, by: Option<&str>) -> String {
    let state = match (&view.activity.role, &view.overview) {
        (Role::Starting, _) => "Connecting to the API server.".into(),
        (Role::Standby(None), _) => {
            "This replica stands by. Only the leader sees the cluster.".into()
        }
        (Role::Standby(Some(leader)), _) => {
            let pod = leader.rsplit_once('_').map_or(&**leader, |(pod, _)| pod);
            format!("This replica stands by. The leader, which sees the cluster, is {pod}.")
        }
        (Role::Leading, None) => "Reading the cluster.".into(),
        _ if view.is_dry_run => {
            "Nothing is written. This is the cluster as it would be after the latest decisions."
                .into()
        }
        _ => String::new(),
    };
    let lead = html! {
        p { (state) }
        p.facts { (format!("{:.0}", Timestamp::now())) " · version " (env!("CARGO_PKG_VERSION")) }
    };
    let body = html! {
        style { (Html::from_already_escaped_const(include_str!("style.css"))) }
        @if let Some(overview) = &view.overview {
            (tiles(overview))
            (gangs(&overview.gangs))
            (waits(&overview.waits))
            (queues(&overview.queues))
            (scalers(&view.scalers))
            (node_groups(&overview.node_groups))
            (map(&overview.nodes, by))
            (decisions(view.is_dry_run, &view.activity))
        }
    };
    page("Windlass", if view.is_dry_run { "Dry run" } else { "Cluster" }, lead, body).into_string()
}

fn tiles(overview: &Overview) -> Html {
    let gpus = Gpus::of(&overview.nodes);
    let in_state =
        |state| grouped(overview.gangs.iter().filter(|it| gang_state(it) == state).count() as f64);
    let waiting: usize = overview.waits.iter().map(|wait| wait.pods).sum();
    let cost: f64 = overview.node_groups.iter().map(|group| group.status.hourly_cost).sum();
    let cap = overview.max_hourly_spend.map(|cap| ("Cap", money(cap)));
    html! { div.tiles {
        (tile("GPUs in use", &percent(gpus.used / gpus.total.max(1.0)),
            [("Of", count(gpus.total)), ("Held", count(gpus.held)), ("Free", count(gpus.free))].into_iter()))
        (tile("Pods waiting", &grouped(waiting as f64),
            [("With a node", grouped(overview.bound_pods as f64))].into_iter()))
        (tile("Gangs running", &in_state("Running"),
            [("Waiting", "Waiting"), ("Below their minimum", "BelowMinimum"), ("Stranded", "Stranded")]
                .map(|(name, state)| (name, in_state(state))).into_iter()))
        @if !overview.node_groups.is_empty() { (tile("Cost per hour", &money(cost), cap.into_iter())) }
    } }
}

fn money(amount: f64) -> String {
    format!("{:.2}", amount.abs())
}

fn span(time: Duration) -> String {
    Span::from_secs(time.as_secs()).to_string()
}

/// A section, or nothing if there are no rows. A heading that starts with `#` is for numbers, and
/// the last column is for prose.
fn table<const N: usize>(
    (id, title): (&str, &str),
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Html {
    let mut rows = rows.into_iter();
    let shown: Vec<_> = rows.by_ref().take(MOST_ROWS).collect();
    let body = html! {
        div.scroll { table {
            thead { tr { @for heading in headings {
                th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
            } } }
            tbody { @for row in &shown { tr { @for (cell, heading) in row.iter().zip(headings) {
                td.number[heading.starts_with('#')] { (cell) }
            } } } }
        } }
        @match rows.count() {
            0 => {},
            more => p.muted { "And " (grouped(more as f64)) " more." },
        }
    };
    html! { @if !shown.is_empty() { (section(id, title, body)) } }
}

fn gangs(gangs: &[GangOverview]) -> Html {
    let is_short = |gang: &&GangOverview| gang.summary.missing + gang.summary.waiting > 0;
    let mut short: Vec<_> = gangs.iter().filter(is_short).collect();
    short.sort_by_key(|gang| GANG_STATES.iter().position(|state| *state == gang_state(gang)));
    let rows = short.into_iter().map(|gang @ GangOverview { summary, .. }| {
        [
            summary.key.to_string(),
            gang_state(gang).into(),
            summary.queue.as_deref().unwrap_or_default().into(),
            format!(
                "{} of {}",
                summary.running,
                summary.min_count.map_or("?".into(), |it| it.to_string())
            ),
            count(gang.gpus),
            summary.message.as_deref().unwrap_or_default().into(),
        ]
    });
    table(
        ("gangs", "Gangs that wait"),
        ["Gang", "State", "Queue", "#Running", "#GPUs", "Why"],
        rows,
    )
}

fn waits(waits: &[WaitOverview]) -> Html {
    let rows = waits.iter().map(|it| {
        let why =
            it.wait.as_ref().map_or("Its turn has not come yet".into(), |wait| wait.to_string());
        [it.reason.into(), grouped(it.pods as f64), span(it.longest), it.oldest.to_string(), why]
    });
    table(
        ("waits", "Why pods wait"),
        ["Reason", "#Pods", "#Longest", "Oldest pod", "Its message"],
        rows,
    )
}

fn queues(queues: &[QueueSummary]) -> Html {
    let rows = tree(queues).into_iter().flat_map(|queue| {
        let rows = queue.resources.into_iter().map(|it| {
            let (limit, none) = (it.limit.unwrap_or_default(), String::new);
            [none(), it.resource, it.used, it.quota, limit, it.fair_share, it.waiting, none()]
        });
        let mut rows: Vec<_> = rows.collect();
        rows.resize(rows.len().max(1), Default::default());
        let [name, .., state] = &mut rows[0];
        *name = format!("{}{}", "\u{2003}".repeat(queue.depth), queue.name);
        *state = queue.problem.unwrap_or(queue.state);
        rows
    });
    let headings =
        ["Queue", "Resource", "#Used", "#Quota", "#Limit", "#Fair share", "#Waiting", "State"];
    table(("queues", "Queues"), headings, rows)
}

fn scalers(scalers: &[Summary]) -> Html {
    let mut scalers: Vec<_> = scalers.iter().collect();
    scalers.sort_by_key(|it| (it.problem.is_none(), !it.is_capped));
    let rows = scalers.into_iter().map(|it| {
        let capped = if it.is_capped { "Wants more than its maximum" } else { "" };
        let [current, desired, maximum] =
            [it.current, it.desired, it.maximum].map(|it| it.to_string());
        let trouble = it.problem.as_ref().map_or(capped, |(_, message)| message);
        [it.key.to_string(), it.target.clone(), current, desired, maximum, trouble.into()]
    });
    table(
        ("scalers", "Scalers"),
        ["Scaler", "Target", "#Replicas", "#Desired", "#Maximum", "Trouble"],
        rows,
    )
}

fn node_groups(groups: &[NodeGroupSummary]) -> Html {
    let rows = groups.iter().map(|NodeGroupSummary { name, terms, capacity, status, .. }| {
        let trouble =
            status.problem.as_deref().or(status.hindrance.as_ref().map(|it| &*it.message));
        [
            name.to_string(),
            format!("{capacity:?}"),
            status.ready.to_string(),
            status.booting.to_string(),
            status.leaving.to_string(),
            format!("{} to {}", terms.min_nodes, terms.max_nodes),
            money(status.hourly_cost),
            trouble.unwrap_or_default().into(),
        ]
    });
    let headings = [
        "Group",
        "Capacity",
        "#Ready",
        "#Booting",
        "#Leaving",
        "#Bounds",
        "#Per hour",
        "Cannot grow",
    ];
    table(("node-groups", "Node groups"), headings, rows)
}

fn decisions(is_dry_run: bool, activity: &Activity) -> Html {
    let mut latest: Vec<_> = activity.decisions.values().flat_map(|(_, latest)| latest).collect();
    latest.sort_by_key(|decision| Reverse(decision.time));
    let rows = latest
        .into_iter()
        .map(|it| [it.time.strftime("%m-%d\u{a0}%T").to_string(), it.text.clone()]);
    let title = if is_dry_run { "What it would have done" } else { "Latest decisions" };
    table(("decisions", title), ["UTC", "The latest ten of each kind"], rows)
}
