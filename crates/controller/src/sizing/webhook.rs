//! Gives new pods the recommended size. It allows every request, whatever goes wrong.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;
use windlass_api::sizing::{API_VERSION, CHECKPOINT_KIND, Vpa, requirements, view, workloads_of};
use windlass_api::wire::Pod;
use windlass_core::object::Name;
use windlass_core::sizing::Mode;

use super::objects::Objects;
use super::tls::TlsListener;
use super::{CHECKPOINTS, Webhook};
use crate::Error;
use crate::context::Context;
use crate::discovery::Discovery;
use crate::mirror::Mirror;
use crate::server::{Server, Verb};

/// The leader asks with this annotation, and the webhook answers in it.
const PROBE: &str = "windlass.dev/probe";

/// Listens at once. The future serves, and never ends.
pub(crate) async fn open(
    server: &Server,
    options: &Webhook,
) -> Result<impl Future<Output = ()> + use<>, Error> {
    let (address, listener) = TlsListener::bind(options, server.trouble.clone())
        .await
        .map_err(|cause| Error::Webhook { address: options.address, cause })?;
    info!("the sizing webhook listens on {address}");
    let (server, objects) = (server.clone(), Arc::new(Objects::default()));
    let routes = Router::new().route("/size", post(review)).with_state(objects.clone());
    Ok(async move {
        let mirror = Mirror { server: &server, discovery: &Discovery::new(&server) };
        let _ = tokio::join!(objects.follow(mirror), axum::serve(listener, routes).into_future());
    })
}

async fn review(State(objects): State<Arc<Objects>>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let namespace = request["namespace"].as_str().unwrap_or_default().into();
    let patch = match (request["operation"].as_str(), request["kind"]["kind"].as_str()) {
        (Some("CREATE"), Some("Pod")) => size(&objects, &namespace, &request["object"]),
        (Some("CREATE"), Some(CHECKPOINT_KIND)) => answer(&objects, &namespace, &request["object"]),
        _ => None,
    };
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if let Some(patch) = patch {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(ByteString(patch.to_string().into()));
    }
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

/// The spec is newer than the status, so both must agree.
fn applying(objects: &Objects, namespace: &Name) -> Vec<Arc<Vpa>> {
    let mut vpas = objects.vpas(namespace);
    vpas.retain(|it| {
        it.status.is_applying() && it.policy.as_ref().is_ok_and(|it| it.mode != Mode::Off)
    });
    vpas
}

fn size(objects: &Objects, namespace: &Name, json: &Value) -> Option<Value> {
    let (vpas, limits) = (applying(objects, namespace), objects.limits(namespace)?);
    let pod = <Pod as Deserialize>::deserialize(json).ok()?;
    let vpa =
        workloads_of(&pod.metadata).find_map(|it| vpas.iter().find(|vpa| *vpa.workload == it))?;
    let pod = view(&pod, |_| None)?;
    let target = |container: &str, resource| vpa.status.target(container, resource);
    let sizes = vpa.policy.as_ref().ok()?.admit(&pod, target, vpa.status.is_confident(), &limits);
    let sizes = sizes.filter(|sizes| limits.has_quota_for(&pod, sizes))?;
    let changed = sizes.iter().zip(pod.sizes()).enumerate().filter(|(_, (new, old))| new != old);
    let operations = changed.map(|(index, (new, old))| {
        let mut resources = json["spec"]["containers"][index]["resources"].clone();
        json_patch::merge(&mut resources, &requirements(&new.since(*old)));
        json!({"op": "add", "path": format!("/spec/containers/{index}/resources"), "value": resources})
    });
    Some(operations.collect())
}

fn answer(objects: &Objects, namespace: &Name, json: &Value) -> Option<Value> {
    let uid = json["metadata"]["annotations"][PROBE].as_str()?;
    objects.limits(namespace)?;
    let is_known = applying(objects, namespace).iter().any(|vpa| *vpa.uid == *uid);
    is_known.then(
        || json!([{"op": "add", "path": "/metadata/annotations", "value": {PROBE: "answered"}}]),
    )
}

/// Whether a successor of `pod` would be sized. The webhook fails open, so only a request that
/// passes through it shows that. We may not create pods, so this is a dry run with a checkpoint.
pub(super) async fn is_called(context: &Context, vpa: &Vpa, pod: &Pod) -> bool {
    let labels: Value = pod.metadata.labels.iter().map(|(key, value)| (&**key, &**value)).collect();
    let probe = json!({
        "apiVersion": API_VERSION,
        "kind": CHECKPOINT_KIND,
        "metadata": {"generateName": "probe-", "labels": labels, "annotations": {PROBE: vpa.uid}},
    });
    let path = format!("{}?dryRun=All", CHECKPOINTS.collection_path(&vpa.key.namespace));
    match context.executor.exchange::<Value>(Verb::Create, &path, &probe).await {
        Ok(stored) => stored["metadata"]["annotations"][PROBE] == "answered",
        Err(failure) => {
            context.server.trouble.failed("try the sizing webhook", &failure);
            false
        }
    }
}
