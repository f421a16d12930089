//! A peer that garbles a link's greeting, and the connection manager's messages.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::ptr::null_mut;

use arbitrary::{Result, Unstructured};
use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::rdma_port_space::*;
use rdma_sys::*;
use rustix::fs::{MemfdFlags, SealFlags};
use zerocopy::{FromBytes, IntoBytes};

use super::rig::{near, new_fabric, process_on, serve_sockets, small_qp};
use crate::cm::connect::{self, Parameters};
use crate::cm::manager::Cm;
use crate::cm::message::Message;
use crate::cm::{address, endpoint, events, incoming, lifetime, qp_moves};
use crate::ffi::{Out, zeroed};
use crate::runtime::process::Process;
use crate::shm::fabric::VERSION;
use crate::shm::socket;

/// A listener on one address refuses a request for any other, without asking the system about that.
const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7471);

/// A device connects to itself, and its messages are dropped, repeated, reordered and changed on the way.
pub fn control(input: &mut Unstructured<'_>) -> Result<()> {
    let fabric = new_fabric();
    let process = process_on(&fabric, input.choose(&["", "ib", "roce", "iwarp"])?);
    greet(input, &process, &fabric)?;
    let cm = &mut *process.control.0.lock();
    let (channel, port_space) =
        (events::create_event_channel(cm).unwrap(), *input.choose(&[RDMA_PS_TCP, RDMA_PS_TCP, RDMA_PS_UDP])?);
    let mut program = Program { cm, channel, port_space, ids: Vec::new(), overheard: Vec::new() };
    let listener = program.new_id();
    if address::bind_address(program.cm, listener, ADDRESS)
        .and_then(|()| address::listen(program.cm, listener, 0))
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
    lifetime::destroy_id(program.cm, listener).unwrap();
    events::destroy_event_channel(program.cm, channel).unwrap();
    assert_eq!((program.cm.ids.iter().count(), program.cm.channels.iter().count()), (0, 0));
    Ok(())
}

/// Only a whole greeting, with a sealed file that holds a directory, is answered with a heap.
fn greet(input: &mut Unstructured<'_>, process: &Process, fabric: &str) -> Result<()> {
    let file = rustix::fs::memfd_create("fuzz", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap();
    let (has_file, is_long, is_sealed) = (input.ratio(7, 8)?, input.ratio(7, 8)?, input.ratio(7, 8)?);
    rustix::fs::ftruncate(&file, if is_long { 4 << 20 } else { 4096 }).unwrap();
    if is_sealed {
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK).unwrap();
    }
    let (version, len) = (near(input, VERSION)?, near(input, 8)? as usize % 16);
    let greeting = [version, near(input, 2)?, 0, 0];

    let own = &process.host.node.fabric;
    own.join().unwrap();
    let (socket, _) = socket::connect(fabric, &format!("node/{}", own.node())).unwrap().unwrap();
    socket::send(&socket, &greeting.as_bytes()[..len], has_file.then(|| file.as_fd())).unwrap();
    serve_sockets(&[process]);
    let heap = socket::receive(&socket, &mut [0; 8]).unwrap().1;
    assert_eq!(heap.is_some(), version == VERSION && len == 8 && has_file && is_long && is_sealed);
    Ok(())
}

/// For the call that it is an argument of.
fn out<T>(place: &mut T) -> Out<T> {
    // SAFETY: the place is writable, and outlives that call.
    unsafe { Out::new(place) }.unwrap()
}

struct Program<'a> {
    cm: &'a mut Cm,
    channel: *mut rdma_event_channel,
    port_space: rdma_port_space::Type,
    /// The ids but for the listener.
    ids: Vec<*mut rdma_cm_id>,
    overheard: Vec<Vec<u8>>,
}

impl Program<'_> {
    fn new_id(&mut self) -> *mut rdma_cm_id {
        let mut id = null_mut();
        lifetime::create_id(self.cm, self.channel, out(&mut id), null_mut(), self.port_space).unwrap();
        id
    }

    /// Has the connection manager make a queue pair, which the peer's terms will then move.
    fn add_qp(&mut self, id: *mut rdma_cm_id) {
        let datagram = self.port_space == RDMA_PS_UDP;
        let qp_type = if datagram { ibv_qp_type::IBV_QPT_UD } else { ibv_qp_type::IBV_QPT_RC };
        let _ = endpoint::cm_create_qp(self.cm, id, null_mut(), &mut small_qp(qp_type, null_mut()));
    }

    fn connect(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let id = self.new_id();
        self.ids.push(id);
        let _ = address::resolve_address(self.cm, id, None, ADDRESS, 0)
            .and_then(|()| address::resolve_route(self.cm, id, 0));
        if input.arbitrary()? {
            self.add_qp(id);
        }
        let _ = connect::connect(self.cm, id, Parameters { given: Some(&zeroed()), private_data: b"call" });
        Ok(())
    }

    fn overhear(&mut self) {
        self.overheard.extend(self.cm.looped.drain(..).map(|message| message.as_bytes().to_vec()));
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
        let link = self.cm.verbs.host.node.fabric.loopback.clone();
        incoming::on_message(self.cm, &link, Message::read_from_bytes(&message).unwrap());
        Ok(())
    }

    fn take_event(&mut self) {
        let Ok(Some(raw)) = events::take_cm_event(self.cm, self.channel) else { return };
        // SAFETY: the event lasts until it is acknowledged.
        let event = unsafe { &*raw };
        self.ids.extend((event.event == RDMA_CM_EVENT_CONNECT_REQUEST).then_some(event.id));
        self.cm.ack_cm_event(raw).unwrap();
    }

    /// Calls may fail, as the peer decides the ids' states.
    fn call(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let Ok(index) = input.choose_index(self.ids.len()) else { return Ok(()) };
        let id = self.ids[index];
        match input.int_in_range(0..=8)? {
            0 | 1 => self.add_qp(id),
            2 | 3 => drop(connect::accept(
                self.cm,
                id,
                Parameters { given: Some(&zeroed()), private_data: b"yes" },
            )),
            4 => drop(connect::reject(self.cm, id, b"no")),
            5 => drop(connect::establish(self.cm, id)),
            6 => drop(connect::disconnect(self.cm, id)),
            7 => {
                let mut attr = ibv_qp_attr { qp_state: input.int_in_range(1..=3)?, ..zeroed() };
                let _ = qp_moves::init_qp_attr(self.cm, id, &mut attr, out(&mut 0));
            }
            _ => {
                self.ids.swap_remove(index);
                self.destroy(id);
            }
        }
        Ok(())
    }

    fn destroy(&mut self, id: *mut rdma_cm_id) {
        let _ = endpoint::cm_destroy_qp(self.cm, id);
        lifetime::destroy_id(self.cm, id).unwrap();
    }
}
