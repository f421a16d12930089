//! A logger for programs that have no Rust logger of their own: stderr, or a handler.

use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, PoisonError, RwLock};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::cancel::Shield;

pub type Handler = Arc<dyn Fn(Level, &str) + Send + Sync>;

static HANDLER: RwLock<Option<Handler>> = RwLock::new(None);
static INSTALLED: AtomicBool = AtomicBool::new(false);

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let _shield = Shield::new();
        let handler = HANDLER.read().unwrap_or_else(PoisonError::into_inner).clone();
        let text = record.args().to_string();
        match handler {
            Some(handler) => handler(record.level(), &text),
            None => to_stderr(&text),
        }
    }

    fn flush(&self) {}
}

/// Starts logging at the level in `$RDMAKIT_LOG`, unless the process has a logger already.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if log::set_logger(&Logger).is_err() {
            return;
        }
        INSTALLED.store(true, Relaxed);
        log::set_max_level(LevelFilter::Warn);
        let text = std::env::var("RDMAKIT_LOG").unwrap_or_default();
        match text.trim().parse() {
            Ok(level) => log::set_max_level(level),
            Err(_) if text.trim().is_empty() => {}
            Err(_) => {
                log::warn!("RDMAKIT_LOG is {text:?}; it must be off, error, warn, info, debug or trace")
            }
        }
    });
}

/// Sends messages up to `level` to `handler`, or to stderr.
pub fn set_handler(level: LevelFilter, handler: Option<Handler>) {
    install();
    *HANDLER.write().unwrap_or_else(PoisonError::into_inner) = handler;
    log::set_max_level(level);
}

/// A warning that a program without any logger must see too.
pub fn announce(text: &str) {
    if INSTALLED.load(Relaxed) || log::max_level() != LevelFilter::Off {
        log::warn!("{text}");
    } else {
        to_stderr(text);
    }
}

fn to_stderr(text: &str) {
    without_sigpipe(|| io::stderr().write_all(format!("rdmakit: {text}\n").as_bytes()));
}

/// Runs a write that must not raise SIGPIPE, which C programs do not ignore by default.
#[allow(unsafe_code)]
fn without_sigpipe(write: impl FnOnce() -> io::Result<()>) {
    let [mut pipe, mut before, mut pending] = [MaybeUninit::uninit(); 3];
    // SAFETY: each set is filled before it is read, and the thread's mask is put back.
    unsafe {
        libc::sigemptyset(pipe.as_mut_ptr());
        libc::sigaddset(pipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, pipe.as_ptr(), before.as_mut_ptr());
        libc::sigpending(pending.as_mut_ptr());
        // One that was pending already is the program's own.
        let was_pending = libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1;
        if write().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) && !was_pending {
            libc::sigtimedwait(pipe.as_ptr(), ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
}
