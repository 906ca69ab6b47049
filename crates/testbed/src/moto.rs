//! moto, which plays AWS on loopback.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};

use crate::{Cluster, Process, until};

const REQUIREMENTS: &str = include_str!("../moto-requirements.txt");

pub struct Moto {
    pub url: String,
    agent: ureq::Agent,
    _process: Process,
}

impl Moto {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let mut command = Command::new(tokio::task::spawn_blocking(install).await??);
        command.args(["-u", "-m", "moto.server", "--host=127.0.0.1", "--port=0"]);
        // Its catalogue of images takes seconds to load.
        command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false").env("AWS_EC2_METADATA_DISABLED", "true");
        // Each start would compile it again.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        let mut process = cluster.spawn(&mut command)?;
        let url = until("moto listens", async || {
            process.ensure_running()?;
            let log = process.log();
            let rest = log.split_once("Running on ").map(|(_, rest)| rest);
            Ok(rest.and_then(|rest| Some(rest.split_once('\n')?.0.trim().to_owned())))
        });
        let url = url.await?;
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Ok(Self { url, agent: config.build().into(), _process: process })
    }

    /// Calls a service in us-east-1 with a form, unsigned, and returns the XML.
    pub fn call(&self, service: &str, action: &str, parameters: &[(&str, &str)]) -> Result<String> {
        // moto routes by the scope.
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/{service}/aws4_request");
        let form = [("Action", action)].into_iter().chain(parameters.iter().copied());
        let mut response =
            self.agent.post(&self.url).header("Authorization", scope).send_form(form)?;
        let body = response.body_mut().read_to_string()?;
        ensure!(response.status().is_success(), "{action}: {body}");
        Ok(body)
    }

    /// Whether requests must be signed by an IAM user whose policy allows them.
    pub fn check_signatures(&self, is_on: bool) -> Result<()> {
        let request = self.agent.post(format!("{}/moto-api/reset-auth", self.url));
        let unchecked_calls = if is_on { "0" } else { "inf" };
        let response = request.content_type("text/plain").send(unchecked_calls)?;
        ensure!(response.status().is_success(), "moto answered {}", response.status());
        Ok(())
    }
}

/// Into a virtual environment in the user's cache. Returns its Python.
fn install() -> Result<PathBuf> {
    let version = hex::encode(&digest(&SHA256, REQUIREMENTS.as_bytes()).as_ref()[..6]);
    let cache = dirs::cache_dir().context("no cache folder: set XDG_CACHE_HOME")?;
    let folder = cache.join("windlass").join(format!("moto-{version}"));
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join(".lock"))?;
    lock.lock()?;
    let (python, done) = (folder.join("bin/python"), folder.join(".installed"));
    if !done.exists() {
        let pins = REQUIREMENTS.lines().filter(|line| !line.starts_with('#'));
        for command in [
            Command::new("python3").args(["-m", "venv"]).arg(&folder),
            Command::new(&python)
                .args(["-m", "pip", "install", "--no-deps", "--no-compile"])
                .args(pins),
        ] {
            let output = command.output().context("moto needs python3, 3.11 or later")?;
            let log = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "installing moto: {command:?} failed:\n{log}");
        }
        File::create(done)?;
    }
    Ok(python)
}
