//! A Machine, in either version.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_api::time_of;
use windlass_cloud::{diagnose, fault};
use windlass_core::Time;
use windlass_core::object::{Fault, FaultKind, Instance, InstanceState, Key, Name};

use crate::actions::condition;

pub(crate) const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
/// By then no write of the size that goes with a mark can still land.
const MARK_LIFETIME: SignedDuration = SignedDuration::from_secs(90);

pub(super) struct Machine {
    pub key: Key,
    uid: Name,
    /// Its MachineSet or MachinePool.
    pub owner: Name,
    pub node: Option<Name>,
    provider_id: Option<Name>,
    created: Option<Time>,
    pub is_deleting: bool,
    pub is_unhealthy: bool,
    pub mark: Option<Mark>,
    failure: Option<Fault>,
}

/// The value of [`DELETE_MACHINE`].
pub(super) enum Mark {
    /// With the size that is to follow, which tells a later try whether that was written.
    Ours {
        size: u32,
        made: Timestamp,
    },
    Foreign,
}

pub(crate) fn is_our_mark(text: &str) -> bool {
    matches!(Mark::read(text), Mark::Ours { .. })
}

impl Mark {
    fn read(text: &str) -> Self {
        let ours = || {
            let (size, made) = text.strip_prefix("windlass size=")?.split_once(" at=")?;
            Some(Self::Ours { size: size.parse().ok()?, made: made.parse().ok()? })
        };
        ours().unwrap_or(Self::Foreign)
    }

    pub fn is_old(&self) -> bool {
        matches!(self, Self::Ours { made, .. } if Timestamp::now().duration_since(*made) > MARK_LIFETIME)
    }
}

impl Machine {
    pub fn read(object: &Value) -> Self {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(Name::from);
        let field = |name: &str| text(&metadata[name]).unwrap_or_default();
        let failing = |kind: &str| condition(object, kind).filter(|it| it["status"] == "False");
        let terminal = text(&status["failureMessage"])
            .or(text(&status["deprecated"]["v1beta1"]["failureMessage"]))
            .or((status["phase"] == "Failed").then(|| "the Machine has failed".into()));
        // Since v1beta2 no failure is final, and the cloud's words are in a condition.
        let shortage = || {
            let waiting = failing("InfrastructureReady")?;
            let words =
                [&waiting["reason"], &waiting["message"]].map(|it| it.as_str().unwrap_or(""));
            let words = words.join(": ");
            Some(fault(diagnose(&words).filter(|kind| *kind != FaultKind::Unreachable)?, words))
        };
        let created = field("creationTimestamp").parse::<Timestamp>().ok();
        Self {
            key: Key::new(field("namespace"), field("name")),
            uid: field("uid"),
            owner: controller(object).map_or_default(|(_, name)| name.into()),
            node: text(&status["nodeRef"]["name"]),
            provider_id: text(&object["spec"]["providerID"]),
            created: created.map(time_of),
            is_deleting: !metadata["deletionTimestamp"].is_null(),
            is_unhealthy: terminal.is_some()
                || ["NodeHealthy", "HealthCheckSucceeded"]
                    .into_iter()
                    .any(|it| failing(it).is_some()),
            mark: metadata["annotations"][DELETE_MACHINE].as_str().map(Mark::read),
            failure: terminal
                .map(|words| fault(diagnose(&words).unwrap_or(FaultKind::Misconfigured), words))
                .or_else(shortage),
        }
    }

    /// Whether a group of this size has given it up.
    pub fn is_leaving(&self, replicas: u32) -> bool {
        self.is_deleting || matches!(self.mark, Some(Mark::Ours { size, .. }) if replicas <= size)
    }

    /// The patch that sets or removes our mark.
    pub fn marking(&self, mark: Option<Mark>) -> Value {
        let text = match mark {
            Some(Mark::Ours { size, made }) => Some(format!("windlass size={size} at={made:.0}")),
            _ => None,
        };
        json!({"metadata": {"uid": self.uid, "annotations": {DELETE_MACHINE: text}}})
    }

    pub fn instance(&self, replicas: u32) -> Instance {
        let state = match &self.failure {
            _ if self.is_leaving(replicas) => InstanceState::Deleting,
            // Once it has a Node, that tells how it is.
            _ if self.node.is_some() => InstanceState::Running,
            Some(fault) => InstanceState::Failed(fault.clone()),
            None if self.provider_id.is_some() => InstanceState::Running,
            None => InstanceState::Creating,
        };
        Instance {
            id: self.key.name.clone(),
            provider_id: self.provider_id.clone(),
            node: self.node.clone(),
            state,
            created: self.created,
        }
    }
}

/// The kind and name of an object's controller.
pub(super) fn controller(object: &Value) -> Option<(&str, &str)> {
    let mut owners = object["metadata"]["ownerReferences"].as_array()?.iter();
    let owner = owners.find(|owner| owner["controller"] == true)?;
    owner["kind"].as_str().zip(owner["name"].as_str())
}
