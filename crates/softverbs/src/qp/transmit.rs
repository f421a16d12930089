//! The requester's sending half: turns requests into records, in order, as the link has room.

use std::collections::VecDeque;
use std::time::Instant;

use rdma_sys::ibv_wc_status::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::complete::{Hold, Landing, Sent};
use super::request::{Queued, WR_ATOMIC_WRITE};
use super::{Failure, Qp, Request};
use crate::device::lid_of;
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::link::Attention;
use crate::fabric::wire::{self, Extension, Head, Pause, flag, kind};
use crate::report::explain;
use crate::shm::Span;
use crate::shm::ring::CHUNK;
use crate::verbs::address::GRH_LEN;
use crate::verbs::fifo::Fifo;
use crate::verbs::keys::{Asker, Denied, access};
use crate::verbs::receive::copy_list;

/// After this many bytes a requester reads what has come in: it may be a pause, and until the requester stops,
/// the responder has to keep all that it sends.
const MAX_UNHEARD: usize = 16 << 20;

/// Has the peer wake this end once it has executed all that was sent.
fn ask_for_receipt(nic: &mut Nic, link: LinkId) {
    nic.send_notice(link, Head { kind: kind::NOTHING, flags: flag::WAKE, ..Head::default() }, &[]);
}

/// True once a request has left, false while it must wait.
pub type Issued = Result<bool, Box<Failure>>;

#[derive(Default)]
pub struct SendQueue {
    /// Counts of requests: those posted, those that have ended, and those whose slots are free again.
    pub(super) posted: u32,
    pub(super) ended: u32,
    pub freed: u32,
    /// The value of `ended` at the last completion.
    pub(super) reported: u32,
    /// Requests that have left and are not yet known to be executed, and how many of them are signalled.
    pub(super) sent: Fifo<Sent>,
    pub(super) signalled: u32,
    /// Where the answers to the reads and atomics among them go.
    pub(super) landings: VecDeque<Landing>,
    pub(super) queued: VecDeque<Queued>,
    /// The sequence number of the next request to leave, and how many of its bytes have.
    pub(super) seq: u32,
    pub(super) offset: u32,
    pub(super) hold: Option<Hold>,
    /// How many of the peer's receives have been used.
    pub(super) receives_used: u64,
    /// The value of `seq` when the peer was last asked for a receipt of everything.
    asked_at: Option<u32>,
    /// iWARP's acceptor may not speak first.
    pub mute: bool,
    /// A bit for each opcode that may be posted.
    pub(super) opcodes: u32,
    pub(super) max_len: u32,
}

impl SendQueue {
    pub(super) fn new(opcodes: u32, max_len: u32) -> Self {
        // Just below the wrap-around, so that every program crosses it early and not after hours.
        let start = 0_u32.wrapping_sub(100);
        Self {
            posted: start,
            ended: start,
            freed: start,
            reported: start,
            opcodes,
            max_len,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(super) fn used(&self) -> u32 {
        self.posted.wrapping_sub(self.freed)
    }

    /// Nothing stands before a new request.
    #[inline(always)]
    pub(super) fn is_clear(&self) -> bool {
        self.queued.is_empty() && self.hold.is_none() && !self.mute
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.sent.is_empty() || self.offset > 0
    }

    pub(super) fn oldest(&self) -> u32 {
        self.sent.front().map_or(self.seq, |sent| sent.seq)
    }

    /// No completion is on its way that would free a slot.
    pub(super) fn ends_unsignalled(&self) -> bool {
        self.reported == self.freed && self.signalled == 0 && self.queued.is_empty()
    }
}

impl Qp {
    #[inline(always)]
    pub(super) fn signals(&self, request: &Request<'_>) -> bool {
        self.signal_all || request.has(ibv_send_flags::IBV_SEND_SIGNALED)
    }

    #[inline(always)]
    pub(super) fn head(&self, kind: u8, flags: u8) -> Head {
        Head { seq: self.sq.seq, kind, flags: self.lanes.head.flags | flags, ..self.lanes.head }
    }

    /// Ends what the peer has executed, and sends what can leave.
    pub(super) fn advance(&mut self, nic: &mut Nic) {
        self.retire(nic);
        while self.sq.hold.is_none()
            && !self.sq.mute
            && (self.can_send() || self.sq.offset > 0)
            && let Some(queued) = self.sq.queued.pop_front()
        {
            let issued = if queued.not_before.is_some_and(|due| Instant::now() < due) {
                self.set_alarm(nic, queued.not_before);
                Ok(false)
            } else if queued.doomed {
                Err(Failure::new(IBV_WC_GENERAL_ERR, "an injected fault"))
            } else {
                self.issue(nic, &queued.request())
            };
            if !matches!(issued, Ok(true)) {
                self.sq.queued.push_front(queued);
                // A failure is reported in its turn.
                if let Err(failure) = issued
                    && self.is_drained(nic)
                {
                    self.fail_oldest(nic, &failure);
                }
                break;
            }
        }
        if self.attr.sq_draining != 0 && self.sq.offset == 0 && self.is_drained(nic) {
            self.attr.sq_draining = 0;
            if self.attr.en_sqd_async_notify != 0 {
                self.raise(nic, ibv_event_type::IBV_EVENT_SQ_DRAINED);
            }
        }
        if let (1.., Ok(link)) = (self.sq.signalled, self.path) {
            self.wait_for(nic, link);
        }
    }

    /// Whether every request that has left has ended. If not, [`Self::advance`] runs again when that changes.
    #[inline(always)]
    pub(super) fn is_drained(&mut self, nic: &mut Nic) -> bool {
        self.sq.sent.is_empty() || self.await_drain(nic)
    }

    fn await_drain(&mut self, nic: &mut Nic) -> bool {
        self.retire(nic);
        if let (Some(last), Ok(link)) = (self.sq.sent.back(), self.path) {
            if !last.signalled && self.sq.asked_at.replace(self.sq.seq) != Some(self.sq.seq) {
                ask_for_receipt(nic, link);
            }
            self.wait_for(nic, link);
        }
        self.sq.sent.is_empty()
    }

    /// Starts or goes on with the oldest request that has not left.
    #[inline(always)]
    pub(super) fn issue(&mut self, nic: &mut Nic, request: &Request<'_>) -> Issued {
        if request.len() > self.sq.max_len.into() {
            let limit = if self.service == flag::UD { "MTU" } else { "max_msg_sz" };
            let why = format!(
                "the message has {} bytes, and the port's {limit} is {}",
                request.len(),
                self.sq.max_len
            );
            return Err(Failure::new(IBV_WC_LOC_LEN_ERR, why));
        }
        if request.has(ibv_send_flags::IBV_SEND_FENCE) && !self.sq.landings.is_empty() {
            return Ok(false);
        }
        if matches!(request.wr.opcode, IBV_WR_BIND_MW | IBV_WR_LOCAL_INV) {
            return self.issue_local(nic, request);
        }
        if self.service == flag::UD {
            return self.issue_datagram(nic, request);
        }
        let cut_off = nic.faults.any() && nic.devices[usize::from(self.device)].cut_off;
        match self.path {
            Ok(_) if cut_off => self.lose(nic, request, Pause::Silence.why()),
            Ok(link) => self
                .issue_direct(nic, link, request)
                .unwrap_or_else(|| self.issue_records(nic, link, request)),
            Err(why) => self.lose(nic, request, why),
        }
    }

    /// The request's packets get nowhere.
    #[cold]
    fn lose(&mut self, nic: &mut Nic, request: &Request<'_>, why: &'static str) -> Issued {
        // On iWARP a send or write completes once TCP has taken it. Only a read needs the peer.
        let needs_peer = request.fetches() || !nic.devices[usize::from(self.device)].is_iwarp();
        if self.is_reliable() && needs_peer {
            self.hold(nic, self.sq.seq, Pause::Silence, why);
            return Ok(false);
        }
        explain!("QP {:#x}: request {} is lost: {why}", self.number, request.wr.wr_id);
        self.sq.offset = 0;
        self.end_now(nic, request)
    }

    #[cold]
    fn issue_local(&mut self, nic: &mut Nic, request: &Request<'_>) -> Issued {
        if !self.is_drained(nic) {
            return Ok(false);
        }
        if request.wr.opcode == IBV_WR_BIND_MW {
            nic.bind_window(self.id, self.pd, &request.bind())
                .map_err(|why| Failure::new(IBV_WC_MW_BIND_ERR, why))?;
        } else {
            nic.invalidate_window(self.pd, request.imm())
                .map_err(|why| Failure::new(IBV_WC_LOC_QP_OP_ERR, why))?;
        }
        self.end_now(nic, request)
    }

    /// The head of a request's last record, but for its length.
    #[inline(always)]
    pub(super) fn last_head(&self, request: &Request<'_>, kind: u8) -> Head {
        let mut head =
            self.head(kind, if self.signals(request) && self.is_reliable() { flag::WAKE } else { 0 });
        if request.has(ibv_send_flags::IBV_SEND_SOLICITED) {
            head.flags |= flag::SOLICITED;
        }
        match request.wr.opcode {
            IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE_WITH_IMM => {
                Head { flags: head.flags | flag::IMMEDIATE, imm: request.imm(), ..head }
            }
            IBV_WR_SEND_WITH_INV => Head { flags: head.flags | flag::INVALIDATE, imm: request.imm(), ..head },
            _ => head,
        }
    }

    #[inline(never)]
    fn issue_records(&mut self, nic: &mut Nic, link: LinkId, request: &Request<'_>) -> Issued {
        let kind = match request.wr.opcode {
            IBV_WR_RDMA_WRITE | IBV_WR_RDMA_WRITE_WITH_IMM => kind::WRITE,
            IBV_WR_RDMA_READ => kind::READ,
            IBV_WR_ATOMIC_FETCH_AND_ADD => kind::FETCH_ADD,
            IBV_WR_ATOMIC_CMP_AND_SWP => kind::COMPARE_SWAP,
            WR_ATOMIC_WRITE => kind::ATOMIC_WRITE,
            _ => kind::SEND,
        };
        let mut last = self.last_head(request, kind);
        let mut extension = Extension { total: request.len() as u32, ..Extension::default() };
        if kind != kind::SEND {
            (extension.addr, extension.key) = request.target();
        }
        if request.is_atomic() {
            (extension.operand, extension.swap) = (request.atomic().compare_add, request.atomic().swap);
        }
        if self.service == flag::XRC {
            extension.srq = request.srq();
        }
        let mut len = extension.total;
        if request.fetches() {
            if self.sq.landings.len() >= self.attr.max_rd_atomic.max(1).into() {
                return Ok(false);
            }
            self.check_landing(nic, request).map_err(Failure::of_local_key)?;
            (len, last.imm) = (0, self.sq.landings.len() as u32 + 1);
        } else if self.sq.offset == 0 && len as usize > CHUNK {
            request.check_source(&nic.keys, self.pd).map_err(Failure::of_local_key)?;
        }
        let extended = kind != kind::SEND || len as usize > CHUNK || self.service == flag::XRC;
        let needed = if kind == kind::SEND { Attention::Polling } else { Attention::Watching };
        let position = loop {
            if nic.fabric.links[link].sent_unheard > MAX_UNHEARD && nic.fabric.links[link].reader.has_record()
            {
                ask_for_receipt(nic, link);
                self.wait_for(nic, link);
                return Ok(false);
            }
            extension.offset = self.sq.offset;
            let piece = (len - self.sq.offset).min(CHUNK as u32);
            let is_last = self.sq.offset + piece == len;
            let head = Head { len: piece, ..if is_last { last } else { self.head(kind, 0) } };
            let fill = |keys: &_, to: Span<'_>| request.gather(keys, self.pd, extension.offset as usize, to);
            let written = nic.write(link, needed, head, extended.then_some(&extension), fill);
            let Some(position) = written.map_err(Failure::of_local_key)? else {
                self.wait_for(nic, link);
                return Ok(false);
            };
            let link = &mut nic.fabric.links[link];
            link.sent_unheard += piece as usize;
            if kind != kind::SEND {
                link.one_sided = position;
            }
            if is_last {
                break position;
            }
            self.sq.offset += piece;
            nic.served += 1;
        };
        self.sq.offset = 0;
        if !self.is_reliable() {
            self.sq.seq = self.sq.seq.wrapping_add(1);
            return self.end_now(nic, request);
        }
        if request.fetches() {
            self.sq.landings.push_back(Landing { list: copy_list(request.list), filled: 0 });
        }
        self.sq.receives_used += u64::from(kind == kind::SEND || last.flags & flag::IMMEDIATE != 0);
        self.note_sent(nic, link, position, request);
        Ok(true)
    }

    /// On iWARP the peer writes a read's data, so it needs the right to.
    #[inline(always)]
    fn check_landing(&self, nic: &Nic, request: &Request<'_>) -> Result<(), Denied> {
        let remote = if nic.devices[usize::from(self.device)].is_iwarp() { access::REMOTE_WRITE } else { 0 };
        nic.keys.check(Asker::local(self.pd, access::LOCAL_WRITE | remote), request.list)
    }

    #[inline(never)]
    fn issue_datagram(&mut self, nic: &mut Nic, request: &Request<'_>) -> Issued {
        const USE_OWN_QKEY: u32 = 1 << 31;
        let ud = request.ud();
        let ah = nic.ahs.find(ud.ah).ok().filter(|ah| ah.pd == self.pd);
        let ah = ah.ok_or_else(|| {
            Failure::new(IBV_WC_LOC_QP_OP_ERR, "the address handle is destroyed, or of another PD")
        })?;
        let (destination, grh, service_level) = (ah.destination, ah.grh, ah.service_level);
        request.check_source(&nic.keys, self.pd).map_err(Failure::of_local_key)?;
        let device = &nic.devices[usize::from(self.device)];
        let source_lid = if device.is_ethernet() { 0 } else { lid_of(self.device) };
        let to_device = match destination {
            Ok(_) if device.cut_off => return self.lose(nic, request, Pause::Silence.why()),
            Ok(device) => device,
            Err(why) => return self.lose(nic, request, why),
        };
        let Ok(Some(link)) = nic.fabric.link_to_node(wire::node_of(ud.remote_qpn)) else {
            return self.lose(nic, request, Pause::NoQp.why());
        };
        let grh = grh.as_ref().map_or(&[][..], |grh| grh);
        let (to, len) = (wire::address(to_device, ud.remote_qpn), (grh.len() as u64 + request.len()) as u32);
        let extension = Extension {
            key: if ud.remote_qkey & USE_OWN_QKEY == 0 { ud.remote_qkey } else { self.attr.qkey },
            operand: source_lid.into(),
            swap: service_level.into(),
            offset: (GRH_LEN - grh.len()) as u32,
            ..Extension::default()
        };
        let fill = |keys: &_, to: Span<'_>| {
            to.part(0, grh.len()).copy_from(Span::of(grh));
            request.gather(keys, self.pd, 0, to.part(grh.len(), request.len() as usize))
        };
        let head = Head { to, len, ..self.last_head(request, kind::DATAGRAM) };
        if nic
            .write(link, Attention::Polling, head, Some(&extension), fill)
            .map_err(Failure::of_local_key)?
            .is_none()
        {
            self.wait_for(nic, link);
            return Ok(false);
        }
        self.end_now(nic, request)
    }
}
