//! The objects that `plan`, `explain` and `status` start from.

use std::path::PathBuf;

use windlass_api::crd::scaler::Scaler;
use windlass_api::{Translator, manifest};
use windlass_core::Time;
use windlass_core::object::Object;

use crate::Global;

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
        let connection = global.connection();
        let objects = super::block_on(windlass_controller::read_cluster(&connection, translator))??;
        return Ok((objects, Time(jiff::Timestamp::now().as_millisecond()), Vec::new()));
    }
    let namespace = global.namespace.clone();
    let options = manifest::Options { namespace, translator: translator.clone() };
    let mut manifests = manifest::read(paths, &options)?;
    super::plan::note_assumptions(&mut manifests, &[]);
    let scalers = std::mem::take(&mut manifests.scalers);
    let (objects, now) = windlass_sim::plan::starting_state(manifests, translator)?;
    Ok((objects, now, scalers))
}
