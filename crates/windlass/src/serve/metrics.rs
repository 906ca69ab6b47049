//! The metrics, worked out afresh for each scrape, so that no series outlives its object.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use windlass_controller::replicas::Summary;
use windlass_controller::{Deed, Role};
use windlass_core::object::{CPU, Measure, is_gpu};
use windlass_core::{NodeGroupSummary, Overview, QueueSummary};

use super::map::Gpus;
use super::{GANG_STATES, View, gang_state};

/// Of one metric. No label names a pod, gang or node, but anyone can make many scalers.
const MOST_SERIES: usize = 10_000;

type Labels = Vec<(&'static str, String)>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

struct Metrics(Registry);

impl Metrics {
    fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in series.into_iter().take(MOST_SERIES) {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in series.into_iter().take(MOST_SERIES) {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn single(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }
}

pub(super) fn text(view: &View) -> String {
    let mut metrics = Metrics(Registry::with_prefix("windlass"));
    process(&mut metrics, view);
    if let Some(overview) = &view.overview {
        scheduling(&mut metrics, overview);
        queues(&mut metrics, &overview.queues);
        node_groups(&mut metrics, overview);
        scalers(&mut metrics, &view.scalers);
    }
    let mut text = String::new();
    encode(&mut text, &metrics.0).expect("a string takes any text");
    text
}

fn process(metrics: &mut Metrics, View { is_dry_run, activity, overview, .. }: &View) {
    let version = labels([("version", env!("CARGO_PKG_VERSION"))]);
    metrics.gauge("build_info", "Always 1", [(version, 1.0)]);
    metrics.single("dry_run", "1 if nothing is written", (*is_dry_run).into());
    metrics.single(
        "leader",
        "1 on the replica that decides",
        (activity.role == Role::Leading).into(),
    );
    metrics.single("synced", "1 while the leader has a complete view", overview.is_some().into());
    let decisions = Deed::ALL.map(|deed| {
        let count = activity.decisions.get(&deed).map_or(0, |(count, _)| *count);
        (labels([("decision", &deed.to_string())]), count as f64)
    });
    metrics.counter("decisions", "Carried out or, in a dry run, reported", decisions);
    let outcomes = ["done", "outdated", "refused", "uncertain"].map(|outcome| {
        let count = activity.outcomes.get(outcome).copied().unwrap_or(0);
        (labels([("outcome", outcome)]), count as f64)
    });
    metrics.counter("actions", "The engine's requests to the API server and providers", outcomes);
    let busy = [(labels([]), activity.engine_time.as_secs_f64())];
    metrics.counter("engine_busy_seconds", "Time that the engine's one thread has worked", busy);
}

fn scheduling(metrics: &mut Metrics, overview: &Overview) {
    let Overview { nodes, gangs, waits, .. } = overview;
    let state = |state, value| (labels([("state", state)]), value);
    let open = nodes.iter().filter(|node| node.is_open).count();
    let counts = [state("open", open as f64), state("closed", (nodes.len() - open) as f64)];
    metrics.gauge("nodes", "Closed ones are unready, cordoned, booting or leaving", counts);
    let gpus = Gpus::of(nodes).parts().map(|(name, _, gpus)| state(name, gpus));
    metrics.gauge(
        "gpus",
        "Held ones are kept for a gang, and closed ones are on a closed node",
        gpus,
    );
    metrics.single(
        "quarantined_devices",
        "Reported unhealthy",
        overview.quarantined_devices as f64,
    );
    metrics.single("bound_pods", "Our pods that have a node", overview.bound_pods as f64);
    let reasons = || waits.iter().map(|wait| (labels([("reason", wait.reason)]), wait));
    metrics.gauge(
        "waiting_pods",
        "Our pods that have none",
        reasons().map(|(labels, it)| (labels, it.pods as f64)),
    );
    let longest = reasons().map(|(labels, it)| (labels, it.longest.as_secs_f64()));
    metrics.gauge("longest_wait_seconds", "The age of the oldest waiting pod", longest);
    let those = |wanted| gangs.iter().filter(move |gang| gang_state(gang) == wanted);
    let counts = GANG_STATES.map(|name| state(name, those(name).count() as f64));
    metrics.gauge(
        "gangs",
        "Stranded ones have been below their minimum past the grace period",
        counts,
    );
    let gpus = GANG_STATES.map(|name| state(name, those(name).map(|gang| gang.gpus).sum()));
    metrics.gauge("gang_gpus", "GPUs under gangs' running members", gpus);
}

fn queues(metrics: &mut Metrics, queues: &[QueueSummary]) {
    let mut gauge = |name, help, amounts: fn(&QueueSummary) -> Vec<(&Measure, i64)>| {
        let series = queues.iter().flat_map(|queue| {
            amounts(queue).into_iter().map(|(Measure { resource, model }, amount)| {
                let model = model.as_deref().unwrap_or_default();
                let unit = if is_gpu(resource) || **resource == *CPU { 1000.0 } else { 1.0 };
                (
                    labels([("queue", &queue.name), ("resource", resource), ("model", model)]),
                    amount as f64 / unit,
                )
            })
        });
        metrics.gauge(name, help, series);
    };
    gauge("queue_used", "By a queue and all below it, in GPUs, cores or bytes", |queue| {
        queue.status.usage.iter().map(|it| (&it.measure, it.used)).collect()
    });
    gauge("queue_waiting", "What its waiting pods ask for", |queue| {
        queue.status.usage.iter().map(|it| (&it.measure, it.waiting)).collect()
    });
    gauge("queue_fair_share", "What it is owed now", |queue| {
        queue.status.usage.iter().map(|it| (&it.measure, it.fair_share)).collect()
    });
    gauge("queue_quota", "What it can always reclaim", |queue| {
        queue.terms.allowances.iter().map(|it| (&it.measure, it.quota)).collect()
    });
    gauge("queue_limit", "What it may never exceed", |queue| {
        queue.terms.allowances.iter().filter_map(|it| Some((&it.measure, it.limit?))).collect()
    });
}

fn node_groups(metrics: &mut Metrics, overview: &Overview) {
    let groups = || overview.node_groups.iter();
    let each = |value: fn(&NodeGroupSummary) -> f64| {
        groups().map(move |group| (labels([("node_group", &group.name)]), value(group)))
    };
    let nodes = groups().flat_map(|NodeGroupSummary { name, status, .. }| {
        [("ready", status.ready), ("booting", status.booting), ("leaving", status.leaving)]
            .map(|(state, count)| (labels([("node_group", name), ("state", state)]), count.into()))
    });
    metrics.gauge("node_group_nodes", "A group's machines", nodes);
    metrics.gauge("node_group_max_nodes", "Its maximum", each(|it| it.terms.max_nodes.into()));
    metrics.gauge("node_group_hourly_cost", "At its hourlyPrice", each(|it| it.status.hourly_cost));
    metrics.counter(
        "node_group_reclaims",
        "Machines that its cloud took back",
        each(|it| it.status.reclaims.into()),
    );
    let hindered = groups().filter_map(|NodeGroupSummary { name, status, .. }| {
        Some((labels([("node_group", name), ("reason", &status.hindrance.as_ref()?.reason)]), 1.0))
    });
    metrics.gauge("node_group_cannot_grow", "1, with the reason, while that is so", hindered);
    let cap = overview.max_hourly_spend.map(|cap| (labels([]), cap));
    metrics.gauge("max_hourly_spend", "The strictest NodePolicy's cap, if there is one", cap);
}

fn scalers(metrics: &mut Metrics, scalers: &[Summary]) {
    let mut gauge = |name, help, value: fn(&Summary) -> f64| {
        let series =
            scalers.iter().map(|it| (labels([("scaler", &it.key.to_string())]), value(it)));
        metrics.gauge(name, help, series);
    };
    gauge("scaler_replicas", "What a WorkloadScaler's target has", |it| it.current.into());
    gauge("scaler_desired_replicas", "What it should have", |it| it.desired.into());
    gauge("scaler_max_replicas", "Its maximum", |it| it.maximum.into());
    gauge("scaler_at_maximum", "1 if it wants more than that", |it| it.is_capped.into());
    gauge("scaler_failing", "1 if it cannot scale", |it| it.problem.is_some().into());
}
