//! Copying payloads.

/// Copies `from` to the start of `to`, and spares messages of a word or two the call to `memcpy`.
#[inline(always)]
pub fn copy_small(to: &mut [u8], from: &[u8]) {
    let (len, to) = (from.len(), &mut to[..from.len()]);
    if (8..=16).contains(&len) {
        to[..8].copy_from_slice(&from[..8]);
        to[len - 8..].copy_from_slice(&from[len - 8..]);
    } else {
        to.copy_from_slice(from);
    }
}
