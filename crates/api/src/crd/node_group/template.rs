//! What a group's next node will look like.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use windlass_core::object::{self as model, CPU, DeviceSlice, Name, NodeTemplate, PODS};

use crate::translate::terms::label_key;
use crate::translate::{Problems, resources};
use crate::wire::{self, Amounts, KUBELET_MAX_PODS};
use crate::{Quantity, devices};

/// A status has two templates, and nothing is bought unless it fits in etcd's 1.5 MiB.
const MOST_SLICE_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Template {
    /// Nothing is bought for a gang whose topology label is missing here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taints: Option<Vec<Taint>>,
    /// As in a Node's status. The default of pods is 110.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocatable: Option<BTreeMap<String, Quantity>>,
    /// The specs of the ResourceSlices that it will publish. They need no pool and no nodeName.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("items" = {"type": "object", "x-kubernetes-preserve-unknown-fields": true}))]
    pub resource_slices: Option<Vec<Value>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Template {
    pub fn new(template: &NodeTemplate) -> Self {
        let slices = Vec::from_iter(template.slices.iter().map(devices::slice_spec));
        let bytes: usize = slices.iter().map(|spec| spec.to_string().len()).sum();
        let labels = template.labels.iter().map(|(k, v)| (k.to_string(), v.to_string()));
        let taints = template.taints.iter().map(|taint| Taint {
            key: taint.key.to_string(),
            value: (!taint.value.is_empty()).then(|| taint.value.to_string()),
            effect: match taint.effect {
                model::Effect::NoSchedule => Effect::NoSchedule,
                model::Effect::PreferNoSchedule => Effect::PreferNoSchedule,
                model::Effect::NoExecute => Effect::NoExecute,
            },
        });
        let allocatable = template.allocatable.iter().map(|(name, amount)| {
            let scale = if &**name == CPU { 1 } else { 1000 };
            (name.to_string(), Quantity::from_milli(u128::from(amount.unsigned_abs()) * scale))
        });
        Self {
            labels: Some(labels.collect()),
            taints: Some(taints.collect()),
            allocatable: Some(allocatable.collect()),
            resource_slices: (1..=MOST_SLICE_BYTES).contains(&bytes).then_some(slices),
        }
    }

    /// Checks it and fills in defaults. The error starts with the field's name.
    pub fn translate(&self) -> Result<NodeTemplate, String> {
        let labels = self.labels.iter().flatten().map(|(key, _)| ("labels", key));
        let taints = self.taints.iter().flatten().map(|taint| ("taints", &taint.key));
        let mut problems = Problems::default();
        for (field, key) in labels.chain(taints) {
            label_key(&format!("{field}: a key"), &key.as_str().into(), &mut problems);
        }
        if let Some(model::Problem::Invalid(cause)) = problems.0 {
            return Err(cause.to_string());
        }
        let mut whole = self.clone();
        if let Some(amounts) = whole.allocatable.as_mut().filter(|it| !it.is_empty()) {
            amounts.entry(PODS.into()).or_insert(Quantity::from_units(KUBELET_MAX_PODS));
        }
        Ok(whole.with_slices(self.slices()?))
    }

    pub(super) fn as_written(&self) -> NodeTemplate {
        self.with_slices(self.slices().unwrap_or_default())
    }

    fn with_slices(&self, slices: Vec<DeviceSlice>) -> NodeTemplate {
        let taints = self.taints.iter().flatten().map(|taint| model::Taint {
            key: taint.key.as_str().into(),
            value: taint.value.as_deref().unwrap_or_default().into(),
            effect: match taint.effect {
                Effect::NoSchedule => model::Effect::NoSchedule,
                Effect::PreferNoSchedule => model::Effect::PreferNoSchedule,
                Effect::NoExecute => model::Effect::NoExecute,
            },
        });
        let mut amounts = Amounts::default();
        self.allocatable.iter().flatten().for_each(|(name, amount)| amounts.insert(name, *amount));
        NodeTemplate {
            labels: self.labels.iter().flatten().map(|(k, v)| (k.as_str(), v.as_str())).collect(),
            taints: taints.collect(),
            allocatable: resources(&amounts),
            slices,
        }
    }

    fn slices(&self) -> Result<Vec<DeviceSlice>, String> {
        let specs = self.resource_slices.iter().flatten().enumerate();
        let mut slices: Vec<_> = specs
            .map(|(index, spec)| {
                slice(index, spec).map_err(|cause| format!("resourceSlices[{index}]: {cause}"))
            })
            .collect::<Result<_, _>>()?;
        let mut counts = BTreeMap::<(Name, Name), i64>::new();
        let pool = |slice: &DeviceSlice| (slice.pool.driver.clone(), slice.pool.name.clone());
        slices.iter().for_each(|slice| *counts.entry(pool(slice)).or_default() += 1);
        slices.iter_mut().for_each(|slice| slice.slice_count = counts[&pool(slice)]);
        Ok(slices)
    }
}

/// As if a node called `template` had published it.
fn slice(index: usize, spec: &Value) -> Result<DeviceSlice, String> {
    const NODE: &str = "template";
    let spec = <wire::SliceSpec as Deserialize>::deserialize(spec).map_err(|it| it.to_string())?;
    if spec.driver.is_empty() {
        return Err("it has no driver; give the ResourceSlice's spec alone".into());
    }
    let name = if spec.pool.name.is_empty() { NODE.into() } else { spec.pool.name.clone() };
    let spec = wire::SliceSpec {
        pool: wire::ResourcePool { name, ..Default::default() },
        node_name: NODE.into(),
        node_selector: None,
        all_nodes: false,
        per_device_node_selection: false,
        ..spec
    };
    let metadata = wire::Meta { name: format!("{NODE}-{index}").into(), ..Default::default() };
    let slice = devices::slice(&wire::ResourceSlice { metadata, spec });
    slice.problem.as_ref().map_or(Ok(()), |problem| Err(problem.to_string()))?;
    Ok(slice)
}
