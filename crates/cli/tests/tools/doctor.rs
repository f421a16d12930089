//! `rdmakit doctor`.

use serde_json::Value;

use crate::harness::{PATIENT, Running, assert_says, json, run};

/// The finding of a check that has this verdict.
#[track_caller]
fn finding(line: &str, status: i32, check: &str, verdict: &str) -> Value {
    let report = &json(line, status)[0];
    assert_eq!(report["healthy"], status == 0);
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|it| (it["verdict"] == "ok") == it["remedy"].is_null()), "{report}");
    let found = findings.iter().find(|it| it["check"] == check && it["verdict"] == verdict);
    found.unwrap_or_else(|| panic!("{line} has no {verdict} of {check}: {report:#}")).clone()
}

#[test]
fn each_fabric_passes() {
    for profile in ["ib", "roce", "iwarp"] {
        finding(&format!("PROFILE={profile} doctor {PATIENT}"), 0, "transfers", "ok");
    }
    let text = run(&format!("doctor --tcp {PATIENT}"), 0).stdout;
    assert_says(&text, "Found no problems");
    assert!(!text.contains('\x1b'), "colours reached a pipe");
}

#[test]
fn each_fault_has_its_finding_and_remedy() {
    for (setting, status, check, verdict, remedy) in [
        ("FAULT=port-down", 3, "port", "problem", "cable"),
        ("DEVICES=2 FAULT=soft0:port-down", 0, "port", "warning", "cable"),
        ("FAULT=call=rdma_listen", 1, "connection", "problem", ""),
        ("PROFILE=roce LIMIT=mtu=1024", 0, "mtu", "warning", "mtu 4200"),
        ("LIMIT=locked-memory=8M", 0, "memory", "warning", ""),
    ] {
        let found = finding(&format!("{setting} doctor {PATIENT}"), status, check, verdict);
        assert_says(&found["remedy"], remedy);
    }
    assert_says(&finding("doctor -d soft7", 3, "choice", "problem")["detail"], "only soft0");
}

#[test]
fn it_reaches_a_server_and_finds_the_smaller_mtu() {
    let (_server, address) = Running::server("LIMIT=mtu=512", "");
    assert_says(
        &finding(&format!("doctor {address} {PATIENT}"), 0, "connection", "ok")["detail"],
        "path MTU 512",
    );
}

#[test]
fn it_tells_a_failed_transfer_from_a_failed_connection() {
    let (_server, address) = Running::server("", "--max-size 8");
    let found = finding(&format!("doctor {address} {PATIENT}"), 1, "transfers", "problem");
    assert_says(&found["remedy"], "--max-size");
}

#[test]
fn with_no_server_it_says_how_to_start_one() {
    let found = finding("FABRIC=deserted doctor localhost --timeout 50ms", 1, "connection", "problem");
    assert_says(&found["remedy"], "listen");
}
