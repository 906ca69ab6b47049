//! Azure's uniform virtual machine scale sets, which are also what AKS's node pools consist of.

mod api;
mod entra;
mod template;

use std::collections::BTreeMap;

use http::Method;
use http::header::IF_MATCH;
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use windlass_core::Time;
use windlass_core::object::{Fault, FaultKind, Instance, InstanceState, Name, Order, Stock};

use self::api::Api;
use crate::diagnosis::creation_fault;
use crate::identity::request;
use crate::provider::{removable, staying, time};
use crate::template::Discovered;
use crate::web::{below, garbled};
use crate::{Access, Error, Provider, Reply, ScaleSet, fault};

const API_VERSION: &str = "2024-07-01";

pub(crate) struct Azure {
    api: Api,
    base: Url,
    template: Discovered,
}

#[derive(Deserialize)]
struct Set {
    etag: Option<String>,
    location: String,
    #[serde(default)]
    zones: Vec<String>,
    #[serde(default)]
    tags: BTreeMap<String, String>,
    sku: Sku,
    properties: SetProperties,
}

#[derive(Deserialize)]
struct Sku {
    name: String,
    capacity: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetProperties {
    provisioning_state: String,
    orchestration_mode: Option<String>,
    overprovision: bool,
    virtual_machine_profile: Profile,
}

#[derive(Default, Deserialize)]
struct Profile {
    priority: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vm {
    id: String,
    instance_id: String,
    #[serde(default)]
    properties: VmProperties,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VmProperties {
    provisioning_state: String,
    time_created: Option<Timestamp>,
    instance_view: View,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    statuses: Vec<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: String,
    message: String,
    time: Option<Timestamp>,
}

impl View {
    fn has(&self, code: &str) -> bool {
        self.statuses.iter().any(|status| status.code == code)
    }

    fn failure(&self) -> Option<(Option<Time>, Fault)> {
        self.statuses.iter().find_map(|status| {
            let code = status.code.strip_prefix("ProvisioningState/failed/")?;
            Some((status.time.map(time), creation_fault(format!("{code}: {}", status.message))))
        })
    }
}

impl Set {
    fn is_spot(&self) -> bool {
        self.properties.virtual_machine_profile.priority.as_deref() == Some("Spot")
    }

    /// Right whether or not the capacity still counts the machines that are being deleted.
    fn size(&self, instances: &[Instance]) -> u32 {
        let staying = staying(instances);
        staying.max(self.sku.capacity.saturating_sub(instances.len() as u32 - staying))
    }

    fn instance(&self, vm: Vm) -> Instance {
        let view = &vm.properties.instance_view;
        let state = match &*vm.properties.provisioning_state {
            "Deleting" => InstanceState::Deleting,
            "Creating" | "" => InstanceState::Creating,
            // A failed update or extension also marks a machine that is doing useful work.
            _ if view.has("PowerState/running") => InstanceState::Running,
            "Failed" => InstanceState::Failed(view.failure().map_or_else(
                || fault(FaultKind::Misconfigured, "its provisioning state is Failed"),
                |(_, fault)| fault,
            )),
            _ if self.is_spot() && view.has("PowerState/deallocated") => {
                InstanceState::Failed(fault(FaultKind::StockOut, "the spot machine was evicted"))
            }
            _ => InstanceState::Running,
        };
        Instance {
            id: vm.instance_id.into(),
            provider_id: Some(provider_id(&vm.id).into()),
            node: None,
            state,
            created: vm.properties.time_created.map(time),
        }
    }
}

/// On a Node, the resource group is in lower case.
fn provider_id(resource: &str) -> String {
    let mut parts: Vec<String> = resource.split('/').map(Into::into).collect();
    if let [_, _, _, _, group, ..] = &mut parts[..] {
        *group = group.to_lowercase();
    }
    format!("azure://{}", parts.join("/"))
}

impl Azure {
    pub fn new(set: ScaleSet, access: &Access) -> Result<Self, Error> {
        let api = Api::new(&set.subscription, access)?;
        let group = below(&api.subscription, ["resourceGroups", &set.resource_group]);
        let path = ["providers", "Microsoft.Compute", "virtualMachineScaleSets", &set.name];
        let mut base = below(&group, path);
        base.query_pairs_mut().append_pair("api-version", API_VERSION);
        Ok(Self { api, base, template: Discovered::default() })
    }

    async fn look(&self) -> Result<(Set, Vec<Instance>), Error> {
        let set: Set = self.api.get(&self.base).await?;
        if set.properties.orchestration_mode.as_deref() == Some("Flexible") {
            return Err(Error::misconfigured("the scale set's orchestration must be Uniform"));
        }
        if set.properties.overprovision {
            return Err(Error::misconfigured(
                "the scale set overprovisions, and so deletes machines of its own choice; turn \
                 that off",
            ));
        }
        let mut url = below(&self.base, ["virtualMachines"]);
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        let machines: Vec<Vm> = self.api.list(url).await?;
        let instances = machines.into_iter().map(|vm| set.instance(vm)).collect();
        Ok((set, instances))
    }

    /// Refused if the set has changed since it was read.
    async fn resize(&self, set: &Set, capacity: u32) -> Result<(), Error> {
        let body = json!({"sku": {"name": set.sku.name, "capacity": capacity}});
        let mut request = request(Method::PATCH, &self.base, Some(body))?;
        if let Some(etag) = &set.etag {
            request.headers_mut().insert(IF_MATCH, etag.parse().map_err(garbled)?);
        }
        self.api.send(request).await.map(drop)
    }

    async fn delete(&self, ids: &[&str]) -> Result<(), Error> {
        if ids.is_empty() {
            return Ok(());
        }
        let (url, body) = (below(&self.base, ["delete"]), json!({"instanceIds": ids}));
        self.api.send(request(Method::POST, &url, Some(body))?).await.map(drop)
    }
}

impl Provider for Azure {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let (set, instances) = self.look().await?;
            let mut fault = None;
            if set.properties.provisioning_state == "Failed" {
                let view: View = self.api.get(&below(&self.base, ["instanceView"])).await?;
                fault = view.failure().and_then(|(time, fault)| Some((time?, fault)));
            }
            let source = format!("{:?}", (&set.sku.name, &set.zones, &set.tags));
            let template = self.template.get(source, self.sketch(&set)).await;
            Ok(Stock { size: set.size(&instances), instances, fault, template })
        })
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let (set, instances) = self.look().await?;
            match order.size.saturating_sub(set.size(&instances)) {
                0 => Ok(()),
                // Never from below the machines that it has, or it would drop some.
                missing => {
                    let from = set.sku.capacity.max(staying(&instances));
                    self.resize(&set, from.saturating_add(missing)).await
                }
            }
        })
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            let (_, instances) = self.look().await?;
            self.delete(&removable(&instances, ids)).await
        })
    }

    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let (set, instances) = self.look().await?;
            let listed = instances.len() as u32;
            // While it is at work, machines may appear, and it would choose its own victims.
            let is_at_rest = matches!(&*set.properties.provisioning_state, "Succeeded" | "Failed");
            let mut surplus = set.size(&instances).saturating_sub(size);
            let unfilled = set.sku.capacity.saturating_sub(listed).min(surplus);
            if is_at_rest && unfilled > 0 {
                self.resize(&set, set.sku.capacity - unfilled).await?;
                surplus -= unfilled;
            }
            let failed = instances.iter().filter(|it| matches!(it.state, InstanceState::Failed(_)));
            let ids: Vec<&str> = failed.map(|it| &*it.id).take(surplus as usize).collect();
            self.delete(&ids).await
        })
    }
}
