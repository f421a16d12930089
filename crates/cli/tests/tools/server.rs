//! `--listen`, with bad clients.

use rdmakit::{Conn, ErrorKind, Options, Timeout};

use crate::harness::{PATIENT, Running, assert_says, json, run};

fn connect(address: &str, request: &[u8]) -> rdmakit::Result<Conn> {
    let device = Some("soft".into());
    let options = Options {
        device,
        private_data: request.into(),
        connect_timeout: Timeout::Forever,
        ..Options::default()
    };
    Conn::connect(address, &options)
}

#[track_caller]
fn assert_serves(address: &str, job: &str) {
    assert_eq!(json(&format!("ping {address} -c 1 {job} {PATIENT}"), 0)[0]["count"], 1);
}

#[test]
fn it_refuses_strangers_and_large_sizes_with_a_reason() {
    let (_server, address) = Running::server("", "--max-size 1M");
    let strange: [&[u8]; 5] =
        [b"", b"\xff\x1b[2J", b"rdmakit/2 read 8", b"rdmakit/1 threads 8", b"rdmakit/1 read -1"];
    // More callers than it has places.
    for request in strange.repeat(2) {
        let refusal = connect(&address, request).err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::Refused);
        assert_says(refusal, "only for rdmakit ping");
    }
    assert_says(connect(&address, b"rdmakit/1 read 18446744073709551615").err().unwrap(), "at most 1 MiB");
    assert_says(run(&format!("bench {address} -s 2M {PATIENT}"), 4).stderr, "--max-size");
    assert_serves(&address, "-s 1M");
}

#[test]
fn a_client_that_breaks_the_rules_fails_alone() {
    let (mut server, address) = Running::server("", "");
    let _silent = connect(&address, b"rdmakit/1 latency 8").unwrap();
    for (case, expected) in [
        ("latency", "arrived wrong"),
        ("stream", "arrived wrong"),
        ("batch", "arrived wrong"),
        ("write", "got a message"),
    ] {
        let conn = connect(&address, format!("rdmakit/1 {case} 8").as_bytes()).unwrap();
        conn.send(b"nonsense", Timeout::Forever).unwrap();
        assert_says(&server.event("failed")["error"], expected);
    }
    assert_serves(&address, "");
}

#[test]
fn a_vanished_client_leaves_no_memory_behind() {
    // There is room for one region, and not for two.
    let (mut server, address) = Running::server("LIMIT=locked-memory=28M", "");
    for op in ["message", "read"] {
        let mut client = Running::start(&format!("bench {address} -o {op} -s 16M -t 1h {PATIENT}"));
        client.line_with("RATE");
        drop(client);
        server.event("failed");
    }
    assert_serves(&address, "-o write -s 16M");
    assert_says(run(&format!("ping {address} -o write -s 32M {PATIENT}"), 4).stderr, "memory");
}

#[test]
fn a_second_server_names_the_taken_port() {
    let (_server, address) = Running::server("", "");
    assert_says(run(&format!("bench --listen {address}"), 1).stderr, "choose another port");
}
