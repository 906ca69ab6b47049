//! A node, from the group's instance template, its machine type and GKE's `kube-env`.

use serde::Deserialize;

use super::Gce;
use crate::Error;
use crate::template::{MachineType, NVIDIA_GPU, Sketch};
use crate::web::{below, garbled};

#[derive(Deserialize)]
struct InstanceTemplate {
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    machine_type: String,
    #[serde(default)]
    guest_accelerators: Vec<Accelerator>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Accelerator {
    #[serde(alias = "guestAcceleratorType")]
    accelerator_type: String,
    #[serde(alias = "guestAcceleratorCount")]
    accelerator_count: u32,
}

#[derive(Default, Deserialize)]
struct Metadata {
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Size {
    guest_cpus: u32,
    memory_mb: u32,
    architecture: Option<String>,
    #[serde(default)]
    accelerators: Vec<Accelerator>,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct KubeEnv {
    autoscaler_env_vars: Option<String>,
    node_labels: Option<String>,
    node_taints: Option<String>,
}

impl Gce {
    pub(super) async fn sketch(&self, template_url: &str) -> Result<Sketch, Error> {
        // Only its path is used, so that our token goes to no other host.
        let (_, path) = template_url.split_once("projects/").ok_or(garbled(template_url))?;
        let url = below(&self.api.root, ["projects"].into_iter().chain(path.split('/')));
        let InstanceTemplate { properties } = self.api.get(&url).await?;
        let name = properties.machine_type.rsplit('/').next().unwrap_or_default();
        let size: Size = self.api.get(&below(&self.api.zone, ["machineTypes", name])).await?;

        let mut sketch = Sketch::default();
        let zone = &self.group.zone;
        sketch.place(zone.rsplit_once('-').unwrap_or_default().0, std::slice::from_ref(zone));
        sketch.label("topology.gke.io/zone", zone);
        // The A and G series have theirs built in, and a template may or may not repeat that.
        let mut accelerators = properties.guest_accelerators.iter().chain(&size.accelerators);
        let gpus = accelerators.find(|it| it.accelerator_type.contains("nvidia-"));
        let machine = MachineType {
            cores: size.guest_cpus,
            memory_mib: size.memory_mb,
            gpus: gpus.map(|it| (NVIDIA_GPU, it.accelerator_count)),
            is_arm: size.architecture.as_deref() == Some("ARM64"),
        };
        sketch.machine(Some(name), &machine);
        if let Some(item) = properties.metadata.items.iter().find(|item| item.key == "kube-env") {
            self.read_kube_env(&item.value, &mut sketch)?;
        }
        Ok(sketch)
    }

    fn read_kube_env(&self, text: &str, sketch: &mut Sketch) -> Result<(), Error> {
        // It can hold the kubelet's key, so the parser must not quote it.
        let env: KubeEnv = serde_saphyr::from_str(text).map_err(|_| garbled("kube-env"))?;
        let variables = env.autoscaler_env_vars.unwrap_or_default();
        let variable = |name| pairs(&variables, ';').find(|it| it.0 == name).map(|it| it.1);
        for (kind, list) in [
            ("label", variable("node_labels").or(env.node_labels.as_deref())),
            ("taint", variable("node_taints").or(env.node_taints.as_deref())),
            ("resources", variable("extended_resources")),
        ] {
            for (key, value) in pairs(list.unwrap_or_default(), ',') {
                sketch.tag(&self.api.link.access, kind, key, value);
            }
        }
        Ok(())
    }
}

fn pairs(list: &str, separator: char) -> impl Iterator<Item = (&str, &str)> {
    let pairs = list.split(separator).filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.trim(), value.trim_matches([' ', '"', '\''])))
}
