//! The flags of `run` that are about pod sizes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use windlass_controller::{Sizing, Webhook};

#[derive(clap::Args)]
#[group(id = "sizing")]
pub struct Args {
    /// Serve the webhook that sizes new pods here, such as 0.0.0.0:9443
    #[arg(long, value_name = "ADDRESS", requires = "webhook_tls_dir")]
    webhook_address: Option<SocketAddr>,
    /// The folder with the webhook's tls.crt and tls.key, which may be renewed at any time
    #[arg(long, value_name = "PATH", requires = "webhook_address")]
    webhook_tls_dir: Option<PathBuf>,
    /// Shortens the minute between two looks at each VerticalPodAutoscaler, for tests
    #[arg(long, value_name = "MILLISECONDS", hide = true, default_value = "60000")]
    sizing_interval: std::num::NonZeroU32,
}

impl From<Args> for Sizing {
    fn from(args: Args) -> Self {
        let webhook = args.webhook_address.zip(args.webhook_tls_dir);
        Self {
            interval: Duration::from_millis(args.sizing_interval.get().into()),
            webhook: webhook.map(|(address, tls_folder)| Webhook { address, tls_folder }),
        }
    }
}
