//! The flags of `run` that concern WorkloadScalers.

use std::path::PathBuf;
use std::time::Duration;

use windlass_controller::is_object_name;
use windlass_controller::replicas::{
    DEFAULT_TARGETS, PrometheusOptions, ReplicaOptions, Url, is_node_group,
};

#[derive(clap::Args)]
#[group(id = "replicas")]
pub struct Args {
    /// The Prometheus that WorkloadScalers' queries go to
    #[arg(long, value_name = "URL", value_parser = url)]
    prometheus_url: Option<Url>,
    /// A file with a bearer token for that Prometheus
    #[arg(long, value_name = "PATH", requires = "prometheus_url")]
    prometheus_token_file: Option<PathBuf>,
    /// The label that confines a query to its scaler's namespace
    #[arg(long, value_name = "LABEL", default_value = "namespace")]
    prometheus_namespace_label: String,
    /// The namespaces whose queries may read every series, or * for all
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    prometheus_unconfined: Vec<String>,
    /// The resources that WorkloadScalers may scale
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_values = DEFAULT_TARGETS,
        value_parser = target
    )]
    scale_targets: Vec<String>,
    /// How often a WorkloadScaler reads its target's scale, and the metrics that it does not scrape
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 15,
        value_parser = clap::value_parser!(u16).range(1..=120)
    )]
    scale_sync_seconds: u16,
}

fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write it as http://prometheus.monitoring:9090")
}

fn target(text: &str) -> Result<String, &'static str> {
    match text {
        _ if !is_object_name(text) => Err("write the plural and the API group: deployments.apps"),
        _ if is_node_group(text) => Err("machines are for NodeGroups to scale"),
        _ => Ok(text.into()),
    }
}

impl From<Args> for ReplicaOptions {
    fn from(args: Args) -> Self {
        Self {
            targets: args.scale_targets,
            sync_period: Duration::from_secs(args.scale_sync_seconds.into()),
            prometheus: args.prometheus_url.map(|url| PrometheusOptions {
                url,
                token_file: args.prometheus_token_file,
                namespace_label: args.prometheus_namespace_label,
                unconfined: args.prometheus_unconfined,
            }),
            summaries: Default::default(),
        }
    }
}
