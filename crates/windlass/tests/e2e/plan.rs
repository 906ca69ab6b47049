//! `windlass plan` on a live cluster.

use crate::support::*;

fn plan(cluster: &Cluster, args: &[&str]) -> Result<Value> {
    crate::inspect::inspect(cluster, &[&["plan"], args].concat())
}

#[tokio::test]
async fn a_cluster_and_its_kubectl_dumps_give_one_plan_and_nothing_is_written() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let running = vec![pod("running", 2).on("n0")];
    let objects = [vec![node("n0", 4), node("n1", 4)], running, gang("a", 6, 1), gang("b", 7, 1)];
    plane.create(objects.concat()).await?;
    let dump = |format| -> Result<Vec<u8>> {
        Ok(plane.kubectl().args(["get", "nodes,pods,events", "-o", format]).output()?.stdout)
    };
    let before = dump("json")?;

    let live = plan(&plane, &[])?;
    assert_eq!(live["placements"].as_array().map(Vec::len), Some(6), "{live}");
    assert_eq!(live["pending"].as_array().map(Vec::len), Some(7), "{live}");
    assert_eq!(plan(&plane, &["-n", "other"])?["placements"], json!([]));
    assert_eq!(dump("json")?, before);

    for format in ["json", "yaml"] {
        let path = plane.folder().join("dump");
        std::fs::write(&path, dump(format)?)?;
        assert_eq!(plan(&plane, &[&path.to_string_lossy()])?, live, "{format}");
    }
    Ok(())
}
