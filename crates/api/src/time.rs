//! Lengths and points of time.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};
use windlass_core::Time;

use crate::translate::terms::quoted;

pub fn time_of(moment: Timestamp) -> Time {
    Time(moment.as_millisecond())
}

/// Reads `90m`, `1h30m`, `2d` or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let with_units = |text: &str| {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let text = text.trim_ascii();
    (text.parse().ok().map(Duration::from_secs).or_else(|| with_units(text)))
        .ok_or_else(|| format!("{} is not a duration such as 90s, 1h30m or 2d", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_bare_seconds() {
        for (text, seconds) in
            [("90", 90), ("0s", 0), ("1h30m", 5400), ("1.5h", 5400), ("2d", 172_800)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_negative_or_has_no_fixed_length() {
        for text in ["", "-5", "-5m", "1 month", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
