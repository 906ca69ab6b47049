use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_api::crd::node_group::{NodeGroup, Provider as Spec};

use super::*;

const VERSION: &str = "autoscaling.x-k8s.io/v1";

/// Plays the cluster's autoscaler.
struct Bench {
    server: Scripted,
    /// How many nodes each request has had.
    served: RefCell<BTreeMap<String, u32>>,
}

impl Bench {
    async fn new() -> Self {
        let server = Scripted::start().await.unwrap();
        server.install_crd(VERSION, "ProvisioningRequest").await.unwrap();
        server.create([node("stranger", 8)]).await.unwrap();
        Self { server, served: RefCell::default() }
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        self.server.get_path(path).await.unwrap()["items"].as_array().cloned().unwrap_or_default()
    }

    /// Each request with the nodes that it lacks.
    async fn open(&self) -> Vec<(Object, u32)> {
        let requests = self.list(&format!("/apis/{VERSION}/provisioningrequests")).await;
        let lacking = |request: Object| {
            let count = request["spec"]["podSets"][0]["count"].as_u64().unwrap() as u32;
            let served = self.served.borrow().get(request.name()).copied().unwrap_or(0);
            (request, count - served)
        };
        requests.into_iter().map(Object::from).map(lacking).collect()
    }

    fn nodes(&self) -> u32 {
        self.served.borrow().values().sum()
    }
}

impl Rig for Bench {
    async fn provider(&self) -> Box<dyn Provider> {
        let group =
            NodeGroup::deserialize(json!({"metadata": {"name": "gpu", "uid": "u"}, "spec": {
                "selector": {"matchLabels": {"pool": "gpu"}},
                "template": {"allocatable": {"cpu": "100", "pods": "110", GPU: "8"}},
                "provider": {"provisioningRequest": {"namespace": "default"}},
            }}));
        let group = group.unwrap();
        let spec: &Spec = group.spec.provider.as_ref().unwrap();
        crate::nodes::connect(&kube_api(&self.server).await, &group, spec).unwrap()
    }

    async fn deliver(&self, mut count: u32) {
        // A node is younger than its request by the server's clock, which counts seconds.
        tokio::time::sleep(Duration::from_secs(u64::from(count > 0))).await;
        for (request, lacking) in self.open().await {
            for _ in 0..lacking.min(count) {
                let node = node(&format!("n{}", self.nodes()), 8).label("pool", "gpu");
                self.server.create([node]).await.unwrap();
                *self.served.borrow_mut().entry(request.name().into()).or_default() += 1;
                count -= 1;
            }
        }
    }

    async fn fail(&self, kind: FaultKind) -> String {
        let (r#type, status, reason, words) = match kind {
            FaultKind::StockOut => ("Provisioned", "False", "CapacityIsNotFound", "will try later"),
            _ => ("Failed", "True", "Error", words_for(kind)),
        };
        let condition =
            json!({"type": r#type, "status": status, "reason": reason, "message": words});
        for (request, _) in self.open().await {
            self.server.patch_status(&request, json!({"conditions": [condition]})).await.unwrap();
        }
        words.into()
    }

    async fn upset_next_write(&self, mishap: Mishap) {
        upset(&self.server, "provisioningrequests", mishap);
    }

    async fn size(&self) -> u32 {
        self.nodes() + self.open().await.iter().map(|(_, lacking)| lacking).sum::<u32>()
    }
}

// All but those that remove a machine, which is the other autoscaler's to do.
windlass_cloud::contract!(Bench::new().await;
    grows_to_the_size_ordered,
    gives_back_the_rest_of_a_partial_delivery,
    tells_a_stock_out,
    tells_a_spent_quota,
    tells_a_misconfiguration,
    waits_when_throttled,
    buys_once_when_a_reply_is_lost,
    buys_once_across_a_restart_in_mid_purchase,
);

#[tokio::test]
async fn a_request_asks_for_new_whole_nodes_and_goes_once_they_have_come() {
    let bench = Bench::new().await;
    let provider = bench.provider().await;
    provider.grow(&order(0, 1)).await.unwrap();
    bench.deliver(1).await;
    provider.observe().await.unwrap();
    provider.grow(&order(1, 3)).await.unwrap();

    let [(request, 2)] = &bench.open().await[..] else { panic!("one request for two") };
    let [template] = &bench.list("/api/v1/podtemplates").await[..] else { panic!("one template") };
    assert_eq!(
        request["spec"]["podSets"][0]["podTemplateRef"]["name"],
        template["metadata"]["name"]
    );
    let pod = &template["template"]["spec"];
    assert_eq!(pod["containers"][0]["resources"]["requests"], json!({"cpu": "60", GPU: "8"}));
    assert_eq!(pod["nodeSelector"], json!({"pool": "gpu"}));
    assert!(pod["affinity"]["nodeAffinity"].to_string().contains(r#""values":["n0"]"#));
    std::assert_matches!(provider.remove(&["n0".into()]).await, Err(Error::Failed(_)));
}
