//! Manifests and a scenario, resolved into what happens when. Everything random about the input
//! is drawn here, so every scheduler faces the same run.

mod clouds;
mod devices;
mod failures;
mod nodes;
mod rules;
mod services;
mod traffic;
mod usage;
mod workloads;

use std::hash::Hasher;
use std::time::Duration;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use windlass_api::Translator;
use windlass_api::crd::API_VERSION;
use windlass_api::manifest::claims::Templates;
use windlass_api::manifest::{Dated, Document, Manifests};
use windlass_api::translate::budget::BudgetSpec;
use windlass_core::Time;
use windlass_core::object::{DeviceId, DeviceSlice, Key, Name, Node, Object, Pod};

use crate::Error;
use crate::scenario::{ClusterAutoscaler, Delays, DeviceState, Scenario, Span, Spec};
use crate::world::Effort;
use clouds::Clouds;
pub use clouds::{Market, SupplierId, slices_for};
pub use services::Service;
use services::Services;
pub use traffic::Demand;
pub use usage::Profile;
pub use workloads::{MOST_PODS_OF_A_WORKLOAD, Planned};

pub const MOST_NODES: usize = 100_000;
pub const MOST_WORKLOADS: usize = 2_000_000;
/// Node failures and changes of replicas count too.
const MOST_CUES: usize = 5_000_000;
/// 2026-01-05, a Monday, for manifests without any `creationTimestamp`.
const UNDATED_START: Time = Time(1_767_571_200_000);
/// Undated pods and workloads come this long before the first dated one.
const HEAD_START_MILLIS: i64 = 60_000;

pub type WorkloadId = usize;

pub enum Cue {
    Node { node: Box<Node>, hourly_price: Option<f64> },
    Slice(Box<DeviceSlice>),
    Object(Box<Object>),
    Pod { pod: Box<Pod>, effort: Box<Effort> },
    Workload(WorkloadId),
    Replicas { workload: WorkloadId, count: u32 },
    Market { supplier: SupplierId, change: Market },
    Outage { node: Name, length: Option<Duration> },
    DeviceFault { state: DeviceState, device: Box<DeviceId>, length: Option<Duration> },
}

pub struct Script {
    pub name: String,
    pub description: Option<String>,
    pub seed: u64,
    /// What the user should know about how the input was read.
    pub notes: Vec<String>,
    pub(crate) start: Time,
    pub(crate) end: Option<Time>,
    pub(crate) delays: Delays,
    pub(crate) api_error_rate: f64,
    pub(crate) translator: Translator,
    pub(crate) claim_templates: Templates,
    /// In order of time. At one time, whatever pods refer to comes before them.
    pub(crate) cues: Vec<(Time, Cue)>,
    pub(crate) workloads: Vec<Planned>,
    pub(crate) profiles: usage::Profiles,
    pub(crate) services: Services,
    pub(crate) clouds: Clouds,
    pub(crate) cluster_autoscaler: ClusterAutoscaler,
    pub(crate) budgets: FxHashMap<Key, BudgetSpec>,
}

/// The script so far, and the scenario that it follows.
struct Writer<'a> {
    script: Script,
    spec: &'a Spec,
    document: Option<&'a Document>,
    pods_planned: u64,
    /// How many pods and workloads without a date are there from the start.
    undated: i64,
}

impl Script {
    /// `seed` overrides the scenario's.
    pub fn new(
        manifests: Manifests,
        translator: Translator,
        seed: Option<u64>,
    ) -> Result<Self, Error> {
        let start = start_of(&manifests);
        let profiles = usage::Profiles::new(&manifests);
        let Manifests { objects, workloads, own, claim_templates, budgets, scalers, .. } =
            manifests;
        let document = scenario_among(&own)?;
        let scenario: Option<Scenario> = document.map(Document::decode).transpose()?;
        let (metadata, spec) = scenario.map_or_default(|found| (found.metadata, found.spec));
        let (name, spec) = (metadata.unwrap_or_default().name, spec.unwrap_or_default());
        let script = Script {
            name: name.unwrap_or_else(|| "Simulation".into()),
            description: spec.description.clone(),
            seed: seed.unwrap_or(spec.seed),
            notes: Vec::new(),
            start,
            end: spec.duration.map(|span| start + span.0),
            delays: spec.delays,
            api_error_rate: spec.api_error_rate,
            translator,
            claim_templates,
            cues: Vec::new(),
            workloads: Vec::new(),
            profiles,
            services: Services::new(scalers),
            clouds: Clouds::default(),
            cluster_autoscaler: spec.cluster_autoscaler,
            budgets,
        };
        let mut writer = Writer { script, spec: &spec, document, pods_planned: 0, undated: 0 };
        if !(0.0..=0.9).contains(&spec.api_error_rate) {
            return Err(writer.mistake("apiErrorRate must be between 0 and 0.9"));
        }

        if document.is_none() {
            let advice =
                "the input has no Scenario, which would give runtimes, prices and a duration";
            writer.script.notes.push(advice.into());
        }

        let (mut nodes, mut slices, mut pods) = (Vec::new(), Vec::new(), Vec::new());
        for Dated { created, object, max_duration } in objects {
            let time = created.unwrap_or(start).max(start);
            match object {
                Object::Node(node) => nodes.push((time, node)),
                Object::Pod(pod) => pods.push(workloads::GivenPod { created, pod, max_duration }),
                Object::DeviceSlice(slice) => slices.push((time, slice)),
                // It is made a moment after its pod, and is part of the starting state like that.
                Object::DeviceClaim(ref claim) if claim.allocation.is_some() => {
                    writer.cue(start, Cue::Object(Box::new(object)))?
                }
                other => writer.cue(time, Cue::Object(Box::new(other)))?,
            }
        }
        let occupied = pods.iter().filter_map(|given| given.pod.node.clone()).collect();
        let lineage = writer.write_nodes(nodes, &occupied)?;
        writer.write_slices(slices, &lineage, &occupied)?;
        writer.write_clouds()?;
        let mut names: Vec<_> = lineage.into_values().flatten().map(Key::global).collect();
        names.sort();
        writer.write_work(workloads, pods, names.len())?;
        writer.write_failures(&names)?;
        writer.script.cues.sort_by_key(|(time, _)| *time);
        Ok(writer.script)
    }

    pub(crate) fn node_count(&self) -> usize {
        self.cues.iter().filter(|(_, cue)| matches!(cue, Cue::Node { .. })).count()
    }
}

impl Writer<'_> {
    fn cue(&mut self, time: Time, cue: Cue) -> Result<(), Error> {
        if time.since(self.script.start) > Span::LONGEST.0 {
            return Err(Error::TooLarge {
                what: "days",
                most: Span::LONGEST.0.as_secs() as usize / 86_400,
            });
        }
        if self.script.cues.len() == MOST_CUES {
            return Err(Error::TooLarge {
                what: "arrivals, failures and changes of replicas",
                most: MOST_CUES,
            });
        }
        self.script.cues.push((time, cue));
        Ok(())
    }

    fn is_over_at(&self, time: Time) -> bool {
        self.script.end.is_some_and(|end| time > end)
    }

    /// Only a scenario can have one.
    fn mistake(&self, cause: impl std::fmt::Display) -> Error {
        self.document
            .expect("without a scenario there are no rules")
            .error(cause.to_string())
            .into()
    }
}

fn scenario_among(own: &[Document]) -> Result<Option<&Document>, Error> {
    let is_meant =
        |document: &&Document| strsim::levenshtein(&document.kind.to_lowercase(), "scenario") <= 2;
    let mut scenarios = own.iter().filter(is_meant);
    match (scenarios.next(), scenarios.next()) {
        (_, Some(second)) => {
            Err(second.error("this is a second Scenario; give one at a time").into())
        }
        (Some(slip), _) if (&*slip.api_version, &*slip.kind) != (API_VERSION, "Scenario") => {
            let Document { api_version, kind, .. } = slip;
            Err(slip
                .error(format!("cannot read {api_version} {kind}; use {API_VERSION} Scenario"))
                .into())
        }
        (only, None) => Ok(only),
    }
}

/// Bound pods are the starting state, so the run begins when the last of them was created.
/// Without any, it begins with the first work.
fn start_of(manifests: &Manifests) -> Time {
    let pods = manifests.objects.iter().filter_map(|dated| match &dated.object {
        Object::Pod(pod) => Some((pod.node.is_some(), dated.created)),
        _ => None,
    });
    let last_bound =
        pods.clone().filter(|(bound, _)| *bound).filter_map(|(_, created)| created).max();
    let workloads = manifests.workloads.iter().map(|workload| workload.metadata.created());
    let work = pods.map(|(_, created)| created).chain(workloads);
    let head_start =
        if work.clone().any(|created| created.is_none()) { HEAD_START_MILLIS } else { 0 };
    let others = manifests.objects.iter().filter_map(|dated| dated.created);
    let first = work.flatten().min().or(others.min()).map(|first| Time(first.0 - head_start));
    last_bound.or(first).unwrap_or(UNDATED_START)
}

/// A stream for each purpose, so that changing one part of a scenario leaves the others' draws alone.
pub fn random_stream(seed: u64, purpose: &str) -> Rng {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(purpose.as_bytes());
    hasher.write_u64(seed);
    Rng::with_seed(hasher.finish())
}

/// `h100-07`: padded, so that copies sort in order.
fn numbered(name: &str, index: u32, count: u32) -> Name {
    let width = count.saturating_sub(1).checked_ilog10().unwrap_or(0) as usize + 1;
    format!("{name}-{index:0width$}").into()
}
