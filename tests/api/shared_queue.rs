use rdmakit::ErrorKind::*;
use rdmakit::{Conn, Domain, Options, Srq, Timeout};

use crate::pair::*;

const DEPTH: u32 = 8;

fn server_options(client: &Options) -> (Options, Srq) {
    let domain = Domain::open(None, client).unwrap();
    let srq = Srq::new(&domain, &Options { recv_depth: Some(DEPTH), ..client.clone() }).unwrap();
    (Options { srq: Some(srq.clone()), backlog_limit: 1 << 20, ..client.clone() }, srq)
}

fn echo(client: &Conn, server: &Conn, seed: usize) {
    both(
        || {
            client.send(&pattern(seed, 1000), WAIT).unwrap();
            assert_eq!(receive(client).unwrap(), pattern(seed, 1000));
        },
        || server.send(&receive(server).unwrap(), WAIT).unwrap(),
    );
}

#[test]
fn an_unread_framed_peer_runs_out_of_credits_and_starves_nobody() {
    let (server, srq) = server_options(&options());
    let (listener, address) = listen(&server);
    let [(flooder, unread), (client, served)] = [(); 2].map(|()| join(&listener, &address, &options()));
    let mut sent = 0;
    for round in 0..30 {
        while flooder.send(&pattern(sent, 100), Timeout::NOW).is_ok() {
            sent += 1;
        }
        echo(&client, &served, round);
    }
    assert_eq!(sent, DEPTH as usize);
    (0..sent).for_each(|seed| assert_eq!(receive(&unread).unwrap(), pattern(seed, 100)));
    assert_eq!(srq.available(), Ok(DEPTH));
}

#[test]
fn a_plain_peer_past_the_backlog_limit_is_disconnected() {
    let (server, srq) = server_options(&plain());
    let (listener, address) = listen(&server);
    let [(flooder, unread), (client, served)] = [(); 2].map(|()| join(&listener, &address, &plain()));
    both(
        || {
            let failure = (0..10_000).find_map(|seed| flooder.send(&pattern(seed, 16 << 10), WAIT).err());
            assert_eq!(failure.map(|error| error.kind()), Some(Closed));
            client.send(b"done", WAIT).unwrap();
        },
        || assert_eq!(receive(&served).unwrap(), b"done"),
    );
    (0..60).for_each(|seed| assert!(receive(&unread).unwrap() == pattern(seed, 16 << 10)));
    fails((0..10).try_for_each(|_| receive(&unread).map(drop)), Lost, "backlog limit");
    drop(unread);
    assert_eq!(srq.available(), Ok(DEPTH));
}

#[test]
fn buffers_come_back_from_connections_closed_unread() {
    let (server, srq) = server_options(&options());
    let (listener, address) = listen(&server);
    for round in 0..3 * DEPTH as usize {
        let (client, served) = join(&listener, &address, &options());
        echo(&client, &served, round);
        (0..3).for_each(|_| client.send(b"unread", WAIT).unwrap());
        served.peek(WAIT).unwrap();
    }
    assert_eq!(srq.available(), Ok(DEPTH));
}

#[test]
fn the_buffers_themselves_are_no_backlog() {
    let (listener, address) = listen(&Options { backlog_limit: 0, ..server_options(&plain()).0 });
    let (client, served) = join(&listener, &address, &plain());
    (0..3).for_each(|seed| echo(&client, &served, seed));
}
