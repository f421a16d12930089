//! A peer that writes anything into the memory that it shares with a device: packets, ACKs, verdicts, loans.

use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use arbitrary::{Result, Unstructured};
use rdma_sys::ibv_qp_type::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::rig::{End, near, new_fabric, serve_sockets};
use crate::ffi::zeroed;
use crate::mem::keys::Grant;
use crate::mem::span::Span;
use crate::queue::packet::{DatagramExtension, Extension, Header, flag, opcode};
use crate::queue::request::Request;
use crate::queue::round::Round;
use crate::shm::channel::Channel;
use crate::shm::directory::{Attention, Source, entry};
use crate::shm::link::kind;
use crate::shm::ring::Writer;
use crate::verbs::qp;

/// Of four such parts of the victim's memory, the second has all rights and the third may only be read.
const PART: usize = 4096;

struct Victim {
    end: End,
    regions: [Grant; 2],
}

/// Its own device is well-behaved. It writes past that, into the two channels.
struct Peer {
    end: End,
    region: Grant,
    /// The one that the victim reads requests from, and the one that it writes them to.
    channels: [Channel; 2],
    requests: Writer,
    responses: Writer,
}

/// Any packets and any scribbles, between the calls of a program that sends, receives, reads and writes.
/// Says whether any packet got as far as the writable region.
pub fn records(input: &mut Unstructured<'_>) -> Result<bool> {
    let (mut memory, fabric) = (vec![0_u8; 4 * PART], new_fabric());
    let kind = *input.choose(&[IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD])?;
    let (ours, theirs) = (End::new(&fabric, kind, 12), End::new(&fabric, kind, 12));
    ours.connect(&theirs);
    theirs.connect(&ours);
    let start = memory.as_mut_ptr().expose_provenance();
    let victim = Victim {
        regions: [(1, 15), (2, 4)].map(|(part, rights)| ours.register(start + part * PART, PART, rights)),
        end: ours,
    };
    let mut peer = Peer::new(theirs, &victim.end);
    while !input.is_empty() {
        match input.int_in_range(0..=15)? {
            0..=5 => peer.write_request(input, &victim)?,
            6 => peer.write_response(input)?,
            7 | 8 => peer.scribble(input)?,
            9 | 10 => victim.post_receive(input)?,
            11 | 12 => victim.post_send(input, &peer.region)?,
            13 => victim.end.qp.catch_up(),
            _ => {
                _ = victim
                    .end
                    .process
                    .dispatcher
                    .poll(&victim.end.cq, &mut [const { MaybeUninit::uninit() }; 4])
            }
        }
    }
    // The victim would wait for a visitor, but for none whose process is gone.
    drop(peer);
    let End { process, qp, .. } = victim.end;
    serve_sockets(&[&process]);
    process.with(|cm| qp::destroy_qp(&mut cm.verbs, qp.handle())).unwrap();
    assert!(memory[..PART].iter().chain(&memory[2 * PART..]).all(|&byte| byte == 0));
    Ok(memory.iter().any(|&byte| byte != 0))
}

impl Victim {
    /// The end of the writable region, where an overrun shows.
    fn buffer(&self, input: &mut Unstructured<'_>) -> Result<ibv_sge> {
        let (Grant { iova, key: lkey, .. }, length) = (self.regions[0], *input.choose(&[8, 64, 2048])?);
        Ok(ibv_sge { addr: iova + PART as u64 - u64::from(length), length, lkey })
    }

    fn post_receive(&self, input: &mut Unstructured<'_>) -> Result<()> {
        let buffer = self.buffer(input)?;
        self.end.qp.receive(&mut Round::new(), |responder, round| {
            let _ = responder.post(0, &[buffer]);
            responder.use_new_receives(round);
        });
        Ok(())
    }

    fn post_send(&self, input: &mut Unstructured<'_>, target: &Grant) -> Result<()> {
        let opcode = *input.choose(&[
            IBV_WR_SEND,
            IBV_WR_RDMA_READ,
            IBV_WR_RDMA_WRITE,
            IBV_WR_ATOMIC_FETCH_AND_ADD,
        ])?;
        let (mut wr, list) = (ibv_send_wr { opcode, ..zeroed() }, [self.buffer(input)?]);
        // With any other key the request goes through the ring.
        let rkey = if input.arbitrary()? { target.key } else { 0 };
        wr.wr.atomic.rkey = rkey;
        (wr.wr.rdma.remote_addr, wr.wr.rdma.rkey) = (target.iova, rkey);
        if self.end.qp.spec.kind != IBV_QPT_UD {
            // SAFETY: the request is not inline, and needs no address handle.
            let request = unsafe { Request::new(&wr, &list) };
            let _ = self.end.qp.send(&mut Round::new(), |requester, round| requester.post(request, round));
        }
        Ok(())
    }
}

impl Peer {
    fn new(end: End, victim: &End) -> Self {
        let (node, index) = (&end.process.host.node, end.qp.spec.index());
        let link = node.fabric.link_to_node(victim.process.host.node.fabric.node(), index).unwrap().unwrap();
        serve_sockets(&[&end.process, &victim.process]);
        let channels = victim.channel().zip(end.channel()).map(<[_; 2]>::from).unwrap_or_else(|| {
            let outbox = node.open_channel(index, link.clone()).unwrap().channel.clone();
            link.send(kind::OUTBOX, &outbox.entry.to_ne_bytes());
            serve_sockets(&[&victim.process]);
            [outbox.clone(), outbox]
        });
        channels[0].guest.mtu.store(1024, Relaxed);
        let region = end.register(node.heap.allocate(PART).unwrap().0, PART, 15);
        Self {
            requests: Writer::new(channels[0].requests(), || {}),
            responses: Writer::new(channels[1].responses(), || {}),
            channels,
            region,
            end,
        }
    }

    fn write_request(&mut self, input: &mut Unstructured<'_>, victim: &Victim) -> Result<()> {
        let (opcode, flags) = (
            input.int_in_range(0..=opcode::NOP)?,
            input.arbitrary::<u8>()? & !(flag::EXTENDED | flag::INVALIDATE),
        );
        let total = *input.choose(&[0, 8, 8, 48, 2048, 2049])?;
        let (len, offset) = match opcode {
            opcode::FETCH_ADD | opcode::COMPARE_SWAP => (16, 0),
            opcode::READ | opcode::PLACED => (0, 0),
            _ => *input.choose(&[(total, 0), (total, 0), (total / 2, 0), (total / 2, total / 2)])?,
        };
        let header = Header {
            opcode,
            flags: near(input, flags.into())? as u8,
            imm: input.int_in_range(0..=3)? & near(input, !0)?,
        };
        let (region, spec) = (
            input.choose(&[victim.regions[0], victim.regions[0], victim.regions[1]]).copied()?,
            &victim.end.qp.spec,
        );
        let place = *input.choose(&[0, (PART as u32).saturating_sub(total)])?;
        let (extension, source) = if spec.kind == IBV_QPT_UD {
            let (to, qkey, has_grh) =
                (near(input, spec.address())?, near(input, 0)?, input.int_in_range(0..=1)?);
            let extension =
                DatagramExtension { to, from: 0, qkey, slid: 0, service_level: 0, has_grh, is_limited: 0 };
            (zerocopy::transmute!(extension), Source::DATAGRAMS)
        } else {
            let addr = if opcode == opcode::PLACED { 0 } else { region.iova }
                .wrapping_add_signed((near(input, place)? as i32).into());
            let (key, total, offset) = (near(input, region.key)?, near(input, total)?, near(input, offset)?);
            (Extension { addr, key, total, offset, srq: 0 }, Source::responder(spec.index()))
        };
        write(&mut self.requests, header, input.ratio(7, 8)?.then_some(extension), near(input, len)?);
        victim.end.process.host.node.directory.ring(source, Attention::Polling);
        Ok(())
    }

    fn write_response(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let len = *input.choose(&[8, 64, 2048])?;
        write(
            &mut self.responses,
            Header { opcode: opcode::RESPONSE, ..Header::default() },
            None,
            near(input, len)?,
        );
        Ok(())
    }

    /// Overwrites a word of a channel's state or first cells, or of the peer's directory or loans.
    fn scribble(&self, input: &mut Unstructured<'_>) -> Result<()> {
        let (node, channel) = (&self.end.process.host.node, input.choose(&self.channels)?);
        let loan =
            (node.directory.loans.0.load(Relaxed) & entry::PLACE) + u64::from(self.region.key >> 8) % 64 * 64;
        let (state, own) = (channel.entry & entry::PLACE, node.heap.view());
        let areas =
            [(channel.view(), state, 128), (channel.view(), state + 4096, 64), (own, 0, 48), (own, loan, 8)];
        let (view, start, words) = *input.choose(&areas)?;
        let value = if input.arbitrary()? { input.int_in_range(0..=1000)? } else { input.arbitrary()? };
        if let Ok(word) = view.span(start + 8 * input.choose_index(words)? as u64, 8) {
            word.copy_from(Span::of::<u64>(&value));
        }
        Ok(())
    }
}

fn write(ring: &mut Writer, header: Header, extension: Option<Extension>, len: u32) {
    let _ = ring.write(header, extension, len as usize % (ring.chunk() + 1), |to| {
        to.copy_from(Span::of(&vec![1_u8; to.len()][..]));
        Ok::<_, Infallible>(())
    });
}
