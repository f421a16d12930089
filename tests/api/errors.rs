//! Errors as a Rust program meets them.

use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdmakit::ErrorKind::*;
use rdmakit::{Conn, Error, Listener, Op, Options, Setup, Timeout};

use crate::pair::*;

fn send(len: usize) -> [(u64, Op); 1] {
    [(0, Op::Send { data: Arc::<[u8]>::from(vec![0; len]).into() })]
}

#[test]
fn an_error_keeps_its_source_through_an_io_error() {
    let options = Options { setup: Setup::Tcp, ..options() };
    let (_listener, address) = listen(&options);
    let error = io::Error::from(Listener::bind(&address, &options).unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::AddrInUse);
    let error = error.downcast::<Error>().unwrap();
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(
        (error.kind(), source.and_then(io::Error::raw_os_error)),
        (AddressInUse, Some(libc::EADDRINUSE))
    );
}

#[test]
fn the_file_size_limit_is_named() {
    fails::<()>(Err(io::Error::from_raw_os_error(libc::EFBIG).into()), NoMemory, "file-size limit");
}

#[test]
fn a_post_before_the_handshake_does_not_blame_the_queue() {
    let (_listener, address) = listen(&options());
    let conn = Conn::start_connect(&address, &options()).unwrap();
    fails(conn.post(send(1)), TimedOut, "not established yet");
}

#[test]
fn a_drop_does_not_wait_out_the_close_timeout() {
    let (conn, _unread) =
        pair(&Options { close_timeout: Timeout::After(Duration::from_secs(60)), ..options() });
    assert_eq!(conn.post(send(4 << 20)), Ok(1));
    let start = Instant::now();
    drop(conn);
    assert!(start.elapsed() < Duration::from_secs(30));
}
