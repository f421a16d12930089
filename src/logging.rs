//! A logger for programs that have no Rust logger of their own: stderr, or a handler.

use std::fs::File;
use std::io::{self, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::FromRawFd;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, PoisonError, RwLock};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::control;

pub type Handler = Arc<dyn Fn(Level, &str) + Send + Sync>;

static HANDLER: RwLock<Option<Handler>> = RwLock::new(None);
static INSTALLED: AtomicBool = AtomicBool::new(false);

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let handler = HANDLER.read().unwrap_or_else(PoisonError::into_inner).clone();
        let text = record.args().to_string();
        control::call(|| match handler {
            Some(handler) => handler(record.level(), &text),
            None => to_stderr(&text),
        })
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

/// Goes around the lock of `io::stderr`, which a forked child may inherit without its owner.
#[allow(unsafe_code)]
fn to_stderr(text: &str) {
    // SAFETY: the descriptor is only written to, and never closed.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    without_sigpipe(|| stderr.write_all(format!("rdmakit: {text}\n").as_bytes()));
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

#[cfg(test)]
mod tests {
    /// As in a forked child, where the lock's owner never comes back.
    #[test]
    fn a_line_does_not_wait_for_the_lock_of_stderr() {
        let held = std::io::stderr().lock();
        let (done, is_done) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            super::to_stderr("this line is a test's");
            done.send(())
        });
        let outcome = is_done.recv_timeout(std::time::Duration::from_secs(60));
        drop(held);
        assert_eq!(outcome, Ok(()));
    }
}
