use super::Name;

/// Sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(name, _)| &**name == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.sort();
        Self(pairs.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

impl Operator {
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

impl Requirement {
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), operator: Operator::In(vec![value.into()]) }
    }
}

/// Every requirement must hold, so the empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// Kubernetes' absent selector.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: Name::default(), operator: Operator::In(Vec::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|rule| rule.operator.accepts(labels.get(&rule.key)))
    }
}

/// A label is a level if its name ends with one of these, as `example.com/rack` does.
const LEVEL_NAMES: [&str; 12] = [
    "zone",
    "datacenter",
    "spine",
    "block",
    "leaf",
    "rack",
    "clique",
    "network-node-layer-1",
    "network-node-layer-2",
    "network-node-layer-3",
    "nvlink-domain",
    "topology.nvidia.com/accelerator",
];

pub fn is_topology_level(key: &str) -> bool {
    LEVEL_NAMES.iter().any(|name| key.ends_with(name))
}
