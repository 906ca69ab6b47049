//! Compute Engine's managed instance groups, which are also what GKE's node pools consist of.

mod api;
mod template;

use http::Method;
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;
use windlass_core::Time;
use windlass_core::object::{Fault, FaultKind, Instance, InstanceState, Name, Order, Stock};

use self::api::{Api, Errors};
use crate::diagnosis::creation_fault;
use crate::provider::time;
use crate::template::Discovered;
use crate::web::below;
use crate::{Access, Error, InstanceGroup, Provider, Reply};

const MOST_DELETED_AT_ONCE: usize = 1000;

pub(crate) struct Gce {
    group: InstanceGroup,
    api: Api,
    url: Url,
    template: Discovered,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manager {
    /// Includes what resize requests still wait for.
    target_size: u32,
    instance_template: Option<String>,
    #[serde(default)]
    status: ManagerStatus,
}

#[derive(Default, Deserialize)]
struct ManagerStatus {
    autoscaler: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Managed {
    name: String,
    /// Its URL. A queued one has none.
    instance: Option<String>,
    current_action: String,
    /// Absent while there is no machine.
    instance_status: Option<String>,
    target_status: Option<String>,
    #[serde(default)]
    last_attempt: Attempt,
}

#[derive(Default, Deserialize)]
struct Attempt {
    #[serde(default, alias = "error")]
    errors: Errors,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResizeRequest {
    name: String,
    creation_timestamp: Timestamp,
    #[serde(default)]
    resize_by: u32,
    state: String,
    #[serde(default)]
    status: RequestStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestStatus {
    error: Errors,
    last_attempt: Attempt,
}

impl Managed {
    fn state(&self) -> InstanceState {
        let is_up = self.instance_status.as_deref() == Some("RUNNING");
        match (&*self.current_action, self.last_attempt.errors.words()) {
            ("DELETING" | "ABANDONING", _) => InstanceState::Deleting,
            _ if is_up && self.current_action != "RECREATING" => InstanceState::Running,
            (_, Some(words)) if !is_up => InstanceState::Failed(creation_fault(words)),
            // A preempted machine stays in the group, which recreates it.
            _ => InstanceState::Creating,
        }
    }

    fn has_no_machine_yet(&self) -> bool {
        self.current_action.starts_with("CREATING")
            && self.instance_status.as_deref().is_none_or(|status| status == "PENDING")
    }
}

impl ResizeRequest {
    /// To wait out a stock-out is what a request is for, so that is no fault until it gives up.
    fn fault(&self) -> Option<(Time, Fault)> {
        let fault = match &*self.state {
            "FAILED" => self.status.error.words().map(creation_fault),
            "ACCEPTED" => (self.status.last_attempt.errors.words().map(creation_fault))
                .filter(|fault| fault.kind != FaultKind::StockOut),
            _ => None,
        };
        Some((time(self.creation_timestamp), fault?))
    }
}

impl Gce {
    pub fn new(group: InstanceGroup, access: &Access) -> Result<Self, Error> {
        let api = Api::new(&group.project, &group.zone, access)?;
        let url = below(&api.zone, ["instanceGroupManagers", &group.name]);
        Ok(Self { group, api, url, template: Discovered::default() })
    }

    async fn manager(&self) -> Result<Manager, Error> {
        let manager: Manager = self.api.get(&self.url).await?;
        match &manager.status.autoscaler {
            Some(autoscaler) => Err(Error::misconfigured(format!(
                "the instance group has an autoscaler of its own; delete {autoscaler}"
            ))),
            None => Ok(manager),
        }
    }

    /// Without the standby pool, which is not part of the target size.
    async fn managed(&self) -> Result<Vec<Managed>, Error> {
        let url = below(&self.url, ["listManagedInstances"]);
        let mut all: Vec<Managed> = self.api.list(Method::POST, &url).await?;
        all.retain(|it| !matches!(it.target_status.as_deref(), Some("STOPPED" | "SUSPENDED")));
        Ok(all)
    }

    /// Newest first.
    async fn requests(&self) -> Result<Vec<ResizeRequest>, Error> {
        if !self.group.resize_requests {
            return Ok(Vec::new());
        }
        let url = below(&self.url, ["resizeRequests"]);
        let mut requests: Vec<ResizeRequest> = self.api.list(Method::GET, &url).await?;
        requests.sort_by_key(|request| std::cmp::Reverse(request.creation_timestamp));
        Ok(requests)
    }

    fn instance(&self, managed: &Managed) -> Instance {
        let InstanceGroup { project, zone, .. } = &self.group;
        Instance {
            id: managed.name.as_str().into(),
            provider_id: Some(format!("gce://{project}/{zone}/{}", managed.name).into()),
            state: managed.state(),
            ..Instance::default()
        }
    }

    /// A request may hold URLs or the names of queued instances, but not both.
    async fn delete(&self, doomed: Vec<Managed>) -> Result<(), Error> {
        let (mut urls, mut names) = (Vec::new(), Vec::new());
        for managed in doomed {
            match managed.instance {
                Some(url) => urls.push(url),
                None => names.push(managed.name),
            }
        }
        let url = below(&self.url, ["deleteInstances"]);
        for instances in urls.chunks(MOST_DELETED_AT_ONCE).chain(names.chunks(MOST_DELETED_AT_ONCE))
        {
            let body = json!({"instances": instances, "skipInstancesOnValidationError": true});
            self.api.change(&url, Some(body)).await?;
        }
        Ok(())
    }

    fn request_id(&self, order: &Order) -> Uuid {
        let digest = self.api.link.sha256(format!("{} {}", self.url.path(), order.key).as_bytes());
        uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
    }
}

impl Provider for Gce {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let manager = self.manager().await?;
            let instances = self.managed().await?.iter().map(|it| self.instance(it)).collect();
            let fault = self.requests().await?.iter().find_map(ResizeRequest::fault);
            let template = match &manager.instance_template {
                Some(url) => self.template.get(url.clone(), self.sketch(url)).await,
                None => None,
            };
            Ok(Stock { size: manager.target_size, instances, fault, template })
        })
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let missing = order.size.saturating_sub(self.manager().await?.target_size);
            if missing == 0 {
                return Ok(());
            }
            let id = self.request_id(order);
            let (mut url, body) = if self.group.resize_requests {
                let mut body = json!({"name": format!("windlass-{id}"), "resizeBy": missing});
                if let Some(duration) = self.group.run_duration {
                    body["requestedRunDuration"] =
                        json!({"seconds": duration.as_secs().to_string()});
                }
                (below(&self.url, ["resizeRequests"]), Some(body))
            } else {
                let mut url = below(&self.url, ["resize"]);
                url.query_pairs_mut().append_pair("size", &order.size.to_string());
                (url, None)
            };
            url.query_pairs_mut().append_pair("requestId", &id.to_string());
            self.api.change(&url, body).await
        })
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            let mut doomed = self.managed().await?;
            doomed.retain(|it| {
                ids.iter().any(|id| **id == it.name) && it.state() != InstanceState::Deleting
            });
            self.delete(doomed).await
        })
    }

    /// Never by `resize`, which would choose its own victims.
    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let mut surplus = self.manager().await?.target_size.saturating_sub(size);
            if !self.group.resize_requests {
                let mut doomed = self.managed().await?;
                doomed.retain(Managed::has_no_machine_yet);
                doomed.truncate(surplus as usize);
                return self.delete(doomed).await;
            }
            for request in self.requests().await? {
                if request.state == "ACCEPTED" && (1..=surplus).contains(&request.resize_by) {
                    let url = below(&self.url, ["resizeRequests", &request.name, "cancel"]);
                    self.api.change(&url, None).await?;
                    surplus -= request.resize_by;
                }
            }
            Ok(())
        })
    }
}
