//! Connections. Each module imports only those listed after it.
//!
//! | module | owns |
//! |---|---|
//! | `api`, `loan`, `info` | [`Conn`], and what it lends out |
//! | `calls` | the state of one call, and its step |
//! | `driver` | the lock, the waiting, and the guard against unwinding |
//! | `session` | the completion queue, from which it routes to the parts below |
//! | `life`, `keepalive` | the handshake, the timers, the close, and the cause of the end |
//! | `rma` | reads, writes, atomics and posted work |
//! | `rx`, `tx` | messages in and out |
//! | `sq` | the send queue |

mod api;
#[allow(unsafe_code)]
mod calls;
mod connected;
mod driver;
mod info;
mod keepalive;
mod life;
mod link;
#[allow(unsafe_code)]
mod loan;
#[allow(unsafe_code)]
mod rma;
mod rx;
mod session;
#[allow(unsafe_code)]
mod sq;
mod tx;
mod work;

pub use self::api::Conn;
pub(crate) use self::connected::{Connected, Dial, Ends, Peer};
pub use self::info::{ConnInfo, Counters};
pub(crate) use self::link::Link;
pub use self::loan::{Loan, Reservation};
pub(crate) use self::work::Work;
pub use self::work::{Op, Outcome};
