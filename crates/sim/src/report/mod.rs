//! The report: one page that needs no script, font or network.
//!
//! [`page`] and [`chart`] know nothing of simulations, so other pages can share their look.

pub mod chart;
mod node_groups;
pub mod page;
mod services;
mod sizes;
mod timeline;

use maud::{Html, html};

use crate::ledger::Use;
use crate::summary::{Figures, amount, grouped, percent, wait};
use crate::{Results, Run};
use chart::{Series, TimeAxis, Tone};

const MOST_REASONS: usize = 6;

impl Use {
    fn key(self) -> (Tone, &'static str) {
        match self {
            Self::Useful => (Tone::Good, "Useful"),
            Self::Lost => (Tone::Bad, "Lost to evictions and failures"),
            Self::Held => (Tone::Warning, "Held by partial gangs"),
            Self::Idle => (Tone::Neutral, "Idle"),
        }
    }
}

impl Results {
    pub fn html(&self) -> String {
        let summary = &self.summary;
        let axis = TimeAxis(summary.length());
        let lead = html! {
            @if let Some(description) = &self.description { p { (description) } }
            p.facts {
                (summary.length()) " of simulated time · " (grouped(self.nodes as f64)) " nodes · "
                @if let groups @ 1.. = summary.runs[0].node_groups.len() { (groups) " node groups · " }
                (grouped(summary.runs[0].jobs.arrived as f64)) " jobs · seed " (summary.seed)
            }
        };
        let body = html! {
            (self.headline())
            (self.comparison())
            (self.allocation(axis))
            (services::section(self, axis))
            (node_groups::section(self, axis))
            (sizes::section(self, axis))
            (timeline::section(self, axis))
            (self.reasons())
            (self.method())
        };
        page::page("Windlass simulation", &summary.scenario, lead, body).into_string()
    }

    fn each_run(&self) -> impl Iterator<Item = (&Figures, &Run)> + Clone {
        self.summary.runs.iter().zip(&self.runs)
    }

    fn headline(&self) -> Html {
        let tile = |label: &str, figure: fn(&Figures) -> Option<String>| {
            let (ours, models) = self.summary.runs.split_first()?;
            let beside =
                models.iter().filter_map(|run| Some((run.scheduler.title(), figure(run)?)));
            Some(page::tile(label, &figure(ours)?, beside))
        };
        let tiles = [
            tile("Useful share of GPU time", |run| Some(percent(run.gpu_hours.share(Use::Useful)))),
            tile("Jobs finished", |run| Some(grouped(run.jobs.finished as f64))),
            tile("Job wait at p95", |run| {
                (run.job_waits.count > 0).then(|| wait(run.job_waits.p95_seconds))
            }),
            tile("Cost per useful GPU-hour", |run| {
                let cost = run.cost.filter(|_| run.gpu_hours.useful > 0.0)?;
                Some(format!("{:.2}", cost / run.gpu_hours.useful))
            }),
        ];
        html! { div.tiles { @for tile in tiles.into_iter().flatten() { (tile) } } }
    }

    fn comparison(&self) -> Html {
        let runs = &self.summary.runs;
        let bar = |run: &Figures| {
            let parts = Use::ALL.map(|usage| (usage.key(), run.gpu_hours.share(usage)));
            chart::shares(run.scheduler.title(), &parts)
        };
        page::section(
            "comparison",
            "Where the GPU-hours went",
            html! {
                (chart::legend(&Use::ALL.map(Use::key)))
                @for run in runs { (bar(run)) }
                div.scroll { table {
                    thead { tr { td {} @for run in runs { th.number scope="col" { (run.scheduler.title()) } } } }
                    tbody { @for (label, cells) in self.summary.rows() {
                        tr.part[label.starts_with(' ')] {
                            th scope="row" { (label.trim()) }
                            @for cell in cells { td.number { (cell) } }
                        }
                    } }
                } }
            },
        )
    }

    fn allocation(&self, axis: TimeAxis) -> Html {
        let uses = |run: &Run| {
            Use::ALL.map(|usage| Series {
                tone: usage.key().0,
                steps: run.ledger.curve(usage).means(self.end),
            })
        };
        let wanted =
            |run: &Run| Series { tone: Tone::Accent, steps: run.ledger.wanted.means(self.end) };
        let most_paid = chart::top(self.runs.iter().map(uses));
        let most_wanted = chart::top(self.runs.iter().map(|run| [wanted(run)]));
        let mut keys = Use::ALL.map(Use::key).to_vec();
        keys.push((Tone::Accent, "Asked for by waiting pods"));
        page::section(
            "allocation",
            "GPUs over time",
            html! {
                (chart::legend(&keys))
                @for (figures, run) in self.each_run() {
                    figure {
                        figcaption { (figures.scheduler.title()) }
                        (chart::areas("What the GPUs were used for", &uses(run), most_paid, axis, chart::Height::Full))
                        (chart::areas("GPUs that waiting pods asked for", &[wanted(run)], most_wanted, axis, chart::Height::Strip))
                        (axis.labels())
                    }
                }
            },
        )
    }

    fn reasons(&self) -> Html {
        let runs = &self.summary.runs;
        let longest = runs
            .iter()
            .flat_map(|run| &run.wait_reasons)
            .map(|reason| reason.pod_hours)
            .fold(1e-9, f64::max);
        page::section(
            "reasons",
            "Why pods waited",
            html! {
                @for run in runs {
                    figure {
                        figcaption { (run.scheduler.title()) }
                        @for reason in run.wait_reasons.iter().take(MOST_REASONS) {
                            div.reason {
                                div {
                                    strong { (reason.reason) }
                                    span.muted { (amount(reason.pod_hours)) " pod-hours over " (grouped(reason.pods as f64)) " waits" }
                                }
                                (chart::meter(Tone::Accent, reason.pod_hours / longest))
                                @if reason.example != reason.reason { p.muted { "Longest wait: " (reason.example) } }
                            }
                        }
                        @match run.wait_reasons.len() {
                            0 => p.muted { "No pod had to wait." },
                            count if count > MOST_REASONS => p.muted { "And " (count - MOST_REASONS) " lesser reasons." },
                            _ => {},
                        }
                    }
                }
            },
        )
    }

    fn method(&self) -> Html {
        page::section(
            "method",
            "How to read this",
            html! {
                ul.muted {
                    li { "These figures are simulated: Windlass's own engine ran against played nodes and controllers." }
                    li { "A gang makes progress only while its minimum of pods runs. Below that, its GPUs count as held. "
                         "Idle GPUs are free, booting, on a failed node, or under a pod that is starting or stopping." }
                    li { "A wait lasts from arrival until work begins. Jobs that never start rank last, so a percentile can be “never”." }
                    @for run in &self.summary.runs[1..] {
                        li { b { (run.scheduler.title()) } " " (run.scheduler.description())
                             @if !run.node_groups.is_empty() { " It buys and releases nodes on Cluster Autoscaler's timings." }
                             @if run.sizes.is_some() { " It sizes pods by the VPA's rules and defaults." }
                             " It is a model, not the real program." }
                    }
                }
            },
        )
    }
}
