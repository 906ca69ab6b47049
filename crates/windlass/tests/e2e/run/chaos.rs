//! Faults in the middle of a burst of writes, on the real control plane behind a proxy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};
use fastrand::Rng;
use kube::ResourceExt;
use windlass_testbed::devices::*;
use windlass_testbed::machines::*;

use super::*;

/// Of device plugins, and as many again in slices.
const GPUS: usize = 32;
const CLAIMS: &str = "/apis/resource.k8s.io/v1/resourceclaims";
/// The node group, and the value of the label `pool` on its nodes.
const BOUGHT: &str = "bought";

#[derive(Clone, Copy, Debug)]
enum Strike {
    Errors,
    SlowReplies,
    ExpiredWatches,
    PausedLeader,
    KilledLeader,
    RestartedApiServer,
}

use Strike::*;

#[tokio::test]
async fn no_fault_overcommits_a_node_strands_a_gang_leaks_a_claim_or_buys_twice() -> Result<()> {
    let (seed, kills) = (setting("WINDLASS_CHAOS_SEED", 1)?, setting("WINDLASS_CHAOS_KILLS", 1)?);
    let others = [Errors, SlowReplies, ExpiredWatches, PausedLeader, RestartedApiServer];
    let strikes = (1..kills).zip(others.iter().cycle()).flat_map(|(_, it)| [KilledLeader, *it]);
    let mut chaos = Chaos::start(seed).await?;
    for (round, strike) in strikes.chain([KilledLeader]).chain(others).enumerate() {
        let played = chaos.play(round, strike).await;
        played.with_context(|| format!("in round {round} of seed {seed}, with {strike:?}"))?;
    }
    Ok(())
}

/// This many nodes with eight GPUs of a device plugin, and as many with a slice of eight.
pub async fn plane_with_gpus(count: usize) -> Result<ControlPlane> {
    let controllers = &["resourceclaim-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Options::default() }).await?;
    let names = (0..count).map(|index| format!("dra-{index}"));
    let sliced = names.flat_map(|name| [node(&name, 0), slice(&name, gpus(8))]);
    let own = nodes(count, 8).into_iter().map(|node| node.label("pool", "own"));
    plane.create_unordered(own.chain(sliced).chain([gpu_class()])).await?;
    Ok(plane)
}

struct Chaos {
    replicas: Vec<Windlass>,
    proxy: Scripted,
    plane: ControlPlane,
    random: Rng,
    work: Vec<Work>,
    machines: Machines,
    /// Pods that each need a new node, and never end.
    buyers: usize,
}

/// A gang or a lone pod, with one GPU for each pod.
struct Work {
    pods: Vec<Object>,
    /// Named after the pods. Without any, the GPUs are a device plugin's.
    claims: Vec<Object>,
}

impl Work {
    fn new(name: &str, size: usize, by_claim: bool) -> Self {
        let plugin_gpus = u32::from(!by_claim);
        let pods = if size > 1 { gang } else { pods }(name, size, plugin_gpus);
        if !by_claim {
            let pods = pods.into_iter().map(|pod| in_pool(pod, "own")).collect();
            return Self { pods, claims: Vec::new() };
        }
        let claiming = pods.iter().map(|pod| {
            (pod.clone().claims(pod.name()), device_claim(pod.name(), exactly(some_gpus(1))))
        });
        let (pods, claims) = claiming.unzip();
        Self { pods, claims }
    }

    fn is_by_claim(&self) -> bool {
        !self.claims.is_empty()
    }
}

fn in_pool(pod: Object, pool: &str) -> Object {
    pod.spec(json!({"nodeSelector": {"pool": pool}}))
}

fn deployment() -> Object {
    machine_deployment(BOUGHT, &node("", 8).label("pool", BOUGHT))
}

pub fn is_order(request: &Request) -> bool {
    request.is("patch", "machinedeployments/scale")
}

fn stores_an_order(request: &Request) -> bool {
    let last = request.body["status"]["orders"].as_array().and_then(|orders| orders.last());
    request.is("update", "nodegroups/status") && last.is_some_and(|order| order["accepted"] != true)
}

impl Chaos {
    async fn start(seed: u64) -> Result<Self> {
        let plane = plane_with_gpus(GPUS / 8).await?;
        install_crds(&plane).await?;
        let machines = Machines::install(&plane, CLUSTER_API).await?;
        // A node that was bought twice stays to be counted.
        let group = node_group(BOUGHT, 1000).spec(json!({"idleDelay": "24h"}));
        plane.create([deployment(), group]).await?;
        let proxy = Scripted::in_front_of(&plane).await?;
        let random = Rng::with_seed(seed);
        let mut chaos = Self {
            replicas: Vec::new(),
            proxy,
            plane,
            random,
            work: Vec::new(),
            machines,
            buyers: 0,
        };
        chaos.add_replica().await?;
        chaos.add_replica().await?;
        Ok(chaos)
    }

    async fn add_replica(&mut self) -> Result<()> {
        let (proxy, args) = (&self.proxy, ["--lease-seconds=3"]);
        let replica = Windlass::run_with(BINARY, proxy, proxy.kubeconfig(), &args)?;
        replica.wait_for_log("Lease").await?;
        self.replicas.push(replica);
        Ok(())
    }

    /// A position among the replicas.
    async fn leader(&self) -> Result<usize> {
        until("a replica leads", async || {
            let holder = lease_holder(&self.plane).await?;
            let words = format!("as {}", holder.as_str().unwrap_or("nobody"));
            Ok(self.replicas.iter().position(|replica| replica.log().contains(&words)))
        })
        .await
    }

    /// The leader hears of the round's changes all at once, and is struck a few writes into them.
    async fn play(&mut self, round: usize, strike: Strike) -> Result<()> {
        if let Errors = strike {
            self.proxy.inject(Fault::LoseReply, 1, is_order);
        }
        let (purchase, is_stalling) = self.stall_a_purchase(round).await?;
        let lag = self.proxy.hold(|it| it.is("watch", "pods"));
        self.churn(round).await?;
        let (writes, last) = (Arc::new(AtomicUsize::new(0)), self.random.usize(..GPUS));
        let counter = writes.clone();
        let in_flight = self.proxy.hold(move |it| {
            it.is_write() && it.resource != "leases" && counter.fetch_add(1, Relaxed) >= last
        });
        drop(lag);
        until("writes are in flight", async || Ok((writes.load(Relaxed) > last).then_some(())))
            .await?;
        let leader = self.leader().await?;
        match strike {
            Errors => {
                let refusals =
                    [Fault::Refuse(500), Fault::Refuse(503), Fault::Throttle { seconds: 1 }];
                self.scatter(refusals.into_iter().chain([Fault::LoseRequest, Fault::LoseReply]));
            }
            SlowReplies => {
                self.scatter([50, 500, 2500].map(|it| Fault::SlowReply(Duration::from_millis(it))));
            }
            ExpiredWatches => self.proxy.expire_watches(),
            PausedLeader => self.replicas[leader].pause()?,
            KilledLeader => self.replicas.remove(leader).kill(),
            RestartedApiServer => self.plane.api_server().kill(),
        }
        is_stalling.store(false, Relaxed);
        // What is kept lands once the purchase has been made without it.
        let _late = self.random.bool().then_some(purchase);
        drop(in_flight);
        match strike {
            PausedLeader => {
                let is_deposed = async || Ok((self.leader().await? != leader).then_some(()));
                until("the standby takes over", is_deposed).await?;
                self.replicas[leader].resume()?;
            }
            KilledLeader => self.add_replica().await?,
            RestartedApiServer => self.plane.restart_api_server().await?,
            Errors | SlowReplies | ExpiredWatches => {}
        }
        self.wait_until_sound().await
    }

    /// Submits a gang that needs new nodes, and holds each try to store or to place their order.
    async fn stall_a_purchase(&mut self, round: usize) -> Result<(Hold, Arc<AtomicBool>)> {
        let step = if self.random.usize(..3) == 0 { stores_an_order } else { is_order };
        let (is_stalling, earlier) =
            (Arc::new(AtomicBool::new(true)), self.proxy.requests(step).len());
        let flag = is_stalling.clone();
        let hold = self.proxy.hold(move |it| flag.load(Relaxed) && step(it));
        let buyers = gang(&format!("r{round}-buyer"), self.random.usize(1..=2), 8);
        self.buyers += buyers.len();
        self.plane.create(buyers.into_iter().map(|pod| in_pool(pod, BOUGHT))).await?;
        self.proxy.wait_requests(earlier + 1, step).await?;
        Ok((hold, is_stalling))
    }

    /// A replica that cannot start exits, so what it asks then is spared.
    fn scatter(&mut self, faults: impl IntoIterator<Item = Fault>) {
        for fault in faults {
            let seen = AtomicUsize::new(self.random.usize(..8));
            self.proxy.inject(fault, 4, move |it| {
                !["", "selfsubjectaccessreviews"].contains(&&*it.resource)
                    && seen.fetch_add(1, Relaxed).is_multiple_of(8)
            });
        }
    }

    /// Ends most of the work, and submits somewhat more than there is room for.
    async fn churn(&mut self, round: usize) -> Result<()> {
        for work in self.work.extract_if(.., |_| self.random.usize(..4) > 0) {
            for object in work.pods.iter().chain(&work.claims) {
                self.plane.delete_now(object).await?;
            }
        }
        let mut objects = Vec::new();
        for by_claim in [false, true] {
            let mut submitted = 0;
            while submitted < GPUS {
                let size = [1, 1, 1, 2, 4, 9][self.random.usize(..6)];
                let work = Work::new(&format!("r{round}-w{}", self.work.len()), size, by_claim);
                objects.extend(work.claims.iter().chain(&work.pods).cloned());
                self.work.push(work);
                submitted += size;
            }
        }
        self.plane.create_unordered(objects).await
    }

    /// Pods never end by themselves here, so a GPU that was given twice stays so.
    async fn wait_until_sound(&mut self) -> Result<()> {
        let mut verdict = Ok(());
        let waited = until("the cluster is sound", async || {
            verdict = self.judge().await;
            Ok(verdict.is_ok().then_some(()))
        })
        .await;
        verdict.and(waited)?;
        self.replicas.iter_mut().try_for_each(|replica| replica.ensure_running())
    }

    async fn judge(&self) -> Result<()> {
        self.machines.reconcile(1).await?;
        let size = self.plane.get(&deployment()).await?["spec"]["replicas"].take();
        let (made, needed) = (self.machines.created(), self.buyers);
        ensure!(size == needed && made == needed, "{size} ordered and {made} made, for {needed}");
        let pods = self.plane.pods("").await?;
        let mut is_bound = BTreeMap::new();
        for pod in &pods {
            let may_wait = pod.refusal().is_some() && !pod.name_any().contains("buyer");
            ensure!(pod.node().is_some() || may_wait, "{}", pod.summary());
            is_bound.insert(pod.name_any(), pod.node().is_some());
        }
        for claim in self.plane.get_path(CLAIMS).await?["items"].as_array().into_iter().flatten() {
            let name = claim["metadata"]["name"].as_str().unwrap_or_default();
            let is_allocated = claim["status"]["allocation"].is_object();
            ensure!(is_bound.get(name) == Some(&is_allocated), "a claim has leaked: {claim}");
        }
        let bound = |work: &Work| work.pods.iter().filter(|pod| is_bound[pod.name()]).count();
        for waiting in self.work.iter().filter(|work| bound(work) == 0) {
            let rivals = self.work.iter().filter(|it| it.is_by_claim() == waiting.is_by_claim());
            let taken: usize = rivals.map(bound).sum();
            ensure!(
                taken + waiting.pods.len() > GPUS,
                "{} waits, but fits",
                waiting.pods[0].name()
            );
        }
        checker::check(&self.plane).await
    }
}
