//! Copies EC2's notices from an SQS queue onto the Nodes that they are about.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::sleep;
use tracing::{info, warn};
use windlass_api::wire;
use windlass_cloud::{Interruption, Message, Queue};
use windlass_core::Reference;
use windlass_core::object::Key;

use crate::context::Context;
use crate::list::every_page;
use crate::node_agent::annotation;
use crate::resource::NODES;
use crate::server::{Failure, Verb};

const AFTER_A_FAILURE: Duration = Duration::from_secs(5);

/// By instance id.
type Nodes = HashMap<String, Reference>;

/// Returns only if there is no queue. A dry run leaves the messages to whoever acts on them.
pub(crate) async fn serve(context: Context) {
    let queue = match Queue::new(&super::clouds::access()) {
        Ok(Some(queue)) if !context.server.is_read_only => queue,
        Ok(_) => return,
        Err(error) => return warn!("cannot read the interruption queue: {error}"),
    };
    let mut nodes = Nodes::new();
    loop {
        let messages = match queue.receive().await {
            Ok(messages) => messages,
            Err(error) => {
                context.server.trouble.warn("cannot read the interruption queue".into(), error);
                sleep(AFTER_A_FAILURE).await;
                continue;
            }
        };
        // Notices come in bursts, so one list serves many.
        let mut interruptions = messages.iter().filter_map(Message::interruption);
        if interruptions.any(|it| !nodes.contains_key(&it.instance)) {
            match list_nodes(&context).await {
                Ok(listed) => nodes = listed,
                Err(failure) => {
                    context.server.trouble.failed("list Nodes", &failure);
                    continue;
                }
            }
        }
        join_all(messages.iter().map(|message| handle(&context, &queue, &nodes, message))).await;
    }
}

async fn list_nodes(context: &Context) -> Result<Nodes, Failure> {
    let entry = |wire::Node { metadata, spec, .. }| {
        let instance = spec.provider_id.strip_prefix("aws://")?.rsplit('/').next()?.to_owned();
        Some((instance, Reference { key: Key::global(metadata.name), uid: metadata.uid }))
    };
    let decode = move |item: &RawValue| entry(serde_json::from_str(item.get()).ok()?);
    Ok(every_page(&context.server, NODES, "", decode).await?.into_iter().collect())
}

/// The message stays in the queue until its Node has the notice, or there is no such Node.
async fn handle(context: &Context, queue: &Queue, nodes: &Nodes, message: &Message) {
    if let Some(Interruption { instance, notice }) = message.interruption()
        && let Some(node) = nodes.get(&instance)
    {
        let (key, value) = annotation(notice);
        // Nodes are named after their addresses, which are reused.
        let patch = json!({"metadata": {"uid": node.uid, "annotations": {key: value}}});
        match context.executor.send(Verb::MergePatch, &NODES.path(&node.key), &patch).await {
            Ok(()) => info!("EC2 gives notice about {}: {key}={value}", node.key),
            Err(failure) if matches!(failure.code(), Some(404 | 409 | 422)) => {}
            Err(failure) => return context.server.trouble.failed("annotate a Node", &failure),
        }
    }
    if let Err(error) = queue.acknowledge(message).await {
        context.server.trouble.warn("cannot delete from the interruption queue".into(), error);
    }
}
