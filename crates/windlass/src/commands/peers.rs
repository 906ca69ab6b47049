//! The options about other schedulers, for every command that schedules.

use windlass_api::formats::Peers;

#[derive(clap::Args)]
#[group(id = "peers")]
#[command(next_help_heading = "Moving from other schedulers")]
pub struct Args {
    /// Admit the work that waits for this system, which must no longer be doing so itself
    #[arg(long, value_name = "SYSTEM", value_delimiter = ',')]
    admit: Vec<Admitter>,
    /// Kueue enforces quotas, so charge no Queue for pods that carry its label of admission
    #[arg(long)]
    trust_kueue: bool,
    /// The node label of each Volcano network tier, from tier 1 up
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    volcano_tiers: Vec<String>,
}

#[derive(Clone, PartialEq, clap::ValueEnum)]
enum Admitter {
    /// Resume suspended Jobs that have its queue label
    Kueue,
    /// Move its PodGroups from Pending to Inqueue
    Volcano,
}

impl From<Args> for Peers {
    fn from(args: Args) -> Self {
        Self {
            admit_volcano: args.admit.contains(&Admitter::Volcano),
            admit_kueue: args.admit.contains(&Admitter::Kueue),
            trust_kueue: args.trust_kueue,
            volcano_tiers: args.volcano_tiers.into_iter().map(Into::into).collect(),
        }
    }
}
