//! Rules that depend on a node's labels, taints and features alone.

use crate::Constraint;
use crate::object::{CapacityType, Effect, Node, NodeRules, Outlook, Taint};

impl NodeRules {
    pub fn selects(&self, node: &Node) -> bool {
        self.selector.matches(&node.labels) && self.affinity.matches(node)
    }

    pub fn blocking_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        let mut hard = node.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule);
        hard.find(|taint| !self.tolerates(taint))
    }

    pub fn rejection(&self, node: &Node) -> Option<Constraint> {
        if !self.selects(node) {
            return Some(Constraint::NodeAffinity);
        }
        if let Some(closure) = node.outlook.closed {
            return Some(Constraint::Closed(closure));
        }
        if node.cordoned && !self.tolerates(&cordon()) {
            return Some(Constraint::Cordon);
        }
        if let Some(taint) = self.blocking_taint(node) {
            return Some(Constraint::Taint(taint.key.clone()));
        }
        if self.tenure.shuns_spot && node.outlook.capacity.can_be_reclaimed() {
            return Some(Constraint::OnDemandMinimum);
        }
        if self.tenure.must_last && self.outlasts(node) {
            return Some(Constraint::ShortLived);
        }
        let declared = node.features.as_ref()?;
        let missing = self.features.iter().find(|feature| !declared.contains(feature));
        missing.cloned().map(Constraint::Feature)
    }

    fn outlasts(&self, node: &Node) -> bool {
        node.outlook.ends.zip(self.tenure.until).is_some_and(|(ends, until)| ends < until)
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// `None` if they forbid the node. A `PreferNoSchedule` taint outweighs every preferred term.
    pub(super) fn penalty(&self, node: &Node) -> Option<u32> {
        if self.rejection(node).is_some() {
            return None;
        }
        let soft_taints = node.taints.iter().filter(|taint| !self.tolerates(taint));
        let soft_taints = soft_taints.filter(|taint| taint.effect == Effect::PreferNoSchedule);
        let unmet = self.preferred.iter().filter(|rule| !rule.term.matches(node));
        let Outlook { future, capacity, .. } = node.outlook;
        // These outweigh the pod's own preferences: room that exists, then a node that lasts.
        let is_dear = self.tenure.prefers_spot && capacity == CapacityType::OnDemand;
        let reluctance =
            u32::from(future) * 4 + u32::from(self.outlasts(node)) * 2 + u32::from(is_dear);
        let unmet_weight =
            unmet.map(|rule| u32::from(rule.weight)).sum::<u32>() + (reluctance << 20);
        Some(((soft_taints.count().min(127) as u32) << 24) + unmet_weight.min(MOST_PREFERENCE))
    }
}

/// Keeps the sum of node and neighbour preferences below the weight of a soft taint.
pub const MOST_PREFERENCE: u32 = (1 << 23) - 1;

fn cordon() -> Taint {
    let key = "node.kubernetes.io/unschedulable".into();
    Taint { key, value: "".into(), effect: Effect::NoSchedule }
}
