use serde_json::{Value, json};
use windlass_cloud::contract::{Rig, order};
use windlass_cloud::{Error, ScaleSet, Target};
use windlass_core::object::{FaultKind, InstanceState};

use crate::mock::{Answer, Books, Flavour, Mock, Request, State, lines, listen, merged};

const TOKEN: &str = "eyJ0.secret";
const SET: &str = "/subscriptions/s1/resourceGroups/MC_Lab/providers/Microsoft.Compute/virtualMachineScaleSets/h100";
const SIZE: &str = "Standard_ND96isr_H100_v5";

static FLAVOUR: Flavour = Flavour {
    answer,
    is_write: |it| it.method != "GET" && it.path.starts_with(SET),
    throttled: (429, r#"{"error": {"code": "OperationNotAllowed", "message": "Slow down."}}"#),
};

async fn mock() -> Mock {
    let (listener, url) = listen().await;
    let failures = [
        ("ZonalAllocationFailed", "Allocation failed."),
        (
            "OperationNotAllowed",
            "It results in exceeding approved standardNDSH100v5Family Cores quota.",
        ),
        ("ImageNotFound", "The image could not be found."),
    ];
    let (subscription, resource_group, name) = ("s1".into(), "MC_Lab".into(), "h100".into());
    let target = Target::Azure(ScaleSet { subscription, resource_group, name });
    let mut mock = Mock::new(url.clone(), target, failures);
    mock.set("AZURE_CLIENT_ID", "c1");
    mock.set("AZURE_TENANT_ID", "t1");
    mock.set("AZURE_FEDERATED_TOKEN_FILE", mock.write("token", "projected\n"));
    mock.set("AZURE_AUTHORITY_HOST", format!("{url}/"));
    mock.set("WINDLASS_AZURE_ENDPOINT", url);
    mock.serve(listener, &FLAVOUR);
    mock
}

fn failed((code, message): (&str, &str)) -> Value {
    let code = format!("ProvisioningState/failed/{code}");
    json!({"code": code, "level": "Error", "message": message, "time": "2027-01-02T12:00:00.1234567+00:00"})
}

fn vm(number: usize, state: &str, statuses: &[Value]) -> Value {
    let properties = json!({"provisioningState": state, "instanceView": {"statuses": statuses}});
    let id = format!("{SET}/virtualMachines/{number}");
    json!({"id": id, "instanceId": number.to_string(), "properties": properties})
}

fn power(state: &str) -> Value {
    json!({"code": format!("PowerState/{state}")})
}

fn answer(books: &mut Books, request: &Request) -> Answer {
    let ok = |body: Value| (200, body.to_string());
    let Request { path, body, parameters, .. } = request;
    let origin = format!("http://{}", request.header("host"));
    if path == "/t1/oauth2/v2.0/token" {
        assert_eq!(
            (&*parameters["client_id"], &*parameters["client_assertion"]),
            ("c1", "projected")
        );
        assert_eq!(parameters["scope"], format!("{origin}/.default"));
        return ok(json!({"token_type": "Bearer", "expires_in": 3599, "access_token": TOKEN}));
    }
    assert_eq!(request.header("authorization"), format!("Bearer {TOKEN}"));
    let version = &parameters["api-version"];
    let list = |all| {
        let (page, next) = request.page("$skiptoken", all);
        let link = next.map(|it| format!("{origin}{path}?api-version={version}&$skiptoken={it}"));
        ok(json!({"value": page, "nextLink": link}))
    };
    let etag = format!("\"{}\"", books.size());
    match (request.method.as_str(), path.trim_start_matches(SET)) {
        ("GET", "") => {
            let prefix = "k8s.io_cluster-autoscaler_node-template";
            let set = json!({
                "etag": etag,
                "location": "eastus",
                "zones": ["2"],
                "sku": {"name": SIZE, "tier": "Standard", "capacity": books.size()},
                "tags": {
                    "aks-managed-poolName": "h100",
                    format!("{prefix}_label_example.com_rack~2id"): "r1",
                    format!("{prefix}_taint_sku"): "gpu:NoSchedule",
                },
                "properties": {
                    "provisioningState": if books.failure.is_some() { "Failed" } else { "Succeeded" },
                    "orchestrationMode": "Uniform",
                    "overprovision": false,
                    "virtualMachineProfile": {"priority": "Spot"},
                },
            });
            merged(set, &books.extra)
        }
        ("GET", "/instanceView") => ok(json!({"statuses": [failed(books.failure.unwrap())]})),
        ("GET", "/virtualMachines") => {
            let machines = books.machines().map(|(number, state)| match (state, books.failure) {
                (State::Ordered, None) => vm(number, "Creating", &[]),
                (State::Ordered, Some(failure)) => vm(number, "Failed", &[failed(failure)]),
                (State::Running, _) => vm(number, "Succeeded", &[power("running")]),
                (State::Deleting, _) => vm(number, "Deleting", &[power("running")]),
            });
            list(machines.collect())
        }
        ("GET", "/subscriptions/s1/providers/Microsoft.Compute/skus") => {
            let offer = |name, cores, gb, gpus| {
                let all = [("vCPUs", cores), ("MemoryGB", gb), ("GPUs", gpus)];
                let all = all.map(|(name, value)| json!({"name": name, "value": value}));
                json!({"resourceType": "virtualMachines", "name": name, "capabilities": all})
            };
            let disk = json!({"resourceType": "disks", "name": "Premium_LRS"});
            list(vec![
                disk,
                offer("Standard_B1ls", "1", "0.5", "0"),
                offer(SIZE, "96", "1900", "8"),
            ])
        }
        ("PATCH", "") if request.header("if-match") != etag => {
            let error =
                json!({"code": "PreconditionFailed", "message": "The ETag does not match."});
            (412, json!({"error": error}).to_string())
        }
        ("PATCH", "") => {
            books.resize(body["sku"]["capacity"].as_u64().unwrap() as usize);
            ok(json!({"sku": body["sku"]}))
        }
        ("POST", "/delete") => {
            let ids = body["instanceIds"].as_array().unwrap();
            ids.iter().for_each(|id| books.delete(id.as_str().unwrap()));
            (202, String::new())
        }
        _ => panic!("{} {path}", request.method),
    }
}

fn list_only(mock: &Mock, page: Value) {
    mock.books().canned = Some(("/virtualMachines?", 200, page.to_string()));
}

windlass_cloud::contract!(mock().await);

#[tokio::test]
async fn a_set_that_changed_since_it_was_read_is_read_again() {
    let mock = mock().await;
    mock.books().extra = json!({"etag": "\"older\""});
    let answer = mock.provider().await.grow(&order(0, 2)).await;
    std::assert_matches!(answer, Err(Error::Throttled { .. }));
    assert_eq!(mock.size().await, 0);
}

#[tokio::test]
async fn a_spent_quota_that_is_refused_at_once_is_told() {
    let mock = mock().await;
    let (code, message) = mock.failures[1];
    let body = json!({"error": {"code": code, "message": message}});
    mock.books().canned = Some(("PATCH", 409, body.to_string()));
    let answer = mock.provider().await.grow(&order(0, 2)).await;
    std::assert_matches!(&answer, Err(Error::Failed(it)) if it.kind == FaultKind::Quota);
}

#[tokio::test]
async fn a_machine_that_runs_has_not_failed_and_one_that_was_evicted_has() {
    let mock = mock().await;
    mock.books().resize(2);
    let extension = failed(("VMExtensionProvisioningError", "exit status 1"));
    let machines = [
        vm(0, "Failed", &[extension, power("running")]),
        vm(1, "Succeeded", &[power("deallocated")]),
    ];
    list_only(&mock, json!({"value": machines}));
    let stock = mock.provider().await.observe().await.unwrap();
    assert_eq!(stock.instances[0].state, InstanceState::Running);
    std::assert_matches!(&stock.instances[1].state, InstanceState::Failed(it) if it.kind == FaultKind::StockOut);
    let id = format!("azure://{}/virtualMachines/0", SET.replace("MC_Lab", "mc_lab"));
    assert_eq!(stock.instances[0].provider_id.as_deref(), Some(&*id));
}

#[tokio::test]
async fn capacity_without_machines_is_given_up_only_while_the_set_is_at_rest() {
    let mock = mock().await;
    mock.books().resize(3);
    list_only(&mock, json!({"value": [vm(0, "Succeeded", &[power("running")])]}));
    for (state, size) in [("Updating", 3), ("Succeeded", 1)] {
        mock.books().extra = json!({"properties": {"provisioningState": state}});
        mock.provider().await.cancel(0).await.unwrap();
        assert_eq!(mock.size().await, size);
    }
}

#[tokio::test]
async fn a_capacity_that_still_counts_deleted_machines_is_not_the_size() {
    let mock = mock().await;
    mock.books().resize(2);
    list_only(&mock, json!({"value": [vm(0, "Succeeded", &[]), vm(1, "Deleting", &[])]}));
    let provider = mock.provider().await;
    assert_eq!(provider.observe().await.unwrap().size, 1);
    provider.grow(&order(1, 2)).await.unwrap();
    assert_eq!(mock.size().await, 3);
}

#[tokio::test]
async fn the_token_does_not_follow_a_link_to_another_server() {
    let (mock, other) = (mock().await, mock().await);
    list_only(&mock, json!({"value": [], "nextLink": format!("{}/page", other.url)}));
    assert!(mock.error().await.to_string().contains("another host"));
    assert_eq!(other.count("/page"), 0);
}

#[tokio::test]
async fn flexible_and_overprovisioning_sets_are_refused() {
    let mock = mock().await;
    mock.books().extra = json!({"properties": {"orchestrationMode": "Flexible"}});
    mock.expect_misconfigured("must be Uniform").await;
    mock.books().extra = json!({"properties": {"overprovision": true}});
    mock.expect_misconfigured("overprovisions").await;
}

#[tokio::test]
async fn a_denied_identity_is_reported_in_the_words_of_entra_without_the_assertion() {
    let mut mock = mock().await;
    let body = json!({"error": "invalid_client", "error_description": "AADSTS70021: projected"});
    mock.books().canned = Some(("/token", 401, body.to_string()));
    mock.expect_misconfigured("AADSTS70021: [hidden]").await;
    mock.environment.remove("AZURE_CLIENT_ID");
    mock.expect_misconfigured("AZURE_CLIENT_ID is not set").await;
}

#[tokio::test]
async fn the_template_comes_from_the_machine_size_and_the_tags() {
    assert_eq!(
        lines(&mock().await.template().await),
        [
            "agentpool=h100",
            "example.com/rack_id=r1",
            "kubernetes.azure.com/agentpool=h100",
            "kubernetes.azure.com/scalesetpriority=spot",
            "kubernetes.io/arch=amd64",
            "kubernetes.io/os=linux",
            "node.kubernetes.io/instance-type=Standard_ND96isr_H100_v5",
            "topology.kubernetes.io/region=eastus",
            "topology.kubernetes.io/zone=eastus-2",
            "kubernetes.azure.com/scalesetpriority=spot:NoSchedule",
            "sku=gpu:NoSchedule",
            "cpu 95690",
            "memory 1841298Mi",
            "nvidia.com/gpu 8",
            "pods 110",
        ]
    );
}
