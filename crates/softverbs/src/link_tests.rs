//! Two devices that make a link, with their sockets served by hand so that the order is fixed.

use std::os::fd::AsFd;

use zerocopy::IntoBytes;

use crate::fuzz::rig::{new_fabric, process_on, serve_sockets};
use crate::runtime::process::Process;
use crate::shm::fabric::VERSION;
use crate::shm::link::{End, Lease, kind};
use crate::shm::socket;

fn joined(fabric: &str) -> Process {
    let process = process_on(fabric, "");
    process.host.node.fabric.join().unwrap();
    process
}

fn call(from: &Process, to: &Process) -> Lease {
    from.host.node.fabric.link_to_name(&format!("node/{}", to.host.node.fabric.node())).unwrap().unwrap()
}

#[test]
fn processes_that_call_each_other_at_once_both_get_through() {
    let fabric = new_fabric();
    let (first, second) = (joined(&fabric), joined(&fabric));
    let there = call(&first, &second);
    second.host.node.fabric.accept(|_| true);
    let back = call(&second, &first);
    back.send(kind::CM, &[]);
    serve_sockets(&[&first, &second]);
    assert!([there, back].iter().all(|link| link.peer.get().is_some() && link.end().is_none()));
}

#[test]
fn a_process_of_another_version_is_known_as_such() {
    let fabric = new_fabric();
    let (process, listener) = (joined(&fabric), socket::claim(&fabric, "other").unwrap().unwrap());
    rustix::net::listen(&listener, 1).unwrap();
    let link = process.host.node.fabric.link_to_name("other").unwrap().unwrap();
    let file = process.host.node.heap.view().file().as_fd();
    socket::send(socket::accept(&listener).unwrap().0, [VERSION + 1, 1].as_bytes(), Some(file)).unwrap();
    serve_sockets(&[&process]);
    assert!(link.end() == Some(End::OtherVersion));
}
