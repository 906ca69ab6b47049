use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use windlass_cloud::metadata::{Cloud, Metadata, Notice};

use crate::mock::listen;

const AWS_TOKEN: &str = "/latest/api/token";

struct Machine {
    entries: Arc<Mutex<HashMap<&'static str, String>>>,
    metadata: Metadata,
}

impl Machine {
    async fn new(cloud: Cloud, entries: &[(&'static str, &str)]) -> Self {
        let (listener, url) = listen().await;
        let entries = entries.iter().map(|(path, text)| (*path, text.to_string()));
        let entries = Arc::new(Mutex::new(HashMap::from_iter(entries)));
        let served = entries.clone();
        let handler = async move |uri: Uri, headers: HeaderMap| {
            let entries = served.lock().unwrap();
            let has = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
            let is_allowed = match cloud {
                Cloud::Gce { .. } => has("metadata-flavor", "Google"),
                Cloud::Azure => has("metadata", "true"),
                Cloud::Aws if uri == AWS_TOKEN => {
                    has("x-aws-ec2-metadata-token-ttl-seconds", "21600")
                }
                Cloud::Aws => has("x-aws-ec2-metadata-token", &entries[AWS_TOKEN]),
            };
            let entry = entries.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND);
            if is_allowed { entry } else { Err(StatusCode::UNAUTHORIZED) }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { entries, metadata: Metadata::new(cloud, &url).unwrap() }
    }

    fn set(&self, path: &'static str, text: impl ToString) {
        self.entries.lock().unwrap().insert(path, text.to_string());
    }

    async fn notice(&mut self, second: i64) -> Option<Notice> {
        self.metadata.notice(at(second)).await.unwrap()
    }
}

fn at(second: i64) -> Timestamp {
    "2027-01-02T12:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(second)
}

#[tokio::test]
async fn on_gce_the_notice_counts_from_when_it_was_first_seen() {
    let preempted = "/computeMetadata/v1/instance/preempted";
    let cloud = Cloud::Gce { notice: SignedDuration::from_secs(30) };
    let mut machine = Machine::new(cloud, &[]).await;
    assert!(machine.metadata.notice(at(0)).await.is_err());
    machine.set(preempted, "FALSE");
    assert_eq!(machine.notice(0).await, None);
    machine.set("/computeMetadata/v1/instance/maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE");
    assert_eq!(machine.notice(1).await, Some(Notice::Risk));
    machine.set(preempted, "TRUE");
    for second in [2, 3] {
        assert_eq!(machine.notice(second).await, Some(Notice::Reclaim(at(32))));
    }
}

#[tokio::test]
async fn on_aws_a_recommendation_is_a_risk_and_an_expired_token_is_renewed() {
    let mut machine = Machine::new(Cloud::Aws, &[(AWS_TOKEN, "first")]).await;
    assert_eq!(machine.notice(0).await, None);
    machine.set("/latest/meta-data/events/recommendations/rebalance", json!({"noticeTime": at(1)}));
    assert_eq!(machine.notice(1).await, Some(Notice::Risk));
    machine.set(AWS_TOKEN, "second");
    let action = json!({"action": "terminate", "time": at(122)});
    machine.set("/latest/meta-data/spot/instance-action", action);
    assert!(machine.metadata.notice(at(2)).await.is_err());
    assert_eq!(machine.notice(3).await, Some(Notice::Reclaim(at(122))));
}

#[tokio::test]
async fn on_azure_only_this_machines_preemption_counts() {
    let name = ("/metadata/instance/compute/name", "h100_1");
    let mut machine = Machine::new(Cloud::Azure, &[name]).await;
    let soon = "Sat, 02 Jan 2027 12:00:30 GMT";
    for (kind, resource, not_before, expected) in [
        ("Preempt", "h100_10", soon, None),
        ("Freeze", "h100_1", soon, None),
        ("Preempt", "h100_1", soon, Some(Notice::Reclaim(at(30)))),
        ("Preempt", "h100_1", "", Some(Notice::Reclaim(at(0)))),
    ] {
        let event = json!({"EventType": kind, "Resources": [resource], "NotBefore": not_before});
        machine
            .set("/metadata/scheduledevents", json!({"DocumentIncarnation": 1, "Events": [event]}));
        assert_eq!(machine.notice(0).await, expected, "{kind} of {resource}");
    }
}
