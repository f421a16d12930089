//! Ctrl-C ends a measurement early, and its figures are still printed. A second one does not wait for them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::Failure;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static MEASURING: AtomicBool = AtomicBool::new(false);

pub fn catch() -> Result<(), Failure> {
    let mut signals =
        Signals::new([SIGINT]).map_err(|cause| Failure::failed(format!("cannot catch Ctrl-C: {cause}")))?;
    std::thread::spawn(move || {
        signals.forever().next();
        INTERRUPTED.store(true, Relaxed);
        if MEASURING.load(Relaxed) {
            signals.forever().next();
        }
        pass_on();
    });
    Ok(())
}

/// Says whether there are figures to wait for.
pub fn set_measuring(measuring: bool) {
    MEASURING.store(measuring, Relaxed);
}

pub fn has_come() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Dies of the signal if it has come, so that a shell's loop around the command ends too.
pub fn pass_on() {
    if has_come() {
        emulate_default_handler(SIGINT).expect("SIGINT is a signal");
    }
}
