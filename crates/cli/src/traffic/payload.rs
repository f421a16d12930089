//! What the loops move: a fixed pattern, with a number stamped over both of its ends.

use crate::failure::Failure;

/// It is prime, so a piece that lands a power of two away from its place shows.
const PERIOD: usize = 251;
const STAMP: usize = size_of::<u64>();

fn pattern() -> impl Iterator<Item = u8> {
    (1..=PERIOD as u8).cycle()
}

/// `size` zeros. A client chooses the size, so a lack of memory must fail only that client.
pub fn room(size: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).map_err(|_| Failure::failed(format!("no memory for {size} bytes")))?;
    bytes.resize(size, 0);
    Ok(bytes)
}

/// A payload with the number 0.
pub fn new(size: usize) -> Result<Vec<u8>, Failure> {
    let mut payload = room(size)?;
    fill(&mut payload);
    Ok(payload)
}

pub fn fill(payload: &mut [u8]) {
    let period = Vec::from_iter(pattern().take(PERIOD));
    payload.chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    stamp(payload, 0);
}

#[inline]
pub fn stamp(payload: &mut [u8], number: u64) {
    let number = number.to_le_bytes();
    match payload.split_first_chunk_mut() {
        Some((head, rest)) => {
            *head = number;
            rest.last_chunk_mut().into_iter().for_each(|tail| *tail = number);
        }
        None => payload.iter_mut().take(1).for_each(|first| *first = number[0]),
    }
}

#[inline]
fn has_stamp(payload: &[u8], number: u64) -> bool {
    let number = number.to_le_bytes();
    match payload.split_first_chunk() {
        Some((head, rest)) => *head == number && rest.last_chunk().is_none_or(|tail| *tail == number),
        None => payload.first().is_none_or(|first| *first == number[0]),
    }
}

/// Checks the length and the stamps.
#[inline]
pub fn check_ends(payload: &[u8], size: usize, number: u64) -> Result<(), Failure> {
    let len = payload.len();
    if len != size || !has_stamp(payload, number) {
        return Err(Failure::failed(format!("payload {number} arrived wrong, with {len} of {size} bytes")));
    }
    Ok(())
}

/// Checks every byte between the stamps.
pub fn check_middle(payload: &[u8]) -> Result<(), Failure> {
    let size = payload.len();
    let bytes = payload[..size.saturating_sub(STAMP)].iter().zip(pattern());
    match bytes.enumerate().skip(STAMP).find(|&(_, (&got, wanted))| got != wanted) {
        Some((at, _)) => Err(Failure::failed(format!("byte {at} of {size} arrived wrong"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_number_length_or_byte_shows() {
        for size in [1, 7, 8, 15, 16, 17, 1000] {
            let mut payload = new(size).unwrap();
            stamp(&mut payload, 5);
            assert!(check_ends(&payload, size, 5).and(check_middle(&payload)).is_ok());
            assert!(check_ends(&payload, size, 6).is_err() && check_ends(&payload, size + 1, 5).is_err());
            for at in (0..size).filter(|_| size >= 2 * STAMP) {
                payload[at] ^= 1;
                assert!(check_ends(&payload, size, 5).and(check_middle(&payload)).is_err(), "{at} of {size}");
                payload[at] ^= 1;
            }
        }
    }
}
