//! Numbers, lengths of time and dates, as spreadsheets spell them.

use jiff::fmt::strtime;
use jiff::{Timestamp, civil, tz};

use crate::scenario::Span;

/// A number that is not negative. In a file that uses commas as separators, `1.234` has decimals.
pub fn number(text: &str, separator: u8) -> Result<f64, String> {
    let digits = text.replace(|c: char| c.is_whitespace() || c == '\'' || c == '’', "");
    let marks: Vec<_> = digits.match_indices([',', '.']).collect();
    let grouped = |whole: &str, mark: &str| {
        let mut groups = whole.split(mark);
        let lead = groups.next().unwrap_or("");
        (1..=3).contains(&lead.len())
            && !lead.starts_with('0')
            && groups.all(|group| group.len() == 3)
    };
    let plain = match marks[..] {
        [] => digits.clone(),
        [(_, mark)] if grouped(&digits, mark) && (mark == "," || separator == b';') => {
            return Err(format!(
                "{text:?} could have decimals or thousands; write it without grouping, or add a decimal"
            ));
        }
        [_] => digits.replace(',', "."),
        [(_, first), .., (_, last)] if first == last && grouped(&digits, first) => {
            digits.replace(first, "")
        }
        [(_, first), .., (at, _)] if grouped(&digits[..at], first) => {
            digits.replace(first, "").replace(',', ".")
        }
        _ => String::new(),
    };
    let number = plain.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| format!("{text:?} is not a number from 0 up"))
}

/// Also Slurm's `1-02:30:00`.
pub fn span(text: &str, separator: u8) -> Result<Span, String> {
    if text.chars().all(|c| !c.is_alphabetic() && c != ':') {
        return Span::try_from_secs(number(text, separator)?);
    }
    match text.split_once('-').filter(|(days, _)| days.parse::<u16>().is_ok()) {
        Some((days, rest)) => format!("{days}d {rest}").parse(),
        None => match text.split_once(':') {
            Some((hours, rest)) if hours.len() == 1 => format!("0{hours}:{rest}").parse(),
            _ => text.parse(),
        },
    }
}

/// Milliseconds since the Unix epoch. Without an offset, the time is taken as UTC.
pub fn date(text: &str, day_first: bool) -> Option<i64> {
    const DATES: [&str; 9] = [
        "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y",
        "%b %d %Y", "%B %d %Y",
    ];
    const TIMES: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""];
    let in_utc = |time: civil::DateTime| tz::Offset::UTC.to_timestamp(time).ok();
    let text = text.trim_end_matches(" UTC").trim_end_matches(" GMT");
    let spelt = || {
        let text = text.replace([',', '\u{a0}', '\u{202f}'], " ");
        let ordered = match day_first {
            true => ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"],
            false => ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"],
        };
        let dates = ordered.iter().chain(&["%d.%m.%y", "%d-%b-%y"]).chain(&DATES);
        dates.flat_map(|date| TIMES.map(|time| format!("{date}{time}"))).find_map(|format| {
            let time = strtime::parse(format, &text).ok()?.to_datetime().ok()?;
            // `%Y` would take the day of 01-02-27 for a year.
            in_utc(time).filter(|_| time.year() >= 1970)
        })
    };
    // ISO 8601's basic form would take a count of seconds for a date.
    let iso = text
        .contains(['-', 'T'])
        .then(|| text.parse::<Timestamp>().ok().or_else(|| in_utc(text.parse().ok()?)));
    let mail = || Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp());
    iso.flatten().or_else(spelt).or_else(mail).map(|time| time.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_any_locale_unless_they_are_ambiguous() {
        for text in ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5", "1'234.50", "1.2345e3"] {
            assert_eq!(number(text, b';'), Ok(1234.5), "{text}");
        }
        assert_eq!(number("1,234,567", b','), Ok(1_234_567.0));
        assert_eq!(number("1.234", b','), Ok(1.234));
        for text in ["1,234", "1.234", "1.2.3", "4.1.2027", "-1", "inf", "many", ""] {
            assert!(number(text, b';').is_err(), "{text}");
        }
    }

    #[test]
    fn dates_are_read_in_their_common_spellings() {
        let wanted = "2027-01-04T15:30:00Z".parse::<Timestamp>().unwrap().as_millisecond();
        for text in [
            "2027-01-04T16:30:00+01:00",
            "2027-01-04 15:30:00.000",
            "2027-01-04 15:30:00 UTC",
            "2027/1/4 15:30",
            "04.01.2027 15:30",
            "1/4/2027 3:30:00 PM",
            "1/4/27 15:30",
            "4 Jan 2027 15:30",
            "January 4, 2027 3:30 PM",
            "Mon, 04 Jan 2027 15:30:00 +0000",
        ] {
            assert_eq!(date(text, false), Some(wanted), "{text}");
        }
        assert_eq!(date("4/1/2027 15:30", true), Some(wanted));
        assert_eq!(date("20270104", false), None);
    }

    #[test]
    fn runtimes_are_read_as_slurm_and_spreadsheets_print_them() {
        for text in ["93600", "26h", "1-02:00:00", "26:00:00", "93 600,0"] {
            assert_eq!(span(text, b';'), Ok(Span::from_secs(93_600)), "{text}");
        }
        assert_eq!(span("1:30:00", b','), Ok(Span::from_secs(5400)));
    }
}
