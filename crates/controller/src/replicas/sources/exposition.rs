//! Picks a few sums out of a page in Prometheus' text format.

use std::borrow::Cow;

use windlass_api::crd::scaler::promql::Series;

/// Far more than any model server has.
const MOST_BUCKETS: usize = 256;

pub(super) struct Wanted {
    /// Each is the sum of all that its series match.
    pub sums: Vec<Vec<Series>>,
    pub buckets: Option<Series>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Page {
    /// `None` where nothing matched, or something was NaN.
    pub sums: Vec<Option<f64>>,
    /// Upper bounds in rising order, each with its cumulative count.
    pub buckets: Vec<(f64, f64)>,
}

impl Wanted {
    pub fn read(&self, text: &str) -> Page {
        let mut page = Page { sums: vec![None; self.sums.len()], buckets: Vec::new() };
        for line in text.lines().map(str::trim_ascii_start) {
            for (sum, all) in page.sums.iter_mut().zip(&self.sums) {
                if let Some((value, _)) = all.iter().find_map(|series| sample(line, series)) {
                    *sum.get_or_insert(0.0) += value;
                }
            }
            if let Some((count, labels)) = self.buckets.as_ref().and_then(|it| sample(line, it))
                && let Ok(bound) = label(&labels, "le").parse::<f64>()
            {
                match page.buckets.binary_search_by(|it| it.0.total_cmp(&bound)) {
                    Ok(index) => page.buckets[index].1 += count,
                    Err(_) if page.buckets.len() == MOST_BUCKETS => {}
                    Err(index) => page.buckets.insert(index, (bound, count)),
                }
            }
        }
        page.sums.iter_mut().for_each(|sum| *sum = sum.filter(|it| it.is_finite()));
        page
    }
}

type Labels<'a> = Vec<(&'a str, Cow<'a, str>)>;

fn label<'a>(labels: &'a Labels<'_>, name: &str) -> &'a str {
    labels.iter().find(|it| it.0 == name).map_or("", |it| &it.1)
}

/// `None` if the line is of another series. A value that cannot be read is NaN.
fn sample<'a>(line: &'a str, series: &Series) -> Option<(f64, Labels<'a>)> {
    let rest = line.strip_prefix(&series.name).filter(|it| it.starts_with(['{', ' ', '\t']))?;
    let (labels, rest) = match rest.trim_ascii_start().strip_prefix('{').map(labels) {
        Some(Some(read)) => read,
        Some(None) => return Some((f64::NAN, Vec::new())),
        None => (Vec::new(), rest),
    };
    let value = rest.split_ascii_whitespace().next().and_then(|it| it.parse().ok());
    series.accepts(|name| label(&labels, name)).then_some((value.unwrap_or(f64::NAN), labels))
}

/// Those before the closing brace, and what follows it.
fn labels(mut rest: &str) -> Option<(Labels<'_>, &str)> {
    let mut labels = Vec::new();
    loop {
        rest = rest.trim_start_matches([' ', ',']);
        if let Some(after) = rest.strip_prefix('}') {
            return Some((labels, after));
        }
        let (name, quoted) = rest.split_once('=')?;
        let text = quoted.trim_ascii_start().strip_prefix('"')?;
        let mut is_escaped = false;
        let end = text.bytes().position(|byte| {
            let was_escaped = is_escaped;
            is_escaped = !was_escaped && byte == b'\\';
            !was_escaped && byte == b'"'
        })?;
        let value = match &text[..end] {
            // The three escapes of this format are also JSON's.
            raw if raw.contains('\\') => {
                Cow::Owned(serde_json::from_str(&format!("\"{raw}\"")).ok()?)
            }
            raw => Cow::Borrowed(raw),
        };
        labels.push((name.trim_ascii(), value));
        rest = &text[end + 1..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(series: &str, text: &str) -> Option<f64> {
        let series = Series::new(series, &Default::default()).unwrap();
        Wanted { sums: vec![vec![series]], buckets: None }.read(text).sums[0]
    }

    #[test]
    fn only_matching_series_are_added_whatever_their_labels_hold() {
        let text = "# HELP a 9\r\na{m=\"x\\\"} 9,\\\\\",k=\"1\",} 1e1 1700000000\r\na_total 9\r\n a 2\na{k=\"2\"} 4";
        assert_eq!(sum("a", text), Some(16.0));
        assert_eq!(sum(r#"a{m="x\"} 9,\\"}"#, text), Some(10.0));
        assert_eq!(sum(r#"a{k!~"1|2"}"#, text), Some(2.0));
    }

    #[test]
    fn a_missing_or_damaged_series_is_unknown_rather_than_zero() {
        for text in ["", "<html>", "a 1\na{k=\"2\"} NaN", "a 1\na{k=\"é", "a +Inf", "a 1\na "] {
            assert_eq!(sum("a", text), None, "{text}");
        }
    }
}
