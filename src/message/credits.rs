//! Credit flow control: a frame is sent only when the peer has a buffer posted for it.
//!
//! Each data frame costs a credit, which returns in any later frame once the buffer is posted
//! again. When half a window is owed, a frame is sent just for that. Such frames cost no credit:
//! at most two are unread at once, because the peer must read one, and post
//! its buffer again, before it can spend the credits in it and so cause another.

use crate::error::{Result, ensure};

pub struct Credits {
    /// Frames that this end may send now, and at most.
    available: u32,
    peer_window: u32,
    /// Frames that the peer may still send, by this end's count.
    granted: u32,
    /// Credits to return.
    owed: u32,
    /// The [`threshold`](Self::threshold) of this end's window.
    due: u32,
}

impl Credits {
    /// The buffers beyond the window: two for credit frames, whatever the peer's window, and one
    /// for the close. The hello comes before those.
    pub const SPARE_BUFFERS: u32 = 3;

    pub fn new(window: u32) -> Self {
        Self { available: 0, peer_window: 0, granted: window, owed: 0, due: Self::threshold(window) }
    }

    /// How many owed credits make a frame of their own.
    #[inline]
    pub fn threshold(window: u32) -> u32 {
        window.div_ceil(2)
    }

    pub fn open(&mut self, peer_window: u32) {
        (self.available, self.peer_window) = (peer_window, peer_window);
    }

    #[inline]
    pub fn available(&self) -> u32 {
        self.available
    }

    /// The credits that are sure to be available once the peer has read everything.
    pub fn assured(&self) -> u32 {
        self.peer_window + 1 - Self::threshold(self.peer_window)
    }

    #[inline]
    pub fn spend(&mut self) {
        self.available -= 1;
    }

    /// Takes a frame's returned credits, and if it `is_paid` counts it against the window. Returns
    /// false, with nothing changed, if the peer could not have had either.
    #[inline(always)]
    pub fn try_take(&mut self, returned: u16, is_paid: bool) -> bool {
        let available = self.available + u32::from(returned);
        let Some(granted) = self.granted.checked_sub(is_paid.into()) else { return false };
        if available > self.peer_window {
            return false;
        }
        (self.available, self.granted) = (available, granted);
        true
    }

    #[inline]
    pub fn take(&mut self, returned: u16, is_paid: bool) -> Result<()> {
        ensure!(
            self.try_take(returned, is_paid),
            Protocol,
            "a frame spent or returned credits that it did not have"
        );
        Ok(())
    }

    /// Counts buffers that are posted again.
    #[inline]
    pub fn restock(&mut self, buffers: u32) {
        self.owed += buffers;
    }

    /// Whether a frame must go now, if `freed` more buffers were posted.
    #[inline]
    pub fn is_due(&self, freed: u32) -> bool {
        self.owed + freed >= self.due
    }

    /// The credits to return in a frame that is certain to be sent.
    #[inline]
    pub fn repay(&mut self) -> u16 {
        if self.owed == 0 {
            return 0;
        }
        self.granted += self.owed;
        std::mem::take(&mut self.owed) as u16
    }
}
