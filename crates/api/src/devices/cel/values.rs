//! The `device` variable, and the two types that Kubernetes adds for it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::LazyLock;

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelMapKey, CelString, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use windlass_core::object::{Attribute, Description, Milli, Scalar};

type Boxed = Box<dyn Val>;
type Fields = HashMap<CelMapKey<'static>, Boxed>;

macro_rules! opaque {
    ($type:ident, $name:literal, $equals:expr) => {
        impl StaticVal for $type {}

        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>().is_some_and(|other| $equals(&self.0, &other.0))
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    };
}

#[derive(Clone, Debug)]
pub(super) struct Quantity(pub Milli);
opaque!(Quantity, "kubernetes.Quantity", Milli::eq);

#[derive(Clone, Debug)]
pub(super) struct Semver(pub semver::Version);
opaque!(Semver, "kubernetes.Semver", |a: &semver::Version, b| a.cmp_precedence(b).is_eq());

/// A map from domains in which an unknown domain is empty, although `in` says it is absent.
#[derive(Debug)]
struct Domains(Boxed);

impl Val for Domains {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>> {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone()))
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        match self.0.as_indexer().map(|domains| domains.get(domain)) {
            None | Some(Err(ExecutionError::NoSuchKey(_))) => Ok(CowVal::Owned(map(Fields::new()))),
            Some(found) => found,
        }
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        self.get(domain).map(CowVal::into_owned)
    }
}

pub(super) fn device(device: &Description) -> Boxed {
    let attributes = device.attributes.iter().map(|(name, attribute)| {
        let value = match attribute {
            Attribute::One(value) => scalar(value),
            Attribute::List(values) => {
                Box::new(CelList::from(Vec::from_iter(values.iter().map(scalar))))
            }
        };
        (&**name, value)
    });
    let capacities = device.capacities.iter();
    let capacities = capacities.map(|each| (&*each.name, Box::new(Quantity(each.total)) as Boxed));
    map(Fields::from([
        ("driver".into(), scalar(&Scalar::String(device.driver.clone()))),
        ("allowMultipleAllocations".into(), scalar(&Scalar::Bool(device.shareable))),
        ("attributes".into(), by_domain(device, attributes)),
        ("capacity".into(), by_domain(device, capacities)),
    ]))
}

fn by_domain<'a>(device: &'a Description, values: impl Iterator<Item = (&'a str, Boxed)>) -> Boxed {
    let mut domains: HashMap<&str, Fields> = HashMap::new();
    for (name, value) in values {
        let (domain, identifier) = device.qualify(name);
        domains.entry(domain).or_default().insert(identifier.to_owned().into(), value);
    }
    let domains = domains.into_iter().map(|(name, fields)| (name.to_owned().into(), map(fields)));
    Box::new(Domains(map(domains.collect())))
}

fn map(fields: Fields) -> Boxed {
    Box::new(CelMap::from(fields))
}

fn scalar(value: &Scalar) -> Boxed {
    match value {
        Scalar::Bool(value) => Box::new(CelBool::from(*value)),
        Scalar::Int(value) => Box::new(CelInt::from(*value)),
        Scalar::Version(text) if let Ok(version) = text.parse() => Box::new(Semver(version)),
        Scalar::String(text) | Scalar::Version(text) => Box::new(CelString::from(text.to_string())),
    }
}

/// An expression's result.
pub(super) fn attribute(value: &dyn Val) -> Result<Attribute, String> {
    let Some(list) = value.downcast_ref::<CelList>() else {
        return to_scalar(value).map(Attribute::One);
    };
    let values = list.inner().iter().map(|item| to_scalar(item.as_ref()));
    values.collect::<Result<_, _>>().map(Attribute::List)
}

fn to_scalar(value: &dyn Val) -> Result<Scalar, String> {
    (value.downcast_ref::<CelBool>().map(|value| Scalar::Bool(*value.inner())))
        .or_else(|| value.downcast_ref::<CelInt>().map(|value| Scalar::Int(*value.inner())))
        .or_else(|| {
            value.downcast_ref::<CelString>().map(|text| Scalar::String(text.inner().into()))
        })
        .or_else(|| value.downcast_ref::<Semver>().map(|v| Scalar::Version(v.0.to_string().into())))
        .ok_or_else(|| format!("the result is of type {}", value.get_type().name()))
}
