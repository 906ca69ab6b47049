//! What is asked of `fit`, and what it answers.

use std::cmp::Reverse;

use super::Likeness;
use crate::intern::Interned;
use crate::model::{Demand, Member, NodeId, OccupantId, Topology};

/// The part of a gang that is not placed yet.
#[derive(Clone)]
pub struct Request {
    /// Earlier ones are placed before later ones like them.
    pub applicants: Vec<Applicant>,
    pub root: Role,
    /// Applicants that must be placed in all, where that is more than the roles' minimums.
    pub at_least: usize,
    /// The level whose used domains should fill first.
    pub racks: Option<Interned<Topology>>,
}

#[derive(Clone)]
pub struct Applicant {
    pub member: Member,
    /// Tried first.
    pub favourite: Option<NodeId>,
}

impl From<Member> for Applicant {
    fn from(member: Member) -> Self {
        Self { member, favourite: None }
    }
}

#[derive(Clone)]
pub struct Role {
    /// How many of its parts must be placed. The others follow as room allows.
    pub min: usize,
    pub confinement: Option<Confinement>,
    pub parts: Parts,
}

#[derive(Clone)]
pub enum Parts {
    Applicants(std::ops::Range<usize>),
    Roles(Vec<Role>),
}

impl Role {
    fn minimum(&self) -> Vec<usize> {
        match &self.parts {
            Parts::Applicants(applicants) => applicants.clone().take(self.min).collect(),
            Parts::Roles(roles) => roles.iter().take(self.min).flat_map(Self::minimum).collect(),
        }
    }
}

/// A role's members share one value of a node label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Confinement {
    pub required: Option<Interned<Topology>>,
    /// Levels to try first, narrowest first.
    pub preferred: Vec<Interned<Topology>>,
    /// The node of a member that runs already, which fixes the domain.
    pub near: Option<NodeId>,
}

impl Confinement {
    pub fn to(topology: Interned<Topology>) -> Self {
        Self { required: Some(topology), ..Self::default() }
    }
}

impl Request {
    pub fn new(applicants: Vec<Applicant>, root: Role) -> Self {
        Self { applicants, root, at_least: 0, racks: None }
    }

    pub fn flat(applicants: Vec<Applicant>, min: usize, confinement: Option<Confinement>) -> Self {
        let parts = Parts::Applicants(0..applicants.len());
        Self::new(applicants, Role { min, confinement, parts })
    }

    pub fn is_flat(&self) -> bool {
        matches!(self.root.parts, Parts::Applicants(_))
    }

    /// One set of applicants that would meet every minimum, largest first.
    pub fn minimum(&self) -> Vec<&Applicant> {
        let mut chosen = self.root.minimum();
        let others = (0..self.applicants.len()).filter(|one| chosen.binary_search(one).is_err());
        let others: Vec<_> = others.take(self.at_least.saturating_sub(chosen.len())).collect();
        chosen.extend(others);
        let mut chosen: Vec<_> = chosen.into_iter().map(|one| &self.applicants[one]).collect();
        chosen.sort_by_key(|one| {
            let demand = &one.member.demand;
            (Reverse((demand.compute.gpus, demand.compute.cpu)), demand.id())
        });
        chosen
    }
}

/// How far one call of `fit` may go.
#[derive(Clone, Copy, Default)]
pub struct Latitude<'a> {
    pub effort: Effort,
    /// The nodes to use, in name order, if not all.
    pub scope: Option<&'a [NodeId]>,
    /// How many applicants to place beyond the minimum.
    pub extras: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub applicant: usize,
    pub occupant: OccupantId,
}

pub enum Fit {
    /// The occupants are in the trial.
    Placed(Vec<Placement>),
    NoRoom(Obstacle),
    /// The search budget is spent.
    Undecided(Obstacle),
}

/// What a failed request looked like. Requests with equal obstacles fail alike, so one of them can
/// be retried on behalf of all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Obstacle {
    /// Applicants by demand and, unless resources alone ruled the request out, by their likeness.
    pub wanted: Vec<(Interned<Demand>, Option<Likeness>, usize)>,
    /// Each role's minimum, number of parts and confinement, parents first.
    pub(super) roles: Vec<(usize, usize, Option<Confinement>)>,
    pub(super) at_least: usize,
}

impl Obstacle {
    /// For a request that is not tried whole: any room for one of its applicants matters.
    pub fn of(request: &Request) -> Self {
        let alike = request.applicants.chunk_by(|a, b| a.member.demand == b.member.demand);
        let wanted = alike.map(|run| (run[0].member.demand.clone(), None, run.len())).collect();
        let roles = vec![(request.root.min, 0, request.root.confinement.clone())];
        Self { wanted, roles, at_least: request.at_least }
    }
}

/// How long a search may backtrack. Each level allows ten times the steps of the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    #[default]
    Quick,
    Longer,
    Utmost,
}

impl Effort {
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Quick => Some(Self::Longer),
            Self::Longer => Some(Self::Utmost),
            Self::Utmost => None,
        }
    }
}
