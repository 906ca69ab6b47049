//! Estimates, by arithmetic alone, the cheapest way to make room for one more pod on a node.

use smallvec::SmallVec;

use super::{Candidates, Price, Quote};
use crate::model::{Cluster, Demand, NodeId, OccupantId};

pub struct Offer {
    pub price: Price,
    /// Those that the price is for.
    pub picked: SmallVec<OccupantId, 8>,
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
    let (mut price, mut picked) = (Price::NOTHING, SmallVec::new());
    for (resource, request) in &demand.requests {
        let amount_of = |id: &OccupantId| cluster.occupants[*id].member.demand.amount(resource);
        let lacking = request.saturating_sub(state.balance(resource));
        let mut short = picked.iter().map(amount_of).fold(lacking, i64::saturating_sub);
        // Quoting is what this costs, so only those who would help are asked.
        let mut unpicked = SmallVec::<_, 8>::new();
        for id in state.users_of(resource).iter().take_while(|_| short > 0) {
            let amount = amount_of(id);
            if amount > 0
                && !picked.contains(id)
                && let Some(quote) = candidates.quote(*id)
            {
                unpicked.push((*id, quote, amount));
            }
        }
        while short > 0 {
            let wanted_in_all = short as f64 + followers as f64 * *request as f64;
            let bids = unpicked.iter().enumerate().map(|(index, &(_, quote, amount))| {
                let useful = (amount as f64 * f64::from(quote.pods)).min(wanted_in_all);
                let per_unit = quote.price.loss as f64 / useful;
                (Price { loss: per_unit.to_bits(), ..quote.price }, index, useful.to_bits())
            });
            let (_, index, useful) = bids.min()?;
            let (id, quote, amount) = unpicked.swap_remove(index);
            let share = amount.min(short) as f64 / f64::from_bits(useful);
            price = price.and(quote.price.scaled(share));
            picked.push(id);
            short -= amount;
        }
    }
    if picked.is_empty() {
        // Something other than a resource is in the way, so at least one pod must go.
        let quotes = state.occupants.iter().filter_map(|id| candidates.quote(*id));
        price = shared(quotes.min_by_key(|quote| quote.price)?, followers);
    }
    Some(Offer { price, picked })
}

pub fn shared(quote: Quote, followers: usize) -> Price {
    quote.price.scaled(1.0 / (quote.pods as usize).min(followers + 1) as f64)
}
