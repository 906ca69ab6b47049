//! The work inside the pods. It advances only while a gang has its minimum running, whichever
//! scheduler placed it.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;
use windlass_core::Time;
use windlass_core::object::{GroupKind, Key, Name};

use super::pods::PodId;
use crate::history::{History, StoryId};
use crate::ledger::{Ledger, MilliGpus, Use};

/// What one pod has to do. A Job hands it on from a failed pod to its replacement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// `None` never ends.
    pub runtime: Option<Duration>,
    pub checkpoint_every: Option<Duration>,
    pub done: Duration,
}

impl Effort {
    /// Requests that were served stay served.
    pub const SERVICE: Self =
        Self { runtime: None, checkpoint_every: Some(Duration::ZERO), done: Duration::ZERO };

    fn left(&self) -> Option<Duration> {
        self.runtime.map(|runtime| runtime.saturating_sub(self.done))
    }

    fn unsaved(&self) -> Duration {
        let Some(every) = self.checkpoint_every else { return self.done };
        Duration::from_millis(
            self.done.as_millis().checked_rem(every.as_millis()).unwrap_or(0) as u64
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GangKey {
    pub declared_by: Option<GroupKind>,
    pub key: Key,
    pub run: Name,
}

#[derive(Clone, Copy, Debug)]
pub enum Minimum {
    /// Members that succeeded count towards it.
    Members(u32),
    /// A Job works out for itself how many pods it still needs.
    Running(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Stage {
    Pending,
    Bound,
    Running,
}

struct Task {
    crew: usize,
    story: StoryId,
    effort: Effort,
    asked: MilliGpus,
    gpus: MilliGpus,
    stage: Stage,
    usage: Use,
    since: Time,
    /// When it worked, to take back what is lost.
    stints: Vec<(Time, Time)>,
}

/// A gang, or a pod on its own.
struct Crew {
    gang: Option<GangKey>,
    minimum: Minimum,
    members: BTreeSet<PodId>,
    bound: u32,
    running: u32,
    succeeded: u32,
    /// Of the GPUs of its running members.
    usage: Use,
}

pub struct Work {
    pub ledger: Ledger,
    pub history: History,
    tasks: FxHashMap<PodId, Task>,
    crews: Slab<Crew>,
    gangs: FxHashMap<GangKey, usize>,
    finishes: BTreeSet<(Time, PodId)>,
    /// Crews that lost their last member at this moment. A Job's next pods may yet join them.
    emptied: BTreeSet<usize>,
}

impl Work {
    pub fn new(start: Time) -> Self {
        Self {
            ledger: Ledger::new(start),
            history: History::default(),
            tasks: FxHashMap::default(),
            crews: Slab::new(),
            gangs: FxHashMap::default(),
            finishes: BTreeSet::new(),
            emptied: BTreeSet::new(),
        }
    }

    pub fn next_finish(&self) -> Option<(Time, PodId)> {
        self.finishes.first().copied()
    }

    /// The story that the live members of a gang share.
    pub fn story_of(&self, gang: &GangKey) -> Option<StoryId> {
        let member = self.crews[*self.gangs.get(gang)?].members.first()?;
        Some(self.tasks[member].story)
    }

    pub fn add(
        &mut self,
        now: Time,
        pod: PodId,
        story: StoryId,
        gang: Option<(GangKey, Minimum)>,
        effort: Effort,
        asked: MilliGpus,
    ) {
        let (gang, minimum) =
            gang.map_or((None, Minimum::Members(1)), |(key, min)| (Some(key), min));
        let known = gang.as_ref().and_then(|gang| self.gangs.get(gang)).copied();
        let crew = known.unwrap_or_else(|| {
            self.gangs.extend(gang.clone().zip(Some(self.crews.vacant_key())));
            let members = BTreeSet::new();
            self.crews.insert(Crew {
                gang,
                minimum,
                members,
                bound: 0,
                running: 0,
                succeeded: 0,
                usage: Use::Held,
            })
        });
        // Only some members may state the minimum.
        if let (Minimum::Members(known), Minimum::Members(stated)) =
            (&mut self.crews[crew].minimum, minimum)
            && stated > *known
        {
            *known = stated;
            self.review(now, crew);
        }
        self.crews[crew].members.insert(pod);
        let (Minimum::Members(count) | Minimum::Running(count)) = minimum;
        self.history.stories[story].is_gang |= count > 1;
        self.history.stories[story].add_pod(asked);
        self.ledger.shift_demand(now, asked, 0);
        let (stage, usage, stints) = (Stage::Pending, Use::Idle, Vec::new());
        self.tasks.insert(
            pod,
            Task { crew, story, effort, asked, gpus: 0, stage, usage, since: now, stints },
        );
    }

    pub fn set_minimum(&mut self, now: Time, gang: &GangKey, minimum: Minimum) {
        if let Some(&crew) = self.gangs.get(gang) {
            self.crews[crew].minimum = minimum;
            self.review(now, crew);
        }
    }

    /// For a member that had succeeded before the run began.
    pub fn count_success(&mut self, now: Time, gang: &GangKey) {
        if let Some(&crew) = self.gangs.get(gang) {
            self.crews[crew].succeeded += 1;
            self.review(now, crew);
        }
    }

    pub fn bind(&mut self, now: Time, pod: PodId, gpus: MilliGpus) {
        let task = self.task(pod);
        (task.stage, task.gpus) = (Stage::Bound, gpus);
        let (crew, asked) = (task.crew, task.asked);
        self.ledger.shift_demand(now, -asked, gpus);
        self.crews[crew].bound += 1;
        self.review(now, crew);
        self.follow_crew(now, pod);
    }

    /// The pod takes over GPUs that it has shared so far. What they did under others stays done.
    pub fn add_gpus(&mut self, now: Time, pod: PodId, gpus: MilliGpus) {
        if gpus == 0 || !self.tasks.contains_key(&pod) {
            return;
        }
        self.put_to(now, pod, Use::Idle);
        let task = self.task(pod);
        task.stints.clear();
        task.gpus += gpus;
        self.ledger.shift_demand(now, 0, gpus);
        self.follow_crew(now, pod);
    }

    pub fn start(&mut self, now: Time, pod: PodId) {
        let task = self.task(pod);
        task.stage = Stage::Running;
        let crew = task.crew;
        self.crews[crew].running += 1;
        self.review(now, crew);
        self.follow_crew(now, pod);
    }

    /// A stalled pod keeps its place, and its gang cannot count on it.
    pub fn set_stalled(&mut self, now: Time, pod: PodId, is_stalled: bool) {
        let task = self.task(pod);
        match (task.stage, is_stalled) {
            (Stage::Bound, false) => self.start(now, pod),
            (Stage::Running, true) => {
                task.stage = Stage::Bound;
                let crew = task.crew;
                self.crews[crew].running -= 1;
                self.review(now, crew);
                self.follow_crew(now, pod);
            }
            _ => {}
        }
    }

    pub fn succeed(&mut self, now: Time, pod: PodId) {
        let crew = self.task(pod).crew;
        self.crews[crew].succeeded += 1;
        self.remove(now, pod);
    }

    /// The pod loses its unsaved work, and so does its gang if it cannot go on without it.
    /// Returns what is left to do.
    pub fn interrupt(&mut self, now: Time, pod: PodId) -> Effort {
        let crew = self.task(pod).crew;
        // A stalled member has stopped its gang already, but has not cost it anything yet.
        let was_working =
            self.crews[crew].usage == Use::Useful || !self.task(pod).stints.is_empty();
        self.put_to(now, pod, Use::Idle);
        self.roll_back(pod);
        let effort = self.remove(now, pod);
        let crew = &self.crews[crew];
        if was_working && crew.usage != Use::Useful {
            crew.members.clone().into_iter().for_each(|member| self.roll_back(member));
        }
        effort
    }

    /// Forgets gangs without live members, so that a later run under their name starts afresh.
    pub fn disband_empty_crews(&mut self) {
        while let Some(crew) = self.emptied.pop_first() {
            if self.crews[crew].members.is_empty()
                && let Some(gang) = self.crews.remove(crew).gang
            {
                self.gangs.remove(&gang);
            }
        }
    }

    fn task(&mut self, pod: PodId) -> &mut Task {
        self.tasks.get_mut(&pod).expect("a live pod has a task")
    }

    fn remove(&mut self, now: Time, pod: PodId) -> Effort {
        self.put_to(now, pod, Use::Idle);
        let task = self.tasks.remove(&pod).expect("a live pod has a task");
        self.finishes.remove(&(now, pod));
        self.history.stories[task.story].remove_pod(task.asked);
        let wanted = if task.stage == Stage::Pending { task.asked } else { 0 };
        self.ledger.shift_demand(now, -wanted, -task.gpus);
        let crew = &mut self.crews[task.crew];
        crew.members.remove(&pod);
        crew.bound -= u32::from(task.stage >= Stage::Bound);
        crew.running -= u32::from(task.stage == Stage::Running);
        self.emptied.extend(crew.members.is_empty().then_some(task.crew));
        self.review(now, task.crew);
        task.effort
    }

    fn review(&mut self, now: Time, crew: usize) {
        let crew = &mut self.crews[crew];
        let needed = match crew.minimum {
            Minimum::Members(count) => count.saturating_sub(crew.succeeded),
            Minimum::Running(count) => count,
        };
        let usage = match (crew.bound >= needed, crew.running >= needed) {
            (_, true) => Use::Useful,
            (true, false) => Use::Idle,
            (false, false) => Use::Held,
        };
        if std::mem::replace(&mut crew.usage, usage) != usage {
            let members: Vec<_> = crew.members.iter().copied().collect();
            members.into_iter().for_each(|member| self.follow_crew(now, member));
        }
    }

    fn follow_crew(&mut self, now: Time, pod: PodId) {
        let task = &self.tasks[&pod];
        let usage = match (task.stage, self.crews[task.crew].usage) {
            (Stage::Pending, _) | (Stage::Bound, Use::Useful) => Use::Idle,
            (_, usage) => usage,
        };
        self.put_to(now, pod, usage);
    }

    fn put_to(&mut self, now: Time, pod: PodId, usage: Use) {
        let task = self.tasks.get_mut(&pod).expect("a live pod has a task");
        if task.usage == usage {
            return;
        }
        if task.usage == Use::Useful {
            // Members that are due at this very moment still finish, one after the other.
            if let Some(due) =
                task.effort.left().map(|left| task.since + left).filter(|due| *due > now)
            {
                self.finishes.remove(&(due, pod));
            }
            task.effort.done += now.since(task.since);
            task.stints.push((task.since, now));
        }
        if usage == Use::Useful {
            self.finishes.extend(task.effort.left().map(|left| (now + left, pod)));
        }
        self.ledger.transfer(now, task.gpus, task.usage, usage);
        self.history.stories[task.story].pod_moved(now, task.usage, usage);
        (task.usage, task.since) = (usage, now);
    }

    fn roll_back(&mut self, pod: PodId) {
        let task = self.tasks.get_mut(&pod).expect("a live pod has a task");
        if task.effort.left() == Some(Duration::ZERO) {
            return;
        }
        let mut unsaved = task.effort.unsaved();
        task.effort.done -= unsaved;
        for (from, to) in task.stints.drain(..).rev() {
            let lost = unsaved.min(to.since(from));
            unsaved -= lost;
            self.ledger.transfer(from + (to.since(from) - lost), task.gpus, Use::Useful, Use::Lost);
            self.ledger.transfer(to, task.gpus, Use::Lost, Use::Useful);
        }
    }
}
