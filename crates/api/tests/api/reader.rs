use proptest::prelude::*;

use crate::support::*;

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: a
  labels:
    app: web
spec:
  containers:
  - name: main
    resources:
      requests:
        cpu: 0.5
        memory: 1Gi
";

fn pod_json() -> Value {
    serde_saphyr::from_str(POD).unwrap()
}

fn failure(text: &str) -> manifest::Error {
    manifest::read_text("in.yaml", text, &Options::default()).err().expect("it was accepted")
}

#[track_caller]
fn assert_fails(text: &str, line: u64, words: &str) {
    let error = failure(text);
    assert!(error.line == Some(line) && error.cause.contains(words), "{error}");
}

#[test]
fn every_packaging_gives_the_same_objects() {
    let json = pod_json();
    let untyped = json!({"metadata": json["metadata"], "spec": json["spec"]});
    let list = json!({"apiVersion": "v1", "items": [json], "kind": "List"});
    let typed_list = json!({"apiVersion": "v1", "items": [untyped], "kind": "PodList"});
    let forms = [
        POD.replace('\n', "\r\n"),
        format!("\u{feff}{POD}"),
        format!("---\n# Source: chart/a.yaml\n---\n\n---\n{POD}...\n---\n{{}}\n---\n"),
        format!("{POD}---\n{POD}"),
        format!("{POD}  tolerations:\n  affinity: null\n"),
        format!("{json:#}"),
        format!("# comment\n{json}"),
        format!("{json}{json}\n{json:#}"),
        format!("{json}\n---\n{POD}"),
        format!("[{json}]"),
        format!("{list:#}"),
        format!("{typed_list:#}"),
        format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{untyped}]}}"#),
        serde_saphyr::to_string(&list).unwrap(),
        serde_saphyr::to_string(&typed_list).unwrap(),
        format!("{POD}unused: [{0}, -{0}]\n", u128::from(u64::MAX) + 1),
        POD.replace("    app: web", "    <<: &common {app: web}\n  annotations: *common"),
    ];
    assert_eq!(pods(objects(POD))[0].shape.requests.get(CPU), 500);
    for form in forms {
        assert_eq!(objects(&form), objects(POD), "{form}");
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let cases = [
        ("1Gi", "1GB", 13, "\"1GB\" is not a quantity"),
        ("0.5", "-1", 12, "negative"),
        ("app: web", "app: 2", 6, "put it in quotes"),
        ("    app: web", "\tapp: web", 6, "tab"),
        ("    app: web", "    app: web\n    app: db", 7, "duplicate"),
        ("      requests:", "    - requests:", 10, "expected a mapping"),
        ("name: a", "name: {{ .Release.Name }}", 4, "helm template"),
        ("  name: a\n", "", 1, "no metadata.name"),
        ("kind: Pod\n", "", 1, "apiVersion and kind"),
        ("kind: Pod", "kind: pod.", 1, "use v1 Pod"),
        ("apiVersion", "```yaml\napiVersion", 1, "code fence"),
        ("  containers:", "  container:", 1, "no spec.containers"),
        ("app: web", "app: \u{201c}web\u{201d}", 6, "curly quote"),
    ];
    for (right, wrong, line, words) in cases {
        let text = POD.replace(right, wrong);
        assert_fails(&text, line, words);
        assert_fails(&format!("# one\n---\n{text}").replace('\n', "\r\n"), line + 2, words);
    }
    let changed = POD.replace("0.5", "2");
    assert_fails(
        &format!("{POD}---\n{changed}"),
        15,
        "default/a differs from the one at in.yaml:1",
    );
}

#[test]
fn errors_deep_in_a_json_list_name_their_line() {
    let item = |index| {
        let mut pod = pod_json();
        pod["metadata"]["name"] = json!(format!("p{index}"));
        pod["metadata"]["annotations"] = json!({"padding": "x".repeat(10_000)});
        pod
    };
    let items: Value = (0..300).map(item).collect();
    let text = format!("{:#}", json!({"apiVersion": "v1", "items": items, "kind": "List"}));
    assert_eq!(pods(objects(&text)).len(), 300);
    let (before, after) = text.rsplit_once("\"1Gi\"").unwrap();
    let line = before.lines().count() as u64;
    assert_fails(&format!("{before}\"lots\"{after}"), line, "not a quantity");
    assert_fails(&format!("{before}1Gi{after}"), line, "expected");
    assert_fails(&format!("{before}\u{a0}1{after}"), line, "non-breaking space");
    assert_fails(
        &format!("{before}1, \"cpu\": 1}}{}", after.replacen('}', "", 1)),
        line,
        "duplicate",
    );
    assert_fails(before, line, "ends in the middle");
    assert_fails("{\"kind\": \"List\",\n}", 2, "trailing comma");
}

#[test]
fn a_non_breaking_space_is_named_wherever_it_stands_for_a_space() {
    let one_at_a_time =
        POD.match_indices(' ').map(|(at, _)| format!("{}\u{a0}{}", &POD[..at], &POD[at + 1..]));
    let trailing =
        POD.match_indices('\n').map(|(at, _)| format!("{}\u{a0}{}", &POD[..at], &POD[at..]));
    let wholesale = [
        POD.replace(' ', "\u{a0}"),
        POD.replace("  ", "\u{a0} "),
        POD.replace("  ", "\u{a0}\u{a0}"),
    ];
    for text in one_at_a_time.chain(trailing).chain(wholesale) {
        let error = failure(&text);
        let line = text.lines().nth(error.line.unwrap() as usize - 1).unwrap();
        assert!(
            error.cause.contains("non-breaking space") && line.contains('\u{a0}'),
            "{error}\n{text}"
        );
    }
}

#[test]
fn prose_and_unused_kinds_may_hold_any_character() {
    let text = format!(
        "# a\u{a0}b\n{POD}    env: [{{name: A, value: a\u{a0}b}}]\n---\n\
         {{apiVersion: v1, kind: ConfigMap, data: {{a: b\u{a0}c}}}}\n---\n\
         {{apiVersion: example.com/v1, kind: Node}}"
    );
    assert_eq!(objects(&text), objects(POD));
    let skipped = [("ConfigMap".to_owned(), 1), ("Node.example.com".to_owned(), 1)];
    assert_eq!(read(&text).skipped, skipped.into());
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut laughs = format!("{POD}l0: &l0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..12 {
        laughs += &format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9));
    }
    assert!(failure(&laughs).cause.contains("alias"), "{}", failure(&laughs));
    let flat = format!("{POD}a: &a [{}]\nb: [{}]", "x,".repeat(100), "*a,".repeat(10_000));
    assert!(failure(&flat).cause.contains("aliases repeat"), "{}", failure(&flat));
    let deep = format!("{POD}deep: {}{}", "[".repeat(100), "]".repeat(100));
    assert_fails(&deep, 14, "deep");
    let huge = "x".repeat(20 << 20);
    assert_fails(&format!("{POD}huge: {huge}"), 14, "16 MiB");
    assert_fails(&format!("{{\"huge\": \"{huge}\"}}"), 1, "16 MiB");
    let long_block = format!("{POD}huge: |\n{}", format!("  {}\n", &huge[..1 << 20]).repeat(20));
    assert_fails(&long_block, 30, "16 MiB");
}

#[test]
fn aliases_are_limited_across_documents() {
    let copies = format!(
        "{POD}text: &text {}\ncopies: [{}]\n---\n",
        "x".repeat(100_000),
        "*text,".repeat(150)
    );
    assert!(failure(&copies.repeat(6)).cause.contains("aliases expand"));
}

#[test]
fn json_that_is_nested_without_end_overflows_no_stack() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let mut pod = pod_json();
    pod["unknown"] = json!("DEEP");
    assert_eq!(pods(objects(&pod.to_string().replace("\"DEEP\"", &deep))).len(), 1);
    assert_eq!(failure(&deep).line, Some(1));
}

#[test]
fn a_misspelt_field_of_our_own_kinds_gets_the_nearest_name() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    #[expect(dead_code)]
    struct Sample {
        api_version: String,
        kind: String,
        duration: u32,
    }
    let own = read("\napiVersion: windlass.dev/v1alpha1\nkind: Sample\n\ndurtion: 3\n").own;
    let error = own[0].decode::<Sample>().unwrap_err().to_string();
    assert!(
        error.starts_with("in.yaml:5: unknown field `durtion`; did you mean `duration`?"),
        "{error}"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_input_is_read_or_refused_with_a_line(
        as_json in any::<bool>(),
        at in any::<prop::sample::Index>(),
        removed in 0..8usize,
        inserted in "[-:,\\[\\]{}\"'&*!|>#\n\t a1\u{a0}]{0,3}",
    ) {
        let mut text = if as_json { format!("{:#}", pod_json()) } else { POD.to_owned() };
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + removed), &inserted);
        if let Err(error) = manifest::read_text("in.yaml", &text, &Options::default()) {
            let lines = 1..=text.lines().count() as u64 + 1;
            prop_assert!(error.line.is_some_and(|line| lines.contains(&line)), "{error}\n{text}");
        }
    }
}
