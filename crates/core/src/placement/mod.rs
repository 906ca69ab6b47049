//! `fit`: the one function that finds room. Every remedy edits a trial and then calls it.

mod bounds;
mod devices;
mod joint;
mod kinds;
mod neighbour_rules;
mod node_rules;
mod ranking;
mod score;
mod search;
mod shortfall;
mod volumes;

pub use kinds::Likeness;
pub use score::{Compute, Packing, Scorer};
pub use volumes::unusable_claim;

use crate::Shortfall;
use crate::intern::Interned;
use crate::model::{Demand, Member, NodeId, OccupantId, Topology, Trial};
use crate::object::Name;
use ranking::Rankings;
use search::Search;

/// The part of a gang that is not placed yet.
pub struct Request {
    /// Earlier ones are placed before later ones like them.
    pub applicants: Vec<Applicant>,
    pub root: Role,
}

#[derive(Clone)]
pub struct Applicant {
    pub member: Member,
    /// Tried first.
    pub favourite: Option<NodeId>,
}

pub struct Role {
    /// How many of its parts must be placed. The others follow as room allows.
    pub min: usize,
    pub confinement: Option<Confinement>,
    pub parts: Parts,
}

pub enum Parts {
    Applicants(std::ops::Range<usize>),
    #[allow(dead_code, reason = "no declaration nests roles yet")]
    Roles(Vec<Role>),
}

/// A role's members share one value of a node label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Confinement {
    pub topology: Interned<Topology>,
    /// The value that members already running have fixed.
    pub pinned: Option<Name>,
}

impl Request {
    pub fn flat(applicants: Vec<Applicant>, min: usize, confinement: Option<Confinement>) -> Self {
        let parts = Parts::Applicants(0..applicants.len());
        Self { applicants, root: Role { min, confinement, parts } }
    }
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
    roles: Vec<(usize, usize, Option<Confinement>)>,
}

impl Obstacle {
    /// For a request that is not tried whole: any room for one of its applicants matters.
    pub fn of(request: &Request) -> Self {
        let mut wanted: Vec<_> =
            request.applicants.iter().map(|one| (one.member.demand.clone(), None, 1)).collect();
        wanted.dedup();
        Self { wanted, roles: Vec::new() }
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

pub struct Placer {
    rankings: Rankings,
}

impl Placer {
    pub fn new(scorer: Box<dyn Scorer>) -> Self {
        Self { rankings: Rankings::new(scorer) }
    }

    /// Places the request in the trial, or leaves the trial as it was.
    pub fn fit(&mut self, trial: &mut Trial, request: &Request, effort: Effort) -> Fit {
        let plan = kinds::Plan::new(request, trial);
        joint::Joint { rankings: &mut self.rankings, trial, request, plan: &plan, effort }.run()
    }

    /// Says what is short for a request that did not fit. This visits every node.
    pub fn shortfall(&mut self, trial: &mut Trial, request: &Request) -> Shortfall {
        let plan = kinds::Plan::new(request, trial);
        plan.tactic.spare_steps.set(joint::SPARE_STEPS);
        Search::new(&mut self.rankings, trial, request, &plan).shortfall()
    }
}
