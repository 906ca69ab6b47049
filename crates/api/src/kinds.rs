//! The kinds that the engine is told about. The controller watches each entry of [`KINDS`], and
//! the manifest reader accepts it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_core::object::{
    Group, GroupKind, Key, Kind, Name, NodePolicy, Object, Policy, Problem,
};

use crate::formats::{
    apps, coscheduling, grove, jobset, kai, kubeflow, leader_worker_set as lws, ray, volcano,
};
use crate::translate::budget;
use crate::wire::{self, Meta};
use crate::{Translator, crd, devices, translate};

pub struct KindInfo {
    pub kind: Kind,
    /// Empty for the core group.
    pub group: &'static str,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    /// A cluster may well not serve it.
    pub optional: bool,
    pub(crate) parse: fn(&str) -> serde_json::Result<Box<dyn Parsed>>,
    pub(crate) trim: crate::snapshot::Trim,
}

/// An object between decoding and translation, which is when a manifest gets its defaults.
pub(crate) trait Parsed: std::any::Any + Send {
    fn metadata(&mut self) -> &mut Meta;
    fn translate(&self, translator: &Translator) -> Object;
}

fn parse<T: Parsed + DeserializeOwned>(json: &str) -> serde_json::Result<Box<dyn Parsed>> {
    Ok(Box::new(serde_json::from_str::<T>(json)?))
}

macro_rules! kinds {
    ($(
        $name:literal $plural:literal in $group:literal $versions:tt, $scope:ident, $presence:ident:
        $kind:expr, |$object:ident: $wire:ty, $translator:pat_param| $translation:expr;
    )*) => {
        pub static KINDS: &[KindInfo] = &[$(KindInfo {
            kind: $kind,
            group: $group,
            versions: &$versions,
            name: $name,
            plural: $plural,
            namespaced: $scope,
            optional: $presence,
            parse: parse::<$wire>,
            trim: crate::snapshot::trim::<$wire>,
        }),*];

        $(impl Parsed for $wire {
            fn metadata(&mut self) -> &mut Meta {
                &mut self.metadata
            }

            fn translate(&self, $translator: &Translator) -> Object {
                let $object = self;
                $translation
            }
        })*
    };
}

const NAMESPACED: bool = true;
const GLOBAL: bool = false;
const OPTIONAL: bool = true;
const BUILT_IN: bool = false;

kinds! {
    "Node" "nodes" in "" ["v1"], GLOBAL, BUILT_IN:
        Kind::Node, |it: wire::Node, _| Object::Node(translate::node(it));
    "Pod" "pods" in "" ["v1"], NAMESPACED, BUILT_IN:
        Kind::Pod, |it: wire::Pod, translator| Object::Pod(Box::new(translator.pod(it)));
    "Namespace" "namespaces" in "" ["v1"], GLOBAL, BUILT_IN:
        Kind::Namespace, |it: wire::Header, _| Object::Namespace(translate::namespace(it));
    "Job" "jobs" in "batch" ["v1"], NAMESPACED, BUILT_IN:
        Kind::Group(GroupKind::Job), |it: wire::Job, translator| Object::Group(translator.job(it));
    "PodGroup" "podgroups" in "scheduling.k8s.io" ["v1beta1", "v1alpha3", "v1alpha2"],
        NAMESPACED, OPTIONAL:
        Kind::Group(GroupKind::Native),
        |it: wire::PodGroup, _| Object::Group(translate::pod_group(it));
    "CompositePodGroup" "compositepodgroups" in "scheduling.k8s.io" ["v1alpha3"],
        NAMESPACED, OPTIONAL: Kind::Group(GroupKind::Composite),
        |it: wire::CompositePodGroup, _| Object::Group(translate::composite_pod_group(it));
    "Queue" "queues" in "windlass.dev" ["v1alpha1"], GLOBAL, OPTIONAL:
        Kind::Queue, |it: crd::queue::Queue, _| Object::Queue(it.translate());
    "NodeGroup" "nodegroups" in "windlass.dev" ["v1alpha1"], GLOBAL, OPTIONAL: Kind::NodeGroup,
        |it: crd::node_group::NodeGroup, _| Object::NodeGroup(Box::new(it.translate()));
    "NodePolicy" "nodepolicies" in "windlass.dev" ["v1alpha1"], GLOBAL, OPTIONAL:
        Kind::NodePolicy, |it: crd::node_policy::NodePolicy, _| Object::NodePolicy(it.translate());
    "DaemonSet" "daemonsets" in "apps" ["v1"], NAMESPACED, BUILT_IN: Kind::DaemonSet,
        |it: wire::PodSource, _| Object::DaemonSet(Box::new(crate::workload::daemon_set(it)));
    "PodDisruptionBudget" "poddisruptionbudgets" in "policy" ["v1"], NAMESPACED, BUILT_IN:
        Kind::DisruptionBudget, |it: budget::PodDisruptionBudget, _|
        Object::DisruptionBudget(budget::disruption_budget(it));
    "Deployment" "deployments" in "apps" ["v1"], NAMESPACED, BUILT_IN:
        Kind::Group(apps::DEPLOYMENT), |it: apps::Deployment, _| Object::Group(apps::deployment(it));
    "StatefulSet" "statefulsets" in "apps" ["v1"], NAMESPACED, BUILT_IN:
        Kind::Group(apps::STATEFUL_SET),
        |it: apps::StatefulSet, _| Object::Group(apps::stateful_set(it));
    "PodGroup" "podgroups" in "scheduling.x-k8s.io" ["v1alpha1"], NAMESPACED, OPTIONAL:
        Kind::Group(GroupKind::Coscheduling),
        |it: coscheduling::PodGroup, _| Object::Group(coscheduling::pod_group(it));
    "PodGroup" "podgroups" in "scheduling.volcano.sh" ["v1beta1"], NAMESPACED, OPTIONAL:
        Kind::Group(volcano::KIND),
        |it: volcano::PodGroup, translator| Object::Group(volcano::pod_group(it, &translator.peers));
    "PodGroup" "podgroups" in "scheduling.run.ai" ["v2alpha2"], NAMESPACED, OPTIONAL:
        Kind::Group(kai::KIND), |it: kai::PodGroup, _| Object::Group(kai::pod_group(it));
    "PodGang" "podgangs" in "scheduler.grove.io" ["v1alpha1"], NAMESPACED, OPTIONAL:
        Kind::Group(grove::KIND), |it: grove::PodGang, _| Object::Group(grove::pod_gang(it));
    "JobSet" "jobsets" in "jobset.x-k8s.io" ["v1alpha2"], NAMESPACED, OPTIONAL:
        Kind::Group(jobset::KIND), |it: jobset::JobSet, _| Object::Group(jobset::jobset(it));
    "TrainJob" "trainjobs" in "trainer.kubeflow.org" ["v1alpha1"], NAMESPACED, OPTIONAL:
        Kind::Group(jobset::TRAIN_JOB),
        |it: jobset::TrainJob, _| Object::Group(jobset::train_job(it));
    "LeaderWorkerSet" "leaderworkersets" in "leaderworkerset.x-k8s.io" ["v1"], NAMESPACED, OPTIONAL:
        Kind::Group(lws::KIND),
        |it: lws::LeaderWorkerSet, _| Object::Group(lws::leader_worker_set(it));
    "PyTorchJob" "pytorchjobs" in "kubeflow.org" ["v1"], NAMESPACED, OPTIONAL:
        Kind::Group(kubeflow::PYTORCH.kind), |it: kubeflow::PyTorchJob, _|
        Object::Group(kubeflow::PYTORCH.job(&it.metadata, &it.spec));
    "MPIJob" "mpijobs" in "kubeflow.org" ["v2beta1"], NAMESPACED, OPTIONAL:
        Kind::Group(kubeflow::MPI.kind),
        |it: kubeflow::MpiJob, _| Object::Group(kubeflow::MPI.job(&it.metadata, &it.spec));
    "RayCluster" "rayclusters" in "ray.io" ["v1"], NAMESPACED, OPTIONAL:
        Kind::Group(ray::KIND), |it: ray::RayCluster, _| Object::Group(ray::ray_cluster(it));
    "PersistentVolumeClaim" "persistentvolumeclaims" in "" ["v1"], NAMESPACED, BUILT_IN:
        Kind::VolumeClaim, |it: wire::Claim, _| Object::VolumeClaim(translate::claim(it));
    "PersistentVolume" "persistentvolumes" in "" ["v1"], GLOBAL, BUILT_IN:
        Kind::Volume, |it: wire::Volume, _| Object::Volume(translate::volume(it));
    "StorageClass" "storageclasses" in "storage.k8s.io" ["v1"], GLOBAL, BUILT_IN:
        Kind::StorageClass,
        |it: wire::StorageClass, _| Object::StorageClass(translate::storage_class(it));
    "CSIStorageCapacity" "csistoragecapacities" in "storage.k8s.io" ["v1"], NAMESPACED, BUILT_IN:
        Kind::StorageCapacity,
        |it: wire::StorageCapacity, _| Object::StorageCapacity(translate::storage_capacity(it));
    "CSIDriver" "csidrivers" in "storage.k8s.io" ["v1"], GLOBAL, BUILT_IN:
        Kind::CsiDriver, |it: wire::CsiDriver, _| Object::CsiDriver(translate::csi_driver(it));
    "CSINode" "csinodes" in "storage.k8s.io" ["v1"], GLOBAL, BUILT_IN:
        Kind::CsiNode, |it: wire::CsiNode, _| Object::CsiNode(translate::csi_node(it));
    "VolumeAttachment" "volumeattachments" in "storage.k8s.io" ["v1"], GLOBAL, BUILT_IN:
        Kind::VolumeAttachment,
        |it: wire::VolumeAttachment, _| Object::VolumeAttachment(translate::volume_attachment(it));
    "ResourceSlice" "resourceslices" in "resource.k8s.io" ["v1"], GLOBAL, OPTIONAL:
        Kind::DeviceSlice, |it: wire::ResourceSlice, _| Object::DeviceSlice(devices::slice(it));
    "DeviceClass" "deviceclasses" in "resource.k8s.io" ["v1"], GLOBAL, OPTIONAL:
        Kind::DeviceClass, |it: wire::DeviceClass, _| Object::DeviceClass(devices::class(it));
    "DeviceTaintRule" "devicetaintrules" in "resource.k8s.io" ["v1", "v1beta2", "v1alpha3"],
        GLOBAL, OPTIONAL: Kind::DeviceTaintRule,
        |it: wire::DeviceTaintRule, _| Object::DeviceTaintRule(devices::taint_rule(it));
    "ResourceClaim" "resourceclaims" in "resource.k8s.io" ["v1"], NAMESPACED, OPTIONAL:
        Kind::DeviceClaim,
        |it: wire::ResourceClaim, _| Object::DeviceClaim(Box::new(devices::claim(it)));
}

#[derive(Debug)]
pub struct Decoded {
    pub object: Object,
    /// `resourceVersion`.
    pub version: Name,
}

/// An object that the engine cannot be told about.
#[derive(Debug, thiserror::Error)]
#[error("{key} is malformed: {cause}")]
pub struct Malformed {
    pub key: Key,
    pub version: Name,
    pub cause: String,
}

impl KindInfo {
    pub fn of(kind: Kind) -> &'static Self {
        KINDS.iter().find(|info| info.kind == kind).expect("every kind has an entry")
    }

    /// Whether we can schedule without being allowed to read it.
    pub fn is_dispensable(&self) -> bool {
        use GroupKind::{Coscheduling, Foreign, Owner};
        matches!(self.kind, Kind::Group(Coscheduling | Foreign(_) | Owner(_)))
            || self.kind.is_about_node_groups()
    }

    /// Translates one object as the API server sent it. A malformed pod, group or queue comes
    /// back with its problem, because a bound pod must count and no work may start unguarded.
    pub fn decode(&self, json: &str, translator: &Translator) -> Result<Decoded, Malformed> {
        match (self.parse)(json) {
            Ok(mut parsed) => Ok(Decoded {
                object: parsed.translate(translator),
                version: parsed.metadata().resource_version.clone(),
            }),
            Err(error) => self.salvage(json, without_position(&error), translator),
        }
    }

    fn salvage(
        &self,
        json: &str,
        cause: String,
        translator: &Translator,
    ) -> Result<Decoded, Malformed> {
        let whole: Value = serde_json::from_str(json).unwrap_or_default();
        let metadata: Meta = readable_fields(&whole["metadata"]);
        let (key, version) = (metadata.key(), metadata.resource_version.clone());
        let problem = Problem::Invalid(format!("cannot read the {}: {cause}", self.name).into());
        let object = match self.kind {
            Kind::Pod if !key.name.is_empty() => {
                let spec = readable_fields(&whole["spec"]);
                let status = readable_fields(&whole["status"]);
                let mut pod = translator.pod(&wire::Pod { metadata, spec, status });
                pod.problem = Some(problem);
                Object::Pod(Box::new(pod))
            }
            Kind::Group(kind) if !key.name.is_empty() => Object::Group(Group {
                kind,
                key,
                uid: metadata.uid,
                policy: Policy::Broken(problem),
                priority: None,
                condition: None,
                context: Default::default(),
            }),
            Kind::Queue if !key.name.is_empty() => {
                let spec = readable_fields(&whole["spec"]);
                let status = readable_fields(&whole["status"]);
                let mut queue = crd::queue::Queue::new(metadata, spec, status).translate();
                queue.terms.problem = Some(cause.into());
                Object::Queue(queue)
            }
            Kind::NodeGroup if !key.name.is_empty() => {
                let mut group = crd::node_group::NodeGroup::salvage(&whole);
                group.problem.get_or_insert(cause);
                Object::NodeGroup(Box::new(group.translate()))
            }
            // A cap that cannot be read must not let more be bought.
            Kind::NodePolicy if !key.name.is_empty() => Object::NodePolicy(NodePolicy {
                name: key.name,
                paused: true,
                ..Default::default()
            }),
            _ => return Err(Malformed { key, version, cause }),
        };
        Ok(Decoded { object, version })
    }
}

/// Decodes a mapping without those of its fields that are malformed.
pub(crate) fn readable_fields<T: for<'de> Deserialize<'de> + Default>(mapping: &Value) -> T {
    let fields = mapping.as_object().into_iter().flatten().map(|(k, v)| (k.clone(), v.clone()));
    let readable = fields.filter(|field| T::deserialize(Value::from_iter([field.clone()])).is_ok());
    T::deserialize(readable.collect::<Value>()).unwrap_or_default()
}

pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}
