//! The parts of Kubernetes objects that we read. Everything else is skipped without being stored.

/// Declares types that decode as Go's do: from a mapping only, with camel-case keys, and with
/// absent or null fields at their defaults.
macro_rules! wire {
    ($(
        $(#[$attribute:meta])*
        pub struct $name:ident { $($(#[$note:meta])* pub $field:ident: $type:ty),* $(,)? }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(remote = "Self", default, rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name {$(
            $(#[$note])*
            #[serde(deserialize_with = "crate::wire::or_default")]
            pub $field: $type,
        )*}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                Self::deserialize($crate::wire::MappingOnly(source))
            }
        }
    )*};
}

mod admission;
mod device;
mod group;
mod map;
mod meta;
mod node;
mod pod;
mod storage;
mod workload;

pub use admission::*;
pub use device::*;
pub use group::*;
pub use map::*;
pub use meta::*;
pub use node::*;
pub use pod::*;
pub use storage::*;
pub use workload::*;

use serde::de::{Deserialize, Deserializer, Visitor};

pub(crate) fn or_default<'de, D, T>(source: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(source)?.unwrap_or_default())
}

/// Derived structs also accept a list of their fields, which would let a stray `-` drop a rule.
pub(crate) struct MappingOnly<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for MappingOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

wire! {
    /// A mapping of which only the presence matters.
    pub struct Present {}

    pub struct Named {
        pub name: windlass_core::object::Name,
    }
}
