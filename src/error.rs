//! The one error type: a kind for programs to branch on, and a sentence for people.

use std::sync::Arc;
use std::{fmt, io};

use rustix::process::{Resource, getrlimit};

use crate::thin::StaticOrArc;

/// What every fallible call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. Each has an `RDK_E*` twin in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad argument, address or option. A connection stays usable.
    Invalid,
    /// The timeout passed, or a call with no time to wait would block. A connection stays usable.
    TimedOut,
    /// The peer closed in good order; on a plain connection, any disconnect.
    Closed,
    /// The peer or the path died.
    Lost,
    /// A message does not fit. A connection stays usable.
    MessageSize,
    /// A key, a bound or a right forbids the access.
    Access,
    /// Nothing listens there, or the listener said no.
    Refused,
    /// Memory, locked memory or descriptors ran out.
    NoMemory,
    /// The device or the connection cannot do that.
    NotSupported,
    /// The handle was shut down.
    Shutdown,
    /// No usable device.
    NoDevice,
    /// Something else listens on that port.
    AddressInUse,
    /// The peer speaks another wire or version.
    Protocol,
    /// The name does not resolve, or no device reaches the address.
    Unreachable,
    /// The operating system or the device failed a call.
    System,
    /// A bug in rdmakit.
    Internal,
}

/// A failure, which displays as the step, the cause and, where there is one, the remedy.
///
/// If the system reported it, that [`io::Error`] is its [`source`](std::error::Error::source).
/// Errors are equal if their kinds and sentences are.
#[derive(Clone)]
pub struct Error(StaticOrArc<(ErrorKind, &'static str), Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<io::Error>>,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.get().map_or_else(|fixed| fixed.0, |details| details.kind)
    }

    /// The sentence that it displays as.
    pub fn message(&self) -> &str {
        self.0.get().map_or_else(|fixed| fixed.1, |details| &details.message)
    }

    /// For "would block" and "out of memory", which must not allocate.
    pub(crate) const fn fixed(failure: &'static (ErrorKind, &'static str)) -> Self {
        Self(StaticOrArc::from_static(failure))
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::made(kind, message.into(), None)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self::new(kind, message.to_string())
    }

    fn made(kind: ErrorKind, message: String, source: Option<Arc<io::Error>>) -> Self {
        Self(StaticOrArc::new(Details { kind, message, source }))
    }

    fn system_error(&self) -> Option<&Arc<io::Error>> {
        self.0.get().ok()?.source.as_ref()
    }

    /// The same source in other words.
    #[cold]
    pub(crate) fn reworded(&self, kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::made(kind, message.to_string(), self.system_error().cloned())
    }

    /// The same cause under another kind.
    #[cold]
    pub(crate) fn into_kind(self, kind: ErrorKind) -> Self {
        if kind == self.kind() { self } else { self.reworded(kind, &self) }
    }

    /// Names the step that the failure interrupted.
    #[cold]
    pub(crate) fn during(self, step: impl fmt::Display) -> Self {
        self.reworded(self.kind(), format_args!("{step}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Error").field("kind", &self.kind()).field("message", &self.message()).finish()
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind(), self.message()) == (other.kind(), other.message())
    }
}

impl Eq for Error {}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.system_error().map(|source| &**source as _)
    }
}

/// The nearest [`io::ErrorKind`]. [`io::Error::downcast`] gives the original back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind::*;
        let kind = match error.kind() {
            ErrorKind::Invalid | ErrorKind::MessageSize => InvalidInput,
            ErrorKind::TimedOut => TimedOut,
            ErrorKind::Closed => BrokenPipe,
            ErrorKind::Lost => ConnectionReset,
            ErrorKind::Access => PermissionDenied,
            ErrorKind::Refused => ConnectionRefused,
            ErrorKind::NoMemory => OutOfMemory,
            ErrorKind::NotSupported => Unsupported,
            // Not `Interrupted`, which callers retry.
            ErrorKind::Shutdown => ConnectionAborted,
            ErrorKind::NoDevice => NotFound,
            ErrorKind::AddressInUse => AddrInUse,
            ErrorKind::Protocol => InvalidData,
            ErrorKind::Unreachable => HostUnreachable,
            ErrorKind::System | ErrorKind::Internal => Other,
        };
        Self::new(kind, error)
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(cause: io::Error) -> Self {
        let (kind, remedy) = match cause.raw_os_error().unwrap_or(0) {
            libc::EMFILE => (ErrorKind::NoMemory, "; raise the limit with `ulimit -n`"),
            libc::EFBIG => (
                ErrorKind::NoMemory,
                "; the file-size limit covers shared memory too. Raise it with `ulimit -f`",
            ),
            libc::ENOMEM | libc::ENOBUFS | libc::ENFILE => (ErrorKind::NoMemory, ""),
            libc::EADDRINUSE => (ErrorKind::AddressInUse, "; choose another port, or 0 for a free one"),
            libc::EACCES | libc::EPERM => (ErrorKind::Access, ""),
            libc::EOPNOTSUPP | libc::ENOSYS => (ErrorKind::NotSupported, ""),
            libc::ECONNREFUSED => (ErrorKind::Refused, ""),
            libc::ETIMEDOUT => (ErrorKind::TimedOut, ""),
            libc::EINVAL | libc::EFAULT => (ErrorKind::Invalid, ""),
            libc::ENODEV | libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT => (ErrorKind::Unreachable, ""),
            libc::ENETUNREACH | libc::EHOSTUNREACH => (ErrorKind::Unreachable, ""),
            _ => (ErrorKind::System, ""),
        };
        Self::made(kind, format!("{cause}{remedy}"), Some(Arc::new(cause)))
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(cause: rustix::io::Errno) -> Self {
        io::Error::from(cause).into()
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::fixed(&(ErrorKind::NoMemory, "out of memory"))
    }
}

/// Names the step that a result's failure interrupted.
pub(crate) trait During<T> {
    fn during(self, step: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> During<T> for Result<T, E> {
    fn during(self, step: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| cause.into().during(step))
    }
}

/// Explains a failure to create something that a NIC pins in memory.
pub(crate) fn pinning_error(cause: io::Error, what: &str, bytes: Option<usize>) -> Error {
    let need = bytes.map(|bytes| format!(" of {} KiB", bytes.div_ceil(1024))).unwrap_or_default();
    let cause = match (cause.raw_os_error(), getrlimit(Resource::Memlock).current) {
        // The kernel answers EPERM when the limit is zero.
        (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => {
            let message = format!(
                "{cause}; the locked-memory limit is {} KiB in all. Raise it with `ulimit -l unlimited` in a shell, \
                 `--ulimit memlock=-1` for Docker, or `LimitMEMLOCK=infinity` for systemd",
                limit / 1024
            );
            Error::from(cause).reworded(ErrorKind::NoMemory, message)
        }
        _ => cause.into(),
    };
    cause.during(format_args!("creating {what}{need}"))
}

/// Builds an [`Error`] from a kind's name and format arguments.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::formatted($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`]. Its arguments are moved, so that the path that does not fail need not keep
/// them in memory.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::out_of_line(move || $crate::error::error!($($error)+)))
    };
}

#[cold]
#[inline(never)]
pub(crate) fn out_of_line(make: impl FnOnce() -> Error) -> Error {
    make()
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};
