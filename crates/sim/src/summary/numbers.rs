//! Numbers as people read them.

use crate::scenario::Span;

pub(crate) fn wait(seconds: Option<f64>) -> String {
    seconds
        .and_then(|seconds| Span::try_from_secs(seconds).ok())
        .map_or("never".into(), |span| span.to_string())
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub(crate) fn amount(amount: f64) -> String {
    if (0.05..99.95).contains(&amount) { format!("{amount:.1}") } else { grouped(amount) }
}

/// Rounded, with thousands set off: `12,345`.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}
