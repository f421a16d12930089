//! A verbs and rdma_cm provider in software, between the processes of one user on one machine.
//!
//! [`abi`] has the functions of libibverbs and librdmacm; [`settings`] says how the device is configured.
//!
//! Each process has one *engine*, which holds every verbs object behind one biased lock. Two processes that
//! talk share a *link*: a pair of rings in shared memory that carries the requests of all their queue
//! pairs, and a Unix socket that wakes a sleeper and tells of death. The owner of the memory executes each
//! request, inside `poll_cq` when its program polls and on a progress thread when it does not. Memory from
//! [`abi::softverbs_alloc`] is mapped by peers, who then reach it with no help from its owner.

pub mod abi;
mod cm;
mod device;
mod engine;
mod error;
mod fabric;
mod qp;
mod report;
#[cfg(test)]
mod ring_tests;
pub mod settings;
mod shm;
mod sync;
mod verbs;

#[cfg(fuzzing)]
pub use engine::fuzz;
pub use report::serve_as_drop_in;
