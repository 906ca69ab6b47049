//! What a VerticalPodAutoscaler and its namespace allow.

use std::time::Duration;

use super::{ContainerView, DAY, MINUTE, Pair, PodView, Resource, Size};
use crate::object::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Off,
    Initial,
    #[default]
    Recreate,
    InPlaceOrRecreate,
    InPlace,
}

impl Mode {
    pub fn resizes_in_place(self) -> bool {
        matches!(self, Self::InPlace | Self::InPlaceOrRecreate)
    }

    pub fn evicts(self) -> bool {
        matches!(self, Self::Recreate | Self::InPlaceOrRecreate)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub mode: Mode,
    /// With fewer live pods, none is evicted.
    pub min_replicas: u32,
    /// All must hold for an eviction.
    pub eviction_requirements: Vec<EvictionRequirement>,
    /// A container that runs out of memory this soon is changed, however small the change.
    pub quick_kill: Duration,
    pub containers: Vec<(Name, ContainerPolicy)>,
    pub other_containers: ContainerPolicy,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            min_replicas: 2,
            eviction_requirements: Vec::new(),
            quick_kill: 10 * MINUTE,
            containers: Vec::new(),
            other_containers: ContainerPolicy::default(),
        }
    }
}

/// Some container's request for one of the resources must change in this direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvictionRequirement {
    pub resources: Pair<bool>,
    pub grows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPolicy {
    pub controlled: Pair<bool>,
    pub min: Pair<i64>,
    pub max: Pair<i64>,
    /// Limits keep their ratio to requests. Otherwise they stay, and cap the requests.
    pub scales_limits: bool,
    /// After running out of memory a container gets this multiple, and at least this much more.
    pub bump_ratio: f64,
    pub least_bump: i64,
    /// Each container's peak of memory counts once in this time.
    pub peak_interval: Duration,
}

impl Default for ContainerPolicy {
    fn default() -> Self {
        Self {
            controlled: Pair::from_fn(|_| true),
            min: Pair::default(),
            max: Pair::from_fn(|_| i64::MAX),
            scales_limits: true,
            bump_ratio: 1.2,
            least_bump: 100 << 20,
            peak_interval: DAY,
        }
    }
}

/// The namespace's LimitRanges and ResourceQuotas. A pod that breaks one would be refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub container: Pair<Range>,
    pub pod: Pair<Range>,
    pub quota_left: Size,
}

impl Default for Limits {
    fn default() -> Self {
        let endless = Pair::from_fn(|_| i64::MAX);
        let quota_left = Size { requests: endless, limits: endless };
        Self { container: Pair::default(), pod: Pair::default(), quota_left }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub min: i64,
    pub max: i64,
    /// Of limit to request.
    pub ratio: f64,
}

impl Default for Range {
    fn default() -> Self {
        Self { min: 0, max: i64::MAX, ratio: f64::INFINITY }
    }
}

impl Range {
    fn admits(self, request: i64, limit: i64) -> bool {
        let is_lopsided = request > 0 && limit as f64 > request as f64 * self.ratio;
        request >= self.min && request.max(limit) <= self.max && !is_lopsided
    }
}

impl Limits {
    /// An init container may or may not run beside the others, so both sums must do.
    pub(super) fn admit(&self, pod: &PodView, sizes: &[Size]) -> bool {
        let sums = [Size::sum(sizes), Size::sum(sizes.iter().chain(&pod.init_containers))];
        Resource::ALL.into_iter().all(|it| {
            let is_within =
                |range: Range, size: &Size| range.admits(size.requests[it], size.limits[it]);
            sums.iter().all(|sum| is_within(self.pod[it], sum))
                && sizes.iter().all(|size| is_within(self.container[it], size))
        })
    }

    /// Whether a new pod of these sizes fits the quota, in whatever it has more of than `pod`.
    pub fn has_quota_for(&self, pod: &PodView, sizes: &[Size]) -> bool {
        let old = Size::sum(pod.sizes().chain(&pod.init_containers));
        let new = Size::sum(sizes.iter().chain(&pod.init_containers));
        new.zip(old.zip(self.quota_left, i64::max), i64::min) == new
    }
}

impl ContainerPolicy {
    /// Where the two contradict each other, the maximum wins.
    pub(super) fn capped(&self, resource: Resource, amount: i64) -> i64 {
        amount.max(self.min[resource]).min(self.max[resource])
    }

    /// Sets one request, as nearly as is allowed. A limit that scales ends no lower than `floor`.
    pub(super) fn set(
        &self,
        size: &mut Size,
        resource: Resource,
        (wanted, floor): (i64, i64),
        limits: &Limits,
    ) {
        let (request, limit) = (size.requests[resource], size.limits[resource]);
        let range = limits.container[resource];
        let mut wanted = self.capped(resource, wanted).max(range.min).min(range.max).max(1);
        if limit > 0 && !self.scales_limits {
            wanted = wanted.min(limit);
        } else if limit > 0 && wanted != request {
            let ratio = if request > 0 { limit as f64 / request as f64 } else { 1.0 };
            wanted = wanted.min((range.max as f64 / ratio) as i64);
            let scaled =
                if ratio > 1.0 { resource.round_up(wanted as f64 * ratio) } else { wanted };
            let most = range.max.min((wanted as f64 * range.ratio) as i64);
            size.limits[resource] = scaled.max(floor).min(most).max(wanted);
        }
        size.requests[resource] = wanted;
    }
}

impl Policy {
    pub fn of(&self, container: &str) -> &ContainerPolicy {
        let named = self.containers.iter().find(|(name, _)| **name == *container);
        named.map_or(&self.other_containers, |(_, policy)| policy)
    }

    /// Leaves a resource alone, in one container or all, because replicas are scaled on its
    /// utilization: each change of the request would change the count, and that the use.
    pub fn pin(&mut self, resource: Resource, container: Option<&Name>) {
        if let Some(name) = container {
            let mut policy = self.of(name).clone();
            policy.controlled[resource] = false;
            self.containers.insert(0, (name.clone(), policy));
        } else {
            let named = self.containers.iter_mut().map(|(_, policy)| policy);
            for policy in named.chain([&mut self.other_containers]) {
                policy.controlled[resource] = false;
            }
        }
    }

    /// The sizes that a new pod's containers get, unless the namespace would refuse them.
    pub fn admit(
        &self,
        pod: &PodView,
        target: impl Fn(&str, Resource) -> Option<i64>,
        may_shrink: bool,
        limits: &Limits,
    ) -> Option<Vec<Size>> {
        let sized = |ContainerView { name, size, .. }: &ContainerView| {
            let (policy, mut size) = (self.of(name), *size);
            for resource in Resource::ALL.into_iter().filter(|it| policy.controlled[*it]) {
                let wanted = target(name, resource);
                if let Some(wanted) =
                    wanted.filter(|it| may_shrink || *it > size.requests[resource])
                {
                    policy.set(&mut size, resource, (wanted, 0), limits);
                }
            }
            size
        };
        let sizes: Vec<Size> = pod.containers.iter().map(sized).collect();
        (self.mode != Mode::Off && limits.admit(pod, &sizes)).then_some(sizes)
    }
}
