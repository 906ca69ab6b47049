//! Our own kinds. Their CustomResourceDefinitions are generated from the types that read them.

mod condition;
pub mod node_group;
pub mod node_policy;
mod price;
pub mod queue;
pub mod scaler;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};
use windlass_core::object::Kind;

pub use self::condition::Condition;
use self::node_group::{NodeGroupSpec, NodeGroupStatus};
use self::node_policy::{NodePolicySpec, NodePolicyStatus};
pub use self::price::Price;
use crate::KindInfo;

pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "windlass.dev/v1alpha1";

pub fn definitions() -> Vec<Value> {
    let scaler = custom::<scaler::ScalerSpec, scaler::ScalerStatus>;
    vec![
        definition::<queue::QueueSpec, queue::QueueStatus>(Kind::Queue, queue::COLUMNS),
        definition::<NodeGroupSpec, NodeGroupStatus>(Kind::NodeGroup, node_group::COLUMNS),
        definition::<NodePolicySpec, NodePolicyStatus>(Kind::NodePolicy, node_policy::COLUMNS),
        scaler(scaler::KIND, scaler::PLURAL, true, scaler::COLUMNS),
    ]
}

/// A column of `kubectl get`: its name, type and JSON path.
type Column = (&'static str, &'static str, &'static str);

fn definition<Spec: JsonSchema, Status: JsonSchema>(kind: Kind, columns: &[Column]) -> Value {
    let KindInfo { name, plural, namespaced, .. } = KindInfo::of(kind);
    custom::<Spec, Status>(name, plural, *namespaced, columns)
}

/// Also for a kind that the engine is not told about.
fn custom<Spec: JsonSchema, Status: JsonSchema>(
    name: &str,
    plural: &str,
    namespaced: bool,
    columns: &[Column],
) -> Value {
    let (group, version) = (crate::keys::GROUP, VERSION);
    let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp")]);
    let columns: Vec<_> = columns
        .map(|(name, r#type, path)| json!({"name": name, "type": r#type, "jsonPath": path}))
        .collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": name,
                "plural": plural,
                "singular": name.to_lowercase(),
                "categories": ["windlass"],
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "properties": {"spec": schema::<Spec>(), "status": schema::<Status>()},
                }},
            }],
        },
    })
}

/// A structural schema: no references, and the server itself refuses or prunes unknown fields.
fn schema<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::openapi3();
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let structural = RecursiveTransform(|schema: &mut schemars::Schema| {
        if schema.get("additionalProperties") == Some(&json!(false)) {
            schema.remove("additionalProperties");
        }
        // The server drops these, and every server-side apply would then be a conflicting change.
        if schema.get("default").is_some_and(Value::is_null) {
            schema.remove("default");
        }
        schema.remove("title");
    });
    settings.with_transform(structural).into_generator().into_root_schema_for::<T>().to_value()
}
