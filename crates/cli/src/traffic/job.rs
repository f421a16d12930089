//! What a client asks of a server, in the private data of its connect: `rdmakit/1 CASE BYTES`.

use std::fmt::{self, Display, Formatter};

use crate::units;

const PROTOCOL: &str = "rdmakit/1";

/// What a job does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Latency,
    Stream,
    Batch,
    Read,
    Write,
}

impl Case {
    const ALL: [Self; 5] = [Self::Latency, Self::Stream, Self::Batch, Self::Read, Self::Write];

    fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Stream => "stream",
            Self::Batch => "batch",
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    /// As `--op` has it.
    pub fn op(self) -> &'static str {
        match self {
            Self::Latency | Self::Stream => "message",
            Self::Batch => "batch",
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    pub fn is_one_sided(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub case: Case,
    pub size: u64,
}

impl Job {
    pub fn encode(self) -> Vec<u8> {
        format!("{PROTOCOL} {} {}", self.case.name(), self.size).into()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = str::from_utf8(bytes).ok()?.split(' ').collect();
        let [PROTOCOL, name, size] = words[..] else { return None };
        let case = Case::ALL.into_iter().find(|case| case.name() == name)?;
        Some(Self { case, size: size.parse().ok()? })
    }
}

impl Display for Job {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let what = match self.case {
            Case::Latency => "round trips",
            Case::Stream => "messages",
            Case::Batch => "batched messages",
            Case::Read => "reads",
            Case::Write => "writes",
        };
        write!(out, "{what} of {}", units::size(self.size))
    }
}
