//! The page of safety rules, and the rules that only the whole command shows.

use std::fs;
use std::path::Path;

use crate::outcome::*;
use crate::support::*;

#[test]
fn every_test_that_the_safety_page_names_exists() {
    let docs = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"));
    let page = fs::read_to_string(docs.join("safety.md")).unwrap();
    for row in page.lines().filter(|it| it.starts_with("| ") && !it.starts_with("| Rule |")) {
        let links: Vec<_> = row.rsplit('|').nth(1).unwrap().split("[`").skip(1).collect();
        assert!(!links.is_empty(), "no test holds {row}");
        for link in links {
            let (test, rest) = link.split_once("`](").unwrap();
            let file = rest.split(')').next().unwrap();
            let source = fs::read_to_string(docs.join(file)).unwrap_or_default();
            let source: String = source.split_whitespace().collect();
            let declares = |prefix| source.contains(&format!("test]{prefix}fn{test}("));
            assert!(declares("") || declares("async"), "{file} has no test {test}");
        }
    }
}

#[test]
fn a_hard_constraint_that_cannot_be_evaluated_is_named_and_its_pod_waits() {
    let mut spread = app_spread("web", HOSTNAME);
    spread["nodeTaintsPolicy"] = json!("Sometimes");
    let outcome = plan(&[&[
        node("n0", 8),
        pod("spread", 1).spread(spread),
        pod("tolerant", 1).push("tolerations", json!({"key": "sla", "operator": "Like"})),
        pod("plain", 1),
    ]]);
    outcome.assert_waits("spread", r#"Cannot evaluate: node inclusion policy "Sometimes""#);
    outcome.assert_waits("tolerant", r#"Cannot evaluate: toleration operator "Like""#);
    assert_eq!(outcome.count(""), 1);
}

#[test]
fn not_even_the_administrator_can_let_scalers_reach_machines() {
    let run = windlass(&["run", "--scale-targets=machinedeployments.cluster.x-k8s.io"], "");
    assert!(run.stderr.contains("machines are for NodeGroups to scale"), "{}", run.stderr);
}
