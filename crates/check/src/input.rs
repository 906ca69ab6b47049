//! The objects under check: as they were written, and as the engine would see them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde_json::Value;
use windlass_api::crd::scaler::{self, Scaler, hpa};
use windlass_api::manifest::{self, Document, Error, Manifests, Options};
use windlass_api::sizing::Vpa;
use windlass_api::wire::{self, Header, PodSpec};
use windlass_api::workload::Slot;
use windlass_api::{KINDS, Translator};
use windlass_core::Time;
use windlass_core::object::{
    CapacityType, DisruptionBudget, Key, Name, Node, NodeGroup, Object, Pod,
};

use crate::{components, upgrade};

/// By which clouds and autoscalers tell one pool's nodes from another's.
const POOL_LABELS: [&str; 4] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
];

pub struct Subject<'a> {
    pub document: &'a Document,
    pub key: Key,
}

impl Subject<'_> {
    pub fn kind(&self) -> &str {
        &self.document.kind
    }

    pub fn value(&self) -> Value {
        self.document.decode().unwrap_or_default()
    }

    pub fn is_scaler(&self) -> bool {
        self.kind() == scaler::KIND || hpa::describes(self.document)
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind())?;
        if self.key.name.is_empty() { Ok(()) } else { write!(f, " {}", self.key) }
    }
}

/// A workload, or one pod of an owner that the input lacks.
pub struct Runner {
    pub subject: usize,
    pub pod: Pod,
    pub spec: PodSpec,
}

/// A NodeGroup's template, or one of several Nodes that are alike.
pub struct Pool {
    pub subject: usize,
    pub node: Node,
    pub capacity: CapacityType,
    pub has_gpus: bool,
}

pub struct Input<'a> {
    pub subjects: Vec<Subject<'a>>,
    index: HashMap<(&'a str, Key), usize>,
    /// By subject.
    pub runners: BTreeMap<usize, Runner>,
    pub pools: Vec<Pool>,
    pub groups: Vec<NodeGroup>,
    pub scalers: Vec<(usize, Result<Scaler, String>)>,
    /// By the key of their target, whose name is `Kind/name`.
    pub sizers: BTreeMap<Key, Vec<Vpa>>,
    /// By namespace.
    budgets: HashMap<Name, Vec<DisruptionBudget>>,
}

impl<'a> Input<'a> {
    pub fn read(
        documents: &'a [Document],
        namespace: Option<&str>,
    ) -> Result<(Self, Manifests), Error> {
        let subjects = documents.iter().map(|document| {
            // Other projects' kinds may have any metadata.
            let mut key = document.decode::<Header>().unwrap_or_default().metadata.key();
            let is_global = KINDS.iter().any(|info| info.name == document.kind && !info.namespaced);
            if key.namespace.is_empty() || is_global {
                key.namespace =
                    namespace.or(Some("default")).filter(|_| !is_global).unwrap_or("").into();
            }
            Subject { document, key }
        });
        let subjects: Vec<Subject> = subjects.collect();
        // The reader would refuse these, where we have something more useful to say.
        let readable = subjects.iter().filter(|it| {
            !it.is_scaler()
                && upgrade::successor_of(it.document).is_none()
                && !components::is_static_pod(it)
        });
        let options = Options { namespace: namespace.map(Into::into), ..Options::default() };
        let mut manifests = manifest::collect(readable.map(|it| it.document.clone()), &options)?;
        let keys =
            documents.iter().zip(&subjects).map(|(it, subject)| (&*it.kind, subject.key.clone()));
        let index = keys.zip(0..).collect();
        let scalers = subjects.iter().enumerate().filter(|(_, it)| it.is_scaler());
        let scalers = scalers.map(|(index, subject)| (index, read_scaler(subject))).collect();
        let (runners, pools, groups, sizers, budgets) = Default::default();
        let mut input = Self { subjects, index, runners, pools, groups, scalers, sizers, budgets };
        for sizer in std::mem::take(&mut manifests.sizers) {
            let target = Key::new(sizer.key.namespace.clone(), sizer.workload.clone());
            input.sizers.entry(target).or_default().push(sizer);
        }
        input.add_workloads(&manifests);
        input.add_objects(&manifests);
        Ok((input, manifests))
    }

    fn add_workloads(&mut self, manifests: &Manifests) {
        for workload in &manifests.workloads {
            if let Some(subject) = self.position(workload.kind(), &workload.metadata.key()) {
                let pod =
                    workload.stamp(Slot::default(), Time::default(), &Translator::default()).pod;
                self.runners
                    .insert(subject, Runner { subject, pod, spec: workload.template.spec.clone() });
            }
        }
    }

    fn add_objects(&mut self, manifests: &Manifests) {
        let (mut owners, mut pools) = (HashSet::new(), HashSet::new());
        for dated in &manifests.objects {
            let subject = |kind| self.position(kind, &dated.object.identity().1);
            match &dated.object {
                Object::Pod(pod) if !pod.phase.is_terminal() && self.owner_of(pod).is_none() => {
                    let is_first = pod.owner.as_ref().is_none_or(|owner| owners.insert(&owner.uid));
                    let Some(subject) = subject("Pod").filter(|_| is_first) else { continue };
                    let written = self.subjects[subject].document.decode::<wire::Pod>();
                    let (pod, spec) = ((**pod).clone(), written.unwrap_or_default().spec);
                    self.runners.insert(subject, Runner { subject, pod, spec });
                }
                Object::Node(node) => {
                    let name = POOL_LABELS
                        .iter()
                        .find_map(|key| node.labels.get(key))
                        .unwrap_or(&node.name);
                    if let Some(subject) =
                        subject("Node").filter(|_| pools.insert((name, &node.taints)))
                    {
                        let has_gpus = node.allocatable.gpus() > 0 || node.machine.lacks_gpus;
                        let (node, capacity) = (node.clone(), CapacityType::of(&node.labels));
                        self.pools.push(Pool { subject, node, capacity, has_gpus });
                    }
                }
                Object::NodeGroup(group) => {
                    let template = group.terms.template.clone();
                    let capacity =
                        group.terms.capacity.unwrap_or(CapacityType::of(&template.labels));
                    let has_gpus = template.allocatable.gpus() > 0 || !template.slices.is_empty();
                    let node = Node {
                        labels: template.labels,
                        taints: template.taints,
                        ..Node::default()
                    };
                    let pool = subject("NodeGroup").map(|subject| Pool {
                        subject,
                        node,
                        capacity,
                        has_gpus,
                    });
                    self.pools.extend(pool.filter(|_| group.problem.is_none()));
                    self.groups.push((**group).clone());
                }
                Object::DisruptionBudget(budget) => {
                    self.budgets
                        .entry(budget.key.namespace.clone())
                        .or_default()
                        .push(budget.clone());
                }
                _ => {}
            }
        }
    }

    fn position(&self, kind: &'a str, key: &Key) -> Option<usize> {
        self.index.get(&(kind, key.clone())).copied()
    }

    pub fn find(&self, kind: &str, key: &Key) -> Option<&Subject<'a>> {
        let index: &HashMap<(&str, Key), usize> = &self.index;
        index.get(&(kind, key.clone())).map(|index| &self.subjects[*index])
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Subject<'a>> {
        self.subjects.iter().filter(move |subject| subject.kind() == kind)
    }

    pub fn runner(&self, kind: &str, key: &Key) -> Option<&Runner> {
        let index: &HashMap<(&str, Key), usize> = &self.index;
        self.runners.get(index.get(&(kind, key.clone()))?)
    }

    pub fn owner_of(&self, pod: &Pod) -> Option<&Subject<'a>> {
        let (kind, name) = pod.owner.as_ref()?.workload.split_once('/')?;
        let runner = self.runner(kind, &Key::new(pod.key.namespace.clone(), name))?;
        Some(&self.subjects[runner.subject])
    }

    pub fn budget_of(&self, pod: &Pod) -> Option<&DisruptionBudget> {
        self.budgets.get(&pod.key.namespace)?.iter().find(|it| it.selector.matches(&pod.labels))
    }
}

fn read_scaler(Subject { document, key }: &Subject) -> Result<Scaler, String> {
    let decoded =
        if document.kind == scaler::KIND { document.decode() } else { hpa::convert(document) };
    let scaler = decoded.map_err(|error| error.cause)?.translate()?;
    Ok(Scaler { key: key.clone(), ..scaler })
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// A container's command and arguments.
pub fn words(container: &Value) -> impl Iterator<Item = &str> {
    let parts = items(&container["command"]).chain(items(&container["args"]));
    parts.filter_map(Value::as_str).flat_map(str::split_whitespace)
}
