//! Who wants to scale each workload. Only one may write, or they would undo each other's work.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use serde_json::Value;
use tokio::sync::{SetOnce, watch};
use tokio::time::sleep;
use windlass_core::object::{Key, Name};

use super::lock;
use crate::context::Context;
use crate::mirror::Change;
use crate::resource::Resource;
use crate::server::REQUEST_TIMEOUT;

const HPAS: Resource =
    Resource { group: "autoscaling", version: "v2", plural: "horizontalpodautoscalers" };
const SCALED_OBJECTS: Resource =
    Resource { group: "keda.sh", version: "v1alpha1", plural: "scaledobjects" };

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Claimant {
    Keda,
    Hpa,
    Scaler,
}

/// Its key and kind. The group is left out, since a rival may name an old one.
type Workload = (Key, String);
/// Among equals, the first to be created wins.
type Claim = (Claimant, String, Name);

#[derive(Default)]
pub(super) struct Claims {
    table: Mutex<Table>,
    /// `None` until the first attempt.
    hpas_are_readable: watch::Sender<Option<bool>>,
    keda_had_its_turn: SetOnce<()>,
}

#[derive(Default)]
struct Table {
    by_workload: HashMap<Workload, BTreeSet<Claim>>,
    by_owner: HashMap<(Claimant, Key), (Workload, Claim)>,
}

impl Claims {
    pub async fn watch_rivals(&self, context: &Context) {
        let keda = context.mirror(SCALED_OBJECTS, |change| {
            self.follow(Claimant::Keda, change);
            let _ = self.keda_had_its_turn.set(());
        });
        // KEDA mostly works through HPAs, so trouble with its kind need not stop every scaler.
        let patience = async {
            sleep(REQUEST_TIMEOUT).await;
            let _ = self.keda_had_its_turn.set(());
        };
        let hpas = context.mirror(HPAS, |change| {
            let is_readable = !matches!(change, Change::Forbidden);
            self.follow(Claimant::Hpa, change);
            self.hpas_are_readable.send_replace(Some(is_readable));
        });
        tokio::join!(keda, patience, hpas);
    }

    fn follow(&self, claimant: Claimant, change: Change) {
        match change {
            Change::Applied(key, object) => self.set(claimant, &key, Some(&object)),
            Change::Deleted(key) => self.set(claimant, &key, None),
            Change::Forbidden => self.follow(claimant, Change::Listed(Vec::new())),
            Change::Listed(objects) => {
                let mut table = lock(&self.table);
                let old = table.by_owner.keys().filter(|it| it.0 == claimant).cloned();
                Vec::from_iter(old).iter().for_each(|(_, key)| table.set(claimant, key, None));
                objects.iter().for_each(|(key, object)| table.set(claimant, key, Some(object)));
            }
        }
    }

    pub fn set(&self, claimant: Claimant, key: &Key, object: Option<&Value>) {
        lock(&self.table).set(claimant, key, object);
    }

    /// Why this scaler may only recommend, as a condition's reason and message.
    pub async fn objection(&self, scaler: &Key) -> Option<(&'static str, String)> {
        self.keda_had_its_turn.wait().await;
        let mut readable = self.hpas_are_readable.subscribe();
        if *readable.wait_for(Option::is_some).await.ok()? == Some(false) {
            let cause = "Windlass may not list HorizontalPodAutoscalers to rule out a conflict";
            return Some(("ConflictUnknown", format!("Only recommending, since {cause}")));
        }
        let table = lock(&self.table);
        let (workload, own) = table.by_owner.get(&(Claimant::Scaler, scaler.clone()))?;
        let (rival, _, name) = table.by_workload[workload].first().filter(|first| *first != own)?;
        let kind = match rival {
            Claimant::Keda => "KEDA's ScaledObject",
            Claimant::Hpa => "HorizontalPodAutoscaler",
            Claimant::Scaler => "WorkloadScaler",
        };
        Some(("Conflict", format!("Only recommending, since {kind} {name} has the same target")))
    }
}

impl Table {
    fn set(&mut self, claimant: Claimant, key: &Key, object: Option<&Value>) {
        if let Some((workload, claim)) = self.by_owner.remove(&(claimant, key.clone())) {
            let claims = self.by_workload.entry(workload.clone()).or_default();
            claims.remove(&claim);
            if claims.is_empty() {
                self.by_workload.remove(&workload);
            }
        }
        let Some(object) = object else { return };
        let target = &object["spec"]["scaleTargetRef"];
        let name = target["name"].as_str().unwrap_or_default();
        // KEDA's default.
        let kind = target["kind"].as_str().filter(|it| !it.is_empty()).unwrap_or("Deployment");
        let workload = (Key::new(key.namespace.clone(), name), kind.to_owned());
        let claim =
            (claimant, object["metadata"]["creationTimestamp"].to_string(), key.name.clone());
        self.by_workload.entry(workload.clone()).or_default().insert(claim.clone());
        self.by_owner.insert((claimant, key.clone()), (workload, claim));
    }
}
