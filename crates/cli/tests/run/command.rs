//! The command's own behaviour, and what the device tells the user under it.

use crate::harness::{Sandbox, assert_has};

#[test]
fn its_own_failures_have_their_own_statuses() {
    let sandbox = Sandbox::new();
    for (line, code, expected) in [
        ("--limit mtu=1500 true", 125, "256, 512, 1024, 2048 or 4096"),
        ("--profile token-ring true", 125, "use ib, roce, iwarp"),
        ("-- /no/such/program", 127, "cannot run \"/no/such/program\""),
        ("false", 1, ""),
    ] {
        let (status, output) = sandbox.start(line).finish();
        assert_eq!(status.code(), Some(code), "{line}");
        assert_has(&output, expected);
    }
}

#[test]
fn limits_and_faults_reach_the_device() {
    let output = Sandbox::new()
        .start("--devices 2 --limit soft1:mtu=1024 --fault soft0:port-down ibv_devinfo")
        .succeed();
    let (first, second) = output.split_once("hca_id:\tsoft1").unwrap();
    assert_has(first, "PORT_DOWN");
    assert_has(second, "PORT_ACTIVE");
    assert_has(second, "active_mtu:\t\t1024");
}

#[test]
fn failures_are_explained_unless_quiet() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("mistakes");
    let output = sandbox.start(&program).succeed();
    for expected in [
        "ibv_modify_qp: from INIT to RTR, attr_mask lacks IBV_QP_MIN_RNR_TIMER",
        "reach 8 bytes past the end of the region",
        "lacks IBV_ACCESS_REMOTE_READ",
        "the send queue (max_send_wr 4) is full of unsignalled requests",
        "ibv_destroy_cq waits for 1 event(s) that were never acknowledged with ibv_ack_cq_events",
    ] {
        assert_has(&output, expected);
    }
    assert_eq!(output.lines().count(), 5, "each mistake gets one line:\n{output}");
    assert_eq!(sandbox.start(&format!("--quiet {program}")).succeed(), "");
}

#[test]
fn trace_prints_each_call() {
    let output = Sandbox::new().start("--trace ibv_devinfo").succeed();
    assert_has(&output, "softverbs: ibv_open_device(device=0x");
    assert_has(&output, "port=1");
}

#[test]
fn a_profile_refuses_what_its_fabric_would() {
    let sandbox = Sandbox::new();
    for (profile, expected) in
        [("roce", "this port needs a GRH"), ("iwarp", "iWARP connects only through rdma_cm")]
    {
        let line = format!("--profile {profile} ibv_rc_pingpong -p PORT");

        let [_client, mut server] = sandbox.start_pair(&line, &format!("{line} 127.0.0.1"));
        let (status, output) = server.finish();
        assert!(!status.success());
        assert_has(&output, expected);
    }
}

#[test]
fn event_threads_can_be_cancelled_and_outlive_their_channels() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.start(&sandbox.compile("cancel")).succeed(), "3 threads cancelled, 3 slept on");
}
