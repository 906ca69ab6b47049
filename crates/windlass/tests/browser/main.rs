//! The report and the live page in a real browser. `cargo xtask browser` runs this suite; it needs Chromium or
//! Chrome, as `chromium` on the PATH or named by `BROWSER_BIN`.

mod live;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const MARKUP: &str =
    r#""><img src=x onerror=alert(1)></svg></title><script>alert(1)</script>&amp;"#;

/// A folder with `report.html`, and the figures that were printed beside it.
fn report(manifests: &str) -> Result<(TempDir, Value)> {
    let folder = tempdir()?;
    fs::write(folder.path().join("input.yaml"), manifests)?;
    let output = Command::new(env!("CARGO_BIN_EXE_windlass"))
        .args("simulate input.yaml --compare stock --report report.html -o json".split(' '))
        .current_dir(&folder)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((folder, serde_json::from_slice(&output.stdout)?))
}

/// `page` is a file in the folder, or a URL.
fn browse(folder: &Path, page: &str, action: &str) -> Result<String> {
    let program = env::var_os("BROWSER_BIN").unwrap_or("chromium".into());
    let is_root = folder.metadata()?.uid() == 0;
    let output = Command::new(&program)
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            action,
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.join("profile").display()))
        .arg(if page.starts_with("http:") {
            page.into()
        } else {
            format!("file://{}", folder.join(page).display())
        })
        .current_dir(folder)
        .output()
        .with_context(|| format!("starting {program:?}; install Chromium, or set BROWSER_BIN"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Lays the report out at this width, and returns what `inspect.js` finds.
fn inspect(folder: &Path, width: u32) -> Result<Value> {
    let report =
        json!(fs::read_to_string(folder.join("report.html"))?).to_string().replace('<', "\\u003c");
    let script = include_str!("inspect.js");
    let page =
        format!("<meta charset=utf-8><body><script>{script}\ninspect({report}, {width})</script>");
    fs::write(folder.join("inspect.html"), page)?;
    let dom = browse(folder, "inspect.html", "--dump-dom")?;
    let found = dom.rsplit_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>"));
    Ok(serde_json::from_str(found.context("the report did not load")?.0)?)
}

#[test]
fn the_report_draws_its_figures_on_a_desk_and_on_a_phone() -> Result<()> {
    let (folder, figures) = report(windlass_sim::BUILT_IN)?;
    for width in [1280, 390] {
        let page = inspect(folder.path(), width)?;
        assert_eq!(
            page["sections"],
            json!([
                "comparison",
                "allocation",
                "services",
                "node-groups",
                "sizes",
                "gangs",
                "reasons",
                "method"
            ])
        );
        assert_eq!((&page["overflow"], &page["foreign"]), (&json!(0), &json!([])));
        assert_eq!(page["lanes"], 3 * 24);
        for run in 0..3 {
            let hours = &figures["runs"][run]["gpuHours"];
            let [useful, paid] = ["useful", "paid"].map(|kind| hours[kind].as_f64().unwrap());
            let plotted = 24.0 * page["mostGpus"].as_f64().unwrap();
            for (drawn, useful) in
                [("usefulBars", useful / paid), ("usefulAreas", useful / plotted)]
            {
                let share = page[drawn][run].as_f64().unwrap();
                assert!((share - useful).abs() < 0.02, "{drawn} shows {share} for {useful}");
            }
        }
    }
    Ok(())
}

#[test]
fn markup_in_names_stays_text() -> Result<()> {
    let folder = tempdir()?;
    let trace = folder.path().join("jobs.csv");
    fs::write(&trace, format!("name,arrival,pods\n\"{}\",0,2\n", MARKUP.replace('"', "\"\"")))?;
    let scenario = json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": MARKUP},
        "spec": {"description": MARKUP, "duration": "1h", "workloads": [{"name": "j", "trace": {"file": trace}}]},
    });
    let volume = json!({"name": "v", "persistentVolumeClaim": {"claimName": MARKUP}});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "j", "annotations": {"windlass.dev/min-count": "all"}},
        "spec": {"template": {"spec": {"containers": [{"name": "main"}], "volumes": [volume]}}},
    });
    let (folder, _) = report(&format!("---\n{scenario}\n---\n{job}\n"))?;
    let page = inspect(folder.path(), 390)?;
    assert_eq!((&page["overflow"], &page["foreign"]), (&json!(0), &json!([])));
    for place in ["title", "h1", "header p:not(.kicker)", ".lane .label", ".reason strong"] {
        assert!(page["texts"][place].as_str().unwrap().contains(MARKUP), "{place}: {page}");
    }
    Ok(())
}

#[test]
fn a_report_of_thousands_of_gangs_stays_small_and_prints_on_a_few_pages() -> Result<()> {
    let busy = windlass_sim::BUILT_IN.replace(
        "copies: 60, every: {mean: 20m}, runtime: {min: 10m, max: 50m}",
        "copies: 5000, every: 15s, runtime: 30s",
    );
    let (folder, figures) = report(&busy)?;
    assert!(figures["runs"][0]["gangWaits"]["count"].as_u64() > Some(5000));
    assert!(fs::metadata(folder.path().join("report.html"))?.len() < 250_000);
    browse(folder.path(), "report.html", "--print-to-pdf=report.pdf")?;
    let pdf = fs::read(folder.path().join("report.pdf"))?;
    let pages = String::from_utf8_lossy(&pdf).matches("/Type /Page\n").count();
    assert!((2..=12).contains(&pages), "{pages} pages");
    Ok(())
}
