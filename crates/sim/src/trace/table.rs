//! Finds the table in a CSV file: its separator, its header and its rows.

use csv::{ReaderBuilder, StringRecord};

use super::Fault;
use crate::scenario::Trace;
use crate::script::MOST_WORKLOADS;

/// Titles and notes above the header are skipped up to here.
const MOST_LINES_ABOVE_HEADER: usize = 50;

pub struct Column {
    pub name: &'static str,
    /// Other headings that mean the same.
    pub aliases: &'static [&'static str],
    pub required: bool,
}

pub struct Table<const N: usize> {
    pub separator: u8,
    pub rows: Vec<Row<N>>,
    /// Headings that match no column.
    pub ignored: Vec<String>,
}

pub struct Row<const N: usize> {
    pub line: usize,
    /// In the order of the columns asked for, and empty where the file has nothing.
    pub cells: [Box<str>; N],
}

pub fn read<const N: usize>(
    text: &str,
    columns: &[Column; N],
    trace: &Trace,
) -> Result<Table<N>, Fault> {
    let names = columns.each_ref().map(|column| column.name);
    if let Some(unknown) = trace.columns.keys().find(|key| !names.contains(&key.as_str())) {
        let known = names.join(", ");
        return Err(Fault::new(1, format!("`columns` names {unknown:?}; choose from {known}")));
    }
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let is_header = |record: &StringRecord| {
        let needed = |column: &&Column| column.required || trace.columns.contains_key(column.name);
        columns.iter().filter(needed).all(|column| !places(record, column, trace).is_empty())
    };
    let header_with = |separator| {
        let mut top = records(text, separator).take(MOST_LINES_ABOVE_HEADER);
        top.find(|(_, record)| is_header(record)).map(|(line, header)| (separator, line, header))
    };
    let Some((separator, header_line, header)) = b",;\t|".iter().copied().find_map(header_with)
    else {
        let needed = columns.iter().filter_map(|column| match trace.columns.get(column.name) {
            Some(own) => Some(own.as_str()),
            None => column.required.then_some(column.name),
        });
        let needed = needed.collect::<Vec<_>>().join(", ");
        let hint = "`columns` in the scenario can give other names";
        return Err(Fault::new(1, format!("found no header that has: {needed}; {hint}")));
    };

    let mut found = [None; N];
    for (column, found) in columns.iter().zip(&mut found) {
        *found = match places(&header, column, trace)[..] {
            [] => None,
            [place] => Some(place),
            _ => {
                return Err(Fault::new(
                    header_line,
                    format!("several columns could be {}", column.name),
                ));
            }
        };
    }
    let mut rows = Vec::new();
    for (line, record) in records(text, separator).filter(|(line, _)| *line > header_line) {
        if record.iter().all(str::is_empty) || record == header || record[0].starts_with('#') {
            continue;
        }
        if record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let message = format!("{} values under {} headings", record.len(), header.len());
            return Err(Fault::new(line, message));
        }
        if rows.len() == MOST_WORKLOADS {
            return Err(Fault::new(line, format!("a trace has at most {MOST_WORKLOADS} rows")));
        }
        let cells = found.map(|place| place.and_then(|at| record.get(at)).unwrap_or("").into());
        rows.push(Row { line, cells });
    }
    if rows.is_empty() {
        return Err(Fault::new(header_line, "there are no rows under the header"));
    }
    let unused =
        |(place, heading): &(usize, &str)| !heading.is_empty() && !found.contains(&Some(*place));
    let ignored = header.iter().enumerate().filter(unused).map(|(_, name)| name.into()).collect();
    Ok(Table { separator, rows, ignored })
}

/// Each with the line that it starts on.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    // Flexible records from valid UTF-8 in memory cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten().map(move |record| {
        // A record's position is before the blank lines that precede it.
        let (line, byte) = record.position().map_or((1, 0), |at| (at.line(), at.byte()));
        let blank = text.bytes().skip(byte as usize).take_while(|byte| *byte == b'\n').count();
        (line as usize + blank, record.iter().map(unquoted).collect())
    })
}

/// CSV takes quotes after a space, as in `"a", "b"`, for part of the value.
fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_circumfix('"', '"').unwrap_or(cell)
}

/// Where the header names the column. Its own name wins over an alias.
fn places(header: &StringRecord, column: &Column, trace: &Trace) -> Vec<usize> {
    let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let named = |names: &[&str]| -> Vec<usize> {
        let matches =
            |place: &usize| names.iter().any(|name| plain(name) == plain(&header[*place]));
        (0..header.len()).filter(matches).collect()
    };
    match (trace.columns.get(column.name), named(&[column.name])) {
        (Some(own), _) => named(&[own]),
        (None, exact) if exact.is_empty() => named(column.aliases),
        (None, exact) => exact,
    }
}
