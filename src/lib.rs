//! RDMA connections, messages, reads, writes and atomics in a few calls, from C or Rust, on a NIC
//! or on an embedded software device.
//!
//! ```
//! use rdmakit::{Conn, Listener, Options, Timeout};
//!
//! let options = Options::default();
//! let listener = Listener::bind("localhost:0", &options)?;
//! let address = format!("localhost:{}", listener.port()?);
//! let client = std::thread::spawn(move || {
//!     let conn = Conn::connect(&address, &options)?;
//!     conn.send(b"hello", Timeout::Forever)?;
//!     conn.close()
//! });
//!
//! let conn = listener.accept(Timeout::Forever)?;
//! let mut buffer = [0; 64];
//! let len = conn.recv(&mut buffer, Timeout::Forever)?;
//! assert_eq!(&buffer[..len], b"hello");
//! client.join().unwrap()?;
//! # Ok::<(), rdmakit::Error>(())
//! ```

#![deny(unsafe_code)]
#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(feature = "capi"),
    allow(dead_code, unused_imports, reason = "some helpers serve only the C API")
)]

mod address;
#[allow(unsafe_code)]
mod cancel;
#[cfg(feature = "capi")]
#[allow(unsafe_code, missing_debug_implementations)]
mod capi;
mod cm;
mod conn;
mod control;
mod device;
mod domain;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod logging;
#[allow(unsafe_code)]
mod memory;
mod message;
mod options;
mod poller;
mod qp;
mod setup;
mod srq;
pub mod survey;
#[allow(unsafe_code)]
mod thin;
#[allow(unsafe_code)]
mod verbs;
mod wait;

pub use crate::conn::{Conn, ConnInfo, Counters, Loan, Op, Outcome, Reservation};
pub use crate::device::{DeviceInfo, Gid, GidKind, LinkLayer, PortInfo, devices};
pub use crate::domain::{Buffer, Domain, Local, Region};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::logging::install as log_to_stderr;
pub use crate::memory::{Access, Remote};
pub use crate::options::{Options, Setup};
pub use crate::poller::{Pollable, Poller};
pub use crate::qp::{QpAddress, QpState};
pub use crate::setup::{Listener, QueuePair, Request, Side, exchange};
pub use crate::srq::Srq;
pub use crate::wait::{Events, Timeout};
