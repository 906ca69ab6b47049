//! What workloads use, and the VerticalPodAutoscalers that size them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use windlass_api::manifest::Manifests;
use windlass_api::sizing::{amount, view};
use windlass_api::wire;
use windlass_api::workload::Workload;
use windlass_core::Time;
use windlass_core::object::Key;
use windlass_core::sizing::{Pair, PodView, Policy, Resource};

use super::{WorkloadId, Writer};
use crate::Error;
use crate::scenario::{Usage, Used};

const DEFAULT_STEP: Duration = Duration::from_secs(3600);

pub struct Profile {
    pub template: PodView,
    /// Which of the template's containers follows the load.
    pub container: usize,
    idle: Pair<i64>,
    full: Pair<i64>,
    load: Option<(Vec<f64>, Duration)>,
    pub autoscaler: Option<Autoscaler>,
}

#[derive(Clone)]
pub struct Autoscaler {
    pub created: Option<Time>,
    pub as_written: Policy,
    /// Without the resources on whose utilization replicas are scaled.
    pub pinned: Policy,
}

#[derive(Default)]
pub struct Profiles {
    pub by_workload: BTreeMap<WorkloadId, Arc<Profile>>,
    /// By their targets.
    autoscalers: BTreeMap<Key, Autoscaler>,
}

impl Profiles {
    pub fn new(manifests: &Manifests) -> Self {
        let mut vpas: Vec<_> = manifests.sizers.iter().collect();
        vpas.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let mut scalers = BTreeMap::<_, Vec<_>>::new();
        manifests.scalers.iter().for_each(|it| scalers.entry(it.target()).or_default().push(it));
        let autoscalers = vpas.into_iter().rev().filter_map(|vpa| {
            let as_written = vpa.policy.clone().ok()?;
            let mut pinned = as_written.clone();
            let target = vpa.target();
            vpa.yield_to(scalers.get(&target).into_iter().flatten().copied(), &mut pinned);
            Some((target, Autoscaler { created: vpa.created, as_written, pinned }))
        });
        Self { by_workload: BTreeMap::new(), autoscalers: autoscalers.collect() }
    }
}

impl Profile {
    /// `age` is the workload's, and `traffic` the load that its traffic puts on a replica.
    pub fn used(&self, container: usize, age: Duration, traffic: Option<f64>) -> Pair<i64> {
        if container != self.container {
            return self.template.containers[container].size.requests;
        }
        let given = self
            .load
            .as_ref()
            .map(|(samples, step)| samples[age.div_duration_f64(*step) as usize % samples.len()]);
        let load = given.or(traffic).unwrap_or(1.0).min(1.0);
        Pair::from_fn(|it| {
            (self.idle[it] as f64 * (1.0 - load) + self.full[it] as f64 * load) as i64
        })
    }
}

impl Writer<'_> {
    /// Copies of a workload share its profile, and each is sized as its original would be.
    pub(super) fn profile(
        &mut self,
        workload: &Workload,
        usage: Option<&Usage>,
    ) -> Result<Option<Arc<Profile>>, Error> {
        let key = workload.metadata.key();
        let autoscaler = self.script.profiles.autoscalers.get(&workload.as_target()).cloned();
        let Some(Usage { container, idle, full, load, step }) = usage else {
            let note =
                format!("{key} has a VerticalPodAutoscaler but no `usage`, so it keeps its size");
            self.script.notes.extend(autoscaler.map(|_| note));
            return Ok(None);
        };
        let mistake = |what: &str| self.mistake(format!("the usage of {key} {what}"));
        let pod = wire::Pod { spec: workload.template.spec.clone(), ..wire::Pod::default() };
        let template = view(&pod, |_| None)
            .ok_or_else(|| mistake("cannot be played for a pod with pod-level resources"))?;
        let is_meant = |name: &str| container.as_ref().is_none_or(|meant| meant == name);
        let container = (template.containers.iter().position(|it| is_meant(&it.name)))
            .ok_or_else(|| mistake("names a container that it does not have"))?;
        let step = step.map_or(DEFAULT_STEP, |step| step.0);
        let is_valid =
            |load: &Vec<f64>| !load.is_empty() && load.iter().all(|it| (0.0..=1.0).contains(it));
        if step.is_zero() || !load.iter().all(is_valid) {
            return Err(mistake("needs `load` from 0 to 1, with a `step` above 0"));
        } else if self.spec.duration.is_none() {
            return Err(mistake("needs the scenario's `duration`"));
        }
        let figures = |used: &Used| Pair {
            cpu: amount(Resource::Cpu, used.cpu),
            memory: amount(Resource::Memory, used.memory),
        };
        let (idle, full) = (figures(idle.as_ref().unwrap_or(full)), figures(full));
        let load = load.clone().map(|samples| (samples, step));
        Ok(Some(Arc::new(Profile { template, container, idle, full, load, autoscaler })))
    }
}
