//! How Queues, budgets and the keys about sharing are read. The decisions are tested in core.

use crate::outcome::*;
use crate::support::*;

const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn high() -> Object {
    priority_class("high", 50)
}

#[test]
fn every_way_to_name_a_queue_charges_it() {
    let labelled = |key: &'static str| some("w", 3, move |pod| pod.label(key, "q"));
    let apps = |kind: &str| {
        object("apps/v1", kind, "w").spec(json!({"replicas": 3, "template": pod("", 1).template()}))
    };
    let volcano =
        object("scheduling.volcano.sh/v1beta1", "PodGroup", "g").spec(json!({"queue": "q"}));
    let kai = object("scheduling.run.ai/v2alpha2", "PodGroup", "g").spec(json!({"queue": "q"}));
    let ways = [
        labelled(QUEUE),
        labelled(KUEUE_QUEUE),
        labelled("kai.scheduler/queue"),
        some("w", 3, |pod| pod.label("applicationId", "app").label("queue", "Q")),
        some("w", 3, |pod| pod.annotation("scheduling.volcano.sh/queue-name", "q")),
        [vec![volcano], some("w", 3, |pod| pod.annotation("scheduling.k8s.io/group-name", "g"))]
            .concat(),
        [vec![kai], some("w", 3, |pod| pod.annotation("pod-group-name", "g"))].concat(),
        vec![job("w", 3, pod("", 1)).label(KUEUE_QUEUE, "q")],
        vec![apps("Deployment").in_queue("q")],
        vec![apps("StatefulSet").label(KUEUE_QUEUE, "q")],
    ];
    let queues = [queue("q", 1, Some(2)), queue("default", 0, None)];
    for way in &ways {
        assert_eq!(plan(&[&nodes(1, 8), &queues, way]).count("w"), 2, "{}", manifests(&[way]));
    }
}

#[test]
fn an_alias_holds_only_in_its_namespace() {
    let queues = [queue("q", 1, Some(1)).spec(json!({"aliases": ["a/main"]}))];
    let of = |namespace: &str| {
        some(namespace, 2, |pod| pod.namespace(namespace).label(KUEUE_QUEUE, "main"))
    };
    let outcome = plan(&[&nodes(1, 8), &queues, &of("a"), &of("b")]);
    assert_eq!((outcome.count("a"), outcome.count("b")), (1, 0));
    outcome.assert_waits("b-0", "main");
}

#[test]
fn a_tenant_gains_nothing_by_writing_the_marks_of_admission() {
    let all: [&[_]; 3] = [
        &nodes(1, 8),
        &[queue("q", 1, Some(1)), queue("rich", 8, None)],
        &some("w", 3, |pod| {
            pod.in_queue("q")
                .label("kueue.x-k8s.io/podset", "main")
                .annotation("windlass.dev/charged-to", "rich")
        }),
    ];
    assert_eq!(plan(&all).count("w"), 1);
    assert_eq!(plan_with(&["--trust-kueue"], &all).count("w"), 3);
}

#[test]
fn a_misspelt_field_of_a_queue_is_refused_with_its_line_and_the_nearest_name() {
    let text = "apiVersion: windlass.dev/v1alpha1\nkind: Queue\nmetadata: {name: q}\nspec:\n  \
                resources:\n    cpu:\n      qouta: 1\n";
    let run = windlass(&["plan", "-"], text);
    assert_eq!(run.code, Some(2));
    assert!(
        run.stderr.contains(":7: unknown field `qouta`; did you mean `quota`?"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_queue_that_contradicts_itself_starts_nothing_and_stops_nothing_else() {
    let objects = [
        queue("bad", 4, Some(2)),
        queue("good", 1, None),
        pod("a", 1).in_queue("bad"),
        pod("b", 1).in_queue("good"),
    ];
    let outcome = plan(&[&nodes(1, 8), &objects]);
    outcome.assert_waits("a", "a quota of 4, above its limit of 2");
    assert_eq!(outcome.count("b"), 1);
}

#[test]
fn a_budget_without_a_status_is_worked_out_from_its_pods() {
    let running =
        [pod("guarded", 1).label("app", "db").on("n0"), pod("plain", 1).in_class("some").on("n1")];
    let others = [high(), priority_class("some", 10), pod("urgent", 1).in_class("high")];
    for (spec, victim) in [
        (json!({"minAvailable": 1}), "plain"),
        (json!({"minAvailable": "1%"}), "plain"),
        (json!({"maxUnavailable": 0}), "plain"),
        (json!({"maxUnavailable": "1%"}), "guarded"),
        (json!({"minAvailable": 0}), "guarded"),
    ] {
        let budget = object("policy/v1", "PodDisruptionBudget", "db")
            .spec(json!({"selector": {"matchLabels": {"app": "db"}}}))
            .spec(spec.clone());
        let outcome = plan(&[&nodes(2, 1), &running, &others, &[budget]]);
        assert_eq!(outcome.evicted.keys().collect::<Vec<_>>(), [victim], "{spec}");
    }
}

#[test]
fn preemption_heeds_the_priority_class_and_each_way_to_be_shielded() {
    let evicts = |victim: Object, class: Object| {
        plan(&[
            &nodes(1, 1),
            &[queue("default", 1, None), victim.on("n0"), class, pod("urgent", 1).in_class("high")],
        ])
        .evicted
        .len()
    };
    let victim = || pod("victim", 1);
    assert_eq!(evicts(victim(), high()), 1);
    assert_eq!(evicts(victim(), high().with(json!({"preemptionPolicy": "Never"}))), 0);
    assert_eq!(evicts(victim().annotation("windlass.dev/preemptible", false), high()), 0);
    assert_eq!(evicts(victim().annotation("volcano.sh/preemptable", false), high()), 0);
    assert_eq!(
        evicts(victim().label("kai.scheduler/preemptibility", "non-preemptible"), high()),
        0
    );
    let of_kai = |priority: i32| {
        victim().label("kai.scheduler/queue", "default").spec(json!({"priority": priority}))
    };
    assert_eq!(evicts(of_kai(99), priority_class("high", 500)), 1);
    assert_eq!(evicts(of_kai(100), priority_class("high", 500)), 0);
}

#[test]
fn a_gang_in_disruption_mode_all_goes_whole() {
    let native =
        |mode: Value| vec![native_group("g", Some(1)).spec(json!({"disruptionMode": mode}))];
    let in_group = some("w", 2, |pod| pod.in_native_group("g").on("n0"));
    let annotated = |mode: &str| {
        some("w", 2, |pod| {
            pod.in_gang("g", 1).annotation("windlass.dev/disruption-mode", mode).on("n0")
        })
    };
    for (gang, victims) in [
        ([native(json!({"all": {}})), in_group.clone()].concat(), 2),
        ([native(json!("PodGroup")), in_group.clone()].concat(), 2),
        ([native(json!({"single": {}})), in_group].concat(), 1),
        (annotated("all"), 2),
        (annotated("single"), 1),
    ] {
        let outcome = plan(&[&nodes(1, 2), &gang, &[high(), pod("urgent", 1).in_class("high")]]);
        assert_eq!(outcome.evicted.len(), victims, "{}", manifests(&[&gang]));
    }
}

#[test]
fn a_jobs_deadline_lets_its_pods_backfill() {
    let lasting = |name: &str, seconds: u32| {
        job(name, 1, pod("", 1)).spec(json!({"activeDeadlineSeconds": seconds}))
    };
    let running = pod("running", 2).annotation("windlass.dev/max-duration", "1h").on("n0");
    let outcome = plan(&[
        &[node("n0", 4), running],
        &gang("large", 2, 2),
        &[lasting("long", 9000), lasting("short", 60)],
    ]);
    assert_eq!(outcome.placed.keys().collect::<Vec<_>>(), ["short-0"]);
}
