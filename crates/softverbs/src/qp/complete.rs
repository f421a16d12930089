//! The requester's completing half: receipts, answers, retry timers, failure and flush.
//!
//! A link loses nothing, so nothing is ever sent twice. A responder that cannot take a request parks it and
//! says so; the requester then runs the timer that a NIC's retries would add up to.

use std::time::{Duration, Instant};

use rdma_sys::ibv_wc_status::*;
use rdma_sys::*;

use super::transmit::Issued;
use super::{Failure, Qp, Request};
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::wire::{Pause, kind};
use crate::report::explain;
use crate::shm::ring::Record;
use crate::verbs::cq::Completion;
use crate::verbs::keys::{Asker, access};
use crate::verbs::receive::SgeList;

const RETRY_FOR_EVER: u8 = 7;

#[derive(Clone, Copy, Default)]
pub struct Sent {
    wr_id: u64,
    /// The link's position after the request's last record. A read or an atomic has the maximum here: no
    /// receipt ends it, only its answer.
    end: u64,
    pub seq: u32,
    len: u32,
    opcode: u8,
    pub signalled: bool,
}

pub struct Landing {
    pub list: SgeList,
    pub filled: u32,
}

/// The requests from `seq` on are not being executed.
pub struct Hold {
    seq: u32,
    pause: Pause,
    why: &'static str,
}

/// Whether `seq` comes before `other`, where both may have wrapped.
#[inline(always)]
fn precedes(seq: u32, other: u32) -> bool {
    (seq.wrapping_sub(other) as i32) < 0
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

pub(super) fn status_name(status: ibv_wc_status::Type) -> &'static str {
    match status {
        IBV_WC_LOC_LEN_ERR => "IBV_WC_LOC_LEN_ERR",
        IBV_WC_LOC_QP_OP_ERR => "IBV_WC_LOC_QP_OP_ERR",
        IBV_WC_LOC_PROT_ERR => "IBV_WC_LOC_PROT_ERR",
        IBV_WC_MW_BIND_ERR => "IBV_WC_MW_BIND_ERR",
        IBV_WC_BAD_RESP_ERR => "IBV_WC_BAD_RESP_ERR",
        IBV_WC_REM_INV_REQ_ERR => "IBV_WC_REM_INV_REQ_ERR",
        IBV_WC_REM_ACCESS_ERR => "IBV_WC_REM_ACCESS_ERR",
        IBV_WC_REM_OP_ERR => "IBV_WC_REM_OP_ERR",
        IBV_WC_RETRY_EXC_ERR => "IBV_WC_RETRY_EXC_ERR",
        IBV_WC_RNR_RETRY_EXC_ERR => "IBV_WC_RNR_RETRY_EXC_ERR",
        _ => "IBV_WC_GENERAL_ERR",
    }
}

impl Qp {
    #[inline(always)]
    pub(super) fn summary(&self, request: &Request<'_>) -> Sent {
        let (opcode, signalled) = (request.completion_opcode(), self.signals(request));
        let end = if request.fetches() { u64::MAX } else { 0 };
        Sent { wr_id: request.wr.wr_id, end, seq: self.sq.seq, len: request.len() as u32, opcode, signalled }
    }

    /// A request's last record has been written, up to `position` of the link.
    #[inline(always)]
    pub(super) fn note_sent(&mut self, nic: &mut Nic, link: LinkId, position: u64, request: &Request<'_>) {
        let sent = self.summary(request);
        self.sq.sent.push(Sent { end: sent.end | position, ..sent });
        self.sq.seq = sent.seq.wrapping_add(1);
        if sent.signalled || sent.end != 0 {
            self.sq.signalled += u32::from(sent.signalled);
            self.wait_for(nic, link);
        }
    }

    /// Ends a request that needs nothing of the peer, and has none before it.
    #[inline(always)]
    pub(super) fn end_now(&mut self, nic: &mut Nic, request: &Request<'_>) -> Issued {
        self.end(nic, self.summary(request), IBV_WC_SUCCESS);
        Ok(true)
    }

    #[inline(always)]
    fn end(&mut self, nic: &mut Nic, sent: Sent, status: ibv_wc_status::Type) {
        self.sq.ended = self.sq.ended.wrapping_add(1);
        if let (true, Some(cq)) = (sent.signalled || status != IBV_WC_SUCCESS, self.send_cq) {
            self.sq.reported = self.sq.ended;
            let (opcode, byte_len) = if status == IBV_WC_SUCCESS { (sent.opcode, sent.len) } else { (0, 0) };
            let (qp_num, extra, status) = (self.number, self.sq.ended, status as u8);
            let completion = Completion {
                wr_id: sent.wr_id,
                qp_num,
                byte_len,
                extra,
                status,
                opcode,
                ..Completion::default()
            };
            nic.complete(cq, completion, false);
        }
    }

    /// Ends the oldest request, whether or not it has left, and gives its `wr_id`.
    #[inline(always)]
    fn end_oldest(&mut self, nic: &mut Nic, status: ibv_wc_status::Type) -> Option<u64> {
        let sent = match self.sq.sent.pop() {
            Some(sent) => {
                self.sq.signalled -= u32::from(sent.signalled);
                sent
            }
            None => self.sq.queued.pop_front().map(|queued| self.summary(&queued.request()))?,
        };
        self.end(nic, sent, status);
        Some(sent.wr_id)
    }

    #[inline(always)]
    fn retire_while(&mut self, nic: &mut Nic, executed: impl Fn(&Sent) -> bool) {
        loop {
            let silent = self.sq.sent.skip_while(|sent| !sent.signalled && executed(sent));
            self.sq.ended = self.sq.ended.wrapping_add(silent as u32);
            let Some(&sent) = self.sq.sent.front().filter(|sent| executed(sent)) else { return };
            self.sq.sent.pop();
            self.sq.signalled -= 1;
            self.end(nic, sent, IBV_WC_SUCCESS);
        }
    }

    /// Ends the requests that the link's receipts cover.
    pub(super) fn retire(&mut self, nic: &mut Nic) {
        let (false, Ok(link)) = (self.sq.sent.is_empty(), self.path) else { return };
        let settled = nic.fabric.links[link].read_settled().min(u64::MAX - 1);
        let limit = self.sq.hold.as_ref().map_or(self.sq.seq, |hold| hold.seq);
        self.retire_while(nic, |sent| sent.end <= settled && precedes(sent.seq, limit));
    }

    pub fn on_answer(&mut self, nic: &mut Nic, link: LinkId, record: &Record<'_>) {
        let head = &record.head;
        if self.path != Ok(link) || head.from != self.peer || head.to != self.address {
            return;
        }
        let (oldest, next) = (self.sq.oldest(), self.sq.seq.wrapping_add((self.sq.offset > 0).into()));
        if head.kind == kind::RESUME {
            if self.sq.hold.take_if(|hold| hold.pause.can_pass()).is_some() {
                self.set_alarm(nic, None);
            }
        } else if head.seq.wrapping_sub(oldest) < next.wrapping_sub(oldest)
            && self.sq.hold.as_ref().is_none_or(|hold| hold.pause.can_pass() || precedes(head.seq, hold.seq))
        {
            // An answer to one request vouches for those before it.
            self.retire_while(nic, |sent| precedes(sent.seq, head.seq) && sent.end != u64::MAX);
            match head.kind {
                kind::REPLY => {
                    self.land(nic, record).unwrap_or_else(|failure| self.fail_oldest(nic, &failure))
                }
                kind::PAUSE => {
                    let pause = Pause::decode(head.imm);
                    self.hold(nic, head.seq, pause, pause.why());
                }
                _ => {
                    let known = matches!(head.imm, IBV_WC_REM_INV_REQ_ERR..=IBV_WC_RNR_RETRY_EXC_ERR);
                    let why =
                        String::from_utf8_lossy(&record.payload.to_vec()).replace(char::is_control, " ");
                    let status = if known { head.imm } else { IBV_WC_BAD_RESP_ERR };
                    self.fail_oldest(nic, &Failure::new(status, format!("at the peer, {why}")));
                }
            }
        }
        self.advance(nic);
    }

    /// Puts a piece of an answer in its buffer.
    fn land(&mut self, nic: &mut Nic, record: &Record<'_>) -> Result<(), Box<Failure>> {
        let (Some(sent), Some(landing)) = (self.sq.sent.front(), self.sq.landings.front_mut()) else {
            return Ok(());
        };
        if sent.end != u64::MAX || sent.seq != record.head.seq || record.head.len > sent.len - landing.filled
        {
            return Err(Failure::new(IBV_WC_BAD_RESP_ERR, "the peer's answer does not fit the request"));
        }
        let asker = Asker::local(self.pd, access::LOCAL_WRITE);
        nic.keys
            .scatter(asker, &landing.list, landing.filled as usize, record.payload)
            .map_err(Failure::of_local_key)?;
        landing.filled += record.head.len;
        if landing.filled == sent.len {
            self.sq.landings.pop_front();
            self.end_oldest(nic, IBV_WC_SUCCESS);
        } else {
            nic.served += 1;
        }
        Ok(())
    }

    /// Stops sending, for as long as a NIC would retry.
    #[cold]
    pub(super) fn hold(&mut self, nic: &mut Nic, seq: u32, pause: Pause, why: &'static str) {
        let ibv_qp_attr { timeout, retry_cnt, rnr_retry, .. } = self.attr;
        let patience = match pause {
            Pause::Busy => None,
            Pause::NoReceive(code) => {
                (rnr_retry != RETRY_FOR_EVER).then(|| rnr_delay(code) * rnr_retry.into())
            }
            _ => (timeout != 0).then(|| Duration::from_nanos(4096 << timeout) * (u32::from(retry_cnt) + 1)),
        };
        if patience.is_none() && !pause.can_pass() {
            explain!("QP {:#x} will retry for ever, as its timeout is 0: {why}", self.number);
        }
        self.sq.hold = Some(Hold { seq, pause, why });
        self.set_alarm(nic, patience.map(|patience| Instant::now() + patience));
    }

    pub fn on_alarm(&mut self, nic: &mut Nic) {
        self.alarm = None;
        self.retire(nic);
        match self.sq.hold {
            None => self.advance(nic),
            Some(Hold { pause: Pause::NoReceive(_), why, .. }) => {
                self.fail_oldest(nic, &Failure::new(IBV_WC_RNR_RETRY_EXC_ERR, why))
            }
            Some(Hold { why, .. }) => self.fail_oldest(nic, &Failure::new(IBV_WC_RETRY_EXC_ERR, why)),
        }
    }

    #[cold]
    pub(super) fn fail_oldest(&mut self, nic: &mut Nic, failure: &Failure) {
        if let Some(wr_id) = self.end_oldest(nic, failure.status) {
            let status = status_name(failure.status);
            explain!("QP {:#x}: send request {wr_id} failed with {status}: {}", self.number, failure.why);
        }
        self.flush_sends(nic);
        if self.is_reliable() {
            self.enter_error(nic);
        } else {
            self.state = ibv_qp_state::IBV_QPS_SQE;
        }
    }

    pub(super) fn flush_sends(&mut self, nic: &mut Nic) {
        self.stop_sending(nic);
        while self.end_oldest(nic, IBV_WC_WR_FLUSH_ERR).is_some() {}
    }

    /// Tells the peer to drop what it has parked, so that a request which failed here is not executed later.
    pub(super) fn stop_sending(&mut self, nic: &mut Nic) {
        if let (true, Ok(link)) = (self.sq.hold.take().is_some() || self.sq.is_busy(), self.path) {
            nic.send_notice(link, self.head(kind::CANCEL, 0), &[]);
        }
        self.sq.offset = 0;
        self.sq.landings.clear();
        self.set_alarm(nic, None);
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
