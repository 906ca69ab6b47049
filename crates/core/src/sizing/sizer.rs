//! Learns from samples and kills, and recommends.

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::{MARGIN, Peak};
use super::updates::{Estimate, Updater, Watch};
use super::{
    Band, ContainerPolicy, ContainerView, DAY, History, MINUTE, Pair, Recent, Resizing, Resource,
    Sample, Situation,
};
use crate::Time;
use crate::object::Name;

/// The least for a pod, which its containers share.
const SMALLEST_POD: Pair<i64> = Pair { cpu: 25, memory: 250 << 20 };
/// With less history than this, nothing is made smaller.
const CONFIDENT_DAYS: f64 = 0.25;
/// A sample from longer ago, or from further ahead, is not the present.
const FRESH: Duration = MINUTE.saturating_mul(5);
/// How long a kill keeps memory raised: past the same day of the next week.
const SHORTAGE_LASTS: Duration = DAY.saturating_mul(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Windlass,
    /// A model of the stock recommender and updater with their defaults, for comparison.
    Stock,
}

/// All that is known of the containers with one name. It is what a checkpoint holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Learned {
    pub history: History,
    pub recent: Recent,
    pub shortage: Option<Shortage>,
}

/// The last time that one ran out of memory, and what it gets since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub at: Time,
    pub bytes: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recommendation {
    pub container: Name,
    /// None for a resource that is not controlled, or of which nothing is known.
    pub bands: Pair<Option<Band>>,
    pub uncapped: Pair<Option<i64>>,
    /// It has run out of memory, and may not have what that calls for.
    pub is_starved: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub recommendations: Vec<Recommendation>,
    /// There is enough history to make pods smaller.
    pub is_confident: bool,
    /// A kill was counted, which a successor must not count again.
    pub needs_checkpoint: bool,
    pub resizing: Resizing,
}

impl Verdict {
    pub fn target(&self, container: &str, resource: Resource) -> Option<i64> {
        let found = self.recommendations.iter().find(|it| *it.container == *container)?;
        Some(found.bands[resource]?.target)
    }
}

/// One container of one pod.
#[derive(Default)]
struct Instance {
    sampled: Option<Time>,
    peak: Peak,
}

pub struct Sizer {
    rules: Rules,
    pub learned: BTreeMap<Name, Learned>,
    /// By pod UID and container.
    instances: BTreeMap<(Name, Name), Instance>,
    watch: Watch,
}

impl Sizer {
    pub fn new(rules: Rules, learned: BTreeMap<Name, Learned>) -> Self {
        Self { rules, learned, instances: BTreeMap::new(), watch: Watch::default() }
    }

    pub fn observe(&mut self, now: Time, situation: Situation) -> Verdict {
        let needs_checkpoint = self.learn(now, situation);
        let present: Vec<_> = situation.pods.iter().flat_map(|pod| &pod.containers).collect();
        let is_present = |name: &Name| present.iter().any(|it| it.name == *name);
        // What no pod has any more is kept for a while, and for as long as there are no pods.
        self.learned.retain(|name, learned| {
            let is_recent = learned.history.span.is_some_and(|it| now < it.1 + SHORTAGE_LASTS);
            present.is_empty() || is_recent || is_present(name)
        });
        let learned = self.learned.iter().filter(|it| present.is_empty() || is_present(it.0));
        let count = learned.clone().count();
        let estimates: BTreeMap<&str, Estimate> = learned
            .map(|(name, learned)| {
                (&**name, learned.estimate(self.rules, now, name, situation.policy.of(name), count))
            })
            .filter(|(_, it)| it.steady.bands != Pair::default())
            .collect();
        let is_confident = estimates.values().all(|estimate| estimate.is_confident);
        let updater =
            Updater { rules: self.rules, now, situation, estimates: &estimates, is_confident };
        Verdict {
            resizing: updater.plan(&mut self.watch),
            recommendations: estimates.into_values().map(|estimate| estimate.steady).collect(),
            is_confident,
            needs_checkpoint,
        }
    }

    /// Returns whether there was a new kill.
    fn learn(&mut self, now: Time, situation: Situation) -> bool {
        let mut known = std::mem::take(&mut self.instances);
        let mut kills = Vec::new();
        for pod in situation.pods {
            for container in &pod.containers {
                let key = (pod.pod.uid.clone(), container.name.clone());
                let mut instance = known.remove(&key).unwrap_or_default();
                let policy = situation.policy.of(&container.name);
                let learned = self.learned.entry(container.name.clone()).or_default();
                let is_new = |sample: &Sample| Some(sample.at) > instance.sampled;
                if let Some(sample) = container.fresh_sample(now).filter(is_new) {
                    instance.sampled = Some(sample.at);
                    learned.history.add(sample, &mut instance.peak, policy.peak_interval);
                    learned.recent.add(sample);
                }
                if let Some(kill) = learned.new_kill(now, container, &instance.peak, policy) {
                    if self.rules == Rules::Stock {
                        let Shortage { at, bytes } = kill;
                        learned.history.add_peak(
                            bytes,
                            at,
                            &mut instance.peak,
                            policy.peak_interval,
                        );
                    }
                    kills.push((&container.name, kill));
                }
                self.instances.insert(key, instance);
            }
        }
        for (name, kill) in &kills {
            let shortage = &mut self.learned.entry(Name::clone(name)).or_default().shortage;
            let old = shortage.filter(|it| now < it.at + SHORTAGE_LASTS).unwrap_or(*kill);
            *shortage =
                Some(Shortage { at: old.at.max(kill.at), bytes: old.bytes.max(kill.bytes) });
        }
        !kills.is_empty()
    }
}

impl ContainerView {
    pub(super) fn fresh_sample(&self, now: Time) -> Option<Sample> {
        self.sample.filter(|sample| now < sample.at + FRESH && sample.at < now + FRESH)
    }
}

impl Learned {
    /// The bump is on what the container really had, never on an earlier estimate, so the estimate
    /// stops growing when the container does.
    fn new_kill(
        &self,
        now: Time,
        container: &ContainerView,
        peak: &Peak,
        policy: &ContainerPolicy,
    ) -> Option<Shortage> {
        let at = container.killed?.at;
        let is_new = self.shortage.is_none_or(|last| last.at < at);
        let had = container.applied.memory.max(peak.measured) as f64;
        let bytes = (had * policy.bump_ratio).max(had + policy.least_bump as f64);
        (is_new && now < at + DAY && at < now + FRESH)
            .then(|| Shortage { at, bytes: Resource::Memory.round_up(bytes) })
    }

    fn estimate(
        &self,
        rules: Rules,
        now: Time,
        name: &Name,
        policy: &ContainerPolicy,
        containers: usize,
    ) -> Estimate {
        let is_ours = rules == Rules::Windlass;
        let shortage = self.shortage.filter(|it| is_ours && now < it.at + SHORTAGE_LASTS);
        let mut floor = Pair::from_fn(|resource| SMALLEST_POD[resource] / containers as i64);
        floor.memory = floor.memory.max(shortage.map_or(0, |it| it.bytes));
        let mut bands = Pair::from_fn(|resource| self.history.band(resource));
        let memory = self.recent.memory().filter(|_| is_ours);
        if let Some((band, recent)) = bands.memory.as_mut().zip(memory) {
            // The 90th percentile of all pods' peaks would starve the tenth pod.
            band.target = band.target.max(recent.target);
            band.upper = band.upper.max(recent.target);
        }
        if let Some(Shortage { bytes, .. }) = shortage {
            let raised = Band::new(Resource::Memory, [0.0, bytes as f64 * MARGIN, f64::INFINITY]);
            let band = bands.memory.get_or_insert(raised);
            band.target = band.target.max(raised.target);
            band.upper = band.upper.max(raised.target);
        }
        let bands = Pair::from_fn(|resource| {
            let band = bands[resource].filter(|_| policy.controlled[resource])?;
            Some(band.map(|amount| amount.max(floor[resource])))
        });
        let steady = Recommendation {
            container: name.clone(),
            bands: Pair::from_fn(|it| Some(bands[it]?.map(|amount| policy.capped(it, amount)))),
            uncapped: Pair::from_fn(|resource| Some(bands[resource]?.target)),
            is_starved: shortage.is_some_and(|it| it.bytes > policy.max.memory),
        };
        Estimate {
            steady,
            floor,
            close: self.recent.usual_cpu().zip(memory),
            is_confident: !is_ours || self.history.days() >= CONFIDENT_DAYS,
        }
    }
}
