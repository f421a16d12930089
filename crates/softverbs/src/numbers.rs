//! How queue pairs and SRQs are numbered on the fabric.

/// A queue pair's number is its process's node number followed by this many bits of index.
const INDEX_BITS: u32 = 14;
pub const MAX_QPS: u32 = 1 << INDEX_BITS;
pub const MAX_NODES: u32 = 1 << (24 - INDEX_BITS);
pub const MAX_KEYS: u32 = 1 << 18;
pub const QPN_MASK: u32 = 0xff_ffff;

pub fn number(node: u32, index: u32) -> u32 {
    node << INDEX_BITS | index
}

pub fn node_of(number: u32) -> u32 {
    (number & QPN_MASK) >> INDEX_BITS
}

pub fn index_of(number: u32) -> u32 {
    number % MAX_QPS
}

/// An *address* is a queue pair's number with its device's number above it.
pub fn address(device: u8, qpn: u32) -> u32 {
    u32::from(device) << 24 | qpn & QPN_MASK
}

/// Eight bytes from the kernel. The standard library's hasher keys will not do: a forked child inherits them.
pub fn random() -> u64 {
    getrandom::u64().expect("Linux has random numbers")
}

/// Every number of a range once, from a random start, so that a number just given up is seldom taken next.
pub fn from_random_start(range: std::ops::Range<u32>) -> impl Iterator<Item = u32> {
    let start = range.start + (random() % range.len() as u64) as u32;
    (start..range.end).chain(range.start..start)
}
