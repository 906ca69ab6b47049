//! Files that are made from the code or the chart. `cargo xtask generate` rewrites them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const NOTICE: &str = "Written by `cargo xtask generate`";

#[track_caller]
fn assert_current(path: &str, text: &str) {
    let file = Path::new(ROOT).join(path);
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&file, text).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == text,
        "{path} is stale: run `cargo xtask generate`"
    );
}

#[test]
fn the_chart_has_the_current_crds_and_version() {
    let crds = windlass(&["crds"], "").stdout;
    assert_current("deploy/helm/windlass/crds/windlass.yaml", &format!("# {NOTICE}.\n{crds}"));
    let chart = fs::read_to_string(format!("{ROOT}/deploy/helm/windlass/Chart.yaml")).unwrap();
    for field in ["version", "appVersion"] {
        assert!(chart.contains(&format!("\n{field}: {}\n", env!("CARGO_PKG_VERSION"))));
    }
}

#[test]
fn the_plain_roles_are_the_charts() {
    for file in ["rbac.yaml", "rbac-admit.yaml"] {
        let output = Command::new(windlass_testbed::install::program("helm").unwrap())
            .args(["template", "windlass", "deploy/helm/windlass", "--namespace=kube-system"])
            .args(["--set=admit={kueue,volcano}", "--show-only", &format!("templates/{file}")])
            .current_dir(ROOT)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut text =
            format!("# {NOTICE} from helm/windlass/rules, for installing without Helm.\n");
        let rendered = String::from_utf8(output.stdout).unwrap();
        let lines =
            rendered.lines().filter(|line| !line.is_empty() && !line.starts_with("# Source:"));
        lines.skip(1).for_each(|line| writeln!(text, "{line}").unwrap());
        assert_current(&format!("deploy/{file}"), &text);
    }
}

#[test]
fn the_reference_of_commands_is_current() {
    let help = |args: &[&str]| {
        let program = env!("CARGO_BIN_EXE_windlass");
        String::from_utf8(
            Command::new(program).args(args).arg("-h").env_clear().output().unwrap().stdout,
        )
        .unwrap()
    };
    let top = help(&[]);
    let mut text = format!("# Commands\n\n<!-- {NOTICE}. -->\n\n```text\n{top}```\n");
    let listed = top.lines().skip_while(|line| *line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help") {
        let help = help(&[name]);
        let own = help.trim_end().split("\n\n").filter(|part| !part.starts_with("Global options:"));
        writeln!(text, "\n## `{name}`\n\n```text\n{}\n```", own.collect::<Vec<_>>().join("\n\n"))
            .unwrap();
    }
    assert_current("docs/reference/commands.md", &text);
}

#[test]
fn the_reference_of_resources_is_current() {
    let mut text = format!(
        "# Custom resources\n\n<!-- {NOTICE}. -->\n\nAll are `windlass.dev/v1alpha1`, and `kubectl get windlass` \
         lists them. `[]` stands for each item of a list, and `*` for each key of a map.\n"
    );
    for definition in windlass(&["crds", "-ojson"], "").json()["items"].as_array().unwrap() {
        let (spec, word) =
            (&definition["spec"], |value: &Value| value.as_str().unwrap().to_owned());
        assert_eq!(spec["names"]["categories"], json!(["windlass"]));
        let scope = if spec["scope"] == "Cluster" { "Cluster-scoped" } else { "Namespaced" };
        writeln!(text, "\n## {}\n\n{scope}.\n", word(&spec["names"]["kind"])).unwrap();
        text += "| Field | Type | Meaning |\n|---|---|---|\n";
        fields("", &spec["versions"][0]["schema"]["openAPIV3Schema"], &mut text);
    }
    assert_current("docs/reference/resources.md", &text);
}

/// A row for everything below `schema`.
fn fields(path: &str, schema: &Value, text: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let mut kind = type_of(field);
        if schema["required"].as_array().is_some_and(|required| required.contains(&json!(name))) {
            kind += ", required";
        }
        let meaning = field["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ")
            .replace('|', "\\|");
        writeln!(text, "| `{}` | {kind} | {meaning} |", &path[1..]).unwrap();
        fields(&path, field, text);
    }
    for (step, part) in [("[]", "items"), (".*", "additionalProperties")] {
        schema.get(part).into_iter().for_each(|part| fields(&format!("{path}{step}"), part, text));
    }
}

fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices = choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`"));
        return choices.collect::<Vec<_>>().join(" or ");
    }
    match (schema.get("items"), schema.get("additionalProperties")) {
        (Some(item), _) => format!("list of {}", type_of(item)),
        (_, Some(value)) => format!("map of {}", type_of(value)),
        _ => schema["type"].as_str().unwrap_or("number or string").into(),
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = windlass(&["completions", shell], "").stdout;
        assert!(script.contains("snapshot") && script.contains("scheduler-name"), "{shell}");
    }
}
