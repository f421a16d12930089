//! Where explanations and traces go: to `log`, or to stderr under the preload library.

use std::fmt::Arguments;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::settings::Settings;

static DROP_IN: AtomicBool = AtomicBool::new(false);
static QUIET: AtomicBool = AtomicBool::new(false);
static TRACE: AtomicBool = AtomicBool::new(false);

/// Says that the program knows nothing of this crate. Explanations and traces then go to stderr instead of
/// `log`.
pub fn serve_as_drop_in() {
    DROP_IN.store(true, Relaxed);
}

pub fn configure(settings: &Settings) {
    QUIET.store(settings.quiet, Relaxed);
    TRACE.store(settings.trace, Relaxed);
}

#[inline]
pub fn tracing() -> bool {
    TRACE.load(Relaxed)
}

#[cold]
pub fn explanation(text: Arguments<'_>) {
    if !QUIET.load(Relaxed) {
        line(text);
    }
}

pub fn line(text: Arguments<'_>) {
    write(log::Level::Debug, text);
}

/// For trouble that no call of the program's will report.
pub fn warning(text: Arguments<'_>) {
    write(log::Level::Warn, text);
}

#[cold]
fn write(level: log::Level, text: Arguments<'_>) {
    if DROP_IN.load(Relaxed) {
        // One write and no lock: lines stay whole, and a forked child cannot deadlock.
        let _ = rustix::io::write(rustix::stdio::stderr(), format!("softverbs: {text}\n").as_bytes());
    } else {
        let _deferred = crate::cancel::defer();
        // The device may be half way through a change, and its callers are C functions.
        let _ = catch_unwind(AssertUnwindSafe(|| log::log!(level, "{text}")));
    }
}

macro_rules! explain {
    ($($text:tt)+) => { $crate::report::explanation(format_args!($($text)+)) };
}
pub(crate) use explain;

/// The names of the bits set in `mask`, given the name of each bit from the lowest up.
pub fn bit_names(mask: u32, prefix: &str, names: &[&str]) -> String {
    let name = |bit: usize| names.get(bit).map_or(format!("bit {bit}"), |name| format!("{prefix}{name}"));
    (0..32).filter(|bit| mask >> bit & 1 == 1).map(name).collect::<Vec<_>>().join(" | ")
}
