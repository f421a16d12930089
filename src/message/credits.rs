//! Credit flow control: a frame is sent only when the peer has a buffer posted for it.
//!
//! Each data frame costs a credit, which returns in any later frame once the buffer is posted
//! again. When half a window is owed, a frame is sent just for that. Such frames cost no credit:
//! at most two are unread at once, because the peer must read one, and post
//! its buffer again, before it can spend the credits in it and so cause another.

use crate::error::{Result, ensure};

pub struct Credits {
    /// The frames that this end has paid for, and how many it may have paid for by now.
    spent: u64,
    send_limit: u64,
    peer_window: u64,
    /// The same of the peer, by this end's count.
    received: u64,
    receive_limit: u64,
    /// Credits to return.
    owed: u32,
    /// The [`threshold`](Self::threshold) of this end's window.
    due: u32,
}

impl Credits {
    /// The buffers beyond the window: two for credit frames, whatever the peer's window, one for an
    /// abort and one for the close. The hello comes before those.
    pub const SPARE_BUFFERS: u32 = 4;

    pub fn new(window: u32) -> Self {
        let (receive_limit, due) = (window.into(), Self::threshold(window));
        Self { spent: 0, send_limit: 0, peer_window: 0, received: 0, receive_limit, owed: 0, due }
    }

    /// How many owed credits make a frame of their own.
    #[inline]
    pub fn threshold(window: u32) -> u32 {
        window.div_ceil(2)
    }

    pub(super) fn open(&mut self, peer_window: u32) {
        (self.send_limit, self.peer_window) = (peer_window.into(), peer_window.into());
    }

    #[inline(always)]
    pub fn available(&self) -> u64 {
        self.send_limit - self.spent
    }

    /// The credits that are sure to be available once the peer has read everything.
    pub fn assured(&self) -> u64 {
        self.peer_window + 1 - u64::from(Self::threshold(self.peer_window as u32))
    }

    pub(super) fn peer_window(&self) -> u64 {
        self.peer_window
    }

    /// The frames that this end has paid for.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// The frames that the peer has paid for.
    pub fn received(&self) -> u64 {
        self.received
    }

    #[inline(always)]
    pub(super) fn spend(&mut self) {
        self.spent += 1;
    }

    /// Takes a frame's returned credits, and if it `is_paid` counts it against the window.
    #[inline(always)]
    pub(super) fn take(&mut self, returned: u16, is_paid: bool) -> Result<()> {
        let (send_limit, received) =
            (self.send_limit + u64::from(returned), self.received + u64::from(is_paid));
        ensure!(
            received <= self.receive_limit && send_limit - self.spent <= self.peer_window,
            Protocol,
            "a frame spent or returned credits that it did not have"
        );
        (self.send_limit, self.received) = (send_limit, received);
        Ok(())
    }

    /// Counts buffers that are posted again.
    #[inline]
    pub(super) fn owe(&mut self, buffers: u32) {
        self.owed += buffers;
    }

    /// Whether a frame must go now, if `freed` more buffers were posted.
    #[inline(always)]
    pub fn is_due(&self, freed: u32) -> bool {
        self.owed + freed >= self.due
    }

    /// The credits to return in a frame that is certain to be sent.
    #[inline(always)]
    pub(super) fn repay(&mut self) -> u16 {
        if self.owed == 0 {
            return 0;
        }
        self.receive_limit += u64::from(self.owed);
        std::mem::take(&mut self.owed) as u16
    }
}
