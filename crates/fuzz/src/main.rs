//! Runs the target that `$FUZZ_TARGET` names. The targets live beside the code that they test, where
//! `cargo test` gives them seeded input.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;

type Target = fn(&mut Unstructured<'_>) -> Result<()>;

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("address") => rdmakit::fuzz::address,
    Ok("remote") => rdmakit::fuzz::remote,
    Ok("handshake") => rdmakit::fuzz::handshake,
    Ok("framing") => rdmakit::fuzz::framing,
    Ok("records") => |input| softverbs::fuzz::records(input).map(drop),
    Ok("control") => softverbs::fuzz::control,
    _ => panic!("set FUZZ_TARGET to address, remote, handshake, framing, records or control"),
});

fuzz_target!(|bytes: &[u8]| {
    // The only error is that the input has run out.
    let _ = TARGET(&mut Unstructured::new(bytes));
});
