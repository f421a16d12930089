//! The queue pairs, queues and endpoints that rdma_cm makes and moves for the program.

use std::ffi::c_int;
use std::net::SocketAddr;
use std::ptr::null_mut;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::*;

use super::State;
use crate::abi::Out;
use crate::engine::Engine;
use crate::error::{Result, ensure, error};
use crate::fabric::wire;
use crate::qp::{self, mask};
use crate::verbs::keys::access;
use crate::verbs::owned::zeroed;
use crate::verbs::table::Id;

pub const UDP_QKEY: u32 = 0x0123_4567;
/// About 67 ms a try.
const ACK_TIMEOUT: u8 = 14;

impl super::CmId {
    fn attached_device(&self) -> Result<u8> {
        self.device
            .ok_or_else(|| error!(EINVAL, "the id has no device yet: resolve or bind its address first"))
    }
}

impl Engine {
    pub(super) fn qp_by_number(&self, number: u32) -> Result<Id> {
        let qp = self.qps.get(wire::index_of(number)).filter(|qp| qp.number == number);
        qp.map(|qp| qp.id).ok_or_else(|| error!(EINVAL, "this process has no QP {number:#x}"))
    }

    /// The attributes, and their mask, that take a queue pair of an id to a state.
    fn attributes(&self, id: Id, qp_state: ibv_qp_state::Type) -> Result<(ibv_qp_attr, u32)> {
        use mask::*;
        let (device, id) = (self.device_of_id(id), &self.cm.ids[id]);
        id.attached_device()?;
        let (ours, theirs, qp_type) = (&id.ours, &id.theirs, id.raw.qp_type);
        let met = !matches!(
            id.state,
            State::Bound
                | State::Listening
                | State::AddressResolved
                | State::RouteResolved
                | State::Connecting
        );
        let fetches =
            if ours.responder_resources > 0 { access::REMOTE_READ | access::REMOTE_ATOMIC } else { 0 };
        let mut attr = ibv_qp_attr {
            qp_state,
            port_num: crate::device::PORT,
            pkey_index: device.full_pkey_index(),
            qkey: UDP_QKEY,
            qp_access_flags: if met { access::REMOTE_WRITE | fetches } else { 0 },
            ah_attr: device.path_to(theirs.device),
            path_mtu: device.mtu().min(theirs.mtu.into()),
            dest_qp_num: theirs.qp_num,
            rq_psn: theirs.psn,
            sq_psn: ours.psn,
            max_dest_rd_atomic: ours.responder_resources,
            max_rd_atomic: ours.initiator_depth,
            retry_cnt: ours.retry_count,
            rnr_retry: theirs.rnr_retry_count,
            timeout: id.options.ack_timeout.unwrap_or(ACK_TIMEOUT),
            ..zeroed()
        };
        attr.ah_attr.grh.traffic_class = id.options.tos;
        let only = |kinds: [ibv_qp_type::Type; 2], bits| if kinds.contains(&qp_type) { bits } else { 0 };
        let given = match (qp_state, id.is_datagram()) {
            (IBV_QPS_INIT, true) => PKEY_INDEX | PORT | QKEY,
            (IBV_QPS_RTR, true) => 0,
            (IBV_QPS_RTS, true) => SQ_PSN,
            (IBV_QPS_INIT, false) => PKEY_INDEX | PORT | ACCESS_FLAGS,
            (IBV_QPS_RTR | IBV_QPS_RTS, false) if !met => {
                return Err(error!(EINVAL, "the other end has not been heard from yet"));
            }
            (IBV_QPS_RTR, false) => {
                AV | PATH_MTU
                    | DEST_QPN
                    | RQ_PSN
                    | only([IBV_QPT_RC, IBV_QPT_XRC_RECV], MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER)
            }
            (IBV_QPS_RTS, false) => {
                let retries = only([IBV_QPT_RC, IBV_QPT_XRC_SEND], RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC);
                SQ_PSN | retries | if qp_type == IBV_QPT_UC { 0 } else { TIMEOUT }
            }
            _ => return Err(error!(EINVAL, "qp_state must be INIT, RTR or RTS")),
        };
        Ok((attr, STATE | given))
    }

    pub fn init_qp_attr(&mut self, id: *mut rdma_cm_id, attr: &mut ibv_qp_attr, given: Out<c_int>) -> Result {
        let (id, qp_state) = (self.cm.ids.id(id)?, attr.qp_state);
        let found = if self.device_of_id(id).is_iwarp() {
            let qp_access_flags = access::REMOTE_WRITE | access::REMOTE_READ;
            let given = if qp_state == IBV_QPS_RTS { 0 } else { mask::STATE | mask::ACCESS_FLAGS };
            (
                ibv_qp_attr { qp_state, qp_access_flags, port_num: crate::device::PORT, ..zeroed() },
                given | mask::PORT,
            )
        } else {
            self.attributes(id, qp_state)?
        };
        *attr = found.0;
        given.set(found.1 as c_int);
        Ok(())
    }

    fn move_qp(&mut self, id: Id, qp: Id, states: &[ibv_qp_state::Type]) -> Result {
        states.iter().try_for_each(|&state| {
            let (attr, given) = self.attributes(id, state)?;
            // Not `apply_attributes`, which reads the links: this may be the handler of a record.
            self.qps[qp].modify(&mut self.nic, &attr, given)
        })
    }

    pub(super) fn connect_qp(&mut self, id: Id, qp: Id) -> Result {
        self.move_qp(id, qp, &[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS])
    }

    /// Puts the queue pair that rdma_cm looks after, if there is one, in the error state.
    pub(super) fn stop_qp(&mut self, id: Id) {
        let external =
            self.qp_by_number(self.cm.ids[id].ours.qp_num).ok().filter(|_| self.device_of_id(id).is_iwarp());
        if let Some(qp) = self.qps.id(self.cm.ids[id].raw.qp).ok().or(external) {
            let _ =
                self.apply_attributes(qp, &ibv_qp_attr { qp_state: IBV_QPS_ERR, ..zeroed() }, mask::STATE);
        }
    }

    /// The id, which must have a device.
    fn attached(&self, handle: *mut rdma_cm_id) -> Result<(Id, u8)> {
        let id = self.cm.ids.id(handle)?;
        Ok((id, self.cm.ids[id].attached_device()?))
    }

    fn shared_xrcd(&mut self, device: u8) -> Result<*mut ibv_xrcd> {
        let mut shared = self.shared(device)?;
        if shared.xrcd.is_null() {
            let comp_mask = (ibv_xrcd_init_attr_mask::IBV_XRCD_INIT_ATTR_FD
                | ibv_xrcd_init_attr_mask::IBV_XRCD_INIT_ATTR_OFLAGS)
                .0;
            shared.xrcd = self.open_xrcd(
                shared.context,
                &ibv_xrcd_init_attr { comp_mask, fd: -1, oflags: libc::O_CREAT },
            )?;
            self.cm.shared.insert(device, shared);
        }
        Ok(shared.xrcd)
    }

    /// The CQ of one direction: the one given, the id's own, or a new one of `size` with its channel.
    fn cq_for(&mut self, id: Id, given: *mut ibv_cq, size: u32, sending: bool) -> Result<*mut ibv_cq> {
        let raw = &self.cm.ids[id].raw;
        let (handle, context, own) =
            (raw.as_ptr(), raw.verbs, if sending { raw.send_cq } else { raw.recv_cq });
        ensure!(given.is_null() || own.is_null() || given == own, EINVAL, "the id has another CQ of its own");
        if !given.is_null() || !own.is_null() || size == 0 {
            return Ok(if given.is_null() { own } else { given });
        }
        let channel = self.create_channel(context)?;
        let cq = self
            .create_cq(context, size as c_int, handle.cast(), channel, 0)
            .inspect_err(|_| drop(self.destroy_channel(channel)))?;
        let raw = &mut *self.cm.ids[id].raw;
        if sending {
            (raw.send_cq, raw.send_cq_channel) = (cq, channel);
        } else {
            (raw.recv_cq, raw.recv_cq_channel) = (cq, channel);
        }
        Ok(cq)
    }

    /// Destroys the CQs that an id made for itself, once nothing uses them.
    fn destroy_own_cqs(&mut self, id: Id) -> Result {
        for sending in [true, false] {
            let raw = &mut *self.cm.ids[id].raw;
            let (cq, channel) =
                if sending { (raw.send_cq, raw.send_cq_channel) } else { (raw.recv_cq, raw.recv_cq_channel) };
            if self.nic.cqs.find(cq).is_ok_and(|cq| cq.users == 0) {
                self.destroy_cq(cq)?;
                let raw = &mut *self.cm.ids[id].raw;
                if sending {
                    (raw.send_cq, raw.send_cq_channel) = (null_mut(), null_mut());
                } else {
                    (raw.recv_cq, raw.recv_cq_channel) = (null_mut(), null_mut());
                }
                self.destroy_channel(channel)?;
            }
        }
        Ok(())
    }

    pub fn cm_create_qp(
        &mut self,
        id: *mut rdma_cm_id,
        pd: *mut ibv_pd,
        init: &mut ibv_qp_init_attr,
    ) -> Result {
        let mut extended = qp::extend(init, pd);
        self.cm_create_qp_ex(id, &mut extended)?;
        (init.cap, init.send_cq, init.recv_cq, init.srq) =
            (extended.cap, extended.send_cq, extended.recv_cq, extended.srq);
        Ok(())
    }

    pub fn cm_create_qp_ex(&mut self, handle: *mut rdma_cm_id, init: &mut ibv_qp_init_attr_ex) -> Result {
        type Mask = ibv_qp_init_attr_mask;
        let (id, device) = self.attached(handle)?;
        let rdma_cm_id { verbs, qp, pd, srq, qp_type, .. } = *self.cm.ids[id].raw;
        ensure!(qp.is_null(), EINVAL, "the id has a QP already");
        if init.comp_mask & Mask::IBV_QP_INIT_ATTR_PD.0 == 0 || init.pd.is_null() {
            (init.comp_mask, init.pd) = (init.comp_mask | Mask::IBV_QP_INIT_ATTR_PD.0, pd);
        }
        ensure!(
            self.nic.pds.find(init.pd)?.raw.context == verbs,
            EINVAL,
            "the PD is not of the context in id->verbs"
        );
        if qp_type == IBV_QPT_XRC_RECV
            && (init.comp_mask & Mask::IBV_QP_INIT_ATTR_XRCD.0 == 0 || init.xrcd.is_null())
        {
            (init.comp_mask, init.xrcd) =
                (init.comp_mask | Mask::IBV_QP_INIT_ATTR_XRCD.0, self.shared_xrcd(device)?);
        }
        if init.srq.is_null() {
            init.srq = srq;
        }
        let qp = self.start_qp(id, init).inspect_err(|_| drop(self.destroy_own_cqs(id)))?;
        let raw = &mut self.cm.ids[id].raw;
        (raw.qp, raw.pd) = (qp, init.pd);
        Ok(())
    }

    fn start_qp(&mut self, id: Id, init: &mut ibv_qp_init_attr_ex) -> Result<*mut ibv_qp> {
        init.send_cq = self.cq_for(id, init.send_cq, init.cap.max_send_wr, true)?;
        init.recv_cq = self.cq_for(id, init.recv_cq, init.cap.max_recv_wr, false)?;
        let handle = self.create_qp_ex(self.cm.ids[id].raw.verbs, init)?;
        let qp = self.qps.id(handle)?;
        let started = if self.cm.ids[id].is_datagram() {
            self.connect_qp(id, qp)
        } else {
            self.move_qp(id, qp, &[IBV_QPS_INIT])
        };
        started.inspect_err(|_| self.remove_qp(qp)).map(|()| handle)
    }

    pub fn cm_destroy_qp(&mut self, handle: *mut rdma_cm_id) -> Result {
        let id = self.cm.ids.id(handle)?;
        if self.qps.id(self.cm.ids[id].raw.qp).is_ok() {
            self.destroy_qp(self.cm.ids[id].raw.qp)?;
        }
        self.cm.ids[id].raw.qp = null_mut();
        self.destroy_own_cqs(id)
    }

    pub fn cm_create_srq(
        &mut self,
        id: *mut rdma_cm_id,
        pd: *mut ibv_pd,
        init: &mut ibv_srq_init_attr,
    ) -> Result {
        let xrc = self.cm.ids.find(id)?.raw.qp_type == IBV_QPT_XRC_RECV;
        let mut extended = ibv_srq_init_attr_ex {
            srq_context: init.srq_context,
            attr: init.attr,
            comp_mask: (ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_TYPE
                | ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_PD)
                .0,
            srq_type: if xrc { ibv_srq_type::IBV_SRQT_XRC } else { ibv_srq_type::IBV_SRQT_BASIC },
            pd,
            ..zeroed()
        };
        self.cm_create_srq_ex(id, &mut extended).inspect(|()| init.attr = extended.attr)
    }

    pub fn cm_create_srq_ex(&mut self, handle: *mut rdma_cm_id, init: &mut ibv_srq_init_attr_ex) -> Result {
        type Mask = ibv_srq_init_attr_mask;
        let (id, device) = self.attached(handle)?;
        let given = init.comp_mask;
        let has = |field: Mask| given & field.0 != 0;
        ensure!(has(Mask::IBV_SRQ_INIT_ATTR_TYPE), EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_TYPE");
        if !has(Mask::IBV_SRQ_INIT_ATTR_PD) || init.pd.is_null() {
            (init.comp_mask, init.pd) = (given | Mask::IBV_SRQ_INIT_ATTR_PD.0, self.cm.ids[id].raw.pd);
        }
        if init.srq_type == ibv_srq_type::IBV_SRQT_XRC {
            if !has(Mask::IBV_SRQ_INIT_ATTR_XRCD) || init.xrcd.is_null() {
                init.xrcd = self.shared_xrcd(device)?;
            }
            init.cq = self.cq_for(
                id,
                if has(Mask::IBV_SRQ_INIT_ATTR_CQ) { init.cq } else { null_mut() },
                init.attr.max_wr,
                false,
            )?;
            init.comp_mask |= (Mask::IBV_SRQ_INIT_ATTR_XRCD | Mask::IBV_SRQ_INIT_ATTR_CQ).0;
        }
        let srq = self
            .create_srq_ex(self.cm.ids[id].raw.verbs, init)
            .inspect_err(|_| drop(self.destroy_own_cqs(id)))?;
        self.cm.ids[id].raw.srq = srq;
        Ok(())
    }

    pub fn cm_destroy_srq(&mut self, handle: *mut rdma_cm_id) -> Result {
        let id = self.cm.ids.id(handle)?;
        if self.nic.srqs.id(self.cm.ids[id].raw.srq).is_ok() {
            self.destroy_srq(self.cm.ids[id].raw.srq)?;
        }
        self.cm.ids[id].raw.srq = null_mut();
        self.destroy_own_cqs(id)
    }

    /// The synchronous id of `rdma_create_ep`.
    pub fn new_endpoint(&mut self, info: &rdma_addrinfo) -> Result<*mut rdma_cm_id> {
        let id = self.new_id(None, info.ai_port_space as u32, info.ai_qp_type as u32)?;
        Ok(self.cm.ids[id].raw.as_ptr())
    }

    pub fn bind_endpoint(
        &mut self,
        handle: *mut rdma_cm_id,
        address: SocketAddr,
        pd: *mut ibv_pd,
        template: Option<ibv_qp_init_attr>,
    ) -> Result {
        self.bind_address(handle, address)?;
        let id = self.cm.ids.find(handle)?;
        id.qp_template = template;
        if !pd.is_null() {
            id.raw.pd = pd;
        }
        Ok(())
    }

    /// Gives a request's id the queue pair that its listener's template describes, if there is one.
    pub fn furnish_request(&mut self, listener: *mut rdma_cm_id, request: *mut rdma_cm_id) -> Result {
        let listener = self.cm.ids.find(listener)?;
        let pd = listener.raw.pd;
        listener.qp_template.map_or(Ok(()), |mut template| self.cm_create_qp(request, pd, &mut template))
    }

    pub fn destroy_endpoint(&mut self, id: *mut rdma_cm_id) -> Result {
        self.cm_destroy_qp(id)?;
        self.cm_destroy_srq(id)?;
        self.destroy_id(id)
    }
}
