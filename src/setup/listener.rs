//! Listens, and runs many handshakes at once so that no caller holds up another.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::by_tcp::{Record, TcpRequest};
use super::cm_gate::CmGate;
use super::connect::checked;
use super::offer::Step;
use super::records::Gate;
use super::request::{Caller, Request};
use crate::address::Address;
use crate::conn::Conn;
use crate::control;
use crate::device::{Alerts, Device, Port, Route};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::options::{Options, Settings, Setup};
use crate::verbs::ThisProcess;
use crate::wait::{self, Attempt, Effort, Events, Feed, Member, Signal, Timeout, earliest};

/// Past this many handshakes, callers wait; and the oldest handshake is dropped once it is this old.
const MOST_HANDSHAKES: usize = 128;
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(1);

/// Waits for connections. Any threads may use it at once.
pub struct Listener(ThisProcess<Arc<ListenerCore>>);

pub struct ListenerCore {
    signal: Arc<Signal>,
    settings: Arc<Settings>,
    port: u16,
    state: Mutex<State>,
}

struct State {
    entrance: Entrance,
    devices: Devices,
    /// What a poller has found, for the next call to take.
    request: Option<Result<Request>>,
    established: Option<Conn>,
    handshakes: VecDeque<(Conn, Instant)>,
}

enum Entrance {
    Cm(CmGate),
    Tcp(Gate),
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
        let entrance = bind_first(address, parsed.to_listen()?, |local| match settings.setup {
            Setup::Cm => CmGate::open(&settings, &ports, local, &signal).map(Entrance::Cm),
            Setup::Tcp => {
                Gate::open(local, &signal, &[], Record::LEN, settings.connect_timeout).map(Entrance::Tcp)
            }
        })?;
        let port = match &entrance {
            Entrance::Cm(gate) => gate.port(),
            Entrance::Tcp(gate) => gate.port(),
        }?;
        let (devices, handshakes) = (Devices::watch(&ports, &signal), VecDeque::new());
        let state = Mutex::new(State { entrance, devices, request: None, established: None, handshakes });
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
                let timer = state.shake_hands(now);
                if let Some(conn) = state.established.take() {
                    // The listener's poller must let go of the connection's feeds.
                    core.signal.tell_observer();
                    return Ok(Attempt::Done(conn));
                }
                let request = if state.is_full() { None } else { state.next_request(&core.settings, now)? };
                let Some(request) = request else { return Ok(Attempt::Idle(earliest(timer, state.timer()))) };
                if let Some(conn) = unless_callers_fault(request.start_accept(None))? {
                    let listener = core.signal.clone();
                    conn.signal()?.forward(move || listener.notify())?;
                    state.handshakes.push_back((conn, now));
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
        value.ok_or_else(|| error!(TimedOut, "nobody connected in time"))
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
            let timer = state.shake_hands(now);
            if !state.is_full() {
                state.request = state.next_request(&self.settings, now).transpose();
            }
            match (&state.established, &state.request) {
                (None, None) => Attempt::Idle(earliest(timer, state.timer())),
                _ => Attempt::Done(Events::REQUEST),
            }
        })
    }

    fn append_feeds(&self, to: &mut Vec<Arc<dyn Feed>>) {
        let state = self.state.lock();
        state.handshakes.iter().flat_map(|(conn, _)| conn.signal()).for_each(|it| it.append_feeds(to));
    }

    fn is_worth_spinning_on(&self) -> bool {
        false
    }
}

impl State {
    fn is_full(&self) -> bool {
        self.handshakes.len() >= MOST_HANDSHAKES
    }

    fn timer(&self) -> Option<Instant> {
        match &self.entrance {
            Entrance::Tcp(gate) if !self.is_full() => gate.timer(),
            _ => None,
        }
    }

    fn next_request(&mut self, settings: &Arc<Settings>, now: Instant) -> Result<Option<Request>> {
        self.devices.check()?;
        while self.request.is_none() {
            let caller = match &mut self.entrance {
                Entrance::Cm(gate) => gate.next()?.map(Caller::Cm),
                Entrance::Tcp(gate) => gate.next(now)?.map(|swap| Caller::Tcp(TcpRequest::new(swap))),
            };
            let Some(caller) = caller else { break };
            self.request = unless_callers_fault(Request::read(settings, caller)).transpose();
        }
        self.request.take().transpose()
    }

    /// Advances the handshakes until one is established, and gives their next timer.
    fn shake_hands(&mut self, now: Instant) -> Option<Instant> {
        let (mut index, mut timer) = (0, None);
        while self.established.is_none()
            && let Some((conn, since)) = self.handshakes.get(index)
        {
            let eviction = (index == 0 && self.is_full()).then(|| *since + PATIENCE_WHEN_FULL);
            match conn.try_handshake(Effort::BeforeSleep(now)) {
                Ok(Attempt::Busy) => {}
                Ok(Attempt::Idle(next)) if eviction.is_none_or(|eviction| now < eviction) => {
                    timer = earliest(earliest(timer, next), eviction);
                    index += 1;
                }
                Ok(Attempt::Done(())) => {
                    self.established = self.handshakes.remove(index).map(|(conn, _)| conn);
                    self.established.iter().for_each(Conn::detach_from_listener);
                }
                outcome => {
                    log::info!(
                        "dropping a caller: {}",
                        outcome.err().unwrap_or_else(|| error!(TimedOut, "it is silent"))
                    );
                    self.handshakes.remove(index);
                }
            }
        }
        timer
    }
}

/// Passes on only the failures that are the listener's own, and that the program must hear of.
fn unless_callers_fault<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NoMemory | ErrorKind::Internal) => Err(cause),
        outcome => Ok(outcome.ok()),
    }
}

/// Listens on the first of a name's addresses that this machine has.
pub fn bind_first<T>(
    name: &str,
    addresses: Vec<SocketAddr>,
    bind: impl Fn(SocketAddr) -> Result<T>,
) -> Result<T> {
    let mut outcome = Err(error!(Unreachable, "the name has no address"));
    for local in addresses {
        outcome = bind(local);
        if !outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Unreachable) {
            break;
        }
    }
    outcome.map_err(|cause: Error| cause.during(format_args!("listening on {:?}", name.trim())))
}
