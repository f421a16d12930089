//! Swaps one record over TCP, for programs that connect queue pairs by hand.

use std::time::{Duration, Instant};

use super::dialer::Dialer;
use super::swap::Swap;
use super::swap_listener::SwapListener;
use crate::address::{Address, bind_first};
use crate::error::{Result, ensure, error};
use crate::wait::{self, Attempt, Signal, Timeout};

/// Which end of an [`exchange`] this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Waits at the address for the first caller that sends a whole record.
    Listen,
    /// Calls the address, again and again until something listens.
    Connect,
}

/// Sends `mine` and returns the peer's record of the same length. No byte is added, and neither end
/// waits for the other before it sends, so the peer can be any program that swaps such a record.
pub fn exchange(address: &str, side: Side, mine: &[u8], timeout: Timeout) -> Result<Vec<u8>> {
    const LONGEST: usize = 1 << 20;
    let len = mine.len();
    ensure!((1..=LONGEST).contains(&len), Invalid, "a record has 1 to {LONGEST} bytes, not {len}");
    let (parsed, signal) = (Address::parse(address)?, Signal::new()?);
    let record = match side {
        Side::Listen => {
            let mut listener = bind_first(address, parsed.to_listen()?, |local| {
                SwapListener::open(local, &signal, mine, len, Timeout::Forever, None)
            })?;
            wait::until(&signal, timeout, Duration::ZERO, |_| {
                Ok(listener
                    .next(Instant::now())?
                    .map_or(Attempt::Idle(None), |swap| Attempt::Done(swap.incoming)))
            })?
        }
        Side::Connect => {
            let (mine, caller) = (mine.to_vec(), signal.clone());
            let mut dialer = Dialer::new(address, parsed.to_connect()?, timeout, move |peer| {
                Ok(Box::new(Swap::connect(peer, &caller, &mine, len)?))
            });
            wait::until(&signal, Timeout::Forever, Duration::ZERO, |_| dialer.advance(Instant::now()))?
        }
    };
    record.ok_or_else(|| error!(TimedOut, "no peer sent its record to {address:?} in time"))
}
