//! Queues, gangs, node groups and device pools as they are. Nothing is planned.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use windlass_core::devices::PoolSummary;
use windlass_core::object::{Measure, Name, Object};
use windlass_core::{GangSummary, NodeGroupSummary, QueueSummary, Time};

use super::engine_for;

/// A section that was not asked for is `None`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Each is followed by those below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queues: Option<Vec<Queue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gangs: Option<Vec<Gang>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_groups: Option<Vec<NodeGroup>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pools: Option<Vec<Pool>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quarantined: Option<Vec<Quarantined>>,
}

#[derive(Debug, Serialize)]
pub struct Queue {
    pub name: String,
    pub parent: Option<String>,
    #[serde(skip)]
    pub depth: usize,
    pub state: String,
    pub problem: Option<String>,
    pub resources: Vec<Account>,
}

/// Quantities, of a queue and all below it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub resource: String,
    pub used: String,
    pub reserved: String,
    pub quota: String,
    pub limit: Option<String>,
    pub fair_share: String,
    pub waiting: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gang {
    pub name: String,
    pub declared_by: Option<String>,
    pub queue: Option<String>,
    pub state: &'static str,
    pub min_count: Option<u32>,
    pub running: u32,
    pub waiting: u32,
    pub succeeded: u32,
    pub message: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: String,
    pub capacity_type: String,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub ready: u32,
    pub booting: u32,
    pub leaving: u32,
    pub hourly_cost: f64,
    /// Since the group was created.
    pub reclaims: u32,
    /// `CanGrow`, or why it cannot.
    pub state: String,
    pub message: Option<String>,
    /// From an order to a useful node, as learned.
    pub startup_seconds: Option<u64>,
    pub nodes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Pool {
    pub driver: String,
    pub pool: String,
    pub state: String,
    pub total: usize,
    pub allocated: usize,
    pub free: usize,
    pub tainted: usize,
    pub unhealthy: usize,
}

#[derive(Debug, Serialize)]
pub struct Quarantined {
    /// `driver/pool/device`.
    pub device: String,
    /// Whose annotation holds the record.
    pub node: String,
}

/// `namespace` restricts the gangs.
pub fn status(objects: Vec<Object>, now: Time, namespace: Option<&str>) -> Status {
    let mut engine = engine_for(objects, now);
    let mut gangs = engine.gang_summaries();
    gangs.retain(|gang| namespace.is_none_or(|namespace| *gang.key.namespace == *namespace));
    gangs.sort_by(|a, b| a.key.cmp(&b.key));
    let quarantined = engine.quarantined().into_iter();
    let quarantined = quarantined
        .map(|(node, device)| Quarantined { device: device.to_string(), node: node.to_string() });
    Status {
        queues: Some(tree(&engine.queue_summaries())),
        gangs: Some(gangs.iter().map(gang).collect()),
        node_groups: Some(engine.node_group_summaries().iter().map(node_group).collect()),
        pools: Some(engine.inventory().summaries().iter().map(pool).collect()),
        quarantined: Some(quarantined.collect()),
    }
}

/// A queue whose parent is missing, or that is in a cycle, is shown at the top.
pub fn tree(queues: &[QueueSummary]) -> Vec<Queue> {
    let mut paths: BTreeMap<&Name, Vec<&Name>> = BTreeMap::new();
    for queue in queues {
        let parent = queue.terms.parent.as_ref().filter(|_| queue.status.problem.is_none());
        let above = parent.and_then(|parent| paths.get(parent)).into_iter().flatten().copied();
        paths.insert(&queue.name, above.chain([&queue.name]).collect());
    }
    let mut queues: Vec<_> = queues.iter().collect();
    queues.sort_by_key(|queue| &paths[&queue.name]);
    queues.into_iter().map(|it| queue(it, paths[&it.name].len() - 1)).collect()
}

fn queue(QueueSummary { name, terms, state, status }: &QueueSummary, depth: usize) -> Queue {
    let allowed = terms.allowances.iter().map(|it| &it.measure);
    let measures: BTreeSet<_> = allowed.chain(status.usage.iter().map(|it| &it.measure)).collect();
    let account = |measure: &Measure| {
        let allowance = terms.allowances.iter().find(|it| it.measure == *measure);
        let usage = status.usage.iter().find(|it| it.measure == *measure);
        let show = |amount: Option<i64>| measure.show(amount.unwrap_or(0));
        Account {
            resource: measure.to_string(),
            used: show(usage.map(|it| it.used)),
            reserved: show(allowance.map(|it| it.reserved)),
            quota: show(allowance.map(|it| it.quota)),
            limit: allowance.and_then(|it| it.limit).map(|limit| measure.show(limit)),
            fair_share: show(usage.map(|it| it.fair_share)),
            waiting: show(usage.map(|it| it.waiting)),
        }
    };
    Queue {
        name: name.to_string(),
        parent: terms.parent.as_deref().map(Into::into),
        depth,
        state: format!("{state:?}"),
        problem: status.problem.as_deref().map(Into::into),
        resources: measures.into_iter().map(account).collect(),
    }
}

fn gang(gang: &GangSummary) -> Gang {
    let &GangSummary { min_count, running, waiting, succeeded, .. } = gang;
    Gang {
        name: gang.key.to_string(),
        declared_by: gang.declared_by.map(|kind| kind.to_string()),
        queue: gang.queue.as_deref().map(Into::into),
        state: match running {
            0 => "Waiting",
            _ if gang.missing > 0 => "BelowMinimum",
            _ => "Running",
        },
        min_count,
        running,
        waiting,
        succeeded,
        message: gang.message.as_deref().map(Into::into),
    }
}

fn node_group(
    NodeGroupSummary { name, terms, capacity, status, nodes }: &NodeGroupSummary,
) -> NodeGroup {
    let hindrance = status.hindrance.as_ref();
    NodeGroup {
        name: name.to_string(),
        capacity_type: format!("{capacity:?}"),
        min_nodes: terms.min_nodes,
        max_nodes: terms.max_nodes,
        ready: status.ready,
        booting: status.booting,
        leaving: status.leaving,
        hourly_cost: status.hourly_cost,
        reclaims: status.reclaims,
        state: hindrance.map_or("CanGrow", |it| &it.reason).into(),
        message: hindrance.map(|it| it.message.to_string()),
        startup_seconds: status.startup.map(|span| span.as_secs()),
        nodes: nodes.iter().map(Name::to_string).collect(),
    }
}

fn pool(pool: &PoolSummary) -> Pool {
    Pool {
        driver: pool.pool.driver.to_string(),
        pool: pool.pool.name.to_string(),
        state: pool.state.to_string(),
        total: pool.total,
        allocated: pool.allocated,
        free: pool.free,
        tainted: pool.tainted,
        unhealthy: pool.quarantined,
    }
}
