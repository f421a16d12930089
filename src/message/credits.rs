//! Credit flow control: a frame is sent only when the peer has a buffer posted for it.
//!
//! Each data frame costs a credit, which returns in any later frame once the buffer is posted
//! again. When half a window is owed, a frame is sent just for that. Such frames cost no credit:
//! at most two are unread at once, because the peer must read one, and post
//! its buffer again, before it can spend the credits in it and so cause another.

use super::Greeting;
use crate::error::{Result, ensure};

pub struct Credits {
    /// Frames that this end may send now, and at most.
    available: u32,
    peer_window: u32,
    /// All the credits that the peer has given.
    given: u64,
    /// All the credits that this end has given, and how many of them no frame has used yet.
    granted: u64,
    peer_has: u32,
    /// Credits to return.
    owed: u32,
    /// The [`threshold`](Self::threshold) of this end's window, and how far below it `owed` is.
    due: u32,
    until_due: u32,
}

impl Credits {
    /// The buffers beyond the window: two for credit frames, whatever the peer's window, one for the
    /// close, and perhaps one for an abort. The hello comes before those.
    pub fn spare_buffers(window: u32) -> u32 {
        3 + u32::from(Self::takes_aborts(window))
    }

    /// The smallest window is for ends that are short of buffers, so it spares none for that.
    pub fn takes_aborts(window: u32) -> bool {
        window > *Greeting::WINDOWS.start()
    }

    pub fn new(window: u32) -> Self {
        let (granted, due) = (window.into(), Self::threshold(window));
        Self {
            available: 0,
            given: 0,
            peer_window: 0,
            granted,
            peer_has: window,
            owed: 0,
            due,
            until_due: due,
        }
    }

    /// How many owed credits make a frame of their own.
    #[inline]
    pub fn threshold(window: u32) -> u32 {
        window.div_ceil(2)
    }

    pub(super) fn open(&mut self, peer_window: u32) {
        (self.available, self.peer_window, self.given) = (peer_window, peer_window, peer_window.into());
    }

    #[inline(always)]
    pub fn available(&self) -> u32 {
        self.available
    }

    /// The credits that are sure to be available once the peer has read everything.
    pub fn assured(&self) -> u32 {
        self.peer_window + 1 - Self::threshold(self.peer_window)
    }

    pub(super) fn peer_window(&self) -> u32 {
        self.peer_window
    }

    /// The frames that this end has paid for.
    pub fn spent(&self) -> u64 {
        self.given - u64::from(self.available)
    }

    /// The frames that the peer has paid for.
    pub fn received(&self) -> u64 {
        self.granted - u64::from(self.peer_has)
    }

    #[inline(always)]
    pub(super) fn spend(&mut self) {
        self.available -= 1;
    }

    /// Whether the peer has a credit to pay for a frame with.
    #[inline(always)]
    pub(super) fn expects_frame(&self) -> bool {
        self.peer_has > 0
    }

    /// Counts a frame that was expected.
    #[inline(always)]
    pub(super) fn count_frame(&mut self) {
        self.peer_has -= 1;
    }

    /// Takes the credits that a frame returns. Returns false, with nothing changed, if the peer cannot have had them.
    #[inline(always)]
    pub(super) fn try_regain(&mut self, returned: u16) -> bool {
        let available = self.available + u32::from(returned);
        if available <= self.peer_window {
            (self.available, self.given) = (available, self.given + u64::from(returned));
        }
        available <= self.peer_window
    }

    /// Takes a frame's returned credits, and if it `is_paid` counts it against the window.
    #[inline]
    pub(super) fn take(&mut self, returned: u16, is_paid: bool) -> Result<()> {
        ensure!(
            (!is_paid || self.expects_frame()) && (returned == 0 || self.try_regain(returned)),
            Protocol,
            "a frame spent or returned credits that it did not have"
        );
        if is_paid {
            self.count_frame();
        }
        Ok(())
    }

    /// Counts buffers that are posted again.
    #[inline]
    pub(super) fn owe(&mut self, buffers: u32) {
        self.owed += buffers;
        self.until_due = self.due.saturating_sub(self.owed);
    }

    /// Whether a frame must go now, if `freed` more buffers were posted.
    #[inline(always)]
    pub fn is_due(&self, freed: u32) -> bool {
        freed >= self.until_due
    }

    /// The credits to return in a frame that is certain to be sent.
    #[inline(always)]
    pub(super) fn repay(&mut self) -> u16 {
        if self.owed == 0 {
            return 0;
        }
        (self.granted, self.peer_has) = (self.granted + u64::from(self.owed), self.peer_has + self.owed);
        self.until_due = self.due;
        std::mem::take(&mut self.owed) as u16
    }
}
