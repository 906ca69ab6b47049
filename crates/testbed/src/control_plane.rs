//! Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, listening on loopback
//! only.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::ByteString;
use ring::rand::{self, SystemRandom};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::kubeconfig::{connect, write_kubeconfig};
use crate::objects::{Object, cluster_object};
use crate::process::Scratch;
use crate::{Cluster, Process, account, install, until};

/// Each takes about 400 MiB, and the test harness runs one test per core.
static RUNNING: Semaphore = Semaphore::const_new(4);

const DRA_GATES: &str = "--feature-gates=DRAPartitionableDevices=true,DRADeviceTaints=true,\
    DRAConsumableCapacity=true,DRADeviceBindingConditions=true,DRAExtendedResource=true,\
    ResourceHealthStatus=true";

#[derive(Clone, Default)]
pub struct Options {
    /// The controllers that kube-controller-manager runs, such as `job-controller`. With none it is
    /// not started.
    pub controllers: &'static [&'static str],
    /// Users who can log in and do nothing until [`ControlPlane::grant`].
    pub users: &'static [&'static str],
    /// Turns on the alpha features of dynamic resource allocation in every component.
    pub dra_gates: bool,
    /// Starts from a copy of what [`ControlPlane::save`] wrote.
    pub restore: Option<PathBuf>,
}

/// What etcd has been asked to keep.
#[derive(Clone, Copy)]
pub struct Stored {
    /// Grows by one with each write of any object.
    pub writes: usize,
    pub events: usize,
}

/// A running control plane, ended on drop. It dereferences to the administrator's [`Cluster`].
pub struct ControlPlane {
    controller_manager: Option<Process>,
    api_server: Process,
    api_server_command: Command,
    etcd: Process,
    etcd_client: kube::Client,
    cluster: Cluster,
    programs: PathBuf,
    options: Options,
    _slot: SemaphorePermit<'static>,
}

impl ControlPlane {
    /// Starts etcd and kube-apiserver alone.
    pub async fn start() -> Result<Self> {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Result<Self> {
        let mut attempts = 1;
        let mut plane = loop {
            match Self::start_servers(options.clone()).await {
                // Another process can take a free port before the server binds it.
                Err(error)
                    if attempts < 3 && format!("{error:#}").contains("address already in use") =>
                {
                    attempts += 1
                }
                result => break result?,
            }
        };
        if !options.controllers.is_empty() {
            let mut command = plane.component("kube-controller-manager");
            command.arg("--kubeconfig").arg(plane.kubeconfig());
            command.arg(format!("--controllers={}", options.controllers.join(",")));
            command.args(["--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000"]);
            // The default of 15 s is how long a claim can wait after losing a race with its
            // volume's update.
            command.arg("--pvclaimbinder-sync-period=1s");
            command.arg("--horizontal-pod-autoscaler-sync-period=1s");
            // Its default is a system folder, which it would create.
            command.arg("--flex-volume-plugin-dir").arg(plane.folder().join("flex"));
            plane.controller_manager = Some(plane.spawn(&mut command)?);
        }
        Ok(plane)
    }

    async fn start_servers(options: Options) -> Result<Self> {
        let slot = RUNNING.acquire().await?;
        let programs = tokio::task::spawn_blocking(install::ensure_installed).await??;
        let scratch = Scratch::new()?;
        let folder = scratch.path();
        let [etcd_port, peer_port, api_port] = free_ports()?;
        if let Some(saved) = &options.restore {
            copy_folder(saved, &folder.join("etcd"))?;
        }

        let (etcd_url, peer_url) =
            (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
        let mut command = Command::new(programs.join("etcd"));
        command.current_dir(folder).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={etcd_url}"),
            &format!("--advertise-client-urls={etcd_url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]);
        let mut etcd = Process::spawn(&mut command, folder)?;

        let certificate = folder.join("apiserver.crt");
        let mut tokens = String::new();
        for (user, group) in options
            .users
            .iter()
            .map(|user| (*user, "users"))
            .chain([("admin", "system:masters"), (account::USER, "system:serviceaccounts")])
        {
            let secret: [u8; 16] = rand::generate(&SystemRandom::new())
                .map_err(|_| anyhow!("no randomness"))?
                .expose();
            let token = hex::encode(secret);
            tokens += &format!("{token},{user},{user},{group}\n");
            let server = json!({
                "server": format!("https://127.0.0.1:{api_port}"),
                "certificate-authority": certificate,
            });
            write_kubeconfig(&kubeconfig_path(folder, user), server, json!({"token": token}))?;
        }
        fs::write(folder.join("tokens.csv"), tokens)?;

        let mut command = Command::new(programs.join("kube-apiserver"));
        command.current_dir(folder).args([
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={api_port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            // The server generates its serving key before it reads the service account key, so one
            // key does for both.
            "--cert-dir=.",
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            // These wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]);
        if options.dra_gates {
            command.args([DRA_GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]);
        }
        let mut api_server = Process::spawn(&mut command, folder)?;

        let kubeconfig = kubeconfig_path(folder, "admin");
        let client = wait_until_ready(&kubeconfig, &mut etcd, &mut api_server).await?;
        let windlass_kubeconfig = kubeconfig_path(folder, account::USER);
        let mut cluster = Cluster::new(client, kubeconfig, scratch);
        cluster.windlass_kubeconfig = windlass_kubeconfig;
        cluster.install_account().await?;
        let etcd_client = kube::Config::new(etcd_url.parse()?).try_into()?;
        Ok(Self {
            etcd_client,
            controller_manager: None,
            api_server,
            api_server_command: command,
            etcd,
            cluster,
            programs,
            options,
            _slot: slot,
        })
    }

    fn component(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.arg("--secure-port=0").args(self.options.dra_gates.then_some(DRA_GATES));
        command
    }

    /// Starts the real kube-scheduler, with no client-side rate limit to speak of, for the pods
    /// that name `name`.
    pub fn start_kube_scheduler(&self, name: &str) -> Result<Process> {
        self.start_kube_scheduler_with(json!({"profiles": [{"schedulerName": name}]}))
    }

    /// As [`Self::start_kube_scheduler`], with these fields of a `KubeSchedulerConfiguration`.
    pub fn start_kube_scheduler_with(&self, settings: Value) -> Result<Process> {
        let configuration = Object::from(json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig(), "qps": 10_000, "burst": 10_000},
            "leaderElection": {"leaderElect": false},
        }));
        let path = self.folder().join("kube-scheduler.json");
        fs::write(&path, configuration.with(settings).to_string())?;
        self.spawn(self.component("kube-scheduler").arg("--config").arg(path))
    }

    /// The folder that holds `kubectl` and the other programs.
    pub fn programs(&self) -> &Path {
        &self.programs
    }

    /// A `kubectl` command that acts as the administrator.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(self.programs.join("kubectl"));
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg("--cache-dir")
            .arg(self.folder().join("kubectl"));
        command
    }

    /// Applies what `windlass crds` prints, and waits until those kinds can be created.
    pub fn install_own_crds(&self, binary: impl AsRef<Path>) -> Result<()> {
        let path = self.folder().join("crds.yaml");
        fs::write(&path, Command::new(binary.as_ref()).arg("crds").output()?.stdout)?;
        for verb in [&["apply"][..], &["wait", "--for=condition=Established"]] {
            let output = self.kubectl().args(verb).arg("-f").arg(&path).output()?;
            anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Ok(())
    }

    /// The kubeconfig of one of [`Options::users`].
    pub fn kubeconfig_of(&self, user: &str) -> PathBuf {
        kubeconfig_path(self.folder(), user)
    }

    /// Gives `user` these RBAC rules across the cluster, in place of any granted before.
    pub async fn grant(&self, user: &str, rules: Value) -> Result<()> {
        let rbac = |kind| cluster_object("rbac.authorization.k8s.io/v1", kind, user);
        self.apply(&rbac("ClusterRole").with(json!({"rules": rules}))).await?;
        self.apply(&rbac("ClusterRoleBinding").with(json!({
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": "ClusterRole",
                "name": user,
            },
            "subjects": [{"kind": "User", "name": user}],
        })))
        .await
    }

    pub fn api_server(&mut self) -> &mut Process {
        &mut self.api_server
    }

    /// Kills it, and waits until another is ready on the same port.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.api_server.kill();
        self.api_server = self.cluster.spawn(&mut self.api_server_command)?;
        let kubeconfig = self.cluster.kubeconfig();
        wait_until_ready(kubeconfig, &mut self.etcd, &mut self.api_server).await.map(drop)
    }

    /// Asks etcd directly, so that a benchmark can follow progress without loading the API server.
    pub async fn stored(&self) -> Result<Stored> {
        let [key, range_end] =
            ["/registry/events/", "/registry/events0"].map(|key| ByteString(key.into()));
        let range =
            json!({"key": key, "range_end": range_end, "count_only": true, "serializable": true});
        let request = http::Request::post("/v3/kv/range").body(range.to_string().into_bytes())?;
        let reply: Value = self.etcd_client.request(request).await?;
        // etcd writes numbers as strings, and leaves zeros out.
        let number = |value: &Value| value.as_str().unwrap_or("0").parse();
        Ok(Stored {
            writes: number(&reply["header"]["revision"])?,
            events: number(&reply["count"])?,
        })
    }

    /// Ends the control plane and copies its data to `folder`, for [`Options::restore`].
    pub async fn save(mut self, folder: &Path) -> Result<()> {
        self.controller_manager = None;
        self.api_server.kill();
        self.etcd.terminate().await?;
        copy_folder(&self.folder().join("etcd"), folder)
    }
}

impl Deref for ControlPlane {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn kubeconfig_path(folder: &Path, user: &str) -> PathBuf {
    folder.join(format!("{}.kubeconfig", user.replace(':', "-")))
}

async fn wait_until_ready(
    kubeconfig: &Path,
    etcd: &mut Process,
    api_server: &mut Process,
) -> Result<kube::Client> {
    until("kube-apiserver is ready", async || {
        etcd.ensure_running()?;
        api_server.ensure_running()?;
        Ok(client_if_ready(kubeconfig).await.ok())
    })
    .await
    .with_context(|| {
        format!("starting the control plane; kube-apiserver's log:\n{}", api_server.log_tail(10))
    })
}

async fn client_if_ready(kubeconfig: &Path) -> Result<kube::Client> {
    let client = connect(kubeconfig).await?;
    for path in ["/readyz", "/api/v1/namespaces/default"] {
        client.request_text(http::Request::get(path).body(Vec::new())?).await?;
    }
    Ok(client)
}

pub(crate) fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (a, b, c) = (bind()?, bind()?, bind()?);
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let status = Command::new("cp").arg("-Rp").arg(from.join(".")).arg(to).status()?;
    status
        .success()
        .then_some(())
        .with_context(|| format!("copying {} to {}", from.display(), to.display()))
}
