//! The ring on one thread. `tests/loom` compiles `shm` itself, and checks it on two.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::mem::heap::Heap;
use crate::mem::span::Span;
use crate::queue::packet::{Header, flag};
use crate::shm::channel::Channel;
use crate::shm::directory::entry;
use crate::shm::ring::{Reader, Writer};

fn looped(size: u64) -> (Channel, Writer, Reader) {
    let heap = Heap::new().unwrap();
    let channel = Channel::new(heap.view(), heap.allocate(Channel::len(size)).unwrap().1 | size).unwrap();
    (channel.clone(), Writer::new(channel.requests(), || {}), Reader::new(channel.requests()))
}

fn write(writer: &mut Writer, payload: &[u8]) -> bool {
    let fill = |span: Span<'_>| {
        span.copy_from(Span::of(payload));
        Ok::<_, ()>(())
    };
    writer.write(Header::default(), None, payload.len(), fill).unwrap()
}

fn read(reader: &mut Reader) -> Option<(u8, Vec<u8>)> {
    let (packet, next) = reader.peek().unwrap()?;
    let copy = (packet.header.flags, packet.payload.to_vec());
    reader.ack(next);
    Some(copy)
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn packets_arrive_whole_and_a_full_ring_asks_for_an_ack(
        size in prop_oneof![Just(0), Just(entry::LARGE)],
        lens in prop::collection::vec(prop_oneof![30 => 0..=80_usize, 1 => 0..=32_usize << 10], 1..4000),
    ) {
        let (_, mut writer, mut reader) = looped(size);
        let mut expected = VecDeque::new();
        for (index, len) in lens.into_iter().enumerate() {
            let payload = vec![index as u8; len.min(writer.chunk())];
            if !write(&mut writer, &payload) {
                let mut flags = 0;
                while let Some(packet) = read(&mut reader) {
                    flags |= packet.0;
                    prop_assert_eq!(Some(packet.1), expected.pop_front());
                }
                prop_assert!(flags & flag::ACK_REQUEST != 0 && write(&mut writer, &payload));
            }
            expected.push_back(payload);
            // A trim takes effect only on a ring that is empty, and at the second call.
            if index % 97 == 0 {
                while index % 2 == 0 && let Some(packet) = read(&mut reader) {
                    prop_assert_eq!(Some(packet.1), expected.pop_front());
                }
                writer.trim();
                writer.trim();
            }
        }
        prop_assert!(std::iter::from_fn(|| read(&mut reader)).map(|packet| packet.1).eq(expected));
    }
}

#[test]
fn an_oversized_packet_is_refused() {
    let (channel, _, reader) = looped(entry::LARGE);
    let first_cell = channel.view().span((channel.entry & entry::PLACE) + 4096, 8).unwrap();
    first_cell.copy_from(Span::of(&(u64::from(u16::MAX) << 32 | 1)));
    assert!(reader.peek().is_err());
}

#[test]
fn only_a_channel_that_was_drained_and_hardly_used_is_blanked() {
    for (written, taken, is_blanked) in [(0, 0, true), (31, 31, true), (5, 4, false), (32, 32, false)] {
        let (channel, mut writer, mut reader) = looped(entry::LARGE);
        assert!((0..written).all(|_| write(&mut writer, b"old")));
        assert!((0..taken).all(|_| read(&mut reader).is_some()));
        channel.leave();
        assert_eq!(channel.blank(), is_blanked);
        if is_blanked {
            let (mut writer, mut reader) =
                (Writer::new(channel.requests(), || {}), Reader::new(channel.requests()));
            assert!(!channel.has_guest_left() && writer.acked() == 0 && write(&mut writer, b"new"));
            assert_eq!(Vec::from_iter(std::iter::from_fn(|| read(&mut reader))), [(0, b"new".to_vec())]);
        }
    }
}

#[test]
fn a_stuck_reader_keeps_no_trim_scheduled() {
    let (channel, _, _) = looped(0);
    let (schedule, scheduled) = std::sync::mpsc::channel();
    let mut writer = Writer::new(channel.requests(), move || schedule.send(()).unwrap());
    assert!(write(&mut writer, &[1; 5000]));
    (0..5).for_each(|_| writer.trim());
    // One for the write, and one for the look that found it.
    assert_eq!(scheduled.try_iter().count(), 2);
    assert!(write(&mut writer, b"more"));
    assert_eq!(scheduled.try_iter().count(), 1);
}
