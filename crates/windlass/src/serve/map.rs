//! The map of GPUs: one element for each node, in blocks by rack.

use std::collections::BTreeMap;

use maud::{Html, html};
use windlass_core::NodeOverview;
use windlass_core::object::ZONE_LABEL;
use windlass_sim::report::chart::{self, Tone};
use windlass_sim::report::page::section;
use windlass_sim::summary::grouped;

/// How the labels that name a rack end, best first: plain ones, then GKE's, EKS's and NVIDIA's.
const RACK_LABELS: [&str; 5] =
    ["rack", "gce-topology-subblock", "network-node-layer-3", "gpu.clique", ZONE_LABEL];
/// With more, the blocks' frames would outweigh the nodes.
const MOST_BLOCKS: usize = 1000;

#[derive(Default)]
pub(super) struct Gpus {
    pub total: f64,
    pub used: f64,
    pub held: f64,
    pub free: f64,
    closed: f64,
}

impl Gpus {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeOverview>) -> Self {
        let mut sum = Self::default();
        for node in nodes {
            sum.total += node.gpus;
            sum.used += node.used;
            sum.held += node.held;
            *(if node.is_open { &mut sum.free } else { &mut sum.closed }) +=
                node.gpus - node.used - node.held;
        }
        sum
    }

    pub fn parts(&self) -> [(&'static str, Tone, f64); 4] {
        [
            ("used", Tone::Good, self.used),
            ("held", Tone::Warning, self.held),
            ("free", Tone::Neutral, self.free),
            ("closed", Tone::Bad, self.closed),
        ]
    }
}

/// Whole where it is, else to a tenth.
pub(super) fn count(gpus: f64) -> String {
    if (gpus - gpus.round()).abs() < 0.05 { grouped(gpus.abs()) } else { format!("{gpus:.1}") }
}

pub(super) fn map(nodes: &[NodeOverview], by: Option<&str>) -> Html {
    let nodes: Vec<_> = nodes.iter().filter(|node| node.gpus > 0.0).collect();
    let keys = || nodes.iter().flat_map(|node| node.labels.iter().map(|(key, _)| &**key));
    let names_rack = |end: &&str| {
        keys().find(|key| {
            key.strip_suffix(end).is_some_and(|rest| !rest.ends_with(char::is_alphabetic))
        })
    };
    let by = by.or_else(|| RACK_LABELS.iter().find_map(names_rack));
    let mut blocks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in &nodes {
        blocks.entry(by.and_then(|key| node.labels.get(key))).or_default().push(*node);
    }
    let by = by.filter(|_| blocks.len() <= MOST_BLOCKS);
    if by.is_none() {
        blocks = [(None, nodes.clone())].into_iter().filter(|_| !nodes.is_empty()).collect();
    }
    let unnamed = if by.is_some() { "Without that label" } else { "All nodes" };
    let keys = [
        (Tone::Good, "In use"),
        (Tone::Warning, "Held for a gang"),
        (Tone::Neutral, "Free"),
        (Tone::Bad, "Unused, on an unready, cordoned or leaving node"),
    ];
    let body = html! {
        (chart::legend(&keys))
        form.muted {
            label { "Each bar is a node. Grouped by label " input name="by" value=[by]; }
        }
        div.racks { @for (name, nodes) in &blocks {
            @let gpus = Gpus::of(nodes.iter().copied());
            div.rack.wide[nodes.len() > 64] {
                p { b { (name.map_or(unnamed, |name| name)) } span.muted { (count(gpus.used)) " of " (count(gpus.total)) } }
                div { @for node in nodes { (bar(node)) } }
            }
        } }
        @if nodes.is_empty() { p.muted { "No node has GPUs." } }
    };
    section("map", "GPUs", body)
}

fn bar(NodeOverview { name, gpus, used, held, is_open, .. }: &NodeOverview) -> Html {
    let [used_to, held_to] = [*used, used + held].map(|part| (part / gpus * 100.0).round() as u8);
    html! {
        i.closed[!is_open] style={ "--u:" (used_to) "%;--h:" (held_to) "%" }
            title={ (name) ": " (count(*used)) " of " (count(*gpus)) } {}
    }
}
