//! Failures, and the exit statuses that tell them apart.

use rdmakit::ErrorKind;
use serde::{Deserialize, Serialize};

pub const SUCCESS: u8 = 0;
pub const FAILED: u8 = 1;
/// As clap's own.
pub const USAGE: u8 = 2;
pub const NO_DEVICE: u8 = 3;
pub const NOT_REACHED: u8 = 4;

/// Why a subcommand failed, and the status to exit with.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "error")]
    pub why: String,
    pub status: u8,
}

impl Failure {
    pub fn failed(why: impl Into<String>) -> Self {
        Self { status: FAILED, why: why.into() }
    }

    pub fn usage(why: impl Into<String>) -> Self {
        Self { status: USAGE, why: why.into() }
    }
}

impl From<rdmakit::Error> for Failure {
    fn from(cause: rdmakit::Error) -> Self {
        let status = match cause.kind() {
            ErrorKind::Invalid => USAGE,
            ErrorKind::NoDevice => NO_DEVICE,
            ErrorKind::Refused | ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Protocol => {
                NOT_REACHED
            }
            _ => FAILED,
        };
        Self { status, why: in_command_terms(&cause) }
    }
}

/// The library's errors speak to a programmer; here the same choices are flags.
pub fn in_command_terms(cause: &rdmakit::Error) -> String {
    const TERMS: [(&str, &str); 4] = [
        ("the server runs", "`rdmakit ping --listen` runs"),
        ("options.setup", "choice of --tcp"),
        ("options.gid", "--gid"),
        ("TCP setup", "--tcp"),
    ];
    TERMS.iter().fold(cause.to_string(), |text, (theirs, ours)| text.replace(theirs, ours))
}
