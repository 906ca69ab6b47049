//! A gang as a tree of roles: what each has, what it lacks, and what to ask `fit` for.

use rustc_hash::FxHashMap;

use super::census::Census;
use super::pods::Pods;
use super::{Engine, PodId};
use crate::model::Identity;
use crate::object::{GangPolicy, Layout, Name, RolePolicy, Template};
use crate::placement::{Applicant, Parts, Role};

/// The members of one leaf role.
#[derive(Default)]
pub struct Crew {
    pub running: Vec<PodId>,
    pub ready: Vec<PodId>,
    pub blocked: Vec<PodId>,
    succeeded: usize,
}

pub struct Need<'p> {
    pub name: Option<&'p Name>,
    pub topology_key: Option<&'p Name>,
    pub layout: &'p Layout,
    /// Set while some of its pods have yet to be created. Those that exist start as they come.
    pub later: Option<&'p Template>,
    /// `ready` and `blocked` are empty unless it is a leaf.
    pub crew: Crew,
    /// Those that lack least come first.
    pub children: Vec<Need<'p>>,
    min_roles: usize,
    /// Members that it needs when it has none, members that it needs now, and members to spare.
    pub full: usize,
    pub missing: usize,
    pub surplus: usize,
    /// How many of the missing ones cannot be placed yet.
    pub lacking: usize,
    /// Its own minimum of members, less those that it has.
    pub short_of_total: usize,
    available: usize,
}

impl<'p> Need<'p> {
    pub fn of(
        policy: &'p GangPolicy,
        census: &Census,
        ready: Vec<PodId>,
        blocked: Vec<PodId>,
        pods: &Pods,
    ) -> Self {
        let (topology_key, layout) = (policy.topology_key.as_ref(), &policy.layout);
        if layout.roles.is_empty() {
            let crew = Crew { running: census.running.clone(), ready, blocked, succeeded: 0 };
            let mut need = Self::leaf(None, census.to_run(policy), crew, layout);
            (need.topology_key, need.full) = (topology_key, policy.min_count as usize);
            return need;
        }
        let mut crews: FxHashMap<Option<Name>, Crew> = FxHashMap::default();
        let mut enlist = |members: &[PodId], add: fn(&mut Crew, PodId)| {
            members
                .iter()
                .for_each(|pod| add(crews.entry(pods[*pod].role().cloned()).or_default(), *pod));
        };
        enlist(&census.running, |crew, pod| crew.running.push(pod));
        enlist(&ready, |crew, pod| crew.ready.push(pod));
        enlist(&blocked, |crew, pod| crew.blocked.push(pod));
        enlist(&census.succeeded, |crew, _| crew.succeeded += 1);
        let mut muster = Muster {
            crews,
            forgiven: census.deleted_successes as usize,
            has_been_whole: census.has_been_whole,
        };
        let mut children = muster.roles(layout);
        let min_roles = layout.min_roles.map_or(children.len(), |min| min as usize);
        // Members of no known role are extras.
        let mut others = Crew::default();
        for crew in muster.crews.into_values() {
            others.running.extend(crew.running);
            others.ready.extend(crew.ready);
            others.succeeded += crew.succeeded;
        }
        others.running.sort();
        others.ready.sort();
        let has_others = others.running.len() + others.ready.len() + others.succeeded > 0;
        children.extend(has_others.then(|| Self::leaf(None, 0, others, &NO_LAYOUT)));
        let min_count = policy.min_count.saturating_sub(census.deleted_successes) as usize;
        Self {
            topology_key,
            ..Self::inner(min_count, min_roles + usize::from(has_others), children, layout)
        }
    }

    fn leaf(name: Option<&'p Name>, to_run: usize, crew: Crew, layout: &'p Layout) -> Self {
        let missing = to_run.saturating_sub(crew.running.len());
        Self {
            name,
            topology_key: None,
            layout,
            later: None,
            children: Vec::new(),
            min_roles: 0,
            full: to_run + crew.succeeded,
            missing,
            surplus: crew.running.len().saturating_sub(to_run),
            lacking: missing.saturating_sub(crew.ready.len()),
            short_of_total: 0,
            available: crew.ready.len(),
            crew,
        }
    }

    fn inner(
        min_count: usize,
        min_roles: usize,
        mut children: Vec<Self>,
        layout: &'p Layout,
    ) -> Self {
        children.sort_by_key(|child| {
            (child.missing > 0, child.crew.running.is_empty(), child.lacking_now())
        });
        let crew = Crew {
            running: children.iter().flat_map(|child| &child.crew.running).copied().collect(),
            succeeded: children.iter().map(|child| child.crew.succeeded).sum(),
            ..Crew::default()
        };
        let absent_roles = min_roles.saturating_sub(children.len());
        let needed = |count: fn(&Self) -> usize| {
            absent_roles + children.iter().take(min_roles).map(count).sum::<usize>()
        };
        let (has, available) =
            (crew.running.len() + crew.succeeded, children.iter().map(Self::offered).sum());
        let short_of_total = min_count.saturating_sub(has);
        let (full, missing, lacking) =
            (needed(|c| c.full), needed(|c| c.missing), needed(Self::lacking_now));
        Self {
            full: full.max(min_count),
            missing: missing.max(short_of_total),
            surplus: has.saturating_sub(min_count),
            lacking: lacking.max(short_of_total.saturating_sub(available)),
            short_of_total,
            available,
            children,
            min_roles,
            ..Self::leaf(None, 0, crew, layout)
        }
    }

    /// Templates stand in for a later stage, so it lacks nothing.
    fn lacking_now(&self) -> usize {
        if self.later.is_some() { 0 } else { self.lacking }
    }

    fn offered(&self) -> usize {
        match self.later {
            Some(_) => self.missing,
            None if self.lacking > 0 => 0,
            None => self.available,
        }
    }

    /// Itself or, if it has its minimum, a further role that has only some of its pods.
    pub fn first_incomplete(&self) -> Option<&Self> {
        let started = self.children.iter().filter(|role| self.missing == 0 && role.available > 0);
        let own = Some(self).filter(|need| need.lacking > 0);
        own.or_else(|| started.into_iter().find_map(Self::first_incomplete))
    }

    /// The leaves that its minimum rests on.
    pub fn needed_leaves(&self) -> Vec<&Self> {
        match self.children.is_empty() {
            true => vec![self],
            false => {
                self.children.iter().take(self.min_roles).flat_map(Self::needed_leaves).collect()
            }
        }
    }
}

static NO_LAYOUT: Layout = Layout {
    preferred_topology: None,
    evicted_whole: false,
    roles: Vec::new(),
    min_roles: None,
    only_to_start: false,
};

struct Muster {
    crews: FxHashMap<Option<Name>, Crew>,
    /// Successes that were deleted, whose roles are no longer known.
    forgiven: usize,
    /// Then every stage has come, and a member that is missing is lost.
    has_been_whole: bool,
}

impl Muster {
    fn roles<'p>(&mut self, layout: &'p Layout) -> Vec<Need<'p>> {
        layout.roles.iter().map(|role| self.role(role)).collect()
    }

    fn role<'p>(&mut self, role: &'p RolePolicy) -> Need<'p> {
        let (min_count, layout) = (role.min_count as usize, &role.layout);
        let need = if layout.roles.is_empty() && layout.min_roles.is_none() {
            let mut crew = self.crews.remove(&Some(role.name.clone())).unwrap_or_default();
            let exist = crew.running.len() + crew.succeeded + crew.ready.len() + crew.blocked.len();
            let forgiven = self.forgiven.min(min_count.saturating_sub(exist));
            // A role that starts again does so as it first did.
            let is_starting = !self.has_been_whole || (crew.running.is_empty() && exist > 0);
            let is_later = role.later.is_some() && crew.succeeded == 0 && is_starting;
            if !is_later {
                (self.forgiven, crew.succeeded) =
                    (self.forgiven - forgiven, crew.succeeded + forgiven);
            }
            let leaf = Need::leaf(
                Some(&role.name),
                min_count.saturating_sub(crew.succeeded),
                crew,
                layout,
            );
            Need { later: role.later.as_deref().filter(|_| is_later && leaf.lacking > 0), ..leaf }
        } else {
            let min_roles = layout.min_roles.map_or(layout.roles.len(), |min| min as usize);
            Need::inner(min_count, min_roles, self.roles(layout), layout)
        };
        Need { topology_key: role.topology_key.as_ref(), ..need }
    }
}

/// The applicants of a request, each with its pod if that exists.
#[derive(Default)]
pub struct Roster {
    pub applicants: Vec<Applicant>,
    pub pods: Vec<Option<PodId>>,
}

impl Engine {
    /// What to ask for this role: what it is missing or, with `more`, at least one further part.
    pub(super) fn role_for(
        &mut self,
        need: &Need,
        more: bool,
        roster: &mut Roster,
        namespace: &Name,
    ) -> Option<Role> {
        let wants_more = more && need.missing == 0;
        if need.lacking_now() > 0 {
            return None;
        }
        let first = roster.applicants.len();
        let (min, parts) = if need.children.is_empty() {
            roster.applicants.extend(need.crew.ready.iter().map(|pod| self.applicant(*pod)));
            roster.pods.extend(need.crew.ready.iter().copied().map(Some));
            if let Some(template) = need.later {
                roster.applicants.resize(first + need.missing, self.stand_in(template, namespace));
                roster.pods.resize(roster.applicants.len(), None);
            }
            (need.missing, Parts::Applicants(first..roster.applicants.len()))
        } else {
            let children = need.children.iter();
            let roles =
                children.filter_map(|child| self.role_for(child, wants_more, roster, namespace));
            (need.min_roles, Parts::Roles(roles.collect()))
        };
        if wants_more && roster.applicants.len() == first {
            return None;
        }
        Some(Role {
            min: if wants_more { 1 } else { min },
            confinement: self.confinement(need),
            parts,
        })
    }

    pub(super) fn stand_in(&mut self, template: &Template, namespace: &Name) -> Applicant {
        let identity = Identity { namespace: namespace.clone(), labels: template.labels.clone() };
        let member =
            self.cluster.catalog.member(identity, &Name::default(), template.shape.clone());
        Applicant::from(member.stand_in())
    }
}
