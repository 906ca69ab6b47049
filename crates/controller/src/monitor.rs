//! What a running controller shows of itself: its role, its decisions and the engine's view.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc::{Sender, WeakSender};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::info;
use windlass_core::{Action, Outcome, Overview};

use crate::decisions::{Decision, Deed, Reported, describe};
use crate::engine_thread::Input;

const KEPT_OF_EACH_DEED: usize = 10;
/// Well within Prometheus's default timeout.
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Starting,
    /// With the identity of the Lease's holder, if that is known.
    Standby(Option<String>),
    Leading,
}

/// What has happened since the process started.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub role: Role,
    /// Each with its count, and the latest few.
    pub decisions: BTreeMap<Deed, (u64, VecDeque<Decision>)>,
    /// Of the engine's actions.
    pub outcomes: BTreeMap<&'static str, u64>,
    pub engine_time: Duration,
    /// When the engine began the step that it is in.
    pub step_started: Option<Instant>,
}

#[derive(Debug, Default)]
pub struct Monitor {
    pub dry_run: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    activity: Activity,
    engine: Option<WeakSender<Input>>,
    reported: Reported,
}

impl Monitor {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub fn activity(&self) -> Activity {
        self.state().activity.clone()
    }

    /// `None` on a standby, and while the engine is listing or does not answer.
    pub async fn overview(&self) -> Option<Overview> {
        let engine = self.state().engine.as_ref()?.upgrade()?;
        let (reply, answer) = oneshot::channel();
        let look = async move {
            engine.send(Input::Look(reply)).await.ok()?;
            // Or we would keep the engine of a past term alive.
            drop(engine);
            answer.await.ok()?
        };
        timeout(LOOK_TIMEOUT, look).await.ok()?
    }

    pub(crate) fn stand_by(&self, leader: Option<&str>) {
        self.state().activity.role = Role::Standby(leader.map(Into::into));
    }

    pub(crate) fn lead(&self, engine: &Sender<Input>) {
        let mut state = self.state();
        (state.activity.role, state.engine) = (Role::Leading, Some(engine.downgrade()));
    }

    pub(crate) fn time_step<T>(&self, step: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        self.state().activity.step_started = Some(started);
        let result = step();
        let activity = &mut self.state().activity;
        activity.step_started = None;
        activity.engine_time += started.elapsed();
        result
    }

    /// For an action that was sent.
    pub(crate) fn note_outcome(&self, action: &Action, outcome: &Outcome) {
        let name = match outcome {
            Outcome::Gone | Outcome::Stale => "outdated",
            Outcome::Refused(_) | Outcome::Failed(_) => "refused",
            Outcome::Uncertain(_) => "uncertain",
            _ => "done",
        };
        *self.state().activity.outcomes.entry(name).or_default() += 1;
        if *outcome == Outcome::Done {
            self.note(action);
        }
    }

    pub(crate) fn note(&self, action: &Action) {
        if let Some((deed, subject, text)) = describe(action) {
            self.record(deed, subject, text);
        }
    }

    /// `subject` tells the object from all others, and `text` follows "would".
    pub(crate) fn record(&self, deed: Deed, subject: &str, text: String) {
        let mut state = self.state();
        if self.dry_run {
            if !state.reported.is_news(deed, subject, &text, Instant::now()) {
                return;
            }
            info!(decision = %deed, "would {text}");
        }
        let (count, latest) = state.activity.decisions.entry(deed).or_default();
        *count += 1;
        latest.truncate(KEPT_OF_EACH_DEED - 1);
        latest.push_front(Decision { time: Timestamp::now(), text });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}
