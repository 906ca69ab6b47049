//! The WorkloadScalers of `status`.

use serde::Serialize;
use windlass_api::crd::VERSION;
use windlass_api::crd::scaler::{
    ACTIVE, KIND, LIMITED, ObjectReference, PLURAL, Scaler, ScalerStatus, WorkloadScaler,
};
use windlass_api::import::Source;
use windlass_api::keys::GROUP;
use windlass_core::object::Key;

use super::status::NONE;
use crate::{Global, output};

pub const HEADER: [&str; 8] =
    ["SCALER", "TARGET", "MIN", "MAX", "CURRENT", "DESIRED", "STATE", "MESSAGE"];

static SCALERS: Source = Source { group: GROUP, versions: &[VERSION], name: KIND, plural: PLURAL };

#[derive(Serialize)]
pub struct Row {
    name: String,
    target: String,
    minimum: u32,
    maximum: u32,
    current: Option<u32>,
    desired: Option<u32>,
    /// Why it cannot scale, or else what limits it. `None` until `run` has served it.
    state: Option<String>,
    message: String,
}

/// Whoever may not list them still gets the other sections.
pub fn of_cluster(global: &Global) -> anyhow::Result<Vec<Row>> {
    let connection = global.connection();
    let read = super::block_on(windlass_controller::read_sources(&connection, &[&SCALERS]))?;
    let documents = read.inspect_err(|it| output::warn(it));
    let mut rows = Vec::new();
    for document in documents.unwrap_or_default() {
        match document.decode::<WorkloadScaler>() {
            Ok(it)
                if global
                    .namespace
                    .as_deref()
                    .is_some_and(|only| only != &*it.metadata.namespace) => {}
            Ok(WorkloadScaler { metadata, spec, status, .. }) => {
                let bounds = [spec.min_replicas.unwrap_or(1), spec.max_replicas];
                rows.push(Row::new(&metadata.key(), &spec.scale_target_ref, bounds, &status));
            }
            Err(error) => output::warn(format_args!("a {KIND} is left out: {}", error.cause)),
        }
    }
    Ok(rows)
}

pub fn of_manifests(scalers: &[Scaler]) -> Vec<Row> {
    let row = |it: &Scaler| {
        Row::new(&it.key, &it.target, [it.spec.min_replicas, it.spec.max_replicas], &it.status)
    };
    scalers.iter().filter(|it| !it.is_hpa).map(row).collect()
}

impl Row {
    fn new(
        key: &Key,
        target: &ObjectReference,
        [minimum, maximum]: [u32; 2],
        status: &ScalerStatus,
    ) -> Self {
        let limit = status.condition(LIMITED).filter(|it| it.holds());
        let condition = status.problem().or(limit).or(status.condition(ACTIVE));
        Self {
            name: key.to_string(),
            target: format!("{}/{}", target.kind, target.name),
            minimum,
            maximum,
            current: status.current_replicas,
            desired: status.desired_replicas,
            state: condition.map(|it| it.reason.clone()),
            message: condition.map_or_default(|it| it.message.clone()),
        }
    }

    pub fn cells(&self) -> [String; 8] {
        let [minimum, maximum, current, desired] =
            [Some(self.minimum), Some(self.maximum), self.current, self.desired]
                .map(|count| count.map_or(NONE.into(), |it| it.to_string()));
        let state = self.state.clone().unwrap_or(NONE.into());
        [
            self.name.clone(),
            self.target.clone(),
            minimum,
            maximum,
            current,
            desired,
            state,
            self.message.clone(),
        ]
    }
}
