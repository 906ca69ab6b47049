//! `fit`: the one function that finds room. Every remedy edits a trial and then calls it.

mod bounds;
mod caches;
mod confinement;
mod devices;
mod joint;
mod kinds;
mod neighbour_rules;
mod node_rules;
mod ranking;
mod request;
mod score;
mod search;
mod shortfall;
mod volumes;

pub use kinds::Likeness;
pub use score::{Compute, Packing, Scorer, Site};
pub use volumes::unusable_claim;

pub use request::*;

use crate::Shortfall;
use crate::intern::Interned;
use crate::model::{Cluster, Demand, NodeId, Trial};
use ranking::Rankings;
use search::Search;
use volumes::Tether;

pub struct Placer {
    rankings: Rankings,
}

impl Placer {
    pub fn new(scorer: Box<dyn Scorer>) -> Self {
        Self { rankings: Rankings::new(scorer) }
    }

    /// Places the request in the trial, or leaves the trial as it was.
    pub fn fit(&mut self, trial: &mut Trial, request: &Request, latitude: Latitude) -> Fit {
        let (plan, effort) = (kinds::Plan::new(request, latitude, trial), latitude.effort);
        joint::Joint { rankings: &mut self.rankings, trial, request, plan: &plan, effort }.run()
    }

    pub fn fit_one(
        &mut self,
        trial: &mut Trial,
        one: &Applicant,
        scope: Option<&[NodeId]>,
    ) -> bool {
        let request = Request::flat(vec![one.clone()], 1, None);
        matches!(
            self.fit(trial, &request, Latitude { scope, ..Latitude::default() }),
            Fit::Placed(_)
        )
    }

    /// How many pods of the demand there is room for, by what each node says alone.
    pub fn copies(
        &mut self,
        trial: &Cluster,
        demand: &Interned<Demand>,
        scope: Option<&[NodeId]>,
    ) -> u64 {
        self.rankings.of(demand, trial).copies(&trial.nodes, scope)
    }

    pub fn has_room_for(&mut self, trial: &Cluster, demand: &Interned<Demand>) -> bool {
        self.copies(trial, demand, None) > 0
    }

    /// The request's domains, or all nodes as one, without those that are too small even if empty.
    pub fn domains_that_could_hold(
        trial: &mut Trial,
        request: &Request,
        needed: &[&Applicant],
    ) -> Vec<Vec<NodeId>> {
        let confined = request.root.confinement.as_ref().and_then(|it| it.domains(trial, None));
        let mut domains = confined.unwrap_or_else(|| vec![trial.nodes.by_name().to_vec()]);
        if let [lone] = needed
            && let Some(tether) = Tether::of(trial, &lone.member)
        {
            domains.iter_mut().for_each(|domain| domain.retain(|node| !tether.excludes(*node)));
        }
        let alike: Vec<_> = needed.chunk_by(|a, b| a.member.demand == b.member.demand).collect();
        domains.retain(|domain| {
            alike.iter().all(|run| {
                let (demand, mut left) = (&run[0].member.demand, run.len());
                domain.iter().map(|node| &trial.nodes[*node]).any(|node| {
                    if node.spec.as_ref().is_some_and(|spec| demand.rules.rejection(spec).is_none())
                    {
                        left = left.saturating_sub(node.copies_if_empty(demand) as usize);
                    }
                    left == 0
                })
            })
        });
        domains
    }

    /// Says what is short for a request that did not fit. This visits every node.
    pub fn shortfall(&mut self, trial: &mut Trial, request: &Request) -> Shortfall {
        let plan = kinds::Plan::new(request, Latitude::default(), trial);
        plan.tactic.spare_steps.set(joint::SPARE_STEPS);
        Search::new(&mut self.rankings, trial, request, &plan).shortfall()
    }
}
