//! Kinds and versions that are not read, but were meant to be.

use super::{Document, Error};
use crate::crd::{self, scaler};
use crate::workload::Workload;
use crate::{KINDS, keys};

/// For a document that nothing reads. To skip it would give a result for another input.
pub(super) fn refuse(document: &Document, group: &str) -> Result<(), Error> {
    let Document { api_version, kind, .. } = document;
    // Other projects serve versions that we do not read, and their pods still run.
    let watched =
        KINDS.iter().filter(|it| it.group == keys::GROUP || !(it.optional && it.is_dispensable()));
    let watched = watched.map(|info| (info.group, info.versions[0], info.name));
    let workloads = Workload::KINDS.into_iter().filter_map(|(api_version, name)| {
        api_version.split_once('/').map(|(group, version)| (group, version, name))
    });
    let scalers = [
        (keys::GROUP, crd::VERSION, scaler::KIND),
        (scaler::hpa::GROUP, scaler::hpa::VERSIONS[0], scaler::hpa::KIND),
    ];
    let word = kind.trim_matches(|c: char| !c.is_alphanumeric());
    let is_built_in = !group.contains('.');
    let mut known = watched.chain(workloads).chain(scalers);
    match known
        .find(|(its, _, name)| name.eq_ignore_ascii_case(word) && (is_built_in || *its == group))
    {
        None => Ok(()),
        Some((group, version, name)) => {
            let slash = if group.is_empty() { "" } else { "/" };
            let meant = format!("{group}{slash}{version} {name}");
            Err(document.error(format!("cannot read {api_version} {kind}; use {meant}")))
        }
    }
}
