//! Every manifest in the manual and the examples, against the real API server and our own reader.

use std::fs;

use windlass_api::manifest;
use windlass_sim::scenario::Scenario;

use super::*;

fn files(folder: &Path, extension: &str, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files(&path, extension, found)?,
            path => {
                found.extend(path.extension().is_some_and(|it| it == extension).then_some(path))
            }
        }
    }
    Ok(())
}

fn pages() -> Result<Vec<(PathBuf, String)>> {
    let mut pages = vec![Path::new(ROOT).join("README.md")];
    files(&Path::new(ROOT).join("docs"), "md", &mut pages)?;
    pages.into_iter().map(|path| Ok((path.clone(), fs::read_to_string(path)?))).collect()
}

/// What a block without a kind may be a part of.
fn wholes() -> [Object; 6] {
    let ours = "windlass.dev/v1alpha1";
    let template =
        pod("p", 0).label("app", "a").spec(json!({"restartPolicy": "Always"})).template();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
    [
        object(ours, "WorkloadScaler", "a")
            .spec(json!({"scaleTargetRef": target, "maxReplicas": 1000})),
        cluster_object(ours, "NodeGroup", "a").spec(json!({"maxNodes": 1000})),
        cluster_object(ours, "Queue", "a"),
        pod("p", 0),
        job("a", 1, pod("p", 0)),
        object("apps/v1", "Deployment", "a")
            .spec(json!({"selector": {"matchLabels": {"app": "a"}}, "template": template})),
    ]
}

fn read(objects: &[Object]) -> Result<()> {
    let text: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    manifest::read_text("manifests", &text, &Default::default())?;
    Ok(())
}

fn is_scenario(spec: &Value) -> Result<()> {
    let whole = cluster_object("windlass.dev/v1alpha1", "Scenario", "a").with(spec.clone());
    Ok(serde_json::from_value::<Scenario>((*whole).clone()).map(drop)?)
}

/// Parts of objects and of the chart's values must be valid in one of the places where they could go.
fn check_part(plane: &ControlPlane, part: &Value) -> Result<()> {
    let placings = [part.clone(), json!({"spec": part})];
    if placings.iter().any(|placed| is_scenario(placed).is_ok() && placed["spec"].is_object()) {
        return Ok(());
    }
    let values = plane.folder().join("values.yaml");
    fs::write(&values, part.to_string())?;
    let mut helm = Command::new(install::program("helm")?);
    let mut refusals = match stdout(
        helm.current_dir(ROOT).args(["template", "deploy/helm/windlass", "-f"]).arg(values),
    ) {
        Ok(_) => return Ok(()),
        Err(refusal) => vec![refusal],
    };
    let placed = &placings[usize::from(part["spec"].is_null() && part["metadata"].is_null())];
    for whole in wholes().map(|whole| [whole.with(placed.clone())]) {
        match read(&whole).and_then(|()| validate(plane, &whole)) {
            Ok(()) => return Ok(()),
            Err(refusal) => refusals.push(refusal),
        }
    }
    anyhow::bail!("{part} fits nowhere: {refusals:#?}")
}

#[tokio::test]
async fn every_manifest_in_the_manual_and_the_examples_is_valid() -> Result<()> {
    let plane = ControlPlane::start_with(Options { dra_gates: true, ..Default::default() }).await?;
    install_crds(&plane).await?;
    let mut texts = Vec::new();
    for (path, page) in pages()? {
        let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        texts.extend(blocks.map(|block| (path.clone(), block.to_owned())));
    }
    let mut examples = Vec::new();
    files(&Path::new(ROOT).join("examples/worked"), "yaml", &mut examples)?;
    for path in examples {
        texts.push((path.clone(), fs::read_to_string(path)?));
    }
    let served = stdout(plane.kubectl().arg("api-versions"))?;
    let mut for_the_server = Vec::new();
    for (path, text) in texts {
        let mut check = || {
            let documents = serde_saphyr::from_multiple::<Value>(&text)?;
            if documents[0]["apiVersion"].is_null() {
                return documents.iter().try_for_each(|part| check_part(&plane, part));
            }
            manifest::read_text("manifests", &text, &Default::default())?;
            for mut document in documents {
                if document["kind"] == "Scenario" {
                    is_scenario(&document)?;
                } else if served.lines().any(|version| document["apiVersion"] == version) {
                    // Its namespace may not exist.
                    document["metadata"].as_object_mut().map(|it| it.remove("namespace"));
                    for_the_server.push(document.into());
                }
            }
            anyhow::Ok(())
        };
        anyhow::Context::with_context(check(), || path.display().to_string())?;
    }
    assert!(for_the_server.len() > 20);
    validate(&plane, &for_the_server)
}

#[test]
fn every_link_in_the_manual_leads_to_a_page_and_the_index_to_each() -> Result<()> {
    let index = fs::read_to_string(format!("{ROOT}/docs/README.md"))?;
    let mut broken = Vec::new();
    for (path, page) in pages()? {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let anchor = |line: &str| {
                let title = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
                title.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_it =
                |text: String| text.lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            if !target.exists() || !(heading.is_empty() || has_it(fs::read_to_string(target)?)) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
        let name =
            path.strip_prefix(Path::new(ROOT).join("docs")).unwrap_or(Path::new("README.md"));
        if name != "README.md" && !index.contains(&format!("({})", name.display())) {
            broken.push(format!("{name:?} is not in the index"));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}
