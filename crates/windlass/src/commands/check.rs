use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use windlass_check::{Finding, Report, Rule};

use super::input;
use crate::{Global, output};

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.help(
    "Files or folders of manifests and component configuration, or - for standard input \
     [default: the live cluster]"
)))]
pub struct Args {
    #[command(flatten)]
    paths: input::Paths,
    /// Leave out the findings with these ids
    #[arg(long, value_name = "ID", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(Rule::IDS))]
    skip: Vec<String>,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let mut report = match &args.paths.into_vec()[..] {
        [] => check_cluster(global)?,
        paths => {
            let documents = input::documents(paths)?;
            // Silence about nothing must not pass for a clean result.
            anyhow::ensure!(!documents.is_empty(), "the input has no objects");
            windlass_check::check(&documents, global.namespace.as_deref())?
        }
    };
    report.findings.retain(|finding| !args.skip.iter().any(|id| id == finding.id.id()));
    output::print(global.output, &report, |out| describe(out, &report))?;
    Ok(ExitCode::from(u8::from(!report.findings.is_empty())))
}

fn check_cluster(global: &Global) -> anyhow::Result<Report> {
    let (documents, forbidden) =
        input::live(windlass_controller::read_documents(&global.connection()))?;
    let mut report = windlass_check::check(&documents, None)?;
    forbidden.into_iter().for_each(|what| report.skip(what, "reading them is forbidden"));
    report
        .findings
        .retain(|finding| global.namespace.as_ref().is_none_or(|it| *it == finding.namespace));
    report.findings.iter_mut().for_each(|finding| (finding.file, finding.line) = (None, None));
    Ok(report)
}

fn describe(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for Finding { file, line, object, id, consequence, fix, .. } in &report.findings {
        let place = file.as_ref().zip(*line).map(|(file, line)| format!("{file}:{line}: "));
        output::line(out, &format!("{}{object} [{}]", place.unwrap_or_default(), id.id()))?;
        output::line(out, &format!("  {}.", consequence.trim_end_matches('.')))?;
        output::line(out, &format!("  Fix: {fix}"))?;
        writeln!(out)?;
    }
    for unchecked in &report.not_checked {
        output::line(out, &format!("Not checked: {}: {}.", unchecked.what, unchecked.why))?;
    }
    match report.findings.len() {
        0 => writeln!(out, "No findings."),
        1 => writeln!(out, "1 finding."),
        count => writeln!(out, "{count} findings."),
    }
}
