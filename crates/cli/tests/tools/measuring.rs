//! `rdmakit ping` and `rdmakit bench`, as clients.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::{PATIENT, Running, assert_says, json, run};

const DEVICES: [&str; 4] =
    ["", "PROFILE=ib LIMIT=atomics=0,message=16K", "PROFILE=roce LIMIT=inline=0", "PROFILE=iwarp"];

#[test]
fn ping_gives_ordered_percentiles_of_exactly_the_count() {
    let lines = json(&format!("ping -o Message,read,write -c 1k {PATIENT}"), 0);
    assert_eq!(lines.iter().map(|line| &line["op"]).collect::<Vec<_>>(), ["message", "read", "write"]);
    for line in lines {
        assert_eq!(line["count"], 1000);
        let times =
            ["min", "p50", "p90", "p99", "p999", "max"].map(|it| line[format!("{it}_ns")].as_u64().unwrap());
        assert!(times.is_sorted() && times[5] > 0, "{line}");
    }
}

/// Load can only lengthen a trip, so a lower bound holds on any machine.
#[test]
fn the_figures_show_a_delay_that_the_device_adds() {
    let trips = &json(&format!("FAULT=delay=2ms ping -c 3 {PATIENT}"), 0)[0];
    assert!(trips["mean_ns"].as_f64().unwrap() > 2e6, "{trips}");
    let rate = &json(&format!("FAULT=delay=2ms bench -o write --depth 1 -s 8 -t 10ms {PATIENT}"), 0)[0];
    assert!(rate["per_second"].as_f64().unwrap() < 1000.0, "{rate}");
}

#[test]
fn bench_runs_each_op_on_each_fabric() {
    for device in DEVICES {
        let lines = json(&format!("{device} bench -o message,batch,read,write -s 0,17k -t 1ms {PATIENT}"), 0);
        assert_eq!(lines.iter().map(|line| &line["size"]).collect::<Vec<_>>(), [&0, &17408].repeat(4));
        for line in lines {
            let [count, seconds, size, bytes_per_second] =
                ["count", "seconds", "size", "bytes_per_second"].map(|name| line[name].as_f64().unwrap());
            assert!(count > 0.0 && (count * size / seconds - bytes_per_second).abs() <= 1.0, "{line}");
        }
    }
}

#[test]
fn a_pipe_gets_the_table_and_no_progress() {
    let output = run(&format!("bench -o write --depth 300 -t 1ms {PATIENT}"), 0);
    let rows: Vec<Vec<_>> =
        output.stdout.lines().skip(2).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["OP", "SIZE", "COUNT", "RATE", "BYTES", "BITS"]);
    assert_eq!(
        rows[1..].iter().map(|row| row[1..3].join("")).collect::<Vec<_>>(),
        ["8B", "4KiB", "64KiB", "1MiB"]
    );
    assert_eq!(output.stderr, "");
}

#[test]
fn failures_have_their_statuses_in_json_too() {
    for (line, status, expected) in [
        ("FAULT=request=20 ping -c 100 --timeout 100", 1, "round trips of 8 B"),
        ("bench -o batch -s 1M", 2, "at most 64 KiB"),
        ("ping localhost:70000", 2, "needs a port"),
        ("ping --gid 0", 2, "use --tcp"),
        ("PROFILE=token-ring ping", 2, "ib, roce, iwarp"),
        ("FAULT=port-down bench", 3, "the port is down"),
        ("devices -d soft7", 3, "only soft0"),
        ("FABRIC=deserted ping localhost --timeout 50ms", 4, "localhost:18520"),
    ] {
        let failure = json(line, status).pop().unwrap();
        assert_eq!(failure["status"], status);
        assert_says(&failure["error"], expected);
    }
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (line, expected) in [
        ("ping -s 64Q", "such as 512, 64K or 1MiB"),
        ("ping -c 0", "count from 1"),
        ("ping -c 1 -t 1", "cannot be used with"),
        ("bench -t soon", "500ms"),
        ("bench -o atomic", "message, batch, read, write"),
        ("bench --depth 0", "1..=4096"),
        ("bench --listen -s 8", "cannot be used with"),
        ("bench --max-size 1M", "--listen"),
        ("devices -d soft:x", "bad port"),
    ] {
        assert_says(run(line, 2).stderr, expected);
    }
}

#[test]
fn ctrl_c_prints_the_figures_so_far_and_skips_the_rest() {
    let mut ping = Running::start(&format!("ping -t 1h -s 8,16 {PATIENT}"));
    ping.line_with("P99");
    ping.signal(Signal::INT);
    ping.line_with("8 B");
    assert_eq!(ping.finish().0.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_a_stopped_server() {
    let (server, address) = Running::server("", "");
    let mut ping = Running::start(&format!("ping {address} -t 1h {PATIENT}"));
    ping.line_with("P99");
    server.signal(Signal::STOP);
    ping.signal_until_it_ends(Signal::INT);
    assert_eq!(ping.finish().0.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn a_vanished_server_ends_its_client() {
    let (server, address) = Running::server("", "");
    let mut bench = Running::start(&format!("bench {address} -t 1h {PATIENT}"));
    bench.line_with("RATE");
    drop(server);
    let (status, stderr) = bench.finish();
    assert_eq!(status.code(), Some(1));
    assert_says(stderr, "messages of 8 B");
}
