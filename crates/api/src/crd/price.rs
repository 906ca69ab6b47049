use std::borrow::Cow;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::translate::terms::quoted;

/// Money, in one currency of the administrator's choice, written as `"55.04"` or `55.04`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price(pub f64);

impl<'de> Deserialize<'de> for Price {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(source)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let amount = text.trim_ascii().parse().ok().filter(|it| (0.0..=1e15).contains(it));
        amount.map(Self).ok_or_else(|| {
            D::Error::custom(format_args!("{} is not a price such as \"55.04\"", quoted(&text)))
        })
    }
}

/// As text, which every reader gives back unchanged.
impl Serialize for Price {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.abs())
    }
}

impl schemars::JsonSchema for Price {
    fn schema_name() -> Cow<'static, str> {
        "Price".into()
    }

    /// Without a type, since int-or-string would refuse `55.04`.
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "minimum": 0,
            "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)$",
        })
    }
}
