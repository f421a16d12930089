//! Checks the rings, the wake-ups and the board under loom, which tries the interleavings and the stale
//! reads that the C++ memory model allows, and so those of ARM.
//!
//! The modules are the crate's own files; only `sync` is replaced. loom cannot see plain copies, so a cell
//! of its own stands for each payload, and it fails a test if two accesses to that are not ordered.

#![allow(dead_code, unused_imports, unused_macros, reason = "the models use a part of each module")]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/shm/mod.rs"]
mod shm;
mod sync;

#[path = "../../src/fabric"]
mod fabric {
    pub mod link;
    pub mod wire;

    pub fn new_link(file: &std::os::fd::OwnedFd, side: usize, socket: std::os::fd::OwnedFd) -> link::Link {
        link::Link::new(crate::shm::ring::open(file, side, 1 - side).unwrap(), Some(socket), 0)
    }
}

use std::convert::Infallible;
use std::os::unix::net::UnixDatagram;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fabric::link::{Attention, Link};
use fabric::wire::{Head, flag, kind};
use loom::cell::UnsafeCell;
use loom::thread::spawn;
use shm::board::{self, Gate, Region};
use shm::heap::{Heap, Place};
use shm::ring::{CHUNK, FILE_LEN};

fn model(words: usize, check: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 100_000;
    builder.check(move || {
        sync::provide(words);
        check();
    });
}

/// One process's end of a link.
struct End {
    link: Link,
    doorbell: UnixDatagram,
}

impl End {
    fn pair() -> [Self; 2] {
        let (file, sockets) = (shm::create_file("model", FILE_LEN).unwrap(), UnixDatagram::pair().unwrap());
        [(0, sockets.0), (1, sockets.1)].map(|(side, doorbell)| {
            doorbell.set_nonblocking(true).unwrap();
            Self { link: fabric::new_link(&file, side, doorbell.try_clone().unwrap().into()), doorbell }
        })
    }

    fn write(&mut self, head: Head, fill: impl FnOnce()) -> bool {
        let fill = |_: shm::Span<'_>| {
            fill();
            Ok::<_, Infallible>(())
        };
        self.link.writer.write(head, None, fill) == Ok(true)
    }

    /// Takes the next record, and gives its receipts once `execute` is done with it.
    fn take(&mut self, execute: impl FnOnce(&mut Link, Head)) -> bool {
        // SAFETY: only the head is used.
        let Some((record, end)) = unsafe { self.link.reader.peek() }.unwrap() else { return false };
        self.link.take(&record, end);
        execute(&mut self.link, record.head);
        self.link.give_receipts();
        true
    }

    /// The progress thread's way to a sleep without a timeout, up to its last look.
    fn prepare_to_sleep(&self) {
        self.link.pay(Attention::Asleep);
        shm::fence_everyone();
    }

    fn was_rung(&self) -> bool {
        self.doorbell.recv(&mut [0]).is_ok()
    }
}

/// Stands for bytes that are copied in and out.
#[derive(Clone, Default)]
struct Payload(Rc<UnsafeCell<u32>>);

impl Payload {
    fn set(&self, value: u32) {
        // SAFETY: that nobody else is here is what loom checks.
        self.0.with_mut(|place| unsafe { *place = value });
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|place| unsafe { *place })
    }
}

#[test]
fn a_record_is_seen_whole_and_in_order() {
    model(32, || {
        let ([mut writer, mut reader], payloads) = (End::pair(), [Payload::default(), Payload::default()]);
        let theirs = payloads.clone();
        let writing = spawn(move || {
            for (number, payload) in (1..).zip(theirs) {
                let head = Head { to: number, seq: number, imm: number, ..Head::default() };
                assert!(writer.write(head, || payload.set(number)));
            }
        });
        for (number, payload) in (1..).zip(payloads) {
            if !reader.take(|_, head| assert_eq!([head.to, head.seq, head.imm, payload.get()], [number; 4])) {
                break;
            }
        }
        writing.join().unwrap();
    });
}

/// Fills a ring with records of `len` bytes. The next one takes the place of the first.
fn reuse_space(len: usize) {
    model(4096, move || {
        let ([mut writer, mut reader], first) = (End::pair(), Payload::default());
        let head = Head { len: len as u32, ..Head::default() };
        while writer.write(head, || {}) {}
        let theirs = first.clone();
        let writing = spawn(move || writer.write(Head { seq: 1, ..head }, || theirs.set(1)));
        assert!(reader.take(|_, head| assert_eq!((head.seq, first.get()), (0, 0))));
        writing.join().unwrap();
    });
}

#[test]
fn a_cell_is_reused_only_once_it_is_read() {
    reuse_space(8);
}

#[test]
fn bytes_are_reused_only_once_they_are_read() {
    reuse_space(CHUNK);
}

#[test]
fn a_reader_that_goes_to_sleep_sees_the_record_or_is_rung() {
    for attention in [Attention::Polling, Attention::Watching] {
        model(32, move || {
            let [mut writer, reader] = End::pair();
            reader.link.pay(attention);
            let writing = spawn(move || {
                assert!(writer.write(Head::default(), || {}));
                writer.link.alert(Attention::Polling);
            });
            reader.prepare_to_sleep();
            let has_seen = reader.link.reader.has_record();
            writing.join().unwrap();
            assert!(has_seen || reader.was_rung());
        });
    }
}

#[test]
fn a_writer_that_goes_to_sleep_sees_the_receipt_or_is_rung() {
    model(32, || {
        let [mut writer, mut reader] = End::pair();
        writer.link.pay(Attention::Polling);
        assert!(writer.write(Head { flags: flag::WAKE, ..Head::default() }, || {}));
        let reading = spawn(move || assert!(reader.take(|_, _| {})));
        writer.prepare_to_sleep();
        let has_seen = writer.link.read_settled() == 1 && writer.link.writer.read_receipts() == 1;
        reading.join().unwrap();
        assert!(has_seen || writer.was_rung());
    });
}

#[test]
fn a_request_counts_as_done_only_after_its_work_and_its_notice() {
    model(32, || {
        let ([mut requester, mut responder], target) = (End::pair(), Payload::default());
        assert!(requester.write(Head::default(), || {}));
        let theirs = target.clone();
        let responding = spawn(move || {
            responder.take(|link, head| {
                theirs.set(1);
                link.notify(head.answer(kind::NAK, 0), &[]);
            })
        });
        assert_eq!(requester.link.read_settled(), 0, "a receipt has overtaken the notice");
        requester.take(|_, _| {});
        if requester.link.read_settled() == 1 {
            assert_eq!(target.get(), 1);
        }
        responding.join().unwrap();
    });
}

const KEY: u32 = 0x100;

fn region(value: u32) -> Region {
    let (wide, place) = (value.into(), Place { segment: value, offset: value.into() });
    Region { pd: value, access: value, iova: wide, len: wide, place }
}

#[test]
fn an_entry_of_the_board_is_seen_whole() {
    model(32, || {
        let heap = Rc::new(Heap::new().unwrap());
        let theirs = heap.clone();
        let posting = spawn(move || {
            theirs.board().post_region(KEY, &region(7));
            theirs.board().open_gate(1, 1, &Gate { pd: 7, access: 7, first_ticket: 7 });
            theirs.board().post_offer(1, 1, &rdma_sys::ibv_sge { addr: 7, length: 7, lkey: 7 });
        });
        let board = heap.board();
        if let Some(Region { pd, access, iova, len, place }) = board.region(KEY) {
            assert_eq!(([pd, access, place.segment], [iova, len, place.offset]), ([7; 3], [7; 3]));
        } else if let Some(gate) = board.gate(1, 1) {
            assert_eq!((gate.pd, gate.access, gate.first_ticket), (7, 7, 7));
        } else if let Some(offer) = board.offer(1, 1) {
            assert_eq!((offer.addr, offer.length, offer.lkey), (7, 7, 7));
        }
        posting.join().unwrap();
    });
}

/// The two sides are written out as `Visit` and `see_visitors_out` take them, around the board's own code.
#[test]
fn memory_is_taken_back_only_from_a_visitor_that_has_left() {
    model(32, || {
        let ([visitor, owner], heap, memory) =
            (End::pair(), Rc::new(Heap::new().unwrap()), Payload::default());
        heap.board().post_region(KEY, &region(7));
        let theirs = (heap.clone(), memory.clone());
        let visiting = spawn(move || {
            visitor.link.writer.visit().store(board::visit_of(1, KEY), Relaxed);
            sync::light_fence();
            theirs.0.board().region(KEY).inspect(|_| theirs.1.set(1));
            visitor.link.writer.visit().store(0, Release);
        });
        heap.board().withdraw_region(KEY);
        shm::fence_everyone();
        while owner.link.reader.visit().load(Acquire) != 0 {
            loom::thread::yield_now();
        }
        memory.set(2);
        visiting.join().unwrap();
    });
}
