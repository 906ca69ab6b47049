//! The least that any scheduler asks of the API server: read the nodes, watch the pods, and bind
//! each one somewhere. A pod's device claims first get their finalizer and an allocation.

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, ensure};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod, PodResourceClaim};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ApiResource, NotUsed, Object, Patch};
use kube::core::Request;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_testbed::devices::{GPU_DRIVER, RESOURCE_API};

const BINDINGS_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    kubeconfig: PathBuf,
    #[arg(long)]
    events: bool,
}

/// The only fields that are decoded, besides metadata.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    #[serde(default)]
    resource_claims: Vec<PodResourceClaim>,
}

type Brief = Object<Spec, NotUsed>;

pub async fn run(args: Args) -> Result<()> {
    let client = windlass_testbed::connect(&args.kubeconfig).await?;
    let watch = |resource| {
        watcher(Api::<Brief>::all_with(client.clone(), &resource), watcher::Config::default())
    };

    let mut nodes = Vec::new();
    let mut listing = pin!(watch(ApiResource::erase::<Node>(&())));
    while let Some(event) = listing.try_next().await? {
        match event {
            watcher::Event::InitApply(node) => nodes.push(node.name_any()),
            watcher::Event::InitDone => break,
            _ => {}
        }
    }
    ensure!(!nodes.is_empty(), "there are no nodes");

    // The queue keeps the watch flowing while bindings wait their turn.
    let (queue, waiting) = mpsc::unbounded();
    let watching = watch(ApiResource::erase::<Pod>(&())).applied_objects().err_into().try_for_each(
        async |pod| {
            if pod.spec.node_name.is_none() {
                let metadata =
                    json!({"name": pod.name_any(), "namespace": pod.namespace(), "uid": pod.uid()});
                queue.unbounded_send((metadata, pod.spec.resource_claims))?;
            }
            anyhow::Ok(())
        },
    );
    let binding = (waiting.zip(futures::stream::iter(nodes.iter().cycle())).map(Ok))
        .try_for_each_concurrent(BINDINGS_AT_ONCE, async |((pod, claims), node)| {
            for claim in claims.iter().filter_map(|entry| entry.resource_claim_name.as_ref()) {
                allocate(&client, claim, &pod, node).await?;
            }
            bind(&client, pod, node, args.events).await
        });
    tokio::try_join!(watching, binding).map(drop)
}

/// Gives the claim the node's first two GPUs, whoever has them.
async fn allocate(client: &Client, claim: &str, pod: &Value, node: &str) -> Result<()> {
    let namespace = pod["namespace"].as_str().unwrap_or_default();
    let claims =
        Request::new(format!("/apis/{RESOURCE_API}/namespaces/{namespace}/resourceclaims"));
    let finalizer =
        json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}});
    client
        .request_text(claims.patch(claim, &Default::default(), &Patch::Strategic(finalizer))?)
        .await?;
    let results = ["gpu-0", "gpu-1"].map(
        |device| json!({"request": "gpu", "driver": GPU_DRIVER, "pool": node, "device": device}),
    );
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let status = Patch::Strategic(json!({"status": {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "name": pod["name"], "uid": pod["uid"]}],
    }}));
    client
        .request_text(claims.patch_subresource("status", claim, &Default::default(), &status)?)
        .await?;
    Ok(())
}

async fn bind(client: &Client, pod: Value, node: &str, with_event: bool) -> Result<()> {
    let post = async |path: String, body: Value| {
        let request = Request::new(path).create(&Default::default(), serde_json::to_vec(&body)?)?;
        anyhow::Ok(client.request_text(request).await?)
    };
    let [namespace, name] =
        ["namespace", "name"].map(|field| pod[field].as_str().unwrap_or_default());
    let binding = json!({"metadata": pod, "target": {"kind": "Node", "name": node}});
    post(format!("/api/v1/namespaces/{namespace}/pods/{name}/binding"), binding).await?;
    if with_event {
        let event = json!({
            "metadata": {"name": format!("{name}.scheduled")},
            "eventTime": MicroTime(k8s_openapi::jiff::Timestamp::now()),
            "type": "Normal",
            "reason": "Scheduled",
            "action": "Binding",
            "note": format!("Assigned {namespace}/{name} to {node}"),
            "regarding": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": namespace,
                "name": name,
                "uid": pod["uid"],
            },
            "reportingController": "limit",
            "reportingInstance": "limit",
        });
        post(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"), event).await?;
    }
    Ok(())
}
