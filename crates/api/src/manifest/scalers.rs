//! WorkloadScalers, and HorizontalPodAutoscalers as if they had been imported.

use super::collect::Collector;
use super::{Document, Error};
use crate::crd::API_VERSION;
use crate::crd::scaler::{KIND, WorkloadScaler, hpa};

pub(super) fn describes(document: &Document) -> bool {
    (&*document.api_version, &*document.kind) == (API_VERSION, KIND) || hpa::describes(document)
}

impl Collector<'_> {
    /// A mistake stops the reading only in a WorkloadScaler that no API server has stored.
    pub(super) fn add_scaler(&mut self, document: &Document) -> Result<(), Error> {
        let is_ours = document.kind == KIND;
        let decoded = if is_ours { document.decode() } else { hpa::convert(document) };
        let mut is_fatal = is_ours;
        let translated = decoded.and_then(|mut object: WorkloadScaler| {
            is_fatal &= object.metadata.uid.is_empty();
            let is_new = self.register(document, &mut object.metadata, true)?;
            is_new.then(|| object.translate()).transpose().map_err(|cause| document.error(cause))
        });
        match translated {
            Ok(scaler) => self.result.scalers.extend(scaler),
            Err(error) if is_fatal => return Err(error),
            Err(error) => {
                self.result.warnings.insert(format!("{error}; the {} is left out", document.kind));
            }
        }
        Ok(())
    }
}
