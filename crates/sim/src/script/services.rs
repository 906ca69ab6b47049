//! Workloads that have traffic or a scaler.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use windlass_api::crd::scaler::Scaler;
use windlass_api::workload::Workload;
use windlass_core::object::{CPU, Key, Selector};
use windlass_core::replicas::MetricKind;

use super::traffic::Demand;
use super::{WorkloadId, Writer};
use crate::Error;
use crate::scenario::{Signal, WorkloadRule};

/// Copies of a workload share it, and each is scaled as its original would be.
pub struct Service {
    pub demand: Option<Demand>,
    pub load_time: Duration,
    pub signals: BTreeMap<String, Signal>,
    pub selector: Selector,
    /// WorkloadScalers first, then HPAs.
    pub scalers: Vec<Scaler>,
}

#[derive(Default)]
pub struct Services {
    pub by_workload: BTreeMap<WorkloadId, Arc<Service>>,
    /// Those that no workload has claimed yet, by their targets.
    scalers: BTreeMap<Key, Vec<Scaler>>,
}

impl Services {
    pub fn new(mut scalers: Vec<Scaler>) -> Self {
        let mut services = Self::default();
        scalers.sort_by_key(|scaler| (scaler.is_hpa, scaler.created));
        for scaler in scalers {
            services.scalers.entry(scaler.target()).or_default().push(scaler);
        }
        services
    }
}

impl Writer<'_> {
    /// For a workload that has replicas.
    pub(super) fn service(
        &mut self,
        workload: &Workload,
        rule: &WorkloadRule,
    ) -> Result<Option<Arc<Service>>, Error> {
        let key = workload.metadata.key();
        let scalers = self.script.services.scalers.remove(&workload.as_target());
        if scalers.is_none() && rule.traffic.is_none() {
            return Ok(None);
        }
        let demand = rule.traffic.as_ref().map(|it| self.demand(&key, it)).transpose()?;
        let traffic = rule.traffic.clone().unwrap_or_default();
        let service = Service {
            demand,
            load_time: traffic.load_time.map_or(Duration::ZERO, |span| span.0),
            signals: traffic.metrics,
            selector: workload.selector.clone(),
            scalers: scalers.unwrap_or_default(),
        };
        self.check_metrics(&key, &service, rule.usage.is_some())?;
        Ok(Some(Arc::new(service)))
    }

    fn check_metrics(
        &mut self,
        key: &Key,
        service: &Service,
        has_usage: bool,
    ) -> Result<(), Error> {
        let metrics = service.scalers.iter().flat_map(|scaler| &scaler.spec.metrics);
        let is_used = |name: &&String| metrics.clone().any(|metric| *metric.name == ***name);
        if let Some(name) = service.signals.keys().find(|name| !is_used(name)) {
            return Err(self.mistake(format!("no scaler of {key} has a metric named {name:?}")));
        }
        let notes = &mut self.script.notes;
        if service.demand.is_none() && !has_usage {
            notes.push(format!("{key} has a scaler but no `traffic`, so only its bounds apply"));
            return Ok(());
        }
        let earlier = notes.len();
        for metric in metrics {
            let name = &metric.name;
            let note = match metric.kind {
                MetricKind::Resource | MetricKind::ContainerResource => (!has_usage && **name != *CPU)
                    .then(|| format!("{key} has no `usage`, so its metric {name:?} fails")),
                _ => (!service.signals.contains_key(&**name)).then(|| {
                    format!("the metric {name:?} of {key} is not in `traffic.metrics`, so it measures demand")
                }),
            };
            notes.extend(note.filter(|note| !notes[earlier..].contains(note)));
        }
        Ok(())
    }

    pub(super) fn note_idle_scalers(&mut self) {
        for scaler in std::mem::take(&mut self.script.services.scalers).into_values().flatten() {
            let Scaler { key, target, .. } = scaler;
            self.script.notes.push(format!(
                "the scaler {key} does nothing: the input has no {} {} with replicas",
                target.kind.escape_debug(),
                target.name
            ));
        }
    }
}
