//! What one device can do, and the names by which that is changed.

use std::ops::RangeInclusive;

use super::syntax::{Item, quantity, switch};

/// The kind of fabric that the devices imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// An InfiniBand port with generous limits, which takes any address and every shortcut.
    None,
    /// InfiniBand: an address needs a LID.
    Ib,
    /// RoCE: an address needs a GRH.
    Roce,
    /// iWARP: only rdma_cm connects.
    Iwarp,
}

macro_rules! limits {
    ($(#[doc = $help:literal] $name:literal $field:ident: $type:ty = $read:expr;)*) => {
        /// The limits and quirks of one device.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Limits {
            $(#[doc = $help] pub $field: $type,)*
        }

        /// The name of each limit, and what it sets.
        pub const LIMITS: &[(&str, &str)] = &[$(($name, $help)),*];

        impl Limits {
            fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
                match name {
                    $($name => self.$field = $read(value).map_err(|why| format!("{name}: {why}"))?,)*
                    _ => return Err(format!("{name:?} is not a limit: use {}", [$($name),*].join(", "))),
                }
                Ok(())
            }
        }
    };
}

limits! {
    /// The port's MTU in bytes
    "mtu" mtu: u32 = mtu;
    /// The most bytes of inline data
    "inline" inline: u32 = within(0..=1 << 20);
    /// The most scatter-gather entries that inline data may come from
    "inline-sge" inline_sge: u32 = within(1..=32);
    /// The most bytes in one work request
    "message" message: u32 = within(1..=1 << 31);
    /// The most reads and atomics in flight on a queue pair
    "read-depth" read_depth: u8 = within(0..=128);
    /// The most bytes that the process may register
    "locked-memory" locked_memory: u64 = within(0..=u64::MAX);
    /// The most work requests in a queue
    "queue-depth" queue_depth: u32 = within(1..=1 << 20);
    /// The most scatter-gather entries in a work request
    "sge" sge: u32 = within(1..=32);
    /// The most entries in a completion queue
    "cqe" cqe: u32 = within(1..=1 << 22);
    /// The number of empty slots that the GID table starts with
    "gid-holes" gid_holes: u8 = within(0..=64);
    /// The number of routers on each path, which a GRH's hop limit must exceed
    "hops" hops: u8 = within(0..=254);
    /// The LID that an Ethernet port reports, and ignores
    "ethernet-lid" ethernet_lid: u16 = within(0..=0xbfff);
    /// 1: an InfiniBand address needs a GRH
    "grh-required" grh_required: bool = flag;
    /// 1: P_Key 0 is a limited member's, and P_Key 1 the full one
    "limited-pkey" limited_pkey: bool = flag;
    /// 0: no atomics
    "atomics" atomics: bool = flag;
    /// 0: no shared receive queues
    "srq" srq: bool = flag;
    /// 0: no XRC
    "xrc" xrc: bool = flag;
}

impl Limits {
    pub(super) fn of(profile: Profile) -> Self {
        let generous = Self {
            mtu: 4096,
            inline: 1 << 20,
            inline_sge: 32,
            message: 1 << 31,
            read_depth: 128,
            locked_memory: u64::MAX,
            queue_depth: 1 << 20,
            sge: 32,
            cqe: 1 << 22,
            gid_holes: 0,
            hops: 0,
            ethernet_lid: 0,
            grh_required: false,
            limited_pkey: false,
            atomics: true,
            srq: true,
            xrc: true,
        };
        let nic =
            Self { inline: 512, message: 1 << 30, read_depth: 16, queue_depth: 1 << 15, sge: 30, ..generous };
        match profile {
            Profile::None => generous,
            Profile::Ib | Profile::Roce => nic,
            Profile::Iwarp => Self { inline: 96, sge: 6, atomics: false, xrc: false, ..nic },
        }
    }
}

pub(super) fn apply(item: &Item, devices: &mut [Limits]) -> Result<(), String> {
    let chosen = item.device.map_or(0..devices.len(), |index| index..index + 1);
    devices[chosen].iter_mut().try_for_each(|limits| limits.set(&item.name, &item.value))
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = quantity(text)?;
    let shift = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => 0,
        "k" => 10,
        "m" => 20,
        "g" => 30,
        _ => return None,
    };
    number.checked_mul(1 << shift)
}

fn within<T: TryFrom<u64>>(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let value = size(text).filter(|value| range.contains(value)).and_then(|value| value.try_into().ok());
        value.ok_or_else(|| format!("{text:?} is not a number from {} to {}", range.start(), range.end()))
    }
}

fn mtu(text: &str) -> Result<u32, String> {
    let bytes = within(256..=4096)(text).ok().filter(|bytes: &u32| bytes.is_power_of_two());
    bytes.ok_or_else(|| format!("{text:?} is not 256, 512, 1024, 2048 or 4096"))
}

/// A name with no value turns its flag on.
fn flag(text: &str) -> Result<bool, String> {
    Ok(text.is_empty() || switch(text)?)
}
