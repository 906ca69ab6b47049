//! A group's status: what people read, and what a successor needs in order not to buy twice.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::Time;
use windlass_core::object::{self as model, Fault, FaultKind, Hindrance, Key};

use super::Template;
use crate::crd::{Condition, Price};
use crate::{parse_duration, time_of};

const VALID: &str = "Valid";
const CAN_GROW: &str = "CanGrow";
const CAN_SHRINK: &str = "CanShrink";
const INVALID: &str = "Invalid";

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(!default)]
pub struct NodeGroupStatus {
    /// Valid is False for a mistake in the spec. CanGrow is False, in the provider's own words
    /// where it has any, while nothing can be bought. CanShrink appears, as False, once a removal has failed.
    pub conditions: Option<Vec<Condition>>,
    ready: u32,
    /// Ordered, and not yet able to run what they were bought for.
    booting: u32,
    /// Being emptied or deleted.
    leaving: u32,
    hourly_cost: Price,
    /// Nodes that the provider has taken back.
    reclaims: u32,
    /// From an order to a useful node, as learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    startup: Option<String>,
    /// The latest rises in the nodes in use, from which the idle delay is learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    draws: Option<Vec<Draw>>,
    /// Orders whose machines have not all come. Each is stored before it is placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    orders: Option<Vec<Order>>,
    /// The latest failure to grow, and until when the group is passed over for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    setback: Option<Setback>,
    /// What its nodes looked like, for growing from zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    template: Option<Template>,
    /// When each machine with an age limit started.
    #[serde(skip_serializing_if = "Option::is_none")]
    boots: Option<Vec<Boot>>,
    /// The nodes that belong to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<String>>,
    /// What its provider says that a new node will look like.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider_template: Option<Template>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Draw {
    at: Moment,
    nodes: u32,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Order {
    key: String,
    count: u32,
    /// The provider's size once it has accepted the order.
    size: u32,
    /// A part of it is of no use.
    atomic: bool,
    placed: Moment,
    accepted: bool,
    /// As namespace/name.
    gangs: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Setback {
    reason: String,
    message: String,
    until: Moment,
    /// In a row.
    failures: u32,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Boot {
    node: String,
    #[serde(rename = "bootID")]
    id: String,
    since: Moment,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("format" = "date-time"))]
struct Moment(#[schemars(with = "String")] Timestamp);

impl From<Time> for Moment {
    fn from(time: Time) -> Self {
        Self(Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX))
    }
}

impl From<Moment> for Time {
    fn from(moment: Moment) -> Self {
        time_of(moment.0)
    }
}

fn listed<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

fn fault(reason: &str, message: &str) -> Fault {
    let kind = FaultKind::ALL.into_iter().find(|kind| kind.name() == reason);
    Fault { kind: kind.unwrap_or(FaultKind::Unreachable), words: message.into() }
}

impl NodeGroupStatus {
    /// `stored` is the status that this one replaces.
    pub fn new(status: &model::NodeGroupStatus, stored: &Self, now: &str) -> Self {
        let condition = |r#type: &str, holds: bool, reason: &str, message: &str| {
            let earlier = stored.conditions.iter().flatten();
            Condition::following(earlier, (r#type, holds, reason), message, || now.into())
        };
        let valid = match &status.problem {
            Some(problem) => condition(VALID, false, INVALID, problem),
            None => condition(VALID, true, VALID, ""),
        };
        let can_grow = match (&status.hindrance, &status.problem) {
            (Some(it), _) => condition(CAN_GROW, false, &it.reason, &it.message),
            (None, Some(_)) => condition(CAN_GROW, false, INVALID, ""),
            (None, None) => condition(CAN_GROW, true, CAN_GROW, ""),
        };
        let refusal = status
            .refusal
            .as_ref()
            .map(|it| condition(CAN_SHRINK, false, it.kind.name(), &it.words));
        let startup = status.startup.and_then(|span| SignedDuration::try_from(span).ok());
        Self {
            conditions: listed([valid, can_grow].into_iter().chain(refusal)),
            ready: status.ready,
            booting: status.booting,
            leaving: status.leaving,
            hourly_cost: Price(status.hourly_cost),
            reclaims: status.reclaims,
            startup: startup.map(|span| format!("{span:#}")),
            draws: listed(
                status.appetite.draws.iter().map(|&(at, nodes)| Draw { at: at.into(), nodes }),
            ),
            orders: listed(status.orders.iter().map(|order| Order {
                key: order.key.to_string(),
                count: order.count,
                size: order.size,
                atomic: order.atomic,
                placed: order.placed.into(),
                accepted: order.accepted,
                gangs: order.gangs.iter().map(Key::to_string).collect(),
            })),
            setback: status.setback.as_ref().map(|setback| Setback {
                reason: setback.fault.kind.name().into(),
                message: setback.fault.words.to_string(),
                until: setback.until.into(),
                failures: setback.failures,
            }),
            template: status.template.as_ref().map(Template::new),
            nodes: listed(status.nodes.iter().map(|node| node.to_string())),
            provider_template: status.provider_template.as_ref().map(Template::new),
            boots: listed(status.boots.iter().map(|boot| Boot {
                node: boot.node.to_string(),
                id: boot.id.to_string(),
                since: boot.since.into(),
            })),
        }
    }

    pub fn translate(&self) -> model::NodeGroupStatus {
        let failing = |r#type| Condition::find(&self.conditions, r#type).filter(|it| !it.holds());
        let hindrance =
            failing(CAN_GROW).filter(|it| it.reason != INVALID || !it.message.is_empty());
        let gang = |text: &String| match text.split_once('/') {
            Some((namespace, name)) => Key::new(namespace, name),
            None => Key::global(text.as_str()),
        };
        let orders = self.orders.iter().flatten().map(|order| model::Order {
            key: order.key.as_str().into(),
            count: order.count,
            size: order.size,
            atomic: order.atomic,
            placed: order.placed.into(),
            accepted: order.accepted,
            gangs: order.gangs.iter().map(gang).collect(),
        });
        let boots = self.boots.iter().flatten().map(|boot| model::Boot {
            node: boot.node.as_str().into(),
            id: boot.id.as_str().into(),
            since: boot.since.into(),
        });
        let draws = self.draws.iter().flatten().map(|draw| (draw.at.into(), draw.nodes));
        model::NodeGroupStatus {
            ready: self.ready,
            booting: self.booting,
            leaving: self.leaving,
            hourly_cost: self.hourly_cost.0,
            reclaims: self.reclaims,
            startup: self.startup.as_deref().and_then(|text| parse_duration(text).ok()),
            appetite: model::Appetite { draws: draws.collect() },
            orders: orders.collect(),
            problem: failing(VALID).map(|it| it.message.as_str().into()),
            hindrance: hindrance.map(|it| Hindrance {
                reason: it.reason.as_str().into(),
                message: it.message.as_str().into(),
            }),
            setback: self.setback.as_ref().map(|setback| model::Setback {
                fault: fault(&setback.reason, &setback.message),
                until: setback.until.into(),
                failures: setback.failures,
            }),
            refusal: failing(CAN_SHRINK).map(|it| fault(&it.reason, &it.message)),
            template: self.template.as_ref().map(Template::as_written),
            boots: boots.collect(),
            nodes: self.nodes.iter().flatten().map(|node| node.as_str().into()).collect(),
            provider_template: self.provider_template.as_ref().map(Template::as_written),
        }
    }
}
