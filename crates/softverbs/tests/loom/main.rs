//! Checks the rings, the doorbells and the loans under loom, which tries the interleavings and the stale reads that
//! the C++ memory model allows, and so those of ARM.
//!
//! The modules are the crate's own files; only `sync` is replaced. loom cannot see plain copies, so a cell
//! of its own stands for each payload, and it fails a test if two accesses to that are not ordered.

#![allow(dead_code, unused_imports, unused_macros, reason = "the models use a part of each module")]

#[path = "../../src"]
mod source {
    pub mod cancel;
    pub mod device;
    pub mod error;
    pub mod exports;
    pub mod ffi;
    pub mod mem;
    pub mod numbers;
    pub mod queue;
    pub mod report;
    pub mod settings;
    pub mod shm;
    pub mod timers;
}
mod sync;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use loom::cell::UnsafeCell;
use loom::thread::spawn;
use mem::heap::Heap;
use mem::keys::{Grant, access};
use mem::mapping::Mapped;
use queue::packet::{Failure, Header};
use shm::channel::{Channel, Verdict};
use shm::directory::{Attention, Directory, Source};
use shm::loans::Lender;
use shm::ring::{Reader, Writer};
use shm::visitor::Visitor;
use source::*;

/// A process's heap, with one channel in it.
#[derive(Clone)]
struct Shared {
    heap: Arc<Heap>,
    directory: Mapped<Directory>,
    channel: Channel,
}

fn model(words: usize, check: impl Fn(Shared) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 100_000;
    builder.check(move || {
        sync::provide(words);
        let heap = Arc::new(Heap::new().unwrap());
        let directory = Mapped::new(heap.view(), heap.allocate(size_of::<Directory>()).unwrap().1).unwrap();
        let channel = Channel::new(heap.view(), heap.allocate(Channel::len(0)).unwrap().1).unwrap();
        check(Shared { heap, directory, channel });
    });
}

impl Shared {
    fn ring(&self) -> (Writer, Reader) {
        (Writer::new(self.channel.requests(), || {}), Reader::new(self.channel.requests()))
    }
}

fn write(writer: &mut Writer, imm: u32, len: usize, fill: impl FnOnce()) -> bool {
    let fill = |_: mem::span::Span<'_>| {
        fill();
        Ok::<_, Infallible>(())
    };
    writer.write(Header { imm, ..Header::default() }, None, len, fill) == Ok(true)
}

/// Takes the next packet, and acknowledges it once `execute` is done with it.
fn take(reader: &mut Reader, execute: impl FnOnce(u32)) -> bool {
    let Some((packet, next)) = reader.peek().unwrap() else { return false };
    execute(packet.header.imm);
    reader.ack(next);
    true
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
fn a_packet_is_seen_whole_and_in_order() {
    model(32, |shared| {
        let ((mut writer, mut reader), payloads) = (shared.ring(), [Payload::default(), Payload::default()]);
        let theirs = payloads.clone();
        let writing = spawn(move || {
            (1..)
                .zip(theirs)
                .for_each(|(number, payload)| assert!(write(&mut writer, number, 0, || payload.set(number))));
        });
        for (number, payload) in (1..).zip(payloads) {
            if !take(&mut reader, |imm| assert_eq!([imm, payload.get()], [number; 2])) {
                break;
            }
        }
        writing.join().unwrap();
    });
}

/// Fills a ring with packets of `len` bytes. The next one takes the place of the first.
fn reuse_space(len: usize) {
    model(256, move |shared| {
        let ((mut writer, mut reader), first) = (shared.ring(), Payload::default());
        while write(&mut writer, 0, len, || {}) {}
        let theirs = first.clone();
        let writing = spawn(move || write(&mut writer, 1, len, || theirs.set(1)));
        assert!(take(&mut reader, |imm| assert_eq!((imm, first.get()), (0, 0))));
        writing.join().unwrap();
    });
}

#[test]
fn a_cell_is_reused_only_once_it_is_read() {
    reuse_space(8);
}

#[test]
fn bytes_are_reused_only_once_they_are_read() {
    reuse_space(8 << 10);
}

#[test]
fn a_reader_that_stops_watching_sees_the_packet_or_is_rung() {
    model(32, |shared| {
        let ((mut writer, reader), source, theirs) =
            (shared.ring(), Source::responder(1), shared.directory.clone());
        shared.directory.set_watched(source, true);
        let writing =
            spawn(move || write(&mut writer, 0, 0, || {}) && theirs.must_ring(source, Attention::Polling));
        shared.directory.set_watched(source, false);
        sync::fence_everyone();
        let has_seen = reader.has_packet();
        assert!(writing.join().unwrap() || has_seen);
    });
}

#[test]
fn a_process_that_goes_to_sleep_hears_the_doorbell_or_is_woken() {
    model(32, |shared| {
        let (source, theirs) = (Source::requester(1), shared.directory.clone());
        shared.directory.raise_attention();
        let ringing = spawn(move || theirs.ring(source, Attention::Polling));
        shared.directory.lower_attention(Attention::Asleep);
        let mut has_heard = false;
        shared.directory.doorbells.take(|rung| has_heard |= rung == source);
        assert!(ringing.join().unwrap() || has_heard);
    });
}

#[test]
fn an_ack_follows_the_work_and_a_nak_is_about_the_next_packet() {
    model(32, |shared| {
        let ((mut writer, mut reader), target) = (shared.ring(), Payload::default());
        assert!(write(&mut writer, 0, 0, || {}) && write(&mut writer, 1, 0, || {}));
        let theirs = (target.clone(), shared.channel.clone());
        let responding = spawn(move || {
            take(&mut reader, |_| theirs.0.set(1));
            theirs.1.give_verdict(reader.position(), &Verdict::Nak(Failure::invalid("no")));
        });
        let acked = writer.acked();
        if let Some(Verdict::Nak(failure)) = shared.channel.verdict(acked) {
            assert_eq!((acked, &*failure.why), (1, "at the peer, no"));
        }
        assert!(acked == 0 || target.get() == 1);
        responding.join().unwrap();
    });
}

const KEY: u32 = 0x100;

impl Shared {
    /// A region that is not lent yet, and who would lend and visit it.
    fn region(&self) -> (Grant, Lender, Visitor) {
        let start = self.heap.allocate(8).unwrap().0;
        let grant = Grant { key: KEY, pd: 7, access: access::REMOTE_WRITE, iova: 7, len: 8, start };
        self.channel.terms.pd.store(7, Relaxed);
        self.channel.terms.rights.store(access::REMOTE_WRITE, Relaxed);
        (
            grant,
            Lender::new(self.heap.clone(), self.directory.clone()),
            Visitor::new(self.channel.clone(), self.directory.clone(), 1),
        )
    }
}

#[test]
fn a_loan_is_seen_whole() {
    model(32, |shared| {
        let (grant, mut lender, _) = shared.region();
        let lending = spawn(move || lender.lend(grant, 64));
        if let Some(loan) = shm::loans::find(&shared.directory, shared.heap.view(), KEY, 1) {
            assert_eq!(
                (loan.grant.pd, loan.grant.access, loan.grant.iova, loan.grant.len),
                (7, grant.access, 7, 8)
            );
        }
        lending.join().unwrap();
    });
}

/// The owner's side is written out as `Node::see_visitors_out` takes it.
#[test]
fn memory_is_taken_back_only_from_a_visitor_that_has_left() {
    model(32, |shared| {
        let ((grant, mut lender, mut visitor), memory) = (shared.region(), Payload::default());
        lender.lend(grant, 64);
        let theirs = memory.clone();
        let visiting = spawn(move || {
            let copy = |_: mem::span::Span<'_>| {
                theirs.set(1);
                Ok(())
            };
            visitor.find(KEY, access::REMOTE_WRITE, 7, 8).map(|target| visitor.visit(target, 0, 8, copy));
        });
        if lender.withdraw(KEY) != 0 {
            sync::fence_everyone();
            while shared.channel.guest.visit.load(Acquire) != 0 {
                loom::thread::yield_now();
            }
        }
        memory.set(2);
        visiting.join().unwrap();
    });
}
