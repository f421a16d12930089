//! A peer that writes anything into the memory that it shares with an engine: records, receipts, its board.

use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use arbitrary::{Result, Unstructured};
use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::{Engine, lone_engine, near, small_qp, socket_pair};
use crate::fabric::socket;
use crate::fabric::wire::{self, Extension, Head, flag, kind};
use crate::qp::{Request, mask};
use crate::shm::board::{Gate, Region};
use crate::shm::heap::{Heap, Place};
use crate::shm::ring::{self, Reader, Writer};
use crate::shm::{self, Mapping, Span};
use crate::verbs::owned::zeroed;

/// Of four such parts of memory, the second has all rights and the third may only be read.
const PART: usize = 4096;
const MTU: ibv_mtu::Type = ibv_mtu::IBV_MTU_1024;
const PEER_NODE: u32 = 2;

struct Victim {
    engine: Engine,
    cq: *mut ibv_cq,
    qp: *mut ibv_qp,
    number: u32,
    service: u8,
    /// The address and the key of the two regions.
    regions: [(u64, u32); 2],
}

struct Peer {
    number: u32,
    socket: OwnedFd,
    writer: Writer,
    reader: Reader,
    rings: Mapping,
    heap: Heap,
    seq: u32,
    /// The victim's requests, with their lengths.
    asked: Vec<(u32, u32)>,
}

/// Any records and any scribbles, between the calls of a program that sends, receives, reads and writes.
/// Says whether any record got as far as the writable region.
pub fn records(input: &mut Unstructured<'_>) -> Result<bool> {
    let mut memory = vec![0_u8; 4 * PART];
    let mut engine = lone_engine("");
    let (mut peer, watched) = Peer::link_to(&mut engine);
    let services =
        [(IBV_QPT_RC, flag::RC), (IBV_QPT_RC, flag::RC), (IBV_QPT_UC, flag::UC), (IBV_QPT_UD, flag::UD)];
    let mut victim = Victim::new(engine, &mut memory, *input.choose(&services)?, peer.number);
    while !input.is_empty() {
        match input.int_in_range(0..=15)? {
            0..=5 => peer.write_record(input, &victim)?,
            6 => peer.read_records(),
            7 => peer.scribble(input)?,
            8 => peer.post_on_board(input, &victim)?,
            9 | 10 => victim.post_receive(input)?,
            11 | 12 => victim.post_send(input)?,
            13 => drop(victim.engine.serve([watched].into_iter())),
            _ => victim.poll(),
        }
        victim.engine.do_chores();
    }
    // The victim would wait half a second for a visitor, and for none whose process is gone.
    drop(peer.socket);
    victim.engine.serve([watched].into_iter());
    victim.engine.do_chores();
    assert!(victim.engine.nic.fabric.peers.is_empty());
    victim.engine.destroy_qp(victim.qp).unwrap();
    assert!(memory[..PART].iter().chain(&memory[2 * PART..]).all(|&byte| byte == 0));
    Ok(memory.iter().any(|&byte| byte != 0))
}

impl Victim {
    fn new(mut engine: Engine, memory: &mut [u8], (qp_type, service): (u32, u8), peer: u32) -> Self {
        use mask::*;
        let context = engine.open_device(engine.nic.devices[0].raw()).unwrap();
        let pd = engine.alloc_pd(context).unwrap();
        let cq = engine.create_cq(context, 12, null_mut(), null_mut(), 0).unwrap();
        let start = memory.as_mut_ptr();
        let regions = [(1, 15), (2, 4)].map(|(part, rights)| {
            let start = start.wrapping_add(part * PART);
            let mr = engine.reg_mr(pd, start.cast(), PART, rights).unwrap();
            (start as u64, engine.nic.keys.find(mr).unwrap().key)
        });
        let qp = engine.create_qp(pd, &mut small_qp(qp_type, cq)).unwrap();
        let mut attr = ibv_qp_attr {
            port_num: 1,
            qp_access_flags: 15,
            path_mtu: MTU,
            dest_qp_num: peer,
            ah_attr: engine.nic.devices[0].path_to(0),
            max_dest_rd_atomic: 2,
            max_rd_atomic: 2,
            rnr_retry: 7,
            ..zeroed()
        };
        let path = AV | PATH_MTU | DEST_QPN | RQ_PSN;
        let masks = match qp_type {
            IBV_QPT_UD => [QKEY, 0, 0],
            IBV_QPT_UC => [ACCESS_FLAGS, path, 0],
            _ => [
                ACCESS_FLAGS,
                path | MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER,
                TIMEOUT | RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC,
            ],
        };
        let steps = [(IBV_QPS_INIT, PORT | PKEY_INDEX), (IBV_QPS_RTR, 0), (IBV_QPS_RTS, SQ_PSN)];
        for ((state, common), own) in steps.into_iter().zip(masks) {
            attr.qp_state = state;
            engine.modify_qp(qp, &attr, (STATE | common | own) as i32).unwrap();
        }
        let number = engine.qps.find(qp).unwrap().number;
        Self { engine, cq, qp, number, service, regions }
    }

    /// The end of the writable region, where an overrun shows.
    fn buffer(&self, input: &mut Unstructured<'_>) -> Result<ibv_sge> {
        let ((start, lkey), length) = (self.regions[0], *input.choose(&[8, 64, 2048])?);
        Ok(ibv_sge { addr: start + PART as u64 - u64::from(length), length, lkey })
    }

    fn poll(&mut self) {
        let _ = self.engine.poll_cq(self.engine.nic.cqs.id(self.cq).unwrap(), self.cq, 4, |_, _| {});
    }

    fn post_receive(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let buffer = self.buffer(input)?;
        let _ = self.engine.qps.find(self.qp).unwrap().post_receive(&mut self.engine.nic, 0, &[buffer]);
        Ok(())
    }

    fn post_send(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let opcode = *input.choose(&[
            IBV_WR_SEND,
            IBV_WR_RDMA_READ,
            IBV_WR_RDMA_WRITE,
            IBV_WR_ATOMIC_FETCH_AND_ADD,
        ])?;
        let (mut wr, list) = (ibv_send_wr { opcode, ..zeroed() }, [self.buffer(input)?]);
        wr.wr.atomic.rkey = 1;
        wr.wr.rdma.rkey = 1;
        if self.service != flag::UD {
            // SAFETY: the request is not inline, and needs no address handle.
            let request = unsafe { Request::new(&wr, &list) };
            let _ = self.engine.qps.find(self.qp).unwrap().post_send(&mut self.engine.nic, &request);
        }
        Ok(())
    }
}

impl Peer {
    /// Also gives the descriptor by which the engine watches the link.
    fn link_to(engine: &mut Engine) -> (Self, i32) {
        let ((socket, theirs), mut heap) = (socket_pair(), Heap::new().unwrap());
        heap.allocate(PART).unwrap();
        let (file, watched) = (shm::create_file("fuzz", ring::FILE_LEN).unwrap(), theirs.as_raw_fd());
        socket::greet(&socket, PEER_NODE, &[file.as_fd(), heap.file()]).unwrap();
        engine.nic.fabric.admit(theirs, 0);
        let ((writer, reader), rings) =
            (ring::open(&file, 0, 1).unwrap(), Mapping::new(&file, 0, ring::FILE_LEN).unwrap());
        let number = wire::number(PEER_NODE, 1);
        (Self { number, socket, writer, reader, rings, heap, seq: 0, asked: Vec::new() }, watched)
    }

    fn write_record(&mut self, input: &mut Unstructured<'_>, victim: &Victim) -> Result<()> {
        let (kind, flags) = (input.int_in_range(0..=kind::NOTHING)?, input.arbitrary::<u8>()?);
        let size = *input.choose(&[0, 8, 8, 48, 2048, 2049])?;
        let (to, (seq, total)) = match kind {
            ..kind::CANCEL => (victim.number | MTU << wire::MTU_SHIFT, (self.seq, size)),
            _ => (victim.number, input.choose(&self.asked).copied().unwrap_or_default()),
        };
        let has_payload = matches!(kind, kind::SEND | kind::WRITE | kind::DATAGRAM | kind::REPLY | kind::NAK);
        let (len, offset) =
            *input.choose(&[(total, 0), (total, 0), (total / 2, 0), (total / 2, total / 2)])?;
        let head = Head {
            to: near(input, to)?,
            from: near(input, self.number)?,
            seq: near(input, seq)?,
            len: near(input, if has_payload { len } else { 0 })? % (ring::CHUNK as u32 + 1),
            imm: input.int_in_range(0..=40)? & near(input, !0)?,
            kind,
            flags: near(
                input,
                (flags & !(flag::SERVICE | flag::EXTENDED | flag::INVALIDATE) | victim.service).into(),
            )? as u8,
        };
        self.seq += u32::from(kind < kind::CANCEL && (!has_payload || offset + len == total));
        let (start, key) = *input.choose(&[victim.regions[0], victim.regions[0], victim.regions[1]])?;
        let place = *input.choose(&[0, (PART as u32).saturating_sub(total)])?;
        let extension = Extension {
            addr: start.wrapping_add_signed((near(input, place)? as i32).into()),
            operand: input.int_in_range(0..=3)?,
            swap: 1,
            key: near(input, if kind == kind::DATAGRAM { 0 } else { key })?,
            total: near(input, total)?,
            offset: near(input, offset)?,
            srq: near(input, 0)?,
        };
        let fill = |to: Span<'_>| {
            to.copy_from(Span::of(&[1_u8; ring::CHUNK][..to.len()]));
            Ok::<_, Infallible>(())
        };
        let _ = self.writer.write(head, input.ratio(7, 8)?.then_some(&extension), fill);
        Ok(())
    }

    fn read_records(&mut self) {
        // SAFETY: no record outlives its turn of the loop.
        while let Ok(Some((record, end))) = unsafe { self.reader.peek() } {
            self.asked.push((record.head.seq, record.extension().total % 4096));
            self.reader.take(end);
        }
        self.reader.free();
        self.reader.settle(0);
    }

    /// Overwrites a word of the first cells of the peer's ring, or of the receipts and flags of either.
    fn scribble(&self, input: &mut Unstructured<'_>) -> Result<()> {
        let (cells, receipts) = (ring::CELLS_AT, ring::RECEIPTS_AT);
        let areas = [(cells, 64), (receipts, 4), (receipts + ring::FILE_LEN / 2, 4), (receipts + 128, 32)];
        let (start, words) = *input.choose(&areas)?;
        let word = self.rings.span().part(start + 8 * input.choose_index(words)?, 8).word().unwrap();
        let value = if input.arbitrary()? { input.int_in_range(0..=20)? } else { input.arbitrary()? };
        word.store(value, Relaxed);
        Ok(())
    }

    /// Invites the victim's shortcuts, to memory that may not exist.
    fn post_on_board(&self, input: &mut Unstructured<'_>, victim: &Victim) -> Result<()> {
        let (board, qp) = (self.heap.board(), wire::index_of(self.number));
        let mut wide = |usual: u64| if input.ratio(1, 4)? { input.arbitrary() } else { Ok(usual) };
        let (iova, len, offset, first_ticket, addr) = (wide(0)?, wide(4096)?, wide(0)?, wide(1)?, wide(0)?);
        let place = Place { segment: near(input, 0)?, offset };
        board.open_gate(qp, u64::from(victim.number) << 32, &Gate { pd: 1, access: 15, first_ticket });
        board.post_region(1, &Region { pd: 1, access: 15, iova, len, place });
        board.post_offer(qp, first_ticket, &ibv_sge { addr, length: near(input, 4096)?, lkey: 1 });
        Ok(())
    }
}
