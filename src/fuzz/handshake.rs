//! A caller or a listener that says anything during the setup.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use arbitrary::{Result, Unstructured};

use super::{check_error, mostly, options};
use crate::message::{MAGIC, VERSION};
use crate::{Conn, ErrorKind, Listener, Options, QpAddress, QueuePair, Setup, Timeout};

/// rdma_cm's private data, and the record of the TCP setup from either end.
pub fn handshake(input: &mut Unstructured<'_>) -> Result<()> {
    let (plain, xrc) = *input.choose(&[(false, false), (false, false), (true, false), (true, true)])?;
    let options = Options { plain, xrc, recv_depth: Some(2), buffer_size: 64, ..options() };
    match input.int_in_range(0..=2)? {
        0 => call_by_cm(input, &options),
        1 => call_by_tcp(input, &Options { setup: Setup::Tcp, ..options }),
        _ => answer_by_tcp(input, &Options { setup: Setup::Tcp, ..options }),
    }
}

fn private_data(input: &mut Unstructured<'_>, room: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.ratio(2, 3)? {
        bytes.extend(mostly(input, MAGIC)?);
        bytes.extend([mostly(input, VERSION)?, input.int_in_range(0..=2)?]);
    }
    let len = input.int_in_range(0..=room - bytes.len())?;
    bytes.extend(input.bytes(len.min(input.len()))?);
    Ok(bytes)
}

/// The record names a queue pair of this process, so that no input makes the device call anyone else.
fn record(input: &mut Unstructured<'_>, options: &Options, decoy: QpAddress) -> Result<Vec<u8>> {
    let mut bytes = mostly(input, MAGIC)?.to_vec();
    bytes.extend([mostly(input, VERSION)?, input.ratio(1, 5)?.into(), mostly(input, options.xrc.into())?]);
    bytes.push(input.arbitrary()?);
    bytes.extend(input.choose(&[decoy.gid, [0; 16]])?);
    bytes.extend((decoy.qpn | u32::from(mostly(input, 0_u8)?) << 24).to_le_bytes());
    bytes.extend(mostly(input, decoy.psn)?.to_le_bytes());
    bytes.extend(mostly(input, decoy.lid)?.to_le_bytes());
    bytes.extend(mostly(input, decoy.mtu)?.to_le_bytes());
    bytes.extend(mostly(input, [0_u8; 23])?);
    let private = private_data(input, 196)?;
    bytes.push(mostly(input, private.len() as u8)?);
    bytes.extend(private);
    bytes.resize(256, 0);
    Ok(bytes)
}

fn listen(options: &Options) -> (Listener, u16) {
    let listener = Listener::bind("127.0.0.1:0", options).unwrap();
    let port = listener.port().unwrap();
    (listener, port)
}

/// A bad caller never fails an accept.
fn accept(listener: &Listener) -> Option<Conn> {
    listener.accept(Timeout::NOW).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::TimedOut)).ok()
}

/// Makes the stream end with a reset, which leaves no port waiting.
fn abrupt(stream: TcpStream) -> TcpStream {
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
    stream
}

fn call_by_cm(input: &mut Unstructured<'_>, options: &Options) -> Result<()> {
    let (listener, port) = listen(options);
    let caller = Options { plain: true, private_data: private_data(input, 56)?, ..options.clone() };
    let conn = Conn::start_connect(&format!("127.0.0.1:{port}"), &caller).unwrap();
    for _ in 0..3 {
        let _ = conn.established(Timeout::NOW).inspect_err(check_error);
        accept(&listener);
    }
    Ok(())
}

fn call_by_tcp(input: &mut Unstructured<'_>, options: &Options) -> Result<()> {
    let ((listener, port), decoy) = (listen(options), QueuePair::new(&super::options()).unwrap());
    let mut bytes = record(input, options, decoy.address().unwrap())?;
    bytes.extend(input.arbitrary::<Option<u8>>()?);
    let mut stream = abrupt(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap());
    stream.set_nodelay(true).unwrap();
    let (first, rest) = bytes.split_at(input.choose_index(bytes.len())?);
    for part in [first, rest] {
        stream.write_all(part).unwrap();
        accept(&listener);
    }
    drop(stream);
    accept(&listener);
    Ok(())
}

fn answer_by_tcp(input: &mut Unstructured<'_>, options: &Options) -> Result<()> {
    let decoy = QueuePair::new(&super::options()).unwrap();
    let bytes = record(input, options, decoy.address().unwrap())?;
    let len = usize::from(mostly(input, u8::MAX)?) + 1;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let conn = Conn::start_connect(&listener.local_addr().unwrap().to_string(), options).unwrap();
    let mut stream = abrupt(listener.accept().unwrap().0);
    let _ = conn.established(Timeout::NOW).inspect_err(check_error);
    stream.write_all(&bytes[..len]).unwrap();
    let _ = conn.established(Timeout::NOW).inspect_err(check_error);
    drop(stream);
    let _ = conn.established(Timeout::NOW).inspect_err(check_error);
    Ok(())
}
