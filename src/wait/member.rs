//! What a poller needs of the handles that it waits on.

use std::sync::Arc;

use super::{Attempt, Effort, Feed, Signal};

bitflags::bitflags! {
    /// What a poller reports of a listener or a connection.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Events: u32 {
        /// A listener has a caller: accept, or take the request, without waiting.
        const REQUEST = 1;
        /// A connection that was only started is established. Reported once.
        const CONNECTED = 2;
        /// A whole message is waiting. Reported for as long as one is.
        const READABLE = 4;
        /// There is room for the send that last would have blocked. Reported once for each time.
        const WRITABLE = 8;
        /// Polling the connection gives outcomes. Reported for as long as it does.
        const COMPLETION = 16;
        /// It is over, and has no other event that is watched. Reported until it is closed or removed.
        const CLOSED = 32;
    }
}

/// What a poller needs of a listener or a connection.
pub trait Member: Send + Sync {
    fn signal(&self) -> &Arc<Signal>;

    /// Advances it, and gives its events if there are any.
    fn poll(&self, effort: Effort, interest: Events) -> Attempt<Events>;

    /// Appends the feeds that its news can come by.
    fn append_feeds(&self, to: &mut Vec<Arc<dyn Feed>>) {
        self.signal().append_feeds(to);
    }

    /// Tells it that its poller has let it go.
    fn leave(&self) {}

    /// Whether polling finds news sooner than its signal brings it.
    fn is_worth_spinning_on(&self) -> bool {
        true
    }
}
