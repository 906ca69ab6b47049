//! The options that name the Lease.

use windlass_controller::Election;
use windlass_core::object::Key;

use super::run::name;

#[derive(clap::Args)]
#[group(id = "lease")]
pub struct Args {
    /// The Lease that replicas compete for
    #[arg(long, value_name = "NAME", default_value = "windlass", value_parser = name)]
    lease_name: String,
    /// The namespace of that Lease
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = name)]
    lease_namespace: String,
    /// How long other replicas wait for a leader that has fallen silent
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 15,
        value_parser = clap::value_parser!(u16).range(3..=600)
    )]
    lease_seconds: u16,
}

impl From<Args> for Election {
    fn from(args: Args) -> Self {
        Self {
            lease: Key::new(args.lease_namespace, args.lease_name),
            lease_seconds: args.lease_seconds,
        }
    }
}
