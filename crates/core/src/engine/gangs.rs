//! Gangs: who belongs to each, the objects that declare them, and what they have lost.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::outbox::Task;
use super::pods::Link;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::intern::Interned;
use crate::model::Member;
use crate::object::{GangName, Group, GroupKind, Key, Membership, Name, Owner, Phase, Policy};
use crate::{Time, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GangId(u64);

pub struct Gang {
    pub key: Key,
    pub name: GangName,
    pub members: BTreeSet<PodId>,
    /// A Job that is no gang: each member is placed on its own.
    pub independent: bool,
    pub freshness: Freshness,
    /// Members lost since the gang was last whole, latest first. Their successors may not exist.
    pub vacancies: VecDeque<Vacancy>,
    pub deleted_successes: u32,
    pub deleted_successes_owner: Option<Interned<Owner>>,
    /// The highest minimum that we have seen it meet in this run.
    pub whole_at: u32,
    pub shortage: Option<Shortage>,
    /// Its members are being evicted.
    pub releasing: bool,
    /// For a native group's status.
    pub progress: Option<Progress>,
}

pub struct Vacancy {
    pub member: Member,
    pub node: Option<Name>,
}

pub struct Shortage {
    /// Holds expire then.
    pub grace_ends: Time,
    pub release_after: Time,
    pub announced: bool,
}

pub enum Progress {
    Started,
    Waiting(Arc<Wait>),
}

/// Whether the group object can be trusted to be as new as the gang's pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Doubtful { first_joined: Time, last_joined: Time },
    Reading,
    Confirmed,
}

#[derive(Default)]
pub struct Gangs {
    states: FxHashMap<GangId, Gang>,
    ids: FxHashMap<(Name, GangName), GangId>,
    pub groups: FxHashMap<(GroupKind, Key), Group>,
    last_id: u64,
}

impl Index<GangId> for Gangs {
    type Output = Gang;

    fn index(&self, id: GangId) -> &Gang {
        &self.states[&id]
    }
}

impl IndexMut<GangId> for Gangs {
    fn index_mut(&mut self, id: GangId) -> &mut Gang {
        self.get_mut(id).expect("the gang is known")
    }
}

impl Gangs {
    pub fn get(&self, id: GangId) -> Option<&Gang> {
        self.states.get(&id)
    }

    pub fn get_mut(&mut self, id: GangId) -> Option<&mut Gang> {
        self.states.get_mut(&id)
    }

    pub fn group_of(&self, gang: &Gang) -> Option<&Group> {
        let group = self.groups.get(&(gang.name.declared_by?, gang.key.clone()));
        group.filter(|group| name_of(group) == gang.name)
    }

    fn declared_by(&self, group: &Group) -> Option<GangId> {
        self.ids.get(&(group.key.namespace.clone(), name_of(group))).copied()
    }

    fn find_or_create(&mut self, namespace: &Name, name: &GangName) -> GangId {
        let index = (namespace.clone(), name.clone());
        if let Some(id) = self.ids.get(&index) {
            return *id;
        }
        let mut gang = Gang {
            key: Key::new(namespace.clone(), name.name.clone()),
            name: name.clone(),
            members: BTreeSet::new(),
            independent: false,
            freshness: Freshness::Confirmed,
            vacancies: VecDeque::new(),
            deleted_successes: 0,
            deleted_successes_owner: None,
            whole_at: 0,
            shortage: None,
            releasing: false,
            progress: None,
        };
        gang.independent = self.group_of(&gang).is_some_and(is_independent);
        self.last_id += 1;
        let id = GangId(self.last_id);
        self.ids.insert(index, id);
        self.states.insert(id, gang);
        id
    }
}

fn name_of(group: &Group) -> GangName {
    let run = if group.kind == GroupKind::Job { group.uid.clone() } else { Name::default() };
    GangName { declared_by: Some(group.kind), name: group.key.name.clone(), run }
}

fn is_independent(group: &Group) -> bool {
    group.policy == Policy::Independent
}

impl Engine {
    pub(super) fn apply_group(&mut self, group: Group) {
        let gang = self.gangs.declared_by(&group);
        let (independent, index) = (is_independent(&group), (group.kind, group.key.clone()));
        let unchanged = self.gangs.groups.get(&index).is_some_and(|old| {
            (&old.uid, &old.policy, old.priority) == (&group.uid, &group.policy, group.priority)
        });
        self.gangs.groups.insert(index, group);
        if let Some(gang) = gang.filter(|_| !unchanged) {
            self.set_independent(gang, independent);
        }
    }

    pub(super) fn remove_group(&mut self, kind: GroupKind, key: &Key) {
        let group = self.gangs.groups.remove(&(kind, key.clone()));
        if let Some(gang) = group.and_then(|group| self.gangs.declared_by(&group)) {
            self.touched.insert(Unit::Gang(gang));
        }
    }

    pub(super) fn set_independent(&mut self, id: GangId, independent: bool) {
        self.touched.insert(Unit::Gang(id));
        if std::mem::replace(&mut self.gangs[id].independent, independent) != independent {
            self.gangs[id].members.clone().into_iter().for_each(|pod| self.touch_pod(pod));
        }
    }

    pub(super) fn link(&mut self, id: PodId, membership: Option<Membership>) {
        let pod = &mut self.pods[id];
        if let (Some(link), Some(new)) = (&mut pod.link, &membership)
            && link.declared.gang == new.gang
        {
            // What we have bound or marked counts before the watch echoes it.
            let (old, marks) = (link.declared.marks, new.marks);
            link.declared = new.clone();
            link.declared.marks.started_with = marks.started_with.or(old.started_with);
            link.declared.marks.deleted_successes =
                marks.deleted_successes.max(old.deleted_successes);
            return;
        }
        self.unlink(id);
        let (pod, Some(declared)) = (&mut self.pods[id], membership) else { return };
        let gang_id = self.gangs.find_or_create(&pod.reference.key.namespace, &declared.gang);
        let finished = match pod.phase {
            Phase::Succeeded { finished: Some(finished) } => finished,
            _ => pod.created,
        };
        pod.link = Some(Box::new(Link { gang: gang_id, declared, finished, credited: false }));
        let gang = &mut self.gangs[gang_id];
        gang.members.insert(id);
        gang.freshness = match gang.freshness {
            Freshness::Doubtful { first_joined, .. } => {
                Freshness::Doubtful { first_joined, last_joined: self.now }
            }
            Freshness::Confirmed => {
                Freshness::Doubtful { first_joined: self.now, last_joined: self.now }
            }
            Freshness::Reading => Freshness::Reading,
        };
    }

    fn unlink(&mut self, pod: PodId) {
        let Some(link) = self.pods[pod].link.take() else { return };
        let (id, gang) = (link.gang, &mut self.gangs[link.gang]);
        gang.members.remove(&pod);
        if link.credited {
            gang.deleted_successes += 1;
            gang.deleted_successes_owner = self.pods[pod].owner.clone();
        }
        if !gang.members.is_empty() {
            self.touched.extend((!gang.independent).then_some(Unit::Gang(id)));
            return;
        }
        self.forget(Unit::Gang(id));
        self.releasable.remove(&id);
        self.timers.cancel(&Timer::Grace(id));
        self.outbox.cancel_report(&Task::ReportGroup(id));
        if let Some(gang) = self.gangs.states.remove(&id) {
            self.gangs.ids.remove(&(gang.key.namespace, gang.name));
        }
    }

    /// A member that was running has succeeded or is lost. `witnessed` is false if it was already
    /// so when we first saw it.
    pub(super) fn note_departure(&mut self, id: PodId, witnessed: bool) {
        let pod = &mut self.pods[id];
        let Some(link) = &mut pod.link else { return };
        let gang = &self.gangs[link.gang];
        if let Phase::Succeeded { .. } = pod.phase {
            if witnessed {
                (link.finished, link.credited) = (self.now, true);
            }
        } else if !gang.independent {
            let seated = pod.seat.occupant().map(|occupant| &self.cluster.occupants[occupant]);
            let node = seated.map(|seated| self.cluster.nodes[seated.node].name.clone());
            // Its successor's claims may be new ones.
            let gang = link.gang;
            let member = Member { mounts: None, ..self.device_stand_in(id) };
            self.gangs[gang].vacancies.push_front(Vacancy { member, node });
        }
    }
}
