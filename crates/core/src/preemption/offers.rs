//! Estimates, by arithmetic alone, the cheapest way to make room for one more pod on a node.

use smallvec::SmallVec;

use super::{Candidates, Price, Quote};
use crate::model::{Cluster, Demand, NodeId, OccupantId};

pub struct Offer {
    pub price: Price,
    /// Every candidate on the node: those that the price is for, then the others, cheapest first.
    pub order: SmallVec<[OccupantId; 8]>,
    /// How many the price is for.
    pub picked: usize,
}

/// A victim that frees more than this pod needs is shared with the `followers` still to be placed.
pub fn offer(
    cluster: &Cluster,
    candidates: &mut impl Candidates,
    node: NodeId,
    demand: &Demand,
    followers: usize,
) -> Option<Offer> {
    let state = &cluster.nodes[node];
    let mut unpicked: SmallVec<[(OccupantId, Quote); 8]> =
        state.occupants.iter().filter_map(|id| Some((*id, candidates.quote(*id)?))).collect();
    unpicked.first()?;
    let demand_of = |id: OccupantId| &cluster.occupants[id].member.demand;
    let (mut price, mut order) = (Price::NOTHING, SmallVec::<[OccupantId; 8]>::new());
    for (resource, request) in &demand.requests {
        let freed = order.iter().map(|id| demand_of(*id).amount(resource));
        let mut short =
            freed.fold(request.saturating_sub(state.balance(resource)), i64::saturating_sub);
        while short > 0 {
            let wanted_in_all = short as f64 + followers as f64 * *request as f64;
            let useful = unpicked.iter().enumerate().filter_map(|(index, (id, quote))| {
                let amount = Some(demand_of(*id).amount(resource)).filter(|amount| *amount > 0)?;
                let useful = (amount as f64 * f64::from(quote.pods)).min(wanted_in_all);
                let per_unit = quote.price.loss as f64 / useful;
                let share = amount.min(short) as f64 / useful;
                Some((
                    Price { loss: per_unit.to_bits(), ..quote.price },
                    index,
                    amount,
                    share.to_bits(),
                ))
            });
            let (_, index, amount, share) = useful.min()?;
            let (id, quote) = unpicked.swap_remove(index);
            price = price.and(quote.price.scaled(f64::from_bits(share)));
            order.push(id);
            short -= amount;
        }
    }
    unpicked.sort_by_key(|(id, quote)| (quote.price, *id));
    if order.is_empty() {
        // Something other than a resource is in the way, so at least one pod must go.
        price = shared(unpicked[0].1, followers);
    }
    let picked = order.len();
    order.extend(unpicked.into_iter().map(|(id, _)| id));
    Some(Offer { price, order, picked })
}

pub fn shared(quote: Quote, followers: usize) -> Price {
    quote.price.scaled(1.0 / (quote.pods as usize).min(followers + 1) as f64)
}
