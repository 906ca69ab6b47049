//! Any provider that speaks Cluster Autoscaler's externalgrpc protocol.

mod channel;
mod messages;

use std::path::PathBuf;
use std::time::Duration;

use prost::Message;
use reqwest::Url;
use tokio::sync::Mutex;
use tokio::time::Instant;
use windlass_core::object::{
    FaultKind, HOSTNAME_LABEL, Instance, InstanceState, Name, Order, Stock,
};

use self::channel::Channel;
use self::messages::{CREATING, DELETING, OUT_OF_RESOURCES};
use crate::provider::{removable, staying};
use crate::template::{Discovered, Sketch};
use crate::web::garbled;
use crate::{Access, Error, Provider, Reply, diagnose, fault};

const ENDPOINT: &str = "WINDLASS_GRPC_ENDPOINT";
const CERTIFICATES: &str = "WINDLASS_GRPC_TLS_DIR";
/// How long a server may go on with a call that we have given up on.
const SETTLING_TIME: Duration = Duration::from_secs(60);

pub(crate) struct ExternalGrpc {
    id: String,
    access: Access,
    url: Url,
    certificates: Option<PathBuf>,
    template: Discovered,
    unanswered: Mutex<Option<Unanswered>>,
}

/// A change of size that may still land. Changes are relative, and have no idempotency key.
struct Unanswered {
    from: u32,
    until: Instant,
}

fn instance(instance: messages::Instance) -> Instance {
    let messages::Status { state, error } = instance.status;
    let state = match state {
        CREATING if !error.code.is_empty() => {
            let words = format!("{}: {}", error.code, error.message);
            let is_short = error.class == OUT_OF_RESOURCES;
            let by_class = if is_short { FaultKind::StockOut } else { FaultKind::Misconfigured };
            InstanceState::Failed(fault(diagnose(&words).unwrap_or(by_class), words))
        }
        CREATING => InstanceState::Creating,
        DELETING => InstanceState::Deleting,
        _ => InstanceState::Running,
    };
    let id = Name::from(instance.id);
    Instance { provider_id: Some(id.clone()), id, state, ..Instance::default() }
}

impl ExternalGrpc {
    pub fn new(id: String, access: &Access) -> Result<Self, Error> {
        let unset = || Error::misconfigured(format!("{ENDPOINT} is not set for windlass"));
        let url = access.url(ENDPOINT)?.ok_or_else(unset)?;
        let certificates = access.var(CERTIFICATES).map(PathBuf::from);
        if (url.scheme() == "https") != certificates.is_some() {
            return Err(Error::misconfigured(format!(
                "{CERTIFICATES} must be set if {ENDPOINT} is an https URL, and only then"
            )));
        }
        let (template, unanswered) = Default::default();
        Ok(Self { id, access: access.clone(), url, certificates, template, unanswered })
    }

    /// Servers answer from a cache until they are told to refresh it.
    async fn look(&self) -> Result<(Channel, u32, Vec<Instance>), Error> {
        let channel = Channel::open(&self.url, self.certificates.as_deref()).await?;
        self.call::<()>(&channel, "Refresh", &()).await?;
        let group = messages::Group { id: self.id.clone() };
        let size: messages::TargetSize = self.call(&channel, "NodeGroupTargetSize", &group).await?;
        let listed: messages::Instances = self.call(&channel, "NodeGroupNodes", &group).await?;
        let size = size.target_size.try_into().map_err(garbled)?;
        Ok((channel, size, listed.instances.into_iter().map(instance).collect()))
    }

    async fn call<R: Message + Default>(
        &self,
        channel: &Channel,
        method: &str,
        message: &impl Message,
    ) -> Result<R, Error> {
        let answer = channel.call(method, message).await?;
        answer.ok_or_else(|| Error::misconfigured(format!("the server does not offer {method}")))
    }

    async fn resize(&self, channel: &Channel, from: u32, to: u32) -> Result<(), Error> {
        let mut unanswered = self.unanswered.lock().await;
        if unanswered.as_ref().is_some_and(|it| it.from == from && it.until > Instant::now()) {
            return Err(Error::uncertain("an earlier change of size may still be under way"));
        }
        let method =
            if to > from { "NodeGroupIncreaseSize" } else { "NodeGroupDecreaseTargetSize" };
        let delta = (i64::from(to) - i64::from(from)).try_into().map_err(garbled)?;
        *unanswered = Some(Unanswered { from, until: Instant::now() + SETTLING_TIME });
        let request = messages::Resize { delta, id: self.id.clone() };
        let result = self.call(channel, method, &request).await;
        unanswered.take_if(|_| !matches!(result, Err(Error::Uncertain(_))));
        result
    }

    async fn sketch(&self, channel: &Channel) -> Result<Sketch, Error> {
        let group = messages::Group { id: self.id.clone() };
        let template: Option<messages::Template> =
            channel.call("NodeGroupTemplateNodeInfo", &group).await?;
        let mut sketch = Sketch::default();
        let Some(node) = template.and_then(|it| it.node.or(it.former)) else { return Ok(sketch) };
        for (key, value) in node.metadata.labels.iter().filter(|it| it.0 != HOSTNAME_LABEL) {
            sketch.label(key, value);
        }
        for taint in &node.spec.taints {
            sketch.taint(&taint.key, &taint.value, &taint.effect);
        }
        for (name, quantity) in node.status.capacity.iter().chain(&node.status.allocatable) {
            sketch.resource(&self.access, name, &quantity.text);
        }
        Ok(sketch)
    }
}

impl Provider for ExternalGrpc {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let (channel, size, instances) = self.look().await?;
            let template = self.template.get(String::new(), self.sketch(&channel)).await;
            Ok(Stock { size, instances, fault: None, template })
        })
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let (channel, size, _) = self.look().await?;
            if size < order.size { self.resize(&channel, size, order.size).await } else { Ok(()) }
        })
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            let (channel, _, instances) = self.look().await?;
            // Cluster Autoscaler names an instance that has no Node in the same way.
            let name = |id: &str| messages::NodeName { provider_id: id.into(), name: id.into() };
            let nodes: Vec<_> = removable(&instances, ids).into_iter().map(name).collect();
            if nodes.is_empty() {
                return Ok(());
            }
            let request = messages::DeleteNodes { nodes, id: self.id.clone() };
            self.call(&channel, "NodeGroupDeleteNodes", &request).await
        })
    }

    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let (channel, from, instances) = self.look().await?;
            let to = size.max(staying(&instances));
            if to < from { self.resize(&channel, from, to).await } else { Ok(()) }
        })
    }
}
