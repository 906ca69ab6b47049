//! A VerticalPodAutoscaler stays what it is, and names our recommender.

use serde_json::{Value, json};

use super::native::portable_metadata;
use super::{Found, Imported, Input, Source};
use crate::manifest::Error;
use crate::sizing::{API_VERSION, GROUP, KIND, PLURAL, RECOMMENDER, VerticalPodAutoscaler};

pub static VPA: Source =
    Source { group: GROUP, versions: &["v1", "v1beta2"], name: KIND, plural: PLURAL };

const ADVICE: &str = "VPA: keep its CRDs; its checkpoints carry over. While its updater and \
    admission controller run, Windlass only recommends. Once they are gone, Initial and Recreate \
    need --webhook-address.";

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let found = input.all::<Value>(&VPA)?;
    out.advice.extend((!found.is_empty()).then_some(ADVICE));
    for Found { document, origin, mut object, .. } in found {
        let vpa = document.decode::<VerticalPodAutoscaler>()?.translate();
        let Some(spec) = object["spec"].as_object_mut() else {
            return Err(document.error(format!("the {KIND} has no spec")));
        };
        spec.insert("recommenders".into(), json!([{"name": RECOMMENDER}]));
        match &vpa.policy {
            Err(problem) => out.lose(&origin, format!("it needs mending: {problem}")),
            Ok(policy) if policy.mode == windlass_core::sizing::Mode::Recreate => out
                .proposals
                .push(format!("{origin}: updateMode InPlaceOrRecreate would size it more closely")),
            Ok(_) => {}
        }
        if vpa.has_startup_boost {
            out.lose(&origin, "startupBoost is not applied");
        }
        let mut metadata = portable_metadata(&mut object["metadata"]);
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            metadata["namespace"] = namespace.into();
        }
        let spec = object["spec"].take();
        out.objects.push(
            json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}),
        );
    }
    Ok(())
}
