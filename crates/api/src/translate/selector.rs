//! Label and node selectors. A rule that cannot be read matches nothing.

use k8s_openapi::api::core::v1 as k8s;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use windlass_core::object::{Name, NodeSelector, NodeTerm, Operator, Requirement, Selector};

use super::{Problems, listed, names};
use crate::wire::shared;

pub(super) const NEVER: Operator = Operator::In(Vec::new());

/// An absent selector matches nothing, and an empty one everything.
pub fn label_selector(selector: Option<&LabelSelector>, problems: &mut Problems) -> Selector {
    let Some(selector) = selector else { return Selector::nothing() };
    let labels = selector.match_labels.iter().flatten();
    let labels = labels.map(|(key, value)| Requirement::equals(shared(key), shared(value)));
    let expressions = listed(&selector.match_expressions).iter().map(|rule| Requirement {
        key: shared(&rule.key),
        operator: set_operator(&rule.operator, names(&rule.values), problems),
    });
    Selector(labels.chain(expressions).collect())
}

pub fn node_selector(
    selector: Option<&k8s::NodeSelector>,
    problems: &mut Problems,
) -> NodeSelector {
    selector.map_or(NodeSelector::Everywhere, |selector| {
        let terms = selector.node_selector_terms.iter();
        NodeSelector::AnyOf(terms.map(|term| node_term(term, problems)).collect())
    })
}

pub(crate) fn node_term(term: &k8s::NodeSelectorTerm, problems: &mut Problems) -> NodeTerm {
    let (expressions, fields) = (listed(&term.match_expressions), listed(&term.match_fields));
    if expressions.is_empty() && fields.is_empty() {
        return NodeTerm { labels: Selector::nothing(), name: Vec::new() };
    }
    let labels = expressions
        .iter()
        .map(|rule| Requirement { key: shared(&rule.key), operator: node_operator(rule, problems) })
        .collect();
    let name = fields.iter().map(|rule| match &*rule.key {
        "metadata.name" => node_operator(rule, problems),
        field => {
            problems.unsupported(format!("matchFields on {field:?}"));
            NEVER
        }
    });
    NodeTerm { labels: Selector(labels), name: name.collect() }
}

fn node_operator(rule: &k8s::NodeSelectorRequirement, problems: &mut Problems) -> Operator {
    // The API server lets any text through here, and upstream then skips just this term.
    let compare = |operator: fn(i64) -> Operator| match listed(&rule.values) {
        [bound] => bound.parse().map_or(NEVER, operator),
        _ => NEVER,
    };
    match &*rule.operator {
        "Gt" => compare(Operator::Gt),
        "Lt" => compare(Operator::Lt),
        other => set_operator(other, names(&rule.values), problems),
    }
}

fn set_operator(operator: &str, values: Vec<Name>, problems: &mut Problems) -> Operator {
    match operator {
        "In" | "NotIn" if values.is_empty() => {
            problems.invalid(format!("selector operator {operator} needs values"));
            NEVER
        }
        "In" => Operator::In(values),
        "NotIn" => Operator::NotIn(values),
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::DoesNotExist,
        other => {
            problems.unsupported(format!("selector operator {other:?}"));
            NEVER
        }
    }
}
