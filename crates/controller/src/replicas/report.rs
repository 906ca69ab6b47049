//! A scaler's status and Events, written only when they say something new.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_api::crd::API_VERSION;
use windlass_api::crd::scaler::{KIND, Learned, MetricStatus, ScalerStatus};
use windlass_core::Reference;
use windlass_core::object::Key;
use windlass_core::replicas::{self as model, Condition, Decision, Spec};

use super::scale::Problem;
use super::{SCALERS, Shared};
use crate::actions::{Note, now};
use crate::server::Verb;

/// How old the stored metric values, and what was learned, may get: up to twice this.
const REFRESH: Duration = Duration::from_secs(300);

pub(super) struct Report {
    object: Reference,
    pub status: ScalerStatus,
    stored: ScalerStatus,
    /// Of the status that we tried to write last.
    attempted: Option<Instant>,
    refresh: Duration,
    metrics: Vec<MetricStatus>,
}

impl Report {
    /// `phase`, from 0 to 1, spreads the refreshes of many scalers.
    pub fn new(key: Key, object: &Value, phase: f64) -> Self {
        let status = ScalerStatus::deserialize(&object["status"]).unwrap_or_default();
        Self {
            object: Reference {
                key,
                uid: object["metadata"]["uid"].as_str().unwrap_or_default().into(),
            },
            stored: status.clone(),
            status,
            attempted: None,
            refresh: REFRESH.mul_f64(1.0 + phase),
            metrics: Vec::new(),
        }
    }

    pub fn set(&mut self, condition: &Condition) {
        self.status.set(condition.parts(), condition.to_string(), &self.stored, now);
    }

    pub fn fail(&mut self, r#type: &str, (reason, message): Problem) {
        self.status.set((r#type, false, reason), message, &self.stored, now);
    }

    pub fn note(&mut self, spec: &Spec, decision: &Decision) {
        decision.conditions.iter().for_each(|condition| self.set(condition));
        self.status.desired_replicas = Some(decision.replicas);
        let values = spec.metrics.iter().zip(&decision.metrics);
        let values = values.filter_map(|(it, value)| Some(MetricStatus::new(&it.name, (*value)?)));
        self.metrics = values.collect();
    }

    /// Unless the count or the spec has changed or a problem has ended, once in a sync period at most.
    pub async fn write(&mut self, shared: &Shared, scaler: &model::Scaler) {
        let (new, old) = (&self.status, &self.stored);
        let is_urgent = new.last_scale_time != old.last_scale_time
            || new.observed_generation != old.observed_generation
            || (new.problem().is_none() && old.problem().is_some());
        let pause = match new == old {
            true => self.refresh,
            false if is_urgent => Duration::ZERO,
            // Steps are not exactly a period apart.
            false => shared.options.sync_period.mul_f64(0.9),
        };
        if self.attempted.is_none_or(|last| last.elapsed() >= pause) {
            self.write_now(shared, scaler).await;
        }
    }

    /// False if it failed.
    pub async fn write_now(&mut self, shared: &Shared, scaler: &model::Scaler) -> bool {
        let is_first = self.attempted.replace(Instant::now()).is_none();
        if is_first && self.status == self.stored {
            // A restart rewrites nothing.
            return true;
        }
        self.status.current_metrics = Some(self.metrics.clone());
        self.status.learned = Learned::of(&scaler.memory());
        if self.status == self.stored {
            return true;
        }
        let patch = json!({"metadata": {"uid": self.object.uid}, "status": self.status});
        let path = format!("{}/status", SCALERS.path(&self.object.key));
        let write = shared.context.executor.send(Verb::MergePatch, &path, &patch);
        if let Err(failure) = shared.limited(write).await {
            shared.context.server.trouble.failed("write a WorkloadScaler's status", &failure);
            return false;
        }
        let old = std::mem::replace(&mut self.stored, self.status.clone());
        if let Some(problem) = self.status.problem()
            && old.problem().is_none_or(|old| old.reason != problem.reason)
        {
            self.announce(shared, true, &problem.reason, &problem.message).await;
        }
        true
    }

    /// An Event that fails has been logged, and is not tried again.
    pub async fn announce(&self, shared: &Shared, warning: bool, reason: &str, text: &str) {
        let note = Note { warning, action: "Scaling", reason, text, occasion: &now() };
        let event = shared.context.executor.announce((API_VERSION, KIND), &self.object, note);
        let _ = shared.limited(event).await;
    }
}
