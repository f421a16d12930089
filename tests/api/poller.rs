use std::sync::Arc;
use std::time::Duration;

use rdmakit::ErrorKind::*;
use rdmakit::{Conn, Events, Op, Options, Poller, Setup, Timeout};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::pair::*;

fn poller() -> Poller<usize> {
    Poller::new(Duration::from_micros(50)).unwrap()
}

/// Waits until a member reports one of `wanted`.
fn expect(poller: &Poller<usize>, token: usize, wanted: Events) {
    let mut events = Vec::new();
    while !events.drain(..).any(|(found, events): (_, Events)| found == token && events.intersects(wanted)) {
        poller.wait(&mut events, 16, WAIT).unwrap();
    }
}

#[test]
fn one_thread_connects_sends_and_closes_without_blocking() {
    for setup in [Setup::Cm, Setup::Tcp] {
        let (options, poller) = (Options { setup, ..options() }, poller());
        let (listener, address) = listen(&options);
        let client = Conn::start_connect(&address, &options).unwrap();
        poller.add(&listener, 0).unwrap();
        poller.add(&client, 1).unwrap();
        let server = std::iter::repeat_with(|| expect(&poller, 0, Events::REQUEST));
        let server = server.filter_map(|()| listener.accept(Timeout::NOW).ok()).next().unwrap();
        poller.add(&server, 2).unwrap();
        expect(&poller, 1, Events::CONNECTED);

        let message = pattern(5, 2 << 20);
        client.post([(9, Op::Send { data: Arc::<[u8]>::from(&message[..]).into() })]).unwrap();
        client.start_close().unwrap();
        expect(&poller, 2, Events::READABLE);
        let mut buffer = vec![0; message.len()];
        assert_eq!(server.recv(&mut buffer, Timeout::NOW), Ok(message.len()));
        assert!(buffer == message);
        expect(&poller, 1, Events::CLOSED);
        client.close().unwrap();
        expect(&poller, 2, Events::CLOSED);
        fails(server.peek(Timeout::NOW), Closed, "");
        drop(server);
        fails(poller.wait(&mut Vec::new(), 1, BRIEF), TimedOut, "");
    }
}

#[test]
fn a_blocked_sender_is_told_when_there_is_room() {
    let ((sender, receiver), poller) = (pair(&options()), poller());
    poller.add(&sender, 1).unwrap();
    let sent = std::iter::repeat_with(|| sender.send(b"x", Timeout::NOW)).take_while(Result::is_ok).count();
    fails(poller.wait(&mut Vec::new(), 1, BRIEF), TimedOut, "");
    (0..sent).for_each(|_| assert_eq!(receive(&receiver).unwrap(), b"x"));
    expect(&poller, 1, Events::WRITABLE);
    sender.send(b"x", Timeout::NOW).unwrap();
}

#[test]
fn interest_and_membership_are_obeyed() {
    let ((sender, receiver), poller, other) = (pair(&options()), poller(), poller());
    poller.add(&receiver, 1).unwrap();
    fails(other.add(&receiver, 1), Invalid, "already");
    fails(other.remove(&receiver), Invalid, "not in");
    sender.send(b"x", WAIT).unwrap();
    expect(&poller, 1, Events::READABLE);
    poller.watch(&receiver, Events::WRITABLE).unwrap();
    fails(poller.wait(&mut Vec::new(), 1, BRIEF), TimedOut, "");
    drop(poller);
    other.add(&receiver, 2).unwrap();
    expect(&other, 2, Events::READABLE);
    other.shutdown();
    fails(other.wait(&mut Vec::new(), 1, WAIT), Shutdown, "");
}

#[test]
fn its_descriptor_loses_no_wake_up() {
    const ROUNDS: usize = 500;
    let ((client, server), poller) = (pair(&options()), poller());
    poller.add(&server, 1).unwrap();
    let fd = poller.fd().unwrap();
    both(
        || {
            for round in 0..ROUNDS {
                client.send(&round.to_le_bytes(), WAIT).unwrap();
                assert_eq!(receive(&client).unwrap(), round.to_le_bytes());
            }
        },
        || {
            let mut echoed = 0;
            while echoed < ROUNDS {
                // Shorter than the keepalive's timer, which would hide a lost wake-up.
                let limit = Timespec { tv_sec: 4, tv_nsec: 0 };
                assert_eq!(poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&limit)), Ok(1));
                while poller.wait(&mut Vec::new(), 1, Timeout::NOW).is_ok() {
                    server.send(&receive(&server).unwrap(), WAIT).unwrap();
                    echoed += 1;
                }
            }
        },
    );
}

#[test]
fn room_is_reported_to_a_send_that_gave_up_behind_posted_work() {
    let ((sender, receiver), poller) = (pair(&options()), poller());
    poller.add(&sender, 1).unwrap();
    sender.post([(0, Op::Send { data: Arc::<[u8]>::from(vec![0; 2 << 20]).into() })]).unwrap();
    fails(sender.send(b"x", Timeout::NOW), TimedOut, "");
    both(|| receive(&receiver).unwrap(), || expect(&poller, 1, Events::WRITABLE));
}

#[test]
fn an_idle_member_that_is_shut_down_is_reported() {
    let ((listener, _), poller) = (listen(&options()), poller());
    poller.add(&listener, 1).unwrap();
    fails(poller.wait(&mut Vec::new(), 1, BRIEF), TimedOut, "");
    listener.shutdown();
    expect(&poller, 1, Events::CLOSED);
}

#[test]
fn an_event_loop_can_take_the_poller_itself() {
    let (poller, at_once) = (poller(), Timespec::default());
    let is_readable = || poll(&mut [PollFd::new(&poller, PollFlags::IN)], Some(&at_once)) == Ok(1);
    poller.shutdown();
    assert!(is_readable());
    assert_eq!(format!("{poller:?}"), "Poller { .. }");
}
