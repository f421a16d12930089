//! Buffers that travel with their work, and regions in place.

use std::sync::atomic::Ordering::Relaxed;

use rdmakit::ErrorKind::*;
use rdmakit::{Access, Buffer, Conn, Op, Outcome, Result};

use crate::pair::*;

const LEN: usize = 100_000;

fn run(conn: &Conn, op: Op) -> (Result<u64>, Buffer) {
    let mut outcomes = Vec::new();
    assert_eq!((conn.post([(7, op)]), conn.poll(&mut outcomes, 1, WAIT)), (Ok(1), Ok(1)));
    let Some(Outcome::Returned { tag: 7, result, buffer }) = outcomes.pop() else { panic!("no buffer") };
    (result, buffer)
}

#[test]
fn a_buffer_comes_back_whole_whatever_the_result() {
    let (conn, target) = pair(&options());
    let region = target.domain().unwrap().alloc(LEN, Access::READ | Access::WRITE).unwrap();
    let (remote, mut buffer) = (region.remote(), conn.domain().unwrap().buffer(LEN).unwrap());
    buffer.copy_from_slice(&pattern(1, LEN));
    let (result, mut buffer) =
        run(&conn, Op::Write { data: buffer.into(), to: remote, offset: 0, immediate: None });
    assert_eq!(result, Ok(LEN as u64));

    buffer.fill(0);
    let into = buffer.into_local(1000..LEN).unwrap();
    let (result, buffer) = run(&conn, Op::Read { into, from: remote, offset: 1000 });
    assert_eq!(result, Ok(LEN as u64 - 1000));
    assert!(buffer[..1000] == [0; 1000] && buffer[1000..] == pattern(1, LEN)[1000..]);

    drop(region);
    let (result, buffer) = run(&conn, Op::Read { into: buffer.into(), from: remote, offset: 0 });
    fails(result, Access, "refused an access");
    assert_eq!(buffer.len(), LEN);
}

#[test]
fn a_region_is_a_slice_only_while_nothing_else_can_write_it() {
    let (conn, target) = pair(&options());
    let domain = target.domain().unwrap();
    let (mut shown, mut open) =
        (domain.alloc(8, Access::READ).unwrap(), domain.alloc(8, Access::all()).unwrap());
    let mut read = [0; 8];
    shown.bytes_mut().unwrap().copy_from_slice(b"in place");
    conn.read(&mut read, &shown.remote(), 0, WAIT).unwrap();
    assert_eq!(&read, b"in place");

    let local = shown.local(0..8).unwrap();
    fails(shown.bytes_mut(), Invalid, "Local");
    drop(local);
    assert!(shown.bytes_mut().is_ok());

    fails(open.bytes_mut(), Access, "peers may write");
    open.words().unwrap()[0].store(40, Relaxed);
    assert_eq!(conn.fetch_add(&open.remote(), 0, 2, WAIT), Ok(40));
    assert_eq!(open.words().unwrap()[0].load(Relaxed), 42);
}

#[test]
fn a_transfer_is_not_left_to_free_what_closed_regions_took() {
    const REGIONS: usize = 200;
    let (conn, target) = pair(&options());
    let theirs = target.domain().unwrap().alloc(1024, Access::WRITE).unwrap();
    let write = || conn.write(&[0; 1024], &theirs.remote(), 0, WAIT).unwrap();
    let regions: Vec<_> = (0..REGIONS).map(|_| conn.domain().unwrap().buffer(8).unwrap()).collect();
    write();
    drop(regions);
    let freed = -allocation_counter::measure(write).count_current;
    assert!(freed < REGIONS as i64 / 4, "{freed} allocations");
}
