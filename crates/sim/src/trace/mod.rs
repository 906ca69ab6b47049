//! Job and demand traces from CSV.

mod cell;
mod table;

use std::time::Duration;

use windlass_api::Quantity;

use crate::scenario::{Span, Trace};
use table::{Column, Row, Table};

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

pub struct Rows<T> {
    pub rows: Vec<T>,
    /// Headings that match no column.
    pub ignored: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct JobRow {
    pub arrival: Duration,
    pub name: Option<Box<str>>,
    pub runtime: Option<Duration>,
    pub size: JobSize,
}

/// What a row changes in its Job. Amounts are for one pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobSize {
    pub pods: Option<u32>,
    pub gpus: Option<u32>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
}

pub fn jobs(text: &str, trace: &Trace) -> Result<Rows<JobRow>, Fault> {
    let optional = |name, aliases| Column { name, aliases, required: false };
    let columns = [
        Column {
            name: "arrival",
            aliases: &["submit", "submitted", "submit time"],
            required: true,
        },
        optional("name", &["job", "job name"]),
        optional("runtime", &["duration", "elapsed"]),
        optional("pods", &["workers"]),
        optional("gpus", &["gpu"]),
        optional("cpu", &["cpus"]),
        optional("memory", &[]),
    ];
    let table = table::read(text, &columns, trace)?;
    let separator = table.separator;
    let count = |text: &str| match cell::number(text, separator)? {
        count if count.fract() == 0.0 && count <= f64::from(u32::MAX) => Ok(count as u32),
        _ => Err(format!("{text:?} is not a whole number that fits")),
    };
    let quantity = |text: &str| -> Result<Quantity, String> {
        let (digits, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let mistake = || format!("{text:?} is not a quantity such as 500m or 64Gi");
        let number = match cell::number(digits, separator) {
            Err(_) if digits.is_empty() => return Err(mistake()),
            number => number?,
        };
        format!("{number}{unit}").parse().map_err(|_| mistake())
    };
    // Schedulers' logs give memory in MiB or GiB, and leave the unit to the heading.
    let memory = |text: &str| match quantity(text)? {
        amount if (1..1 << 20).contains(&amount.units()) => {
            Err(format!("{text:?} is less than a MiB; give it a unit, as in 64Gi"))
        }
        amount => Ok(amount),
    };
    let row = |(row, arrival): (&Row<7>, Duration)| {
        Ok(JobRow {
            arrival,
            name: row.get(1, &columns, |text| Ok(text.into()))?,
            runtime: row.get(2, &columns, |text| Ok(cell::span(text, separator)?.0))?,
            size: JobSize {
                pods: row.get(3, &columns, count)?,
                gpus: row.get(4, &columns, count)?,
                cpu: row.get(5, &columns, quantity)?,
                memory: row.get(6, &columns, memory)?,
            },
        })
    };
    let rows = table.rows.iter().zip(times(&table, &columns, trace)?).map(row);
    Ok(Rows { rows: rows.collect::<Result<_, _>>()?, ignored: table.ignored })
}

pub fn demand(text: &str, trace: &Trace) -> Result<Rows<(Duration, f64)>, Fault> {
    series(text, trace, Column { name: "demand", aliases: &["value", "load"], required: true })
}

pub fn stock(text: &str, trace: &Trace) -> Result<Rows<(Duration, f64)>, Fault> {
    series(text, trace, Column { name: "machines", aliases: &["value", "stock"], required: true })
}

/// In order of time. A row without a value leaves it as it was.
fn series(text: &str, trace: &Trace, values: Column) -> Result<Rows<(Duration, f64)>, Fault> {
    let columns =
        [Column { name: "time", aliases: &["timestamp", "date"], required: true }, values];
    let table = table::read(text, &columns, trace)?;
    let mut rows = Vec::new();
    for (row, time) in table.rows.iter().zip(times(&table, &columns, trace)?) {
        let value = row.get(1, &columns, |text| cell::number(text, table.separator))?;
        rows.extend(value.map(|value| (time, value)));
    }
    if rows.is_empty() {
        return Err(Fault::new(
            table.rows[0].line,
            format!("{} is empty in every row", columns[1].name),
        ));
    }
    rows.sort_by_key(|(time, _)| *time);
    Ok(Rows { rows, ignored: table.ignored })
}

impl<const N: usize> Row<N> {
    fn get<T>(
        &self,
        place: usize,
        columns: &[Column; N],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Fault> {
        let text = Some(&*self.cells[place]).filter(|text| !text.is_empty());
        let fault = |cause| Fault::new(self.line, format!("{}: {cause}", columns[place].name));
        text.map(parse).transpose().map_err(fault)
    }
}

/// The first column: lengths of time as they are, and dates as the time since the earliest.
fn times<const N: usize>(
    table: &Table<N>,
    columns: &[Column; N],
    trace: &Trace,
) -> Result<Vec<Duration>, Fault> {
    const UNIX_SECONDS: std::ops::Range<f64> = 1e9..1e10;
    const UNIX_MILLIS: std::ops::Range<f64> = 1e12..1e13;
    /// The years 2000 to 2049.
    const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..54_789.0;
    let date = |text: &str, day_first| match cell::number(text, table.separator) {
        Ok(seconds) if UNIX_SECONDS.contains(&seconds) => Some((seconds * 1000.0) as i64),
        Ok(millis) => UNIX_MILLIS.contains(&millis).then_some(millis as i64),
        Err(_) => cell::date(text, day_first),
    };
    let column = |parse: &dyn Fn(&str) -> Result<i64, String>| -> Result<Vec<i64>, Fault> {
        let missing = |row: &Row<N>| Fault::new(row.line, format!("{} is empty", columns[0].name));
        table
            .rows
            .iter()
            .map(|row| row.get(0, columns, parse)?.ok_or_else(|| missing(row)))
            .collect()
    };
    let dates = |day_first| {
        column(&|text| {
            date(text, day_first)
                .ok_or_else(|| format!("{text:?} is not a date like the first row's"))
        })
    };
    let first = &table.rows[0].cells[0];
    let is_day_number = |row: &Row<N>| {
        cell::number(&row.cells[0], table.separator)
            .is_ok_and(|day| SPREADSHEET_DAYS.contains(&day))
    };
    if table.rows.iter().all(is_day_number) {
        let fix = "format the column as dates, or write seconds with an `s`";
        let message = format!("{first:?} could be seconds or a spreadsheet's day number; {fix}");
        return Err(Fault::new(table.rows[0].line, message));
    }
    if date(first, true).or(date(first, false)).is_none() {
        let offsets = column(&|text| match cell::span(text, table.separator) {
            Ok(span) => Ok(span.0.as_millis() as i64),
            Err(cause) => {
                Err(format!("{cause}, and the first row has no date such as 2027-01-04 15:30"))
            }
        })?;
        return Ok(offsets
            .into_iter()
            .map(|millis| Duration::from_millis(millis as u64))
            .collect());
    }
    let dates = match trace.day_first.map(dates) {
        Some(chosen) => chosen?,
        None => match (dates(true), dates(false)) {
            (Ok(one), Ok(other)) => {
                match (0..one.len()).find(|at| one[*at] - one[0] != other[*at] - other[0]) {
                    None => one,
                    Some(at) => {
                        let Row { line, cells } = &table.rows[at];
                        let fix = "set `dayFirst` to true or false in the scenario";
                        let message =
                            format!("{:?} could have its day or its month first; {fix}", cells[0]);
                        return Err(Fault::new(*line, message));
                    }
                }
            }
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => only,
            (Err(one), Err(other)) => {
                return Err(std::cmp::max_by_key(one, other, |fault| fault.line));
            }
        },
    };
    let earliest = dates.iter().copied().min().unwrap_or(0);
    let since = |(row, date): (&Row<N>, i64)| match Span::try_from_secs(
        (date - earliest) as f64 / 1000.0,
    ) {
        Ok(span) => Ok(span.0),
        Err(_) => Err(Fault::new(row.line, "this is more than 3650 days after the earliest row")),
    };
    table.rows.iter().zip(dates).map(since).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<Vec<(u64, Option<Duration>, JobSize)>, Fault> {
        let rows = jobs(text, &Trace::default())?.rows.into_iter();
        Ok(rows.map(|row| (row.arrival.as_secs(), row.runtime, row.size)).collect())
    }

    #[test]
    fn a_trace_reads_the_same_however_it_was_saved() {
        let clean = read("arrival,runtime,gpus,cpu\n0,1h,8,1.5\n86400,90m,2,4\n").unwrap();
        assert_eq!(clean[1].0, 86_400);
        for saved in [
            "arrival,runtime,gpus,cpu\r\n0,1h,8,1.5\r\n\r\n,,,\r\n1d,90m,2.0,4",
            "Jobs, week 1\n\nSubmit Time;Duration;GPUs;CPU;\n12.01.2027 08:00;3600;8;1,5;\n13.01.2027 08:00;5400;2;4;\n",
            "sep=\t\rcpu\tgpus\truntime\tarrival\r1.5\t8\t1:00:00\t1/12/2027\r4\t2\t1:30:00\t1/13/2027\r",
            "\"arrival\", \"runtime\", \"gpus\", \"cpu\"\n1800000000, 1h, 8, 1.5\n# later\n1800086400, 90m, 2, 4\n",
        ] {
            assert_eq!(read(saved).as_ref(), Ok(&clean), "{saved}");
        }
    }

    #[test]
    fn a_bad_trace_is_refused_with_its_line_and_cause() {
        for (text, line, cause) in [
            ("when,runtime\n0,1h\n", 1, "no header that has: arrival"),
            ("arrival,runtime\r\n0,1h\r\n\r\n5,soon\r\n", 4, "runtime: \"soon\""),
            ("arrival,gpus\n0,0.5\n", 2, "whole number"),
            ("arrival,cpu\n0,1,5\n", 2, "3 values under 2 headings"),
            ("arrival,memory\n0,64GB\n", 2, "64Gi"),
            ("arrival,memory\n0,64\n", 2, "give it a unit"),
            ("arrival,memory\n0,\"1,024Mi\"\n", 2, "decimals or thousands"),
            ("arrival\n01/02/2027\n02/02/2027\n", 3, "dayFirst"),
            ("arrival,gpus\n0,1\n,2\n", 3, "arrival is empty"),
            ("arrival\n46093.33\n46094.5\n", 2, "spreadsheet's day number"),
            ("arrival,gpus\n", 1, "no rows"),
        ] {
            let fault = read(text).unwrap_err();
            assert!(fault.line == line && fault.message.contains(cause), "{text}: {fault:?}");
        }
    }

    proptest! {
        #[test]
        fn no_cell_causes_a_panic(cell in "[-0-9:/., TZdhmé€]{0,12}") {
            for header in ["arrival;x", "x;arrival", "arrival;runtime", "arrival;cpu"] {
                let _ = read(&format!("{header}\n0;{cell}\n"));
            }
        }
    }
}
