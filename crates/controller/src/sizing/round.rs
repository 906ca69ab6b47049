//! One look at one namespace: read, ask each sizer, and pass on what it says.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_api::crd::scaler::{self, Scaler, WorkloadScaler, hpa};
use windlass_api::keys;
use windlass_api::sizing::{Finding, Status, Vpa, figures, view, workloads_of};
use windlass_api::time_of;
use windlass_api::wire::Pod;
use windlass_core::object::{Name, Selector};
use windlass_core::sizing::{
    Limits, Mode, Policy, Recommendation, Rules, Sample, Situation, Sizer,
};
use windlass_core::{Event, Time};

use super::objects::Objects;
use super::{VPAS, checkpoints, webhook};
use crate::context::Context;
use crate::engine_thread::Input;
use crate::list::every_page;
use crate::resource::Resource;
use crate::resource_metrics::{PodUsage, pod_usage};
use crate::server::{Failure, Server, Verb};

const SCALERS: [Resource; 2] = [
    Resource { group: hpa::GROUP, version: "v2", plural: "horizontalpodautoscalers" },
    Resource { group: keys::GROUP, version: "v1alpha1", plural: scaler::PLURAL },
];
/// Checkpoints are written this often, and so are bounds when nothing else in a status changes.
const SAVE_EVERY: Duration = Duration::from_secs(600);

/// What is kept of one VerticalPodAutoscaler between rounds.
pub(super) struct Served {
    pub sizer: Sizer,
    saved: Option<Time>,
    reported: Option<Time>,
}

pub(super) struct Round<'a> {
    pub context: &'a Context,
    pub objects: &'a Objects,
    /// Why nothing may be applied.
    pub hindrance: Option<Finding>,
    pub has_webhook: bool,
    pub schedules: bool,
}

/// What all of a namespace's objects are judged on.
struct Facts {
    scalers: Vec<Scaler>,
    limits: Option<Limits>,
    /// By pod.
    usage: Result<HashMap<Name, PodUsage>, Failure>,
    pods: Vec<Arc<Pod>>,
}

impl Round<'_> {
    /// `served` is by UID.
    pub async fn visit(&self, namespace: &Name, served: &mut BTreeMap<Name, Served>) {
        if let Err(failure) = self.try_visit(namespace, served).await {
            self.context.server.trouble.failed("size pods", &failure);
        }
    }

    async fn try_visit(
        &self,
        namespace: &Name,
        served: &mut BTreeMap<Name, Served>,
    ) -> Result<(), Failure> {
        let (server, vpas) = (&self.context.server, self.objects.vpas(namespace));
        served.retain(|uid, _| vpas.iter().any(|vpa| vpa.uid == *uid));
        if served.len() < vpas.len() {
            let mut stored = checkpoints::load(server, namespace).await?;
            for vpa in &vpas {
                let learned = stored.remove(&vpa.key.name).unwrap_or_default();
                let sizer = Sizer::new(Rules::Windlass, learned);
                served.entry(vpa.uid.clone()).or_insert(Served {
                    sizer,
                    saved: None,
                    reported: None,
                });
            }
        }
        let by_pod = |all: Vec<PodUsage>| all.into_iter().map(|it| (it.metadata.name.clone(), it));
        let facts = Facts {
            scalers: scalers(server, namespace).await?,
            usage: pod_usage(server, namespace, "").await.map(|all| by_pod(all).collect()),
            limits: self.objects.limits(namespace),
            // Last, because a wish holds only for the version of the pod that was seen.
            pods: self.context.pods.select(namespace, &Selector::default()).await?,
        };
        let mut first: HashMap<&str, &Vpa> = HashMap::new();
        for vpa in vpas.iter().filter(|vpa| vpa.policy.is_ok()) {
            first.entry(&vpa.workload).or_insert(vpa);
        }
        let mut pods: HashMap<&Name, Vec<&Pod>> = HashMap::new();
        for pod in &facts.pods {
            if let Some(vpa) = workloads_of(&pod.metadata).find_map(|it| first.get(&*it)) {
                pods.entry(&vpa.uid).or_default().push(pod);
            }
        }
        for vpa in &vpas {
            let served = served.get_mut(&vpa.uid).expect("each was added above");
            let policy = vpa.policy.clone().and_then(|policy| match first[&*vpa.workload] {
                older if older.uid == vpa.uid => Ok(policy),
                older => Err(format!("{} is older, and has the same target", older.key.name)),
            });
            match policy {
                Ok(policy) => {
                    let pods = pods.remove(&vpa.uid).unwrap_or_default();
                    self.serve(vpa, policy, &pods, &facts, served).await;
                }
                Err(cause) => {
                    self.report(vpa, &[], &[Finding::Unsupported(cause)], served).await;
                }
            }
        }
        Ok(())
    }

    async fn serve(
        &self,
        vpa: &Vpa,
        mut policy: Policy,
        pods: &[&Pod],
        facts: &Facts,
        served: &mut Served,
    ) {
        let mut findings = self.restrict(vpa, &mut policy, facts);
        let viewed = |pod: &&Pod| view(pod, |container| facts.sample(pod, container));
        let views: Vec<_> = pods.iter().filter_map(viewed).collect();
        let limits = facts.limits.clone().unwrap_or_default();
        let situation = Situation { policy: &policy, limits: &limits, pods: &views };
        let mut verdict = served.sizer.observe(now(), situation);

        let sizes = &verdict.recommendations;
        let starved: Vec<_> =
            sizes.iter().filter(|it| it.is_starved).map(|it| &*it.container).collect();
        let unsupported = |what: &str| Finding::Unsupported(what.into());
        let checks = [
            (sizes.is_empty(), Finding::NothingToRecommend),
            (!sizes.is_empty(), Finding::Recommended),
            (!verdict.is_confident, Finding::LowConfidence),
            (pods.is_empty(), Finding::NoPods),
            (!starved.is_empty(), Finding::Starved(starved.join(", "))),
            (views.len() < pods.len(), unsupported("Pods with pod-level resources are left alone")),
            (vpa.has_startup_boost, unsupported("startupBoost is not applied")),
            (vpa.has_deprecated_mode, Finding::DeprecatedMode),
        ];
        // `kubectl get` shows the first condition as PROVIDED.
        findings.splice(..0, checks.into_iter().filter(|it| it.0).map(|it| it.1));
        findings.extend(facts.usage.as_ref().err().map(|it| Finding::NoMetrics(it.to_string())));

        let resizing = &mut verdict.resizing;
        let would_evict = resizing.wishes.iter().any(|wish| wish.replacement.is_some());
        if would_evict && !webhook::is_called(self.context, vpa, pods[0]).await {
            findings.push(Finding::WebhookSilent);
            resizing.evictions = 0;
        }
        // The webhook gives a successor what the status says.
        if !self.report(vpa, &verdict.recommendations, &findings, served).await {
            verdict.resizing.evictions = 0;
        }
        if verdict.needs_checkpoint || is_due(served.saved) {
            let is_saved = checkpoints::save(self.context, vpa, &served.sizer).await;
            served.saved = is_saved.then(now);
        }
        if !verdict.resizing.wishes.is_empty() {
            let events = Input::Events(vec![Event::Resize(verdict.resizing)]);
            let _ = self.context.engine.send(events).await;
        }
    }

    /// Narrows the policy to what may be done here and now, and says why.
    fn restrict(&self, vpa: &Vpa, policy: &mut Policy, facts: &Facts) -> Vec<Finding> {
        let scalers: Vec<_> =
            vpa.yield_to(&facts.scalers, policy).iter().map(|it| &*it.name).collect();
        let mut findings =
            Vec::from_iter((!scalers.is_empty()).then(|| Finding::Pinned(scalers.join(", "))));
        let unread = || Finding::Unsure("LimitRanges and ResourceQuotas".into());
        let hindrance = (policy.mode == Mode::Off)
            .then_some(Finding::ModeOff)
            .or(self.hindrance.clone())
            .or(facts.limits.is_none().then(unread));
        if let Some(hindrance) = hindrance {
            policy.mode = Mode::Off;
            findings.push(hindrance);
            return findings;
        }
        findings.push(Finding::Applying);
        if !self.schedules && policy.mode != Mode::Initial {
            policy.mode = Mode::Initial;
            findings.push(Finding::NoScheduler);
        }
        if !self.has_webhook && policy.mode != Mode::InPlace {
            policy.mode = if policy.mode.resizes_in_place() { Mode::InPlace } else { Mode::Off };
            findings.push(Finding::NoWebhook);
        }
        findings
    }

    /// Returns whether the object's status is now current.
    async fn report(
        &self,
        vpa: &Vpa,
        sizes: &[Recommendation],
        findings: &[Finding],
        served: &mut Served,
    ) -> bool {
        let status = vpa.status.next(sizes, findings, Timestamp::now());
        let is_same =
            serde_json::from_value(status.clone()).is_ok_and(|it: Status| it == vpa.status);
        if is_same && !is_due(served.reported) {
            return true;
        }
        let path = format!("{}/status", VPAS.path(&vpa.key));
        let patch = json!({"metadata": {"uid": vpa.uid}, "status": status});
        let result = self.context.executor.send(Verb::MergePatch, &path, &patch).await;
        if let Err(failure) = &result {
            self.context.server.trouble.failed("write a recommendation", failure);
        }
        served.reported = result.is_ok().then(now);
        result.is_ok()
    }
}

impl Facts {
    /// A StatefulSet's pod has the name of its forerunner, whose samples are not its own.
    fn sample(&self, pod: &Pod, container: &str) -> Option<Sample> {
        let usage = self.usage.as_ref().ok()?.get(&pod.metadata.name)?;
        let used = figures(&usage.containers.iter().find(|it| it.name == container)?.usage);
        let at = time_of(usage.timestamp);
        (used.memory > 0 && Some(at) >= pod.metadata.created()).then_some(Sample { at, used })
    }
}

/// An HPA's spec is a WorkloadScaler's.
async fn scalers(server: &Server, namespace: &str) -> Result<Vec<Scaler>, Failure> {
    let mut scalers = Vec::new();
    for resource in SCALERS {
        for json in list::<Value>(server, resource, namespace).await? {
            let object = json!({"metadata": json["metadata"], "spec": json["spec"]});
            let object = serde_json::from_value::<WorkloadScaler>(object).ok();
            scalers.extend(object.and_then(|it| it.translate().ok()));
        }
    }
    Ok(scalers)
}

/// Without what is malformed. A kind that the server lacks has no objects.
pub(super) async fn list<T: serde::de::DeserializeOwned + Send + 'static>(
    server: &Server,
    resource: Resource,
    namespace: &str,
) -> Result<Vec<T>, Failure> {
    match every_page(server, resource, namespace, |it| serde_json::from_str(it.get()).ok()).await {
        Err(failure) if failure.code() == Some(404) => Ok(Vec::new()),
        all => all,
    }
}

fn is_due(last: Option<Time>) -> bool {
    last.is_none_or(|last| now() >= last + SAVE_EVERY)
}

/// The wall clock, which is what samples and kills are dated by.
pub(super) fn now() -> Time {
    time_of(Timestamp::now())
}
