//! The queue tree: what each queue uses, what it is owed, and who is served or gives way first.

mod amounts;
mod charges;
mod fairness;
mod ledger;
mod reason;
mod shares;
mod tree;

pub use amounts::Amounts;
pub use charges::{Charges, same_model};
pub use fairness::Claim;
pub use ledger::Entry;
pub use reason::{Ceiling, Excess, QueueWait};
pub use tree::{QueueId, Tree};
