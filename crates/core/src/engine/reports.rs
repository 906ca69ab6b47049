//! Conditions, Events and group status. Each is written only when what it names has changed.

use std::sync::Arc;
use std::time::Duration;

use super::gangs::Progress;
use super::outbox::Task;
use super::timers::backoff;
use super::{Engine, GangId, PodId};
use crate::object::{GroupCondition, GroupKind, Name};
use crate::{Action, ActionId, Notice, Outcome, Reference, Time, Wait};

/// Waits that usually end by themselves, as while a gang's pods are being created, are reported
/// only after this long.
const PASSING: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn set_wait(&mut self, id: PodId, wait: &Arc<Wait>) {
        let (due, pod) = (self.report_time(wait), &mut self.pods[id]);
        if !pod.is_waiting() || pod.wait.as_ref().is_some_and(|known| known == wait) {
            return;
        }
        pod.wait = Some(wait.clone());
        if pod.reported.as_ref().is_some_and(|message| wait.is_told_by(message)) {
            self.outbox.cancel_report(&Task::ReportWait(id));
        } else {
            self.outbox.push_report(Task::ReportWait(id), due);
        }
    }

    pub(super) fn set_gang_wait(&mut self, gang: GangId, pods: &[PodId], wait: &Arc<Wait>) {
        pods.iter().for_each(|pod| self.set_wait(*pod, wait));
        self.set_progress(gang, Progress::Waiting(wait.clone()));
    }

    /// Once a group has started, its condition stays true.
    pub(super) fn set_progress(&mut self, id: GangId, progress: Progress) {
        let due = match &progress {
            Progress::Started => self.now,
            Progress::Waiting(wait) => self.report_time(wait),
        };
        let gang = &mut self.gangs[id];
        let has_started = matches!(gang.progress, Some(Progress::Started));
        if gang.name.declared_by == Some(GroupKind::Native) && !has_started {
            gang.progress = Some(progress);
            self.outbox.push_report(Task::ReportGroup(id), due);
        }
    }

    pub(super) fn notify(&mut self, pod: PodId, notice: Notice) {
        self.outbox.push_report(Task::Notify(pod, Box::new(notice)), self.now);
    }

    fn report_time(&self, wait: &Wait) -> Time {
        match wait {
            Wait::NoRoom(_) | Wait::Undecided(_) | Wait::Refused(_) => self.now,
            _ => self.now + PASSING,
        }
    }

    pub(super) fn send_reports(&mut self, actions: &mut Vec<(ActionId, Action)>) {
        while let Some(task) = self.outbox.pop_report(self.now) {
            let Some(action) = self.report(&task) else {
                self.outbox.clear_failures(&task);
                continue;
            };
            let message = match &action {
                Action::ReportWait { wait, .. } | Action::ReportGroup { wait: Some(wait), .. } => {
                    Some(wait.headline().into())
                }
                _ => None,
            };
            actions.push((self.outbox.launch(task, message), action));
        }
    }

    fn report(&self, task: &Task) -> Option<Action> {
        match task {
            Task::ReportWait(id) => {
                let pod = self.pods.get(*id).filter(|pod| pod.is_waiting() && !pod.gated)?;
                let wait = pod.wait.clone()?;
                let is_news = pod.reported.as_ref().is_none_or(|message| !wait.is_told_by(message));
                is_news.then(|| Action::ReportWait {
                    pod: pod.reference.clone(),
                    version: pod.version.clone(),
                    wait,
                    first: pod.reported.is_none(),
                    nominated: None,
                })
            }
            Task::ReportGroup(id) => self.group_report(*id),
            Task::Mark(id) => {
                let pod = self.pods.get(*id)?;
                let marks = pod.link.as_ref()?.declared.marks;
                Some(Action::Mark { pod: pod.reference.clone(), marks })
            }
            Task::Notify(id, notice) => {
                let pod = self.pods.get(*id)?.reference.clone();
                Some(Action::Notify { pod, notice: (**notice).clone() })
            }
            _ => None,
        }
    }

    fn group_report(&self, id: GangId) -> Option<Action> {
        let gang = self.gangs.get(id)?;
        let group = self.gangs.group_of(gang)?;
        let wait = match (gang.progress.as_ref()?, &group.condition) {
            (_, Some(GroupCondition::Scheduled)) => return None,
            (Progress::Waiting(wait), Some(GroupCondition::Waiting(told)))
                if wait.is_told_by(told) =>
            {
                return None;
            }
            (Progress::Waiting(wait), _) => Some(wait.clone()),
            (Progress::Started, _) => None,
        };
        // Another scheduler may be writing it too.
        let is_wholly_ours = gang.members.iter().all(|pod| self.pods[*pod].ours);
        let group = Reference { key: group.key.clone(), uid: group.uid.clone() };
        is_wholly_ours.then_some(Action::ReportGroup { kind: GroupKind::Native, group, wait })
    }

    pub(super) fn finish_report(&mut self, task: Task, message: Option<Name>, outcome: &Outcome) {
        // An Event is not worth the risk of writing it twice.
        if !matches!(outcome, Outcome::Done | Outcome::Gone) && !matches!(task, Task::Notify(..)) {
            let delay = backoff(self.outbox.count_failure(&task));
            return self.outbox.push_report(task, self.now + delay);
        }
        self.outbox.clear_failures(&task);
        match task {
            Task::ReportWait(id) => {
                if let Some(pod) = self.pods.get_mut(id) {
                    pod.reported = message;
                }
            }
            Task::ReportGroup(id) => {
                let Some(key) = self.gangs.get(id).map(|gang| gang.key.clone()) else { return };
                if let Some(group) = self.gangs.groups.get_mut(&(GroupKind::Native, key)) {
                    let condition =
                        message.map_or(GroupCondition::Scheduled, GroupCondition::Waiting);
                    group.condition = Some(condition);
                }
            }
            _ => return,
        }
        // What it waits for may have changed while this was in flight.
        if *outcome == Outcome::Done && self.report(&task).is_some() {
            self.outbox.push_report(task, self.now + PASSING);
        }
    }
}
