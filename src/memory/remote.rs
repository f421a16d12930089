//! Rights, and the name by which a peer reaches a region.

use rdma_sys::ibv_access_flags;
use rustix::rand::{GetRandomFlags, getrandom};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::error::{During, Result, ensure};
use crate::verbs::Target;

bitflags::bitflags! {
    /// What peers may do to a region.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        /// Read it.
        const READ = 1;
        /// Write it.
        const WRITE = 2;
        /// Run fetch-add and compare-swap on it.
        const ATOMIC = 4;
    }
}

impl Access {
    pub(crate) fn flags(self) -> ibv_access_flags {
        [
            (Self::READ, ibv_access_flags::IBV_ACCESS_REMOTE_READ),
            (Self::WRITE, ibv_access_flags::IBV_ACCESS_REMOTE_WRITE),
            (Self::ATOMIC, ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC),
        ]
        .into_iter()
        .filter(|&(right, _)| self.contains(right))
        .fold(ibv_access_flags(0), |all, (_, flag)| all | flag)
    }
}

/// Names a region to a peer. Its bytes read the same on any byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Remote {
    address: U64,
    len: U64,
    rkey: U32,
    /// Two letters and the format's version.
    format: [u8; 3],
    access: u8,
    /// The [`DomainId`] of the region, or zero if it is not known.
    domain: U64,
}

/// Tells a domain from others, its process's earlier lives included, as keys and addresses do not.
/// It is random, and has the 44 bits that a hello has room for. Zero stands for one that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DomainId(pub u64);

impl DomainId {
    pub fn random() -> Result<Self> {
        // From the kernel, since a generator's state would be the same in each child of one fork server.
        let mut bytes = [0; 8];
        rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
            .during("naming the domain")?;
        Ok(Self((u64::from_ne_bytes(bytes) >> 20).max(1)))
    }
}

impl Remote {
    const FORMAT: [u8; 3] = *b"RK\x01";

    /// For peers that pass their own address and key. It has all rights; `u64::MAX` is an unknown length.
    pub fn new(address: u64, len: u64, rkey: u32) -> Self {
        Self::with_access(address, len, rkey, Access::all())
    }

    pub(crate) fn with_access(address: u64, len: u64, rkey: u32, access: Access) -> Self {
        let (address, len, rkey) = (address.into(), len.into(), rkey.into());
        Self { address, len, rkey, format: Self::FORMAT, access: access.bits(), domain: U64::ZERO }
    }

    pub(crate) fn in_domain(self, domain: DomainId) -> Self {
        Self { domain: domain.0.into(), ..self }
    }

    /// Refuses a name from another domain than the peer's, in which its key could mean other memory.
    #[inline(always)]
    pub(crate) fn check_domain(&self, DomainId(peer): DomainId) -> Result<()> {
        let own = self.domain.get();
        ensure!(
            own == peer || own == 0 || peer == 0,
            Access,
            "the name is of a region in another domain than this peer's: of another peer, or from before a restart"
        );
        Ok(())
    }

    /// The address, the length and the key.
    pub fn parts(&self) -> (u64, u64, u32) {
        (self.address.get(), self.len.get(), self.rkey.get())
    }

    /// The form in which it travels.
    pub fn to_bytes(self) -> [u8; 32] {
        transmute!(self)
    }

    /// Takes any bytes; they are checked at each use.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        transmute!(bytes)
    }

    /// Checks an access here, because a device that refuses one ends the connection.
    #[inline(always)]
    pub(crate) fn target(&self, offset: u64, len: usize, right: Access) -> Result<Target> {
        let (address, size, rkey) = self.parts();
        ensure!(
            self.format == Self::FORMAT,
            Invalid,
            "these 32 bytes do not name a region; were they received whole?"
        );
        ensure!(
            Access::from_bits_retain(self.access).contains(right),
            Access,
            "the peer's region lacks the {} right",
            right.iter_names().next().unwrap_or(("", right)).0
        );
        let end =
            offset.checked_add(len as u64).filter(|&end| end <= size && address.checked_add(end).is_some());
        ensure!(
            end.is_some(),
            Access,
            "{len} bytes at offset {offset} pass the end of the peer's {size}-byte region"
        );
        Ok(Target { address: address + offset, rkey: rkey.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn its_bytes_are_fixed() {
        let bytes = Remote::with_access(0x0102, 0x0304, 0x0506, Access::READ).to_bytes();
        assert_eq!(&bytes[..24], b"\x02\x01\0\0\0\0\0\0\x04\x03\0\0\0\0\0\0\x06\x05\0\0RK\x01\x01");
        assert_eq!(bytes[24..], [0; 8]);
    }

    #[test]
    fn checks_bounds_rights_and_format() {
        let remote = Remote::with_access(1000, 64, 7, Access::READ);
        let kind = |remote: Remote, offset, len, right| remote.target(offset, len, right).unwrap_err().kind();
        assert_eq!(remote.target(56, 8, Access::READ), Ok(Target { address: 1056, rkey: 7 }));
        assert_eq!(kind(remote, 57, 8, Access::READ), ErrorKind::Access);
        assert_eq!(kind(remote, u64::MAX, 8, Access::READ), ErrorKind::Access);
        assert_eq!(kind(remote, 0, 8, Access::WRITE), ErrorKind::Access);
        assert_eq!(kind(Remote::new(u64::MAX - 4, u64::MAX, 7), 0, 8, Access::READ), ErrorKind::Access);
        assert_eq!(kind(Remote::from_bytes([0; 32]), 0, 0, Access::READ), ErrorKind::Invalid);
    }
}
