//! Fuzz targets for what a broken peer process can send. It may fail its connections and do nothing else.
//! `make fuzz` steers the targets by coverage, and `cargo test` feeds them seeded noise.

mod control;
mod records;

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arbitrary::{Result, Unstructured};
pub use control::control;
use rdma_sys::*;
pub use records::records;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::Engine;
use crate::settings::Settings;

/// An engine with no thread, alone on a fabric, so that no input can make it call another process.
fn lone_engine(profile: &str) -> Engine {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let fabric = format!("fuzz-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
    let settings = Settings::parse(|name| match name {
        "RDMAKIT_SOFT_FABRIC" => Some(fabric.clone()),
        "RDMAKIT_SOFT_PROFILE" => Some(profile.to_owned()),
        _ => None,
    });
    let mut engine = Engine::new(settings.unwrap()).unwrap();
    engine.started = true;
    engine.nic.fabric.assume_node(1);
    engine
}

/// The peer's end of a link's socket, and the engine's.
fn socket_pair() -> (OwnedFd, OwnedFd) {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None).unwrap()
}

fn small_qp(qp_type: ibv_qp_type::Type, cq: *mut ibv_cq) -> ibv_qp_init_attr {
    let cap =
        ibv_qp_cap { max_send_wr: 8, max_recv_wr: 8, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
    let (qp_context, srq) = (std::ptr::null_mut(), std::ptr::null_mut());
    ibv_qp_init_attr { qp_context, send_cq: cq, recv_cq: cq, srq, cap, qp_type, sq_sig_all: 1 }
}

/// Mostly `usual`, and else a number that just misses a check, or any.
fn near(input: &mut Unstructured<'_>, usual: u32) -> Result<u32> {
    Ok(match input.arbitrary::<u8>()? {
        ..232 => usual,
        232..244 => usual.wrapping_add(input.int_in_range(0..=16)?).wrapping_sub(8),
        244..250 => input.int_in_range(0..=4200)?,
        _ => input.arbitrary()?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn no_record_panics_or_leaves_its_region() {
        let (mut runner, noise) = (TestRunner::deterministic(), prop::collection::vec(any::<u8>(), 600));
        let inputs = (0..500).map(|_| noise.new_tree(&mut runner).unwrap().current());
        let reached = inputs.filter(|bytes| records(&mut Unstructured::new(bytes)).unwrap());
        assert!(reached.count() >= 10, "too few records get past the first checks");
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_control_message_panics_or_leaves_anything_behind(bytes in prop::collection::vec(any::<u8>(), 300)) {
            let _ = control(&mut Unstructured::new(&bytes));
        }
    }
}
