//! A verbs and rdma_cm provider in software, between the processes of one user on one machine.
//!
//! [`abi`] has the functions of libibverbs and librdmacm; [`settings`] says how the device is configured.
//!
//! Imports run one way: `abi`, `runtime`, `cm`, `verbs`, `progress`, `qp`, `shm`, `queue`, `mem`, and the single
//! files. `docs/architecture.md` follows a send and a receive through them.

pub mod abi;
mod cancel;
mod cm;
mod device;
mod error;
mod exports;
mod faults;
mod ffi;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(test)]
mod link_tests;
mod mem;
mod numbers;
#[cfg(test)]
mod poll_tests;
mod progress;
mod qp;
mod queue;
mod report;
#[cfg(test)]
mod ring_tests;
mod runtime;
pub mod settings;
mod shm;
mod sockaddr;
mod sync;
mod timers;
mod verbs;

pub use report::serve_as_drop_in;
