//! The queue pair state machine. Every change of state, for every way to connect, happens here.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdma_sys::{ibv_qp_attr, ibv_qp_attr_mask as Mask, ibv_qp_state};

use super::Path;
use crate::device::{LinkLayer, Port};
use crate::error::{During, Error, ErrorKind, Result, bail, ensure, error};
use crate::memory::Access;
use crate::verbs::{Blank, Qp, QpKind};

/// The state of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpState {
    /// Just made, or wiped.
    Reset,
    /// Bound to a port, with its receives posted.
    Init,
    /// Ready to receive from its peer.
    Rtr,
    /// Ready to send as well.
    Rts,
    /// Stopped; its work is flushed.
    Error,
}

impl QpState {
    /// The step towards RTS. RESET can be entered from any state, and ERR from any but RESET.
    pub(crate) fn next(self) -> Option<Self> {
        match self {
            Self::Reset => Some(Self::Init),
            Self::Init => Some(Self::Rtr),
            Self::Rtr => Some(Self::Rts),
            Self::Rts | Self::Error => None,
        }
    }

    fn code(self) -> ibv_qp_state::Type {
        match self {
            Self::Reset => ibv_qp_state::IBV_QPS_RESET,
            Self::Init => ibv_qp_state::IBV_QPS_INIT,
            Self::Rtr => ibv_qp_state::IBV_QPS_RTR,
            Self::Rts => ibv_qp_state::IBV_QPS_RTS,
            Self::Error => ibv_qp_state::IBV_QPS_ERR,
        }
    }
}

impl fmt::Display for QpState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["RESET", "INIT", "RTR", "RTS", "ERR"][*self as usize])
    }
}

/// A queue pair and what its transitions need.
pub struct Machine {
    pub qp: Arc<Qp>,
    pub port: Port,
    pub pkey_index: u16,
    pub retry_time: Duration,
    /// The peer, which RTR and RTS need.
    pub path: Option<Path>,
    /// The state last entered here. The device can move to ERR by itself.
    pub state: QpState,
}

/// One less than the field holds: Soft-RoCE takes 7 for no limit, and would never find a dead peer.
const RETRIES: u8 = 6;
/// A receiver that is not ready is alive, so it is retried without limit.
const RNR_RETRIES: u8 = 7;
/// Asks a sender that found no buffer to try again after 0.16 ms.
const RNR_TIMER: u8 = 8;

impl Machine {
    /// Asks the device, which knows of failures too.
    pub fn current_state(&self) -> Result<QpState> {
        let code = self.qp.state().during("querying the queue pair")?;
        Ok(if code == self.state.code() { self.state } else { QpState::Error })
    }

    /// Whether the peer serves reads and atomics.
    pub fn can_read(&self) -> bool {
        self.path.is_some_and(|path| path.reads_out > 0)
    }

    pub fn enter(&mut self, to: QpState) -> Result<()> {
        let from = self.state;
        self.modify(from, to)
            .during(format_args!("moving queue pair {} from {from} to {to}", self.qp.number))?;
        log::trace!("queue pair {}: {from} to {to}", self.qp.number);
        self.state = to;
        Ok(())
    }

    fn modify(&self, from: QpState, to: QpState) -> Result<()> {
        let mut attributes = ibv_qp_attr { qp_state: to.code(), ..Blank::blank() };
        let can_stop = to == QpState::Reset || (to == QpState::Error && from != QpState::Reset);
        let mask = match (to, &self.path) {
            _ if !can_stop && from.next() != Some(to) => match from.next() {
                Some(next) => bail!(Invalid, "that is not a legal step; the next one is {next}"),
                None => bail!(Invalid, "that is not a legal step; go back to RESET first"),
            },
            (QpState::Reset | QpState::Error, _) => Mask(0),
            (QpState::Init, _) => self.bind_port(&mut attributes),
            (_, None) => bail!(Invalid, "that step needs the peer's address"),
            // The kernel moves an iWARP queue pair when its TCP connection opens.
            _ if self.port.link == LinkLayer::Iwarp => return Ok(()),
            (QpState::Rtr, Some(path)) => self.receive_from(path, &mut attributes),
            (QpState::Rts, Some(path)) => self.send_to(path, &mut attributes),
        };
        self.qp.modify(attributes, mask | Mask::IBV_QP_STATE).map_err(|cause| self.explain(to, cause.into()))
    }

    fn bind_port(&self, attributes: &mut ibv_qp_attr) -> Mask {
        // The regions' own rights decide what a peer can reach.
        let rights =
            if self.port.device.has_atomics() { Access::all() } else { Access::READ | Access::WRITE };
        attributes.qp_access_flags = rights.flags().0;
        attributes.port_num = self.port.number;
        attributes.pkey_index = self.pkey_index;
        let mask = Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        if self.port.link == LinkLayer::Iwarp { mask } else { mask | Mask::IBV_QP_PKEY_INDEX }
    }

    fn receive_from(&self, path: &Path, attributes: &mut ibv_qp_attr) -> Mask {
        attributes.ah_attr = path.route;
        attributes.path_mtu = path.mtu.code().into();
        attributes.dest_qp_num = path.peer_qpn;
        attributes.rq_psn = path.peer_psn;
        attributes.max_dest_rd_atomic = path.reads_in;
        attributes.min_rnr_timer = RNR_TIMER;
        let mask = Mask::IBV_QP_AV | Mask::IBV_QP_PATH_MTU | Mask::IBV_QP_DEST_QPN | Mask::IBV_QP_RQ_PSN;
        match self.qp.kind {
            QpKind::XrcSender => mask,
            _ => mask | Mask::IBV_QP_MAX_DEST_RD_ATOMIC | Mask::IBV_QP_MIN_RNR_TIMER,
        }
    }

    fn send_to(&self, path: &Path, attributes: &mut ibv_qp_attr) -> Mask {
        attributes.sq_psn = path.own_psn;
        attributes.timeout = ack_timeout(self.retry_time);
        attributes.retry_cnt = RETRIES;
        attributes.rnr_retry = RNR_RETRIES;
        attributes.max_rd_atomic = path.reads_out;
        let mask = Mask::IBV_QP_SQ_PSN | Mask::IBV_QP_TIMEOUT;
        match self.qp.kind {
            QpKind::XrcReceiver => mask,
            _ => mask | Mask::IBV_QP_RETRY_CNT | Mask::IBV_QP_RNR_RETRY | Mask::IBV_QP_MAX_QP_RD_ATOMIC,
        }
    }

    /// Adds what an errno means at this step.
    fn explain(&self, to: QpState, cause: Error) -> Error {
        let port = &self.port;
        port.device.events.catch_up();
        match (to, cause.kind(), &self.path) {
            _ if port.device.events.is_fatal() => error!(NoDevice, "{port} failed or was removed"),
            (QpState::Rtr, ErrorKind::TimedOut | ErrorKind::Unreachable, _) => {
                let message =
                    format!("{cause}; {port} has no route to the peer's GID, or the peer did not answer");
                cause.reworded(ErrorKind::Unreachable, message)
            }
            // A limit of the process's says nothing of the path.
            (_, ErrorKind::NoMemory, _) => cause,
            (QpState::Rtr, _, Some(path)) => cause.reworded(
                cause.kind(),
                format!(
                    "{cause}; {port} refused the path to queue pair {} (LID {}, MTU {}, source GID index {})",
                    path.peer_qpn,
                    path.route.dlid,
                    path.mtu.bytes(),
                    path.route.grh.sgid_index
                ),
            ),
            _ => cause.during(port),
        }
    }
}

/// Checks that queue pairs on this port can be connected without rdma_cm.
pub fn check_routable(port: &Port) -> Result<()> {
    ensure!(
        port.link != LinkLayer::Iwarp,
        NotSupported,
        "{port} is iWARP, which connects only through rdma_cm"
    );
    Ok(())
}

/// The code for the longest wait per try, 4.096 µs times a power of two, whose tries fit in `total`.
fn ack_timeout(total: Duration) -> u8 {
    let units = total.as_nanos() / (4096 * u128::from(RETRIES + 1));
    // Zero would mean for ever.
    units.checked_ilog2().unwrap_or(0).clamp(1, 31) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_times_become_codes() {
        assert_eq!(ack_timeout(Duration::from_millis(2500)), 16);
        assert_eq!(ack_timeout(Duration::from_millis(537)), 14);
        assert_eq!(ack_timeout(Duration::ZERO), 1);
        assert_eq!(ack_timeout(Duration::MAX), 31);
    }
}
