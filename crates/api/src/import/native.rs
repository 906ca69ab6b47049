//! From `scheduling.k8s.io/v1alpha2`, which Kubernetes 1.37 neither serves nor converts.

use serde_json::{Value, json};

use super::{Found, Imported, Input, Source};
use crate::manifest::{Document, Error};
use crate::wire::{DisruptionMode, Header, NativeWorkload, PodGroup};

const GROUP: &str = "scheduling.k8s.io";
pub(super) static WORKLOAD: Source =
    Source { group: GROUP, versions: &["v1alpha2"], name: "Workload", plural: "workloads" };
pub(super) static POD_GROUP: Source =
    Source { group: GROUP, versions: &["v1alpha2"], name: "PodGroup", plural: "podgroups" };

const ADVICE: &str = "Kubernetes 1.37: delete the v1alpha2 objects before the upgrade, and apply \
    these after it. Keep kube-controller-manager's GenericWorkload gate on.";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let before = out.objects.len();
    for source in [&WORKLOAD, &POD_GROUP] {
        for Found { document, metadata, origin, mut object } in input.all::<Value>(source)? {
            // Only to refuse a malformed one with its line. The conversion keeps every field.
            document.decode::<NativeWorkload>().and(document.decode::<PodGroup>())?;
            let mut spec = object["spec"].take();
            convert_spec(&mut spec, document)?;
            if let Some(Value::Array(templates)) = spec.get_mut("podGroupTemplates") {
                templates.iter_mut().try_for_each(|template| convert_spec(template, document))?;
            }
            if metadata.controller().is_some_and(|owner| owner.is("batch/v1", "Job")) {
                out.lose(
                    &origin,
                    "a Job made it; in 1.37 a Job is a gang only if spec.scheduling says so",
                );
            }
            let mut kept = portable_metadata(&mut object["metadata"]);
            if document.decode::<Header>()?.metadata.namespace == metadata.namespace {
                kept["namespace"] = json!(metadata.namespace);
            }
            let api_version = source.api_version("v1beta1");
            out.objects.push(json!({"apiVersion": api_version, "kind": source.name, "metadata": kept, "spec": spec}));
        }
    }
    out.advice.extend((out.objects.len() > before).then_some(ADVICE));
    Ok(())
}

/// Of a PodGroup, a Workload or one of its templates.
fn convert_spec(spec: &mut Value, document: &Document) -> Result<(), Error> {
    let spec = spec.as_object_mut().ok_or_else(|| document.error("expected a mapping as spec"))?;
    // Admission works it out again, and refuses a number that differs.
    spec.remove("priority");
    if let Some(mode) = spec.remove("disruptionMode").filter(|mode| !mode.is_null()) {
        let mode: DisruptionMode = serde_json::from_value(mode)
            .map_err(|_| document.error("disruptionMode is either Pod or PodGroup"))?;
        spec.insert(
            "disruptionMode".into(),
            json!({if mode.is_all() { "all" } else { "single" }: {}}),
        );
    }
    let reference = spec.remove("podGroupTemplateRef").unwrap_or_default();
    if let Some(workload) = reference.get("workload").filter(|it| it.is_object()) {
        let (name, template) = (&workload["workloadName"], &workload["podGroupTemplateName"]);
        spec.insert("workloadRef".into(), json!({"workloadName": name, "templateName": template}));
    }
    Ok(())
}

pub(super) fn portable_metadata(metadata: &mut Value) -> Value {
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
    }
    // A Workload gets a new UID, and the garbage collector deletes what points at the old one.
    if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
        owners.retain(|owner| owner["apiVersion"] != WORKLOAD.api_version("v1alpha2"));
    }
    let fields = ["name", "labels", "annotations", "ownerReferences"].into_iter();
    let kept = fields.filter_map(|field| Some((field, metadata.get(field)?.clone())));
    kept.filter(|(_, value)| !value.is_null() && *value != json!({}) && *value != json!([]))
        .collect()
}
