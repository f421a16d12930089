//! `rdmakit devices`.

use serde_json::json;

use crate::harness::{PATIENT, assert_says, json, run};

const AWKWARD: &str = "PROFILE=roce DEVICES=2 FAULT=soft0:port-down LIMIT=gid-holes=6";

#[test]
fn the_table_stars_the_choice_and_explains_it() {
    let table = run(&format!("{AWKWARD} devices --verbose"), 0).stdout;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let starred: Vec<_> = table.lines().filter(|line| line.starts_with('*')).map(words).collect();
    assert_eq!(starred.len(), 5, "{table}");
    assert_says(&starred[0], "* soft1:1 up RoCE 100 Gb/s 4096");
    assert_eq!(starred[1], "* soft1:1 9 RoCE v2 ::ffff:127.0.82.2");
    assert_says(&starred[2], "atomics,SRQ,XRC 0xffff");
    assert_eq!(starred[3], "* soft1:1 would be chosen, because it is the only port that is up.");
    assert_eq!(starred[4], "* GID 9 would be chosen, because RoCE v2 crosses routers, and v1 does not.");
    assert_says(&table, "soft0:1 is unusable: the port is down");
}

#[test]
fn each_choice_has_its_reason() {
    for (line, device, reason, gid, gid_reason) in [
        ("DEVICES=2 devices", "soft0", "first port", 0, "only one"),
        ("DEVICES=2 devices -d SOFT1", "soft1", "by name", 0, "only one"),
        ("PROFILE=roce devices --gid 1", "soft0", "only port", 1, "asked for"),
    ] {
        let chosen = &json(line, 0)[0]["chosen"];
        assert_eq!([&chosen["device"], &chosen["gid_index"]], [&json!(device), &json!(gid)], "{line}");
        assert_says(&chosen["reason"], reason);
        assert_says(&chosen["gid_reason"], gid_reason);
    }
}

#[test]
fn a_connection_uses_what_is_starred() {
    let used = &json(&format!("{AWKWARD} ping --tcp -c 1 {PATIENT}"), 0)[0];
    assert_eq!([&used["device"], &used["gid"]], ["soft1", "::ffff:127.0.82.2"]);
}

#[test]
fn json_describes_each_fabric() {
    for (profile, link, gids) in [("ib", "InfiniBand", 1), ("roce", "RoCE", 4), ("iwarp", "iWARP", 1)] {
        let report = &json(&format!("PROFILE={profile} LIMIT=mtu=1024 devices"), 0)[0];
        let port = &report["devices"][0]["ports"][0];
        assert_eq!(report["embedded"], true);
        assert_eq!([&port["link"], &port["mtu"]], [&json!(link), &json!(1024)]);
        assert_eq!(port["gids"].as_array().unwrap().len(), gids);
    }
}

#[test]
fn with_no_usable_port_it_still_lists_them() {
    let report = &json("FAULT=port-down devices", 3)[0];
    assert_eq!(report["devices"][0]["ports"][0]["active"], false);
    assert!(report["chosen"].is_null());
    assert_says(&report["error"], "the port is down");
    assert_says(run("FAULT=port-down devices", 3).stdout, "Nothing would be chosen");
}
