use super::*;

#[tokio::test]
async fn a_broken_gang_is_evicted_for_other_work_once_its_disruption_budget_allows() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _kubelets = Kubelets::start(&plane);
    let owner = json!({
        "apiVersion": "example.com/v1", "kind": "Training", "name": "t", "uid": "1", "controller": true,
    });
    let owned =
        json!({"metadata": {"ownerReferences": [owner], "finalizers": ["example.com/keep"]}});
    let [kept, lost] = gang("train", 2, 4).try_into().unwrap();
    let kept = kept.with(owned);
    let [budget, overlapping] = ["train", "overlapping"].map(|name| {
        object("policy/v1", "PodDisruptionBudget", name)
            .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {GANG: "train"}}}))
    });
    let allowing = |disruptions: u32| {
        json!({
            "observedGeneration": 1,
            "disruptionsAllowed": disruptions,
            "currentHealthy": 1 + disruptions,
            "desiredHealthy": 1,
            "expectedPods": 2,
        })
    };
    plane.create([node("n0", 8), kept.clone(), lost.clone(), budget.clone()]).await?;
    plane.patch_status(&budget, allowing(0)).await?;
    let windlass = run_unprivileged(&plane, &["--release-after=1"]).await?;
    let running = |pods: &[_]| pods.iter().all(|pod| PodExt::phase(pod) == "Running");
    plane.wait_pods("train-", "both run", running).await?;

    plane.delete_now(&lost).await?;
    plane.create([namespace("secret"), pod("rival", 8).namespace("secret")]).await?;
    wait_events(&plane, "train-0", "GangBelowMinimum", 1).await?;
    plane.wait_refused("rival", 1).await?;
    let assert_untouched = async || -> Result<()> {
        let protected = plane.get(&kept).await?;
        assert_eq!(condition(&protected, "DisruptionTarget"), &Value::Null);
        assert_eq!(protected["metadata"]["deletionTimestamp"], Value::Null);
        Ok(())
    };
    assert_untouched().await?;

    // Both allow it, so Windlass asks. The server refuses any pod that has two budgets.
    plane.create([overlapping.clone().with(json!({"status": allowing(1)}))]).await?;
    plane.patch_status(&budget, allowing(1)).await?;
    windlass.wait_for_log("more than one PodDisruptionBudget").await?;
    assert_untouched().await?;

    plane.delete(&overlapping).await?;
    plane.wait_bound("rival", 1).await?;
    let evicted = plane.get(&kept).await?;
    assert_eq!(condition(&evicted, "DisruptionTarget")["status"], "True");
    assert_ne!(evicted["metadata"]["deletionTimestamp"], Value::Null);
    let notes = wait_events(&plane, "train-0", "Preempted", 1).await?;
    let told = format!("{evicted} {notes:?}");
    assert!(!told.contains("rival") && !told.contains("secret"), "{told}");
    Ok(())
}
