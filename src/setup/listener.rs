//! Listens, and runs many handshakes at once so that no caller holds up another.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::by_tcp::{Record, TcpRequest};
use super::cm_listener::CmListener;
use super::handshakes::Handshakes;
use super::offer::Step;
use super::own_end::checked;
use super::request::{Caller, Request};
use super::swap_listener::SwapListener;
use crate::address::{Address, bind_first};
use crate::conn::Conn;
use crate::control;
use crate::device::{Alerts, Device, Port, Route};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::options::{Options, Settings, Setup};
use crate::verbs::ThisProcess;
use crate::wait::{self, Attempt, Effort, Events, Feed, Member, Signal, Timeout, earliest};

/// Waits for connections. Any threads may use it at once.
pub struct Listener(ThisProcess<Arc<ListenerCore>>);

pub struct ListenerCore {
    signal: Arc<Signal>,
    settings: Arc<Settings>,
    port: u16,
    state: Mutex<State>,
}

struct State {
    passive: Passive,
    devices: Devices,
    /// What a poller has found, for the next call to take.
    request: Option<Result<Request>>,
    handshakes: Handshakes,
}

/// The setup's listening end.
enum Passive {
    Cm(CmListener),
    Tcp(SwapListener),
}

/// The devices that a listener can answer on. The failure of any wakes it.
struct Devices {
    watched: Vec<(Arc<Device>, Route)>,
    _alerts: Arc<Alerts>,
}

impl Devices {
    fn watch(ports: &[Port], signal: &Arc<Signal>) -> Self {
        let alerts = Alerts::new(signal);
        // No verbs object has this address, so only what concerns a whole device comes.
        let (key, sink) = (Arc::as_ptr(&alerts).addr(), Arc::downgrade(&alerts));
        let watch = |port: &Port| (port.device.clone(), port.device.events.route(key, sink.clone()));
        Self { watched: ports.iter().map(watch).collect(), _alerts: alerts }
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.watched.iter().any(|(device, _)| !device.events.is_fatal()),
            NoDevice,
            "the listener's device failed or was removed; listen again once it is back"
        );
        Ok(())
    }
}

impl Listener {
    /// Listens on `"host:port"`, `"[IPv6]:port"` or `":port"`. Port 0 picks a free one.
    pub fn bind(address: &str, options: &Options) -> Result<Self> {
        let parsed = Address::parse(address)?;
        let ((settings, ports), signal) = (checked(options, Step::Accept)?, Signal::new()?);
        let passive = bind_first(address, parsed.to_listen()?, |local| match settings.setup {
            Setup::Cm => CmListener::open(&settings, &ports, local, &signal).map(Passive::Cm),
            Setup::Tcp => {
                let refusal = Some(Record::out_of_descriptors(&settings));
                SwapListener::open(local, &signal, &[], Record::LEN, settings.connect_timeout, refusal)
                    .map(Passive::Tcp)
            }
        })?;
        let port = match &passive {
            Passive::Cm(listener) => listener.port(),
            Passive::Tcp(listener) => listener.port(),
        }?;
        let (devices, handshakes) = (Devices::watch(&ports, &signal), Handshakes::new(&signal));
        let state = Mutex::new(State { passive, devices, request: None, handshakes });
        Ok(Self(ThisProcess::new(Arc::new(ListenerCore { signal, settings, port, state }))))
    }

    /// The port that it listens on.
    pub fn port(&self) -> Result<u16> {
        Ok(self.core()?.port)
    }

    /// Accepts the next caller that completes its handshake. A bad caller never fails it.
    pub fn accept(&self, timeout: Timeout) -> Result<Conn> {
        let core = self.core()?;
        core.wait(timeout, |state, now| {
            loop {
                let timer = state.handshakes.advance(now);
                if let Some(conn) = state.handshakes.take_established() {
                    return Ok(Attempt::Done(conn));
                }
                let request = if state.handshakes.is_full() {
                    None
                } else {
                    state.next_request(&core.settings, now)?
                };
                let Some(request) = request else { return Ok(Attempt::Idle(earliest(timer, state.timer()))) };
                if let Some(conn) = unless_callers_fault(request.start_accept(None))? {
                    state.handshakes.add(conn, now)?;
                }
            }
        })
    }

    /// Takes the next request, for the program to look at before it accepts or rejects.
    pub fn request(&self, timeout: Timeout) -> Result<Request> {
        let core = self.core()?;
        core.wait(timeout, |state, now| {
            Ok(state
                .next_request(&core.settings, now)?
                .map_or_else(|| Attempt::Idle(state.timer()), Attempt::Done))
        })
    }

    /// Ends current and later waits with [`Shutdown`](ErrorKind::Shutdown). Safe in a signal handler.
    pub fn shutdown(&self) {
        if let Some(core) = self.0.if_ours() {
            core.signal.interrupt();
        }
    }

    pub(crate) fn core(&self) -> Result<&Arc<ListenerCore>> {
        self.0.get()
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("port", &self.port().ok()).finish_non_exhaustive()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(core) = self.0.if_ours() {
            core.signal.stop_forwarding();
        }
    }
}

impl ListenerCore {
    fn wait<T>(
        &self,
        timeout: Timeout,
        mut step: impl FnMut(&mut State, Instant) -> Result<Attempt<T>>,
    ) -> Result<T> {
        // Callers may have come and gone since the last call; this tells which are left.
        self.signal.hub.serve(Instant::now(), Duration::ZERO);
        let value = wait::until(&self.signal, timeout, Duration::ZERO, |_| {
            self.signal.check()?;
            step(&mut self.state.lock(), Instant::now())
        })?;
        value.ok_or_else(|| Error::fixed(&(ErrorKind::TimedOut, "nobody connected in time")))
    }
}

impl Member for ListenerCore {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn poll(&self, _: Effort, interest: Events) -> Attempt<Events> {
        if self.signal.is_interrupted() {
            return Attempt::Done(Events::CLOSED);
        }
        if !interest.contains(Events::REQUEST) {
            return Attempt::Idle(None);
        }
        control::call(|| {
            let (mut state, now) = (self.state.lock(), Instant::now());
            let timer = state.handshakes.advance(now);
            if !state.handshakes.is_full() {
                state.request = state.next_request(&self.settings, now).transpose();
            }
            match (state.handshakes.has_established(), &state.request) {
                (false, None) => Attempt::Idle(earliest(timer, state.timer())),
                _ => Attempt::Done(Events::REQUEST),
            }
        })
    }

    fn append_feeds(&self, to: &mut Vec<Arc<dyn Feed>>) {
        self.state.lock().handshakes.append_feeds(to);
    }

    fn is_worth_spinning_on(&self) -> bool {
        false
    }
}

impl State {
    fn timer(&self) -> Option<Instant> {
        match &self.passive {
            Passive::Tcp(listener) if !self.handshakes.is_full() => listener.timer(),
            _ => None,
        }
    }

    fn next_request(&mut self, settings: &Arc<Settings>, now: Instant) -> Result<Option<Request>> {
        self.devices.check()?;
        while self.request.is_none() {
            let caller = match &mut self.passive {
                Passive::Cm(listener) => listener.next()?.map(Caller::Cm),
                Passive::Tcp(listener) => listener.next(now)?.map(|swap| Caller::Tcp(TcpRequest::new(swap))),
            };
            let Some(caller) = caller else { break };
            self.request = unless_callers_fault(Request::read(settings, caller)).transpose();
        }
        self.request.take().transpose()
    }
}

/// Passes on only the failures that are the listener's own, and that the program must hear of.
fn unless_callers_fault<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NoMemory | ErrorKind::Internal) => Err(cause),
        outcome => Ok(outcome.ok()),
    }
}
