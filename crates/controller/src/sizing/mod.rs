//! Serves VerticalPodAutoscalers: a round of every namespace that has one, about once a minute.

mod checkpoints;
mod objects;
mod round;
mod tls;
mod webhook;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::select;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};
use windlass_api::sizing::{Finding, GROUP, PLURAL};
use windlass_core::object::Name;

use self::objects::Objects;
use self::round::{Round, Served};
pub(crate) use self::webhook::open as open_webhook;
use crate::context::Context;
use crate::mirror::Mirror;
use crate::parting::LastWord;
use crate::resource::{LEASES, Resource};
use crate::server::Server;

const VPAS: Resource = Resource::v1(GROUP, PLURAL);
const CHECKPOINTS: Resource = Resource::v1(GROUP, "verticalpodautoscalercheckpoints");

/// The stock updater acts only while the stock webhook renews this Lease.
const STOCK_LEASE: &str = "vpa-admission-controller";
/// Well past the minute after which the stock updater gives up.
const STOCK_LEASE_LASTS: SignedDuration = SignedDuration::from_mins(3);
const NAMESPACES_AT_ONCE: usize = 4;
const LAST_WRITES_AT_ONCE: usize = 16;
/// Time for the lists, without which the first round could do nothing.
const FIRST_ROUND: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Sizing {
    pub interval: Duration,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub address: SocketAddr,
    /// Holds `tls.crt` and `tls.key`.
    pub tls_folder: PathBuf,
}

/// Never returns. Without an engine that `schedules`, running pods are left alone.
pub(crate) async fn serve(context: Context, options: Sizing, schedules: bool, last_word: LastWord) {
    let objects = Objects::default();
    let rounds = async {
        let mut last_word = last_word;
        let mut served: BTreeMap<Name, BTreeMap<Name, Served>> = BTreeMap::new();
        let first = Instant::now() + FIRST_ROUND.min(options.interval);
        let mut ticks = interval_at(first, options.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let until = loop {
            select! {
                biased;
                until = last_word.due() => break until,
                _ = ticks.tick() => {}
            }
            let kept = |name: Name| (name.clone(), served.remove(&name).unwrap_or_default());
            served = objects.namespaces().into_iter().map(kept).collect();
            if served.is_empty() {
                continue;
            }
            let round = Round {
                context: &context,
                objects: &objects,
                hindrance: stock_updater(&context.server).await,
                has_webhook: options.webhook.is_some(),
                schedules,
            };
            let visits: Vec<_> =
                served.iter_mut().map(|(name, it)| round.visit(name, it)).collect();
            stream::iter(visits).buffer_unordered(NAMESPACES_AT_ONCE).count().await;
        };
        let mut saves = Vec::new();
        for (namespace, served) in &served {
            let vpas = objects.vpas(namespace).into_iter();
            saves.extend(vpas.filter_map(|vpa| Some((served.get(&vpa.uid)?, vpa))));
        }
        let saves: Vec<_> =
            saves.iter().map(|(it, vpa)| checkpoints::save(&context, vpa, &it.sizer)).collect();
        stream::iter(saves)
            .take_until(sleep_until(until))
            .buffer_unordered(LAST_WRITES_AT_ONCE)
            .count()
            .await;
    };
    let mirror = Mirror { server: &context.server, discovery: &context.discovery };
    tokio::join!(objects.follow(mirror), rounds);
}

/// Why we must only recommend, if the stock updater runs or may.
async fn stock_updater(server: &Server) -> Option<Finding> {
    let path =
        format!("{}?fieldSelector=metadata.name%3D{STOCK_LEASE}", LEASES.collection_path(""));
    let leases = match server.get::<Value>(&path).await {
        Ok(leases) => leases,
        Err(failure) => {
            server.trouble.failed("look for the stock VPA's Lease", &failure);
            return Some(Finding::Unsure(
                "the Lease that shows whether the stock updater runs".into(),
            ));
        }
    };
    let renewals = leases["items"].as_array()?.iter().map(|lease| &lease["spec"]["renewTime"]);
    renewals
        .filter_map(|time| time.as_str()?.parse().ok())
        .any(|time| Timestamp::now().duration_since(time) < STOCK_LEASE_LASTS)
        .then_some(Finding::StockUpdater)
}
