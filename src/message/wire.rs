//! The two wires, and what each means for the queues of a connection.

use super::{Credits, Greeting, Header};

/// It is chosen once, in the settings. A [`Sender`](super::Sender) and a [`Receiver`](super::Receiver) keep the choice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Framed,
    /// One message is one bare SEND.
    Plain,
}

impl Wire {
    /// Whether an end may post what the program has not asked for: a hello, credits, probes and a close.
    pub fn has_control_traffic(self) -> bool {
        self == Self::Framed
    }

    /// Whether a sender waits for credits. If not, only RNR retries hold it up.
    pub fn has_credits(self) -> bool {
        self == Self::Framed
    }

    pub fn header_len(self) -> usize {
        match self {
            Self::Framed => Header::LEN,
            Self::Plain => 0,
        }
    }

    pub fn smallest_payload(self) -> u32 {
        match self {
            Self::Framed => Greeting::SMALLEST_FRAME,
            Self::Plain => 1,
        }
    }

    /// For a receive queue of its own. With their spare buffers, the two take about the same memory.
    pub fn default_window(self) -> u32 {
        match self {
            Self::Framed => 32,
            Self::Plain => 24,
        }
    }

    /// The largest window that fits a queue of this depth, with its spare buffers.
    pub fn largest_window(self, depth: u32) -> u32 {
        match self {
            Self::Framed => depth.saturating_sub(Credits::spare_buffers(depth)),
            Self::Plain => depth * 2 / 3,
        }
    }

    /// The buffers beyond the window. A plain peer cannot know that freed ones wait to be posted
    /// together, so there they stand in for those.
    pub fn spare_buffers(self, window: u32) -> u32 {
        match self {
            Self::Framed => Credits::spare_buffers(window),
            Self::Plain => Credits::threshold(window) - 1,
        }
    }
}
