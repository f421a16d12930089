//! The distribution's programs, unmodified.

use crate::harness::{Sandbox, assert_has};

/// Runs one program as server and as client, and checks what the client printed.
fn both(sandbox: &Sandbox, line: &str, expected: &str) {
    let [client, server] = sandbox.pair(line, &format!("{line} 127.0.0.1"));
    assert_has(&client, expected);
    assert!(!format!("{client}{server}").contains("invalid data"), "{client}{server}");
}

#[test]
fn device_listings() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.start("--devices 3 ibv_devices").succeed(), "soft2");
    for (profile, expected) in [
        ("none", "InfiniBand"),
        ("ib", "port_lid:\t\t1"),
        ("roce", "127.0.82.1, RoCE v2"),
        ("iwarp", "iWARP"),
    ] {
        assert_has(&sandbox.start(&format!("--profile {profile} ibv_devinfo -v")).succeed(), expected);
    }
}

#[test]
fn pingpongs() {
    let sandbox = Sandbox::new();
    for (kind, expected) in
        [("rc", "iters in"), ("uc", "iters in"), ("ud", "iters in"), ("srq", "iters in"), ("xsrq", "success")]
    {
        // In the XRC program, -c is a number of clients.
        let check = if kind == "xsrq" { "" } else { "-c" };
        for (options, flags) in [("", ""), ("", "-e"), ("--profile ib", ""), ("--profile roce", "-g 3")] {
            both(
                &sandbox,
                &format!("{options} ibv_{kind}_pingpong -p PORT -n 200 {check} {flags}"),
                expected,
            );
        }
    }
    both(&sandbox, "ibv_rc_pingpong -p PORT -n 20 -c -N -s 1000003", "iters in");
}

#[test]
fn two_devices_share_a_fabric() {
    let line = "--devices 2 ibv_rc_pingpong -p PORT -n 50 -c";
    let [client, _] = Sandbox::new().pair(&format!("{line} -d soft1"), &format!("{line} -d soft0 127.0.0.1"));
    assert_has(&client, "remote address: LID 0x0002");
}

#[test]
fn rping() {
    let sandbox = Sandbox::new();
    for (profile, flags) in
        [("none", ""), ("none", "-q"), ("none", "-S 65000"), ("ib", ""), ("roce", ""), ("iwarp", "")]
    {
        let line = format!("--profile {profile} rping -p PORT -a 127.0.0.1 -C 20 -V {flags}");
        let [client, _] = sandbox.pair(&format!("{line} -s"), &format!("{line} -c -v"));
        assert_has(&client, "rdma-ping-19");
    }
}

#[test]
fn synchronous_endpoints() {
    let sandbox = Sandbox::new();
    for (server, client) in [
        ("rdma_server", "rdma_client"),
        ("--profile iwarp rdma_server", "--profile iwarp rdma_client"),
        ("rdma_xserver -c r", "rdma_xclient -c r"),
        ("rdma_xserver -c x", "rdma_xclient -c x"),
    ] {
        for output in sandbox.pair(&format!("{server} -p PORT"), &format!("{client} -p PORT -s 127.0.0.1")) {
            assert_has(&output, "end 0");
        }
    }
}

#[test]
fn ucmatose_and_udaddy() {
    let sandbox = Sandbox::new();

    for line in ["ucmatose -p PORT -c 20", "ucmatose -p PORT -m -t 8", "--profile roce ucmatose -p PORT"] {
        for output in sandbox.pair(line, &format!("{line} -s 127.0.0.1")) {
            assert_has(&output, "return status 0");
        }
    }
    // Its port cannot be chosen, but the fabric is this test's own.
    for line in ["udaddy -c 5", "--profile roce udaddy"] {
        for output in sandbox.start_pair_on(7174, line, &format!("{line} -s 127.0.0.1")) {
            assert_has(&output.succeed(), "return status 0");
        }
    }
}

#[test]
fn cmtime() {
    let sandbox = Sandbox::new();
    // Its server never ends.
    let [client, _server] = sandbox.start_pair("cmtime -p PORT -c 200", "cmtime -p PORT -c 200 -s 127.0.0.1");
    assert_has(&client.succeed(), "disconnect");
}

fn perftest(operation: &str) {
    let sandbox = Sandbox::new();
    for measure in ["lat", "bw"] {
        let line = format!("ib_{operation}_{measure} -F -p PORT");
        both(&sandbox, &format!("{line} -n 200"), "#bytes");
        both(&sandbox, &format!("{line} -n 200 -R"), "#bytes");
        both(&sandbox, &format!("--profile roce {line} -n 200"), "#bytes");
        if operation != "atomic" {
            both(&sandbox, &format!("{line} -n 10 -a"), " 8388608 ");
        }
    }
}

#[test]
fn perftest_send() {
    perftest("send");
}

#[test]
fn perftest_write() {
    perftest("write");
}

#[test]
fn perftest_read() {
    perftest("read");
}

#[test]
fn perftest_atomic() {
    perftest("atomic");
}
