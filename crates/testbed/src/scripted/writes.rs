//! Creating, changing, binding and deleting, with the real server's preconditions.

use k8s_openapi::api::core::v1::Binding;
use serde_json::{Value, json};

use super::Request;
use super::discovery::{Kind, normalise};
use super::store::{Key, Refusal, Store};

impl Store {
    pub fn write(
        &mut self,
        kind: &Kind,
        mut key: Key,
        request: &Request,
    ) -> Result<Value, Refusal> {
        let body = &request.body;
        let subresource = request.resource.split_once('/').map(|(_, subresource)| subresource);
        let mut object = match (request.verb, subresource) {
            ("create", None) => self.new_object(kind, &mut key, body)?,
            _ => self.get(kind, &key)?,
        };
        let mut removed = false;
        match (request.verb, subresource) {
            ("create", None) => {}
            ("create", Some("binding")) => bind(&mut object, body)?,
            ("create", Some("eviction")) => {
                removed = delete(kind, &mut object, &body["deleteOptions"])?
            }
            ("delete", None) => removed = delete(kind, &mut object, body)?,
            ("update" | "patch", None | Some("status")) => {
                change(&mut object, request, subresource.is_some())?
            }
            ("patch", Some("scale")) => change(&mut object, request, false)?,
            _ => return Err(Refusal::new(405, "the scripted server does not support this")),
        }
        validate(&object, kind.normalise)?;
        if !request.is_dry_run() {
            if kind.name == "CustomResourceDefinition" && request.verb == "create" {
                self.catalogue.add_crd(&object);
            }
            object = self.commit(key, object, removed);
        }
        Ok(match subresource {
            Some("binding" | "eviction") => {
                json!({
                    "apiVersion": "v1",
                    "kind": "Status",
                    "metadata": {},
                    "status": "Success",
                    "code": 201,
                })
            }
            _ => object,
        })
    }

    fn new_object(&self, kind: &Kind, key: &mut Key, body: &Value) -> Result<Value, Refusal> {
        let uid = self.next_uid();
        let generated = body["metadata"]["generateName"]
            .as_str()
            .map(|prefix| format!("{prefix}{}", &uid[31..]));
        let name = body["metadata"]["name"].as_str().map(str::to_owned).or(generated);
        key.2 = name.ok_or_else(|| Refusal::new(422, "name or generateName is required"))?;
        if self.get(kind, key).is_ok() {
            let mut refusal =
                Refusal::new(409, format!("{} {:?} already exists", kind.plural, key.2));
            refusal.reason = "AlreadyExists".into();
            return Err(refusal);
        }
        let mut object = body.clone();
        let namespace = Some(&key.1).filter(|namespace| !namespace.is_empty());
        let metadata = json!({
            "name": key.2,
            "namespace": namespace,
            "uid": uid,
            "generation": 1,
            "creationTimestamp": now(),
        });
        json_patch::merge(&mut object["metadata"], &metadata);
        if kind.name == "Pod" {
            object["status"] = json!({"phase": "Pending"});
        }
        Ok(object)
    }
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

fn check_preconditions(object: &Value, expected: &Value) -> Result<(), Refusal> {
    for field in ["uid", "resourceVersion"] {
        let (expected, actual) = (&expected[field], &object["metadata"][field]);
        if expected.as_str().is_some_and(|text| !text.is_empty()) && expected != actual {
            return Err(Refusal::new(
                409,
                format!("precondition failed: {field} is {actual}, not {expected}"),
            ));
        }
    }
    Ok(())
}

fn bind(pod: &mut Value, binding: &Value) -> Result<(), Refusal> {
    validate(binding, normalise::<Binding>)?;
    check_preconditions(pod, &binding["metadata"])?;
    let name = &pod["metadata"]["name"];
    if let Some(node) = pod["spec"].get("nodeName") {
        return Err(Refusal::new(409, format!("pod {name} is already assigned to node {node}")));
    }
    if pod["metadata"].get("deletionTimestamp").is_some() {
        return Err(Refusal::new(
            409,
            format!("pod {name} is being deleted, cannot be assigned to a host"),
        ));
    }
    if pod["spec"]["schedulingGates"].get(0).is_some() {
        return Err(Refusal::new(409, format!("pod {name} has non-empty .spec.schedulingGates")));
    }
    let mut patch = json!({
        "spec": {"nodeName": binding["target"]["name"]},
        "status": {
            "nominatedNodeName": null,
            "conditions": [{
                "type": "PodScheduled",
                "status": "True",
                "reason": null,
                "message": null,
            }],
        },
    });
    if let Some(annotations) = binding["metadata"].get("annotations") {
        patch["metadata"] = json!({"annotations": annotations});
    }
    merge_strategically(pod, &patch);
    Ok(())
}

/// Returns whether the object goes at once. A running pod stays, terminating, for its kubelet to
/// remove.
fn delete(kind: &Kind, object: &mut Value, options: &Value) -> Result<bool, Refusal> {
    check_preconditions(object, &options["preconditions"])?;
    let graceful = kind.name == "Pod"
        && object["spec"].get("nodeName").is_some()
        && !matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        && options["gracePeriodSeconds"] != 0;
    if graceful {
        json_patch::merge(&mut object["metadata"], &json!({"deletionTimestamp": now()}));
    }
    Ok(!graceful)
}

/// A write to the status subresource cannot change `spec`, and one to the object cannot change
/// `status`.
fn change(object: &mut Value, request: &Request, to_status: bool) -> Result<(), Refusal> {
    check_preconditions(object, &request.body["metadata"])?;
    let old = object.clone();
    match (request.verb, request.content_type.as_str()) {
        ("update", _) => object.clone_from(&request.body),
        (_, "application/merge-patch+json") => json_patch::merge(object, &request.body),
        (_, "application/strategic-merge-patch+json") => merge_strategically(object, &request.body),
        (_, other) => {
            return Err(Refusal::new(415, format!("the scripted server does not support {other}")));
        }
    }
    let fixed = if to_status { "spec" } else { "status" };
    json_patch::merge(object, &json!({fixed: null}));
    let metadata = json!({
        "uid": old["metadata"]["uid"],
        "creationTimestamp": old["metadata"]["creationTimestamp"],
    });
    json_patch::merge(object, &json!({fixed: old[fixed], "metadata": metadata}));
    if object["spec"] != old["spec"] {
        object["metadata"]["generation"] =
            (old["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
    }
    Ok(())
}

/// Of all the lists with a merge key, only `status.conditions` is merged by it.
fn merge_strategically(object: &mut Value, patch: &Value) {
    let mut conditions = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    json_patch::merge(object, patch);
    let Some(changes) = patch["status"]["conditions"].as_array() else { return };
    for change in changes {
        let index = conditions
            .iter()
            .position(|condition| condition["type"] == change["type"])
            .unwrap_or_else(|| {
                conditions.push(json!({}));
                conditions.len() - 1
            });
        json_patch::merge(&mut conditions[index], change);
    }
    object["status"]["conditions"] = conditions.into();
}

/// Refuses a field that the type lacks, as `fieldValidation=Strict` does.
fn validate(
    object: &Value,
    normalise: fn(&Value) -> serde_json::Result<Value>,
) -> Result<(), Refusal> {
    let known = normalise(object).map_err(|error| Refusal::new(400, error))?;
    unknown_field(object, &known)
        .map_or(Ok(()), |path| Err(Refusal::new(400, format!("unknown field {path}"))))
}

fn unknown_field(given: &Value, known: &Value) -> Option<String> {
    match given {
        Value::Null => None,
        _ if known.is_null() => Some(String::new()),
        Value::Object(fields) => fields.iter().find_map(|(name, value)| {
            Some(format!(".{name}{}", unknown_field(value, &known[name])?))
        }),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| unknown_field(item, &known[index]))
        }
        _ => None,
    }
}
