//! The controller manager deletes pods whose devices have a `NoExecute` taint.

use std::time::Duration;

use rustc_hash::FxHashMap;
use windlass_core::Time;
use windlass_core::object::{
    DeviceId, DeviceTaint, DeviceTaintRule, Effect, Grant, Object, PoolId,
};

use super::claims::grants;
use super::pods::PodId;
use super::{Timer, TimerId, World};

/// Lets time pass between the deletions of pods that keep coming back to one device.
const REACTION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DeviceTaints {
    /// Each device's `NoExecute` taints, with when they appeared.
    evicting: FxHashMap<DeviceId, Vec<(DeviceTaint, Time)>>,
    deletions: FxHashMap<PodId, TimerId>,
}

impl DeviceTaints {
    /// Unlike the scheduler, the controller heeds only tolerations that name the effect. One
    /// without a limit wins, and otherwise the shortest.
    fn deadline(&self, grant: &Grant) -> Option<Time> {
        let deadlines = self.evicting.get(&grant.device)?.iter().filter_map(|(taint, since)| {
            let heeded =
                grant.tolerations.iter().filter(|it| it.effect.is_some() && it.tolerates(taint));
            let seconds = heeded.map(|it| it.seconds).min().unwrap_or(Some(0))?;
            Some(*since + Duration::from_secs(seconds.max(0).unsigned_abs()))
        });
        deadlines.min()
    }
}

impl World<'_> {
    pub(super) fn add_taint_rule(&mut self, rule: DeviceTaintRule) {
        self.claimed_gpus.catalogue.set_rule(&rule.name, Some(rule.clone()));
        self.publish(Object::DeviceTaintRule(rule));
        self.follow_device_taints(&self.drivers.pools());
    }

    pub(super) fn follow_device_taints(&mut self, pools: &[PoolId]) {
        let mut has_news = false;
        for device in pools.iter().flat_map(|pool| self.drivers.devices(pool)) {
            let taints = self.claimed_gpus.catalogue.taints(&device).iter();
            for taint in taints.filter(|taint| taint.effect == Effect::NoExecute) {
                let known = self.device_taints.evicting.entry(device.clone()).or_default();
                if known.iter().all(|(other, _)| other != taint) {
                    known.push((taint.clone(), self.now));
                    has_news = true;
                }
            }
        }
        if has_news {
            for pod in self.claims.all_users() {
                self.plan_taint_deletion(pod, Time(i64::MIN));
            }
        }
    }

    /// A pod can be placed on a device that it tolerates no longer, and then so can each of its
    /// replacements. That must not keep a run without a set end going.
    pub(super) fn check_device_taints(&mut self, id: PodId) {
        let is_endless = self.script.end.is_none() && self.now > self.script.start;
        self.plan_taint_deletion(id, if is_endless { self.now } else { Time(i64::MIN) });
    }

    /// Only for a deadline that is later than `after`.
    fn plan_taint_deletion(&mut self, id: PodId, after: Time) {
        let granted = self.claims.of(&self.pods[id].pod).flat_map(grants);
        let deadline = granted.filter_map(|grant| self.device_taints.deadline(grant)).min();
        if let Some(deadline) = deadline.filter(|deadline| *deadline > after) {
            self.cancel_taint_deletion(id);
            let timer =
                self.set_timer(deadline.since(self.now).max(REACTION), Timer::DeviceTainted(id));
            self.device_taints.deletions.insert(id, timer);
        }
    }

    pub(super) fn cancel_taint_deletion(&mut self, id: PodId) {
        let timer = self.device_taints.deletions.remove(&id);
        self.cancel_timer(timer);
    }

    pub(super) fn delete_for_taint(&mut self, id: PodId) {
        if self.pods[id].is_live() {
            self.stop_pod(id);
        }
    }
}
