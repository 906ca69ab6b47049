//! Where the commands that write nothing get their objects: manifests, or else the live cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use windlass_api::crd::scaler::Scaler;
use windlass_api::manifest::{self, Document, Manifests, Options};
use windlass_api::{IgnoredKey, Translator, ignored_keys, time_of};
use windlass_controller::Error;
use windlass_core::Time;
use windlass_core::object::Object;

use crate::{Global, output};

#[derive(clap::Args)]
#[group(id = "input")]
pub struct Paths {
    /// Files or folders of manifests, or - for standard input [default: the live cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// One more PATH, as kubectl takes it
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
}

impl Paths {
    pub fn into_vec(self) -> Vec<PathBuf> {
        [self.paths, self.filename].concat()
    }

    /// Takes the first word out, if it turns out to be something other than a path.
    pub fn take_first<T>(&mut self, parse: impl FnOnce(&Path) -> Option<T>) -> Option<T> {
        parse(self.paths.first()?).inspect(|_| drop(self.paths.remove(0)))
    }
}

/// The options of the commands that describe a cluster as `run` sees it.
#[derive(clap::Args)]
#[group(id = "view")]
pub struct View {
    /// The spec.schedulerName of our pods; may be repeated [default: windlass on a live cluster,
    /// every pod in manifests]
    #[arg(long, value_name = "NAME")]
    scheduler_name: Vec<String>,
    #[command(flatten)]
    peers: super::peers::Args,
}

impl View {
    pub fn read(
        mut self,
        paths: &[PathBuf],
        global: &Global,
    ) -> anyhow::Result<(Vec<Object>, Time, Vec<Scaler>)> {
        if paths.is_empty() && self.scheduler_name.is_empty() {
            self.scheduler_name.push(super::run::DEFAULT_NAME.into());
        }
        read(paths, &Translator::new(&self.scheduler_name).with_peers(self.peers.into()), global)
    }
}

/// Without paths, the live cluster, whose scalers are left out.
pub fn read(
    paths: &[PathBuf],
    translator: &Translator,
    global: &Global,
) -> anyhow::Result<(Vec<Object>, Time, Vec<Scaler>)> {
    if paths.is_empty() {
        let objects = live(windlass_controller::read_cluster(&global.connection(), translator))?;
        return Ok((objects, time_of(jiff::Timestamp::now()), Vec::new()));
    }
    let options = Options { namespace: global.namespace.clone(), translator: translator.clone() };
    let mut manifests = manifests(paths, &options, &[])?;
    let scalers = std::mem::take(&mut manifests.scalers);
    let (objects, now) = windlass_sim::plan::starting_state(manifests, translator)?;
    Ok((objects, now, scalers))
}

/// Reads the cluster, for a command that would also take manifests.
pub fn live<T>(read: impl Future<Output = Result<T, Error>>) -> anyhow::Result<T> {
    super::block_on(read)?.map_err(|error| match error {
        Error::Configuration { .. } | Error::Unreachable { .. } => {
            anyhow!("{error}; without a cluster, give the paths of manifests")
        }
        other => other.into(),
    })
}

pub fn documents(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let (documents, warnings) = manifest::read_documents(paths).map_err(with_advice)?;
    warnings.iter().for_each(output::warn);
    Ok(documents)
}

/// Tells the user what was left out, and what was assumed.
pub fn manifests(
    paths: &[PathBuf],
    options: &Options,
    own_kinds_used: &[&str],
) -> anyhow::Result<Manifests> {
    let mut manifests = manifest::read(paths, options).map_err(with_advice)?;
    for document in manifests.own.iter().filter(|it| !own_kinds_used.contains(&&*it.kind)) {
        *manifests.skipped.entry(format!("{}.windlass.dev", document.kind)).or_default() += 1;
    }
    note_skipped(&manifests.skipped);
    manifests.warnings.iter().for_each(output::warn);
    for workload in &manifests.workloads {
        for IgnoredKey { key, fix } in ignored_keys(&workload.template.metadata, Some(workload)) {
            let (kind, name) = (workload.kind(), workload.metadata.key());
            output::warn(format_args!("{key} has no effect on {kind} {name}. {fix}"));
        }
    }
    let gives_nodes = |object: &Object| matches!(object, Object::Node(_) | Object::NodeGroup(_));
    if !manifests.objects.iter().any(|dated| gives_nodes(&dated.object)) {
        output::warn("the input has no Nodes; add the output of `kubectl get nodes -o yaml`");
    }
    Ok(manifests)
}

pub fn note_skipped(skipped: &BTreeMap<String, usize>) {
    if !skipped.is_empty() {
        let counts: Vec<_> = skipped.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
        output::note(&format!("Skipped {}.", counts.join(", ")));
    }
}

pub fn looks_like_a_manifest(word: &Path) -> bool {
    word.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
}

/// For the files that people give in the place of manifests.
fn with_advice(error: manifest::Error) -> anyhow::Error {
    let advice = match Path::new(&error.file).file_name().and_then(|name| name.to_str()) {
        Some("Chart.yaml" | "values.yaml") => {
            "render a chart first: helm template CHART | windlass COMMAND -"
        }
        Some(name) if name.ends_with(".csv") => {
            "a trace is named in a Scenario, as `trace: {file: jobs.csv}`"
        }
        _ => return error.into(),
    };
    anyhow!("{error}; {advice}")
}
