//! A peer that garbles a link's greeting, and the connection manager's messages.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null_mut;

use arbitrary::{Result, Unstructured};
use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::rdma_port_space::*;
use rdma_sys::*;
use rustix::fs::MemfdFlags;

use super::{Engine, lone_engine, near, small_qp, socket_pair};
use crate::abi::{Out, Parameters, argument};
use crate::fabric::wire::{VERSION, kind};
use crate::fabric::{LOOPBACK, socket};
use crate::shm::{self, Span, ring};
use crate::verbs::owned::zeroed;

/// A listener on one address refuses a request for any other, without asking the system about that.
const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7471);

/// An engine connects to itself, and its messages are dropped, repeated, reordered and changed on the way.
pub fn control(input: &mut Unstructured<'_>) -> Result<()> {
    let mut engine = lone_engine(input.choose(&["", "ib", "roce", "iwarp"])?);
    greet(input, &mut engine)?;
    let (channel, port_space) =
        (engine.create_event_channel().unwrap(), *input.choose(&[RDMA_PS_TCP, RDMA_PS_TCP, RDMA_PS_UDP])?);
    let mut program = Program { engine, channel, port_space, ids: Vec::new(), overheard: Vec::new() };
    let listener = program.new_id();
    if program
        .engine
        .bind_address(listener, ADDRESS)
        .and_then(|()| program.engine.listen(listener, 0))
        .is_err()
    {
        return Ok(());
    }
    while !input.is_empty() {
        match input.int_in_range(0..=9)? {
            0 if program.ids.len() < 8 => program.connect(input)?,
            0..=4 => program.deliver(input)?,
            5..=7 => program.take_event(),
            _ => program.call(input)?,
        }
        program.overhear();
    }
    for id in std::mem::take(&mut program.ids) {
        program.destroy(id);
    }
    program.engine.destroy_id(listener).unwrap();
    // It refuses while any id is left.
    program.engine.destroy_event_channel(channel).unwrap();
    Ok(())
}

/// Only a whole greeting with a sealed file of the right size makes a link.
fn greet(input: &mut Unstructured<'_>, engine: &mut Engine) -> Result<()> {
    let unsealed = rustix::fs::memfd_create("fuzz", MemfdFlags::CLOEXEC).unwrap();
    rustix::fs::ftruncate(&unsealed, ring::FILE_LEN as u64).unwrap();
    let sealed = |len| shm::create_file("fuzz", len).unwrap();
    let files = [sealed(ring::FILE_LEN), sealed(ring::FILE_LEN - 1), unsealed, socket_pair().0];
    let picks: Vec<_> =
        (0..input.int_in_range(0..=2)?).map(|_| input.choose_index(4)).collect::<Result<_>>()?;
    let (version, len) = (near(input, VERSION)?, near(input, 8)? as usize % 16);
    let bytes = [version, near(input, 2)?, 0, 0].map(u32::to_ne_bytes).concat();

    let (ours, theirs) = socket_pair();
    let (watched, sent) =
        (theirs.as_raw_fd(), picks.iter().map(|&pick| files[pick].as_fd()).collect::<Vec<_>>());
    socket::send(&ours, &bytes[..len], &sent).unwrap();
    engine.nic.fabric.admit(theirs, 0);
    let is_sound = version == VERSION && len >= 8 && picks.first() == Some(&0);
    assert_eq!(engine.nic.fabric.peers.len(), is_sound.into());
    drop(ours);
    engine.serve([watched].into_iter());
    assert!(engine.nic.fabric.peers.is_empty());
    Ok(())
}

/// For the call that it is an argument of.
fn out<T>(place: &mut T) -> Out<T> {
    // SAFETY: the place is writable, and outlives that call.
    unsafe { argument("the place", std::ptr::from_mut(place)) }.unwrap()
}

struct Program {
    engine: Engine,
    channel: *mut rdma_event_channel,
    port_space: rdma_port_space::Type,
    /// The ids but for the listener.
    ids: Vec<*mut rdma_cm_id>,
    overheard: Vec<Vec<u8>>,
}

impl Program {
    fn new_id(&mut self) -> *mut rdma_cm_id {
        let mut id = null_mut();
        self.engine.create_id(self.channel, out(&mut id), null_mut(), self.port_space).unwrap();
        id
    }

    /// Has the connection manager make a queue pair, which the peer's terms will then move.
    fn add_qp(&mut self, id: *mut rdma_cm_id) {
        let datagram = self.port_space == RDMA_PS_UDP;
        let qp_type = if datagram { ibv_qp_type::IBV_QPT_UD } else { ibv_qp_type::IBV_QPT_RC };
        let _ = self.engine.cm_create_qp(id, null_mut(), &mut small_qp(qp_type, null_mut()));
    }

    fn connect(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let id = self.new_id();
        self.ids.push(id);
        let _ =
            self.engine.resolve_address(id, None, ADDRESS, 0).and_then(|()| self.engine.resolve_route(id, 0));
        if input.arbitrary()? {
            self.add_qp(id);
        }
        let _ = self.engine.connect(id, Parameters { given: Some(&zeroed()), private_data: b"call" });
        Ok(())
    }

    fn overhear(&mut self) {
        let link = &mut self.engine.nic.fabric.links[LOOPBACK];
        // SAFETY: each record is copied at once.
        while let Ok(Some((record, end))) = unsafe { link.reader.peek() } {
            self.overheard.extend((record.head.kind == kind::CM).then(|| record.payload.to_vec()));
            link.take(&record, end);
        }
        link.give_receipts();
    }

    fn deliver(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let recent = &self.overheard[self.overheard.len().saturating_sub(3)..];
        let Ok(mut message) = input.choose(recent).cloned() else { return Ok(()) };
        for _ in 0..input.int_in_range(0..=3_u8)?.saturating_sub(1) {
            // The fields come before the private data.
            let place = input.choose_index(96)?;
            message[place] =
                if input.arbitrary()? { input.int_in_range(0..=7)? } else { input.arbitrary()? };
        }
        message.truncate(near(input, message.len() as u32)? as usize);
        self.engine.on_cm_message(LOOPBACK, Span::of(&message[..]));
        Ok(())
    }

    fn take_event(&mut self) {
        let Ok(Some(raw)) = self.engine.take_cm_event(self.channel) else { return };
        // SAFETY: the event lasts until it is acknowledged.
        let event = unsafe { &*raw };
        self.ids.extend((event.event == RDMA_CM_EVENT_CONNECT_REQUEST).then_some(event.id));
        self.engine.ack_cm_event(raw).unwrap();
    }

    /// Calls may fail, as the peer decides the ids' states.
    fn call(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let Ok(index) = input.choose_index(self.ids.len()) else { return Ok(()) };
        let id = self.ids[index];
        match input.int_in_range(0..=8)? {
            0 | 1 => self.add_qp(id),
            2 | 3 => {
                drop(self.engine.accept(id, Parameters { given: Some(&zeroed()), private_data: b"yes" }))
            }
            4 => drop(self.engine.reject(id, b"no")),
            5 => drop(self.engine.establish(id)),
            6 => drop(self.engine.disconnect(id)),
            7 => {
                let mut attr = ibv_qp_attr { qp_state: input.int_in_range(1..=3)?, ..zeroed() };
                let _ = self.engine.init_qp_attr(id, &mut attr, out(&mut 0));
            }
            _ => {
                self.ids.swap_remove(index);
                self.destroy(id);
            }
        }
        Ok(())
    }

    fn destroy(&mut self, id: *mut rdma_cm_id) {
        let _ = self.engine.cm_destroy_qp(id);
        self.engine.destroy_id(id).unwrap();
    }
}
