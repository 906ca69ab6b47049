//! Sorts a request's applicants into kinds that are interchangeable, so that a search never tries
//! the same arrangement under other names.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::devices::Tactic;
use super::neighbour_rules::NeighbourChecks;
use super::volumes::{self, Tether};
use super::{Confinement, Latitude, Parts, Request, Role};
use crate::Constraint;
use crate::intern::Interned;
use crate::model::{
    Cluster, Company, Demand, Member, Mounts, Neighbours, NodeId, Selection, SharedClaim, Term,
    Trial,
};

/// Everything beside its demand that decides where an applicant can go. Its labels matter only
/// through the rules that select it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Likeness {
    company: Option<Interned<Company>>,
    pub mounts: Option<Interned<Mounts>>,
    pub claims: Vec<SharedClaim>,
    terms_about_it: Vec<Interned<Term>>,
    /// Those of the request's own selections that match it.
    selected_by: Vec<Interned<Selection>>,
}

impl Likeness {
    pub fn is_sociable(&self) -> bool {
        self.company.is_some() || !self.terms_about_it.is_empty()
    }

    /// Whether that pod's coming or going changes where this one can go.
    pub fn minds(&self, pod: &Member, neighbours: &Neighbours) -> bool {
        let mut selections = self.company.iter().flat_map(|company| company.selections());
        let mut its_terms = pod.company.iter().flat_map(|company| &company.terms);
        selections.any(|selection| neighbours.matches(selection, &pod.identity))
            || its_terms.any(|term| self.terms_about_it.contains(term))
    }

    pub fn differs_only_in_volumes(&self, other: &Self) -> bool {
        (&self.company, &self.terms_about_it, &self.selected_by)
            == (&other.company, &other.terms_about_it, &other.selected_by)
    }
}

pub struct Kind {
    pub demand: Interned<Demand>,
    pub likeness: Likeness,
    pub checks: NeighbourChecks,
    pub applicants: Vec<usize>,
    pub tether: Option<Tether>,
    tactic: Rc<Tactic>,
}

impl Kind {
    /// Whether its demand alone decides where it can go.
    pub fn is_plain(&self) -> bool {
        !self.checks.can_reject() && self.likeness.mounts.is_none() && self.demand.needs.is_none()
    }

    /// The unmet preferences of a node that has room, or `None` if a rule forbids it.
    pub fn judge(&self, cluster: &Cluster, node: NodeId) -> Option<u32> {
        let allowed = !self.tether.as_ref().is_some_and(|it| it.excludes(node))
            && self.checks.allows(&cluster.neighbours, node)
            && self.volume_rejection(cluster, node).is_none();
        let fallbacks = allowed.then(|| self.judge_devices(cluster, node))?.ok()?;
        Some(self.checks.penalty(&cluster.neighbours, node) + fallbacks)
    }

    pub fn judge_devices(&self, cluster: &Cluster, node: NodeId) -> Result<u32, Constraint> {
        self.tactic.judge(cluster, &self.demand, &self.likeness.claims, node)
    }

    pub fn volume_rejection(&self, cluster: &Cluster, node: NodeId) -> Option<Constraint> {
        match &self.tether {
            Some(tether) if tether.excludes(node) => Some(tether.elsewhere.clone()),
            _ => volumes::plan(cluster, self.likeness.mounts.as_ref()?, node).err(),
        }
    }
}

/// A role, with kinds in place of applicants.
pub struct Branch<'a> {
    pub min: usize,
    pub confinement: Option<&'a Confinement>,
    /// Those of all roles below it.
    pub kinds: Range<usize>,
    /// Empty if its parts are applicants.
    pub children: Vec<Branch<'a>>,
}

pub struct Plan<'a> {
    pub kinds: Vec<Kind>,
    pub root: Branch<'a>,
    pub latitude: Latitude<'a>,
    pub tactic: Rc<Tactic>,
}

impl<'a> Plan<'a> {
    pub fn new(request: &'a Request, latitude: Latitude<'a>, trial: &mut Trial) -> Self {
        let mut companies: Vec<_> =
            request.applicants.iter().filter_map(|one| one.member.company.as_ref()).collect();
        companies.sort();
        companies.dedup();
        let mut selections: Vec<_> =
            companies.iter().flat_map(|rules| rules.selections()).collect();
        selections.sort();
        selections.dedup();
        if request.applicants.len() > 1 {
            companies.iter().flat_map(|rules| &rules.terms).for_each(|term| trial.expect(term));
        }
        let mut sorter = Sorter { request, selections, kinds: Vec::new(), tactic: Rc::default() };
        let root = sorter.branch(&request.root, trial);
        Self { kinds: sorter.kinds, root, latitude, tactic: sorter.tactic }
    }
}

struct Sorter<'a> {
    request: &'a Request,
    selections: Vec<&'a Interned<Selection>>,
    kinds: Vec<Kind>,
    tactic: Rc<Tactic>,
}

impl<'a> Sorter<'a> {
    fn branch(&mut self, role: &'a Role, trial: &mut Trial) -> Branch<'a> {
        let first = self.kinds.len();
        let children = match &role.parts {
            Parts::Roles(roles) => roles.iter().map(|role| self.branch(role, trial)).collect(),
            Parts::Applicants(applicants) => {
                self.sort(applicants.clone(), trial);
                Vec::new()
            }
        };
        let kinds = first..self.kinds.len();
        Branch { min: role.min, confinement: role.confinement.as_ref(), kinds, children }
    }

    fn sort(&mut self, applicants: Range<usize>, trial: &mut Trial) {
        let mut known = FxHashMap::default();
        for applicant in applicants {
            let member = &self.request.applicants[applicant].member;
            let selects = |selection: &&&Interned<Selection>| {
                trial.neighbours.matches(selection, &member.identity)
            };
            let likeness = Likeness {
                company: member.company.clone(),
                mounts: member.mounts.clone(),
                claims: member.claims.as_ref().map_or_default(|it| it.shared.clone()),
                terms_about_it: trial.neighbours.terms_about(&member.identity),
                selected_by: self.selections.iter().filter(selects).copied().cloned().collect(),
            };
            let kind = *known.entry((&member.demand, likeness)).or_insert_with_key(|(_, like)| {
                self.kinds.push(Kind {
                    demand: member.demand.clone(),
                    likeness: like.clone(),
                    checks: NeighbourChecks::new(member, &like.terms_about_it, trial),
                    applicants: Vec::new(),
                    tether: Tether::of(trial, member),
                    tactic: self.tactic.clone(),
                });
                self.kinds.len() - 1
            });
            self.kinds[kind].applicants.push(applicant);
        }
    }
}
