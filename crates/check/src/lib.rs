//! Finds mistakes in how a cluster scales and schedules, and what breaks on upgrade to 1.37.

mod autoscalers;
mod components;
mod gangs;
mod input;
mod report;
mod scaling;
mod spot;
mod upgrade;
mod vllm;

use windlass_api::manifest::{Document, Error};

use input::Input;
pub use report::{Finding, Report, Rule, Unchecked};

/// `namespace` is for objects that name none.
pub fn check(documents: &[Document], namespace: Option<&str>) -> Result<Report, Error> {
    let (input, manifests) = Input::read(documents, namespace)?;
    let mut report = Report::default();
    scaling::check(&input, &mut report);
    vllm::check(&input, &mut report);
    spot::check(&input, &mut report);
    autoscalers::check(&input, &mut report);
    upgrade::check(&input, &mut report);
    gangs::check(&input, manifests, &mut report)?;
    report.findings.sort();
    report.findings.dedup();
    Ok(report)
}
