//! What is waiting to be sent, in two lanes: the API server is the limit, so bindings go first.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{GangId, PodId, Unit};
use crate::object::{GroupKind, Key, Name};
use crate::{Action, ActionId, Notice, Time};

/// Reports that have waited this long go out one at a time beside urgent writes.
const OVERDUE: Duration = Duration::from_secs(10);
/// Events are a courtesy: past this many unsent reports, new ones are dropped.
const MOST_QUEUED_NOTICES: usize = 100_000;

/// Becomes an action only when it is sent, so it always reflects the present.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Bind(PodId),
    PrepareVolume(Unit, Key),
    WriteClaim(Key),
    DescribeDevices(PodId),
    RecordHealth(Name),
    Evict(PodId),
    Resize(PodId),
    ReadGroup(GangId),
    Mark(PodId),
    ReportWait(PodId),
    ReportGroup(GangId),
    ReportDisruption(GroupKind, Key),
    ReportQueue(Name),
    Admit(GroupKind, Key),
    Notify(PodId, Box<Notice>),
}

impl Task {
    fn is_urgent(&self) -> bool {
        matches!(
            self,
            Self::Bind(_)
                | Self::WriteClaim(_)
                | Self::DescribeDevices(_)
                | Self::PrepareVolume(..)
                | Self::RecordHealth(_)
                | Self::Evict(..)
                | Self::Resize(_)
                | Self::ReadGroup(_)
        )
    }
}

pub struct Outbox {
    urgent: VecDeque<Task>,
    /// By when they are due, then in order of arrival.
    reports: BTreeMap<(Time, u64), Task>,
    report_slots: FxHashMap<Task, (Time, u64)>,
    /// With the action itself, if it is a report.
    in_flight: FxHashMap<ActionId, (Task, Option<Box<Action>>)>,
    failures: FxHashMap<Task, u32>,
    urgent_in_flight: usize,
    max_urgent: usize,
    max_reports: usize,
    last_id: u64,
}

impl Outbox {
    pub fn new(max_urgent: usize, max_reports: usize) -> Self {
        Self {
            urgent: VecDeque::new(),
            reports: BTreeMap::new(),
            report_slots: FxHashMap::default(),
            in_flight: FxHashMap::default(),
            failures: FxHashMap::default(),
            urgent_in_flight: 0,
            max_urgent,
            max_reports,
            last_id: 0,
        }
    }

    pub fn push_urgent(&mut self, task: Task) {
        self.urgent.push_back(task);
    }

    /// A report that is already queued keeps the earlier of its times.
    pub fn push_report(&mut self, task: Task, due: Time) {
        let is_dropped =
            matches!(task, Task::Notify(..)) && self.reports.len() > MOST_QUEUED_NOTICES;
        if is_dropped || self.report_slots.get(&task).is_some_and(|(queued, _)| *queued <= due) {
            return;
        }
        self.last_id += 1;
        if let Some(later) = self.report_slots.insert(task.clone(), (due, self.last_id)) {
            self.reports.remove(&later);
        }
        self.reports.insert((due, self.last_id), task);
    }

    pub fn cancel_report(&mut self, task: &Task) {
        self.clear_failures(task);
        if let Some(slot) = self.report_slots.remove(task) {
            self.reports.remove(&slot);
        }
    }

    pub fn has_urgent_room(&self) -> bool {
        self.urgent_in_flight + self.urgent.len() < self.max_urgent
    }

    pub fn can_send_urgent(&self) -> bool {
        self.urgent_in_flight < self.max_urgent && !self.urgent.is_empty()
    }

    pub fn pop_urgent(&mut self) -> Option<Task> {
        self.can_send_urgent().then(|| self.urgent.pop_front())?
    }

    /// When the next report may go, unless that waits for an outcome.
    pub fn next_report(&self) -> Option<Time> {
        let ((due, _), _) = self.reports.first_key_value()?;
        match (self.urgent_in_flight, self.in_flight.len() - self.urgent_in_flight) {
            (0, reports) => (reports < self.max_reports).then_some(*due),
            (_, reports) => (reports == 0 && self.max_reports > 0).then_some(*due + OVERDUE),
        }
    }

    pub fn pop_report(&mut self, now: Time) -> Option<Task> {
        self.next_report().filter(|due| *due <= now)?;
        let (_, task) = self.reports.pop_first()?;
        self.report_slots.remove(&task);
        Some(task)
    }

    pub fn next_id(&mut self) -> ActionId {
        self.last_id += 1;
        ActionId(self.last_id)
    }

    pub fn launch(&mut self, task: Task, report: Option<Box<Action>>) -> ActionId {
        let id = self.next_id();
        self.urgent_in_flight += usize::from(task.is_urgent());
        self.in_flight.insert(id, (task, report));
        id
    }

    pub fn land(&mut self, id: ActionId) -> Option<(Task, Option<Box<Action>>)> {
        let (task, report) = self.in_flight.remove(&id)?;
        self.urgent_in_flight -= usize::from(task.is_urgent());
        Some((task, report))
    }

    /// Counts a failure of a task that will be sent again, and returns how many it has had.
    pub fn count_failure(&mut self, task: &Task) -> u32 {
        let failures = self.failures.entry(task.clone()).or_default();
        *failures += 1;
        *failures
    }

    pub fn failures(&self, task: &Task) -> u32 {
        self.failures.get(task).copied().unwrap_or(0)
    }

    pub fn clear_failures(&mut self, task: &Task) {
        self.failures.remove(task);
    }
}
