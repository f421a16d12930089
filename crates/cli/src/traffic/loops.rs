//! Calls the timing loops of `benches/measure`, through `link.c`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::time::Duration;

use rdmakit::Conn;

use super::Job;
use crate::failure::Failure;

/// What the client's end found, once all that it sent had arrived.
#[repr(C)]
pub struct Timing {
    pub operations: f64,
    pub mean_ns: f64,
    median_ns: f64,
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

#[repr(C)]
struct Watcher {
    saw_slice: unsafe extern "C-unwind" fn(*mut c_void, f64, u64) -> bool,
    state: *mut c_void,
    single_steps: bool,
}

#[repr(C)]
struct Order {
    name: *const c_char,
    size: usize,
    depth: c_int,
    seconds: f64,
    watcher: *const Watcher,
}

unsafe extern "C-unwind" {
    fn play_case(conn: *mut c_void, order: *const Order) -> Timing;
}

/// How the loops fail: a call had an error, or a wrong byte arrived.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn unwind_case(why: *const c_char) -> ! {
    // SAFETY: `fail` in link.c passes a C string.
    let why = unsafe { CStr::from_ptr(why) }.to_string_lossy();
    resume_unwind(Box::new(Failure::failed(why)))
}

fn play(conn: Conn, job: Job, pace: Option<(Pace, &Watcher)>) -> Result<Timing, Failure> {
    let order = Order {
        name: job.case.name().as_ptr(),
        size: job.size as usize,
        depth: pace.map_or(0, |(pace, _)| pace.depth.into()),
        seconds: pace.map_or(0.0, |(pace, _)| pace.expected.as_secs_f64()),
        watcher: pace.map_or(ptr::null(), |(_, watcher)| watcher),
    };
    // SAFETY: the order outlives the call, which takes the connection over. The C is built to be unwound.
    catch_unwind(AssertUnwindSafe(|| unsafe { play_case(conn.into_raw(), &order) }))
        .map_err(|payload| *payload.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Follows a client until it closes.
pub fn follow(conn: Conn, job: Job) -> Result<(), Failure> {
    play(conn, job, None).map(drop)
}

/// Runs the client's end. `watch` gets each slice's nanoseconds and operations, and says whether to go on.
pub fn lead<F: FnMut(f64, u64) -> bool>(
    conn: Conn,
    job: Job,
    pace: Pace,
    mut watch: F,
) -> Result<Timing, Failure> {
    unsafe extern "C-unwind" fn saw_slice<F: FnMut(f64, u64) -> bool>(
        watch: *mut c_void,
        ns: f64,
        operations: u64,
    ) -> bool {
        // SAFETY: it is the `watch` of the `lead` that is running, which nothing else uses meanwhile.
        unsafe { (*watch.cast::<F>())(ns, operations) }
    }
    let watcher = Watcher {
        saw_slice: saw_slice::<F>,
        state: (&raw mut watch).cast(),
        single_steps: pace.single_steps,
    };
    play(conn, job, Some((pace, &watcher)))
}
