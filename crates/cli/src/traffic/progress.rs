//! A live line on stderr, if that is a terminal. Its own thread draws it, so that no sample includes that.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(200);

/// Disappears when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    totals: Arc<Totals>,
}

#[derive(Default)]
struct Totals {
    operations: AtomicU64,
    ns: AtomicU64,
}

impl Progress {
    /// `figure` words the mean nanoseconds of an operation so far.
    pub fn new(activity: String, figure: impl Fn(f64) -> String + Clone + Send + Sync + 'static) -> Self {
        let totals = Arc::<Totals>::default();
        let shown = totals.clone();
        let style =
            ProgressStyle::with_template("{spinner} {elapsed} {msg}{figure}").expect("a valid template");
        let style =
            style.tick_chars(r"-\|/ ").with_key("figure", move |_: &ProgressState, out: &mut dyn Write| {
                if let operations @ 1.. = shown.operations.load(Relaxed) {
                    // It writes to a string.
                    let _ = write!(out, ": {}", figure(shown.ns.load(Relaxed) as f64 / operations as f64));
                }
            });
        let bar = ProgressBar::new_spinner().with_style(style).with_message(activity);
        if !bar.is_hidden() {
            bar.enable_steady_tick(REDRAW);
        }
        Self { bar, totals }
    }

    pub fn waiting(activity: String) -> Self {
        Self::new(activity, |_| String::new())
    }

    #[inline]
    pub fn update(&self, operations: u64, ns: f64) {
        self.totals.operations.store(operations, Relaxed);
        self.totals.ns.store(ns as u64, Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
