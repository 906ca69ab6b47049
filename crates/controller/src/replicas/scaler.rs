//! One WorkloadScaler: read the scale and the metrics, let core decide, write.

use std::hash::{BuildHasher, RandomState};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::select;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::info;
use windlass_api::crd::scaler::{ABLE, ACTIVE, Scaler, Target, WorkloadScaler};
use windlass_api::time_of;
use windlass_core::Time;
use windlass_core::object::{Expectation, Key, Selector};
use windlass_core::replicas::{self as model, Condition, MetricProblem, Observation};

use super::report::Report;
use super::scale::{Problem, Scale};
use super::sources::Readers;
use super::{Shared, Summary, lock};
use crate::actions;
use crate::decisions::Deed;
use crate::parting::LastWord;

/// Between the steps of one scaler.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// What outlasts a change of spec.
struct Task {
    shared: Arc<Shared>,
    key: Key,
    model: model::Scaler,
    report: Report,
    /// From 0 to 1: where in each period it reads, so that many scalers do not read at once.
    phase: f64,
    now: Time,
    /// From and to which count, if we do not know whether that write took effect.
    unconfirmed: Option<(u32, u32)>,
    /// The replicas that the engine was told to expect, and when.
    expected: Option<(u32, Instant)>,
}

/// What a change of spec replaces.
struct Job {
    scaler: Scaler,
    readers: Readers,
    scale: Option<Scale>,
    next_sync: Option<Instant>,
}

pub(super) async fn run(
    shared: Arc<Shared>,
    key: Key,
    mut updates: watch::Receiver<Arc<Value>>,
    mut last_word: LastWord,
) {
    let mut object = updates.borrow_and_update().clone();
    let phase = RandomState::new().hash_one(&key) as f64 / u64::MAX as f64;
    let report = Report::new(key.clone(), &object, phase);
    let (model, now) = (report.status.resume(), Time::default());
    let mut task =
        Task { shared, key, model, report, phase, now, unconfirmed: None, expected: None };
    loop {
        task.report.status.observed_generation = object["metadata"]["generation"].as_i64();
        let mut job = task.prepare(&object).await;
        loop {
            let next = match &mut job {
                Ok(job) => task.step(job).await,
                Err(cause) => {
                    task.report.fail(ACTIVE, ("InvalidSpec", cause.clone()));
                    task.expect(None).await;
                    Instant::now() + task.shared.options.sync_period
                }
            };
            task.summarize(&object["spec"]);
            task.report.write(&task.shared, &task.model).await;
            select! {
                biased;
                until = last_word.due() => return task.part(until).await,
                changed = updates.changed() => match changed {
                    Ok(()) => break,
                    Err(_) => return,
                },
                () = sleep_until(next.max(Instant::now() + SHORTEST_PAUSE)) => {}
            }
        }
        let old = std::mem::replace(&mut object, updates.borrow_and_update().clone());
        if old["spec"]["scaleTargetRef"] != object["spec"]["scaleTargetRef"] {
            (task.model, task.unconfirmed) = Default::default();
            task.report.status = Default::default();
            task.expect(None).await;
        }
    }
}

impl Task {
    /// Off the thread that does the I/O, since a query's regular expressions are compiled.
    async fn prepare(&self, object: &Value) -> Result<Job, String> {
        let object = json!({"metadata": object["metadata"], "spec": object["spec"]});
        let shared = self.shared.clone();
        let prepared = self.shared.limited(async {
            spawn_blocking(move || {
                let object = WorkloadScaler::deserialize(object).map_err(|it| it.to_string())?;
                let scaler = object.translate()?;
                let readers = Readers::new(&scaler, &shared)?;
                Ok(Job { scaler, readers, scale: None, next_sync: None })
            })
            .await
        });
        prepared.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    /// Stores what it has learned, if its turn comes in time.
    async fn part(&mut self, until: Instant) {
        if let Ok(_turn) = timeout_at(until, self.shared.last_writes.acquire()).await {
            self.report.write_now(&self.shared, &self.model).await;
        }
    }

    /// Returns when to step again.
    async fn step(&mut self, job: &mut Job) -> Instant {
        let (started, period) = (Instant::now(), self.shared.options.sync_period);
        let next_sync = match job.next_sync {
            Some(due) if started < due => due,
            Some(due) => (due + period).max(started + period / 2),
            None => started + period.mul_f64(0.5 + self.phase),
        };
        if job.next_sync.replace(next_sync) != Some(next_sync) {
            job.scale = None;
            job.readers.expire();
        }
        let pause = match self.decide(job).await {
            Ok(look_again) => job.readers.period().unwrap_or(period).min(look_again),
            Err((r#type, problem)) => {
                self.report.fail(r#type, problem);
                self.expect(None).await;
                return next_sync;
            }
        };
        match pause < period {
            true => next_sync.min(started + pause),
            false => next_sync,
        }
    }

    /// Returns how soon core wants to look again, or the type of the condition that fails.
    async fn decide(&mut self, job: &mut Job) -> Result<Duration, (&'static str, Problem)> {
        let (shared, scaler) = (self.shared.clone(), &job.scaler);
        let objection = shared.claims.objection(&self.key).await;
        let scale = match job.scale.take() {
            Some(scale) => scale,
            None => shared.read_scale(scaler).await.map_err(|problem| (ABLE, problem))?,
        };
        if let Some((from, to)) = self.unconfirmed.take().filter(|it| it.1 == scale.replicas) {
            self.scaled(scaler, from, to).await;
        }
        self.report.status.current_replicas = Some(scale.replicas);
        let selector = scale.selector().map_err(|problem| (ACTIVE, problem))?;
        let pods = shared.context.pods.select(&self.key.namespace, &selector).await;
        let pods =
            pods.map_err(|it| (ACTIVE, ("FailedGetPods", format!("Holding the count: {it}"))))?;
        let (pods, readings) = job.readers.read(&shared, scaler, &scale.selector_text, &pods).await;

        self.now = self.now.max(time_of(Timestamp::now()));
        let seen = Observation {
            now: self.now,
            replicas: scale.replicas,
            status_replicas: scale.status_replicas,
            pods: &pods,
            readings: &readings,
            scheduled_minimum: scaler.schedule.minimum(self.now, self.now + self.model.lead_time()),
        };
        let mut decision = self.model.step(&scaler.spec, &seen);
        for condition in &mut decision.conditions {
            if let Condition::FailedGetMetric(None, _, problem) = condition
                && let Some(cause) = job.readers.inference_problem()
            {
                *problem = MetricProblem::Source(cause.into());
            }
        }
        // Core leaves this condition out while it holds the count, and an old failure must go.
        self.report.set(&Condition::ReadyForNewScale);
        self.report.note(&scaler.spec, &decision);

        let is_ahead = objection.is_none() && decision.expected > decision.replicas;
        let is_changed = objection.is_none() && decision.replicas != scale.replicas;
        if let Some(problem) = objection {
            // A dry run is for comparing with the scaler that is in charge.
            if shared.context.monitor.dry_run && decision.replicas != scale.replicas {
                self.record(scaler, scale.replicas, decision.replicas);
            }
            self.report.fail(ABLE, problem);
        }
        if is_changed {
            self.write(scaler, &scale, decision.replicas)
                .await
                .map_err(|problem| (ABLE, problem))?;
        }
        self.expect(is_ahead.then_some((decision.expected, &scale, selector))).await;
        job.scale = (!is_changed && scale.replicas == scale.status_replicas).then_some(scale);
        Ok(decision.look_again.since(self.now))
    }

    async fn write(&mut self, scaler: &Scaler, scale: &Scale, to: u32) -> Result<(), Problem> {
        let failed =
            |cause: &str| ("FailedUpdateScale", format!("Cannot scale the target: {cause}"));
        if self.shared.context.monitor.dry_run {
            self.record(scaler, scale.replicas, to);
            return Ok(());
        }
        // Stored first, or a successor would take the zero for a user's pause and never end it.
        if to == 0 {
            self.report.set(&Condition::ScaledToZero);
            if !self.report.write_now(&self.shared, &self.model).await {
                self.report.set(&Condition::NotScaledToZero);
                return Err(failed("the scaler's status must be written first"));
            }
        }
        let result = self.shared.write_scale(scale, to).await;
        match &result {
            Ok(true) => self.scaled(scaler, scale.replicas, to).await,
            Err(failure) if failure.is_ambiguous() => self.unconfirmed = Some((scale.replicas, to)),
            _ if to == 0 => self.report.set(&Condition::NotScaledToZero),
            _ => {}
        }
        result.map(drop).map_err(|failure| failed(&failure.to_string()))
    }

    fn record(&self, scaler: &Scaler, from: u32, to: u32) {
        let (kind, target) = (&scaler.target.kind, &scaler.target.name);
        let text = format!("scale {kind} {}/{target} from {from} to {to}", self.key.namespace);
        self.shared.context.monitor.record(Deed::Scale, &self.key.to_string(), text);
    }

    async fn scaled(&mut self, scaler: &Scaler, from: u32, to: u32) {
        self.record(scaler, from, to);
        self.report.set(&self.model.scaled(self.now, from, to));
        self.report.status.last_scale_time = Some(actions::now());
        let text =
            format!("Scaled {} {} from {from} to {to}", scaler.target.kind, scaler.target.name);
        info!("{}: {text}", self.key);
        self.report.announce(&self.shared, false, "SuccessfulRescale", &text).await;
    }

    /// Tells the engine of replicas that are not asked for yet, so that their nodes are bought now.
    async fn expect(&mut self, ahead: Option<(u32, &Scale, Selector)>) {
        let Some((replicas, scale, selector)) = ahead else {
            if self.expected.take().is_some() {
                self.shared.expect_nothing(self.key.clone()).await;
            }
            return;
        };
        let lasts =
            |told| if told == replicas { Expectation::LASTS / 2 } else { model::SYNC_PERIOD };
        if self.expected.is_some_and(|(told, at)| at.elapsed() < lasts(told)) {
            return;
        }
        self.expected = Some((replicas, Instant::now()));
        let context = &self.shared.context;
        match self.shared.limited(context.server.get::<Target>(&scale.path)).await {
            Ok(target) => {
                let (key, translator) = (self.key.clone(), &context.executor.translator);
                self.shared.expect(target.expectation(key, selector, replicas, translator)).await;
            }
            Err(failure) => context.server.trouble.failed("read a scaler's target", &failure),
        }
    }

    /// From the object, which may be invalid.
    fn summarize(&self, spec: &Value) {
        let status = &self.report.status;
        let [kind, name] =
            ["kind", "name"].map(|it| spec["scaleTargetRef"][it].as_str().unwrap_or_default());
        let (limited, _, too_many) = Condition::TooManyReplicas.parts();
        let summary = Summary {
            key: self.key.clone(),
            target: format!("{kind}/{name}"),
            current: status.current_replicas.unwrap_or(0),
            desired: status.desired_replicas.unwrap_or(0),
            maximum: u32::deserialize(&spec["maxReplicas"]).unwrap_or(0),
            is_capped: status.condition(limited).is_some_and(|it| it.reason == too_many),
            problem: status.problem().map(|it| (it.reason.clone(), it.message.clone())),
        };
        lock(&self.shared.options.summaries.0).insert(self.key.clone(), summary);
    }
}
