//! Which pods need each other in order to work, whether or not the scheduler knows it.

use rustc_hash::FxHashMap;
use windlass_core::object::{Group, GroupKind, JobProgress, Key, Kind, Name, Object, Pod, Policy};

use super::World;
use super::work::{GangKey, Minimum};

#[derive(Default)]
pub struct Groups(FxHashMap<(GroupKind, Key), (Group, Option<Minimum>)>);

impl Groups {
    pub fn get(&self, kind: GroupKind, key: &Key) -> Option<&Group> {
        self.0.get(&(kind, key.clone())).map(|(group, _)| group)
    }

    /// `None` for a pod that works on its own.
    pub fn gang_of(&self, pod: &Pod) -> Option<(GangKey, Minimum)> {
        let membership = pod.membership.as_ref()?;
        let gang = &membership.gang;
        let key = Key { namespace: pod.key.namespace.clone(), name: gang.name.clone() };
        let Some(kind) = gang.declared_by else {
            let minimum = Minimum::Members(membership.min_count.unwrap_or(1));
            return Some((GangKey { declared_by: None, key, run: gang.run.clone() }, minimum));
        };
        let minimum = match self.0.get(&(kind, key.clone())) {
            Some((_, minimum)) => (*minimum)?,
            None if kind.is_workload() => return None,
            // The group may yet appear.
            None => Minimum::Members(1),
        };
        // One object can declare several gangs, as a LeaderWorkerSet does.
        let run =
            if matches!(kind, GroupKind::Owner(_)) { gang.run.clone() } else { Name::default() };
        Some((GangKey { run, ..declared(kind, key) }, minimum))
    }
}

fn declared(kind: GroupKind, key: Key) -> GangKey {
    GangKey { declared_by: Some(kind), key, run: Name::default() }
}

impl World<'_> {
    /// `progress` is that of the Job whose group it is.
    pub(super) fn apply_group(&mut self, mut group: Group, progress: Option<JobProgress>) {
        let minimum = match &group.policy {
            Policy::Gang(gang) => Some(match progress.or(gang.progress) {
                Some(JobProgress { completions, finished }) => {
                    let left = completions.unwrap_or(gang.min_count).saturating_sub(finished);
                    Minimum::Running(gang.min_count.min(left))
                }
                None => Minimum::Members(gang.min_count),
            }),
            Policy::Independent | Policy::Broken(_) => None,
        };
        if let Some(minimum) = minimum {
            self.work.set_minimum(self.now, &declared(group.kind, group.key.clone()), minimum);
        }
        let old = self.groups.get(group.kind, &group.key);
        group.condition = old.and_then(|old| old.condition.clone()).or(group.condition);
        if old != Some(&group) {
            self.publish(Object::Group(group.clone()));
        }
        let (kind, key) = (group.kind, group.key.clone());
        self.groups.0.insert((kind, key.clone()), (group, minimum));
        if kind == GroupKind::Native {
            self.stamp_members(&key);
        }
    }

    pub(super) fn write_group_status(&mut self, group: Group) {
        if let Some((stored, _)) = self.groups.0.get_mut(&(group.kind, group.key.clone())) {
            stored.condition.clone_from(&group.condition);
            self.publish(Object::Group(group));
        }
    }

    pub(super) fn delete_group(&mut self, kind: GroupKind, key: Key) {
        if let Some((group, _)) = self.groups.0.remove(&(kind, key.clone())) {
            self.release_group_claims(&group.uid);
        }
        self.publish_deletion(Kind::Group(kind), key);
    }
}
