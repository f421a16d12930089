//! Abstract Unix sockets, by which processes find each other. They vanish with their process.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use zerocopy::IntoBytes;

use super::wire::{Hello, VERSION};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn open(fabric: &str, name: &str) -> Result<(OwnedFd, SocketAddrUnix)> {
    let user = rustix::process::geteuid().as_raw();
    let address =
        SocketAddrUnix::new_abstract_name(format!("softverbs{VERSION}/{user}/{name}/{fabric}").as_bytes())?;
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

pub fn greet(socket: &OwnedFd, node: u32, files: &[BorrowedFd<'_>]) -> Result<()> {
    send(socket, Hello { version: VERSION, node }.as_bytes(), files)
}

/// Sends one message with up to two files.
pub fn send(socket: &OwnedFd, bytes: &[u8], files: &[BorrowedFd<'_>]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).map(drop)
}

/// The peer's node number and the files that it sent.
pub fn read_greeting(socket: &OwnedFd) -> Result<(u32, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut hello = Hello::default();
    let buffers = &mut [IoSliceMut::new(hello.as_mut_bytes())];
    let len = net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(sent) = message {
            files.extend(sent);
        }
    }
    if len != size_of::<Hello>() || hello.version != VERSION {
        return Err(Errno::PROTO);
    }
    Ok((hello.node, files))
}

/// Takes one ring of the doorbell. False once the peer is gone.
pub fn answer_doorbell(socket: &OwnedFd) -> bool {
    matches!(rustix::io::read(socket, &mut [0]), Ok(1) | Err(Errno::AGAIN))
}
