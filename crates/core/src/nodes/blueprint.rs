//! What a new node of a group will look like.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Time;
use crate::devices::Inventory;
use crate::model::FutureNode;
use crate::object::{
    CapacityType, HOSTNAME_LABEL, LEAVING_TAINT, Name, Node, NodeGroupTerms, NodeTemplate, Outlook,
    PODS, Reach, Resources, Shape, Taint, is_gpu, is_topology_level,
};

/// The kubelet's default.
const MOST_PODS: i64 = 110;
const USUAL_LABELS: [(&str, &str); 2] =
    [("kubernetes.io/arch", "amd64"), ("kubernetes.io/os", "linux")];
/// Taints with these prefixes tell of one node's state, not of its group.
const PASSING_TAINTS: [&str; 9] = [
    LEAVING_TAINT,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
];

pub struct Blueprint {
    /// Nameless, and without what its DaemonSets will take.
    pub node: Node,
    template: NodeTemplate,
    lifetime: Option<Duration>,
}

impl Blueprint {
    /// `None` while nobody has said how large its nodes are. A template that says so is taken at
    /// its word, and nothing that was learned is added.
    pub fn draw<'a>(
        terms: &NodeGroupTerms,
        provided: Option<&NodeTemplate>,
        learned: Option<&NodeTemplate>,
        daemons: impl Iterator<Item = &'a Shape>,
    ) -> Option<Self> {
        let learned = learned.filter(|_| !terms.template.has_size());
        let own = Some(&terms.template);
        let mut sized = [own, learned, provided].into_iter().flatten();
        let mut template = sized.find(|template| template.has_size())?.clone();
        let mut labels: BTreeMap<Name, Name> =
            USUAL_LABELS.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        template.taints.clear();
        for source in [learned, provided, own].into_iter().flatten() {
            labels.extend(source.labels.iter().cloned());
            template.taints.retain(|taint| !source.taints.contains(taint));
            template.taints.extend_from_slice(&source.taints);
            if !source.slices.is_empty() {
                template.slices.clone_from(&source.slices);
            }
        }
        template.labels = labels.into_iter().collect();
        let capacity = terms.capacity.unwrap_or_else(|| CapacityType::of(&template.labels));
        let mut node = Node {
            labels: template.labels.clone(),
            taints: template.taints.clone(),
            outlook: Outlook { capacity, future: true, ..Outlook::default() },
            ..Node::default()
        };
        let mut room: BTreeMap<Name, i64> =
            template.allocatable.iter().map(|(name, amount)| (name.clone(), amount)).collect();
        room.entry(PODS.into()).or_insert(MOST_PODS);
        let slot = Name::from(PODS);
        for daemon in daemons.filter(|daemon| daemon.nodes.rejection(&node).is_none()) {
            for (name, amount) in daemon.requests.iter().chain([(&slot, 1)]) {
                room.entry(name.clone()).and_modify(|left| *left = left.saturating_sub(amount));
            }
        }
        node.allocatable = room.into_iter().collect();
        Some(Self { node, template, lifetime: terms.lifetime.or(capacity.lifetime()) })
    }

    pub fn build(&self, name: &Name, now: Time) -> FutureNode {
        let mut node = Node { name: name.clone(), ..self.node.clone() };
        let others = node.labels.iter().filter(|(key, _)| &**key != HOSTNAME_LABEL).cloned();
        node.labels = others.chain([(HOSTNAME_LABEL.into(), name.clone())]).collect();
        node.outlook.ends = self.lifetime.map(|lifetime| now + lifetime);
        let mut slices = self.template.slices.clone();
        for (index, slice) in slices.iter_mut().enumerate() {
            let siblings = self.template.slices.iter().filter(|other| other.pool == slice.pool);
            (slice.slice_count, slice.generation) = (siblings.count() as i64, 0);
            slice.name = format!("{name}/{index}").into();
            slice.pool.name = format!("{name}/{}", slice.pool.name).into();
            slice.reach = Some(Reach::Node(name.clone()));
            slice.devices.iter_mut().for_each(|device| device.reach = Reach::Node(name.clone()));
        }
        FutureNode { node, slices }
    }

    /// Whether every plugin and driver that it promises has registered on the node.
    pub fn is_fulfilled_by(&self, node: &Node, inventory: &Inventory) -> bool {
        let mut gpus = self.template.allocatable.iter().filter(|(name, _)| is_gpu(name));
        let mut drivers = self.template.slices.iter().map(|slice| &slice.pool.driver);
        gpus.all(|(name, _)| node.allocatable.get(name) > 0)
            && drivers.all(|driver| {
                inventory.slices_of(&node.name).any(|slice| slice.pool.driver == *driver)
            })
    }

    /// Whether the node could be one of the group's, by its labels.
    pub fn resembles(&self, node: &Node) -> bool {
        let mut labels = self.template.labels.iter();
        labels.all(|(key, value)| node.labels.get(key).is_none_or(|its| its == value))
    }

    /// In GPUs, with its CPU. Stands in for a price that is not given.
    pub fn size(&self) -> f64 {
        const CPU_PER_GPU: f64 = 64_000.0;
        self.gpus() + self.template.allocatable.get(crate::object::CPU) as f64 / CPU_PER_GPU
    }

    pub fn gpus(&self) -> f64 {
        let of_slice = |slice: &crate::object::DeviceSlice| {
            let whole = slice.devices.iter().filter(|device| device.draws.is_empty());
            whole.count() + slice.counter_sets.len()
        };
        match self.template.allocatable.gpus() {
            0 => self.template.slices.iter().map(of_slice).sum::<usize>() as f64,
            plugged => plugged as f64,
        }
    }
}

impl Node {
    /// It is ready, and nothing says that it is still starting.
    pub(crate) fn is_sound(&self, inventory: &Inventory) -> bool {
        let is_held_back = |taint: &Taint| &*taint.key == "node.kubernetes.io/not-ready";
        let has_gpus = !self.machine.lacks_gpus || inventory.slices_of(&self.name).next().is_some();
        has_gpus && !self.unready && !self.machine.starting && !self.taints.iter().any(is_held_back)
    }
}

impl NodeTemplate {
    pub fn has_size(&self) -> bool {
        self.allocatable != Resources::default()
    }
}

/// What all of these nodes have in common. Where one stands says nothing of where the next will.
pub fn learn_template(nodes: &[&Node], inventory: &Inventory) -> Option<NodeTemplate> {
    let first = nodes.first()?;
    let labels = first.labels.iter().filter(|(key, value)| {
        &**key != HOSTNAME_LABEL
            && !is_topology_level(key)
            && nodes.iter().all(|node| node.labels.get(key) == Some(value))
    });
    let lasts = |taint: &&Taint| {
        !PASSING_TAINTS.iter().any(|prefix| taint.key.starts_with(prefix))
            && nodes.iter().all(|node| node.taints.contains(taint))
    };
    let mut slices: Vec<_> = inventory.slices_of(&first.name).cloned().collect();
    slices.iter_mut().flat_map(|slice| &mut slice.devices).for_each(|it| it.taints.clear());
    Some(NodeTemplate {
        labels: labels.cloned().collect(),
        taints: first.taints.iter().filter(lasts).cloned().collect(),
        allocatable: first.allocatable.clone(),
        slices,
    })
}
