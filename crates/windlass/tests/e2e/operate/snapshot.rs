use windlass_testbed::devices::*;

use super::*;

const SECRET: &str = "hunter2";

#[tokio::test]
async fn a_snapshot_plans_as_the_cluster_does_and_holds_no_secret() -> Result<()> {
    let (plane, reader) = with_reader().await?;
    let talkative = |pod: Object| {
        let private = json!({"image": SECRET, "command": [SECRET], "args": [SECRET], "env": [{"name": "A", "value": SECRET}]});
        let volume = json!({"name": "s", "secret": {"secretName": SECRET}});
        pod.container(private).push("volumes", volume).annotation("example.com/note", SECRET)
    };
    let config =
        json!({"config": [{"opaque": {"driver": GPU_DRIVER, "parameters": {"key": SECRET}}}]});
    // Each of these would turn into something else if it were not quoted.
    let odd = ["true", "no", "010", "1e3", "null", "0x1F", "1_000", "2024-01-01"];
    let labelled =
        odd.iter().fold(node("n0", 8), |node, value| node.label(&format!("k{value}"), value));
    let selector: Value = odd.iter().map(|value| (format!("k{value}"), *value)).collect();
    let past = json!({"usage": [{"resource": GPU, "used": "0", "waiting": "0", "fairShare": "0", "past": "3"}]});
    let team = queue("default", 8, Some(12));
    plane
        .create([labelled, node("n1", 8), gpu_class(), slice("n1", gpus(2)), team.clone()])
        .await?;
    plane.patch_status(&team, past).await?;
    let status = plane.get(&team).await?["status"].take();
    plane.create(gang("train", 2, 4).into_iter().chain(gang("large", 2, 8)).map(talkative)).await?;
    plane
        .create([
            object("v1", "Secret", "s").with(json!({"stringData": {"key": SECRET}})),
            device_claim("gpu", merged(exactly(some_gpus(1)), config)),
            talkative(pod("running", 2).on("n1")),
            pod("claimant", 0).claims("gpu"),
            pod("choosy", 0).spec(json!({"nodeSelector": selector})),
            job("held", 2, talkative(pod("held", 1))).spec(json!({"suspend": true})),
        ])
        .await?;

    let plan = |paths: &[&str]| -> Result<Value> {
        Ok(serde_json::from_str(&windlass(&reader, &[&["plan", "-ojson"], paths].concat())?)?)
    };
    let live = plan(&[])?;
    assert_eq!(live["placements"].as_array().map(Vec::len), Some(4), "{live}");
    for format in ["yaml", "json"] {
        let text = windlass(&reader, &["snapshot", "-o", format])?;
        assert!(!text.contains(SECRET) && !text.contains("managedFields"), "{text}");
        let path = plane.folder().join(format!("snapshot.{format}"));
        std::fs::write(&path, &text)?;
        let path = path.to_str().unwrap();
        assert_eq!(plan(&[path])?, live);
        assert!(windlass(&reader, &["simulate", "-ojson", path])?.contains("default/train-1"));
        if let Ok(list) = serde_json::from_str::<Value>(&text) {
            let queue = list["items"].as_array().unwrap().iter().find(|it| it["kind"] == "Queue");
            assert_eq!(queue.unwrap()["status"], status);
            assert!(status.to_string().contains('3'), "{status}");
        }
    }
    Ok(())
}
