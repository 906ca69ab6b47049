use kube::ResourceExt;
use windlass_api::crd::node_group as spec;
use windlass_core::object::{InstanceState, Name};
use windlass_testbed::machines::*;

use super::*;
use crate::nodes::cluster_api::ClusterApi;
use crate::nodes::fenced::Fenced;

const OLDER: &str = "cluster.x-k8s.io/v1beta1";
const SCALE: &str = "machinedeployments/scale";

struct Bench {
    server: Scripted,
    machines: Machines,
    version: &'static str,
}

impl Bench {
    async fn new(version: &'static str) -> Self {
        let server = Scripted::start().await.unwrap();
        let machines = Machines::install(&server, version).await.unwrap();
        let deployment = machine_deployment("gpu", &node("", 8).label("rack", "r1"));
        server.create([deployment.with(json!({"apiVersion": version}))]).await.unwrap();
        Self { server, machines, version }
    }

    /// With Machines `gpu-000`, `gpu-001` and `gpu-002`.
    async fn running(version: &'static str) -> (Self, Box<dyn Provider>) {
        let bench = Self::new(version).await;
        let provider = bench.provider().await;
        provider.grow(&order(0, 3)).await.unwrap();
        bench.deliver(3).await;
        (bench, provider)
    }

    async fn edit(&self, kind: &str, name: &str, patch: Value) {
        let object = object(self.version, kind, name);
        match patch.get("status") {
            Some(status) => self.server.patch_status(&object, status.clone()).await.unwrap(),
            None => self.server.patch(&object, patch).await.unwrap(),
        }
    }

    async fn mark(&self, machine: &str, text: &str) {
        self.edit("Machine", machine, json!({"metadata": {"annotations": {DELETE_MACHINE: text}}}))
            .await;
    }

    /// The size, and the Machines that are left once the controller has acted.
    async fn left(&self) -> (u32, Vec<String>) {
        let size = self.size().await;
        (size, self.machines.of("gpu").await.unwrap().iter().map(|it| it.name_any()).collect())
    }
}

impl Rig for Bench {
    async fn provider(&self) -> Box<dyn Provider> {
        let (namespace, machine_deployment) = ("default".into(), Some("gpu".into()));
        let target = spec::ClusterApi { namespace, machine_deployment, machine_pool: None };
        Box::new(ClusterApi::new(kube_api(&self.server).await, target))
    }

    async fn deliver(&self, count: u32) {
        self.machines.reconcile(count as usize).await.unwrap();
    }

    async fn fail(&self, kind: FaultKind) -> String {
        let words = words_for(kind);
        let waiting = json!({"type": "InfrastructureReady", "status": "False", "message": words});
        let status = match kind {
            _ if self.version == OLDER => json!({"phase": "Failed", "failureMessage": words}),
            FaultKind::Misconfigured => {
                json!({"deprecated": {"v1beta1": {"failureMessage": words}}})
            }
            _ => json!({"conditions": [waiting]}),
        };
        for machine in self.machines.of("gpu").await.unwrap() {
            if machine.data["status"]["nodeRef"].is_null() {
                self.edit("Machine", &machine.name_any(), json!({"status": status})).await;
            }
        }
        words.into()
    }

    async fn upset_next_write(&self, mishap: Mishap) {
        upset(&self.server, SCALE, mishap);
    }

    async fn size(&self) -> u32 {
        self.deliver(0).await;
        self.machines.of("gpu").await.unwrap().len() as u32
    }
}

mod v1beta2 {
    windlass_cloud::contract!(super::Bench::new(super::CLUSTER_API).await);
}

mod v1beta1 {
    windlass_cloud::contract!(super::Bench::new(super::OLDER).await);
}

fn ids(names: &[&str]) -> Vec<Name> {
    names.iter().map(|name| Name::from(*name)).collect()
}

fn refusal(result: Result<impl std::fmt::Debug, Error>) -> String {
    std::assert_matches!(result, Err(Error::Failed(_)));
    result.unwrap_err().to_string()
}

#[tokio::test]
async fn it_does_not_shrink_while_another_machine_could_go_instead() {
    let marked = json!({"metadata": {"annotations": {DELETE_MACHINE: "yes"}}});
    let unhealthy = json!({"status": {"conditions": [{"type": "NodeHealthy", "status": "False"}]}});
    let owner = json!({"kind": "MachineSet", "name": "old", "controller": true});
    let outdated = json!({"metadata": {"ownerReferences": [owner]}});
    for (version, patch, cause) in [
        (CLUSTER_API, marked, "gpu-000 has"),
        (OLDER, unhealthy, "gpu-000 is unhealthy"),
        (CLUSTER_API, outdated, "a rollout"),
    ] {
        let (bench, provider) = Bench::running(version).await;
        bench.edit("Machine", "gpu-000", patch).await;
        let words = refusal(provider.remove(&ids(&["gpu-002"])).await);
        assert!(words.contains(cause), "{words}");
        assert_eq!(bench.size().await, 3);
    }
}

#[tokio::test]
async fn a_removal_that_was_cut_short_is_not_counted_and_can_be_finished() {
    let (bench, provider) = Bench::running(CLUSTER_API).await;
    bench.server.inject(Fault::LoseRequest, 1, |it| it.resource == SCALE);
    assert!(provider.remove(&ids(&["gpu-001"])).await.is_err());
    let successor = bench.provider().await;
    let stock = successor.observe().await.unwrap();
    assert!(stock.instances.iter().all(|it| it.state == InstanceState::Running));
    // Its node may be busy again by now.
    refusal(successor.remove(&ids(&["gpu-002"])).await);
    successor.remove(&ids(&["gpu-001"])).await.unwrap();
    assert_eq!(bench.left().await, (2, vec!["gpu-000".into(), "gpu-002".into()]));
}

#[tokio::test]
async fn an_old_mark_is_lifted_unless_the_size_fell_for_it() {
    let (bench, provider) = Bench::running(CLUSTER_API).await;
    bench.mark("gpu-000", "windlass size=2 at=2020-01-01T00:00:00Z").await;
    bench.mark("gpu-001", "windlass size=3 at=2020-01-01T00:00:00Z").await;
    provider.observe().await.unwrap();
    let left = bench.machines.of("gpu").await.unwrap();
    assert_eq!(left.iter().map(|it| it.name_any()).collect::<Vec<_>>(), ["gpu-000", "gpu-002"]);
    assert!(left.iter().all(|it| !it.annotations().contains_key(DELETE_MACHINE)));
}

#[tokio::test]
async fn growing_does_not_bring_back_a_machine_that_was_given_up() {
    let (bench, provider) = Bench::running(CLUSTER_API).await;
    provider.remove(&ids(&["gpu-001"])).await.unwrap();
    provider.grow(&order(2, 3)).await.unwrap();
    assert_eq!(bench.left().await, (3, vec!["gpu-000".into(), "gpu-002".into(), "gpu-003".into()]));
}

#[tokio::test]
async fn it_gives_way_to_a_running_cluster_autoscaler() {
    let (bench, provider) = Bench::running(CLUSTER_API).await;
    let bound =
        |end: &str| format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size");
    let annotations = json!({bound("min"): "0", bound("max"): "8"});
    bench.edit("MachineDeployment", "gpu", json!({"metadata": {"annotations": annotations}})).await;
    let written = |time: &str| json!({"metadata": {"managedFields": [{"time": time}]}});
    let status = object("v1", "ConfigMap", "cluster-autoscaler-status").namespace("kube-system");
    bench.server.create([status.clone().with(written("2020-01-01T00:00:00Z"))]).await.unwrap();
    provider.observe().await.unwrap();
    bench.server.patch(&status, written(&crate::actions::now())).await.unwrap();
    assert!(refusal(provider.observe().await).contains("also scaled by Cluster Autoscaler"));
    refusal(provider.grow(&order(3, 4)).await);
}

#[tokio::test]
async fn annotations_override_the_capacity_of_the_infrastructure_template() {
    const GROUP: &str = "infrastructure.cluster.x-k8s.io";
    let (bench, infrastructure) = (Bench::new(OLDER).await, format!("{GROUP}/v1beta1"));
    bench.server.install_crd(&infrastructure, "AWSMachineTemplate").await.unwrap();
    let status =
        json!({"capacity": {"cpu": "4", "memory": "1Ki"}, "nodeInfo": {"architecture": "arm64"}});
    let template =
        object(&infrastructure, "AWSMachineTemplate", "p5").with(json!({"status": status}));
    bench.server.create([template]).await.unwrap();
    let key = |name: &str| format!("capacity.cluster-autoscaler.kubernetes.io/{name}");
    let reference =
        json!({"apiVersion": infrastructure, "kind": "AWSMachineTemplate", "name": "p5"});
    let patch = json!({
        "metadata": {"annotations": {
            key("memory"): null,
            key("taints"): "a=b:NoExecute, c:NoSchedule",
            key("dra-driver"): "gpu.example.com",
        }},
        "spec": {"template": {
            "metadata": {"labels": {"node.cluster.x-k8s.io/pool": "a", "private": "b"}},
            "spec": {"infrastructureRef": reference},
        }},
    });
    bench.edit("MachineDeployment", "gpu", patch).await;
    let template = bench.provider().await.observe().await.unwrap().template.unwrap();
    let amounts = ["cpu", "memory", GPU, "pods"].map(|it| template.allocatable.get(it));
    assert_eq!(amounts, [96_000, 1024, 8, 110]);
    let labels =
        [("kubernetes.io/arch", "arm64"), ("node.cluster.x-k8s.io/pool", "a"), ("rack", "r1")];
    assert_eq!(template.labels, labels.into_iter().collect());
    assert_eq!((template.taints.len(), template.slices[0].devices.len()), (2, 8));
}

#[tokio::test]
async fn a_pool_is_shrunk_by_its_own_machines_and_refused_without_any() {
    let bench = Bench::new(CLUSTER_API).await;
    let pool = object(CLUSTER_API, "MachinePool", "pool")
        .spec(json!({"replicas": 1, "providerIDList": ["cloud://1"]}));
    bench.server.create([pool.clone()]).await.unwrap();
    let (namespace, machine_pool) = ("default".into(), Some("pool".into()));
    let target = spec::ClusterApi { namespace, machine_deployment: None, machine_pool };
    let provider = ClusterApi::new(kube_api(&bench.server).await, target);
    assert!(refusal(provider.observe().await).contains("no Machines"));

    let machine =
        |name, pool| object(CLUSTER_API, "Machine", name).label("cluster.x-k8s.io/pool-name", pool);
    bench.server.create([machine("ours", "pool"), machine("theirs", "other")]).await.unwrap();
    provider.remove(&ids(&["ours", "theirs"])).await.unwrap();
    let stock = provider.observe().await.unwrap();
    let states: Vec<_> = stock.instances.into_iter().map(|it| it.state).collect();
    assert_eq!((stock.size, states), (0, vec![InstanceState::Deleting]));
}

#[tokio::test]
async fn a_call_that_outlasts_the_lease_writes_nothing() {
    let bench = Bench::new(CLUSTER_API).await;
    let fenced = Fenced { provider: bench.provider().await, fence: Arc::default() };
    let is_read = |it: &Request| it.is("list", "machines");
    let (hold, order) = (bench.server.hold(is_read), order(0, 2));
    let lose_lease = async {
        bench.server.wait_requests(1, is_read).await.unwrap();
        fenced.fence.close_at(tokio::time::Instant::now());
        drop(hold);
    };
    let (answer, ()) = tokio::join!(fenced.grow(&order), lose_lease);
    std::assert_matches!(answer, Err(Error::Uncertain(_)));
    assert!(bench.server.requests(Request::is_write).is_empty() && !fenced.fence.is_settled());
}
