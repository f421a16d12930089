//! The one error type: a kind for programs to branch on, and a sentence for people.

use std::borrow::Cow;
use std::{fmt, io};

use rustix::process::{Resource, getrlimit};

/// What every fallible call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. Each has an `RDK_E*` twin in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    // Borrowed for "would block", which must not allocate.
    message: Cow<'static, str>,
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The sentence that it displays as.
    pub fn message(&self) -> &str {
        &self.message
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind, message: message.into() }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self::new(kind, message.as_str().map_or_else(|| Cow::Owned(message.to_string()), Cow::Borrowed))
    }

    /// The same cause under another kind.
    pub(crate) fn into_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Names the step that the failure interrupted.
    #[cold]
    pub(crate) fn during(self, step: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{step}: {}", self.message))
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(cause: io::Error) -> Self {
        let (kind, remedy) = match cause.raw_os_error().unwrap_or(0) {
            libc::EMFILE => (ErrorKind::NoMemory, "; raise the limit with `ulimit -n`"),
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
        Self::new(kind, format!("{cause}{remedy}"))
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(cause: rustix::io::Errno) -> Self {
        io::Error::from(cause).into()
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::new(ErrorKind::NoMemory, "out of memory")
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
        (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => error!(
            NoMemory,
            "{cause}; the locked-memory limit is {} KiB in all. Raise it with `ulimit -l unlimited` in a shell, \
             `--ulimit memlock=-1` for Docker, or `LimitMEMLOCK=infinity` for systemd",
            limit / 1024
        ),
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
