//! A failed call: its `errno`, and why in the program's terms.

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Boxed, so that a `Result` on the data path fits in registers.
#[derive(Debug)]
pub struct Error(Box<(i32, String)>);

impl Error {
    /// Not a failure: the call must wait for another thread, and then be made again.
    pub const MUST_WAIT: i32 = libc::ERESTART;

    #[cold]
    pub fn new(errno: i32, why: std::fmt::Arguments<'_>) -> Self {
        Self(Box::new((errno, why.to_string())))
    }

    /// An outcome that correct programs meet, such as an empty queue, and that needs no explanation.
    pub fn routine(errno: i32) -> Self {
        Self(Box::new((errno, String::new())))
    }

    pub fn errno(&self) -> i32 {
        self.0.0
    }

    pub fn why(&self) -> &str {
        &self.0.1
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::new(errno.raw_os_error(), format_args!("the device could not get a system resource: {errno}"))
    }
}

/// `error!(EINVAL, "why")`
macro_rules! error {
    ($errno:ident, $($why:tt)+) => { $crate::error::Error::new(libc::$errno, format_args!($($why)+)) };
}

/// `ensure!(condition, EINVAL, "why")` returns the error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

/// Makes the call wait while the program holds events that it has not acknowledged.
pub fn wait_for_acks(unacknowledged: u32, ack: &str) -> Result {
    if unacknowledged == 0 {
        return Ok(());
    }
    let why = format_args!("waits for {unacknowledged} event(s) that were never acknowledged with {ack}");
    Err(Error::new(Error::MUST_WAIT, why))
}
