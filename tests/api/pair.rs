//! Connected pairs, and bytes to send through them.

use std::thread;
use std::time::Duration;

use rdmakit::{Conn, ErrorKind, Listener, Options, QueuePair, Result, Setup, Timeout};

/// Long enough for a loaded machine with an emulated CPU.
pub const WAIT: Timeout = Timeout::After(Duration::from_secs(60));
pub const BRIEF: Timeout = Timeout::After(Duration::from_millis(30));

pub fn options() -> Options {
    Options { connect_timeout: WAIT, close_timeout: WAIT, ..Options::default() }
}

pub fn plain() -> Options {
    Options { plain: true, ..options() }
}

pub fn listen(options: &Options) -> (Listener, String) {
    let listener = Listener::bind("127.0.0.1:0", options).unwrap();
    let address = format!("127.0.0.1:{}", listener.port().unwrap());
    (listener, address)
}

/// The connector and the acceptor.
pub fn join(listener: &Listener, address: &str, options: &Options) -> (Conn, Conn) {
    both(|| Conn::connect(address, options).unwrap(), || listener.accept(WAIT).unwrap())
}

pub fn pair(options: &Options) -> (Conn, Conn) {
    let (listener, address) = listen(options);
    join(&listener, &address, options)
}

pub fn pair_by_hand(options: &Options) -> (Conn, Conn) {
    let (a, b) = (QueuePair::new(options).unwrap(), QueuePair::new(options).unwrap());
    let (to_a, to_b) = (a.address().unwrap(), b.address().unwrap());
    both(|| a.connect(&to_b).unwrap(), || b.connect(&to_a).unwrap())
}

/// A pair from each of the three setups.
pub fn pairs(options: &Options) -> [(Conn, Conn); 3] {
    [pair(options), pair(&Options { setup: Setup::Tcp, ..options.clone() }), pair_by_hand(options)]
}

pub fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let a = scope.spawn(a);
        let b = b();
        (a.join().unwrap(), b)
    })
}

pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| (seed + index + index / 251) as u8).collect()
}

pub fn receive(conn: &Conn) -> Result<Vec<u8>> {
    let mut message = vec![0; conn.peek(WAIT)?];
    assert_eq!(conn.recv(&mut message, Timeout::NOW), Ok(message.len()));
    Ok(message)
}

#[track_caller]
pub fn fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("the call should have failed");
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}
