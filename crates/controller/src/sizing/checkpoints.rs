//! What a sizer has learned, kept in the cluster for a successor.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use windlass_api::sizing::{Checkpoint, Vpa, checkpoint_name};
use windlass_core::object::{Key, Name};
use windlass_core::sizing::{Learned, Sizer};

use super::CHECKPOINTS;
use super::round::{list, now};
use crate::context::Context;
use crate::server::{Failure, Server, Verb};

/// By VerticalPodAutoscaler, then by container.
pub(super) async fn load(
    server: &Server,
    namespace: &str,
) -> Result<HashMap<Name, BTreeMap<Name, Learned>>, Failure> {
    let mut all: HashMap<_, BTreeMap<_, _>> = HashMap::new();
    for checkpoint in list::<Checkpoint>(server, CHECKPOINTS, namespace).await? {
        let learned = checkpoint.learned(now()).map(|it| (checkpoint.spec.container_name, it));
        all.entry(checkpoint.spec.vpa_object_name).or_default().extend(learned);
    }
    Ok(all)
}

/// Returns whether all were written.
pub(super) async fn save(context: &Context, vpa: &Vpa, sizer: &Sizer) -> bool {
    for (container, learned) in sizer.learned.iter().filter(|it| *it.1 != Learned::default()) {
        let Some(name) = checkpoint_name(vpa, container) else { continue };
        let manifest = Checkpoint::manifest(vpa, container, learned, now());
        if let Err(failure) =
            put(context, Key::new(vpa.key.namespace.clone(), name), manifest).await
        {
            context.server.trouble.failed("write a checkpoint", &failure);
            return false;
        }
    }
    true
}

/// Whole, because a merge would keep the buckets that have emptied.
async fn put(context: &Context, key: Key, mut manifest: Value) -> Result<(), Failure> {
    let path = CHECKPOINTS.path(&key);
    manifest["metadata"]["name"] = (*key.name).into();
    let (verb, path) = match context.server.find::<Value>(&path).await? {
        Some(old) => {
            manifest["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
            (Verb::Update, path)
        }
        None => (Verb::Create, CHECKPOINTS.collection_path(&key.namespace)),
    };
    context.executor.send(verb, &path, &manifest).await
}
