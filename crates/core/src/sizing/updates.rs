//! Which pods should change, and by what means.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::recent::cpu_band;
use super::{
    Band, ContainerView, HOUR, MINUTE, Pair, PodState, PodView, Progress, Recommendation, Resource,
    Rules, Situation, Size,
};
use crate::object::Name;
use crate::{Reference, Time};

/// A pod this old is changed for a drift of this share, even within its bounds.
const LONG_LIVED: Duration = HOUR.saturating_mul(12);
const SIGNIFICANT: f64 = 0.1;
/// A new pod keeps the steady size until it has shown what it uses.
const WARM_UP: Duration = MINUTE.saturating_mul(10);
/// How long a resize in place may wait for room, before the pod is replaced instead.
const PATIENCE: Duration = MINUTE.saturating_mul(5);

/// What one workload's pods should become, the most pressing first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resizing {
    pub wishes: Vec<Wish>,
    /// How many of them may be evicted now.
    pub evictions: usize,
}

/// It holds only for this version of the pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    pub pod: Reference,
    pub version: Name,
    /// Tried first.
    pub in_place: Option<InPlace>,
    /// The pod may be evicted, and its successor will request this much more.
    pub replacement: Option<Pair<i64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InPlace {
    /// The figures that change.
    pub containers: Vec<(Name, Size)>,
    /// What the node must have free. Room that shrinking frees does not count until it has.
    pub growth: Pair<i64>,
}

/// Why the engine left a pod as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Obstacle {
    NodeFull,
    QueueLimit,
    GangMember,
    NotEvictable,
    Budget,
    NoRoomElsewhere,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NodeFull => "its node has no room for the new size",
            Self::QueueLimit => "the new size would break its queue's limit",
            Self::GangMember => "that needs an eviction, and it is a member of a gang",
            Self::NotEvictable => {
                "that needs an eviction, and it is protected or not a replica of a service"
            }
            Self::Budget => "that needs an eviction, which a disruption budget does not allow now",
            Self::NoRoomElsewhere => "no node has room for a replacement of the new size",
        })
    }
}

pub struct Estimate {
    pub steady: Recommendation,
    pub floor: Pair<i64>,
    /// The usual use of CPU, and the band for memory.
    pub close: Option<(f64, Band)>,
    pub is_confident: bool,
}

/// What is kept from one plan to the next.
#[derive(Default)]
pub struct Watch {
    /// Since when a replacement would have helped each pod, by UID.
    overdue: BTreeMap<Name, Time>,
    /// The most live pods of late, and when there last were so many.
    most_pods: (usize, Time),
}

pub struct Updater<'a> {
    pub rules: Rules,
    pub now: Time,
    pub situation: Situation<'a>,
    pub estimates: &'a BTreeMap<&'a str, Estimate>,
    pub is_confident: bool,
}

impl Updater<'_> {
    pub fn plan(&self, Watch { overdue, most_pods }: &mut Watch) -> Resizing {
        let Situation { policy, limits, pods } = self.situation;
        let before = std::mem::take(overdue);
        let mut wishes = Vec::new();
        for pod in pods.iter().filter(|it| matches!(it.state, PodState::Ready | PodState::Unready))
        {
            let steady = self.steady_sizes(pod).filter(|sizes| self.is_due(pod, sizes));
            let close = self.close_sizes(pod).filter(|_| policy.mode.resizes_in_place());
            let wanted = close.as_ref().or(steady.as_ref());
            let in_place = wanted
                .filter(|_| policy.mode.resizes_in_place())
                .and_then(|sizes| self.in_place(pod, sizes));
            // Being sized closely is our doing, and no reason to evict. Falling well short is.
            let falls_short = |sizes: &Vec<Size>| {
                changes(pod, sizes)
                    .any(|(_, from, to)| to as f64 > from as f64 * (1.0 + SIGNIFICANT))
            };
            let replacement = steady.as_ref().filter(|sizes| {
                policy.mode.evicts()
                    && close.as_ref().is_none_or(|close| falls_short(close) && falls_short(sizes))
                    && self.meets_requirements(pod, sizes)
                    && limits.has_quota_for(pod, sizes)
            });
            let replacement = replacement.filter(|_| {
                let since = before.get(&pod.pod.uid).copied().unwrap_or(self.now);
                overdue.insert(pod.pod.uid.clone(), since);
                let is_resizing = pod.containers.iter().any(|it| it.applied != it.size.requests);
                let patience = match pod.progress {
                    Progress::Underway => HOUR,
                    Progress::Other if in_place.is_some() || is_resizing => PATIENCE,
                    _ => Duration::ZERO,
                };
                self.now >= since + patience
            });
            let Some(sizes) = replacement.or(wanted.filter(|_| in_place.is_some())) else {
                continue;
            };
            let grows = changes(pod, sizes).any(|(_, from, to)| to > from);
            let rank = Reverse((grows, (drift(pod, sizes) * 1000.0) as i64));
            let replacement = replacement
                .map(|sizes| total(pod, sizes, |old, new, it| new.requests[it] - old.charged(it)));
            let (pod, version) = (pod.pod.clone(), pod.version.clone());
            wishes.push((rank, Wish { pod, version, in_place, replacement }));
        }
        wishes.sort_by_key(|(rank, _)| *rank);
        let wishes = wishes.into_iter().map(|(_, wish)| wish).collect();
        Resizing { wishes, evictions: self.evictions(most_pods) }
    }

    /// A share of the pods may be out of service. One that keeps running out of memory does not
    /// count, or it would hold up its own cure. One that has gone does for an hour, since its
    /// controller may be failing to replace it.
    fn evictions(&self, most_pods: &mut (usize, Time)) -> usize {
        let Situation { policy, pods, .. } = self.situation;
        let live = pods
            .iter()
            .filter(|pod| !matches!(pod.state, PodState::Terminating | PodState::Ended))
            .count();
        if live >= most_pods.0 || self.now >= most_pods.1 + HOUR {
            *most_pods = (live, self.now);
        }
        let is_out = |pod: &&PodView| match pod.state {
            PodState::Ready | PodState::Ended => false,
            PodState::Unready => pod.containers.iter().all(|it| it.killed.is_none()),
            PodState::Pending | PodState::Terminating => true,
        };
        let share = live / if self.rules == Rules::Stock { 2 } else { 10 };
        let allowed = if live < policy.min_replicas as usize { 0 } else { share.max(1) };
        allowed.saturating_sub(pods.iter().filter(is_out).count() + most_pods.0 - live)
    }

    fn steady_band(&self, container: &str, resource: Resource) -> Option<Band> {
        self.estimates.get(container)?.steady.bands[resource]
    }

    /// Without a current sample of each container, nothing is taken away.
    fn may_shrink(&self, pod: &PodView) -> bool {
        let is_sampled = |it: &ContainerView| it.fresh_sample(self.now).is_some();
        self.rules == Rules::Stock || self.is_confident && pod.containers.iter().all(is_sampled)
    }

    fn steady_sizes(&self, pod: &PodView) -> Option<Vec<Size>> {
        let target = |name: &str, resource| Some(self.steady_band(name, resource)?.target);
        let Situation { policy, limits, .. } = self.situation;
        policy.admit(pod, target, self.may_shrink(pod), limits)
    }

    /// The stock updater's three reasons. A bound counts only if the change would move towards it.
    fn is_due(&self, pod: &PodView, sizes: &[Size]) -> bool {
        let is_outside = pod.containers.iter().zip(sizes).any(|(old, new)| {
            Resource::ALL.into_iter().any(|resource| {
                let (from, to) = (old.applied[resource], new.requests[resource]);
                self.steady_band(&old.name, resource).is_some_and(|band| {
                    (from < band.lower && to > from) || (from > band.upper && to < from)
                })
            })
        });
        let has_drifted = self.is_confident
            && self.now >= pod.started + LONG_LIVED
            && drift(pod, sizes) >= SIGNIFICANT;
        let was_killed_quickly = pod.containers.iter().zip(sizes).any(|(old, new)| {
            old.killed.is_some_and(|kill| kill.lived < self.situation.policy.quick_kill)
                && new.requests.memory > old.applied.memory
        });
        is_outside || has_drifted || was_killed_quickly
    }

    /// `None` for a pod that cannot follow its use: a Guaranteed pod's limits would have to.
    fn close_sizes(&self, pod: &PodView) -> Option<Vec<Size>> {
        let Situation { policy, limits, .. } = self.situation;
        if quality(pod, pod.sizes()) != Quality::Burstable {
            return None;
        }
        let may_shrink = self.may_shrink(pod) && self.now >= pod.started + WARM_UP;
        let sized = |container: &ContainerView| {
            let (policy, mut size) = (policy.of(&container.name), container.size);
            let Some(estimate) = self.estimates.get(&*container.name) else { return Some(size) };
            let (usual, memory) = estimate.close?;
            let used = container.fresh_sample(self.now).map_or(0, |sample| sample.used.cpu);
            let bands = Pair { cpu: cpu_band(usual, used), memory };
            for resource in Resource::ALL {
                let Some(steady) = estimate.steady.bands[resource] else { continue };
                if container.restarts[resource] {
                    return None;
                }
                let band = bands[resource].map(|amount| amount.max(estimate.floor[resource]));
                let request = size.requests[resource];
                if !band.contains(request) && (may_shrink || band.target > request) {
                    policy.set(&mut size, resource, (band.target, steady.target), limits);
                }
            }
            Some(size)
        };
        pod.containers.iter().map(sized).collect()
    }

    /// As much of the change as needs no restart, if the API server would take it.
    fn in_place(&self, pod: &PodView, wanted: &[Size]) -> Option<InPlace> {
        let without_restart = |(old, new): (&ContainerView, &Size)| {
            let pick = |resource| if old.restarts[resource] { &old.size } else { new };
            Size {
                requests: Pair::from_fn(|resource| pick(resource).requests[resource]),
                limits: Pair::from_fn(|resource| pick(resource).limits[resource]),
            }
        };
        let sizes: Vec<Size> = pod.containers.iter().zip(wanted).map(without_restart).collect();
        let changed = pod.containers.iter().zip(&sizes).filter(|(old, new)| old.size != **new);
        let containers: Vec<_> =
            changed.map(|(old, new)| (old.name.clone(), new.since(old.size))).collect();
        let is_allowed = self.situation.limits.admit(pod, &sizes)
            && quality(pod, sizes.iter()) == quality(pod, pod.sizes());
        let growth = total(pod, &sizes, |old, new, it| (new.requests[it] - old.charged(it)).max(0));
        (is_allowed && !containers.is_empty())
            .then_some(InPlace { containers, growth })
            .filter(|_| pod.progress != Progress::Infeasible || growth == Pair::default())
    }

    fn meets_requirements(&self, pod: &PodView, sizes: &[Size]) -> bool {
        self.situation.policy.eviction_requirements.iter().all(|rule| {
            changes(pod, sizes)
                .any(|(it, from, to)| rule.resources[it] && from != to && rule.grows == (to > from))
        })
    }
}

impl ContainerView {
    /// What its node sets aside for it.
    fn charged(&self, resource: Resource) -> i64 {
        self.size.requests[resource].max(self.applied[resource])
    }
}

/// Each request in effect, and what it would become.
fn changes(pod: &PodView, sizes: &[Size]) -> impl Iterator<Item = (Resource, i64, i64)> {
    let pairs = pod.containers.iter().zip(sizes);
    pairs.flat_map(|(old, new)| Resource::ALL.map(|it| (it, old.applied[it], new.requests[it])))
}

fn total(
    pod: &PodView,
    sizes: &[Size],
    amount: impl Fn(&ContainerView, &Size, Resource) -> i64,
) -> Pair<i64> {
    Pair::from_fn(|resource| {
        let each = pod.containers.iter().zip(sizes).map(|(old, new)| amount(old, new, resource));
        each.fold(0, i64::saturating_add)
    })
}

/// The relative changes of the pod's two requests, added up.
fn drift(pod: &PodView, sizes: &[Size]) -> f64 {
    let from = total(pod, sizes, |old, _, resource| old.applied[resource]);
    let to = total(pod, sizes, |_, new, resource| new.requests[resource]);
    Resource::ALL
        .iter()
        .map(|it| to[*it].abs_diff(from[*it]) as f64 / from[*it].max(1) as f64)
        .sum()
}

/// The QoS class, which a resize in place may not change.
#[derive(PartialEq)]
enum Quality {
    BestEffort,
    Burstable,
    Guaranteed,
}

fn quality<'a>(pod: &'a PodView, sizes: impl Iterator<Item = &'a Size> + Clone) -> Quality {
    let mut all = sizes.chain(&pod.init_containers);
    if all.clone().all(|size| *size == Size::default()) {
        Quality::BestEffort
    } else if all.all(|it| it.requests == it.limits && it.limits.cpu > 0 && it.limits.memory > 0) {
        Quality::Guaranteed
    } else {
        Quality::Burstable
    }
}
