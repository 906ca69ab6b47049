//! Keeps the queue tree in step with the cluster: which queue each pod is in, and what each unit
//! is waiting for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::outbox::Task;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::model::{Cluster, Member, Occupant};
use crate::object::{Group, GroupKind, Key, Name, Queue, QueueState, QueueStatus, Standing};
use crate::placement::Placement;
use crate::queues::{Amounts, Charges, Entry, QueueId, Tree};
use crate::{Action, QueueWait, Reference};

/// Queue status is written at most this often, and this much more rarely for each queue there is.
const STATUS_INTERVAL: (Duration, Duration) = (Duration::from_secs(2), Duration::from_millis(50));

#[derive(Default)]
pub struct Books {
    pub tree: Tree,
    pub charges: Charges,
    /// Each `status` carries past usage into the next tree.
    objects: BTreeMap<Name, Queue>,
    stored: FxHashMap<Name, QueueStatus>,
    tree_is_stale: bool,
    pub nodes_changed: bool,
    gpu_resources: Vec<Name>,
    capacity: Amounts,
    wants: FxHashMap<Unit, Want>,
    /// By namespace and `Kind/name`.
    owners_queues: FxHashMap<Key, Name>,
    awaiting_admission: BTreeSet<(GroupKind, Key)>,
}

struct Want {
    queue: QueueId,
    total: Amounts,
    /// What its hold does not cover already.
    posted: Amounts,
}

impl Books {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.objects.keys()
    }

    pub fn get(&self, name: &Name) -> Option<&Queue> {
        self.objects.get(name)
    }

    pub fn is_stale(&self) -> bool {
        self.tree_is_stale || (self.nodes_changed && self.tree.is_active())
    }

    pub fn apply(&mut self, mut queue: Queue) {
        self.stored.insert(queue.name.clone(), queue.status.clone());
        if let Some(known) = self.objects.get(&queue.name).filter(|known| known.uid == queue.uid) {
            if known.terms == queue.terms {
                return;
            }
            queue.status = known.status.clone();
        }
        self.objects.insert(queue.name.clone(), queue);
        self.tree_is_stale = true;
    }

    pub fn remove(&mut self, name: &Name) {
        self.stored.remove(name);
        self.tree_is_stale |= self.objects.remove(name).is_some();
    }

    pub fn charge_of(&self, cluster: &Cluster, occupant: &Occupant) -> Amounts {
        match self.tree.is_active() {
            true => self.charges.of_occupant(&self.tree, cluster, occupant),
            false => Amounts::default(),
        }
    }

    pub fn charge_of_all(&self, cluster: &Cluster, placements: &[Placement]) -> Amounts {
        let mut sum = Amounts::default();
        for one in placements.iter().take_while(|_| self.tree.is_active()) {
            sum.add(&self.charge_of(cluster, &cluster.occupants[one.occupant]), 1);
        }
        sum
    }

    /// The least that these members could be charged.
    pub fn estimate<'a>(
        &mut self,
        cluster: &Cluster,
        members: impl Iterator<Item = &'a Member>,
    ) -> Amounts {
        let mut sum = Amounts::default();
        for member in members.take_while(|_| self.tree.is_active()) {
            sum.add(&self.charges.estimate(&self.tree, cluster, member), 1);
        }
        sum
    }

    pub fn note_stored(&mut self, name: &Name, status: QueueStatus) {
        self.stored.entry(name.clone()).and_modify(|stored| *stored = status);
    }
}

impl Engine {
    /// Rebuilds the books once for a whole batch of changes to queues or nodes.
    pub(super) fn refresh_books(&mut self) {
        let books = &mut self.queues;
        let has_queues = books.tree.is_active() || books.tree_is_stale;
        if !has_queues || !(std::mem::take(&mut books.nodes_changed) || books.tree_is_stale) {
            return;
        }
        books.charges = Charges::new(&self.cluster.nodes);
        let gpu_resources = Charges::gpu_resources(&self.cluster);
        if std::mem::take(&mut books.tree_is_stale) || gpu_resources != books.gpu_resources {
            books.gpu_resources = gpu_resources;
            self.rebuild_tree();
        }
        let books = &mut self.queues;
        let capacity = books.charges.capacity(&books.tree, &self.cluster);
        if capacity != books.capacity {
            books.tree.add_capacity(&books.capacity, -1);
            books.tree.add_capacity(&capacity, 1);
            books.capacity = capacity;
            self.note_books_changed();
            self.backlog.note_refund(QueueId::ROOT);
        }
    }

    fn rebuild_tree(&mut self) {
        let books = &mut self.queues;
        for queue in books.objects.values_mut() {
            queue.status = match books.tree.find(&queue.name) {
                Some(id) => books.tree.status(id, self.now),
                None => queue.status.continued_to(self.now),
            };
        }
        books.tree = Tree::new(&books.objects, &books.gpu_resources);
        (books.capacity, books.wants) = Default::default();
        // Queue ids have changed, so everything that holds one starts again.
        self.tenancies = Default::default();
        self.touched.extend(self.backlog.clear());
        self.rebook_holds();
        for pod in self.pods.ids() {
            self.sync_tenancy(pod);
            self.touch_pod(pod);
        }
        for (kind, key) in &self.queues.awaiting_admission {
            self.outbox.push_report(Task::Admit(*kind, key.clone()), self.now);
        }
        self.timers.set(Timer::QueueStatus, self.now);
        self.timers.set(Timer::Drain, self.now);
    }

    pub(super) fn post(&mut self, queue: QueueId, entry: Entry, amounts: &Amounts, sign: i64) {
        let tree = &mut self.queues.tree;
        if amounts.measures().next().is_some() {
            tree.post(queue, entry, amounts, sign, self.now);
            if sign < 0 && entry != Entry::Waiting {
                self.backlog.note_refund(tree.top_of(queue));
            }
            self.note_books_changed();
        }
    }

    fn note_books_changed(&mut self) {
        let interval = STATUS_INTERVAL.0 + STATUS_INTERVAL.1 * self.queues.objects.len() as u32;
        self.timers.set_unless_pending(Timer::QueueStatus, self.now + interval);
        self.note_contest_changed();
    }

    pub(super) fn set_want(&mut self, unit: Unit, want: Option<(QueueId, Amounts)>) {
        if !self.queues.tree.is_active() {
            return;
        }
        let new = want.map(|(queue, total)| {
            let posted = total.beyond(&self.held_for(unit));
            Want { queue, total, posted }
        });
        let posting = |want: &Want| (want.queue, want.posted.clone());
        let (old, charged) = (self.queues.wants.remove(&unit), new.as_ref().map(posting));
        let refunded = old.as_ref().map(posting);
        self.queues.wants.extend(new.map(|new| (unit, new)));
        if charged != refunded {
            for ((queue, amounts), sign) in
                [charged.zip(Some(1)), refunded.zip(Some(-1))].iter().flatten()
            {
                self.post(*queue, Entry::Waiting, amounts, *sign);
            }
        }
    }

    /// The unit's hold has changed.
    pub(super) fn repost_want(&mut self, unit: Unit) {
        if let Some(want) = self.queues.wants.get(&unit) {
            self.set_want(unit, Some((want.queue, want.total.clone())));
        }
    }

    /// The pod's own standing, with what its group and its owner add.
    pub(super) fn standing(&self, id: PodId) -> Standing {
        let pod = &self.pods[id];
        let mut standing = pod.standing.clone();
        if let Some(group) = pod.gang().and_then(|gang| self.gangs.group_of(&self.gangs[gang])) {
            let of_owner = || {
                let (kind, name) = group.context.owner.clone()?;
                let owner =
                    self.gangs.groups.get(&(kind, Key::new(group.key.namespace.clone(), name)));
                owner?.context.queue.clone()
            };
            standing.queue = standing.queue.or(group.context.queue.clone()).or_else(of_owner);
            standing.never_preempts |= group.context.never_preempts;
            standing.not_preemptible |= group.context.not_preemptible;
        }
        if let Some(owner) = pod.owner.as_ref().filter(|_| !self.queues.owners_queues.is_empty()) {
            let workload = Key::new(pod.reference.key.namespace.clone(), owner.workload.clone());
            standing.queue = standing.queue.or(self.queues.owners_queues.get(&workload).cloned());
        }
        standing
    }

    pub(super) fn max_duration(&self, id: PodId) -> Option<Duration> {
        let pod = &self.pods[id];
        let of_group = || self.gangs.group_of(&self.gangs[pod.gang()?])?.context.max_duration;
        pod.standing.max_duration.or_else(of_group)
    }

    pub(super) fn queue_of(&self, id: PodId) -> Result<QueueId, QueueWait> {
        if !self.queues.tree.is_active() {
            return Ok(QueueId::ROOT);
        }
        let (pod, standing) = (&self.pods[id], self.standing(id));
        let (tree, namespace) = (&self.queues.tree, &pod.reference.key.namespace);
        match standing.charged_to.as_ref().filter(|_| pod.seat.occupant().is_some()) {
            Some(fixed) => tree.resolve(namespace, Some(fixed)),
            None if standing.admitted_elsewhere => Ok(QueueId::STRAYS),
            None => tree.resolve_label(namespace, standing.queue.as_ref()),
        }
    }

    /// The queue of a pod that has a seat, which from now on no label changes.
    pub(super) fn fix_queue(&mut self, id: PodId) -> QueueId {
        let queue = match self.queue_of(id) {
            Ok(queue) => queue,
            Err(refusal) => return self.stand_in_queue(id, &refusal).unwrap_or(QueueId::STRAYS),
        };
        if queue > QueueId::STRAYS && self.lists.is_empty() {
            self.pods[id].standing.charged_to = Some(self.queues.tree[queue].name.clone());
        }
        queue
    }

    /// A tenant can make a bound pod name any queue, which must not free it of its own limits.
    /// A queue that the administrator has broken burdens no other.
    fn stand_in_queue(&self, id: PodId, refusal: &QueueWait) -> Option<QueueId> {
        let (tree, namespace) = (&self.queues.tree, &self.pods[id].reference.key.namespace);
        if let QueueWait::Unusable(name, _) = refusal
            && tree[tree.find(name)?].problem.is_some()
        {
            return None;
        }
        let labels = [self.standing(id).queue, None];
        labels.iter().find_map(|label| tree.resolve_label(namespace, label.as_ref()).ok())
    }

    /// The queue in which this pod may start now. A repair goes ahead in a queue on hold.
    pub(super) fn open_queue(&self, pod: PodId, is_repair: bool) -> Result<QueueId, QueueWait> {
        let queue = self.queue_of(pod)?;
        let account = &self.queues.tree[queue];
        match account.state {
            QueueState::Open => Ok(queue),
            QueueState::Hold if is_repair => Ok(queue),
            _ => Err(QueueWait::OnHold(account.name.clone())),
        }
    }

    /// Returns whether the queue of the group's own pods has changed.
    pub(super) fn book_group(&mut self, kind: GroupKind, key: &Key, group: Option<&Group>) -> bool {
        let context = group.map(|group| &group.context);
        if context.is_some_and(|context| context.awaits_admission.is_some()) {
            self.queues.awaiting_admission.insert((kind, key.clone()));
            self.outbox.push_report(Task::Admit(kind, key.clone()), self.now);
        } else {
            self.queues.awaiting_admission.remove(&(kind, key.clone()));
        }
        let queue = context.and_then(|context| context.queue.clone());
        if !kind.is_workload() || (queue.is_none() && self.queues.owners_queues.is_empty()) {
            return false;
        }
        let workload = Key::new(key.namespace.clone(), format!("{kind}/{}", key.name));
        match queue.clone() {
            Some(queue) => self.queues.owners_queues.insert(workload, queue),
            None => self.queues.owners_queues.remove(&workload),
        }
        .ne(&queue)
    }

    /// A group is admitted as soon as its queue could ever run it. Its pods then wait their turn
    /// like any others, with everything known about them.
    pub(super) fn admission(&self, kind: GroupKind, key: &Key) -> Option<Action> {
        let (group, tree) = (self.gangs.groups.get(&(kind, key.clone()))?, &self.queues.tree);
        let wanted = group.context.awaits_admission.as_ref()?;
        let queue = tree.resolve_label(&key.namespace, group.context.queue.as_ref()).ok()?;
        let charge = self.queues.charges.of(tree, None, wanted.iter());
        let group = Reference { key: key.clone(), uid: group.uid.clone() };
        let may_start =
            tree[queue].state == QueueState::Open && tree.could_ever_admit(queue, &charge);
        may_start.then_some(Action::Admit { kind, group })
    }

    pub(super) fn report_queues(&mut self) {
        self.queues.tree.refresh_shares(self.now);
        for name in self
            .queues
            .objects
            .keys()
            .filter(|name| self.queue_report(name).is_some())
            .cloned()
            .collect::<Vec<_>>()
        {
            self.outbox.push_report(Task::ReportQueue(name), self.now);
        }
    }

    /// Past usage follows from the rest and the time, so it alone is no reason to write.
    pub(super) fn queue_report(&self, name: &Name) -> Option<Action> {
        let books = &self.queues;
        let status = books.tree.status(books.tree.find(name)?, self.now);
        let figures = |status: &QueueStatus| -> BTreeSet<_> {
            let all =
                status.usage.iter().map(|u| (u.measure.clone(), [u.used, u.waiting, u.fair_share]));
            all.filter(|(_, figures)| *figures != [0; 3]).collect()
        };
        let stored = books.stored.get(name)?;
        let is_told = stored.as_of != crate::Time::default()
            && (&stored.problem, figures(stored)) == (&status.problem, figures(&status));
        let queue =
            Reference { key: Key::global(name.clone()), uid: books.objects.get(name)?.uid.clone() };
        (!is_told).then_some(Action::ReportQueue { queue, status })
    }
}
