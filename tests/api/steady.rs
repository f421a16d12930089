//! Long runs of small calls by one thread, which earn the locks' bias and so take the shortest paths.

use rdmakit::ErrorKind::*;
use rdmakit::{Access, Conn, Timeout};

use crate::pair::*;

/// More calls than a lock takes to earn its bias.
const RUN: usize = 1200;

fn pass(from: &Conn, to: &Conn, message: &[u8], room: &mut [u8]) {
    from.send(message, WAIT).unwrap();
    assert_eq!(to.recv(room, WAIT), Ok(message.len()));
    assert!(room[..message.len()] == *message, "{} bytes", message.len());
}

fn exchange(a: &Conn, b: &Conn, bytes: &[u8]) {
    let mut room = [0; 300];
    for turn in 0..RUN {
        let message = &bytes[turn..][..turn % room.len()];
        pass(a, b, message, &mut room);
        pass(b, a, message, &mut room);
    }
}

#[test]
fn a_steady_run_allocates_nothing() {
    let bytes = pattern(0, 2 * RUN);
    for options in [options(), plain()] {
        // When a probe comes depends on the clock.
        let (a, b) = pair(&rdmakit::Options { keepalive: None, ..options });
        let region = b.domain().unwrap().alloc(8, Access::READ | Access::WRITE).unwrap();
        let run = || {
            exchange(&a, &b, &bytes);
            a.write(&bytes[..8], &region.remote(), 0, WAIT).unwrap();
            a.read(&mut [0; 8], &region.remote(), 0, WAIT).unwrap();
        };
        // Queues grow to what the traffic needs, once.
        assert!((0..10).any(|_| allocation_counter::measure(run).count_total == 0));
    }
}

#[test]
fn a_steady_run_still_notices_whatever_changes() {
    let bytes = pattern(0, 2 * RUN);
    for options in [options(), plain()] {
        let (a, b) = pair(&options);
        exchange(&a, &b, &bytes);
        a.send(b"too long", WAIT).unwrap();
        a.send(b"next", WAIT).unwrap();
        fails(b.recv(&mut [0; 4], WAIT), MessageSize, "stays queued");
        assert_eq!(receive(&b).unwrap(), b"too long");
        assert_eq!(receive(&b).unwrap(), b"next");

        exchange(&a, &b, &bytes);
        assert_eq!(a.counters().unwrap().messages_received, 2 * RUN as u64);
        pass(&a, &b, b"again", &mut [0; 8]);
        b.send(b"unread", WAIT).unwrap();
        a.shutdown();
        fails(a.send(b"late", Timeout::NOW), Shutdown, "shut down");
        fails(a.recv(&mut [0; 8], Timeout::NOW), Shutdown, "shut down");
    }
}
