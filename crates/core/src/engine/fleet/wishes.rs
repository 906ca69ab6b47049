//! Room for pods that do not exist yet: those that scalers expect, spare replicas, and groups that
//! are declared. They keep nobody out, but nodes are bought and kept for them.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::market::Want;
use crate::Time;
use crate::engine::{Engine, PodId};
use crate::model::Member;
use crate::nodes::Berth;
use crate::object::{
    Expectation, Group, GroupKind, Key, Name, Operator, Policy, Resources, SelectorIndex, Template,
    Toleration,
};
use crate::placement::{Applicant, Confinement, Request};
use crate::queues::{Amounts, Entry, QueueId};

/// Pods say more than their group does, so they get this long to come. Without them, the group's
/// word counts for that long.
const DECLARED: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(900));
/// More pods than this of one workload are not looked ahead for.
const MOST_WISHED: usize = 4096;

#[derive(Default)]
pub struct Wishes {
    expected: BTreeMap<Key, (Expectation, Time)>,
    declared: BTreeMap<(GroupKind, Key), (Resources, Time)>,
    /// What this round's wishes are charged, so that together they stay within their queues' limits.
    charges: Vec<(QueueId, Amounts)>,
    /// Some wish of the last round was not granted.
    pub lacks_room: bool,
}

impl Engine {
    pub(crate) fn expect(&mut self, expectation: Expectation) {
        let (expected, key) = (&mut self.fleet.wishes.expected, expectation.key.clone());
        let pods = expectation.pods;
        let old = match pods {
            0 => expected.remove(&key),
            _ => expected.insert(key, (expectation, self.now + Expectation::LASTS)),
        };
        if self.fleet.has_groups() && old.map_or(0, |(old, _)| old.pods) != pods {
            self.fleet.look_by(self.now + Duration::from_secs(1));
        }
    }

    pub(crate) fn note_declared(&mut self, kind: GroupKind, key: &Key, group: Option<&Group>) {
        let declared = &mut self.fleet.wishes.declared;
        match group.map(|group| &group.context.awaits_admission) {
            Some(Some(wanted)) => {
                declared.insert((kind, key.clone()), (wanted.clone(), self.now));
                self.note_shopper();
            }
            None if !declared.is_empty() => drop(declared.remove(&(kind, key.clone()))),
            _ => {}
        }
    }

    pub(super) fn serve_wishes(&mut self) {
        let (wishes, now) = (&mut self.fleet.wishes, self.now);
        wishes.expected.retain(|_, (_, until)| now < *until);
        wishes.lacks_room = false;
        if !self.fleet.manner.looks_ahead || !self.fleet.has_groups() {
            return;
        }
        self.serve_declared();
        self.serve_expected();
        for (model, count) in self.spare_replicas() {
            let member = self.successor_of(model);
            let member = self.with_tenure(member, super::spot::spare_tenure());
            self.wish_for(member, count, self.queue_of(model).ok());
        }
        for (queue, charge) in std::mem::take(&mut self.fleet.wishes.charges) {
            self.queues.tree.post(queue, Entry::Held, &charge, -1, now);
        }
    }

    fn serve_declared(&mut self) {
        for ((kind, key), (wanted, since)) in std::mem::take(&mut self.fleet.wishes.declared) {
            let (first, last) = (since + DECLARED.0, since + DECLARED.1);
            if self.now >= last || self.gangs.has_members(kind, &key) {
                continue;
            }
            self.fleet.look_by(if self.now < first { first } else { last });
            if self.now >= first {
                self.wish_for_group(kind, &key, &wanted);
            }
            self.fleet.wishes.declared.insert((kind, key), (wanted, since));
        }
    }

    /// Its members are taken to be alike, and to tolerate the taints named after what they ask for.
    fn wish_for_group(&mut self, kind: GroupKind, key: &Key, wanted: &Resources) -> Option<()> {
        let group = self.gangs.groups.get(&(kind, key.clone()))?;
        let Policy::Gang(policy) = &group.policy else { return None };
        let queue =
            self.queues.tree.resolve_label(&key.namespace, group.context.queue.as_ref()).ok()?;
        let count = Some(policy.min_count.max(1) as usize).filter(|count| *count <= MOST_WISHED)?;
        let mut template = Template::default();
        let shares = wanted.iter().map(|(name, all)| (name.clone(), (all - 1) / count as i64 + 1));
        template.shape.requests = shares.collect();
        template.shape.nodes.tolerations = (wanted.iter())
            .map(|(name, _)| Toleration {
                key: Some(name.clone()),
                operator: Operator::Exists,
                effect: None,
            })
            .collect();
        let level = policy.topology_key.clone().map(|key| self.cluster.catalog.topology(key));
        let members = vec![self.stand_in(&template, &key.namespace); count];
        let request = Request::flat(members, count, level.map(Confinement::to));
        self.grant(&Want { account: Some((queue, false)), gang: Some(key), ..Want::new(&request) })
    }

    fn serve_expected(&mut self) {
        let expected = &self.fleet.wishes.expected;
        let Some(lapse) = expected.values().map(|(_, until)| *until).min() else { return };
        let expected: Vec<Expectation> = expected.values().map(|(it, _)| it.clone()).collect();
        self.fleet.look_by(lapse);
        let census = self.count_replicas(&expected);
        for (Expectation { key, pods, template, .. }, (present, newest)) in
            expected.into_iter().zip(census)
        {
            let (member, queue) = match (newest, template) {
                (Some(pod), _) => {
                    let queue =
                        if self.pods[pod].ours { self.queue_of(pod) } else { Ok(QueueId::ROOT) };
                    let (member, tenure) = (self.successor_of(pod), self.newcomers_tenure(pod));
                    (self.with_tenure(member, tenure), queue)
                }
                (None, Some(pod)) => {
                    let queue = match pod.ours {
                        true => self
                            .queues
                            .tree
                            .resolve_label(&key.namespace, pod.standing.queue.as_ref()),
                        false => Ok(QueueId::ROOT),
                    };
                    let template = Template { labels: pod.labels, shape: pod.shape };
                    (self.stand_in(&template, &key.namespace).member, queue)
                }
                (None, None) => continue,
            };
            self.wish_for(member, pods.saturating_sub(present) as usize, queue.ok());
        }
    }

    /// For each: how many live pods it has, and the newest of them.
    fn count_replicas(&self, expected: &[Expectation]) -> Vec<(u32, Option<PodId>)> {
        let mut selectors = SelectorIndex::default();
        for (index, Expectation { key, selector, .. }) in expected.iter().enumerate() {
            selectors.insert(&index, &key.namespace, &selector.0);
        }
        let mut owners: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        let mut census = vec![(0, None); expected.len()];
        for (id, pod) in self.pods.entries().filter(|(_, pod)| pod.is_live()) {
            let identity = &pod.member.identity;
            let owners = owners.entry(identity.id()).or_insert_with(|| {
                let candidates = selectors.candidates(&identity.namespace, &identity.labels);
                candidates
                    .copied()
                    .filter(|it| expected[*it].selector.matches(&identity.labels))
                    .collect()
            });
            for index in owners {
                let (count, newest) = census[*index];
                census[*index] = (count + 1, newest.max(Some(id)));
            }
        }
        census
    }

    /// For as many of them as room can be found for. Without a queue, they could not start.
    fn wish_for(&mut self, member: Member, count: usize, queue: Option<QueueId>) {
        let request = Request::flat(vec![Applicant::from(member)], 1, None);
        let account = queue.filter(|queue| *queue != QueueId::ROOT).map(|queue| (queue, false));
        for followers in (0..count.min(MOST_WISHED)).rev().take_while(|_| queue.is_some()) {
            if self.grant(&Want { account, followers, ..Want::new(&request) }).is_none() {
                break;
            }
        }
    }

    fn grant(&mut self, want: &Want) -> Option<()> {
        let room = self.procure(want);
        self.fleet.wishes.lacks_room |= room.is_none();
        for (_, occupant) in room? {
            if let Some((queue, _)) = want.account {
                let charge = self.queues.charge_of(&self.cluster, &occupant);
                self.queues.tree.post(queue, Entry::Held, &charge, 1, self.now);
                self.fleet.wishes.charges.push((queue, charge));
            }
            self.add_ghost(occupant);
        }
        Some(())
    }

    /// Buys up to each group's minimum, and its warm spare.
    pub(super) fn keep_minimums(&mut self) {
        let groups = self.fleet.groups.iter();
        let wanting = groups.filter(|(_, it)| it.terms().min_nodes + it.terms().spare_nodes > 0);
        let wanting: Vec<Name> = wanting.map(|(name, _)| name.clone()).collect();
        let vacancies = if wanting.is_empty() { BTreeMap::new() } else { self.vacancies() };
        for name in wanting {
            let group = &self.fleet.groups[&name];
            let Ok(headroom) = self.headroom(group, &self.allowance()) else { continue };
            let (terms, serial) = (group.terms(), group.serial);
            let below_minimum = terms.min_nodes.saturating_sub(self.fleet.turnover.staying(group));
            let lacking = below_minimum.max(terms.spare_nodes.saturating_sub(vacancies[&name]));
            for index in 1..=lacking.min(headroom) {
                self.add_berth(&name, serial + u64::from(index), Berth::default());
            }
        }
    }

    /// What was decided on and is wanted no longer need not be ordered.
    pub(super) fn drop_unwanted_berths(&mut self) {
        let (nodes, now) = (&self.cluster.nodes, self.now);
        for group in self.fleet.groups.values_mut() {
            group.berths.retain_mut(|berth| {
                let is_wanted = nodes.is_occupied(&berth.name);
                berth.unwanted_since = (!is_wanted).then(|| berth.unwanted_since.unwrap_or(now));
                is_wanted || berth.is_ordered || berth.cause.is_none()
            });
        }
    }
}
