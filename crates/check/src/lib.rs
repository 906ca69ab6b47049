//! Finds mistakes in how a cluster scales and schedules, and what breaks on upgrade to 1.37.

mod autoscalers;
mod catalog;
mod components;
mod gangs;
mod input;
mod report;
mod scaling;
mod spot;
mod upgrade;
mod vllm;
mod workloads;

use windlass_api::manifest::{self, Document, Error, Options};

use catalog::Catalog;
use input::Input;
pub use report::{Finding, Report, Rule, Unchecked};

/// `namespace` is for objects that name none.
pub fn check(documents: &[Document], namespace: Option<&str>) -> Result<Report, Error> {
    let catalog = Catalog::new(documents, namespace.unwrap_or("default"));
    // The reader would refuse the others, where we have something more useful to say.
    let readable = catalog.subjects.iter().filter(|it| {
        !it.is_scaler()
            && upgrade::successor_of(it.document).is_none()
            && !components::is_static_pod(it)
    });
    let options = Options { namespace: namespace.map(Into::into), ..Options::default() };
    let manifests = manifest::collect(readable.map(|it| it.document.clone()), &options)?;
    let input = Input::new(&catalog, &manifests);
    let mut report = Report::default();
    scaling::check(&input, &mut report);
    vllm::check(&input, &mut report);
    spot::check(&input, &mut report);
    autoscalers::check(&input, &mut report);
    upgrade::check(&input, &mut report);
    workloads::check(&input, &mut report);
    drop(input);
    gangs::check(&catalog, manifests, &mut report)?;
    report.findings.sort();
    report.findings.dedup();
    Ok(report)
}
