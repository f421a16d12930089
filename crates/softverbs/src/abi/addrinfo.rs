//! `rdma_getaddrinfo`, which in librdmacm fails when the kernel has no RDMA.

use std::ffi::{c_char, c_int};
use std::net::SocketAddr;
use std::ptr::null_mut;

use rdma_sys::*;

use crate::error::{Result, ensure};
use crate::ffi::{Out, zeroed};
use crate::{cancel, sockaddr};

pub const PASSIVE: c_int = 1;
const NUMERIC_HOST: c_int = 2;

/// One result, with the storage that it points to.
#[repr(C)]
struct Entry {
    info: rdma_addrinfo,
    addresses: [libc::sockaddr_storage; 2],
}

/// The resolver's first answer, or its error code.
unsafe fn resolve(
    node: *const c_char,
    service: *const c_char,
    hints: &rdma_addrinfo,
) -> Result<Result<Option<SocketAddr>, c_int>> {
    let _deferred = cancel::defer();
    let flag = |ours, theirs| if hints.ai_flags & ours == 0 { 0 } else { theirs };
    // SAFETY: the strings are the caller's, zeros are a valid `addrinfo`, and the list is freed once.
    unsafe {
        let wanted = libc::addrinfo {
            ai_flags: flag(PASSIVE, libc::AI_PASSIVE) | flag(NUMERIC_HOST, libc::AI_NUMERICHOST),
            ai_family: hints.ai_family,
            ai_socktype: libc::SOCK_STREAM,
            ..std::mem::zeroed()
        };
        let mut list = null_mut();
        let status = libc::getaddrinfo(node, service, &wanted, &mut list);
        if status != 0 {
            return Ok(Err(status));
        }
        let address = sockaddr::read((*list).ai_addr);
        libc::freeaddrinfo(list);
        address.map(Ok)
    }
}

/// Gives 0, or the resolver's error code.
pub unsafe fn look_up(
    node: *const c_char,
    service: *const c_char,
    hints: Option<&rdma_addrinfo>,
    out: Out<*mut rdma_addrinfo>,
) -> Result<c_int> {
    let named = !node.is_null() || !service.is_null();
    ensure!(named || hints.is_some(), EINVAL, "node, service and hints are all null");
    let none = zeroed();
    let hints = hints.unwrap_or(&none);
    // SAFETY: the caller vouches for the strings, and for each address that has a length.
    let (found, mut source, mut destination) = unsafe {
        let hinted =
            |address: *mut libc::sockaddr, len| if len == 0 { Ok(None) } else { sockaddr::read(address) };
        let found = if named { resolve(node, service, hints)? } else { Ok(None) };
        (found, hinted(hints.ai_src_addr, hints.ai_src_len)?, hinted(hints.ai_dst_addr, hints.ai_dst_len)?)
    };
    match found {
        Err(status) => return Ok(status),
        Ok(found) if hints.ai_flags & PASSIVE != 0 => source = found.or(source),
        Ok(found) => destination = found.or(destination),
    }

    let datagram = hints.ai_qp_type == ibv_qp_type::IBV_QPT_UD as c_int
        || hints.ai_port_space == rdma_port_space::RDMA_PS_UDP as c_int;
    let (qp_type, port_space) = match datagram {
        true => (ibv_qp_type::IBV_QPT_UD, rdma_port_space::RDMA_PS_UDP),
        false => (ibv_qp_type::IBV_QPT_RC, rdma_port_space::RDMA_PS_TCP),
    };
    let or = |hint: c_int, default: u32| if hint == 0 { default as c_int } else { hint };
    let addresses = [source, destination].map(|address| address.map_or(zeroed(), sockaddr::to_storage));
    let entry = Box::leak(Box::new(Entry { info: zeroed(), addresses }));
    let [source, destination] = entry.addresses.each_mut().map(|address| match address.ss_family.into() {
        libc::AF_INET => {
            (std::ptr::from_mut(address).cast(), size_of::<libc::sockaddr_in>() as u32, libc::AF_INET)
        }
        libc::AF_INET6 => {
            (std::ptr::from_mut(address).cast(), size_of::<libc::sockaddr_in6>() as u32, libc::AF_INET6)
        }
        _ => (null_mut(), 0, libc::AF_UNSPEC),
    });
    entry.info = rdma_addrinfo {
        ai_flags: hints.ai_flags,
        ai_family: source.2.max(destination.2),
        ai_qp_type: or(hints.ai_qp_type, qp_type),
        ai_port_space: or(hints.ai_port_space, port_space),
        ai_src_addr: source.0,
        ai_src_len: source.1,
        ai_dst_addr: destination.0,
        ai_dst_len: destination.1,
        ..zeroed()
    };
    out.set(std::ptr::from_mut(entry).cast());
    Ok(0)
}

pub unsafe fn free(list: *mut rdma_addrinfo) -> Result {
    if !list.is_null() {
        // SAFETY: the list is the one entry that `look_up` leaked.
        drop(unsafe { Box::from_raw(list.cast::<Entry>()) });
    }
    Ok(())
}
