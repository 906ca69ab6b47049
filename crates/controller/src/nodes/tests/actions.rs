use windlass_core::object::{Departure, Key, NodeGroupStatus};
use windlass_core::{Action, NodeAction, Outcome, Reference};

use super::*;

/// Creates the object, and returns what an action names it by and its version.
pub(super) async fn stored(server: &Scripted, object: &Object) -> (Reference, String) {
    server.create([object.clone()]).await.unwrap();
    let metadata = server.get(object).await.unwrap()["metadata"].take();
    let text = |field: &str| metadata[field].as_str().unwrap_or_default();
    let key = Key::new(text("namespace"), text("name"));
    (Reference { key, uid: text("uid").into() }, text("resourceVersion").into())
}

async fn perform(server: &Scripted, action: NodeAction) -> Outcome {
    kube_api(server).await.executor.perform(&Action::Nodes(action)).await
}

#[tokio::test]
async fn a_status_is_stored_only_at_the_version_named() {
    let server = Scripted::start().await.unwrap();
    let crds = windlass_api::crd::definitions().into_iter().map(Object::from);
    server.create(crds).await.unwrap();
    let (group, version) = stored(&server, &windlass_testbed::machines::node_group("g", 1)).await;
    let record = |version: &str, ready| {
        let status = NodeGroupStatus { ready, ..Default::default() }.into();
        perform(
            &server,
            NodeAction::Record { group: group.clone(), version: version.into(), status },
        )
    };
    let Outcome::Stored(next) = record(&version, 1).await else { panic!("it is stored") };
    assert_eq!(record(&version, 2).await, Outcome::Stale);
    server.inject(Fault::LoseReply, 1, Request::is_write);
    assert_eq!(record(&next, 3).await, Outcome::Stale);
}

#[tokio::test]
async fn our_taint_comes_and_goes_beside_others() {
    let server = Scripted::start().await.unwrap();
    let theirs = json!({"key": "theirs", "effect": "NoExecute"});
    let ours = json!({"key": "windlass.dev/leaving", "value": "unneeded", "effect": "NoSchedule"});
    let object = node("n0", 8).push("taints", theirs.clone());
    let (node, _) = stored(&server, &object).await;
    server.inject(Fault::LoseReply, 1, Request::is_write);
    for (leaving, taints) in
        [(Some(Departure::Unneeded), json!([theirs, ours])), (None, json!([theirs]))]
    {
        let outcome = perform(&server, NodeAction::Taint { node: node.clone(), leaving }).await;
        assert_eq!(outcome, Outcome::Done);
        assert_eq!(server.get(&object).await.unwrap()["spec"]["taints"], taints);
    }
}

#[tokio::test]
async fn a_sweep_spares_a_namesake() {
    let server = Scripted::start().await.unwrap();
    let (pod, _) = stored(&server, &pod("p", 0)).await;
    let earlier = Reference { uid: "earlier".into(), ..pod.clone() };
    assert_eq!(perform(&server, NodeAction::Sweep { pod: earlier }).await, Outcome::Gone);
    assert_eq!(perform(&server, NodeAction::Sweep { pod }).await, Outcome::Done);
    assert!(server.pods("p").await.unwrap().is_empty());
}
