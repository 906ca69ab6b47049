//! EC2 Auto Scaling groups, which are also what EKS's node groups consist of.

mod api;
mod queue;
mod template;

use std::sync::Once;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use windlass_core::object::{Instance, InstanceState, Name, Order, Stock};

use self::api::{AUTO_SCALING, Api, List};
pub use self::queue::{Interruption, Message, Queue};
use self::template::{LaunchTemplate, MixedPolicy, Tag};
use crate::diagnosis::creation_fault;
use crate::provider::{removable, staying, time};
use crate::template::Discovered;
use crate::web::{MAX_PAGES, too_large};
use crate::{Access, AutoScalingGroup, Error, Provider, Reply};

pub(crate) struct Aws {
    name: String,
    api: Api,
    template: Discovered,
    rebalancing: Once,
}

#[derive(Deserialize)]
struct Described<T> {
    #[serde(rename = "DescribeAutoScalingGroupsResult")]
    #[serde(alias = "DescribeScalingActivitiesResult")]
    page: Page<T>,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(rename = "AutoScalingGroups", alias = "Activities", default = "List::default")]
    list: List<T>,
    #[serde(rename = "NextToken")]
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Group {
    min_size: u32,
    desired_capacity: u32,
    desired_capacity_type: Option<String>,
    availability_zones: List<String>,
    #[serde(default)]
    instances: List<Member>,
    #[serde(default)]
    suspended_processes: List<Process>,
    #[serde(default)]
    tags: List<Tag>,
    launch_template: Option<LaunchTemplate>,
    #[serde(default)]
    mixed_instances_policy: MixedPolicy,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Member {
    instance_id: String,
    availability_zone: String,
    lifecycle_state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Process {
    process_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Activity {
    #[serde(default)]
    description: String,
    start_time: Timestamp,
    end_time: Option<Timestamp>,
    status_code: String,
    status_message: Option<String>,
}

impl Group {
    fn is_suspended(&self, process: &str) -> bool {
        self.suspended_processes.items.iter().any(|it| it.process_name == process)
    }

    /// Without those that are set aside, which are not part of the desired capacity.
    fn instances(&self) -> Vec<Instance> {
        let instance = |member: &Member| {
            let Member { instance_id, availability_zone, lifecycle_state } = member;
            let state = match lifecycle_state.split(':').next()? {
                "Pending" => InstanceState::Creating,
                "Terminating" | "Terminated" | "Detaching" => InstanceState::Deleting,
                "Detached" | "EnteringStandby" | "Standby" | "Warmed" => return None,
                _ => InstanceState::Running,
            };
            let provider_id = Some(format!("aws:///{availability_zone}/{instance_id}").into());
            Some(Instance { id: instance_id.as_str().into(), provider_id, state, ..<_>::default() })
        };
        self.instances.items.iter().filter_map(instance).collect()
    }
}

impl Activity {
    fn has_failed(&self) -> bool {
        matches!(&*self.status_code, "Failed" | "Cancelled")
    }

    /// Its description names the instance, once there is one.
    fn will_add_to(&self, instances: &[Instance]) -> bool {
        let is_over = self.has_failed() || self.status_code == "Successful";
        !is_over && !instances.iter().any(|instance| self.description.contains(&*instance.id))
    }
}

impl Aws {
    pub fn new(group: AutoScalingGroup, access: &Access) -> Result<Self, Error> {
        let api = Api::new(group.region.as_deref(), access)?;
        Ok(Self {
            name: group.name,
            api,
            template: Discovered::default(),
            rebalancing: Once::new(),
        })
    }

    async fn group(&self) -> Result<Group, Error> {
        let mut token = None::<String>;
        for _ in 0..MAX_PAGES {
            let mut parameters = vec![("AutoScalingGroupNames.member.1", &*self.name)];
            parameters.extend(token.as_deref().map(|token| ("NextToken", token)));
            let Described { mut page }: Described<Group> =
                self.api.query(AUTO_SCALING, "DescribeAutoScalingGroups", &parameters).await?;
            if let Some(group) = page.list.items.pop() {
                return self.check(group);
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                let (name, region) = (&self.name, &self.api.region);
                return Err(Error::misconfigured(format!(
                    "there is no Auto Scaling group {name} in {region}"
                )));
            }
        }
        Err(too_large())
    }

    fn check(&self, group: Group) -> Result<Group, Error> {
        if group.desired_capacity_type.as_deref().is_some_and(|unit| unit != "units")
            || group.mixed_instances_policy.has_weights()
        {
            return Err(Error::misconfigured(
                "the Auto Scaling group's capacity is weighted; it must count instances",
            ));
        }
        if group.availability_zones.items.len() > 1 && !group.is_suspended("AZRebalance") {
            self.rebalancing.call_once(|| {
                let name = &self.name;
                tracing::warn!("suspend AZRebalance on {name}, or it will terminate busy nodes");
            });
        }
        Ok(group)
    }

    /// Those under way come first, and then the newest, so one page is enough.
    async fn launches(&self) -> Result<Vec<Activity>, Error> {
        let parameters = [("AutoScalingGroupName", &*self.name)];
        let Described { page }: Described<Activity> =
            self.api.query(AUTO_SCALING, "DescribeScalingActivities", &parameters).await?;
        let activities = page.list.items.into_iter();
        Ok(activities.filter(|it| it.description.starts_with("Launching")).collect())
    }

    async fn resize(&self, size: u32) -> Result<(), Error> {
        let size = size.to_string();
        let parameters = [
            ("AutoScalingGroupName", &*self.name),
            ("DesiredCapacity", &size),
            ("HonorCooldown", "false"),
        ];
        self.change("SetDesiredCapacity", &parameters).await
    }

    async fn change(&self, action: &str, parameters: &[(&str, &str)]) -> Result<(), Error> {
        self.api.query::<IgnoredAny>(AUTO_SCALING, action, parameters).await.map(drop)
    }
}

impl Provider for Aws {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let group = self.group().await?;
            let (size, instances) = (group.desired_capacity, group.instances());
            let is_short = staying(&instances) < size;
            let launches = if is_short { self.launches().await? } else { Vec::new() };
            let failures = launches.into_iter().filter(Activity::has_failed).map(|it| {
                let words = it.status_message.unwrap_or(it.description);
                (time(it.end_time.unwrap_or(it.start_time)), creation_fault(words))
            });
            let fault = failures.max_by_key(|(time, _)| *time);
            let template = self.template.get(group.source(), self.sketch(&group)).await;
            Ok(Stock { size, instances, fault, template })
        })
    }

    /// The size is absolute, so a repeat changes nothing.
    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let group = self.group().await?;
            if group.desired_capacity >= order.size {
                return Ok(());
            }
            if group.is_suspended("Launch") {
                return Err(Error::misconfigured("the group's Launch process is suspended"));
            }
            self.resize(order.size).await
        })
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            let instances = self.group().await?.instances();
            for id in removable(&instances, ids) {
                let parameters = [("InstanceId", id), ("ShouldDecrementDesiredCapacity", "true")];
                self.change("TerminateInstanceInAutoScalingGroup", &parameters).await?;
            }
            Ok(())
        })
    }

    /// Below what it has, the group would choose its own victims. The launches are read first, so
    /// that one which ends in between is counted.
    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let launches = self.launches().await?;
            let group = self.group().await?;
            let instances = group.instances();
            let coming = launches.iter().filter(|it| it.will_add_to(&instances)).count() as u32;
            let size = size.max(group.min_size).max(staying(&instances) + coming);
            if size < group.desired_capacity { self.resize(size).await } else { Ok(()) }
        })
    }
}
