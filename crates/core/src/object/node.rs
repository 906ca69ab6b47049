use super::{Labels, Name, Operator, Resources, Selector};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// Placement follows taints, as upstream does. This only freezes releases during an outage.
    pub unready: bool,
    pub allocatable: Resources,
    /// `status.declaredFeatures`; `None` where the kubelet or the server is too old to say.
    pub features: Option<Vec<Name>>,
    pub quarantine: Option<Box<super::Quarantine>>,
    pub machine: Box<super::Machine>,
    pub outlook: super::Outlook,
}

impl Node {
    pub fn leaving_taint(&self) -> Option<&Taint> {
        self.taints.iter().find(|taint| &*taint.key == super::LEAVING_TAINT)
    }

    /// Unexpectedly so: a node that is booting or leaving is no sign of an outage.
    pub fn is_down(&self) -> bool {
        self.unready && self.outlook.closed.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// `None` matches every key.
    pub key: Option<Name>,
    /// Applied to the taint's value: `Equal` is `In` with one value.
    pub operator: Operator,
    /// `None` matches every effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.operator.accepts(Some(&taint.value))
    }
}

/// Kubernetes' empty term matches no node: translate it with [`Selector::nothing`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// `matchFields` on `metadata.name`.
    pub name: Vec<Operator>,
}

impl NodeTerm {
    pub fn matches(&self, node: &Node) -> bool {
        self.name.iter().all(|rule| rule.accepts(Some(&node.name)))
            && self.labels.matches(&node.labels)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum NodeSelector {
    #[default]
    Everywhere,
    AnyOf(Vec<NodeTerm>),
}

impl NodeSelector {
    pub fn only(node: Name) -> Self {
        Self::AnyOf(vec![NodeTerm { name: vec![Operator::In(vec![node])], ..NodeTerm::default() }])
    }

    pub fn matches(&self, node: &Node) -> bool {
        match self {
            Self::Everywhere => true,
            Self::AnyOf(terms) => terms.iter().any(|term| term.matches(node)),
        }
    }
}
