//! Abstract Unix sockets, by which processes find each other. They vanish with their process.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// The names never change, so that processes of different versions meet and can say so.
fn open(fabric: &str, name: &str) -> Result<(OwnedFd, SocketAddrUnix)> {
    let user = rustix::process::geteuid().as_raw();
    let address = SocketAddrUnix::new_abstract_name(format!("softverbs1/{user}/{name}/{fabric}").as_bytes())?;
    Ok((net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?, address))
}

/// Takes a name for as long as the socket is open. None if it is taken.
pub fn claim(fabric: &str, name: &str) -> Result<Option<OwnedFd>> {
    let (socket, address) = open(fabric, name)?;
    match net::bind(&socket, &address) {
        Err(Errno::ADDRINUSE) => Ok(None),
        result => result.map(|()| Some(socket)),
    }
}

/// Connects to a name, and gives the process behind it. None unless one of this user's listens there.
pub fn connect(fabric: &str, name: &str) -> Result<Option<(OwnedFd, i32)>> {
    let (socket, address) = open(fabric, name)?;
    match net::connect(&socket, &address) {
        Err(Errno::CONNREFUSED) => Ok(None),
        result => result.map(|()| own_users_pid(&socket).map(|pid| (socket, pid))),
    }
}

/// The next connection from a process of this user. Others are closed.
pub fn accept(listener: &OwnedFd) -> Result<(OwnedFd, i32)> {
    loop {
        let socket = net::accept_with(listener, FLAGS)?;
        if let Some(pid) = own_users_pid(&socket) {
            return Ok((socket, pid));
        }
    }
}

/// The peer's process id, which is 0 if it lies in another PID namespace. rustix cannot express that.
fn own_users_pid(socket: &OwnedFd) -> Option<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes to `peer`.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    (status == 0 && peer.uid == rustix::process::geteuid().as_raw()).then_some(peer.pid)
}

/// Sends one message, perhaps with a file.
pub fn send(socket: impl AsFd, bytes: &[u8], file: Option<BorrowedFd<'_>>) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).map(drop)
}

/// The length of the next message, which is 0 at the end, and its file if there was a descriptor for that.
pub fn receive(socket: impl AsFd, buffer: &mut [u8]) -> Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let len = loop {
        match net::recvmsg(&socket, &mut [IoSliceMut::new(buffer)], &mut control, RecvFlags::CMSG_CLOEXEC) {
            // The peer left messages unread. Those that it sent are still to be had.
            Err(Errno::CONNRESET) => {}
            result => break result?.bytes,
        }
    };
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((len, file))
}
