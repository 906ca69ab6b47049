//! Results go to standard output, everything else to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::iter::{once, repeat};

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
        Format::Json => serde_json::to_writer_pretty(&mut out, result)
            .map_err(Into::into)
            .and_then(|()| writeln!(out)),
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
    header: [impl AsRef<str>; N],
    rows: impl IntoIterator<Item = [impl AsRef<str>; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return Ok(());
    }
    let header = header.each_ref().map(AsRef::as_ref);
    let lines = || once(header).chain(rows.iter().map(|row| row.each_ref().map(AsRef::as_ref)));
    let width = |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in lines() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            line.extend(harmless(cell).chain(repeat(' ')).take(width + 3));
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

/// Writes to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn note(text: &str) {
    let _ = line(&mut io::stderr(), text);
}

pub fn warn(text: impl Display) {
    text.to_string().lines().for_each(|line| note(&format!("warning: {line}")));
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
