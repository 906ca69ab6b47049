//! The providers that live in the API server, against a scripted one.

mod actions;
mod cluster_api;
mod evictions;
mod provisioning;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use windlass_cloud::contract::{Mishap, Rig, order};
use windlass_cloud::{Error, Provider};
use windlass_core::object::FaultKind;
use windlass_testbed::objects::*;
use windlass_testbed::{Fault, Request, Scripted};

use super::KubeApi;
use crate::Connection;
use crate::actions::{Executor, Reporter};
use crate::discovery::Discovery;

async fn kube_api(server: &Scripted) -> KubeApi {
    let connection = Connection { kubeconfig: Some(server.kubeconfig().into()), context: None };
    let server = connection.open().await.unwrap();
    let discovery = Arc::new(Discovery::new(&server));
    let (fence, served, translator, keepers) = Default::default();
    let executor =
        Executor { server, fence, served, translator, keepers, reporter: Reporter::new() };
    KubeApi { executor: executor.into(), discovery }
}

/// Upsets the next write to this resource, which is the one that changes the size.
fn upset(server: &Scripted, resource: &'static str, mishap: Mishap) {
    let fault = match mishap {
        Mishap::Throttled => Fault::Throttle { seconds: 0 },
        Mishap::LostReply => Fault::LoseReply,
        Mishap::Hung => Fault::SlowReply(Duration::from_secs(3600)),
    };
    server.inject(fault, 1, move |it: &Request| it.is_write() && it.resource == resource);
}

fn words_for(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::StockOut => "InsufficientInstanceCapacity in us-east-1a",
        FaultKind::Quota => "Quota 'GPUS_ALL_REGIONS' exceeded",
        _ => "the image does not exist",
    }
}
