//! Reads a target's own pods, without waiting for the slow ones.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::{Client, Url};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use windlass_api::crd::scaler::replica;
use windlass_api::time_of;
use windlass_api::wire::Pod;
use windlass_core::Time;
use windlass_core::object::Name;
use windlass_core::replicas::{SYNC_PERIOD, Sample};

use super::exposition::{Page, Wanted};
use super::{Values, bounded_body, describe, http_client, sum};
use crate::connection::is_loopback;
use crate::server::Server;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// With more pods than this, over all scalers, the period stretches, up to the HPA's.
const SCRAPES_PER_SECOND: u32 = 200;
const SCRAPES_AT_ONCE: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(5);
/// A step goes on without the pods that take longer, whose answers count for the next.
const PATIENCE: Duration = Duration::from_millis(300);
/// Rates and latencies are taken over about this long.
const WINDOW: Duration = Duration::from_secs(10);

/// Pages are read on a thread of their own, so that large ones hold up no binding.
static THREAD: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("scrape").enable_all().build();
    runtime.expect("the system can start a thread")
});

/// What all scrapers share.
pub(super) struct Pool {
    client: Client,
    in_flight: Semaphore,
    pods: AtomicUsize,
    /// Only then can a pod have a loopback address.
    is_cluster_local: bool,
}

impl Pool {
    pub fn new(server: &Server) -> Self {
        // A connection kept for each pod could use up our file descriptors.
        let client = http_client(false).timeout(TIMEOUT).pool_max_idle_per_host(0).build();
        Self {
            client: client.expect("nothing is loaded for plain HTTP"),
            in_flight: Semaphore::new(SCRAPES_AT_ONCE),
            pods: AtomicUsize::new(0),
            is_cluster_local: Url::parse(&server.url)
                .is_ok_and(|it| it.host_str().is_some_and(is_loopback)),
        }
    }

    async fn get(&self, url: String, wanted: &Wanted) -> Result<Snapshot, String> {
        let _permit = self.in_flight.acquire().await;
        let response = self.client.get(url).send().await.map_err(describe)?;
        if !response.status().is_success() {
            return Err(format!("it answers {}", response.status()));
        }
        let page = wanted.read(&String::from_utf8_lossy(&bounded_body(response).await?));
        Ok(Snapshot { at: time_of(Timestamp::now()), taken: Instant::now(), page })
    }
}

/// Whoever may write a pod's status chooses its address, so some are never a pod's.
fn address(pod: &Pod, is_cluster_local: bool) -> Result<IpAddr, &'static str> {
    const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    if pod.spec.host_network {
        return Err("pods on the host's network are not scraped");
    }
    let ip = pod.status.pod_ip.parse::<IpAddr>().map_err(|_| "it has no address")?.to_canonical();
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip == EC2_METADATA,
    };
    match is_link_local || ip.is_unspecified() || (ip.is_loopback() && !is_cluster_local) {
        true => Err("its address is not that of a pod"),
        false => Ok(ip),
    }
}

pub(super) struct Snapshot {
    pub at: Time,
    pub taken: Instant,
    pub page: Page,
}

/// The latest scrape of a pod, and an earlier one.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub first: &'a Snapshot,
    pub last: &'a Snapshot,
}

impl Window<'_> {
    /// Of a counter. `None` after only one scrape, and after a restart.
    pub fn growth(&self, index: usize) -> Option<f64> {
        let growth = self.last.page.sums[index]? - self.first.page.sums[index]?;
        (growth >= 0.0 && self.last.taken > self.first.taken).then_some(growth)
    }

    pub fn rate(&self, index: usize) -> Option<f64> {
        Some(self.growth(index)? / (self.last.taken - self.first.taken).as_secs_f64())
    }
}

#[derive(Default)]
struct Scraped {
    snapshots: VecDeque<Snapshot>,
    is_awaited: bool,
    problem: Option<String>,
}

/// One port and path on each of a target's pods.
pub(super) struct Scraper {
    pool: Arc<Pool>,
    port: u16,
    path: String,
    wanted: Arc<Wanted>,
    /// By UID.
    pods: HashMap<Name, Scraped>,
    scrapes: JoinSet<(Name, Result<Snapshot, String>)>,
}

impl Scraper {
    pub fn new(pool: &Arc<Pool>, port: u16, path: &Option<String>, wanted: Wanted) -> Self {
        let path = path.clone().unwrap_or("/metrics".into());
        Self {
            pool: pool.clone(),
            port,
            path,
            wanted: wanted.into(),
            pods: HashMap::new(),
            scrapes: JoinSet::new(),
        }
    }

    pub fn period(&self) -> Duration {
        let pods = u32::try_from(self.pool.pods.load(Ordering::Relaxed)).unwrap_or(u32::MAX);
        (Duration::from_secs(pods.into()) / SCRAPES_PER_SECOND).clamp(SHORTEST_PERIOD, SYNC_PERIOD)
    }

    /// Pods that are not ready are scraped too, since overload makes them so.
    pub async fn scrape(&mut self, pods: &[Arc<Pod>]) {
        let running = pods.iter().filter(|it| it.status.phase == "Running");
        let uids: HashSet<&Name> = running.clone().map(|pod| &pod.metadata.uid).collect();
        self.pool.pods.fetch_add(uids.len(), Ordering::Relaxed);
        self.pool.pods.fetch_sub(self.pods.len(), Ordering::Relaxed);
        self.pods.retain(|uid, _| uids.contains(uid));
        // Late answers, so that their pods are asked again.
        self.collect(Instant::now()).await;
        for pod in running {
            let uid = pod.metadata.uid.clone();
            let scraped = self.pods.entry(uid.clone()).or_default();
            match address(pod, self.pool.is_cluster_local) {
                Ok(_) if scraped.is_awaited => {}
                Ok(ip) => {
                    scraped.is_awaited = true;
                    let url = format!("http://{}{}", SocketAddr::new(ip, self.port), self.path);
                    let (pool, wanted) = (self.pool.clone(), self.wanted.clone());
                    self.scrapes.spawn_on(
                        async move { (uid, pool.get(url, &wanted).await) },
                        THREAD.handle(),
                    );
                }
                Err(cause) => scraped.problem = Some(cause.into()),
            }
        }
        self.collect(Instant::now() + PATIENCE).await;
    }

    async fn collect(&mut self, deadline: Instant) {
        while let Ok(Some(ended)) = timeout_at(deadline, self.scrapes.join_next()).await {
            let (uid, result) = ended.unwrap_or_else(|error| resume_unwind(error.into_panic()));
            let Some(Scraped { snapshots, is_awaited, problem }) = self.pods.get_mut(&uid) else {
                continue;
            };
            *is_awaited = false;
            *problem = result.map(|snapshot| snapshots.push_back(snapshot)).err();
            while snapshots.len() > 2 && snapshots[1].taken.elapsed() >= WINDOW {
                snapshots.pop_front();
            }
        }
    }

    /// One failed scrape does not make a pod's metrics unknown.
    pub fn window(&self, pod: &Pod) -> Option<Window<'_>> {
        let snapshots = &self.pods.get(&pod.metadata.uid)?.snapshots;
        let last = snapshots.back().filter(|it| it.taken.elapsed() < self.period() + TIMEOUT)?;
        Some(Window { first: snapshots.front()?, last })
    }

    /// The same one each time, so that a status does not change for nothing.
    pub fn problem(&self) -> Option<String> {
        let problem = self.pods.values().filter_map(|it| it.problem.as_deref()).min()?;
        Some(format!("cannot scrape a pod: {problem}"))
    }

    /// Of the first sum. A total needs every ready pod, since a part of it would scale down.
    pub fn values(
        &self,
        pods: &[Arc<Pod>],
        is_rate: bool,
        is_per_pod: bool,
    ) -> Result<Values, String> {
        let sample = |pod: &Pod| {
            let window = self.window(pod)?;
            Sample::of(
                if is_rate { window.rate(0) } else { window.last.page.sums[0] }?,
                window.last.at,
            )
        };
        let samples = pods.iter().filter_map(|pod| Some((pod.metadata.name.clone(), sample(pod)?)));
        let samples: HashMap<_, _> = samples.collect();
        let is_missed = |pod: &Arc<Pod>| {
            !samples.contains_key(&pod.metadata.name)
                && replica(pod).readiness.is_some_and(|it| it.ready)
        };
        if samples.is_empty() || (!is_per_pod && pods.iter().any(is_missed)) {
            return Err(self.problem().unwrap_or("a pod gives no value for it".into()));
        }
        Ok(match is_per_pod {
            true => Values::ByPod(samples),
            false => Values::Total(sum(samples.into_values()).unwrap_or_default()),
        })
    }
}

impl Drop for Scraper {
    fn drop(&mut self) {
        self.pool.pods.fetch_sub(self.pods.len(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_no_pod_has_is_refused() {
        let at = |ip: &str| {
            let mut pod = Pod::default();
            pod.status.pod_ip = ip.into();
            address(&pod, false).is_ok()
        };
        for ip in [
            "",
            "example.com",
            "0.0.0.0",
            "127.0.0.1",
            "::1",
            "169.254.0.1",
            "::ffff:169.254.0.1",
            "fe80::1",
        ] {
            assert!(!at(ip), "{ip}");
        }
        assert!(at("10.1.2.3") && at("fd00::7"));
    }
}
