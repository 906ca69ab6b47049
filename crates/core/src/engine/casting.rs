//! Fits a gang's declared roles to the members that it has.

use std::collections::BTreeSet;

use super::PodId;
use super::gangs::Gang;
use super::pods::Pods;
use crate::object::{GangPolicy, Layout, Name, RolePolicy, Split};

/// Returns the members that are in a copy of a split role, each with that copy's name.
pub fn cast(
    policy: &mut GangPolicy,
    gang: &Gang,
    members: &[PodId],
    pods: &Pods,
) -> Vec<(PodId, Name)> {
    let mut sizes = members.iter().filter_map(|pod| pods[*pod].link.as_ref()?.declared.max_size);
    // Either way, the members that its minimum counts on may never come.
    if (policy.layout.only_to_start && gang.whole_at > 0) || sizes.any(|most| most < policy.size) {
        (policy.min_count, policy.layout.min_roles) = (1, None);
        policy.layout.roles.clear();
    }
    let mut casting = Casting { gang, pods, uncast: members.to_vec(), cast: Vec::new() };
    casting.split_roles(&mut policy.layout);
    casting.cast
}

struct Casting<'a> {
    gang: &'a Gang,
    pods: &'a Pods,
    uncast: Vec<PodId>,
    cast: Vec<(PodId, Name)>,
}

impl Casting<'_> {
    fn split_roles(&mut self, layout: &mut Layout) {
        for role in &mut layout.roles {
            match role.split.take() {
                Some(split) => *role = self.copies(role, &split),
                None => self.split_roles(&mut role.layout),
            }
        }
    }

    fn copies(&mut self, pattern: &RolePolicy, split: &Split) -> RolePolicy {
        let prefix = format!("{}/", pattern.name);
        let lost = self.gang.vacancies.iter().filter_map(|vacancy| vacancy.role.clone());
        let mut names: BTreeSet<Name> = lost.filter(|name| name.starts_with(&prefix)).collect();
        self.uncast.retain(|pod| {
            let labels = &self.pods[*pod].member.identity.labels;
            let values: Option<Vec<&str>> =
                split.by.iter().map(|key| Some(&**labels.get(key)?)).collect();
            let Some(values) = values.filter(|_| split.selector.matches(labels)) else {
                return true;
            };
            let name = Name::from(format!("{prefix}{}", values.join("/")));
            names.insert(name.clone());
            self.cast.push((*pod, name));
            false
        });
        // Copies that have no pods yet. No label value has a `#`.
        let absent = (names.len() as u32..split.copies).map(|at| format!("{prefix}#{at}").into());
        let copy = |name| RolePolicy { name, ..pattern.clone() };
        let roles = names.into_iter().chain(absent).map(copy).collect();
        RolePolicy {
            name: pattern.name.clone(),
            min_count: pattern.min_count.saturating_mul(split.copies),
            layout: Layout { roles, min_roles: Some(split.copies), ..Layout::default() },
            ..RolePolicy::default()
        }
    }
}
