//! The transport between the processes of one machine. Nothing read from shared memory is trusted.
//!
//! Each process has a heap that its peers map. A `directory` at its start holds the doorbells, and leads to a
//! `channel` for each connected queue pair: a `ring` of requests and one of responses. A `link` is the socket
//! that hands the heap over, wakes a sleeper, and tells of death.

pub mod channel;
pub mod datagram;
pub mod directory;
pub mod fabric;
pub mod inlet;
pub mod link;
pub mod loans;
pub mod node;
pub mod outlet;
pub mod ring;
pub mod socket;
mod spares;
pub mod visitor;
