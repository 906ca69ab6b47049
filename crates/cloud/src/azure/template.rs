//! A node, from the set's machine size and Cluster Autoscaler's node-template tags.

use serde::Deserialize;

use super::{Azure, Set};
use crate::Error;
use crate::template::{AMD_GPU, MachineType, NVIDIA_GPU, Sketch};
use crate::web::below;

const TAG_PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";
const SKU_API_VERSION: &str = "2021-07-01";
const AKS_PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Offer {
    resource_type: String,
    name: String,
    capabilities: Vec<Capability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capability {
    name: String,
    value: String,
}

impl Offer {
    fn capability(&self, name: &str) -> Option<&str> {
        self.capabilities.iter().find(|it| it.name == name).map(|it| &*it.value)
    }

    fn machine(&self) -> Option<MachineType<'static>> {
        let number = |name| self.capability(name)?.parse::<f64>().ok();
        // The catalogue does not say whose they are.
        let vendor = if self.name.contains("MI300") { AMD_GPU } else { NVIDIA_GPU };
        Some(MachineType {
            cores: number("vCPUsAvailable").or(number("vCPUs"))? as u32,
            memory_mib: (number("MemoryGB")? * 1024.0) as u32,
            gpus: number("GPUs").map(|count| (vendor, count as u32)),
            is_arm: self.capability("CpuArchitectureType") == Some("Arm64"),
        })
    }
}

impl Azure {
    pub(super) async fn sketch(&self, set: &Set) -> Result<Sketch, Error> {
        let mut url = below(&self.api.subscription, ["providers", "Microsoft.Compute", "skus"]);
        url.query_pairs_mut()
            .append_pair("api-version", SKU_API_VERSION)
            .append_pair("$filter", &format!("location eq '{}'", set.location));
        let offers: Vec<Offer> = self.api.list(url).await?;
        let offer = offers.iter().find(|offer| {
            offer.resource_type == "virtualMachines"
                && offer.name.eq_ignore_ascii_case(&set.sku.name)
        });

        let mut sketch = Sketch::default();
        let zones: Vec<_> = set.zones.iter().map(|it| format!("{}-{it}", set.location)).collect();
        sketch.place(&set.location, &zones);
        if let Some(machine) = offer.and_then(Offer::machine) {
            sketch.machine(Some(&set.sku.name), &machine);
        }
        if let Some(pool) = set.tags.get("aks-managed-poolName") {
            sketch.label("agentpool", pool);
            sketch.label("kubernetes.azure.com/agentpool", pool);
            if set.is_spot() {
                sketch.label(AKS_PRIORITY, "spot");
                sketch.taint(AKS_PRIORITY, "spot", "NoSchedule");
            }
        }
        for (name, value) in &set.tags {
            if let Some((kind, key)) =
                name.strip_prefix(TAG_PREFIX).and_then(|it| it.split_once('_'))
            {
                // A tag's name cannot hold a slash.
                let key = key.replace('_', "/").replace("~2", "_");
                sketch.tag(&self.api.link.access, kind, &key, value);
            }
        }
        Ok(sketch)
    }
}
