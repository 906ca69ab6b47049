//! The engine's own thread: batches of events in, batches of actions out.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tracing::info;
use windlass_core::object::Kind;
use windlass_core::{Action, ActionId, Engine, Event, Overview, Time};

use crate::Monitor;
use crate::rehearsal::Rehearsal;

/// In batches, of which the largest is one page of a list. Watches wait when it is full.
const INBOX_CAPACITY: usize = 64;
const STACK_BYTES: usize = 16 << 20;

pub(crate) enum Input {
    Events(Vec<Event>),
    /// Finish the gangs that are being bound, then end.
    WindDown,
    Look(oneshot::Sender<Option<Overview>>),
}

pub(crate) enum Output {
    Actions(Vec<(ActionId, Action)>),
    WoundDown,
}

/// The thread ends when either channel closes. If its output closes first, it has panicked.
/// The output needs no bound, because the engine limits the actions in flight.
pub(crate) fn spawn(
    engine: Engine,
    first: Vec<Event>,
    monitor: Arc<Monitor>,
) -> (Sender<Input>, UnboundedReceiver<Output>) {
    let (inbox, mut inputs) = mpsc::channel(INBOX_CAPACITY);
    let (outbox, outputs) = mpsc::unbounded_channel();
    let runtime = Handle::current();
    let work = move || {
        let clock = Clock::start();
        let mut batch = vec![Input::Events(first)];
        let rehearsal = monitor.dry_run.then(|| Rehearsal::new(monitor.clone()));
        let mut worker = Worker { engine, rehearsal, progress: Progress::default() };
        loop {
            let now = clock.now();
            let mut looks = Vec::new();
            let actions = monitor.time_step(|| worker.step(now, batch.drain(..), &mut looks));
            if !actions.is_empty() && outbox.send(Output::Actions(actions)).is_err() {
                return;
            }
            for reply in looks {
                let _ = reply.send(monitor.time_step(|| worker.engine.overview()));
            }
            let Worker { engine, rehearsal, progress } = &worker;
            let wakeup = engine.next_wakeup();
            if progress.winding_down && progress.in_flight == 0 && wakeup.is_none() {
                let _ = outbox.send(Output::WoundDown);
                return;
            }
            let wakeups =
                wakeup.into_iter().chain(rehearsal.as_ref().and_then(Rehearsal::next_wakeup));
            let wakeup = wakeups.min().map(|time| time.since(now));
            if !receive(&runtime, &mut inputs, &mut batch, wakeup) {
                return;
            }
        }
    };
    let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES);
    thread.spawn(work).expect("the system can start a thread");
    (inbox, outputs)
}

struct Worker {
    engine: Engine,
    rehearsal: Option<Rehearsal>,
    progress: Progress,
}

impl Worker {
    fn step(
        &mut self,
        now: Time,
        inputs: impl Iterator<Item = Input>,
        looks: &mut Vec<oneshot::Sender<Option<Overview>>>,
    ) -> Vec<(ActionId, Action)> {
        for input in inputs {
            match input {
                Input::Events(events) => events.into_iter().for_each(|it| self.handle(now, it)),
                Input::WindDown => {
                    self.engine.wind_down();
                    self.progress.winding_down = true;
                }
                Input::Look(reply) => looks.push(reply),
            }
        }
        let actions = match &mut self.rehearsal {
            Some(rehearsal) => rehearsal.poll(&mut self.engine, now),
            None => self.engine.poll(now),
        };
        self.progress.in_flight += actions.len();
        actions
    }

    fn handle(&mut self, now: Time, event: Event) {
        self.progress.note(&event);
        match &mut self.rehearsal {
            Some(rehearsal) => rehearsal.handle(&mut self.engine, now, event),
            None => self.engine.handle(now, event),
        }
    }
}

/// Takes what has arrived, waiting for it no longer than `patience`. False once the term is over.
fn receive(
    runtime: &Handle,
    inputs: &mut Receiver<Input>,
    batch: &mut Vec<Input>,
    patience: Option<Duration>,
) -> bool {
    match patience {
        Some(Duration::ZERO) if inputs.is_empty() => {}
        Some(patience) if inputs.is_empty() => runtime.block_on(async {
            let arrival = inputs.recv_many(batch, INBOX_CAPACITY);
            let _ = timeout_at(Instant::now() + patience, arrival).await;
        }),
        _ => drop(inputs.blocking_recv_many(batch, INBOX_CAPACITY)),
    }
    !inputs.is_closed()
}

#[derive(Default)]
struct Progress {
    in_flight: usize,
    loading: HashSet<Kind>,
    winding_down: bool,
}

impl Progress {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Finished(..) => {
                self.in_flight = self.in_flight.checked_sub(1).expect("an action ends once");
            }
            Event::ListStarted(kind) => drop(self.loading.insert(*kind)),
            Event::ListFinished(kind) if self.loading.remove(kind) && self.loading.is_empty() => {
                info!("scheduling: every list is complete");
            }
            _ => {}
        }
    }
}

/// Reads the wall clock once, so that setting it neither fires nor stalls the engine's timers.
struct Clock {
    epoch: Time,
    started: Instant,
}

impl Clock {
    fn start() -> Self {
        Self { epoch: Time(Timestamp::now().as_millisecond()), started: Instant::now() }
    }

    fn now(&self) -> Time {
        self.epoch + self.started.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use windlass_core::Settings;

    use super::*;

    #[tokio::test]
    async fn a_panic_closes_the_output_though_the_input_is_open() {
        // An outcome for an action that was never asked for is a bug that the thread panics on.
        let stray = Event::Finished(ActionId(0), windlass_core::Outcome::Done);
        let (_input, mut output) =
            spawn(Engine::new(Settings::default()), vec![stray], Arc::default());
        assert!(output.recv().await.is_none());
    }
}
