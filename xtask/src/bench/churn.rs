//! The memory of `windlass run` while a million pods come and go, on the scripted server.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use windlass_testbed::Scripted;
use windlass_testbed::objects::*;

use super::{Args, operations, print_heading, usage};

const NODES: usize = 200;
/// Pods that exist at once.
const WAVE: usize = 1000;
const JOB: usize = 4;
const ROWS: usize = 10;

pub async fn run(args: &Args) -> Result<()> {
    let (server, waves) = (Scripted::start().await?, args.pods.unwrap_or(1_000_000) / WAVE);
    let zoned = |index| node(&format!("n{index}"), 8).label(ZONE, index % 4);
    server.create_unordered((0..NODES).map(zoned)).await?;
    let windlass = operations::start(&server, &["--leader-elect=false", "--metrics-address=0"])?;
    print_heading("churn", &["Pods created and deleted", "Resident MiB"]);
    for wave in 0..waves {
        let pods: Vec<_> = (wave * WAVE..(wave + 1) * WAVE).map(unlike_any_before).collect();
        server.create_unordered(pods.clone()).await?;
        server.wait_requests(WAVE, |request| request.is("create", "pods/binding")).await?;
        let deletions = stream::iter(&pods).map(Ok);
        deletions.try_for_each_concurrent(16, |pod| server.delete_now(pod)).await?;
        server.forget_past();
        if (wave + 1).is_multiple_of(waves.div_ceil(ROWS)) {
            println!("| {} | {} |", (wave + 1) * WAVE, usage::resident_mib(windlass.id())?);
        }
    }
    Ok(())
}

/// Each job has a size, labels, an owner and rules of its own, so all that is interned must go again.
fn unlike_any_before(index: usize) -> Object {
    let (job, name) = (index / JOB, format!("job-{}", index / JOB));
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name,
        "controller": true});
    let pod = pod(&format!("pod-{index}"), 1)
        .request("memory", (1 << 30) + job)
        .label("app", &name)
        .label("index", index)
        .with(json!({"metadata": {"ownerReferences": [owner]}}));
    match job % 4 {
        0 => pod.in_gang(&name, JOB),
        1 => pod.requires("podAntiAffinity", json!([app_term(&name, HOSTNAME)])),
        2 => pod.spread(app_spread(&name, ZONE)),
        _ => pod.spec(json!({"tolerations": [{"key": name, "operator": "Exists"}]})),
    }
}
