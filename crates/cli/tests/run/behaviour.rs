//! The device's behaviour between real processes, by the cases of `transport.c`, `datagrams.c` and `manager.c`.

use crate::harness::{Sandbox, assert_has};

/// Defines a test for each case, which runs it once with each of `modes`.
macro_rules! cases {
    ($program:literal, $modes:expr, $($case:ident),*) => {$(
        #[test]
        fn $case() {
            let sandbox = Sandbox::new();
            let program = sandbox.compile($program);
            for mode in $modes {
                sandbox.start(&format!("{program} {} {mode}", stringify!($case))).succeed();
            }
        }
    )*};
}

cases!("transport", ["heap", "mapped", "srq"], stream, short_receive, rnr_exhausted, late_responder);
cases!("transport", ["heap", "mapped", "srq"], requester_restarts);
cases!("transport", ["heap"], unreliable_requester_restarts, requester_restarts_in_a_read);
cases!("transport", ["heap", "mapped"], one_sided, passive_target, revoked_key, out_of_bounds);
cases!("transport", ["heap"], dead_peer, forked_heir, overrun, idle, read_only_memory);
cases!("manager", [""], rejections, death_disconnects, port_is_exclusive, connections_cost_no_descriptor);
cases!("manager", [""], late_listener);
cases!("datagrams", ["heap"], queued_datagram_to_self, stopped_receiver_blocks_no_other);

#[test]
fn faults_and_limits_end_requests_repeatably() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("transport");
    // 1 is IBV_WC_LOC_LEN_ERR, 5 WR_FLUSH_ERR, 12 RETRY_EXC_ERR and 21 GENERAL_ERR.
    for (option, statuses) in [
        ("--fault delay=5ms", "0 0 0 0 0 "),
        ("--fault request=3", "0 0 21 5 5 "),
        ("--fault silent=2", "0 0 12 5 5 "),
        ("--fault port-down=1", "0 12 5 5 5 "),
        ("--fault fatal=4", "0 0 0 0 5 "),
        ("--limit message=4096", "0 0 0 0 0 "),
        ("--limit message=4095", "1 5 5 5 5 "),
        ("--limit limited-pkey", "12 5 5 5 5 "),
        ("--limit hops=1", "12 5 5 5 5 "),
    ] {
        let output = sandbox.start(&format!("--quiet {option} {program} five_writes mapped")).succeed();
        assert_eq!(output, statuses, "{option}");
    }
    for (option, expected) in [
        ("--fault call=ibv_reg_mr", "ibv_reg_mr: an injected fault"),
        ("--fault call=1", "ibv_open_device: an injected fault"),
        ("--limit locked-memory=1M", "exceed the locked-memory limit of 1048576"),
    ] {
        assert_has(&sandbox.start(&format!("{option} {program} read_only_memory")).finish().1, expected);
    }
}
