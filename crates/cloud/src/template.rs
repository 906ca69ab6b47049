//! What a new node will look like, as far as its provider can say.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use windlass_core::object::{CPU, Effect, MEMORY, NodeTemplate, PODS, Taint, ZONE_LABEL};

use crate::{Access, Error};

pub(crate) const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub(crate) const AMD_GPU: &str = "amd.com/gpu";
const MIB: i64 = 1 << 20;

const FRESH_FOR: Duration = Duration::from_secs(900);
const RETRY_AFTER: Duration = Duration::from_secs(120);
/// Leaves most of a call's time for the instances, which matter more.
const DISCOVERY_LIMIT: Duration = Duration::from_secs(25);

/// What GKE reserves of each successive amount, in parts per 10,000. EKS and AKS mostly keep less,
/// and a template that is too small is the safe error: no node is bought in vain.
const RESERVED_MILLICORES: [(i64, i64); 4] = [(1000, 600), (1000, 100), (2000, 50), (i64::MAX, 25)];
const RESERVED_MIB: [(i64, i64); 5] =
    [(4096, 2500), (4096, 2000), (8192, 1000), (114_688, 600), (i64::MAX, 200)];
/// The rest goes to the firmware and the kernel.
const VISIBLE_MEMORY_PERCENT: i64 = 97;
const EVICTION_THRESHOLD_MIB: i64 = 100;
const KUBELET_MAX_PODS: i64 = 110;

pub(crate) struct MachineType<'a> {
    pub cores: u32,
    pub memory_mib: u32,
    /// The resource and how many.
    pub gpus: Option<(&'a str, u32)>,
    pub is_arm: bool,
}

/// What is set later replaces what was set before.
#[derive(Default)]
pub(crate) struct Sketch {
    labels: BTreeMap<String, String>,
    taints: BTreeMap<(String, String), Taint>,
    allocatable: BTreeMap<String, i64>,
}

impl Sketch {
    pub fn label(&mut self, key: &str, value: &str) {
        self.labels.insert(key.into(), value.into());
    }

    pub fn taint(&mut self, key: &str, value: &str, effect: &str) {
        let place = (key.into(), effect.into());
        let effect = match effect {
            "NoSchedule" => Effect::NoSchedule,
            "PreferNoSchedule" => Effect::PreferNoSchedule,
            "NoExecute" => Effect::NoExecute,
            _ => return,
        };
        self.taints.insert(place, Taint { key: key.into(), value: value.into(), effect });
    }

    pub fn resource(&mut self, access: &Access, name: &str, quantity: &str) {
        self.allocatable.extend((access.quantity)(name, quantity).map(|it| (name.into(), it)));
    }

    /// One of Cluster Autoscaler's node-template tags, taken apart. A taint is `value:effect`.
    pub fn tag(&mut self, access: &Access, kind: &str, key: &str, value: &str) {
        match (kind, value.rsplit_once(':')) {
            ("label", _) => self.label(key, value),
            ("taint", Some((value, effect))) => self.taint(key, value, effect),
            ("resources", _) => self.resource(access, key, value),
            _ => {}
        }
    }

    /// With several zones, that of the next node is unknown.
    pub fn place(&mut self, region: &str, zones: &[String]) {
        self.label("topology.kubernetes.io/region", region);
        if let [zone] = zones {
            self.label(ZONE_LABEL, zone);
        }
    }

    /// The name is left out when the next node may be of another type.
    pub fn machine(&mut self, name: Option<&str>, machine: &MachineType) {
        self.label("kubernetes.io/os", "linux");
        self.label("kubernetes.io/arch", if machine.is_arm { "arm64" } else { "amd64" });
        if let Some(name) = name {
            self.label("node.kubernetes.io/instance-type", name);
        }
        let (millicores, mib) = (i64::from(machine.cores) * 1000, i64::from(machine.memory_mib));
        let cpu = millicores - reserved(millicores, &RESERVED_MILLICORES);
        let visible = mib * VISIBLE_MEMORY_PERCENT / 100;
        let memory = (visible - reserved(mib, &RESERVED_MIB) - EVICTION_THRESHOLD_MIB) * MIB;
        let amounts = [(CPU, cpu), (MEMORY, memory), (PODS, KUBELET_MAX_PODS)].into_iter();
        let gpus = machine.gpus.map(|(resource, count)| (resource, count.into()));
        self.allocatable.extend(amounts.chain(gpus).map(|(name, amount)| (name.into(), amount)));
    }

    /// `None` if it does not say how large the node is.
    pub fn finish(self) -> Option<NodeTemplate> {
        self.allocatable.contains_key(CPU).then(|| NodeTemplate {
            labels: self.labels.into_iter().collect(),
            taints: self.taints.into_values().collect(),
            allocatable: self.allocatable.into_iter().collect(),
            slices: Vec::new(),
        })
    }
}

fn reserved(mut amount: i64, tiers: &[(i64, i64)]) -> i64 {
    let of_tier = |&(size, parts): &(i64, i64)| {
        let part = amount.min(size);
        amount -= part;
        part * parts
    };
    tiers.iter().map(of_tier).sum::<i64>() / 10_000
}

/// Discovery costs several requests and permissions of its own, so it is rare and may fail.
#[derive(Default)]
pub(crate) struct Discovered(Mutex<Option<Entry>>);

struct Entry {
    source: String,
    template: Option<NodeTemplate>,
    stale_at: Instant,
}

impl Discovered {
    /// `source` changes when the provider's description of the machines does.
    pub async fn get(
        &self,
        source: String,
        discover: impl Future<Output = Result<Sketch, Error>>,
    ) -> Option<NodeTemplate> {
        let mut entry = self.0.lock().await;
        entry.take_if(|entry| entry.source != source);
        if let Some(entry) = entry.as_ref().filter(|entry| entry.stale_at > Instant::now()) {
            return entry.template.clone();
        }
        let found = timeout(DISCOVERY_LIMIT, discover).await;
        let (template, lasts) = match found.unwrap_or(Err(Error::uncertain("no answer"))) {
            Ok(sketch) => (sketch.finish(), FRESH_FOR),
            Err(error) => {
                tracing::warn!("cannot ask a node group's provider for its template: {error}");
                (entry.take().and_then(|entry| entry.template), RETRY_AFTER)
            }
        };
        entry.insert(Entry { source, template, stale_at: Instant::now() + lasts }).template.clone()
    }
}
