//! What all back ends share, tried through one of them.

use std::time::Duration;

use windlass_cloud::contract::{Mishap, Rig, order};
use windlass_cloud::{Error, Paced};
use windlass_core::object::FaultKind;
use windlass_core::{Outcome, ProviderCall};

use crate::gce::mock;

#[tokio::test]
async fn a_provider_that_hangs_is_given_up_on() {
    let mock = mock().await;
    mock.upset_next_write(Mishap::Hung).await;
    let paced = Paced::new(mock.provider().await, Duration::from_millis(300));
    let outcome = paced.call(&ProviderCall::Grow(order(0, 1))).await;
    assert_eq!(outcome, Outcome::Uncertain("no answer within 300ms".into()));
}

#[tokio::test]
async fn a_provider_that_keeps_throttling_is_asked_less_and_less() {
    let mock = mock().await;
    mock.books().canned = Some(("/instanceGroupManagers/", 429, "<html>".into()));
    let paced = Paced::new(mock.provider().await, Duration::from_secs(2));
    for _ in 0..3 {
        assert_eq!(paced.observe().await.unwrap_err().kind, FaultKind::Unreachable);
    }
    // The pauses are at least 0.5, 1, 2 and 4 s, and a call does not sit out one of 2 s or more.
    assert!(mock.count("/instanceGroupManagers/") <= 4);
}

#[tokio::test]
async fn an_oversized_answer_is_refused() {
    let mock = mock().await;
    mock.books().canned = Some(("/listManagedInstances", 200, " ".repeat(65 << 20)));
    assert!(mock.error().await.to_string().contains("more than 64 MiB"));
}

#[tokio::test]
async fn an_answer_that_is_not_the_providers_proves_nothing() {
    let mock = mock().await;
    let endless = r#"{"nextPageToken": "again"}"#;
    for (status, body) in [(200, "<html>"), (502, "<html>"), (200, endless)] {
        mock.books().canned = Some(("/listManagedInstances", status, body.into()));
        std::assert_matches!(mock.error().await, Error::Uncertain(_), "{status} {body}");
    }
}
