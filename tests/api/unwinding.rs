//! A panic inside a call, here a logger's, leaves the device nothing of the caller's memory.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::time::Duration;

use rdmakit::ErrorKind::*;
use rdmakit::{Access, Conn, Op, Options, Remote};

use crate::pair::*;

/// In such pieces, a read takes far longer than its timeout here.
const PIECE: u32 = 64;
const LEN: usize = 16 << 20;

thread_local!(static IS_ARMED: Cell<bool> = const { Cell::new(false) });

/// Panics once, on a thread that has armed it.
struct Tripwire;

impl log::Log for Tripwire {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        assert!(!(record.target().starts_with("rdmakit") && IS_ARMED.take()), "the logger failed");
    }

    fn flush(&self) {}
}

/// `read` must run out of time, which logs, and catch the panic. `go_on` then uses the connection.
fn interrupt(target: &Conn, read: impl FnOnce(&mut [u8], &Remote), go_on: impl FnOnce()) {
    let mut region = target.domain().unwrap().alloc(LEN, Access::READ).unwrap();
    region.write_at(0, &vec![1; LEN]).unwrap();
    let mut memory = vec![0; LEN];
    IS_ARMED.set(true);
    read(&mut memory, &region.remote());
    assert!(!IS_ARMED.get(), "nothing was logged");
    memory.fill(2);
    go_on();
    assert!(std::hint::black_box(&memory).iter().all(|&byte| byte == 2), "the read went on");
}

/// Before any call of the C API, which would install a logger of its own.
fn install_tripwire() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| log::set_logger(&Tripwire).unwrap());
    log::set_max_level(log::LevelFilter::Debug);
}

#[test]
fn a_read_that_unwinds_is_over() {
    install_tripwire();
    let (conn, target) = pair(&Options { buffer_size: PIECE, ..options() });
    let read = |memory: &mut [u8], from: &Remote| {
        let read = || conn.read(memory, from, 0, Duration::from_micros(1).into());
        assert!(catch_unwind(AssertUnwindSafe(read)).is_err());
    };
    interrupt(&target, read, || drop(conn.flush(WAIT)));
    assert_eq!(conn.send(b"", WAIT).unwrap_err().kind(), Lost);
}

#[cfg(feature = "capi")]
#[test]
fn so_is_one_whose_panic_the_c_api_catches() {
    use std::ffi::{CString, c_char, c_int, c_void};

    /// `rdk_options`, as far as it is used here.
    #[repr(C, align(8))]
    struct COptions {
        before: [u8; 80],
        buffer_size: u32,
        after: [u8; 164],
    }
    const RDK_EINTERNAL: c_int = -16;
    unsafe extern "C" {
        fn rdk_connect(address: *const c_char, options: &COptions, conn: &mut *mut c_void) -> c_int;
        fn rdk_read(
            conn: *mut c_void,
            to: *mut u8,
            len: usize,
            from: &Remote,
            offset: u64,
            ms: c_int,
        ) -> c_int;
        fn rdk_close(conn: *mut c_void) -> c_int;
    }

    install_tripwire();
    let (listener, address) = listen(&options());
    let (address, mut conn) = (CString::new(address).unwrap(), std::ptr::null_mut());
    let options = COptions { before: [0; _], buffer_size: PIECE, after: [0; _] };
    // SAFETY: a C string, options, and room for a handle.
    let connect = || assert_eq!(unsafe { rdk_connect(address.as_ptr(), &options, &mut conn) }, 0);
    let (target, ()) = both(|| listener.accept(WAIT).unwrap(), connect);
    let read = |memory: &mut [u8], from: &Remote| {
        // SAFETY: a live connection, and memory that is borrowed for the call.
        assert_eq!(unsafe { rdk_read(conn, memory.as_mut_ptr(), memory.len(), from, 0, 1) }, RDK_EINTERNAL);
    };
    // SAFETY: a live connection, closed once.
    interrupt(&target, read, || _ = unsafe { rdk_close(conn) });
}

#[test]
fn a_panic_in_the_program_s_iterator_ends_the_connection_for_both_ends() {
    let (conn, peer) = pair(&options());
    let ops = std::iter::from_fn(|| -> Option<(u64, Op)> { panic!("the iterator failed") });
    assert!(catch_unwind(AssertUnwindSafe(|| conn.post(ops))).is_err());
    fails(conn.send(b"", WAIT), Lost, "panicked");
    fails(peer.peek(WAIT), Lost, "");
}
