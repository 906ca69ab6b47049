use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::ArgAction;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use windlass_controller::{Controller, Monitor, Options, is_object_name};

use crate::Global;

pub const DEFAULT_NAME: &str = "windlass";

const CONTROLLERS: [(&str, Controller); 4] = [
    ("scheduler", Controller::Scheduler),
    ("nodes", Controller::Nodes),
    ("replicas", Controller::Replicas),
    ("sizing", Controller::Sizing),
];

#[derive(clap::Args)]
pub struct Args {
    /// Which parts to run; each is idle while its CRD is absent [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = controller())]
    controllers: Vec<Controller>,
    /// Schedule the pods whose spec.schedulerName is this; may be repeated
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAME, value_parser = name)]
    scheduler_name: Vec<String>,
    /// Decide and log what would be done, but write nothing and take no Lease
    #[arg(long)]
    dry_run: bool,
    /// Schedule only while holding the Lease; turn off only if no other replica can be running
    #[arg(
        long,
        value_name = "BOOL",
        action = ArgAction::Set,
        default_value_t = true,
        num_args = 0..=1,
        default_missing_value = "true"
    )]
    leader_elect: bool,
    #[command(flatten)]
    lease: super::lease::Args,
    #[command(flatten)]
    serve: crate::serve::Args,
    #[command(flatten)]
    peers: super::peers::Args,
    #[command(flatten)]
    sizing: super::sizing::Args,
    #[command(flatten)]
    replicas: super::replicas::Args,
    /// Shortens the five minutes before a broken gang may be released, for tests
    #[arg(long, value_name = "SECONDS", hide = true)]
    release_after: Option<u32>,
}

fn controller() -> impl TypedValueParser<Value = Controller> {
    let named = |name: String| CONTROLLERS.iter().find(|it| it.0 == name).map(|it| it.1);
    PossibleValuesParser::new(CONTROLLERS.map(|it| it.0)).try_map(move |it| named(it).ok_or(""))
}

pub(super) fn name(text: &str) -> Result<String, &'static str> {
    let rule = "a name has at most 253 lower-case letters, digits, '-' and '.', and starts and \
                ends with a letter or digit";
    is_object_name(text).then(|| text.into()).ok_or(rule)
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        global.namespace.is_none(),
        "run schedules every namespace, so it takes no --namespace; for the Lease, use \
         --lease-namespace"
    );
    let options = Options {
        connection: global.connection(),
        controllers: match args.controllers.is_empty() {
            true => CONTROLLERS.map(|it| it.1).into(),
            false => args.controllers,
        },
        scheduler_names: args.scheduler_name,
        peers: args.peers.into(),
        replicas: args.replicas.into(),
        election: (args.leader_elect && !args.dry_run).then(|| args.lease.into()),
        monitor: Arc::new(Monitor::new(args.dry_run)),
        sizing: args.sizing.into(),
        release_after: args.release_after.map(|seconds| Duration::from_secs(seconds.into())),
    };
    anyhow::ensure!(
        options.runs(Controller::Scheduler) || !options.runs(Controller::Nodes),
        "nodes are bought for what the scheduler would place, so --controllers needs scheduler too"
    );
    anyhow::ensure!(
        options.runs(Controller::Sizing) || options.sizing.webhook.is_none(),
        "--webhook-address sizes new pods, so --controllers needs sizing"
    );
    super::block_on(async {
        args.serve.start(&options).await?;
        anyhow::Ok(windlass_controller::run(&options).await?)
    })??;
    Ok(ExitCode::SUCCESS)
}
