//! Owning handles over one provider table.
//!
//! Each handle keeps its parents alive and destroys its object when dropped, so any order of
//! dropping is a legal order of destruction. libibverbs and librdmacm are thread-safe, which is
//! why the handles may be shared.

mod cm;
mod context;
mod cq;
mod data_path;
mod fork;
mod pd;
mod provider;
mod qp;
mod srq;
mod work;

use std::io;
use std::ptr::NonNull;

pub use cm::{CmChannel, CmEvent, CmId, CmOption, CmParams, CmRoute, destination_gid};
pub use context::{AsyncEvent, Context};
pub use cq::{Completion, CompletionChannel, Completions, Cq, Filled, Status};
pub use fork::{Pass, PerProcess, ThisProcess, keep_from_children, stay_loaded};
pub use pd::{Mr, Pd};
pub use provider::Provider;
pub use qp::{Qp, QpKind, QpShape};
pub use srq::Srq;
pub use work::{Operation, RecvChain, SendList, Target};

/// Identifies a verbs object in the events that concern it.
pub type ObjectKey = usize;

/// A pointer to a live verbs object.
struct Raw<T>(NonNull<T>);

// SAFETY: verbs objects may be used and destroyed from any thread.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: verbs calls on one object may run concurrently.
unsafe impl<T> Sync for Raw<T> {}

impl<T> Raw<T> {
    /// Takes the result of a call that returns null and sets errno on failure.
    fn created(object: *mut T) -> io::Result<Self> {
        NonNull::new(object).map(Self).ok_or_else(io::Error::last_os_error)
    }

    fn ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    fn key(&self) -> ObjectKey {
        self.0.addr().get()
    }
}

/// Reads a status under each convention that providers use: an errno, its negative, or -1 and errno.
#[inline(always)]
fn status(code: libc::c_int) -> io::Result<()> {
    #[cold]
    fn cause(code: libc::c_int) -> io::Error {
        if code == -1 {
            io::Error::last_os_error()
        } else {
            io::Error::from_raw_os_error(code.saturating_abs())
        }
    }
    if code == 0 { Ok(()) } else { Err(cause(code)) }
}

/// Reads the status of a fetch from a non-blocking event channel: whether there was an event.
fn fetched(code: libc::c_int) -> bool {
    let outcome = status(code);
    if let Err(cause) = &outcome
        && cause.kind() != io::ErrorKind::WouldBlock
    {
        log::debug!("reading an event channel: {cause}");
    }
    outcome.is_ok()
}

/// Reports a failed destruction, which `Drop` cannot return.
fn destroyed(what: &str, code: libc::c_int) {
    if let Err(cause) = status(code) {
        log::warn!("destroying a {what}: {cause}");
    }
}

/// Verbs structs for which all zeros means "nothing set".
///
/// # Safety
/// All zeros must be a valid value of the type.
pub unsafe trait Blank: Sized {
    /// The value with every field zero.
    fn blank() -> Self {
        // SAFETY: the implementor's promise.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! blank {
    ($($name:ident)*) => {$(
        // SAFETY: a C struct of integers, raw pointers and unions of those.
        unsafe impl Blank for rdma_sys::$name {}
    )*};
}
blank!(ibv_ah_attr ibv_device_attr ibv_gid_entry ibv_port_attr ibv_qp_attr ibv_qp_init_attr ibv_qp_init_attr_ex);
blank!(ibv_recv_wr ibv_send_wr ibv_sge ibv_srq_init_attr_ex ibv_wc rdma_addrinfo);
