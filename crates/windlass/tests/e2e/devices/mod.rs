//! Dynamic resource allocation through `windlass run`.

mod real;
mod scripted;

use windlass_testbed::devices::*;

use crate::support::*;

/// The class, and nodes that each publish this many GPUs.
fn fleet(count: usize, each: usize) -> Vec<Object> {
    let slices = (0..count).map(|index| slice(&format!("n{index}"), gpus(each)));
    nodes(count, 0).into_iter().chain(slices).chain([gpu_class()]).collect()
}

/// A pod, and before it a claim of the same name.
fn claiming(pod: Object, devices: Value) -> [Object; 2] {
    let name = pod.name().to_owned();
    [device_claim(&name, devices), pod.claims(&name)]
}

fn each_claiming(pods: Vec<Object>, count: usize) -> impl Iterator<Item = Object> {
    pods.into_iter().flat_map(move |pod| claiming(pod, exactly(some_gpus(count))))
}

async fn stored_claim(cluster: &Cluster, name: &str) -> Result<Value> {
    cluster.get(&device_claim(name, json!({}))).await
}

async fn allocated_claims(cluster: &Cluster) -> Result<Vec<Value>> {
    let list = cluster.get_path("/apis/resource.k8s.io/v1/resourceclaims").await?;
    let claims = list["items"].as_array().into_iter().flatten();
    Ok(claims.filter(|claim| claim["status"]["allocation"].is_object()).cloned().collect())
}

async fn wait_allocated(cluster: &Cluster, count: usize) -> Result<Vec<Value>> {
    until(&format!("{count} claims are allocated"), async || {
        Ok(Some(allocated_claims(cluster).await?).filter(|claims| claims.len() == count))
    })
    .await
}

fn results(claim: &Value) -> &[Value] {
    claim["status"]["allocation"]["devices"]["results"].as_array().map_or(&[], |results| results)
}

async fn wait_message(cluster: &Cluster, pod: &str, words: &str) -> Result<()> {
    until(&format!("{pod} says {words:?}"), async || {
        Ok(cluster.wait_refused(pod, 1).await?[0].contains(words).then_some(()))
    })
    .await
}
