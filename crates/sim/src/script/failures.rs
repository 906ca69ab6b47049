//! When nodes and devices fail.

use std::time::Duration;

use windlass_core::object::Key;

use super::{Cue, Writer, random_stream, rules};
use crate::Error;
use crate::scenario::{Failure, RandomSpan, Span};

pub struct Schedule<'a> {
    pub pattern: &'a str,
    pub at: Option<Span>,
    pub every: Option<RandomSpan>,
    pub length: Option<RandomSpan>,
}

impl Writer<'_> {
    pub(super) fn write_failures(&mut self, nodes: &[Key]) -> Result<(), Error> {
        self.check_names("node", self.spec.failures.iter().map(|failure| &failure.nodes), nodes)?;
        for (index, Failure { nodes: pattern, at, every, outage }) in
            self.spec.failures.iter().enumerate()
        {
            let nodes: Vec<_> = nodes.iter().filter(|key| rules::names(pattern, key)).collect();
            let schedule = Schedule { pattern, at: *at, every: *every, length: *outage };
            self.write_schedule(&format!("failure {index}"), schedule, &nodes, |node, length| {
                Cue::Outage { node: node.name.clone(), length }
            })?;
        }
        Ok(())
    }

    /// There is at least one subject.
    pub(super) fn write_schedule<T>(
        &mut self,
        purpose: &str,
        Schedule { pattern, at, every, length }: Schedule<'_>,
        subjects: &[T],
        cue: impl Fn(&T, Option<Duration>) -> Cue,
    ) -> Result<(), Error> {
        let mut rng = random_stream(self.script.seed, purpose);
        let cue = |subject: &T, rng: &mut _| cue(subject, length.map(|span| span.draw(rng)));
        match (at, every, self.script.end) {
            (Some(at), None, _) => {
                for subject in subjects {
                    self.cue(self.script.start + at.0, cue(subject, &mut rng))?;
                }
            }
            (None, Some(every), Some(end)) => {
                let mut time = self.script.start + every.draw(&mut rng);
                while time < end {
                    self.cue(time, cue(&subjects[rng.usize(..subjects.len())], &mut rng))?;
                    time = time + every.draw(&mut rng);
                }
            }
            _ => {
                let choice = "either `at`, or `every` in a scenario with a `duration`";
                return Err(self.mistake(format!("the failure of {pattern:?} needs {choice}")));
            }
        }
        Ok(())
    }
}
