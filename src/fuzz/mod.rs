//! Fuzz targets for what reads a peer's bytes. `make fuzz` steers them by coverage, and `cargo test` feeds
//! them seeded noise. Each makes mostly well-formed input of any bytes, so both get past the first checks.

mod framing;
mod handshake;

use arbitrary::{Result, Unstructured};
pub use framing::framing;
pub use handshake::handshake;

use crate::address::Address;
use crate::{Access, Error, ErrorKind, Options, Remote, Timeout};

/// For ends that meet on the embedded device and in one thread, where nothing is worth a wait.
fn options() -> Options {
    Options {
        device: Some("soft".into()),
        close_timeout: Timeout::NOW,
        spin: std::time::Duration::ZERO,
        ..Options::default()
    }
}

/// Whatever a peer did, the error does not blame the library, and can go into a log as one line.
#[track_caller]
fn check_error(error: &Error) {
    assert!(error.kind() != ErrorKind::Internal && !error.message().contains(char::is_control), "{error:?}");
}

/// Mostly `usual`, and else anything.
fn mostly<'a, T: arbitrary::Arbitrary<'a>>(input: &mut Unstructured<'a>, usual: T) -> Result<T> {
    if input.arbitrary::<u8>()? >= 244 { input.arbitrary() } else { Ok(usual) }
}

/// The address parser, which looks up no name.
pub fn address(input: &mut Unstructured<'_>) -> Result<()> {
    const PIECES: [&str; 14] =
        [":", ":", "[", "]", "::1", "rdma://", "/", "*", " ", "\n", "7471", "65536", "node", "%"];
    let mut text = String::new();
    for _ in 0..input.int_in_range(0..=12)? {
        match input.choose_index(PIECES.len() + 2).map(|index| PIECES.get(index))? {
            Some(piece) => text.push_str(piece),
            None => text.push(input.arbitrary()?),
        }
    }
    let parsed = Address::parse(&text);
    if let Err(error) = &parsed {
        check_error(error);
        assert!(error.kind() == ErrorKind::Invalid && error.message().contains("]:"), "{error:?}");
    }
    assert_eq!(Address::parse(&format!(" \t{text}\r\n")).ok(), parsed.ok(), "{text:?}");
    Ok(())
}

/// A region's name: an access passes exactly if the name is whole, has the right, and covers the range.
pub fn remote(input: &mut Unstructured<'_>) -> Result<()> {
    let mut near_an_edge = || -> Result<u64> {
        let number = u64::from(input.arbitrary::<u8>()?).wrapping_sub(64);
        mostly(input, number)
    };
    let (address, size, offset, len) = (near_an_edge()?, near_an_edge()?, near_an_edge()?, near_an_edge()?);
    let mut bytes = Remote::new(address, size, input.arbitrary()?).to_bytes();
    for byte in &mut bytes[20..] {
        *byte = mostly(input, *byte)?;
    }
    let right = *input.choose(&[Access::READ, Access::WRITE, Access::ATOMIC])?;
    let end = u128::from(offset) + u128::from(len as usize as u64);
    let is_allowed = bytes[20..23] == *b"RK\x01"
        && bytes[23] & right.bits() != 0
        && end <= size.into()
        && u128::from(address) + end <= u64::MAX.into();
    let outcome = Remote::from_bytes(bytes).target(offset, len as usize, right).inspect_err(check_error);
    assert_eq!(outcome.ok().map(|target| target.address), is_allowed.then(|| address + offset));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(target: fn(&mut Unstructured<'_>) -> Result<()>, cases: u64, len: usize) {
        for seed in 0..cases {
            let mut bytes = vec![0; len];
            fastrand::Rng::with_seed(seed).fill(&mut bytes);
            let _ = target(&mut Unstructured::new(&bytes));
        }
    }

    #[test]
    fn any_text_is_an_address_or_is_shown_the_form() {
        feed(address, 20_000, 64);
    }

    #[test]
    fn any_name_allows_only_what_it_covers() {
        feed(remote, 20_000, 96);
    }

    #[test]
    fn any_handshake_costs_only_its_connection() {
        feed(handshake, 400, 600);
    }

    #[test]
    fn any_frames_give_their_messages_or_end_the_connection() {
        feed(framing, 400, 1500);
    }
}
