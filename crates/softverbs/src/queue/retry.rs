//! Why requests are not being executed, and how long a NIC would retry them.
//!
//! A transport loses nothing, so nothing is ever sent twice. A request that cannot be executed waits where it
//! is, and the requester runs the one timer that a NIC's retries would add up to.

use std::time::{Duration, Instant};

use rdma_sys::ibv_qp_attr;
use rdma_sys::ibv_wc_status::{IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR};

use super::packet::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// No receive is posted. Has the responder's `min_rnr_timer`.
    Rnr(u8),
    /// An injected fault has cut one of the devices off.
    Silence,
    /// Nothing there would answer, for this reason.
    Unanswered(&'static str),
}

impl Stall {
    pub const NOT_READY: Self = Self::Unanswered("the peer's QP has not reached RTR");
    pub const NO_QP: Self = Self::Unanswered(
        "the device addressed has no QP of that number and type (destroyed, or its process gone?)",
    );
    pub const FAILED: Self =
        Self::Unanswered("the peer's QP is in the error state, or was reset or destroyed");
    pub const GONE: Self = Self::Unanswered("the peer's process is gone");
    pub const OTHER_PEER: Self =
        Self::Unanswered("the peer's QP is connected to another QP: check its dest_qp_num and address");
    pub const RENEWING: Self =
        Self::Unanswered("the peer is still taking what this QP sent before it was reset");
    pub const PSN: Self = Self::Unanswered("sq_psn differs from the peer's rq_psn");
    pub const PARTITION: Self = Self::Unanswered("both QPs use a limited member's P_Key");

    pub fn why(self) -> &'static str {
        match self {
            Self::Rnr(_) => "the peer has no receive posted",
            Self::Silence => "the link is down or silent (an injected fault)",
            Self::Unanswered(why) => why,
        }
    }
}

/// The time that a `min_rnr_timer` code stands for. After the first few, each is twice that two before it.
fn rnr_delay(code: u8) -> Duration {
    let steps = match code {
        0 => 65536,
        1 => 1,
        _ => (2 + u64::from(code % 2)) << (code / 2 - 1),
    };
    Duration::from_micros(10 * steps)
}

#[derive(Default)]
pub struct Retries {
    timeout: u8,
    retry_cnt: u8,
    rnr_retry: u8,
    /// What holds which request up, and since when.
    current: Option<(Stall, u32, Instant)>,
}

impl Retries {
    pub fn configure(&mut self, attr: &ibv_qp_attr) {
        (self.timeout, self.retry_cnt, self.rnr_retry) = (attr.timeout, attr.retry_cnt, attr.rnr_retry);
    }

    /// None for a stall that is retried for ever.
    pub fn patience(&self, stall: Stall) -> Option<Duration> {
        const FOR_EVER: u8 = 7;
        match stall {
            Stall::Rnr(code) => (self.rnr_retry != FOR_EVER).then(|| rnr_delay(code) * self.rnr_retry.into()),
            _ => (self.timeout != 0)
                .then(|| Duration::from_nanos(4096 << self.timeout) * (u32::from(self.retry_cnt) + 1)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.current.is_some()
    }

    pub fn stop(&mut self) {
        self.current = None;
    }

    /// Notes that request number `request` is held up. Gives when to look again, or its failure.
    pub fn note(
        &mut self,
        stall: Stall,
        request: u32,
        now: Instant,
    ) -> Result<Option<Instant>, Box<Failure>> {
        let is_rnr = |stall| matches!(stall, Stall::Rnr(_));
        let same = self.current.filter(|&(was, of, _)| of == request && is_rnr(was) == is_rnr(stall));
        let since = same.map_or(now, |(_, _, since)| since);
        self.current = Some((stall, request, since));
        let deadline = self.patience(stall).map(|patience| since + patience);
        if deadline.is_some_and(|deadline| deadline <= now) {
            let status = if is_rnr(stall) { IBV_WC_RNR_RETRY_EXC_ERR } else { IBV_WC_RETRY_EXC_ERR };
            return Err(Failure::new(status, stall.why()));
        }
        // A responder says when it has a receive, but one that was not there yet has to be asked again.
        let again = now + (now - since).clamp(Duration::from_millis(1), Duration::from_millis(100));
        Ok(deadline.into_iter().chain((!is_rnr(stall)).then_some(again)).min())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rnr_codes_have_the_times_of_the_manual() {
        for (code, micros) in
            [(0, 655_360), (1, 10), (2, 20), (3, 30), (5, 60), (12, 640), (13, 960), (31, 491_520)]
        {
            assert_eq!(rnr_delay(code), Duration::from_micros(micros), "code {code}");
        }
    }
}
