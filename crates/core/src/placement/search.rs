//! The search behind `fit`: count, then place greedily, then try to prove failure, and only then
//! backtrack.

use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::kinds::{Branch, Kind, Plan};
use super::ranking::{Rankings, Scope};
use super::{Effort, Fit, Obstacle, Placement, Request, volumes};
use crate::model::{NodeId, Occupant, Presence, Savepoint, Trial};

/// Steps at the lowest effort. A step is about the work of looking at one node.
const QUICK_BUDGET: u64 = 20_000;
const STEPS_PER_PLACEMENT: u64 = 20;
/// Up to this many applicants and nodes with room, the utmost effort has no limit.
const ALWAYS_DECIDED: (usize, usize) = (8, 6);
/// Backtracking recurses once per member, and would get nowhere in a larger role.
const DEEPEST_BACKTRACKING: usize = 256;

/// What else must succeed once a role is placed. If it fails, the role is placed another way.
pub type Rest<'r, S> = &'r mut dyn FnMut(&mut S) -> bool;

pub struct Search<'s, 'c> {
    pub rankings: &'s mut Rankings,
    pub trial: &'s mut Trial<'c>,
    pub request: &'s Request,
    pub plan: &'s Plan<'s>,
    /// Per kind, how many applicants are placed: always its first ones.
    pub taken: Vec<usize>,
    placed: Vec<(usize, Placement, Savepoint)>,
    budget: u64,
    gave_up: bool,
    /// More than counting resources was needed to reach the verdict.
    looked_closer: bool,
    /// Set while trying a domain that is only preferred, which is not worth backtracking for.
    pub hasty: bool,
    /// The nodes of the rack in which a node was last opened.
    pub open_rack: Vec<NodeId>,
    extras_left: usize,
}

impl<'s, 'c> Search<'s, 'c> {
    pub fn new(
        rankings: &'s mut Rankings,
        trial: &'s mut Trial<'c>,
        request: &'s Request,
        plan: &'s Plan<'s>,
    ) -> Self {
        Self {
            rankings,
            trial,
            request,
            plan,
            taken: vec![0; plan.kinds.len()],
            placed: Vec::new(),
            budget: 0,
            gave_up: false,
            looked_closer: false,
            hasty: false,
            open_rack: Vec::new(),
            extras_left: plan.latitude.extras,
        }
    }

    pub fn run(mut self, effort: Effort) -> Fit {
        self.budget = match effort {
            Effort::Utmost if self.is_small() => u64::MAX,
            _ => QUICK_BUDGET * 10u64.pow(effort as u32),
        };
        let solved = self.solve(&self.plan.root, self.plan.latitude.scope, &mut |_| true);
        if solved && self.placed.len() >= self.request.at_least {
            return Fit::Placed(self.placed.iter().map(|(_, placement, _)| *placement).collect());
        }
        self.rewind(0);
        if self.gave_up { Fit::Undecided(self.obstacle()) } else { Fit::NoRoom(self.obstacle()) }
    }

    fn is_small(&mut self) -> bool {
        let all_kinds = 0..self.plan.kinds.len();
        self.request.applicants.len() <= ALWAYS_DECIDED.0
            && self.nodes_with_room(all_kinds, None).len() <= ALWAYS_DECIDED.1
    }

    fn obstacle(&self) -> Obstacle {
        let mut roles = Vec::new();
        let mut branches = vec![&self.plan.root];
        while let Some(branch) = branches.pop() {
            let parts = branch.children.len().max(self.unplaced(branch.kinds.clone()));
            roles.push((branch.min, parts, branch.confinement.cloned()));
            branches.extend(branch.children.iter().rev());
        }
        let wanted = if self.looked_closer || roles.len() > 1 {
            let describe = |kind: &Kind| {
                (kind.demand.clone(), Some(kind.likeness.clone()), kind.applicants.len())
            };
            self.plan.kinds.iter().map(describe).collect()
        } else {
            let demands = self.unplaced_by_demand(self.plan.root.kinds.clone());
            demands.into_iter().map(|(demand, count)| (demand.clone(), None, count)).collect()
        };
        Obstacle { wanted, roles, at_least: self.request.at_least }
    }

    pub fn solve_parts(&mut self, role: &'s Branch<'s>, scope: Scope, rest: Rest<Self>) -> bool {
        if !role.children.is_empty() {
            return self.solve_roles(&role.children, role.min, scope, rest);
        }
        let solved = self.solve_members(role.kinds.clone(), role.min, scope, rest);
        if solved && self.extras_wanted() > 0 && self.unplaced(role.kinds.clone()) > 0 {
            let order = self.hardest_first(role.kinds.clone(), scope);
            let placed = self.place_greedily(&order, self.extras_wanted(), scope);
            self.extras_left = self.extras_left.saturating_sub(placed);
        }
        solved
    }

    fn extras_wanted(&self) -> usize {
        self.extras_left.max(self.request.at_least.saturating_sub(self.placed.len()))
    }

    fn solve_roles(
        &mut self,
        roles: &'s [Branch<'s>],
        need: usize,
        scope: Scope,
        rest: Rest<Self>,
    ) -> bool {
        if need == 0 {
            let solved = rest(self);
            for extra in roles.iter().filter(|_| solved) {
                let (before, extras_left) = (self.placed.len(), self.extras_left);
                if self.extras_wanted() > 0 && self.solve(extra, scope, &mut |_| true) {
                    self.extras_left = extras_left.saturating_sub(self.placed.len() - before);
                }
            }
            return solved;
        }
        let [first, others @ ..] = roles else { return false };
        roles.len() >= need
            && self.spend(STEPS_PER_PLACEMENT)
            && (self.solve(first, scope, &mut |search| {
                search.solve_roles(others, need - 1, scope, rest)
            }) || self.solve_roles(others, need, scope, rest))
    }

    fn solve_members(
        &mut self,
        kinds: Range<usize>,
        need: usize,
        scope: Scope,
        rest: Rest<Self>,
    ) -> bool {
        if self.most_by_count(kinds.clone(), scope) < need {
            return false;
        }
        self.looked_closer = true;
        let order = self.hardest_first(kinds.clone(), scope);
        if self.try_greedily(&order, need, scope, rest) {
            return true;
        }
        let is_whole_request = self.plan.root.children.is_empty();
        if self.hasty || need == 0 || (need == 1 && is_whole_request) {
            return false;
        }
        let easiest_first: Vec<usize> = order.iter().rev().copied().collect();
        if kinds.len() > 1 && self.try_greedily(&easiest_first, need, scope, rest) {
            return true;
        }
        if self.is_provably_impossible(kinds.clone(), need, scope) {
            return false;
        }
        self.try_each_affinity_domain(kinds, &order, need, scope, rest)
            || self.backtrack_from_start(&order, need, scope, rest)
    }

    /// Members with affinity gather where the first one lands, and that domain may be too small.
    fn try_each_affinity_domain(
        &mut self,
        kinds: Range<usize>,
        order: &[usize],
        need: usize,
        scope: Scope,
        rest: Rest<Self>,
    ) -> bool {
        let mut affinities =
            order.iter().filter_map(|k| self.plan.kinds[*k].checks.affinity.as_ref());
        let Some(affinity) = affinities.next() else { return false };
        let domains = &self.trial.neighbours[affinity.tallies[0]].domains;
        domains.divide(scope.unwrap_or(self.trial.nodes.by_name())).iter().any(|domain| {
            self.most_by_count(kinds.clone(), Some(domain)) >= need
                && self.spend(STEPS_PER_PLACEMENT * need as u64)
                && self.try_greedily(order, need, Some(domain), rest)
        })
    }

    /// Kinds that have the least room come first, then the largest.
    pub fn hardest_first(&mut self, kinds: Range<usize>, scope: Scope) -> Vec<usize> {
        let mut order: Vec<usize> = kinds.collect();
        order.sort_by_cached_key(|index| {
            let (kind, nodes) = (&self.plan.kinds[*index], &self.trial.nodes);
            let copies = self.rankings.of(&kind.demand, self.trial).copies(nodes, scope);
            let size = kind.demand.compute;
            (copies, Reverse((size.gpus, size.cpu, size.memory)))
        });
        order
    }

    fn try_greedily(
        &mut self,
        order: &[usize],
        need: usize,
        scope: Scope,
        rest: Rest<Self>,
    ) -> bool {
        let start = self.placed.len();
        let solved = self.place_greedily(order, need, scope) == need && rest(self);
        if !solved {
            self.rewind(start);
        }
        solved
    }

    /// Puts up to `most` applicants each on its best node, and returns how many found one.
    pub fn place_greedily(&mut self, order: &[usize], most: usize, scope: Scope) -> usize {
        let revisit = order.len() > 1 && self.depends_on_order(order);
        let mut count = 0;
        loop {
            let before = count;
            for kind in order {
                while count < most
                    && let Some(node) = self.best_node(*kind, scope)
                {
                    self.place(*kind, node);
                    count += 1;
                }
            }
            if count == before || !revisit {
                return count;
            }
        }
    }

    fn depends_on_order(&self, kinds: &[usize]) -> bool {
        kinds.iter().any(|kind| self.plan.kinds[*kind].checks.depends_on_order())
    }

    fn best_node(&mut self, index: usize, scope: Scope) -> Option<NodeId> {
        let (kind, nodes) = (&self.plan.kinds[index], &self.trial.nodes);
        let applicant = &self.request.applicants[*kind.applicants.get(self.taken[index])?];
        let ranking = self.rankings.of(&kind.demand, self.trial);
        let judge = |node| kind.judge(self.trial, node);
        let favourite = applicant.favourite.filter(|node| scope.is_none_or(|s| s.contains(node)));
        let favourite = favourite.and_then(|node| ranking.best(nodes, Some(&[node]), judge));
        if favourite.is_some() || scope.is_some() {
            return favourite.or_else(|| ranking.best(nodes, scope, judge));
        }
        let found = ranking.best(nodes, kind.tether.as_ref().map(|it| &it.nodes[..]), judge)?;
        Some(self.in_fullest_rack(index, found))
    }

    fn backtrack_from_start(
        &mut self,
        order: &[usize],
        need: usize,
        scope: Scope,
        rest: Rest<Self>,
    ) -> bool {
        if need > DEEPEST_BACKTRACKING {
            self.gave_up = true;
            return false;
        }
        let mut walk = Walk { scope, any_order: self.depends_on_order(order), ..Walk::default() };
        self.backtrack(order, need, 0, &mut walk, rest)
    }

    /// `state` is a hash of what is where, whatever the order in which it got there.
    fn backtrack(
        &mut self,
        order: &[usize],
        need: usize,
        state: u64,
        walk: &mut Walk,
        rest: Rest<Self>,
    ) -> bool {
        if !walk.visited.insert(state) {
            return false;
        }
        if need == 0 {
            return rest(self);
        }
        for (index, kind) in order.iter().enumerate() {
            let open = if walk.any_order { order } else { &order[index..] };
            if self.unplaced([*kind]) == 0 {
                continue;
            }
            if !self.spend(open.len() as u64)
                || self.most_by_count(open.iter().copied(), walk.scope) < need
            {
                return false;
            }
            for node in self.distinct_candidates(*kind, open, walk.scope) {
                if !self.spend(STEPS_PER_PLACEMENT) {
                    return false;
                }
                let start = self.placed.len();
                self.place(*kind, node);
                let step = BuildHasherDefault::<DefaultHasher>::new().hash_one((kind, node));
                if self.backtrack(open, need - 1, state.wrapping_add(step), walk, rest) {
                    return true;
                }
                self.rewind(start);
            }
        }
        false
    }

    /// The nodes that a kind can go to, best first, without those that are as good as an earlier
    /// one for every kind still to be placed.
    fn distinct_candidates(&mut self, index: usize, open: &[usize], scope: Scope) -> Vec<NodeId> {
        let (kinds, nodes) = (&self.plan.kinds, &self.trial.nodes);
        let mut found = self.rankings.of(&kinds[index].demand, self.trial).with_room(nodes, scope);
        let steps = (found.len() * open.len()) as u64;
        found.retain(|node| kinds[index].judge(self.trial, *node).is_some());
        if self.plan.root.children.is_empty() && kinds.iter().all(Kind::is_plain) {
            let mut traits = vec![Vec::new(); found.len()];
            for demand in open.iter().map(|kind| &kinds[*kind].demand) {
                let ranking = self.rankings.of(demand, self.trial);
                for (node, traits) in found.iter().zip(&mut traits) {
                    let usable = i64::from(ranking.copies_on(nodes, *node) > 0);
                    traits.extend(demand.requests.iter().map(|r| usable * nodes[*node].free(&r.0)));
                }
            }
            let (mut seen, mut traits) = (FxHashSet::default(), traits.into_iter());
            found.retain(|_| seen.insert(traits.next()));
        }
        self.spend(steps);
        found
    }

    fn spend(&mut self, steps: u64) -> bool {
        self.budget = self.budget.saturating_sub(steps);
        self.gave_up |= self.budget == 0;
        self.budget > 0
    }

    fn place(&mut self, kind: usize, node: NodeId) {
        let applicant = self.plan.kinds[kind].applicants[self.taken[kind]];
        let member = &self.request.applicants[applicant].member;
        let allotted = self.plan.tactic.allot(self.trial, member, node);
        let mut occupant = Occupant::new(node, allotted, Presence::Live);
        if let Some(mounts) = &member.mounts {
            occupant.volumes = volumes::plan(self.trial, mounts, node).unwrap_or_default();
        }
        let before = self.trial.savepoint();
        let occupant = self.trial.place(occupant);
        self.taken[kind] += 1;
        self.placed.push((kind, Placement { applicant, occupant }, before));
    }

    /// Takes back all but the first `keep` placements.
    pub fn rewind(&mut self, keep: usize) {
        if let Some((_, _, before)) = self.placed.get(keep) {
            self.trial.rewind(*before);
        }
        self.placed.drain(keep..).for_each(|(kind, _, _)| self.taken[kind] -= 1);
    }
}

#[derive(Default)]
struct Walk<'a> {
    scope: Scope<'a>,
    /// Whether an earlier kind may follow a later one.
    any_order: bool,
    visited: FxHashSet<u64>,
}
