//! Joins native PodGroups under a CompositePodGroup into one gang of roles.

use super::gangs::Gangs;
use crate::Wait;
use crate::object::{GangPolicy, Group, GroupKind, Key, Layout, Name, Policy, Problem, RolePolicy};

/// Upstream's limit, counting the PodGroups at the bottom.
const DEEPEST_TREE: usize = 4;

impl Gangs {
    /// The composites above a group, nearest first, as far as they can be followed.
    pub fn ancestors<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Group> {
        let parent = |group: &Group| {
            let key = Key::new(group.key.namespace.clone(), group.context.parent.clone()?);
            self.groups.get(&(GroupKind::Composite, key))
        };
        std::iter::successors(parent(group), move |group| parent(group)).take(DEEPEST_TREE - 1)
    }

    /// The top of the group's tree, which may be itself, or why it cannot be reached.
    pub fn root_of<'a>(&'a self, group: &'a Group) -> Result<&'a Group, Wait> {
        let top = self.ancestors(group).last().unwrap_or(group);
        let Some(parent) = top.context.parent.clone() else { return Ok(top) };
        if self.ancestors(top).next().is_none() {
            return Err(Wait::MissingGroup { kind: GroupKind::Composite, name: parent });
        }
        let name = &group.key.name;
        let text =
            format!("the parents of {name} form a cycle or a tree more than {DEEPEST_TREE} deep");
        Err(Wait::Problem(Problem::Invalid(text.into())))
    }

    pub fn children<'a>(&'a self, parent: &'a Group) -> impl Iterator<Item = &'a Group> {
        let first = (parent.key.clone(), GroupKind::Native, Name::default());
        let named = self.by_parent.range(first..).take_while(|(key, ..)| *key == parent.key);
        named.filter(|_| parent.kind == GroupKind::Composite).filter_map(|(key, kind, name)| {
            self.groups.get(&(*kind, Key::new(key.namespace.clone(), name.clone())))
        })
    }

    pub fn policy_of_tree(&self, root: &Group) -> Result<GangPolicy, Wait> {
        let RolePolicy { topology_key, layout, .. } = self.role_of(root, 1)?;
        Ok(GangPolicy { min_count: 1, size: u32::MAX, topology_key, progress: None, layout })
    }

    fn role_of(&self, group: &Group, depth: usize) -> Result<RolePolicy, Wait> {
        let policy = match &group.policy {
            Policy::Gang(policy) => policy.clone(),
            Policy::Broken(problem) => return Err(Wait::Problem(problem.clone())),
            Policy::Independent => GangPolicy::default(),
        };
        let GangPolicy { mut min_count, topology_key, mut layout, .. } = policy;
        if group.kind == GroupKind::Composite {
            let children = self.children(group).filter(|_| depth < DEEPEST_TREE);
            let roles =
                children.map(|child| self.role_of(child, depth + 1)).collect::<Result<_, _>>()?;
            layout =
                Layout { roles, min_roles: Some(std::mem::take(&mut min_count).max(1)), ..layout };
        }
        Ok(RolePolicy {
            name: group.key.name.clone(),
            min_count,
            topology_key,
            layout,
            ..RolePolicy::default()
        })
    }
}
