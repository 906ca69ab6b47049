//! Evaluates new expressions on a large fleet a slice at a time, so that a costly one delays only
//! the work that brought it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::inventory::Inventory;
use super::verdicts::MAX_EXPRESSIONS;
use crate::object::{ClaimSpec, Expression, Name};

/// Under half a second. An ordinary expression on 40,000 distinct devices takes one slice.
const SLICE_COST: u64 = 4_000_000;
/// For a pod or a whole gang. Their results must all stay in the cache.
pub const MOST_EXPRESSIONS: usize = MAX_EXPRESSIONS / 2;

#[derive(PartialEq, Eq)]
pub enum Preparedness {
    Done,
    Unfinished,
    TooMany,
}

/// Each with the class that it is asked about.
fn expressions(claims: &[Arc<ClaimSpec>]) -> impl Iterator<Item = (&Expression, &Name)> {
    let requests = claims.iter().flat_map(|claim| &claim.requests);
    requests.flat_map(|request| &request.alternatives).flat_map(|each| {
        let derived = each.derived.iter().map(|(_, expression)| expression);
        each.selectors.iter().chain(derived).map(|expression| (expression, &each.class))
    })
}

impl Inventory {
    /// For each expression in one pod's claims.
    pub(super) fn cost_limit(&self, claims: &[Arc<ClaimSpec>]) -> u64 {
        let distinct: FxHashSet<_> =
            expressions(claims).map(|(expression, _)| expression).collect();
        self.verdicts.cost_limit(distinct.len())
    }

    /// `pods` has the claims of each.
    pub fn prepare(&self, pods: &[Vec<Arc<ClaimSpec>>]) -> Preparedness {
        let limited = pods.iter().flat_map(|claims| {
            let limit = self.cost_limit(claims);
            expressions(claims).map(move |(expression, class)| (expression, class, limit))
        });
        let mut seen = FxHashSet::default();
        let wanted: Vec<_> = limited.filter(|each| seen.insert(*each)).collect();
        let until = self.verdicts.spent() + SLICE_COST;
        let is_prepared = |&(expression, class, limit): &(_, &Name, _)| {
            self.class(class).is_none_or(|it| self.verdicts.prepare(expression, it, limit, until))
        };
        if wanted.len() > MOST_EXPRESSIONS {
            Preparedness::TooMany
        } else if wanted.iter().all(is_prepared) {
            Preparedness::Done
        } else {
            Preparedness::Unfinished
        }
    }
}
