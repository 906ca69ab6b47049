//! Writes to ResourceClaims. All are patches, which keep the fields that we do not know.

use serde_json::{Value, json};
use windlass_api::devices::{self, FINALIZER, render};
use windlass_api::{keys, wire};
use windlass_core::object::{Key, Name, NodeCharges};
use windlass_core::{ClaimWrite, Outcome, Reference};

use super::{Executor, Step, Target};
use crate::resource::{DEVICE_CLAIMS, PODS};
use crate::server::Verb;

impl Executor {
    pub(super) async fn write_claim(&self, write: &ClaimWrite) -> Step<Outcome> {
        match write {
            ClaimWrite::Protect { claim, version } => {
                let patch = json!({"metadata": {"finalizers": [FINALIZER]}});
                self.patch_claim("protect a device claim", claim, version, "", patch).await
            }
            ClaimWrite::Adopt { claim, version } => {
                let patch = json!({"metadata": {"annotations": {keys::ADOPTED_AT: version}}});
                self.patch_claim("adopt a device claim", claim, version, "", patch).await
            }
            ClaimWrite::Reserve { claim, version, allocation, consumers } => {
                let consumers: Value = consumers.iter().map(render::consumer).collect();
                let mut patch = json!({"status": {"reservedFor": consumers}});
                if let Some(allocation) = allocation {
                    patch["status"]["allocation"] = render::allocation(allocation, &claim.uid);
                }
                self.patch_claim("reserve a device claim", claim, version, "/status", patch).await
            }
            ClaimWrite::Release { claim, version, consumers, deallocate } => {
                let removals =
                    consumers.iter().map(|it| json!({"$patch": "delete", "uid": it.uid}));
                let status = match deallocate {
                    true => json!({"allocation": null, "reservedFor": null, "devices": null}),
                    false => json!({"reservedFor": removals.collect::<Value>()}),
                };
                let patch = json!({"status": status});
                self.patch_claim("release a device claim", claim, version, "/status", patch).await
            }
            ClaimWrite::Create { claim, pod, classes } => {
                self.create_claim(claim, pod, classes).await
            }
            ClaimWrite::Delete { claim, version } => self.delete_claim(claim, version).await,
        }
    }

    /// Answers with the claim whenever it has left `version`, through this write or another.
    async fn patch_claim(
        &self,
        task: &'static str,
        claim: &Reference,
        version: &str,
        suffix: &str,
        mut patch: Value,
    ) -> Step<Outcome> {
        patch["metadata"]["uid"] = json!(claim.uid);
        patch["metadata"]["resourceVersion"] = version.into();
        let target = Target::new(task, DEVICE_CLAIMS, claim).at(version);
        let path = format!("{}{suffix}", target.path);
        let failure = match self.exchange(Verb::StrategicPatch, &path, &patch).await {
            Ok(stored) => return Ok(answer(&stored)),
            Err(failure) => failure,
        };
        if failure.is_ambiguous() || failure.is_conflict() {
            let stored = self.read(&target).await?;
            if target.has_changed(&stored) {
                return Ok(answer(&serde_json::from_value(stored).map_err(garbled)?));
            }
        }
        Err(self.give_up(task, failure).await)
    }

    /// The pod's status is written before the claim is allocated, so that a successor which finds
    /// an allocated claim can simply bind the pod.
    async fn create_claim(
        &self,
        key: &Key,
        pod: &Reference,
        classes: &[(Name, Name)],
    ) -> Step<Outcome> {
        let target = Target::new("make a claim for extended resources", PODS, pod);
        let spec = self.read_pod(&target).await?.spec;
        let (claim, status) = devices::extended_claim(key, pod, &spec, classes);
        self.patch_pod_status(&target, "extendedResourceClaimStatus", status).await?;
        let collection = DEVICE_CLAIMS.collection_path(&key.namespace);
        match self.exchange(Verb::Create, &collection, &claim).await {
            Ok(stored) => Ok(answer(&stored)),
            Err(failure) if failure.code() == Some(409) => {
                let existing = Target { path: DEVICE_CLAIMS.path(key), uid: None, ..target };
                Ok(answer(&serde_json::from_value(self.read(&existing).await?).map_err(garbled)?))
            }
            Err(failure) => Err(self.give_up(target.task, failure).await),
        }
    }

    async fn delete_claim(&self, claim: &Reference, version: &str) -> Step<Outcome> {
        const TASK: &str = "delete a claim for extended resources";
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
        let version = match self.patch_claim(TASK, claim, version, "", patch).await? {
            Outcome::Claim(stored) if !stored.protected => stored.version,
            changed => return Ok(changed),
        };
        let options = json!({"preconditions": {"uid": claim.uid, "resourceVersion": version}});
        let target = Target::new(TASK, DEVICE_CLAIMS, claim);
        match self.send(Verb::Delete, &target.path, &options).await {
            Err(failure) if failure.code() == Some(409) => {
                Err(Outcome::Uncertain(failure.to_string().into()))
            }
            Err(failure) if failure.code() != Some(404) => Err(self.give_up(TASK, failure).await),
            _ => Ok(Outcome::Gone),
        }
    }

    pub(super) async fn describe_devices(
        &self,
        pod: &Reference,
        claims: &[(Name, NodeCharges)],
    ) -> Step {
        let target = Target::new("record what a pod's devices take", PODS, pod);
        let statuses = devices::charge_statuses(&self.read_pod(&target).await?, claims);
        self.patch_pod_status(&target, "nodeAllocatableResourceClaimStatuses", statuses).await
    }

    async fn read_pod(&self, target: &Target<'_>) -> Step<wire::Pod> {
        serde_json::from_value(self.read(target).await?).map_err(garbled)
    }

    /// A server without the field's feature gate drops it, and then no kubelet would honour it.
    async fn patch_pod_status(&self, target: &Target<'_>, field: &str, value: Value) -> Step {
        let is_empty = value.as_array().is_some_and(Vec::is_empty);
        let patch = json!({"metadata": {"uid": target.uid}, "status": {field: value}});
        let path = format!("{}/status", target.path);
        match self.exchange::<Value>(Verb::MergePatch, &path, &patch).await {
            Ok(pod) if pod["status"][field].is_null() && !is_empty => {
                Err(Outcome::Refused(format!("it does not store status.{field}").into()))
            }
            Ok(_) => Ok(()),
            Err(failure) => {
                self.investigate(target, failure, |pod| pod["status"][field] == value).await
            }
        }
    }
}

fn answer(stored: &wire::ResourceClaim) -> Outcome {
    Outcome::Claim(Box::new(devices::claim(stored)))
}

fn garbled(error: serde_json::Error) -> Outcome {
    Outcome::Uncertain(error.to_string().into())
}
