//! Containers use CPU and memory and are killed at their limit; sizers watch, and a webhook gives
//! new pods what they recommend.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use windlass_api::workload::{Slot, Workload};
use windlass_core::object::{Name, Phase, Pod};
use windlass_core::sizing::{
    Limits, OutOfMemory, Pair, PodState, PodView, Policy, Resource, Rules, Sample, Situation, Size,
    Sizer, Verdict,
};
use windlass_core::{Event, Outcome, Reference, Time};

use super::pods::PodId;
use super::{Timer, World};
use crate::script::{Profile, WorkloadId};
use crate::sizes::Account;
use crate::stock::Scheduler;

const INTERVAL: Duration = Duration::from_secs(60);

/// The workloads whose usage the scenario gives.
#[derive(Default)]
pub struct Sizing(BTreeMap<WorkloadId, Measured>);

struct Measured {
    profile: Arc<Profile>,
    appeared: Time,
    /// What a pod of the template requests in all.
    requests: Pair<i64>,
    sizer: Sizer,
    /// With the time from which it holds.
    policy: Option<(Time, Policy)>,
    verdict: Option<Verdict>,
    pods: BTreeMap<PodId, PodView>,
}

impl World<'_> {
    pub(super) fn measure_workload(&mut self, id: WorkloadId, workload: &Workload) {
        let Some(profile) = self.script.profiles.by_workload.get(&id).cloned() else { return };
        let rules =
            if self.scheduler == Scheduler::Windlass { Rules::Windlass } else { Rules::Stock };
        let policy = profile.autoscaler.as_ref().map(|it| {
            let policy = if rules == Rules::Stock { &it.as_written } else { &it.pinned };
            (it.created.unwrap_or_default(), policy.clone())
        });
        let pod = workload.stamp(Slot::default(), self.now, &self.script.translator).pod;
        if self.sizing.0.is_empty() {
            self.work.history.sizes = Some(Account::new(self.script.start));
            self.set_timer(INTERVAL, Timer::Measure);
        }
        let measured = Measured {
            profile,
            appeared: self.now,
            requests: requests(&pod),
            sizer: Sizer::new(rules, BTreeMap::new()),
            policy,
            verdict: None,
            pods: BTreeMap::new(),
        };
        self.sizing.0.insert(id, measured);
    }

    /// Before the engine hears of the pod.
    pub(super) fn size_new_pod(&mut self, id: PodId, pod: &mut Pod, workload: Option<WorkloadId>) {
        let Some(measured) = workload.and_then(|it| self.sizing.0.get_mut(&it)) else { return };
        let mut view = measured.profile.template.clone();
        view.pod = Reference { key: pod.key.clone(), uid: pod.uid.clone() };
        // A pod from the manifests may have been sized already, and we know only its total.
        let size = &mut view.containers[measured.profile.container].size;
        for it in Resource::ALL {
            let more = requests(pod)[it] - measured.requests[it];
            size.requests[it] = size.requests[it].saturating_add(more).max(0);
            if size.limits[it] > 0 {
                size.limits[it] = size.limits[it].max(size.requests[it]);
            }
        }
        let sizes =
            measured.policy.as_ref().zip(measured.verdict.as_ref()).and_then(|(it, verdict)| {
                let target = |container: &str, resource| verdict.target(container, resource);
                it.1.admit(&view, target, verdict.is_confident, &Limits::default())
            });
        let sizes = sizes.unwrap_or_else(|| view.sizes().copied().collect());
        set_sizes(pod, &mut view, sizes);
        measured.pods.insert(id, view);
    }

    /// The kubelet puts it into effect at once. `None` if the pod is gone.
    pub(super) fn resize_pod(
        &mut self,
        pod: &Reference,
        version: &Name,
        changes: &[(Name, Size)],
    ) -> Option<Outcome> {
        let id = self.pods.find(pod)?;
        if self.pods[id].pod.version != *version {
            return Some(Outcome::Stale);
        }
        let view = self.sizing.0.get_mut(&self.pods[id].controller?)?.pods.get_mut(&id)?;
        let sizes = view.containers.iter().map(|container| {
            let change = changes.iter().find(|(name, _)| *name == container.name);
            change.map_or(container.size, |(_, change)| container.size.with(*change))
        });
        let sizes = sizes.collect();
        set_sizes(&mut self.pods[id].pod, view, sizes);
        self.work.history.sizes.as_mut()?.resizes += 1;
        self.publish_pod(id);
        Some(Outcome::Done)
    }

    /// What a container of the pod, or all of them, use and request under the load `traffic`.
    pub(super) fn usage(
        &self,
        id: PodId,
        container: Option<&str>,
        resource: &str,
        traffic: Option<f64>,
    ) -> Option<(i64, i64)> {
        let measured = self.sizing.0.get(&self.pods[id].controller?)?;
        let (resource, age) = (Resource::named(resource)?, self.now.since(measured.appeared));
        let containers = measured.pods.get(&id)?.containers.iter().enumerate();
        let meant = containers.filter(|(_, it)| container.is_none_or(|name| *it.name == *name));
        let amounts = meant.map(|(index, it)| {
            let used = within(it.size.limits, measured.profile.used(index, age, traffic));
            (used[resource], it.size.requests[resource])
        });
        amounts.reduce(|sum, one| (sum.0.saturating_add(one.0), sum.1.saturating_add(one.1)))
    }

    pub(super) fn measure(&mut self) {
        self.set_timer(INTERVAL, Timer::Measure);
        let (now, mut all) = (self.now, std::mem::take(&mut self.sizing.0));
        for (id, measured) in &mut all {
            let traffic = self.traffic.at(*id, now).map(|flow| flow.load());
            let used = |index| measured.profile.used(index, now.since(measured.appeared), traffic);
            measured.pods.retain(|id, view| self.run_pod(*id, view, &used));
            let Some((_, policy)) = measured.policy.as_ref().filter(|it| it.0 <= now) else {
                continue;
            };
            let pods: Vec<_> = measured.pods.values().cloned().collect();
            let situation = Situation { policy, limits: &Limits::default(), pods: &pods };
            let verdict = measured.verdict.insert(measured.sizer.observe(now, situation));
            self.engine.handle(now, Event::Resize(std::mem::take(&mut verdict.resizing)));
        }
        if let Some(account) = &mut self.work.history.sizes {
            account.record(now, all.values().flat_map(|measured| measured.pods.values()));
        }
        self.sizing.0 = all;
    }

    /// Brings the view up to date, and returns whether the pod still exists. A container that needs
    /// more than its limit of memory is killed, and tries again a minute later.
    fn run_pod(
        &mut self,
        id: PodId,
        view: &mut PodView,
        used: &dyn Fn(usize) -> Pair<i64>,
    ) -> bool {
        let Some(pod) = self.pods.get(id).map(|it| &it.pod) else { return false };
        let now = self.now;
        view.version = pod.version.clone();
        view.started = pod.standing.started.unwrap_or(pod.created);
        view.state = match pod.phase {
            _ if pod.terminating => PodState::Terminating,
            Phase::Pending => PodState::Pending,
            Phase::Running => PodState::Ready,
            _ => PodState::Ended,
        };
        let is_running = view.state == PodState::Ready;
        for (index, container) in view.containers.iter_mut().enumerate() {
            let needed = used(index);
            let used = within(container.size.limits, needed);
            let is_killed = is_running && used.memory < needed.memory;
            container.sample = (is_running && !is_killed).then_some(Sample { at: now, used });
            if is_killed {
                let since = container.killed.map_or(view.started, |last| last.at);
                container.killed = Some(OutOfMemory { at: now, lived: now.since(since) });
                view.state = PodState::Unready;
            }
        }
        let is_crashing = view.state == PodState::Unready;
        if is_running && is_crashing != self.pods[id].is_crashing {
            self.pods[id].is_crashing = is_crashing;
            self.work.set_stalled(now, id, is_crashing);
            self.note_for_traffic(id);
        }
        true
    }
}

fn within(limits: Pair<i64>, needed: Pair<i64>) -> Pair<i64> {
    Pair::from_fn(|it| if limits[it] > 0 { needed[it].min(limits[it]) } else { needed[it] })
}

fn requests(pod: &Pod) -> Pair<i64> {
    Pair::from_fn(|resource| pod.shape.requests.get(resource.name()))
}

fn set_sizes(pod: &mut Pod, view: &mut PodView, sizes: Vec<Size>) {
    let mut total = requests(pod);
    for (container, size) in view.containers.iter_mut().zip(sizes) {
        let more = |it| size.requests[it] - container.size.requests[it];
        total = Pair::from_fn(|it| total[it].saturating_add(more(it)));
        (container.size, container.applied) = (size, size.requests);
    }
    let others = pod.shape.requests.iter().filter(|(name, _)| Resource::named(name).is_none());
    let sized = Resource::ALL.map(|resource| (Name::from(resource.name()), total[resource]));
    pod.shape.requests = others.map(|(name, amount)| (name.clone(), amount)).chain(sized).collect();
}
