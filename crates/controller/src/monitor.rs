//! What a running controller shows of itself: its role, its decisions and the engine's view.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc::{Sender, WeakSender};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::info;
use windlass_api::sizing::requirements;
use windlass_core::{Action, NodeAction, Outcome, Overview, ProviderCall};

use crate::engine_thread::Input;

const KEPT_OF_EACH_DEED: usize = 10;
/// A dry run reports a decision again once it has not been made for this long.
const MEMORY: Duration = Duration::from_secs(3600);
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Deed {
    Bind,
    Wait,
    Evict,
    Admit,
    Buy,
    Drain,
    Release,
    Scale,
    Resize,
}

impl Deed {
    pub const ALL: [Self; 9] = [
        Self::Bind,
        Self::Wait,
        Self::Evict,
        Self::Admit,
        Self::Buy,
        Self::Drain,
        Self::Release,
        Self::Scale,
        Self::Resize,
    ];
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub time: Timestamp,
    /// Follows "would".
    pub text: String,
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

fn describe(action: &Action) -> Option<(Deed, &str, String)> {
    Some(match action {
        Action::Bind { pod, node, .. } => {
            (Deed::Bind, &pod.uid, format!("bind {} to {node}", pod.key))
        }
        Action::ReportWait { pod, wait, .. } => {
            (Deed::Wait, &pod.uid, format!("leave {} waiting: {wait}", pod.key))
        }
        Action::Evict { pod, beneficiary, cause } => {
            (Deed::Evict, &pod.uid, format!("evict {} for {beneficiary}: {cause}", pod.key))
        }
        Action::Resize { pod, containers, .. } => {
            let sizes =
                containers.iter().map(|(name, size)| format!("{name} to {}", requirements(size)));
            (
                Deed::Resize,
                &pod.uid,
                format!("resize {}: {}", pod.key, sizes.collect::<Vec<_>>().join(", ")),
            )
        }
        Action::Admit { kind, group } => {
            (Deed::Admit, &group.uid, format!("admit {kind} {}", group.key))
        }
        Action::Nodes(NodeAction::Taint { node, leaving: Some(why) }) => {
            (Deed::Drain, &node.uid, format!("empty node {}: {}", node.key, why.name()))
        }
        Action::Nodes(NodeAction::Call { group, call }) => match call {
            ProviderCall::Grow(order) => (
                Deed::Buy,
                group,
                format!("grow node group {group} by {} to {}", order.count, order.size),
            ),
            ProviderCall::Remove(machines) => {
                let text = format!("remove from node group {group}: {}", machines.join(", "));
                (Deed::Release, machines.first()?, text)
            }
            ProviderCall::Cancel { .. } => return None,
        },
        _ => return None,
    })
}

/// A dry run changes nothing, so it comes to the same decisions again and again.
#[derive(Debug, Default)]
struct Reported {
    last: HashMap<(Deed, String), (String, Instant)>,
    swept: Option<Instant>,
}

impl Reported {
    fn is_news(&mut self, deed: Deed, subject: &str, text: &str, now: Instant) -> bool {
        if now - *self.swept.get_or_insert(now) > MEMORY / 10 {
            self.last.retain(|_, (_, made)| now - *made < MEMORY);
            self.swept = Some(now);
        }
        // The node, and the figures of a wait or a size, change all the time.
        let gist = match deed {
            Deed::Bind | Deed::Evict | Deed::Resize => "",
            Deed::Wait => text.split(": ").nth(1).unwrap_or_default(),
            _ => text,
        };
        let last = self.last.insert((deed, subject.into()), (gist.into(), now));
        last.is_none_or(|(last, _)| last != gist)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_is_news_once_until_it_changes_or_is_forgotten() {
        let (mut reported, start) = (Reported::default(), Instant::now());
        assert!(reported.is_news(Deed::Bind, "a", "bind a to n0", start));
        assert!(!reported.is_news(Deed::Bind, "a", "bind a to n1", start));
        assert!(reported.is_news(Deed::Scale, "a", "scale a to 2", start));
        assert!(reported.is_news(Deed::Scale, "a", "scale a to 3", start));
        assert!(!reported.is_news(Deed::Scale, "a", "scale a to 3", start + MEMORY * 3 / 4));
        assert!(!reported.is_news(Deed::Scale, "a", "scale a to 3", start + MEMORY * 3 / 2));
        assert_eq!(reported.last.len(), 1);
    }
}
