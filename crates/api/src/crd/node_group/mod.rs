//! The NodeGroup kind. Comments on its fields are what `kubectl explain` shows.

mod clouds;
mod provider;
mod status;
mod template;

pub use clouds::*;
pub use provider::*;
pub use status::NodeGroupStatus;
pub use template::{Taint, Template};

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use windlass_core::object::{self as model, Problem, Selector};

use super::{Column, Price};
use crate::kinds::readable_fields;
use crate::parse_duration;
use crate::translate::{Problems, label_selector};
use crate::wire::{Meta, or_default};

/// The most that a Kubernetes cluster is known to hold, with room to spare.
const MOST_NODES: u32 = 100_000;

pub(super) const COLUMNS: &[Column] = &[
    ("Type", "string", ".spec.capacityType"),
    ("Min", "integer", ".spec.minNodes"),
    ("Max", "integer", ".spec.maxNodes"),
    ("Ready", "integer", ".status.ready"),
    ("Booting", "integer", ".status.booting"),
    ("Leaving", "integer", ".status.leaving"),
    ("Hourly-Cost", "string", ".status.hourlyCost"),
    ("State", "string", r#".status.conditions[?(@.type=="CanGrow")].reason"#),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeGroup {
    api_version: String,
    kind: String,
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    pub spec: NodeGroupSpec,
    #[serde(deserialize_with = "or_default")]
    pub status: NodeGroupStatus,
    /// What is wrong with it, beyond what its readable fields show.
    #[serde(skip)]
    pub problem: Option<String>,
}

/// Alike nodes that Windlass buys and releases. No node outside a group is drained or deleted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeGroupSpec {
    /// The default is 0.
    #[schemars(range(max = MOST_NODES))]
    pub min_nodes: Option<u32>,
    /// It is never grown beyond this.
    #[schemars(required, range(max = MOST_NODES))]
    pub max_nodes: Option<u32>,
    /// Empty nodes that are kept warm. The default is 0.
    #[schemars(range(max = MOST_NODES))]
    pub spare_nodes: Option<u32>,
    /// Of one node, as in "55.04".
    pub hourly_price: Option<Price>,
    /// Reserved nodes are used first. The default is what the nodes' labels say, else OnDemand.
    pub capacity_type: Option<CapacityType>,
    /// What a new node will look like. What is left out comes from a live node or the provider.
    pub template: Option<Template>,
    /// Nodes that belong to it, beside those that its provider lists.
    #[serde(default)]
    #[schemars(schema_with = "selector_schema")]
    pub selector: Option<LabelSelector>,
    /// How long a node stays unneeded before it is released, as in 10m.
    pub idle_delay: Option<String>,
    /// A node that uses less than this part of itself may be emptied. 0 lets only empty nodes go.
    #[schemars(range(min = 0, max = 1))]
    pub idle_threshold: Option<f64>,
    /// How long a machine may take to become a useful node before it is given back.
    pub boot_limit: Option<String>,
    /// How long its machines last. The default is 24h for Preemptible, and endless otherwise.
    pub lifetime: Option<String>,
    /// How long before a reclaim its notice comes, for notices that give no time.
    pub notice: Option<String>,
    /// Nothing is bought or released. Reclaim notices are still acted on.
    pub paused: Option<bool>,
    /// What creates and deletes its machines: exactly one. plan and simulate need none.
    #[serde(default)]
    #[schemars(schema_with = "provider::schema")]
    pub provider: Option<Provider>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum CapacityType {
    Reserved,
    OnDemand,
    Spot,
    Preemptible,
}

fn selector_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "properties": {
            "matchLabels": {"type": "object", "additionalProperties": {"type": "string"}},
            "matchExpressions": {"type": "array", "items": {
                "type": "object",
                "required": ["key", "operator"],
                "properties": {
                    "key": {"type": "string"},
                    "operator": {"type": "string"},
                    "values": {"type": "array", "items": {"type": "string"}},
                },
            }},
        },
    })
}

impl NodeGroup {
    /// Reads as much as can be read, and names the first field of the spec that cannot.
    pub fn salvage(whole: &Value) -> Self {
        let mut fields = whole["spec"].as_object().into_iter().flatten();
        let problem = fields.find_map(|(name, value)| {
            let alone = Value::from_iter([(name.clone(), value.clone())]);
            Some(format!("spec.{name}: {}", NodeGroupSpec::deserialize(alone).err()?))
        });
        Self {
            metadata: readable_fields(&whole["metadata"]),
            spec: readable_fields(&whole["spec"]),
            status: readable_fields(&whole["status"]),
            problem,
            ..Self::default()
        }
    }

    pub(crate) fn back_end(&self) -> Option<String> {
        self.spec.provider.as_ref()?.identity()
    }

    /// Two groups that resized one back end would undo each other's work, so the newer gives way.
    pub fn rivalry<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        let age = |group: &Self| (group.metadata.created(), group.metadata.name.clone());
        let ours = self.back_end()?;
        let rivals = all.into_iter().filter(|other| other.back_end().as_ref() == Some(&ours));
        let (_, oldest) = rivals.map(age).min().filter(|oldest| *oldest < age(self))?;
        Some(format!("spec.provider names {ours}, which belongs to the NodeGroup {oldest}"))
    }

    pub fn translate(&self) -> model::NodeGroup {
        let (terms, problem) = match self.spec.terms() {
            Ok(terms) => (terms, None),
            // It keeps its nodes, so that no other group touches them.
            Err(problem) => {
                let selector = self.spec.selector().unwrap_or_default();
                (model::NodeGroupTerms { selector, ..Default::default() }, Some(problem))
            }
        };
        model::NodeGroup {
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            version: self.metadata.resource_version.clone(),
            terms,
            problem: self.problem.clone().or(problem).map(Into::into),
            status: self.status.translate(),
        }
    }
}

impl NodeGroupSpec {
    pub fn terms(&self) -> Result<model::NodeGroupTerms, String> {
        let max_nodes = self.max_nodes.ok_or("spec.maxNodes is required")?;
        if max_nodes > MOST_NODES {
            return Err(format!("spec.maxNodes is {max_nodes}; use at most {MOST_NODES}"));
        }
        let count = |field: &str, count: Option<u32>| match count.unwrap_or(0) {
            count if count <= max_nodes => Ok(count),
            count => Err(format!("spec.{field} is {count}, above spec.maxNodes of {max_nodes}")),
        };
        if let Some(part) = self.idle_threshold.filter(|part| !(0.0..=1.0).contains(part)) {
            return Err(format!("spec.idleThreshold is {part}; use a number from 0 to 1"));
        }
        if let Some(provider) = &self.provider {
            provider.validate().map_err(|cause| format!("spec.provider.{cause}"))?;
        }
        let is_foreign = matches!(self.provider, Some(Provider::ProvisioningRequest(_)));
        if is_foreign && self.selector.as_ref().is_none_or(|it| it.match_expressions.is_some()) {
            return Err("spec.selector must name the nodes of a provisioningRequest group, with \
                        matchLabels alone"
                .into());
        }
        let template = self.template.as_ref().map(Template::translate).transpose();
        Ok(model::NodeGroupTerms {
            min_nodes: count("minNodes", self.min_nodes)?,
            max_nodes,
            spare_nodes: count("spareNodes", self.spare_nodes)?,
            hourly_price: self.hourly_price.unwrap_or_default().0,
            capacity: self.capacity_type.map(|capacity| match capacity {
                CapacityType::Reserved => model::CapacityType::Reserved,
                CapacityType::OnDemand => model::CapacityType::OnDemand,
                CapacityType::Spot => model::CapacityType::Spot,
                CapacityType::Preemptible => model::CapacityType::Preemptible,
            }),
            template: template.map_err(|it| format!("spec.template.{it}"))?.unwrap_or_default(),
            selector: self.selector()?,
            idle_delay: span("idleDelay", &self.idle_delay, 0)?,
            idle_threshold: self.idle_threshold,
            boot_limit: span("bootLimit", &self.boot_limit, 1)?,
            lifetime: span("lifetime", &self.lifetime, 1)?,
            notice: span("notice", &self.notice, 0)?,
            paused: self.paused.unwrap_or(false),
            grows_only: is_foreign,
        })
    }

    fn selector(&self) -> Result<Option<Selector>, String> {
        let Some(selector) = &self.selector else { return Ok(None) };
        let mut problems = Problems::default();
        let selector = label_selector(Some(selector), &mut problems);
        match problems.0 {
            Some(Problem::Invalid(cause)) => Err(format!("spec.selector: {cause}")),
            Some(Problem::Unsupported(what)) => Err(format!("spec.selector: unknown {what}")),
            // This is also what is left of labels that were written without matchLabels.
            None if selector.0.is_empty() => Err("spec.selector would adopt every node; give it \
                                                  matchLabels or matchExpressions"
                .into()),
            None => Ok(Some(selector)),
        }
    }
}

fn span(field: &str, text: &Option<String>, least: u64) -> Result<Option<Duration>, String> {
    const LONGEST: Duration = Duration::from_secs(3650 * 24 * 3600);
    match text.as_deref().map(parse_duration).transpose() {
        Ok(Some(span)) if !(Duration::from_secs(least)..=LONGEST).contains(&span) => {
            Err(format!("spec.{field} must be from {least}s to 3650d"))
        }
        result => result.map_err(|cause| format!("spec.{field}: {cause}")),
    }
}
