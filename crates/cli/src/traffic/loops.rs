//! Runs either end of a job. Any failed call or wrong byte ends it with no figure.

use rdmakit::Conn;

use super::clock::{Pace, Timing, time};
use super::messages::{self, Batches, RoundTrips, Sender};
use super::transfers::{self, Initiator};
use super::{Case, Job};
use crate::failure::Failure;

/// Follows a client until it closes.
pub fn follow(conn: Conn, job: Job) -> Result<(), Failure> {
    let size = job.size as usize;
    match job.case {
        Case::Latency | Case::Stream => messages::receive(&conn, size, job.case == Case::Latency),
        Case::Batch => messages::receive_in_place(&conn, size),
        Case::Read | Case::Write => transfers::be_target(&conn, size),
    }
}

/// Runs the client's end. `watch` gets each slice's nanoseconds and operations, and says whether to go on.
pub fn lead(
    conn: Conn,
    job: Job,
    pace: Pace,
    watch: impl FnMut(f64, u64) -> bool,
) -> Result<Timing, Failure> {
    let (conn, size) = (&conn, job.size as usize);
    let run = || match job.case {
        Case::Latency => time(RoundTrips::new(conn, size)?, pace, watch),
        Case::Stream => time(Sender::new(conn, size)?, pace, watch),
        Case::Batch => time(Batches::new(conn, size)?, pace, watch),
        Case::Read | Case::Write => {
            time(Initiator::new(conn, size, job.case == Case::Write, pace.depth)?, pace, watch)
        }
    };
    // The server was reached, so whatever the cause, it is the measurement that failed.
    run().map_err(|failure| Failure::failed(failure.why))
}
