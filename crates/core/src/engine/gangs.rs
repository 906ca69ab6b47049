//! Gangs: who belongs to each, the objects that declare them, and what they have lost.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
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
    /// It has lost members to preemption since it was last whole.
    pub preempted: bool,
    /// For a native group's status.
    pub progress: Option<Progress>,
}

pub struct Vacancy {
    pub member: Member,
    pub role: Option<Name>,
    pub node: Option<Name>,
}

pub struct Shortage {
    /// Holds expire then, and it can be released.
    pub grace_ends: Time,
    pub awaits_stage: bool,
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
    ids: BTreeMap<(Name, GangName), GangId>,
    pub groups: FxHashMap<(GroupKind, Key), Group>,
    /// Native and composite groups, by their parent's key.
    pub by_parent: BTreeSet<(Key, GroupKind, Name)>,
    /// Namespaces in which pods may now belong under another root.
    pub changed_trees: BTreeSet<Name>,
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
        group.filter(|group| group.kind != GroupKind::Job || group.uid == gang.name.run)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Gang> {
        self.ids.values().map(|id| &self[*id])
    }

    pub fn ids(&self) -> impl Iterator<Item = GangId> {
        self.ids.values().copied()
    }

    pub fn has_members(&self, kind: GroupKind, key: &Key) -> bool {
        !self.declared_by(kind, &key.namespace, Some(&key.name)).is_empty()
    }

    /// The newest gang of that name, however it is declared.
    pub fn find(&self, key: &Key) -> Option<GangId> {
        self.ids.values().copied().filter(|id| self[*id].key == *key).max()
    }

    /// Every run of the gangs of this kind with this name, or with any name.
    fn declared_by(&self, kind: GroupKind, namespace: &Name, name: Option<&Name>) -> Vec<GangId> {
        let first = GangName {
            declared_by: Some(kind),
            name: name.cloned().unwrap_or_default(),
            run: Name::default(),
        };
        let found =
            self.ids.range((namespace.clone(), first)..).take_while(|((within, gang), _)| {
                within == namespace
                    && gang.declared_by == Some(kind)
                    && name.is_none_or(|name| gang.name == *name)
            });
        found.map(|(_, id)| *id).collect()
    }

    /// A pod names its PodGroup, but belongs to the gang at the root of that group's tree.
    fn resolve(&self, namespace: &Name, name: &GangName) -> GangName {
        let key = || (GroupKind::Native, Key::new(namespace.clone(), name.name.clone()));
        let group = (name.declared_by == Some(GroupKind::Native)).then(|| self.groups.get(&key()));
        match group.flatten().and_then(|group| self.root_of(group).ok()) {
            Some(root) => GangName {
                declared_by: Some(root.kind),
                name: root.key.name.clone(),
                ..name.clone()
            },
            None => name.clone(),
        }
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
            preempted: false,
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

fn is_independent(group: &Group) -> bool {
    group.policy == Policy::Independent
}

impl Engine {
    pub(super) fn change_group(&mut self, kind: GroupKind, key: &Key, new: Option<Group>) {
        let queue_changed = self.book_group(kind, key, new.as_ref());
        self.note_declared(kind, key, new.as_ref());
        let old = self.gangs.groups.remove(&(kind, key.clone()));
        let terms = |group: &Group| Group { condition: None, ..group.clone() };
        let unchanged = old.as_ref().map(terms) == new.as_ref().map(terms);
        let child = |group: &Option<Group>| {
            let parent = Key::new(key.namespace.clone(), group.as_ref()?.context.parent.clone()?);
            Some((parent, kind, key.name.clone()))
        };
        let (was_child, is_child) = (child(&old), child(&new));
        let is_in_tree = kind == GroupKind::Composite || was_child.is_some() || is_child.is_some();
        if let Some(entry) = was_child {
            self.gangs.by_parent.remove(&entry);
        }
        self.gangs.by_parent.extend(is_child);
        self.gangs.groups.extend(new.map(|group| ((kind, key.clone()), group)));
        if unchanged {
            return;
        }
        if is_in_tree {
            self.gangs.changed_trees.insert(key.namespace.clone());
        }
        let mut concerned = self.gangs.declared_by(kind, &key.namespace, Some(&key.name));
        if queue_changed && kind != GroupKind::Job && self.lists.is_empty() {
            let owner = Some((kind, key.name.clone()));
            let made = self.gangs.groups.values();
            let made =
                made.filter(|it| it.context.owner == owner && it.key.namespace == key.namespace);
            concerned.extend(made.flat_map(|it| {
                self.gangs.declared_by(it.kind, &key.namespace, Some(&it.key.name))
            }));
        }
        for id in concerned {
            let gang = &self.gangs[id];
            self.set_independent(
                id,
                self.gangs.group_of(gang).map_or(gang.independent, is_independent),
            );
            if queue_changed {
                self.gangs[id].members.clone().into_iter().for_each(|pod| self.touch_pod(pod));
            }
        }
    }

    /// Once for a whole batch of changes to trees of groups.
    pub(super) fn regroup(&mut self) {
        let mut gangs = Vec::new();
        for namespace in std::mem::take(&mut self.gangs.changed_trees) {
            for kind in [GroupKind::Native, GroupKind::Composite] {
                gangs.extend(self.gangs.declared_by(kind, &namespace, None));
            }
        }
        for id in gangs {
            self.touched.insert(Unit::Gang(id));
            for pod in self.gangs.get(id).map_or_default(|gang| gang.members.clone()) {
                self.link(pod, self.pods[pod].link.as_ref().map(|link| link.declared.clone()));
                self.touch_pod(pod);
            }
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
        let namespace = pod.reference.key.namespace.clone();
        let name = membership.as_ref().map(|new| self.gangs.resolve(&namespace, &new.gang));
        if let (Some(link), Some(new)) = (&mut pod.link, &membership)
            && Some(&self.gangs[link.gang].name) == name.as_ref()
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
        let (pod, Some((declared, name))) = (&mut self.pods[id], membership.zip(name)) else {
            return;
        };
        let gang_id = self.gangs.find_or_create(&namespace, &name);
        let finished = match pod.phase {
            Phase::Succeeded { finished: Some(finished) } => finished,
            _ => pod.created,
        };
        pod.link = Some(Box::new(Link {
            gang: gang_id,
            declared,
            cast: None,
            finished,
            credited: false,
            stake: None,
        }));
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
            let member = self.device_stand_in(id).stand_in();
            let role = self.pods[id].role().cloned();
            self.gangs[gang].vacancies.push_front(Vacancy { member, role, node });
        }
    }
}
