//! How far each group may grow: its own maximum, its troubles, and the caps on all groups together.

use crate::engine::Engine;
use crate::nodes::GroupState;
use crate::object::Hindrance;

/// What the cluster-wide caps leave. Negative where one is passed.
pub struct Allowance {
    nodes: i64,
    spend: f64,
}

impl Allowance {
    pub fn take(&mut self, nodes: i64, group: &GroupState) {
        self.nodes = self.nodes.saturating_sub(nodes);
        self.spend -= nodes as f64 * group.terms().hourly_price;
    }

    /// Whether a cap is passed that this group counts towards.
    pub fn is_overdrawn_by(&self, group: &GroupState) -> bool {
        // Until a provider has listed its machines, those that are Nodes count twice.
        (self.nodes < 0 && group.stock.is_some())
            || (self.spend < 0.0 && group.terms().hourly_price > 0.0)
    }
}

impl Engine {
    pub(super) fn allowance(&self) -> Allowance {
        let (fleet, nodes) = (&self.fleet, &self.cluster.nodes);
        let most_nodes = fleet.policies.values().filter_map(|policy| policy.max_nodes).min();
        let most_spend = fleet.max_hourly_spend();
        let others = nodes.existing.saturating_sub(nodes.future().len() + fleet.roll.identified);
        let mut allowance = Allowance {
            nodes: most_nodes.map_or(i64::MAX, |most| i64::from(most) - others as i64),
            // Prices are decimals, so a cap that is met exactly must not be missed by rounding.
            spend: most_spend.map_or(f64::MAX, |most| most + 1e-6),
        };
        if most_nodes.is_some() || most_spend.is_some() {
            fleet.groups.values().for_each(|it| allowance.take(it.billed_size().into(), it));
        }
        allowance
    }

    /// How many nodes each group can add now, or why it can add none.
    pub(super) fn headrooms(&self) -> impl Iterator<Item = (&GroupState, Result<u32, Hindrance>)> {
        let allowance = self.allowance();
        self.fleet.groups.values().map(move |group| (group, self.headroom(group, &allowance)))
    }

    pub(super) fn headroom(
        &self,
        group: &GroupState,
        allowance: &Allowance,
    ) -> Result<u32, Hindrance> {
        let no = |reason: &str, message: &str| {
            Err(Hindrance { reason: reason.into(), message: message.into() })
        };
        if let Some(problem) = &group.object.problem {
            return no("Invalid", problem);
        }
        if let Some(fault) =
            group.unreadable.as_ref().or(group.setback(self.now).map(|it| &it.fault))
        {
            return no(fault.kind.name(), &fault.words);
        }
        let (terms, price) = (group.terms(), group.terms().hourly_price);
        let affordable = if price > 0.0 { (allowance.spend / price) as u32 } else { u32::MAX };
        match terms.max_nodes.saturating_sub(group.size()) {
            _ if group.stock.is_none() => no("ProviderUnread", "its provider has not answered yet"),
            _ if self.fleet.is_paused(group) => no("Paused", "scaling is paused"),
            _ if self.is_in_outage() => no("Outage", "too many nodes are not ready"),
            0 => no("AtMaximum", "it has its maximum of nodes"),
            _ if allowance.nodes <= 0 => no("AtNodeCap", "the cluster has its maximum of nodes"),
            _ if affordable == 0 => no("AtSpendCap", "another node would pass the cap on spend"),
            left => Ok(allowance.nodes.min(left.min(affordable).into()) as u32),
        }
    }
}
