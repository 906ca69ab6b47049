//! The objects under check, as the engine would see them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use windlass_api::Translator;
use windlass_api::crd::scaler::{self, Scaler, hpa};
use windlass_api::manifest::Manifests;
use windlass_api::sizing::Vpa;
use windlass_api::wire::PodTemplate;
use windlass_api::workload::{Slot, Workload};
use windlass_core::Time;
use windlass_core::object::{
    CapacityType, DisruptionBudget, Key, Node, NodeGroup, Object, Pod, SelectorIndex,
};

use crate::catalog::{Catalog, Subject};

/// By which clouds and autoscalers tell one pool's nodes from another's.
const POOL_LABELS: [&str; 4] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
];

/// A workload, or one pod of an owner that is none of the input's workloads.
pub struct Runner<'a> {
    pub subject: &'a Subject<'a>,
    pub workload: Option<&'a Workload>,
    pub pod: Cow<'a, Pod>,
    pub template: Cow<'a, PodTemplate>,
}

/// A NodeGroup's template, or one of several Nodes that are alike.
pub struct Pool<'a> {
    pub subject: &'a Subject<'a>,
    pub node: Cow<'a, Node>,
    pub capacity: CapacityType,
    pub has_gpus: bool,
}

pub struct Input<'a> {
    pub catalog: &'a Catalog<'a>,
    /// By the position of their subjects.
    runners: BTreeMap<usize, Box<Runner<'a>>>,
    pub pools: Vec<Pool<'a>>,
    pub groups: Vec<&'a NodeGroup>,
    pub scalers: Vec<(&'a Subject<'a>, Result<Scaler, String>)>,
    /// By their target.
    pub sizers: BTreeMap<Key, Vec<&'a Vpa>>,
    budgets: Vec<&'a DisruptionBudget>,
    budget_index: SelectorIndex<usize>,
}

impl<'a> Input<'a> {
    pub fn new(catalog: &'a Catalog<'a>, manifests: &'a Manifests) -> Self {
        let scalers = catalog.subjects.iter().filter(|it| it.is_scaler());
        let scalers = scalers.map(|subject| (subject, read_scaler(subject))).collect();
        let (runners, pools, groups, sizers, budgets, budget_index) = Default::default();
        let mut input =
            Self { catalog, runners, pools, groups, scalers, sizers, budgets, budget_index };
        for sizer in &manifests.sizers {
            input.sizers.entry(sizer.target()).or_default().push(sizer);
        }
        manifests.workloads.iter().for_each(|workload| input.add_workload(workload));
        let (mut owners, mut pools) = (HashSet::new(), HashSet::new());
        for dated in &manifests.objects {
            match &dated.object {
                Object::Pod(pod)
                    if !pod.phase.is_terminal()
                        && !input.has_workload_of(pod)
                        && pod.owner.as_ref().is_none_or(|owner| owners.insert(&owner.uid)) =>
                {
                    input.add_pod(pod)
                }
                Object::Node(node) => {
                    let pool = POOL_LABELS.iter().find_map(|key| node.labels.get(key));
                    if pools.insert((pool.unwrap_or(&node.name), &node.taints)) {
                        input.add_node(node);
                    }
                }
                Object::NodeGroup(group) => input.add_group(group),
                Object::DisruptionBudget(budget) => {
                    let (place, rules) = (input.budgets.len(), &budget.selector.0);
                    input.budget_index.insert(&place, &budget.key.namespace, rules);
                    input.budgets.push(budget);
                }
                _ => {}
            }
        }
        input
    }

    fn add_workload(&mut self, workload: &'a Workload) {
        if let Some(subject) = self.catalog.find(workload.kind(), &workload.metadata.key()) {
            let (pod, template) = (Cow::Owned(sample(workload)), Cow::Borrowed(&workload.template));
            let runner = Runner { subject, workload: Some(workload), pod, template };
            self.runners.insert(subject.position, runner.into());
        }
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        if let Some(subject) = self.catalog.find("Pod", &pod.key) {
            let template = Cow::Owned(subject.document.decode().unwrap_or_default());
            let runner = Runner { subject, workload: None, pod: Cow::Borrowed(pod), template };
            self.runners.insert(subject.position, runner.into());
        }
    }

    fn add_node(&mut self, node: &'a Node) {
        if let Some(subject) = self.catalog.find("Node", &Key::global(node.name.clone())) {
            let has_gpus = node.allocatable.gpus() > 0 || node.machine.lacks_gpus;
            let capacity = CapacityType::of(&node.labels);
            self.pools.push(Pool { subject, node: Cow::Borrowed(node), capacity, has_gpus });
        }
    }

    fn add_group(&mut self, group: &'a NodeGroup) {
        self.groups.push(group);
        let subject = self.catalog.find("NodeGroup", &Key::global(group.name.clone()));
        if let Some(subject) = subject.filter(|_| group.problem.is_none()) {
            let template = &group.terms.template;
            let capacity = group.terms.capacity.unwrap_or(CapacityType::of(&template.labels));
            let has_gpus = template.allocatable.gpus() > 0 || !template.slices.is_empty();
            let (labels, taints) = (template.labels.clone(), template.taints.clone());
            let node = Cow::Owned(Node { labels, taints, ..Node::default() });
            self.pools.push(Pool { subject, node, capacity, has_gpus });
        }
    }

    fn has_workload_of(&self, pod: &Pod) -> bool {
        self.catalog.owner_of(pod).is_some_and(|owner| self.runner(owner).is_some())
    }

    /// In the order of the input.
    pub fn runners(&self) -> impl Iterator<Item = &Runner<'a>> {
        self.runners.values().map(|runner| &**runner)
    }

    pub fn runner(&self, subject: &Subject) -> Option<&Runner<'a>> {
        self.runners.get(&subject.position).map(|runner| &**runner)
    }

    pub fn budget_of(&self, pod: &Pod) -> Option<&'a DisruptionBudget> {
        let candidates = self.budget_index.candidates(&pod.key.namespace, &pod.labels);
        let covering = candidates.filter(|at| self.budgets[**at].selector.matches(&pod.labels));
        covering.min().map(|first| self.budgets[*first])
    }
}

/// One of the pods that it would create.
pub fn sample(workload: &Workload) -> Pod {
    workload.stamp(Slot::default(), Time::default(), &Translator::default()).pod
}

fn read_scaler(Subject { document, key, .. }: &Subject) -> Result<Scaler, String> {
    let decoded =
        if document.kind == scaler::KIND { document.decode() } else { hpa::convert(document) };
    let scaler = decoded.map_err(|error| error.cause)?.translate()?;
    Ok(Scaler { key: key.clone(), ..scaler })
}
