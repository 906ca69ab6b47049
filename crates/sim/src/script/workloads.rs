//! Workloads and pods: their copies, arrivals and runtimes.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use windlass_api::workload::{self, Controller, Workload};
use windlass_api::{Quantity, keys};
use windlass_core::Time;
use windlass_core::object::{CPU, GroupKind, Key, MEMORY, Name, Pod, is_gpu};

use super::{Cue, Demand, MOST_WORKLOADS, Writer, numbered, random_stream, rules};
use crate::Error;
use crate::scenario::WorkloadRule;
use crate::trace::{self, JobRow, JobSize};
use crate::world::{Effort, MOST_PODS_AT_ONCE};

pub const MOST_PODS_OF_A_WORKLOAD: u32 = 200_000;
const MOST_PODS: u64 = 20_000_000;
/// What a trace's `gpus` are, if its Job asks for none.
const USUAL_GPU: &str = "nvidia.com/gpu";

pub struct GivenPod {
    pub created: Option<Time>,
    pub pod: Box<Pod>,
    pub max_duration: Option<Duration>,
}

/// A workload that is yet to appear. Copies share their original until then.
pub struct Planned {
    original: Arc<Workload>,
    instance: Instance,
    rank: Time,
    /// Its pods among the manifests.
    pub adopted: Vec<Pod>,
}

struct Instance {
    /// A copy's name, and its place among the copies.
    copy: Option<(Name, u32)>,
    time: Time,
    effort: Effort,
    size: JobSize,
}

impl Planned {
    pub fn effort(&self) -> Effort {
        self.instance.effort
    }

    /// As in `plan`, daemons count as the oldest, so that others do not take their room.
    pub fn date_of_pods(&self, now: Time) -> Time {
        match self.original.controller {
            Controller::DaemonSet => Time::default(),
            _ if now == self.instance.time => self.rank,
            _ => now,
        }
    }

    pub fn build(&self) -> Workload {
        let Some((name, index)) = &self.instance.copy else { return (*self.original).clone() };
        let mut workload = self.original.copy(name.clone());
        let labels = &mut workload.template.metadata.labels;
        if let Some(gang) = labels.get(keys::GANG) {
            labels.insert(keys::GANG, gang_of_copy(gang, *index));
        }
        let JobSize { pods, gpus, cpu, memory } = self.instance.size;
        if let (Controller::Job(job), Some(_)) = (&mut workload.controller, pods) {
            (job.spec.parallelism, job.spec.completions) = (pods, pods);
        }
        if let Some(container) = workload.template.spec.containers.first_mut() {
            let requests = &mut container.resources.requests;
            let gpu = requests.iter().map(|(name, _)| name).find(|name| is_gpu(name)).cloned();
            let gpus = (gpu.as_deref().unwrap_or(USUAL_GPU), gpus.map(Quantity::from_units));
            for (resource, amount) in [gpus, (CPU, cpu), (MEMORY, memory)] {
                if let Some(amount) = amount {
                    requests.insert(resource, amount);
                }
            }
        }
        workload
    }
}

/// Workloads that share a gang are copied side by side: the third copies form the third gang.
fn gang_of_copy(gang: &str, index: u32) -> Name {
    format!("{gang}-{index}").into()
}

impl Writer<'_> {
    pub(super) fn write_work(
        &mut self,
        workloads: Vec<Workload>,
        mut pods: Vec<GivenPod>,
        nodes: usize,
    ) -> Result<(), Error> {
        // Bound pods take their room first, and a gang must exist before its successes count.
        pods.sort_by_key(|given| (given.pod.phase.is_terminal(), given.pod.node.is_none()));
        let owners = workload::adopt(&workloads, pods.iter().map(|given| &*given.pod));
        let mut adopted = vec![Vec::new(); workloads.len()];
        let mut bare = Vec::new();
        for (given, owner) in pods.into_iter().zip(owners) {
            match owner {
                Some(owner) => adopted[owner].push(*given.pod),
                None => bare.push(given),
            }
        }
        let keys = workloads.iter().map(|workload| workload.metadata.key());
        let keys: Vec<_> = keys.chain(bare.iter().map(|given| given.pod.key.clone())).collect();
        self.check_names(
            "workload or Pod",
            self.spec.workloads.iter().map(|rule| &rule.name),
            &keys,
        )?;

        let mut taken = FxHashSet::default();
        for given in bare {
            self.write_pod(given, &mut taken)?;
        }
        for (workload, adopted) in workloads.into_iter().zip(adopted) {
            self.write_workload(Arc::new(workload), adopted, nodes)?;
        }
        self.note_idle_scalers();
        let mut taken = FxHashSet::default();
        for Planned { original, instance, .. } in &self.script.workloads {
            let name = instance.copy.as_ref().map_or(&original.metadata.name, |(name, _)| name);
            if !taken.insert((
                std::mem::discriminant(&original.controller),
                &original.metadata.namespace,
                name,
            )) {
                return Err(Error::SameName { kind: "workloads", name: name.to_string() });
            }
        }
        Ok(())
    }

    fn write_pod(&mut self, given: GivenPod, taken: &mut FxHashSet<Key>) -> Result<(), Error> {
        let GivenPod { created, pod: original, max_duration } = given;
        let key = &original.key;
        let rule = self.rule_for(key);
        if rule.trace.is_some() || rule.traffic.is_some() {
            return Err(self.mistake(format!("{key} is a Pod, so it can have no trace or traffic")));
        }
        if rule.usage.is_some() {
            return Err(self.mistake(format!("{key} is a Pod; only a workload can have usage")));
        }
        // Nothing deletes a bare pod that has finished.
        if taken.len() + rule.copies.unwrap_or(1) as usize > MOST_PODS_AT_ONCE {
            return Err(Error::TooLarge { what: "pods at once", most: MOST_PODS_AT_ONCE });
        }
        let declared_by = original.membership.as_ref().and_then(|member| member.gang.declared_by);
        self.check_copyable(key, &rule, declared_by.is_some_and(|kind| kind != GroupKind::Job))?;
        for instance in
            self.instances(key, created, max_duration, &rule, original.node.is_some())?
        {
            let mut pod = original.clone();
            if let Some((name, index)) = instance.copy {
                (pod.key.name, pod.uid) = (name, format!("{}-{index}", pod.uid).into());
                (pod.node, pod.phase) = Default::default();
                if let Some(claims) = &mut pod.shape.claims {
                    claims.extended = None;
                    let stamped =
                        claims.entries.iter_mut().filter(|entry| entry.template.is_some());
                    stamped.for_each(|entry| entry.claim = None);
                }
            }
            pod.created = self.rank(created, instance.time);
            if !taken.insert(pod.key.clone()) {
                return Err(Error::SameName { kind: "pods", name: pod.key.to_string() });
            }
            self.cue(instance.time, Cue::Pod { pod, effort: Box::new(instance.effort) })?;
        }
        Ok(())
    }

    fn write_workload(
        &mut self,
        original: Arc<Workload>,
        mut adopted: Vec<Pod>,
        nodes: usize,
    ) -> Result<(), Error> {
        let key = original.metadata.key();
        let rule = self.rule_for(&key);
        let (pods, can_scale) = match &original.controller {
            Controller::Job(job) => {
                (job.spec.completions().unwrap_or(0).max(original.wanted()), false)
            }
            Controller::DaemonSet => (nodes as u32, false),
            _ => (original.wanted(), true),
        };
        if rule.trace.is_some() && !matches!(original.controller, Controller::Job(_)) {
            return Err(self.mistake(format!("{key} is no Job, so it can have no trace of jobs")));
        }
        if rule.traffic.is_some() && !can_scale {
            return Err(self.mistake(format!("{key} has no replicas for traffic to set")));
        }
        let template = &original.template;
        let names_group = !template.spec.scheduling_group.pod_group_name.is_empty()
            || template.metadata.labels.get(keys::COSCHEDULING_GROUP).is_some();
        self.check_copyable(&key, &rule, names_group)?;
        let profile = self.profile(&original, rule.usage.as_ref())?;
        let service = if can_scale { self.service(&original, &rule)? } else { None };
        let unscaled = service.as_ref().filter(|it| it.scalers.is_empty());
        let replicas = unscaled.and_then(|it| it.demand.as_ref()).map(Demand::replicas);
        let created = original.metadata.created();
        for instance in
            self.instances(&key, created, original.max_duration(), &rule, !adopted.is_empty())?
        {
            let pods = instance.size.pods.unwrap_or(pods);
            self.pods_planned += u64::from(pods);
            if pods > MOST_PODS_OF_A_WORKLOAD {
                return Err(Error::TooLarge {
                    what: "pods of one workload",
                    most: MOST_PODS_OF_A_WORKLOAD as usize,
                });
            }
            if self.pods_planned > MOST_PODS {
                return Err(Error::TooLarge { what: "pods", most: MOST_PODS as usize });
            }
            let workload = self.script.workloads.len();
            self.script.profiles.by_workload.extend(profile.clone().map(|it| (workload, it)));
            self.cue(instance.time, Cue::Workload(workload))?;
            self.script.services.by_workload.extend(service.clone().map(|it| (workload, it)));
            for (offset, count) in replicas.iter().flatten() {
                self.cue(instance.time + *offset, Cue::Replicas { workload, count: *count })?;
            }
            let adopted = std::mem::take(&mut adopted);
            let rank = self.rank(created, instance.time);
            self.script.workloads.push(Planned {
                original: original.clone(),
                instance,
                rank,
                adopted,
            });
        }
        Ok(())
    }

    /// The engine serves older pods first. As in `plan`, undated ones follow the order of the input.
    fn rank(&mut self, created: Option<Time>, arrival: Time) -> Time {
        if arrival > self.script.start {
            return arrival;
        }
        self.undated += i64::from(created.is_none());
        created.map_or(Time(arrival.0 + self.undated), |created| created.min(arrival))
    }

    fn rule_for(&self, key: &Key) -> WorkloadRule {
        let matching = self.spec.workloads.iter().filter(|rule| rules::names(&rule.name, key));
        matching.fold(WorkloadRule::default(), WorkloadRule::overridden_by)
    }

    fn check_copyable(
        &self,
        key: &Key,
        rule: &WorkloadRule,
        names_group: bool,
    ) -> Result<(), Error> {
        let is_workload_copy = rule.copies.is_some() || rule.trace.is_some();
        let fault = match rule {
            WorkloadRule { copies: Some(_), trace: Some(_), .. } => {
                "can have `copies` or a `trace`, not both"
            }
            WorkloadRule { copies: None, every: Some(_), .. } => "needs `copies` for its `every`",
            _ if is_workload_copy && names_group => {
                "names a PodGroup, which its copies would share; declare the gang on a Job instead"
            }
            _ => return Ok(()),
        };
        Err(self.mistake(format!("{key} {fault}")))
    }

    /// An original that is already `placed` stays, and comes first.
    fn instances(
        &mut self,
        key: &Key,
        created: Option<Time>,
        max_duration: Option<Duration>,
        rule: &WorkloadRule,
        placed: bool,
    ) -> Result<Vec<Instance>, Error> {
        let Self { script, .. } = self;
        let created = created.unwrap_or(script.start).max(script.start);
        let first = rule.at.map_or(created, |at| script.start + at.0);
        let mut gaps = random_stream(script.seed, &format!("arrivals of {key}"));
        let mut runtimes = random_stream(script.seed, &format!("runtimes of {key}"));
        let mut instance = |copy, time, runtime: Option<Duration>, size| {
            let runtime = runtime
                .or_else(|| rule.runtime.map(|span| span.draw(&mut runtimes)))
                .or(max_duration);
            let checkpoint_every = rule.checkpoint_every.map(|span| span.0);
            Instance {
                copy,
                time,
                size,
                effort: Effort { runtime, checkpoint_every, done: Duration::ZERO },
            }
        };
        let mut instances = Vec::new();
        if placed || (rule.copies.is_none() && rule.trace.is_none()) {
            instances.push(instance(
                None,
                if placed { created } else { first },
                None,
                JobSize::default(),
            ));
        }
        let rows = rule
            .trace
            .as_ref()
            .map(|file| self.read_trace(file, trace::jobs))
            .transpose()?
            .unwrap_or_default();
        let count = rule.copies.unwrap_or(rows.len() as u32);
        if self.script.cues.len() + count as usize > MOST_WORKLOADS {
            return Err(Error::TooLarge { what: "workloads", most: MOST_WORKLOADS });
        }
        let mut used = FxHashSet::default();
        for (index, JobRow { arrival, name, runtime, size }) in (0..).zip(rows) {
            // Real logs repeat names.
            let name = match name {
                Some(name) if used.insert(name.clone()) => name.into(),
                name => numbered(name.as_deref().unwrap_or(&key.name), index, count),
            };
            instances.push(instance(Some((name, index)), first + arrival, runtime, size));
        }
        let mut time = first;
        for index in 0..rule.copies.unwrap_or(0) {
            instances.push(instance(
                Some((numbered(&key.name, index, count), index)),
                time,
                None,
                JobSize::default(),
            ));
            time = time + rule.every.map_or(Duration::ZERO, |every| every.draw(&mut gaps));
        }
        instances.retain(|instance| !self.is_over_at(instance.time));
        Ok(instances)
    }
}
