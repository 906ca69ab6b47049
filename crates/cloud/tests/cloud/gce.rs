use std::time::Duration;

use serde_json::{Value, json};
use windlass_cloud::contract::{Mishap, Rig, order};
use windlass_cloud::{Error, InstanceGroup, Target};
use windlass_core::object::{FaultKind, InstanceState};

use crate::mock::{Answer, Books, Flavour, Mock, Request, State, lines, listen, merged};

const TOKEN: &str = "ya29.secret";
const ZONE: &str = "/compute/v1/projects/lab/zones/us-central1-a";
/// Where the API's own links lead, which is not where the mock is.
const LINKS: &str = "https://compute.invalid/compute/v1/projects/lab";
const KUBE_ENV: &str = "ALLOCATE_NODE_CIDRS: \"true\"
AUTOSCALER_ENV_VARS: kube_reserved=cpu=310m,memory=33Gi;node_labels=cloud.google.com/gke-nodepool=h100,cloud.google.com/gke-spot=true;node_taints=nvidia.com/gpu=present:NoSchedule;os=linux
";

static FLAVOUR: Flavour = Flavour {
    answer,
    is_write: |it| it.method == "POST" && !it.path.ends_with("wait") && !it.path.contains("/list"),
    throttled: (
        403,
        r#"{"error": {"code": 403, "message": "Rate Limit Exceeded", "errors": [
            {"domain": "usageLimits", "reason": "rateLimitExceeded", "message": "Rate Limit Exceeded"}]}}"#,
    ),
};

pub async fn mock() -> Mock {
    with(InstanceGroup::default()).await
}

async fn queueing() -> Mock {
    let run_duration = Some(Duration::from_secs(3600));
    with(InstanceGroup { resize_requests: true, run_duration, ..InstanceGroup::default() }).await
}

async fn with(group: InstanceGroup) -> Mock {
    let (listener, url) = listen().await;
    let (project, zone, name) = ("lab".into(), "us-central1-a".into(), "h100".into());
    let failures = [
        ("ZONE_RESOURCE_POOL_EXHAUSTED", "Try a different zone, or try again later."),
        ("QUOTA_EXCEEDED", "Limit: 8.0 in region us-central1."),
        ("RESOURCE_NOT_FOUND", "The resource 'images/gpu' was not found"),
    ];
    let target = Target::Gce(InstanceGroup { project, zone, name, ..group });
    let mut mock = Mock::new(url.clone(), target, failures);
    mock.set("GCE_METADATA_HOST", url.trim_start_matches("http://"));
    mock.set("WINDLASS_GCE_ENDPOINT", url);
    mock.serve(listener, &FLAVOUR);
    mock
}

fn errors(books: &Books) -> Value {
    let failure = books.failure.iter();
    json!({"errors": Vec::from_iter(failure.map(|it| json!({"code": it.0, "message": it.1})))})
}

fn managed(books: &Books, number: usize, state: State) -> Value {
    let name = format!("vm-{number}");
    let url = format!("{LINKS}/zones/us-central1-a/instances/{name}");
    let mut instance = json!({"name": name, "instance": url, "currentAction": "NONE"});
    match state {
        // Queued by a resize request.
        State::Ordered if !books.notes.is_empty() => {
            instance = json!({"name": name, "currentAction": "CREATING"});
        }
        State::Ordered => {
            instance["currentAction"] = "CREATING".into();
            instance["lastAttempt"] = json!({"errors": errors(books)});
        }
        State::Running => instance["instanceStatus"] = "RUNNING".into(),
        State::Deleting => instance["currentAction"] = "DELETING".into(),
    }
    instance
}

fn answer(books: &mut Books, request: &Request) -> Answer {
    let ok = |body: Value| (200, body.to_string());
    let Request { path, body, parameters, .. } = request;
    if path == "/sts" || path.ends_with("/service-accounts/default/token") {
        assert!(request.header("metadata-flavor") == "Google" || path == "/sts");
        return ok(json!({"access_token": TOKEN, "expires_in": 3599, "token_type": "Bearer"}));
    }
    assert_eq!(request.header("authorization"), format!("Bearer {TOKEN}"));
    assert!(request.method == "GET" || request.headers.contains_key("content-length"));
    let below = path.trim_start_matches(ZONE).trim_start_matches("/instanceGroupManagers");
    match (request.method.as_str(), below) {
        ("GET", "/h100") => {
            let template = format!("{LINKS}/regions/us-central1/instanceTemplates/h100-v1");
            let status = json!({"isStable": true});
            let group =
                json!({"targetSize": books.size(), "instanceTemplate": template, "status": status});
            return merged(group, &books.extra);
        }
        ("GET", "/compute/v1/projects/lab/regions/us-central1/instanceTemplates/h100-v1") => {
            let metadata = json!({"items": [{"key": "kube-env", "value": KUBE_ENV}]});
            return ok(
                json!({"properties": {"machineType": "a3-highgpu-8g", "metadata": metadata}}),
            );
        }
        ("GET", "/machineTypes/a3-highgpu-8g") => {
            let gpus =
                json!({"guestAcceleratorType": "nvidia-h100-80gb", "guestAcceleratorCount": 8});
            return ok(json!({"guestCpus": 208, "memoryMb": 1_916_928, "accelerators": [gpus]}));
        }
        ("POST", "/h100/listManagedInstances") => {
            let all = books.machines().map(|(number, state)| managed(books, number, state));
            let (page, next) = request.page("pageToken", all.collect());
            return ok(json!({"managedInstances": page, "nextPageToken": next}));
        }
        ("GET", "/h100/resizeRequests") => {
            let (page, next) = request.page("pageToken", books.notes.clone());
            return ok(json!({"items": page, "nextPageToken": next}));
        }
        ("POST", "/operations/op-1/wait") => return ok(json!({"name": "op-1", "status": "DONE"})),
        ("POST", "/h100/resize") => books.resize(parameters["size"].parse().unwrap()),
        ("POST", "/h100/deleteInstances") => {
            let names = body["instances"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
            let urls = names.clone().filter(|name| name.contains('/')).count();
            assert!(urls == 0 || urls == names.len(), "names and URLs cannot be mixed");
            names.for_each(|name| books.delete(name));
        }
        ("POST", "/h100/resizeRequests") => {
            if books.notes.iter().any(|it| it["name"] == body["name"]) {
                let error = json!({"reason": "alreadyExists", "message": "It already exists"});
                return (409, json!({"error": {"code": 409, "errors": [error]}}).to_string());
            }
            let mut queued = body.clone();
            queued["state"] = "ACCEPTED".into();
            queued["creationTimestamp"] =
                format!("2027-01-02T04:0{}:00.000-08:00", books.notes.len()).into();
            books.notes.push(queued);
            books.resize(books.size() + body["resizeBy"].as_u64().unwrap() as usize);
        }
        ("POST", _) if below.ends_with("/cancel") => {
            let is_named = |it: &&mut Value| below.contains(it["name"].as_str().unwrap());
            let queued = books.notes.iter_mut().find(is_named).unwrap();
            queued["state"] = "CANCELLED".into();
            let count = queued["resizeBy"].as_u64().unwrap() as usize;
            books.resize(books.size() - count);
        }
        _ => panic!("{} {path}", request.method),
    }
    ok(json!({"name": "op-1", "status": "RUNNING"}))
}

windlass_cloud::contract!(mock().await);

mod by_resize_requests {
    use super::*;

    windlass_cloud::contract!(queueing().await;
        grows_to_the_size_ordered,
        shrinks_by_exactly_the_instances_named,
        waits_when_throttled,
        buys_once_when_a_reply_is_lost,
        buys_once_across_a_restart_in_mid_purchase,
    );

    #[tokio::test]
    async fn a_queued_request_is_cancelled_whole_or_not_at_all() {
        let mock = queueing().await;
        let provider = mock.provider().await;
        for (from, size) in [(0, 1), (1, 3), (3, 7)] {
            provider.grow(&order(from, size)).await.unwrap();
        }
        assert_eq!(mock.books().notes[2]["requestedRunDuration"], json!({"seconds": "3600"}));
        provider.cancel(4).await.unwrap();
        let states = Vec::from_iter(mock.books().notes.iter().map(|it| it["state"].clone()));
        assert_eq!(states, ["CANCELLED", "CANCELLED", "ACCEPTED"]);
    }

    #[tokio::test]
    async fn a_stock_out_is_waited_for_until_the_request_fails_and_then_not_ordered_again() {
        let mock = queueing().await;
        let provider = mock.provider().await;
        provider.grow(&order(0, 4)).await.unwrap();
        let words = mock.fail(FaultKind::StockOut).await;
        let error = errors(&mock.books());
        mock.books().notes[0]["status"] = json!({"lastAttempt": {"error": error}});
        assert_eq!(provider.observe().await.unwrap().fault, None);

        mock.books().notes[0]["state"] = "FAILED".into();
        mock.books().notes[0]["status"] = json!({"error": error});
        mock.books().resize(0);
        provider.grow(&order(0, 4)).await.unwrap();
        let stock = provider.observe().await.unwrap();
        let (_, fault) = stock.fault.unwrap();
        assert_eq!((stock.size, fault.kind), (0, FaultKind::StockOut));
        assert!(fault.words.contains(&words));
    }

    #[tokio::test]
    async fn queued_and_running_instances_are_removed_together() {
        let mock = queueing().await;
        let provider = mock.provider().await;
        provider.grow(&order(0, 3)).await.unwrap();
        mock.deliver(1).await;
        provider.remove(&["vm-0".into(), "vm-2".into()]).await.unwrap();
        assert_eq!(mock.size().await, 1);
    }
}

#[tokio::test]
async fn a_retry_has_the_request_id_of_its_first_attempt() {
    let mock = mock().await;
    mock.upset_next_write(Mishap::Throttled).await;
    for size in [2, 2, 3] {
        let _ = mock.provider().await.grow(&order(0, size)).await;
    }
    let requests = mock.books().requests.clone();
    let ids = Vec::from_iter(requests.iter().filter_map(|it| Some(it.split_once("requestId=")?.1)));
    assert!(ids[0] == ids[1] && ids[1] != ids[2], "{ids:?}");
}

#[tokio::test]
async fn an_operation_that_fails_gives_its_words() {
    let mock = mock().await;
    let words = mock.fail(FaultKind::Quota).await;
    let operation = json!({"name": "op-1", "status": "DONE", "error": errors(&mock.books())});
    mock.books().canned = Some(("/wait", 200, operation.to_string()));
    let Err(Error::Failed(fault)) = mock.provider().await.grow(&order(0, 1)).await else {
        panic!()
    };
    assert!(fault.kind == FaultKind::Quota && fault.words.contains(&words), "{fault:?}");
}

#[tokio::test]
async fn a_preempted_machine_is_on_its_way_back_and_the_standby_pool_is_left_out() {
    let mock = mock().await;
    let instances = json!({"managedInstances": [
        {"name": "vm-0", "currentAction": "NONE", "instanceStatus": "TERMINATED"},
        {"name": "vm-1", "currentAction": "RECREATING"},
        {"name": "vm-2", "currentAction": "NONE", "instanceStatus": "TERMINATED", "targetStatus": "STOPPED"},
    ]});
    mock.books().canned = Some(("/listManagedInstances", 200, instances.to_string()));
    mock.books().resize(2);
    let provider = mock.provider().await;
    let stock = provider.observe().await.unwrap();
    let states = Vec::from_iter(stock.instances.iter().map(|it| it.state.clone()));
    assert_eq!(states, [InstanceState::Creating, InstanceState::Creating]);
    assert_eq!(stock.instances[1].provider_id.as_deref(), Some("gce://lab/us-central1-a/vm-1"));
    provider.cancel(0).await.unwrap();
    assert_eq!(mock.size().await, 2);
}

#[tokio::test]
async fn the_template_comes_from_the_machine_type_and_kube_env() {
    assert_eq!(
        lines(&mock().await.template().await),
        [
            "cloud.google.com/gke-nodepool=h100",
            "cloud.google.com/gke-spot=true",
            "kubernetes.io/arch=amd64",
            "kubernetes.io/os=linux",
            "node.kubernetes.io/instance-type=a3-highgpu-8g",
            "topology.gke.io/zone=us-central1-a",
            "topology.kubernetes.io/region=us-central1",
            "topology.kubernetes.io/zone=us-central1-a",
            "nvidia.com/gpu=present:NoSchedule",
            "cpu 207410",
            "memory 1814060Mi",
            "nvidia.com/gpu 8",
            "pods 110",
        ]
    );
}

#[tokio::test]
async fn the_token_and_the_template_are_fetched_once_until_the_template_changes() {
    let mock = mock().await;
    let provider = mock.provider().await;
    for _ in 0..3 {
        assert!(provider.observe().await.unwrap().template.is_some());
    }
    assert_eq!((mock.count("/token"), mock.count("/machineTypes/")), (1, 1));

    mock.books().extra =
        json!({"instanceTemplate": format!("{LINKS}/global/instanceTemplates/v2")});
    mock.books().canned = Some(("/instanceTemplates/v2", 403, String::new()));
    for _ in 0..2 {
        assert_eq!(provider.observe().await.unwrap().template, None);
    }
    assert_eq!(mock.count("/instanceTemplates/v2"), 1);
}

#[tokio::test]
async fn a_group_with_its_own_autoscaler_is_left_alone() {
    let mock = mock().await;
    mock.books().extra = json!({"status": {"autoscaler": format!("{LINKS}/autoscalers/old")}});
    mock.expect_misconfigured("autoscalers/old").await;
    assert!(mock.provider().await.grow(&order(0, 1)).await.is_err());
    assert_eq!(mock.size().await, 0);
}

#[tokio::test]
async fn a_refusal_gives_its_words_without_the_token() {
    let mock = mock().await;
    let error = json!({"reason": "forbidden", "message": format!("{TOKEN} lacks 'compute.get'")});
    let body = json!({"error": {"code": 403, "errors": [error]}});
    mock.books().canned = Some(("/instanceGroupManagers/", 403, body.to_string()));
    mock.expect_misconfigured("forbidden: [hidden] lacks 'compute.get'").await;
}

#[tokio::test]
async fn a_federated_identity_is_exchanged_for_a_token() {
    let mut mock = mock().await;
    let file = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/sts", mock.url),
        "credential_source": {"file": mock.write("token", "projected"), "format": {"type": "text"}},
    });
    mock.set("GOOGLE_APPLICATION_CREDENTIALS", mock.write("account.json", &file.to_string()));
    mock.provider().await.observe().await.unwrap();
    assert_eq!((mock.count("projected"), mock.count("/computeMetadata/")), (1, 0));
}

#[tokio::test]
async fn without_a_source_of_credentials_nothing_is_sent() {
    let mut mock = mock().await;
    mock.environment.remove("GCE_METADATA_HOST");
    let error = mock.target.clone().connect(&mock.access()).err().unwrap();
    assert!(error.to_string().contains("set GCE_METADATA_HOST"), "{error}");
}
