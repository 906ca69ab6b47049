//! YuniKorn's task groups. It reserves room with placeholders and lets the real pods in as they
//! come, as Spark's executors must, so here every task group is a role with a template.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Affinity, Toleration, TopologySpreadConstraint};
use windlass_core::object::{Layout, Membership, Name, RolePolicy};

use super::{Format, later, self_declared, total};
use crate::kinds::without_position;
use crate::translate::terms::Terms;
use crate::translate::{Problems, check_size};
use crate::wire::{self, Amounts, Meta, Strings};

const APPLICATION: &str = "yunikorn.apache.org/app-id";
const QUEUE: &str = "yunikorn.apache.org/queue";
const TASK_GROUP: &str = "yunikorn.apache.org/task-group-name";
const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";

pub(super) const FORMAT: Format = Format {
    annotations: &[APPLICATION, QUEUE, TASK_GROUP, TASK_GROUPS],
    claim,
    terms: |object, _| {
        // Others use a label of so plain a name too.
        let plain = || object.label("queue").filter(|_| application(object).is_some());
        let queue = object.label(QUEUE).or(object.annotation(QUEUE)).or_else(plain);
        Terms { queue: queue.map(|path| path.to_ascii_lowercase().into()), ..Terms::default() }
    },
};

wire! {
    pub struct TaskGroup {
        pub name: Name,
        pub min_member: u32,
        pub min_resource: Amounts,
        pub labels: Strings,
        pub node_selector: Strings,
        pub tolerations: Vec<Toleration>,
        pub affinity: Option<Box<Affinity>>,
        pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    }
}

fn application(object: &Meta) -> Option<&Name> {
    let labelled = |key| object.label(key);
    (labelled(APPLICATION).or(object.annotation(APPLICATION)))
        .or_else(|| labelled("applicationId").or(labelled("spark-app-selector")))
}

fn claim(pod: &Meta, problems: &mut Problems) -> Option<Membership> {
    let (role, declared) = (pod.annotation(TASK_GROUP), pod.annotation(TASK_GROUPS));
    role.or(declared)?;
    let name = application(pod).or(pod.controller().map(|owner| &owner.name)).unwrap_or(&pod.name);
    let mut member = Membership { role: role.cloned(), ..self_declared("YuniKorn", name, None) };
    let Some(declared) = declared else { return Some(member) };
    match serde_json::from_str::<Vec<TaskGroup>>(declared) {
        Ok(groups) => {
            let roles: Vec<_> = groups.into_iter().map(|group| group.into_role(pod)).collect();
            check_size(&roles, problems);
            member.min_count = Some(total(&roles).max(1));
            let layout = Layout { only_to_start: true, ..Terms::of(pod, problems).layout(roles) };
            member.layout = problems.0.is_none().then(|| Arc::new(layout));
        }
        Err(error) => problems.invalid(format!("{TASK_GROUPS}: {:.200}", without_position(&error))),
    }
    Some(member)
}

impl TaskGroup {
    fn into_role(self, pod: &Meta) -> RolePolicy {
        let resources = wire::Requirements { requests: self.min_resource, ..Default::default() };
        let template = wire::PodTemplate {
            metadata: Meta { labels: self.labels, ..Meta::default() },
            spec: wire::PodSpec {
                containers: vec![wire::Container { resources, ..Default::default() }],
                node_selector: self.node_selector,
                tolerations: self.tolerations,
                affinity: self.affinity,
                topology_spread_constraints: self.topology_spread_constraints,
                ..Default::default()
            },
        };
        let (name, min_count) = (self.name, self.min_member);
        RolePolicy { name, min_count, later: later(pod, &template), ..RolePolicy::default() }
    }
}
