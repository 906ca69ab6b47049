//! `windlass plan` on what `kubectl get nodes,pods -A` prints for a large cluster.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;

use super::everyday::{PENDING_EVERY, Stencils};
use super::{Args, print_heading, usage};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

pub fn run(format: Format, args: &Args) -> Result<()> {
    let (nodes, pods) = (args.nodes.unwrap_or(5_000), args.pods.unwrap_or(150_000));
    ensure!(nodes > 0, "a dump needs a node");
    let scratch = tempfile::tempdir()?;
    let folder = args.data.as_deref().unwrap_or(scratch.path());
    let name = match format {
        Format::Json => "json",
        Format::Yaml => "yaml",
    };
    let dump = folder.join(format!("dump-{nodes}-{pods}.{name}"));
    if !dump.exists() {
        eprintln!("writing {}", dump.display());
        fs::create_dir_all(folder)?;
        write_dump(&dump, format, nodes, pods)?;
    }

    let usage::Measured { printed: plan, seconds, cpu, peak_mib: peak } =
        usage::measure([Path::new("plan"), &dump])?;
    let placed = plan["placements"].as_array().context("no placements in the plan")?.len();
    let unbound = pods.div_ceil(PENDING_EVERY);
    print_heading(
        &format!("plan: {nodes} nodes, {pods} pods"),
        &["Format", "Dump MiB", "Placed", "Seconds", "CPU seconds", "Peak MiB"],
    );
    let (size, cpu) = (fs::metadata(&dump)?.len() >> 20, cpu.as_secs_f64());
    println!("| {name} | {size} | {placed} of {unbound} | {seconds:.1} | {cpu:.1} | {peak} |");
    Ok(())
}

fn write_dump(path: &Path, format: Format, nodes: usize, pods: usize) -> Result<()> {
    let (head, separator, tail) = match format {
        Format::Json => (
            "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n",
            ",\n",
            "\n    ],\n    \"kind\": \"List\"\n}\n",
        ),
        Format::Yaml => ("apiVersion: v1\nitems:\n", "\n", "\nkind: List\n"),
    };
    let stencils = Stencils::new(|object| render(object, format))?;
    let of_nodes = (0..nodes).map(|index| stencils.node(index));
    let of_pods = (0..pods).map(|index| stencils.pod(index));
    let mut out = BufWriter::new(File::create(path)?);
    for (position, item) in of_nodes.chain(of_pods).enumerate() {
        write!(out, "{}{item}", if position == 0 { head } else { separator })?;
    }
    out.write_all(tail.as_bytes())?;
    Ok(out.flush()?)
}

/// As an item of a list, indented as kubectl does it.
fn render(object: &Value, format: Format) -> Result<String> {
    Ok(match format {
        Format::Json => {
            let indented = PrettyFormatter::with_indent(b"    ");
            let mut writer = serde_json::Serializer::with_formatter(Vec::new(), indented);
            object.serialize(&mut writer)?;
            let text = String::from_utf8(writer.into_inner())?;
            format!("        {}", text.replace('\n', "\n        "))
        }
        Format::Yaml => serde_saphyr::to_string(&[object])?.trim_end().to_owned(),
    })
}
