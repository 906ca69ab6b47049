//! A node, from the group's instance types and Cluster Autoscaler's node-template tags.

use serde::Deserialize;

use super::api::{EC2, List};
use super::{Aws, Group};
use crate::Error;
use crate::template::{AMD_GPU, MachineType, NVIDIA_GPU, Sketch};

const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct LaunchTemplate {
    launch_template_id: String,
    version: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct MixedPolicy {
    launch_template: Choices,
    instances_distribution: Distribution,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Choices {
    launch_template_specification: Option<LaunchTemplate>,
    overrides: List<Override>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Override {
    instance_type: Option<String>,
    weighted_capacity: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Distribution {
    on_demand_percentage_above_base_capacity: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    launch_template_version_set: List<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    launch_template_data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    instance_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Types {
    instance_type_set: List<Type>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    v_cpu_info: Cpus,
    memory_info: Memory,
    processor_info: Processor,
    gpu_info: Option<Gpus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpus {
    default_v_cpus: u32,
}

#[derive(Deserialize)]
struct Memory {
    #[serde(rename = "sizeInMiB")]
    mib: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Processor {
    supported_architectures: List<String>,
}

#[derive(Deserialize)]
struct Gpus {
    gpus: List<Gpu>,
}

#[derive(Deserialize)]
struct Gpu {
    manufacturer: String,
    count: u32,
}

impl MixedPolicy {
    pub fn has_weights(&self) -> bool {
        let mut weights = self.launch_template.overrides.items.iter();
        weights.any(|it| it.weighted_capacity.as_deref().is_some_and(|weight| weight != "1"))
    }
}

impl Group {
    pub(super) fn source(&self) -> String {
        let Self { launch_template, mixed_instances_policy, availability_zones, tags, .. } = self;
        format!("{:?}", (launch_template, mixed_instances_policy, availability_zones, tags))
    }
}

impl Type {
    fn machine(&self) -> MachineType<'static> {
        let gpus = self.gpu_info.iter().flat_map(|it| &it.gpus.items).find_map(|gpu| {
            match &*gpu.manufacturer {
                "NVIDIA" => Some((NVIDIA_GPU, gpu.count)),
                "AMD" => Some((AMD_GPU, gpu.count)),
                _ => None,
            }
        });
        let architectures = &self.processor_info.supported_architectures.items;
        MachineType {
            cores: self.v_cpu_info.default_v_cpus,
            memory_mib: self.memory_info.mib,
            gpus,
            is_arm: architectures.iter().any(|it| it == "arm64"),
        }
    }
}

/// What can be counted on, whichever of the two comes.
fn least<'a>(a: MachineType<'a>, b: MachineType<'a>) -> MachineType<'a> {
    let gpus = a.gpus.zip(b.gpus).filter(|(a, b)| a.0 == b.0).map(|(a, b)| a.min(b));
    MachineType {
        cores: a.cores.min(b.cores),
        memory_mib: a.memory_mib.min(b.memory_mib),
        gpus,
        ..a
    }
}

impl Aws {
    pub(super) async fn sketch(&self, group: &Group) -> Result<Sketch, Error> {
        let mut sketch = Sketch::default();
        sketch.place(&self.api.region, &group.availability_zones.items);
        let names = self.type_names(group).await?;
        if let Some(machine) = self.types(&names).await?.iter().map(Type::machine).reduce(least) {
            sketch.machine(names.first().filter(|_| names.len() == 1).map(|it| &**it), &machine);
        }
        if let Some(tag) = group.tags.items.iter().find(|tag| tag.key == "eks:nodegroup-name") {
            let distribution = &group.mixed_instances_policy.instances_distribution;
            let is_spot = distribution.on_demand_percentage_above_base_capacity == Some(0);
            sketch.label("eks.amazonaws.com/nodegroup", &tag.value);
            sketch.label(
                "eks.amazonaws.com/capacityType",
                if is_spot { "SPOT" } else { "ON_DEMAND" },
            );
        }
        for tag in &group.tags.items {
            if let Some((kind, key)) =
                tag.key.strip_prefix(TAG_PREFIX).and_then(|it| it.split_once('/'))
            {
                sketch.tag(&self.api.link.access, kind, key, &tag.value);
            }
        }
        Ok(sketch)
    }

    /// Empty where the group chooses by attributes, or has a launch configuration.
    async fn type_names(&self, group: &Group) -> Result<Vec<String>, Error> {
        let choices = &group.mixed_instances_policy.launch_template;
        let overrides = &choices.overrides.items;
        let template =
            group.launch_template.as_ref().or(choices.launch_template_specification.as_ref());
        let Some(template) = template.filter(|_| overrides.is_empty()) else {
            return Ok(overrides.iter().filter_map(|it| it.instance_type.clone()).collect());
        };
        let parameters = [
            ("LaunchTemplateId", &*template.launch_template_id),
            ("LaunchTemplateVersion.1", template.version.as_deref().unwrap_or("$Default")),
        ];
        let found: Versions =
            self.api.query(EC2, "DescribeLaunchTemplateVersions", &parameters).await?;
        let versions = found.launch_template_version_set.items.into_iter();
        Ok(versions.filter_map(|it| it.launch_template_data.instance_type).collect())
    }

    /// A group has at most 40, and a page holds 100.
    async fn types(&self, names: &[String]) -> Result<Vec<Type>, Error> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = (1..=names.len()).map(|place| format!("InstanceType.{place}")).collect();
        let parameters: Vec<_> = keys.iter().zip(names).map(|(key, it)| (&**key, &**it)).collect();
        let found: Types = self.api.query(EC2, "DescribeInstanceTypes", &parameters).await?;
        Ok(found.instance_type_set.items)
    }
}
