use std::sync::Arc;

use rdmakit::ErrorKind::*;
use rdmakit::{Access, Conn, Op, Options, Outcome, Remote, Timeout};

use crate::pair::*;

fn poll(conn: &Conn, count: usize) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    while outcomes.len() < count {
        let limit = count - outcomes.len();
        conn.poll(&mut outcomes, limit, WAIT).unwrap();
    }
    outcomes
}

#[test]
fn any_memory_is_written_and_read_while_the_target_makes_no_call() {
    for (conn, target) in pairs(&options()) {
        let region = target.domain().unwrap().alloc(1 << 20, Access::READ | Access::WRITE).unwrap();
        for len in [0, 1, 8, 300, 16 << 10, 600_001] {
            let (data, mut back, mut there) = (pattern(len, len), vec![0; len], vec![0; len]);
            conn.write(&data, &region.remote(), 3, WAIT).unwrap();
            conn.read(&mut back, &region.remote(), 3, WAIT).unwrap();
            region.read_at(3, &mut there).unwrap();
            assert!(back == data && there == data, "{len} bytes");
        }
    }
}

#[test]
fn atomics_return_the_old_number_and_mistakes_spare_the_connection() {
    let (conn, target) = pair(&options());
    let region = target.domain().unwrap().alloc(16, Access::ATOMIC).unwrap();
    let at = region.remote();
    fails(conn.fetch_add(&at, 4, 1, WAIT), Invalid, "alignment");
    fails(conn.fetch_add(&at, 16, 1, WAIT), Access, "pass the end");
    fails(conn.fetch_add(&at, 8, 1, Timeout::NOW), Invalid, "timeout");
    fails(conn.read(&mut [0], &at, 0, WAIT), Access, "READ");
    assert_eq!(conn.fetch_add(&at, 8, 5, WAIT), Ok(0));
    assert_eq!(conn.compare_swap(&at, 8, 4, 9, WAIT), Ok(5));
    assert_eq!(conn.compare_swap(&at, 8, 5, 9, WAIT), Ok(5));
    assert_eq!(conn.fetch_add(&at, 8, 0, WAIT), Ok(9));
}

#[test]
fn posted_work_runs_in_order_and_a_full_queue_would_block() {
    let (conn, target) = pair(&Options { send_depth: 8, ..options() });
    let (theirs, ours) =
        (target.domain().unwrap().alloc(1 << 20, Access::all()).unwrap(), conn.domain().unwrap());
    let (at, ours, data) =
        (theirs.remote(), ours.alloc(1 << 19, Access::empty()).unwrap(), pattern(1, 1 << 19));
    let ops = (0..).map(|index| match index {
        0 => Op::Write { data: Arc::<[u8]>::from(&data[..]).into(), to: at, offset: 8, immediate: Some(77) },
        1 => Op::Read { into: ours.local(0..1 << 19).unwrap(), from: at, offset: 8 },
        _ => Op::FetchAdd { at, offset: 0, add: 2 },
    });
    assert_eq!(conn.post((0..).zip(ops.clone()).take(20)), Ok(8));
    fails(conn.post((0..).zip(ops).take(1)), TimedOut, "full");

    let values = [1 << 19, 1 << 19, 0, 2, 4, 6, 8, 10];
    let expected: Vec<_> =
        (0..).zip(values).map(|(tag, value)| Outcome::Completed { tag, result: Ok(value) }).collect();
    assert_eq!(poll(&conn, 8), expected);
    assert!(matches!(poll(&target, 1)[..], [Outcome::Notified { immediate: 77, .. }]));
    let mut back = vec![0; data.len()];
    ours.read_at(0, &mut back).unwrap();
    assert!(back == data);
}

#[test]
fn writes_with_immediate_keep_their_credits_flowing() {
    let (conn, target) = pair(&options());
    let region = target.domain().unwrap().alloc(8, Access::WRITE).unwrap();
    let write = |value| Op::Write {
        data: Arc::<[u8]>::from([1; 8]).into(),
        to: region.remote(),
        offset: 0,
        immediate: Some(value),
    };
    assert_eq!(conn.post((0..100).map(|value| (0, write(value)))), Ok(100));
    let (_, notices) = both(|| poll(&conn, 100), || poll(&target, 100));
    assert_eq!(notices, Vec::from_iter((0..100).map(|immediate| Outcome::Notified { immediate, len: 8 })));
}

#[test]
fn all_work_after_a_bad_key_reports_that_cause() {
    let (conn, target) = pair(&options());
    let region = target.domain().unwrap().alloc(64, Access::WRITE).unwrap();
    let (address, len, rkey) = region.remote().parts();
    let write =
        |to| (0, Op::Write { data: Arc::<[u8]>::from([1; 8]).into(), to, offset: 0, immediate: None });
    let bad = write(Remote::new(address, len, rkey ^ 0x5a5a5a));
    assert_eq!(conn.post([bad].into_iter().chain([region.remote(); 7].map(write))), Ok(8));
    for outcome in poll(&conn, 8) {
        let Outcome::Completed { result, .. } = outcome else { panic!("{outcome:?}") };
        fails(result, Access, "refused an access");
    }
    fails(conn.send(b"", WAIT), Lost, "refused an access");
    fails(target.peek(WAIT), Lost, "");
}

#[test]
fn work_before_a_failure_has_succeeded() {
    let (conn, target) = pair(&options());
    let region = target.domain().unwrap().alloc(64, Access::all()).unwrap();
    let (address, len, rkey) = region.remote().parts();
    let add = |at| Op::FetchAdd { at, offset: 0, add: 1 };
    let ops = [add(region.remote()), add(region.remote()), add(Remote::new(address, len, rkey ^ 0x5a5a5a))];
    assert_eq!(conn.post((0..).zip(ops)), Ok(3));
    let outcomes = poll(&conn, 3);
    assert_eq!(outcomes[..2], [0, 1].map(|tag| Outcome::Completed { tag, result: Ok(tag) }));
    assert!(matches!(outcomes[2], Outcome::Completed { tag: 2, result: Err(_) }));
}

#[test]
fn a_closed_region_is_out_of_reach() {
    let (conn, target) = pair(&options());
    let remote = target.domain().unwrap().alloc(64, Access::READ).unwrap().remote();
    fails(conn.read(&mut [0; 8], &remote, 0, WAIT), Access, "closed");
}
