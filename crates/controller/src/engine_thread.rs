//! The engine's own thread: batches of events in, batches of actions out.

use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver};
use tokio::time::{Instant, timeout_at};
use windlass_core::{Action, ActionId, Engine, Event, Time};

/// In batches, of which the largest is one page of a list. Watches wait when it is full.
const INBOX_CAPACITY: usize = 64;
const STACK_BYTES: usize = 16 << 20;

pub(crate) enum Input {
    Events(Vec<Event>),
    /// Finish the gangs that are being bound, then end.
    WindDown,
}

pub(crate) enum Output {
    Actions(Vec<(ActionId, Action)>),
    WoundDown,
}

/// The thread ends when either channel closes. If its output closes first, it has panicked.
/// The output needs no bound, because the engine limits the actions in flight.
pub(crate) fn spawn(
    mut engine: Engine,
    first: Vec<Event>,
) -> (Sender<Input>, UnboundedReceiver<Output>) {
    let (inbox, mut inputs) = mpsc::channel(INBOX_CAPACITY);
    let (outbox, outputs) = mpsc::unbounded_channel();
    let runtime = Handle::current();
    let work = move || {
        let clock = Clock::start();
        let mut batch = vec![Input::Events(first)];
        let (mut in_flight, mut winding_down) = (0, false);
        loop {
            let now = clock.now();
            for input in batch.drain(..) {
                let Input::Events(events) = input else {
                    engine.wind_down();
                    winding_down = true;
                    continue;
                };
                for event in events {
                    in_flight -= usize::from(matches!(event, Event::Finished(..)));
                    engine.handle(now, event);
                }
            }
            let actions = engine.poll(now);
            in_flight += actions.len();
            if !actions.is_empty() && outbox.send(Output::Actions(actions)).is_err() {
                return;
            }
            let wakeup = engine.next_wakeup().map(|time| time.since(now));
            if winding_down && in_flight == 0 && wakeup.is_none() {
                let _ = outbox.send(Output::WoundDown);
                return;
            }
            if !receive(&runtime, &mut inputs, &mut batch, wakeup) {
                return;
            }
        }
    };
    let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES);
    thread.spawn(work).expect("the system can start a thread");
    (inbox, outputs)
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
