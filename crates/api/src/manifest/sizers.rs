use super::collect::Collector;
use super::{Document, Error};
use crate::sizing::VerticalPodAutoscaler;

impl Collector<'_> {
    /// A spec that cannot be served stops nothing else, as in a cluster.
    pub(super) fn add_sizer(&mut self, document: &Document) -> Result<(), Error> {
        let mut object: VerticalPodAutoscaler = document.decode()?;
        if self.register(document, &mut object.metadata, true)? {
            let vpa = object.translate();
            if let Err(cause) = &vpa.policy {
                let error = document.error(cause);
                self.result.warnings.insert(format!("{error}; the {} is left out", document.kind));
            } else {
                self.result.sizers.push(vpa);
            }
        }
        Ok(())
    }
}
