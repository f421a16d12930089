//! Calls each of a name's addresses in turn, and again until something listens or the time is up.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::conn::{Connected, Dial};
use crate::control;
use crate::error::{Error, ErrorKind, Result, error};
use crate::wait::{Attempt, Timeout, earliest};

/// How one call to one address stands. An `Unreachable` error moves on to the next address.
pub enum Progress<T> {
    /// Nothing at that address has answered yet.
    Connecting,
    /// Something has, or the setup has a time limit of its own for that.
    AwaitingReply,
    NobodyListens,
    Done(T),
}

impl<T> Progress<T> {
    /// Goes on from an answer.
    pub fn then<U>(self, next: impl FnOnce(T) -> Result<U>) -> Result<Progress<U>> {
        Ok(match self {
            Self::Connecting => Progress::Connecting,
            Self::AwaitingReply => Progress::AwaitingReply,
            Self::NobodyListens => Progress::NobodyListens,
            Self::Done(answer) => Progress::Done(next(answer)?),
        })
    }
}

pub trait Call<T>: Send {
    fn advance(&mut self) -> Result<Progress<T>>;

    /// What is known of why there is no answer yet.
    fn explain_silence(&self) -> String;
}

type Start<T> = Box<dyn Fn(SocketAddr) -> Result<Box<dyn Call<T>>> + Send>;

pub struct Dialer<T> {
    deadline: Option<Instant>,
    /// The address as the program gave it.
    name: String,
    addresses: Vec<SocketAddr>,
    start: Start<T>,
    /// The call under way, to the first address, and when it began.
    call: Option<(Box<dyn Call<T>>, Instant)>,
    calls_this_round: usize,
    was_refused: bool,
    next_round: Instant,
    pause: Duration,
}

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How long one silent address may keep the others waiting.
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

impl<T> Dialer<T> {
    pub fn new(
        name: &str,
        addresses: Vec<SocketAddr>,
        timeout: Timeout,
        start: impl Fn(SocketAddr) -> Result<Box<dyn Call<T>>> + Send + 'static,
    ) -> Self {
        let now = Instant::now();
        Self {
            deadline: timeout.deadline(now),
            name: name.trim().to_owned(),
            addresses,
            start: Box::new(start),
            call: None,
            calls_this_round: 0,
            was_refused: false,
            next_round: now,
            pause: FIRST_PAUSE,
        }
    }

    pub fn advance(&mut self, now: Instant) -> Result<Attempt<T>> {
        // A send or a poller's wait comes here too, for a connection that was only started.
        control::call(|| self.step(now))
            .map_err(|cause| cause.during(format_args!("connecting to {:?}", self.name)))
    }

    fn step(&mut self, now: Instant) -> Result<Attempt<T>> {
        let is_late = self.deadline.is_some_and(|deadline| now >= deadline);
        let (progress, since) = match &mut self.call {
            Some((call, since)) => (call.advance(), *since),
            None if is_late && self.was_refused => return Err(nobody_listens()),
            None if now < self.next_round => {
                return Ok(Attempt::Idle(earliest(self.deadline, Some(self.next_round))));
            }
            None => match (self.start)(self.addresses[0]) {
                Ok(call) => (self.call.insert((call, now)).0.advance(), now),
                Err(cause) => (Err(cause), now),
            },
        };
        let connect_limit = (self.addresses.len() > 1).then(|| since + CONNECT_LIMIT);
        let miss = match progress {
            Ok(Progress::Done(answer)) => return Ok(Attempt::Done(answer)),
            Ok(Progress::NobodyListens) => None,
            // A call made just before the deadline says less than the refusals before it.
            Ok(_) if is_late && self.was_refused && now - since < CONNECT_LIMIT / 2 => {
                return Err(nobody_listens());
            }
            Ok(_) if is_late => {
                let why = self.call.as_ref().map(|(call, _)| call.explain_silence()).unwrap_or_default();
                return Err(error!(TimedOut, "no answer in time: {why}"));
            }
            Ok(Progress::AwaitingReply) => return Ok(Attempt::Idle(self.deadline)),
            Ok(Progress::Connecting) if connect_limit.is_none_or(|limit| now < limit) => {
                return Ok(Attempt::Idle(earliest(self.deadline, connect_limit)));
            }
            Ok(Progress::Connecting) => Some(error!(Unreachable, "{} does not answer", self.addresses[0])),
            Err(cause) if cause.kind() == ErrorKind::Unreachable => Some(cause),
            Err(cause) => return Err(cause),
        };
        self.move_on(miss, now).map(|()| Attempt::Busy)
    }

    /// Ends a call that reached no listener, or with `unreachable` no host. Only the first is worth repeating.
    fn move_on(&mut self, unreachable: Option<Error>, now: Instant) -> Result<()> {
        self.call = None;
        self.was_refused |= unreachable.is_none();
        self.addresses.rotate_left(1);
        self.calls_this_round = (self.calls_this_round + 1) % self.addresses.len();
        if self.calls_this_round == 0 {
            if let Some(cause) = unreachable.filter(|_| !self.was_refused) {
                return Err(cause);
            }
            self.next_round = now + self.pause;
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        }
        Ok(())
    }
}

impl Dial for Dialer<Connected> {
    fn advance(&mut self, now: Instant) -> Result<Attempt<Connected>> {
        Dialer::advance(self, now)
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
}

fn nobody_listens() -> Error {
    error!(
        Refused,
        "nothing listens there; check that the server runs, with the same device and options.setup"
    )
}
