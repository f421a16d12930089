//! The safe Rust API, on whichever device `RDMAKIT_DEVICE` or the machine gives.

mod call_orders;
mod connecting;
mod errors;
mod memory;
mod messages;
mod pair;
mod poller;
mod shared_queue;
mod steady;
mod transfers;
mod unwinding;

#[cfg(feature = "capi")]
#[test]
fn the_committed_header_is_current() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/rdmakit.h"));
    assert!(
        generated == include_str!("../../include/rdmakit.h"),
        "include/rdmakit.h is stale; run `make header`"
    );
}
