//! Pods as a sizer sees them.

use windlass_core::Reference;
use windlass_core::sizing::{
    ContainerView, OutOfMemory, Pair, PodState, PodView, Progress, Sample, Size,
};

use super::figures;
use crate::time_of;
use crate::translate::deployment_of;
use crate::wire::{Condition, Container, ContainerStatus, Meta, Pod};

const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

/// The pod's controller and, where its name tells, that one's: each as `Kind/name`.
pub fn workloads_of(pod: &Meta) -> impl Iterator<Item = String> {
    let owner = pod.controller();
    let above = owner.and_then(|owner| {
        let (stem, suffix) = owner.name.rsplit_once('-')?;
        // A CronJob's Jobs end in their scheduled minute since the epoch.
        let is_minute = suffix.len() == 8 && suffix.bytes().all(|it| it.is_ascii_digit());
        match &*owner.kind {
            "Job" if is_minute => Some(("CronJob", stem)),
            "ReplicaSet" if pod.labels.text(ROLLOUT_HASH) == Some(suffix) => {
                Some(("Rollout", stem))
            }
            _ => Some(("Deployment", deployment_of(pod)?)),
        }
    });
    let all = above.into_iter().chain(owner.map(|owner| (&*owner.kind, &*owner.name)));
    all.map(|(kind, name)| format!("{kind}/{name}"))
}

/// `None` for a pod with resources of its own, whose containers we do not size.
pub fn view(pod: &Pod, sample: impl Fn(&str) -> Option<Sample>) -> Option<PodView> {
    let Pod { metadata, spec, status } = pod;
    if !spec.resources.requests.is_empty() || !spec.resources.limits.is_empty() {
        return None;
    }
    let condition = |r#type| Condition::find(&status.conditions, r#type).filter(|it| it.holds());
    let container = |container: &Container| {
        let status = status.container_statuses.iter().find(|it| it.name == container.name);
        let applied = status.map(|it| &it.resources.requests).filter(|it| !it.is_empty());
        ContainerView {
            name: container.name.as_str().into(),
            size: size(container),
            applied: figures(applied.unwrap_or(&container.resources.requests)),
            restarts: Pair::from_fn(|resource| {
                let mut rules = container.resize_policy.iter();
                rules.any(|it| {
                    (&*it.resource_name, &*it.restart_policy)
                        == (resource.name(), "RestartContainer")
                })
            }),
            sample: sample(&container.name),
            killed: status.and_then(killed),
        }
    };
    Some(PodView {
        pod: Reference { key: metadata.key(), uid: metadata.uid.clone() },
        version: metadata.resource_version.clone(),
        started: status.start_time.map(time_of).or(metadata.created()).unwrap_or_default(),
        state: match &*status.phase {
            _ if metadata.deletion_timestamp.is_some() => PodState::Terminating,
            "" | "Pending" => PodState::Pending,
            "Succeeded" | "Failed" => PodState::Ended,
            _ if condition("Ready").is_some() => PodState::Ready,
            _ => PodState::Unready,
        },
        progress: match condition("PodResizePending") {
            Some(pending) if pending.reason == "Infeasible" => Progress::Infeasible,
            None if condition("PodResizeInProgress").is_some() => Progress::Underway,
            _ => Progress::Other,
        },
        containers: spec.containers.iter().map(container).collect(),
        init_containers: spec.init_containers.iter().map(size).collect(),
    })
}

fn size(Container { resources, .. }: &Container) -> Size {
    Size { requests: figures(&resources.requests), limits: figures(&resources.limits) }
}

fn killed(status: &ContainerStatus) -> Option<OutOfMemory> {
    let runs = [&status.state.terminated, &status.last_state.terminated];
    let run = runs.into_iter().find(|run| &*run.reason == "OOMKilled")?;
    let at = time_of(run.finished_at?);
    Some(OutOfMemory { at, lived: at.since(run.started_at.map_or_default(time_of)) })
}
