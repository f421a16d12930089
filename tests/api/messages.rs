use rdmakit::ErrorKind::*;
use rdmakit::{Options, Timeout};

use crate::pair::*;

const BUFFER: usize = 16 << 10;

#[test]
fn any_size_arrives_and_the_close_comes_last() {
    let lens = [0, 1, 8, 221, BUFFER - 1, BUFFER, BUFFER + 1, 100_003, 3 << 20, 0];
    for (sender, receiver) in pairs(&options()) {
        both(
            || {
                lens.iter().for_each(|&len| sender.send(&pattern(len, len), WAIT).unwrap());
                sender.close().unwrap();
            },
            || {
                let mut buffer = vec![0; 3 << 20];
                for len in lens {
                    assert_eq!(receiver.recv(&mut buffer, WAIT), Ok(len));
                    assert!(buffer[..len] == pattern(len, len));
                }
                fails(receiver.recv(&mut buffer, WAIT), Closed, "closed");
                fails(receiver.send(b"late", WAIT), Closed, "closed");
            },
        );
        receiver.close().unwrap();
    }
}

#[test]
fn a_plain_message_has_at_most_one_buffer() {
    for (sender, receiver) in pairs(&plain()) {
        fails(sender.send(&vec![0; BUFFER + 1], WAIT), MessageSize, "buffer_size");
        let lens = || (0..200).map(|index| index * 83 % (BUFFER + 1)).chain([BUFFER]);
        both(
            || lens().for_each(|len| sender.send(&pattern(len, len), WAIT).unwrap()),
            || lens().for_each(|len| assert!(receive(&receiver).unwrap() == pattern(len, len))),
        );
        sender.flush(WAIT).unwrap();
    }
}

#[test]
fn the_smallest_queues_work() {
    for inline_size in [None, Some(0)] {
        let options =
            Options { send_depth: 1, recv_depth: Some(1), buffer_size: 1, inline_size, ..options() };
        let (a, b) = pair(&options);
        let talk = |conn: &rdmakit::Conn| {
            for len in (0..400).step_by(7) {
                conn.send(&pattern(len, len), WAIT).unwrap();
                assert_eq!(receive(conn).unwrap(), pattern(len, len));
            }
            conn.flush(WAIT).unwrap();
        };
        both(|| talk(&a), || talk(&b));
    }
}

#[test]
fn both_sides_may_send_first() {
    for (options, len, count) in [(options(), 2 << 20, 2), (plain(), 100, 500)] {
        let (a, b) = pair(&options);
        let talk = |conn: &rdmakit::Conn| {
            (0..count).for_each(|seed| conn.send(&pattern(seed, len), WAIT).unwrap());
            (0..count).for_each(|seed| assert!(receive(conn).unwrap() == pattern(seed, len)));
        };
        both(|| talk(&a), || talk(&b));
    }
}

#[test]
fn a_send_that_times_out_never_arrives() {
    let (sender, receiver) = pair(&options());
    fails(sender.send(&vec![1; 4 << 20], Timeout::NOW), MessageSize, "post");
    fails(sender.send(&vec![1; 4 << 20], BRIEF), TimedOut, "will not arrive");
    let mut small = [0; 8];
    both(|| sender.send(b"next", WAIT).unwrap(), || assert_eq!(receiver.recv(&mut small, WAIT), Ok(4)));
    assert_eq!(&small[..4], b"next");
}

#[test]
fn a_receive_that_times_out_loses_nothing() {
    let (sender, receiver) = pair(&options());
    let message = pattern(3, 2 << 20);
    // A posted send stops at the end of the window until its connection is called again.
    sender
        .post([(1, rdmakit::Op::Send { data: std::sync::Arc::<[u8]>::from(&message[..]).into() })])
        .unwrap();
    fails(receiver.recv(&mut vec![0; message.len()], BRIEF), TimedOut, "");
    both(
        || sender.flush(WAIT).unwrap(),
        || {
            fails(receiver.recv(&mut [0; 8], WAIT), MessageSize, "stays queued");
            assert!(receive(&receiver).unwrap() == message);
        },
    );
}

#[test]
fn small_messages_in_a_batch_share_requests() {
    for options in [options(), plain()] {
        let (sender, receiver) = pair(&options);
        let len_of = |index| if index % 500 == 499 { BUFFER } else { index % 40 };
        let messages: Vec<_> = (0..2000).map(|index| pattern(index, len_of(index))).collect();
        both(
            || assert_eq!(sender.send_batch(&messages, WAIT), Ok(messages.len())),
            || {
                let mut expected = messages.iter();
                while expected.len() > 0 {
                    for message in receiver.borrow(7, WAIT).unwrap().iter() {
                        assert_eq!(
                            (message, message.as_ptr().addr() % 8),
                            (&expected.next().unwrap()[..], 0)
                        );
                    }
                }
            },
        );
        let counters = sender.counters().unwrap();
        assert_eq!(counters.messages_sent, 2000);
        assert_eq!(counters.work_requests < 30, !options.plain);
    }
}

#[test]
fn a_loan_stays_in_place_while_traffic_goes_on() {
    let (sender, receiver) = pair(&options());
    sender.send_batch(&[b"first", b"again"], WAIT).unwrap();
    let loan = receiver.borrow(1, WAIT).unwrap();
    fails(receiver.borrow(1, WAIT), Invalid, "release");
    both(
        || sender.send(&pattern(0, 2 << 20), WAIT).unwrap(),
        || {
            assert_eq!(
                (receive(&receiver).unwrap(), receive(&receiver).unwrap().len()),
                (b"again".to_vec(), 2 << 20)
            )
        },
    );
    assert_eq!(loan.iter().collect::<Vec<_>>(), [b"first"]);
}

#[test]
fn reserved_space_starts_zeroed_and_is_sent_only_if_committed() {
    let (sender, receiver) = pair(&options());
    sender.reserve(BUFFER, WAIT).unwrap().fill(0xee);
    fails(sender.reserve(BUFFER + 1, WAIT), MessageSize, "reserved");
    let mut space = sender.reserve(BUFFER, WAIT).unwrap();
    space[0] = 7;
    space.commit(1000, WAIT).unwrap();
    assert_eq!(receive(&receiver).unwrap(), [&[7][..], &[0; 999]].concat());
}

#[test]
fn threads_share_a_connection_and_shutdown_wakes_them() {
    let (a, b) = pair(&options());
    let len_of = |index| index * 997 % 50_000;
    std::thread::scope(|scope| {
        for conn in [&a, &b] {
            scope.spawn(|| {
                (0..100).for_each(|index| conn.send(&pattern(index, len_of(index)), WAIT).unwrap())
            });
            scope.spawn(|| {
                (0..100).for_each(|index| assert!(receive(conn).unwrap() == pattern(index, len_of(index))))
            });
        }
    });
    std::thread::scope(|scope| {
        scope.spawn(|| fails(a.peek(Timeout::Forever), Shutdown, ""));
        scope.spawn(|| fails(a.send(&vec![0; 4 << 20], Timeout::Forever), Shutdown, ""));
        fails(a.peek(BRIEF), TimedOut, "");
        a.shutdown();
    });
}

#[test]
fn two_receivers_each_get_whole_messages() {
    let (sender, receiver) = pair(&Options { keepalive: None, spin: Default::default(), ..options() });
    for _ in 0..30 {
        let take = || receiver.recv(&mut vec![0; 1 << 17], WAIT).unwrap();
        let (lens, ()) = both(
            || both(take, take),
            || assert_eq!(sender.send_batch(&[vec![1; 1 << 17], vec![2]], WAIT), Ok(2)),
        );
        assert_eq!(lens.0 + lens.1, (1 << 17) + 1);
    }
}

#[test]
fn a_panic_is_no_orderly_close() {
    let (doomed, peer) = pair(&options());
    let panicked = std::thread::spawn(move || {
        let _held = doomed;
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(panicked.join().is_err());
    fails(peer.peek(WAIT), Lost, "");
}
