//! Connections: queue accounting, messages, transfers and waiting.

mod api;
mod closing;
mod connected;
mod core;
mod express;
mod handshake;
mod info;
mod lifecycle;
mod link;
mod recv;
mod send;
mod send_packed;
mod send_queue;
mod session;
mod transfer;
mod transfer_check;
mod transfer_post;
mod work;
mod zero_copy;

pub use self::api::Conn;
pub(crate) use self::connected::{Connected, Dial, Ends, Peer};
use self::core::{Core, Phase};
pub use self::info::{ConnInfo, Counters};
pub(crate) use self::link::Link;
use self::session::Session;
pub use self::work::{Op, Outcome};
pub use self::zero_copy::{Loan, Reservation};
