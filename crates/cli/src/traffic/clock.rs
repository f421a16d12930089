//! Warms a loop up, and then times it in slices.

use std::time::{Duration, Instant};

use crate::failure::Failure;

/// The client's end of a job.
pub trait Steps {
    const OPERATIONS_PER_STEP: u64 = 1;

    fn run(&mut self, count: u64) -> Result<(), Failure>;

    /// Waits for what is in flight.
    fn settle(&mut self) -> Result<(), Failure>;

    /// Checks what could not be checked on the clock.
    fn finish(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}

/// How the client's end runs.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The reads or writes to keep posted. With none, each is waited for.
    pub depth: u16,
    /// Whether each step is timed alone, rather than some microseconds' worth.
    pub single_steps: bool,
    /// A fifth of this is spent on warming up.
    pub expected: Duration,
}

/// What the client's end found, once all that it sent had arrived.
pub struct Timing {
    pub operations: u64,
    pub elapsed: Duration,
}

/// Long enough for the readings of the clock not to count.
const SLICE: Duration = Duration::from_micros(20);

/// `watch` gets each slice's nanoseconds and operations, and says whether to go on.
pub fn time<S: Steps>(
    mut steps: S,
    pace: Pace,
    mut watch: impl FnMut(f64, u64) -> bool,
) -> Result<Timing, Failure> {
    let fit_in_a_slice = warm_up(&mut steps, pace.expected / 5)?;
    let count = if pace.single_steps { 1 } else { fit_in_a_slice };
    let (start, mut operations) = (Instant::now(), 0);
    loop {
        let before = Instant::now();
        steps.run(count)?;
        let ns = before.elapsed().as_nanos() as f64;
        operations += count * S::OPERATIONS_PER_STEP;
        if !watch(ns, count * S::OPERATIONS_PER_STEP) {
            break;
        }
    }
    steps.settle()?;
    let elapsed = start.elapsed();
    steps.finish().map(|()| Timing { operations, elapsed })
}

/// Gives how many steps make a slice.
fn warm_up(steps: &mut impl Steps, limit: Duration) -> Result<u64, Failure> {
    // The first step takes the page faults, which would spoil the estimate.
    steps.run(1).and_then(|()| steps.settle())?;
    let (start, mut count) = (Instant::now(), 0);
    while count == 0 || start.elapsed() < limit {
        let more = count / 4 + 1;
        steps.run(more)?;
        count += more;
    }
    let per_slice = count as f64 * SLICE.div_duration_f64(start.elapsed().max(SLICE));
    steps.settle().map(|()| per_slice as u64 + 1)
}
