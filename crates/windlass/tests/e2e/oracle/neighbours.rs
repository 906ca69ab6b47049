use super::Filter;
use super::case::{Case, Dice};
use crate::support::*;

pub const AFFINITY_FILTERS: &[Filter] = &[
    ("pod affinity", |case| of_subject(case, "podAffinity", Reach::Own)),
    ("pod affinity across namespaces", |case| of_subject(case, "podAffinity", Reach::Across)),
];
pub const ANTI_AFFINITY_FILTERS: &[Filter] = &[
    ("pod anti-affinity", |case| of_subject(case, "podAntiAffinity", Reach::Own)),
    ("pod anti-affinity across namespaces", |case| {
        of_subject(case, "podAntiAffinity", Reach::Across)
    }),
    ("others' anti-affinity", |case| of_residents(case, Reach::Own)),
    ("others' anti-affinity across namespaces", |case| of_residents(case, Reach::Across)),
];
pub const SPREAD_FILTERS: &[Filter] = &[
    ("spread", |case| spread(case, full, |_| json!({}))),
    ("spread with minDomains", |case| {
        spread(case, |node| node, |dice| json!({"minDomains": dice.roll(2..=4)}))
    }),
    ("spread with matchLabelKeys", |case| {
        spread(case, full, |_| json!({"matchLabelKeys": ["version", "absent"]}))
    }),
    ("spread with nodeAffinityPolicy", |case| {
        let policies = [None, Some("Honor"), Some("Ignore"), Some("Ignore"), Some("Ignore")];
        spread(
            case,
            |node| node.label("case", "none"),
            |dice| json!({"nodeAffinityPolicy": dice.pick(&policies)}),
        );
    }),
    ("spread with nodeTaintsPolicy", |case| {
        let taint =
            |node: Object| node.push("taints", json!({"key": "closed", "effect": "NoSchedule"}));
        spread(
            case,
            taint,
            |dice| json!({"nodeTaintsPolicy": dice.pick(&[None, Some("Honor"), Some("Ignore")])}),
        );
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Own,
    Across,
}

/// The label keys and namespaces that a case's terms range over.
struct Vocabulary {
    app: String,
    rack: String,
    team: String,
    namespaces: [String; 2],
    reach: Reach,
}

impl Vocabulary {
    fn set_up(case: &mut Case, prefix: &str, reach: Reach) -> Self {
        let [app, rack, team, other] =
            ["app", "rack", "team", "ns"].map(|word| case.own(&format!("{prefix}-{word}")));
        case.label_nodes(&rack);
        case.add(namespace(&other).label(&team, "x"));
        let vocabulary = Self { app, rack, team, namespaces: [case.name.clone(), other], reach };
        case.subject(|dice, pod| vocabulary.label(dice, pod));
        vocabulary
    }

    fn label(&self, dice: &mut Dice, pod: Object) -> Object {
        pod.label(&self.app, dice.pick(&["web", "web", "web", "db"]))
            .label("version", dice.pick(&[1, 1, 2]))
    }

    fn resident(&self, dice: &mut Dice, pod: Object) -> Object {
        let elsewhere = dice.one_in(if self.reach == Reach::Across { 2 } else { 6 });
        self.label(dice, pod).namespace(&self.namespaces[usize::from(elsewhere)])
    }

    fn selector(&self, dice: &mut Dice) -> Value {
        let exists = json!({"key": self.app, "operator": "Exists"});
        match dice.roll(0..=9) {
            0 => Value::Null,
            1 | 2 => json!({"matchExpressions": [exists]}),
            3 => {
                json!({
                    "matchExpressions": [exists, {
                        "key": self.app,
                        "operator": "NotIn",
                        "values": ["db"],
                    }],
                })
            }
            4 => {
                json!({
                    "matchExpressions": [{
                        "key": self.app,
                        "operator": "In",
                        "values": ["db", "cache"],
                    }],
                })
            }
            _ => json!({"matchLabels": {&self.app: "web"}}),
        }
    }

    /// For the waiting pod's own terms, kube-scheduler 1.34 takes a negative namespace selector to
    /// match every namespace, so only other pods' terms may `negate`.
    fn terms(&self, dice: &mut Dice, negate: bool) -> Value {
        json!(dice.several(1..=2, |dice| {
            let key = dice.pick(&[HOSTNAME, &self.rack, &self.rack]);
            let mut term = json!({"labelSelector": self.selector(dice), "topologyKey": key});
            if !term["labelSelector"].is_null() && dice.one_in(5) {
                term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
            }
            if self.reach == Reach::Across {
                let outside_team =
                    json!({"matchExpressions": [{"key": self.team, "operator": "DoesNotExist"}]});
                let selectors = [
                    Value::Null,
                    json!({}),
                    json!({"matchLabels": {&self.team: "x"}}),
                    outside_team,
                ];
                term["namespaceSelector"] = dice.pick(&selectors[..if negate { 4 } else { 3 }]);
                term["namespaces"] = json!(dice.several(0..=1, |dice| dice.pick(&self.namespaces)));
            }
            term
        }))
    }
}

fn of_subject(case: &mut Case, affinity: &str, reach: Reach) {
    let vocabulary = Vocabulary::set_up(case, &affinity.to_lowercase(), reach);
    let residents = if affinity == "podAffinity" { 0..=2 } else { 1..=2 };
    case.residents(residents, |dice, pod| vocabulary.resident(dice, pod));
    case.subject(|dice, pod| pod.requires(affinity, vocabulary.terms(dice, false)));
}

fn of_residents(case: &mut Case, reach: Reach) {
    let vocabulary = Vocabulary::set_up(case, "others", reach);
    case.residents(1..=2, |dice, pod| {
        vocabulary.resident(dice, pod).requires("podAntiAffinity", vocabulary.terms(dice, true))
    });
}

fn full(node: Object) -> Object {
    node.allocatable("pods", 0)
}

/// The emptiest domain always takes a pod, so spread can only block if that domain is closed in
/// some other way.
fn spread(case: &mut Case, close: fn(Object) -> Object, options: impl Fn(&mut Dice) -> Value) {
    let open = case.node_names();
    case.add_node();
    let vocabulary = Vocabulary::set_up(case, "spread", Reach::Own);
    let closed = close(case.nodes.pop().expect("it was just added"));
    for node in &open {
        for _ in 0..case.dice.roll(1..=3) {
            case.resident(node, |dice, pod| vocabulary.resident(dice, pod));
        }
    }
    if case.dice.one_in(3) {
        case.resident(closed.name(), |dice, pod| vocabulary.resident(dice, pod));
    }
    case.nodes.push(closed);

    let rack = vocabulary.rack.as_str();
    for key in case.dice.pick(&[vec![rack], vec![rack], vec![HOSTNAME], vec![rack, HOSTNAME]]) {
        case.subject(|dice, pod| {
            let selector =
                Some(vocabulary.selector(dice)).filter(|it| !it.is_null()).unwrap_or(json!({}));
            let mut constraint = options(dice);
            // The API server allows minDomains on hard constraints only.
            let soft = constraint.get("minDomains").is_none() && dice.one_in(10);
            constraint["whenUnsatisfiable"] =
                if soft { "ScheduleAnyway" } else { "DoNotSchedule" }.into();
            constraint["labelSelector"] = selector;
            constraint["topologyKey"] = key.into();
            constraint["maxSkew"] = dice.pick(&[1, 1, 1, 2]).into();
            pod.spread(constraint)
        });
    }
}
