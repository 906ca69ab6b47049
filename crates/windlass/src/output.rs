//! Results go to standard output, everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

/// Prints a command's result. A reader that stops early, as `head` does, is no error.
pub fn print<T: Serialize>(
    format: Format,
    result: &T,
    as_table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match format {
        Format::Table => as_table(&mut out),
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(result)?),
        Format::Yaml => write!(out, "{}", serde_saphyr::to_string(result)?),
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// Writes rows in aligned columns, or nothing if there are none.
pub fn table<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: &[[&str; N]],
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let lines = || std::iter::once(&header).chain(rows);
    let widths: [usize; N] =
        std::array::from_fn(|column| lines().map(|row| row[column].len()).max().unwrap_or(0));
    for row in lines() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.extend(harmless(cell));
            line.extend(std::iter::repeat_n(' ', width + 3 - cell.chars().count()));
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)
}

pub fn line(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", harmless(text).collect::<String>())
}

/// Names come from manifests, and must not steer the terminal.
fn harmless(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c })
}

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints objects for `kubectl apply`: as YAML documents or, in JSON, as a List.
pub fn manifests<T: Serialize>(format: Format, items: &[T]) -> anyhow::Result<()> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a, T> {
        api_version: &'a str,
        kind: &'a str,
        items: &'a [T],
    }
    let format = if format == Format::Json { format } else { Format::Table };
    print(format, &List { api_version: "v1", kind: "List", items }, |out| {
        items.iter().enumerate().try_for_each(|(index, item)| {
            let document = serde_saphyr::to_string(item).map_err(io::Error::other)?;
            write!(out, "{}{document}", if index == 0 { "" } else { "---\n" })
        })
    })
}
