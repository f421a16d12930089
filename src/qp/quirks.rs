//! Where a transport departs from what InfiniBand and RoCE do. The data path asks here, once for each connection.

use crate::device::{LinkLayer, Port};

#[derive(Clone, Copy)]
pub struct Quirks {
    /// A send or write completes once TCP has it, which says nothing of the peer, and no retry timer ends a
    /// dead path. A read is answered only after all that came before it, so an empty one stands in for an ACK.
    pub completes_without_ack: bool,
    /// A read is answered with a write, so its destination needs the remote write right while it lasts.
    pub answers_reads_by_write: bool,
    /// siw takes a read's length from its first piece, whether or not there is one.
    pub lists_empty_reads: bool,
    pub lacks_immediates: bool,
    /// A message that finds no receive buffer ends the connection.
    pub lacks_rnr_retry: bool,
    /// The queue pair and its TCP connection end together: stopping one resets the other.
    pub ends_with_link: bool,
}

impl Quirks {
    pub fn of(port: &Port) -> Self {
        let is_iwarp = port.link == LinkLayer::Iwarp;
        Self {
            completes_without_ack: is_iwarp,
            answers_reads_by_write: is_iwarp,
            lists_empty_reads: is_iwarp,
            lacks_immediates: is_iwarp,
            lacks_rnr_retry: is_iwarp,
            ends_with_link: is_iwarp,
        }
    }
}
