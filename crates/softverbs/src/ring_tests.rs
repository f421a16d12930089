//! The ring on one thread. `tests/loom` compiles `shm` itself, and checks it on two.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Release;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fabric::wire::{Head, flag};
use crate::shm::ring::{self, CHUNK, FILE_LEN, Reader, Writer};
use crate::shm::{self, Mapping, Span};

fn looped() -> (Writer, Reader) {
    ring::open(shm::create_file("test", FILE_LEN).unwrap(), 0, 0).unwrap()
}

fn write(writer: &mut Writer, payload: &[u8]) -> bool {
    let head = Head { len: payload.len() as u32, ..Head::default() };
    let fill = |span: Span<'_>| {
        span.copy_from(Span::of(payload));
        Ok::<_, ()>(())
    };
    writer.write(head, None, fill).unwrap()
}

fn read(reader: &mut Reader) -> Option<(u8, Vec<u8>)> {
    // SAFETY: the record is copied at once.
    let (record, end) = unsafe { reader.peek() }.unwrap()?;
    let copy = (record.head.flags, record.payload.to_vec());
    reader.take(end);
    reader.free();
    Some(copy)
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn records_arrive_whole_and_a_full_ring_asks_for_a_wake_up(
        lens in prop::collection::vec(prop_oneof![30 => 0..=80_usize, 1 => 0..=CHUNK], 1..4000),
    ) {
        let (mut writer, mut reader) = looped();
        let mut expected = VecDeque::new();
        for (index, len) in lens.into_iter().enumerate() {
            let payload = vec![index as u8; len];
            if !write(&mut writer, &payload) {
                let mut flags = 0;
                while let Some(record) = read(&mut reader) {
                    flags |= record.0;
                    prop_assert_eq!(Some(record.1), expected.pop_front());
                }
                prop_assert!(flags & flag::WAKE != 0 && write(&mut writer, &payload));
            }
            expected.push_back(payload);
        }
        prop_assert!(std::iter::from_fn(|| read(&mut reader)).map(|record| record.1).eq(expected));
    }
}

#[test]
fn an_oversized_record_is_refused() {
    let file = shm::create_file("test", FILE_LEN).unwrap();
    let (reader, mapping) = (ring::open(&file, 0, 0).unwrap().1, Mapping::new(&file, 0, FILE_LEN).unwrap());
    let words = Head { len: u32::MAX, ..Head::default() }.pack(1);
    for (index, value) in words.into_iter().enumerate() {
        mapping.span().part(ring::CELLS_AT + 8 * index, 8).word().unwrap().store(value, Release);
    }
    // SAFETY: no record is kept.
    assert!(unsafe { reader.peek() }.is_err());
}
