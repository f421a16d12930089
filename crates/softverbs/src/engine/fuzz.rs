//! Feeds an engine the records of a broken peer, which may fail its connections and do nothing else.

use std::convert::Infallible;
use std::ptr::null_mut;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rdma_sys::ibv_qp_state::*;
use rdma_sys::*;

use super::Engine;
use crate::fabric::LOOPBACK;
use crate::fabric::link::Attention;
use crate::fabric::wire::{self, Extension, Head, flag, kind};
use crate::qp::{Request, mask};
use crate::settings::Settings;
use crate::shm::Span;
use crate::verbs::owned::zeroed;

/// The middle third is registered.
const MEMORY: usize = 3 * 4096;
const MTU: ibv_mtu::Type = ibv_mtu::IBV_MTU_1024;

/// A queue pair that expects `peer`, with receives posted, and a read and a send that wait for an answer.
fn victim(engine: &mut Engine, pd: *mut ibv_pd, cq: *mut ibv_cq, peer: u32, buffer: ibv_sge) -> u32 {
    use mask::*;
    let cap =
        ibv_qp_cap { max_send_wr: 2, max_recv_wr: 2, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
    let (qp_context, srq, qp_type) = (null_mut(), null_mut(), ibv_qp_type::IBV_QPT_RC);
    let mut init =
        ibv_qp_init_attr { qp_context, send_cq: cq, recv_cq: cq, srq, cap, qp_type, sq_sig_all: 1 };
    let qp = engine.create_qp(pd, &mut init).unwrap();
    let ah_attr = engine.nic.devices[0].path_to(0);
    let mut attr = ibv_qp_attr {
        port_num: 1,
        qp_access_flags: 15,
        path_mtu: MTU,
        dest_qp_num: peer,
        ah_attr,
        max_dest_rd_atomic: 2,
        ..zeroed()
    };
    for (state, given) in [
        (IBV_QPS_INIT, PORT | PKEY_INDEX | ACCESS_FLAGS),
        (IBV_QPS_RTR, AV | PATH_MTU | DEST_QPN | RQ_PSN | MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER),
        (IBV_QPS_RTS, SQ_PSN | TIMEOUT | RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC),
    ] {
        attr.qp_state = state;
        engine.modify_qp(qp, &attr, (STATE | given) as i32).unwrap();
    }
    let qp = engine.qps.find(qp).unwrap();
    for opcode in [ibv_wr_opcode::IBV_WR_RDMA_READ, ibv_wr_opcode::IBV_WR_SEND] {
        qp.post_receive(&mut engine.nic, 0, &[buffer]).unwrap();
        let (wr, list) = (ibv_send_wr { opcode, ..zeroed() }, [buffer]);
        // SAFETY: the request is not inline.
        qp.post_send(&mut engine.nic, &unsafe { Request::new(&wr, &list) }).unwrap();
    }
    qp.number
}

/// Mostly numbers that pass the first checks, or just miss them.
fn number() -> impl Strategy<Value = u32> {
    prop_oneof![6 => 0..3_u32, 2 => Just(8), 2 => 0..600_u32, 1 => 4080..4110_u32, 1 => any::<u32>()]
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_record_panics_or_leaves_its_region(
        victims in prop::collection::vec(
            prop::collection::vec((0..=kind::NOTHING, any::<u8>(), prop::array::uniform7(number()), any::<u8>()), 1..6),
            300,
        ),
    ) {
        let mut memory = vec![0_u8; MEMORY];
        let region = memory[MEMORY / 3..].as_mut_ptr();
        let mut engine = Engine::new(Settings::parse(|_| None).unwrap()).unwrap();
        // Joined to no fabric, and with no thread, which would serve the process's own engine.
        engine.started = true;
        engine.nic.fabric.assume_node(1);
        let context = engine.open_device(engine.nic.devices[0].raw()).unwrap();
        let pd = engine.alloc_pd(context).unwrap();
        let cq = engine.create_cq(context, 10_000, null_mut(), null_mut(), 0).unwrap();
        let mr = engine.reg_mr(pd, region.cast(), MEMORY / 3, 15).unwrap();
        let key = engine.nic.keys.find(mr).unwrap().key;
        let peer = wire::number(1, wire::MAX_QPS - 1);

        for records in victims {
            let number = victim(&mut engine, pd, cq, peer, ibv_sge { addr: region as u64, length: 512, lkey: key });
            // The victim's own requests stay unanswered.
            let link = &mut engine.nic.fabric.links[LOOPBACK];
            // SAFETY: the records are not used.
            while let Ok(Some((_, end))) = unsafe { link.reader.peek() } {
                link.reader.take(end);
            }
            for (kind, flags, [seq, len, imm, addr, total, offset, operand], byte) in records {
                let to = if kind < kind::CANCEL { number | MTU << wire::MTU_SHIFT } else { number };
                // The commonest numbers make a well-formed request.
                let (len, seq, offset) = (len % 5000, seq / 2, offset / 3);
                let total = if total < 2 { len } else { total };
                let head = Head { to, from: peer, seq, len, imm, kind, flags: flags & !(flag::SERVICE | flag::EXTENDED) };
                let addr = region as u64 + u64::from(addr) - 1;
                let extension = Extension { addr, operand: operand.into(), key, total, offset, ..Extension::default() };
                let fill = |_: &_, to: Span<'_>| {
                    to.copy_from(Span::of(&vec![byte % 8 + 1; to.len()][..]));
                    Ok::<_, Infallible>(())
                };
                let written = engine.nic.write(LOOPBACK, Attention::Polling, head, (flags & flag::EXTENDED != 0).then_some(&extension), fill);
                prop_assert!(matches!(written, Ok(Some(_))));
                engine.do_chores();
            }
        }
        engine.close_device(context).unwrap();
        prop_assert!(memory[..MEMORY / 3].iter().chain(&memory[2 * MEMORY / 3..]).all(|&byte| byte == 0));
        prop_assert!(memory.iter().any(|&byte| byte != 0), "no record got as far as memory");
    }
}
