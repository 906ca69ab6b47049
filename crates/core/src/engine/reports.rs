//! Conditions, Events and group status. Each is written only when what it names has changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::gangs::Progress;
use super::outbox::Task;
use super::{Engine, GangId, PodId};
use crate::object::{Group, GroupCondition, GroupKind, Key, Name, Policy};
use crate::time::backoff;
use crate::{Action, ActionId, Notice, Outcome, QueueWait, Reference, Time, Wait};

/// Waits that usually end by themselves, as while a gang's pods are being created, are reported
/// only after this long.
const PASSING: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn set_wait(&mut self, id: PodId, wait: &Arc<Wait>) {
        let (due, pod) = (self.report_time(wait), &mut self.pods[id]);
        if !pod.is_waiting() || pod.wait.as_ref().is_some_and(|known| known == wait) {
            return;
        }
        (pod.wait, pod.nomination) = (Some(wait.clone()), None);
        match self.wait_report(id) {
            Some(_) => self.outbox.push_report(Task::ReportWait(id), due),
            None => self.outbox.cancel_report(&Task::ReportWait(id)),
        }
    }

    pub(super) fn nominate(&mut self, id: PodId, node: Name) {
        self.pods[id].nomination = Some(node);
        self.outbox.push_report(Task::ReportWait(id), self.now);
    }

    /// Tells the highest native group that a preempted pod takes with it.
    pub(super) fn report_disruption(&mut self, id: PodId) {
        let pod = &self.pods[id];
        let Some(name) = pod.role().filter(|_| pod.gang().is_some()) else { return };
        let key = Key::new(pod.reference.key.namespace.clone(), name.clone());
        let Some(group) = self.gangs.groups.get(&(GroupKind::Native, key)) else { return };
        let goes_whole =
            |group: &&Group| matches!(&group.policy, Policy::Gang(it) if it.layout.evicted_whole);
        if let Some(group) =
            [group].into_iter().chain(self.gangs.ancestors(group)).filter(goes_whole).last()
        {
            self.outbox
                .push_report(Task::ReportDisruption(group.kind, group.key.clone()), self.now);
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
        if gang.name.declared_by.is_some_and(GroupKind::is_native) {
            gang.progress = if has_started { Some(Progress::Started) } else { Some(progress) };
            self.outbox.push_report(Task::ReportGroup(id), due);
        }
    }

    pub(super) fn notify(&mut self, pod: PodId, notice: Notice) {
        self.outbox.push_report(Task::Notify(pod, Box::new(notice)), self.now);
    }

    fn report_time(&self, wait: &Wait) -> Time {
        match wait {
            // Other autoscalers act on this one, so ours has its turn first.
            Wait::NoRoom(_) if self.fleet.has_groups() => self.now + 2 * PASSING,
            Wait::NoRoom(_)
            | Wait::Undecided(_)
            | Wait::Refused(_)
            | Wait::Queue(QueueWait::Over(_)) => self.now,
            _ => self.now + PASSING,
        }
    }

    pub(super) fn send_reports(&mut self, actions: &mut Vec<(ActionId, Action)>) {
        while let Some(task) = self.outbox.pop_report(self.now) {
            let Some(action) = self.report(&task) else {
                self.outbox.clear_failures(&task);
                continue;
            };
            actions.push((self.outbox.launch(task, Some(Box::new(action.clone()))), action));
        }
    }

    fn report(&self, task: &Task) -> Option<Action> {
        match task {
            Task::ReportWait(id) => self.wait_report(*id),
            Task::ReportQueue(name) => self.queue_report(name),
            Task::Admit(kind, key) => self.admission(*kind, key),
            Task::ReportDisruption(kind, key) => {
                let group = reference(self.gangs.groups.get(&(*kind, key.clone()))?);
                Some(Action::ReportDisruption { kind: *kind, group })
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

    fn wait_report(&self, id: PodId) -> Option<Action> {
        let pod = self.pods.get(id).filter(|pod| pod.is_waiting() && !pod.gated)?;
        let wait = pod.wait.clone()?;
        let is_told = pod.reported.as_ref().is_some_and(|message| wait.is_told_by(message));
        (!is_told || pod.nomination != pod.nominated).then(|| Action::ReportWait {
            pod: pod.reference.clone(),
            version: pod.version.clone(),
            wait,
            first: pod.reported.is_none(),
            nominated: pod.nomination.clone(),
        })
    }

    /// The next of the gang's groups whose condition is out of date.
    fn group_report(&self, id: GangId) -> Option<Action> {
        let gang = self.gangs.get(id)?;
        let members = || gang.members.iter().map(|pod| &self.pods[*pod]);
        // Another scheduler may be writing it too.
        let progress = gang.progress.as_ref().filter(|_| members().all(|pod| pod.ours))?;
        let concerned =
            members().filter(|pod| pod.is_running() || matches!(progress, Progress::Waiting(_)));
        let names: BTreeSet<_> = concerned.filter_map(|pod| pod.role()).collect();
        let leaves = names.into_iter().filter_map(|name| {
            self.gangs
                .groups
                .get(&(GroupKind::Native, Key::new(gang.key.namespace.clone(), name.clone())))
        });
        let mut groups =
            leaves.flat_map(|leaf| [leaf].into_iter().chain(self.gangs.ancestors(leaf)));
        groups.find_map(|group| {
            let wait = match (progress, &group.condition) {
                (_, Some(GroupCondition::Scheduled)) => return None,
                (Progress::Waiting(wait), Some(GroupCondition::Waiting(told)))
                    if wait.is_told_by(told) =>
                {
                    return None;
                }
                (Progress::Waiting(wait), _) => Some(wait.clone()),
                (Progress::Started, _) => None,
            };
            Some(Action::ReportGroup { kind: group.kind, group: reference(group), wait })
        })
    }

    pub(super) fn finish_report(&mut self, task: Task, report: Action, outcome: &Outcome) {
        // An Event is not worth the risk of writing it twice.
        if !matches!(outcome, Outcome::Done | Outcome::Gone) && !matches!(task, Task::Notify(..)) {
            let delay = backoff(self.outbox.count_failure(&task));
            return self.outbox.push_report(task, self.now + delay);
        }
        self.outbox.clear_failures(&task);
        // What we have written counts before the watch echoes it.
        match (&task, report) {
            (Task::ReportWait(id), Action::ReportWait { wait, nominated, .. }) => {
                if let Some(pod) = self.pods.get_mut(*id) {
                    (pod.reported, pod.nominated) = (Some(wait.headline().into()), nominated);
                }
            }
            (_, Action::ReportGroup { kind, group, wait }) => {
                let condition = wait.map_or(GroupCondition::Scheduled, |wait| {
                    GroupCondition::Waiting(wait.headline().into())
                });
                self.gangs
                    .groups
                    .entry((kind, group.key))
                    .and_modify(|it| it.condition = Some(condition));
            }
            (_, Action::Admit { kind, group }) => {
                self.gangs
                    .groups
                    .entry((kind, group.key))
                    .and_modify(|it| it.context.awaits_admission = None);
            }
            (Task::ReportQueue(name), Action::ReportQueue { status, .. }) => {
                return self.queues.note_stored(name, status);
            }
            _ => return,
        }
        // There may be more to say, or it may have changed while this was in flight.
        if *outcome == Outcome::Done && self.report(&task).is_some() {
            let delay = if matches!(task, Task::ReportGroup(_)) { Duration::ZERO } else { PASSING };
            self.outbox.push_report(task, self.now + delay);
        }
    }
}

fn reference(group: &Group) -> Reference {
    Reference { key: group.key.clone(), uid: group.uid.clone() }
}
