//! What the fleet says of itself: each group's status, and why nothing is bought for a request.

use std::collections::BTreeMap;

use super::market::{Want, suits};
use crate::engine::Engine;
use crate::engine::review::Bid;
use crate::model::OccupantId;
use crate::object::{Hindrance, Name, NodeRules, NodeSelector, Operator, Requirement, SPOT_LABELS};
use crate::placement::Request;
use crate::{Change, NodeGroupSummary, WhatIf};

const MOST_GROUPS_EXPLAINED: usize = 8;

impl Engine {
    pub(super) fn refresh_statuses(&mut self) {
        let hindrances = self.headrooms().map(|(group, headroom)| match headroom {
            Ok(_) if group.blueprint.is_none() => Some(Hindrance {
                reason: "NoTemplate".into(),
                message:
                    "spec.template.allocatable is empty, and there is no node to learn it from"
                        .into(),
            }),
            headroom => headroom.err(),
        });
        let hindrances: Vec<_> = hindrances.collect();
        let (fleet, nodes) = (&mut self.fleet, &self.cluster.nodes);
        let mut adopted: BTreeMap<&Name, u32> = BTreeMap::new();
        for asset in fleet.roll.assets.values().filter(|asset| asset.instance.is_none()) {
            *adopted.entry(&asset.group).or_default() += 1;
        }
        for (group, hindrance) in fleet.groups.values_mut().zip(hindrances) {
            let adopted = adopted.get(&group.object.name).copied().unwrap_or(0);
            group.status.hindrance = hindrance;
            group.status.problem.clone_from(&group.object.problem);
            group.status.hourly_cost =
                (f64::from(group.size() + adopted) * group.terms().hourly_price * 1e4).round()
                    / 1e4;
            if let Some(stock) = &group.stock {
                let status = &mut group.status;
                (status.ready, status.leaving, status.booting) = (0, 0, group.berths.len() as u32);
                status.boots.clear();
                status.nodes.clear();
                status.provider_template.clone_from(&stock.template);
                status.provider_template.iter_mut().for_each(|template| template.slices.clear());
            }
        }
        for (name, asset) in &fleet.roll.assets {
            let Some(group) = fleet.groups.get_mut(&asset.group).filter(|it| it.stock.is_some())
            else {
                continue;
            };
            let Some(node) = &nodes[asset.node].spec else { continue };
            let status = &mut group.status;
            status.nodes.push(name.clone());
            status.leaving += u32::from(fleet.departures.contains_key(name));
            status.ready += u32::from(node.outlook.closed.is_none() && !node.unready);
            status.boots.extend(node.outlook.ends.and(fleet.roll.boots.get(name)).cloned());
        }
    }

    /// As of the last poll. It changes nothing, so a live engine can be asked.
    pub fn node_groups(&self) -> Vec<NodeGroupSummary> {
        let mut members: BTreeMap<&Name, Vec<Name>> = BTreeMap::new();
        for (node, asset) in &self.fleet.roll.assets {
            members.entry(&asset.group).or_default().push(node.clone());
        }
        let summaries = self.fleet.groups.iter().map(|(name, group)| NodeGroupSummary {
            name: name.clone(),
            terms: group.terms().clone(),
            capacity: group.capacity().unwrap_or_default(),
            status: group.status.clone(),
            nodes: members.remove(name).unwrap_or_default(),
        });
        summaries.collect()
    }

    pub fn node_group_summaries(&mut self) -> Vec<NodeGroupSummary> {
        self.muster();
        self.refresh_statuses();
        self.node_groups()
    }

    pub(crate) fn try_buying(&mut self, bid: &Bid, lifted: &[OccupantId]) -> Vec<WhatIf> {
        let want = Want {
            lifted,
            account: Some((bid.ticket.queue, bid.shielded)),
            ..Want::new(&bid.request)
        };
        let mut tried = Vec::new();
        if let Some(basket) = self.quote(&want) {
            let mut nodes: BTreeMap<Name, u32> = BTreeMap::new();
            basket.nodes.into_iter().for_each(|(group, _)| *nodes.entry(group).or_default() += 1);
            tried.push(WhatIf { change: Change::Buy(nodes.into_iter().collect()), fits: true });
        } else {
            tried.extend(self.obstacles_to_buying(&bid.request));
            if let Some((request, key, value)) = self.without_spot_selector(&bid.request) {
                let fits = self.quote(&Want { request: &request, ..want }).is_some();
                tried.push(WhatIf { change: Change::AllowOnDemand { key, value }, fits });
            }
        }
        self.hide_future();
        tried.retain(|it| self.fleet.has_groups() || !matches!(it.change, Change::Buy(_)));
        tried
    }

    fn obstacles_to_buying(&self, request: &Request) -> Vec<WhatIf> {
        let member = &request.applicants[0].member;
        let mut groups: Vec<_> = self.headrooms().collect();
        groups.sort_by_key(|(group, _)| !suits(group, request));
        let obstacles = groups.into_iter().take(MOST_GROUPS_EXPLAINED).map(|(group, headroom)| {
            let (name, node) = (&group.object.name, group.blueprint.as_ref().map(|it| &it.node));
            let required = request.root.confinement.as_ref().and_then(|it| it.required.as_ref());
            let unknown =
                required.filter(|level| node.is_some_and(|it| it.labels.get(&level.key).is_none()));
            let obstacle = match (node.map(|node| member.demand.rules.rejection(node)), headroom) {
                (Some(Some(constraint)), _) if !suits(group, request) => {
                    format!("its nodes are ruled out by {constraint}")
                }
                (_, Err(hindrance)) => hindrance.message.to_string(),
                (None, _) => "the size of its nodes is not known".into(),
                _ if self.fleet.market.is_snubbed(member.demand.id(), name, self.now) => {
                    "the last node bought for such a pod went unused".into()
                }
                (_, Ok(most)) => match unknown {
                    Some(level) => {
                        format!("its template does not say which {} a node will be in", level.key)
                    }
                    None => {
                        format!("the {most} nodes that it can add would not be enough, or not suit")
                    }
                },
            };
            WhatIf {
                change: Change::Grow { group: name.clone(), obstacle: obstacle.into() },
                fits: false,
            }
        });
        obstacles.collect()
    }

    /// With the label that it had insisted on.
    fn without_spot_selector(&mut self, request: &Request) -> Option<(Request, Name, Name)> {
        let spot_label = |rule: &Requirement| {
            let is_positive = matches!(rule.operator, Operator::In(_) | Operator::Exists);
            SPOT_LABELS.iter().find(|(key, value, _)| {
                is_positive && **key == *rule.key && rule.operator.accepts(Some(&(*value).into()))
            })
        };
        let found = std::cell::Cell::new(None);
        let ease = |rules: &mut NodeRules| {
            let terms = match &mut rules.affinity {
                NodeSelector::AnyOf(terms) => &mut terms[..],
                NodeSelector::Everywhere => &mut [],
            };
            for selector in
                terms.iter_mut().map(|term| &mut term.labels).chain([&mut rules.selector])
            {
                selector
                    .0
                    .retain(|rule| spot_label(rule).inspect(|it| found.set(Some(*it))).is_none());
            }
        };
        let mut request = request.clone();
        for demand in request.applicants.iter_mut().map(|one| &mut one.member.demand) {
            *demand = self.cluster.catalog.with_rules(demand, ease);
        }
        found.get().map(|(key, value, _)| (request, (*key).into(), (*value).into()))
    }
}
