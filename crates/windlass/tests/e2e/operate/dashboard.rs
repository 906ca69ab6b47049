use std::collections::BTreeSet;
use std::fs;

use promql_parser::parser::{Expr, VectorSelector, parse};
use promql_parser::util::{ExprVisitor, walk_expr};

use super::*;

#[derive(Default)]
struct Selectors(Vec<VectorSelector>);

impl ExprVisitor for Selectors {
    type Error = !;

    fn pre_visit(&mut self, expression: &Expr) -> Result<bool, !> {
        match expression {
            Expr::VectorSelector(selector) => self.0.push(selector.clone()),
            Expr::MatrixSelector(range) => self.0.push(range.vs.clone()),
            _ => {}
        }
        Ok(true)
    }
}

impl Selectors {
    /// Those of every `expr` below `value`.
    fn gather(&mut self, value: &Value) {
        if let Some(query) = value["expr"].as_str() {
            let Ok(_) = walk_expr(self, &parse(&query.replace("$__rate_interval", "5m")).unwrap());
        }
        value.as_array().into_iter().flatten().for_each(|item| self.gather(item));
        value.as_object().into_iter().flatten().for_each(|(_, field)| self.gather(field));
    }
}

/// A series is written as a selector for itself. Prometheus adds the job.
fn selects(selector: &VectorSelector, series: &VectorSelector) -> bool {
    let mut matchers = selector.matchers.matchers.iter().filter(|it| it.name != "job");
    selector.name == series.name
        && matchers.all(|matcher| {
            let mut labels = series.matchers.matchers.iter();
            labels.any(|label| label.name == matcher.name && matcher.is_match(&label.value))
        })
}

#[tokio::test]
async fn every_series_in_the_dashboard_and_the_alerts_is_served_and_documented() -> Result<()> {
    let server = Scripted::start().await?;
    let ours = "windlass.dev/v1alpha1";
    server.create(windlass_api::crd::definitions().into_iter().map(Object::from)).await?;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "llm"});
    server
        .create([
            node("n0", 8),
            pod("running", 8),
            pod("waiting", 8),
            queue("default", 8, Some(16)),
            cluster_object(ours, "NodeGroup", "h100").spec(json!({"maxNodes": 2})),
            cluster_object(ours, "NodePolicy", "cap").spec(json!({"maxHourlySpend": "100"})),
            object(ours, "WorkloadScaler", "llm")
                .spec(json!({"scaleTargetRef": target, "maxReplicas": 4})),
        ])
        .await?;
    let windlass = Windlass::run(BINARY, &server, &SERVING)?;
    let last = [
        "windlass_scaler_failing{scaler=\"default/llm\"} 1",
        "Unschedulable",
        "cannot_grow{",
        "queue_used{",
    ];
    let text = windlass.site(METRICS).await?.wait_for("/metrics", &last).await?;
    let mut served = Selectors::default();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        served.gather(&json!({"expr": line.rsplit_once(' ').unwrap().0}));
    }

    let read = |path: &str| fs::read_to_string(format!("{ROOT}/{path}"));
    let mut used = Selectors::default();
    used.gather(&serde_json::from_str(&read("deploy/helm/windlass/files/dashboard.json")?)?);
    used.gather(&serde_saphyr::from_str(&read("deploy/helm/windlass/files/alerts.yaml")?)?);
    assert!(used.0.len() > 30);
    for selector in &used.0 {
        assert!(
            served.0.iter().any(|series| selects(selector, series)),
            "{selector} is not in:\n{text}"
        );
    }
    let manual = read("docs/monitoring.md")?;
    let documented =
        manual.split('`').filter(|word| word.starts_with("windlass_")).map(String::from);
    assert_eq!(
        documented.collect::<BTreeSet<_>>(),
        served.0.into_iter().filter_map(|it| it.name).collect()
    );

    let page = windlass.site("the page").await?;
    page.wait_for("/", &["Deployment/llm", "spec.provider is missing", "Fair share", "100.00"])
        .await
        .map(drop)
}
