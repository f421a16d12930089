//! Socket addresses in C's form.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6};

use libc::{sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage};
use rustix::net::SocketAddrAny;

use crate::error::{Result, error};
use crate::ffi::zeroed;

/// None for a null pointer or no family.
///
/// # Safety
/// Unless null, `address` is as long as its family implies.
pub unsafe fn read(address: *const sockaddr) -> Result<Option<SocketAddr>> {
    // SAFETY: each read is of the struct that the family names.
    unsafe {
        Ok(Some(match address.as_ref().map_or(libc::AF_UNSPEC, |address| address.sa_family.into()) {
            libc::AF_UNSPEC => return Ok(None),
            libc::AF_INET => {
                let v4 = address.cast::<sockaddr_in>().read_unaligned();
                (Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr)), u16::from_be(v4.sin_port)).into()
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<sockaddr_in6>().read_unaligned();
                SocketAddrV6::new(
                    v6.sin6_addr.s6_addr.into(),
                    u16::from_be(v6.sin6_port),
                    0,
                    v6.sin6_scope_id,
                )
                .into()
            }
            family => {
                return Err(error!(
                    EAFNOSUPPORT,
                    "has family {family}, and this device knows only IPv4 and IPv6"
                ));
            }
        }))
    }
}

pub fn to_storage(address: SocketAddr) -> sockaddr_storage {
    let (encoded, mut storage) = (SocketAddrAny::from(address), zeroed::<sockaddr_storage>());
    // SAFETY: `encoded` has that many bytes, and any address fits in a `sockaddr_storage`.
    unsafe { encoded.as_ptr().cast::<u8>().copy_to((&raw mut storage).cast(), encoded.addr_len() as usize) };
    storage
}
