//! Charts. Shapes are SVG that stretches and labels are HTML, so text keeps its size at any width.

use std::fmt::Write;

use maud::{Html, Output, ToHtml, html};

use crate::scenario::Span;
use crate::summary::{grouped, percent};

/// Of every drawing, in its own units.
const SIZE: f64 = 1000.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Warning,
    Bad,
    Neutral,
    Accent,
}

/// As its CSS class.
impl ToHtml for Tone {
    fn append_html_to(&self, page: &mut Output) {
        page.push(match self {
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Neutral => "neutral",
            Self::Accent => "accent",
        });
    }
}

pub struct Series {
    pub tone: Tone,
    /// Where each step ends, from 0 to 1, and its height.
    pub steps: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Height {
    Full,
    Strip,
}

/// Runs from zero to its length.
#[derive(Clone, Copy)]
pub struct TimeAxis(pub Span);

impl TimeAxis {
    fn ticks(self) -> impl Iterator<Item = (f64, Span)> {
        const MOST_TICKS: u64 = 6;
        const STEPS: [u64; 13] = [1, 2, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 14_400, 43_200];
        let seconds = self.0.0.as_secs();
        let step = STEPS.into_iter().find(|step| seconds <= step * MOST_TICKS);
        let step = step.unwrap_or(seconds.div_ceil(86_400 * MOST_TICKS) * 86_400);
        let ticks = (0..=seconds / step).map(move |index| Span::from_secs(index * step));
        ticks.map(move |tick| (tick.seconds() / self.0.seconds().max(1e-3), tick))
    }

    fn grid(self) -> Html {
        let lines: String =
            self.ticks().map(|(at, _)| format!("M{:.1} 0V{SIZE}", at * SIZE)).collect();
        html! { path.grid d=(lines) {} }
    }

    pub fn labels(self) -> Html {
        html! { div.axis { @for (at, tick) in self.ticks() {
            span style={ "left:" (percent(at)) } { @if at > 0.0 { (tick) } @else { "0" } }
        } } }
    }
}

pub fn legend(keys: &[(Tone, &str)]) -> Html {
    html! { ul.legend { @for (tone, label) in keys { li { i class=(tone) {} (label) } } } }
}

/// One bar, divided into shares of a whole.
pub fn shares(label: &str, parts: &[((Tone, &str), f64)]) -> Html {
    const ROOM_FOR_TEXT: f64 = 0.09;
    html! {
        div.row.shares {
            span.label { (label) }
            div.bar { @for ((tone, name), share) in parts {
                span class=(tone) style={ "width:" (percent(*share)) } title={ (name) ": " (percent(*share)) } {
                    @if *share >= ROOM_FOR_TEXT { (format!("{:.0}%", share * 100.0)) }
                }
            } }
        }
    }
}

pub fn meter(tone: Tone, share: f64) -> Html {
    html! { div.meter { span class=(tone) style={ "width:" (percent(share)) } {} } }
}

/// The greatest height that any of the charts reaches, with its series stacked.
pub fn top<S: AsRef<[Series]>>(charts: impl IntoIterator<Item = S>) -> f64 {
    let highest = |chart: S| {
        let series = chart.as_ref();
        let stacked = |step: usize| series.iter().map(|it| it.steps[step].1).sum();
        (0..series.first().map_or(0, |it| it.steps.len())).map(stacked).fold(0.0, f64::max)
    };
    charts.into_iter().map(highest).fold(0.0, f64::max)
}

/// Stacks the series, which must have the same steps.
pub fn areas(label: &str, series: &[Series], top: f64, axis: TimeAxis, height: Height) -> Html {
    let top = top.round().max(1.0);
    let mut heights = vec![0.0; series.first().map_or(0, |series| series.steps.len())];
    let mut layers = Vec::new();
    for Series { tone, steps } in series {
        let (mut outline, mut level, mut from) = (format!("M0 {SIZE}"), SIZE, 0.0);
        for ((until, step), sum) in steps.iter().zip(&mut heights) {
            *sum += step;
            let next = ((1.0 - *sum / top) * SIZE).round();
            if next != level {
                let _ = write!(outline, "H{from:.1}V{next}");
            }
            (level, from) = (next, until * SIZE);
        }
        layers.push((tone, format!("{outline}H{from:.1}V{SIZE}Z")));
    }
    // Each layer reaches down to zero, so the tallest is painted first.
    let shapes = html! { @for (tone, outline) in layers.iter().rev() { path class=(tone) d=(outline) {} } (axis.grid()) };
    html! {
        div.plot.strip[height == Height::Strip] {
            div.scale { span { (grouped(top)) } span { "0" } }
            (drawing(label, shapes))
        }
    }
}

/// One row of a timeline. Each stretch has its start and end, from 0 to 1.
pub fn lane(label: &str, note: &str, stretches: &[(Tone, f64, f64)], axis: TimeAxis) -> Html {
    let shapes = html! {
        (axis.grid())
        @for (tone, from, to) in stretches {
            @let (x, width) = (format!("{:.1}", from * SIZE), format!("{:.1}", (to - from) * SIZE));
            rect class=(tone) x=(x) width=(width) y="150" height="700" {}
        }
    };
    html! {
        div.row.lane {
            span.label title=(label) { span { (label) } small.muted { (note) } }
            (drawing(label, shapes))
        }
    }
}

fn drawing(label: &str, shapes: Html) -> Html {
    html! {
        svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" role="img" aria-label=(label) { (shapes) }
    }
}
