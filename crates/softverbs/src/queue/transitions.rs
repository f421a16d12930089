//! Which attributes each change of state needs and allows, by the InfiniBand specification.

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::{ibv_qp_state, ibv_qp_type};

use crate::error::{Result, ensure, error};
use crate::report::bit_names;

macro_rules! masks {
    ($($name:ident)*) => {
        /// `ibv_qp_attr_mask`, as plain numbers.
        #[allow(dead_code)]
        pub mod mask {
            /// Gives each name the position of its bit.
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Bit { $($name),* }
            $(pub const $name: u32 = 1 << Bit::$name as u32;)*
        }
        const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

masks! {
    STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV PATH_MTU TIMEOUT RETRY_CNT RNR_RETRY
    RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN
}

pub fn state_name(state: ibv_qp_state::Type) -> &'static str {
    ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"].get(state as usize).unwrap_or(&"an unknown state")
}

/// The required and the optional attributes. None if there is no such transition.
fn rule(kind: ibv_qp_type::Type, from: ibv_qp_state::Type, to: ibv_qp_state::Type) -> Option<(u32, u32)> {
    use mask::*;
    let only = |kinds: &[ibv_qp_type::Type], bits: u32| if kinds.contains(&kind) { bits } else { 0 };
    let connected = |bits| if kind == IBV_QPT_UD { 0 } else { bits };
    let reliable = |bits| only(&[IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV], bits);
    let responder = |bits| only(&[IBV_QPT_RC, IBV_QPT_XRC_RECV], bits);
    let requester = |bits| only(&[IBV_QPT_RC, IBV_QPT_XRC_SEND], bits);
    let rights = if kind == IBV_QPT_UD { QKEY } else { ACCESS_FLAGS };
    let migration = connected(ALT_PATH | PATH_MIG_STATE);
    let running = CUR_STATE | rights | migration | responder(MIN_RNR_TIMER);
    let retries = requester(RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC) | reliable(TIMEOUT);
    Some(match (from, to) {
        (IBV_QPS_RESET, IBV_QPS_ERR) => return None,
        (_, IBV_QPS_RESET | IBV_QPS_ERR) => (0, 0),
        (IBV_QPS_RESET, IBV_QPS_INIT) => (PKEY_INDEX | PORT | rights, 0),
        (IBV_QPS_INIT, IBV_QPS_INIT) => (0, PKEY_INDEX | PORT | rights),
        (IBV_QPS_INIT, IBV_QPS_RTR) => (
            connected(AV | PATH_MTU | DEST_QPN | RQ_PSN) | responder(MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER),
            PKEY_INDEX
                | rights
                | connected(ALT_PATH)
                | only(&[IBV_QPT_XRC_SEND], MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER),
        ),
        (IBV_QPS_RTR, IBV_QPS_RTS) => {
            (SQ_PSN | retries, running | only(&[IBV_QPT_XRC_RECV], RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC))
        }
        (IBV_QPS_RTS | IBV_QPS_SQD, IBV_QPS_RTS) => (0, running),
        (IBV_QPS_SQE, IBV_QPS_RTS) => (0, CUR_STATE | rights),
        (IBV_QPS_RTS, IBV_QPS_SQD) => (0, EN_SQD_ASYNC_NOTIFY),
        (IBV_QPS_SQD, IBV_QPS_SQD) => {
            let depths = responder(MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER) | reliable(PORT);
            (0, PKEY_INDEX | rights | migration | connected(AV) | retries | depths)
        }
        _ => return None,
    })
}

pub fn check(
    kind: ibv_qp_type::Type,
    from: ibv_qp_state::Type,
    to: ibv_qp_state::Type,
    given: u32,
) -> Result {
    let change = format!("{} to {}", state_name(from), state_name(to));
    let (required, optional) =
        rule(kind, from, to).ok_or_else(|| error!(EINVAL, "a QP cannot go from {change}"))?;
    let (missing, surplus) = (required & !given, given & !(required | optional | mask::STATE));
    let complaints = [("lacks", missing), ("must not have", surplus)].into_iter().filter(|it| it.1 != 0);
    let complaints: Vec<_> =
        complaints.map(|(verb, bits)| format!("{verb} {}", bit_names(bits, "IBV_QP_", NAMES))).collect();
    ensure!(complaints.is_empty(), EINVAL, "from {change}, attr_mask {}", complaints.join(", and "));
    Ok(())
}
