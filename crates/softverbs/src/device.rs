//! One device with its one port: what it reports, and where an address leads.
//!
//! Device N has the same LID and GIDs in every process, as a NIC that they shared would.

use std::ffi::c_char;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rdma_sys::*;

use crate::error::{Result, ensure, error};
use crate::ffi::{Owned, Plain, zeroed};
use crate::numbers::{MAX_KEYS, MAX_QPS};
use crate::settings::{Limits, MAX_DEVICES, Profile};

pub const PORT: u8 = 1;
pub const COMP_VECTORS: i32 = 4;
/// The limit on each kind of object that has no lower one.
pub const MAX_OBJECTS: u32 = 1 << 20;
const LINK_LAYER_INFINIBAND: u8 = 1;
const LINK_LAYER_ETHERNET: u8 = 2;
const PORT_FLAG_GRH_REQUIRED: u8 = 1;
/// A locally administered EUI-64, less its last byte.
const GUID_BASE: u64 = 0x0252_4bff_fe00_0000;

/// rdma-core's vendor libraries look behind an `ibv_device` to see whether it is theirs.
#[repr(C)]
pub struct RawDevice {
    device: ibv_device,
    not_a_vendors: [usize; 32],
}

// SAFETY: it has only integers and optional function pointers.
unsafe impl Plain for RawDevice {}

pub struct Device {
    raw: Owned<RawDevice>,
    pub number: u8,
    pub profile: Profile,
    pub limits: Limits,
    down: AtomicBool,
    cut_off: AtomicBool,
}

/// The device that an address leads to, or why packets sent there are lost.
pub type Destination = Result<u8, &'static str>;

fn put_text(field: &mut [c_char], text: &str) {
    field.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from as c_char);
}

pub fn mtu_bytes(mtu: ibv_mtu::Type) -> u32 {
    128 << mtu
}

pub fn lid_of(device: u8) -> u16 {
    u16::from(device) + 1
}

fn guid_of(device: u8) -> u64 {
    GUID_BASE + u64::from(device) + 1
}

fn link_local_gid(device: u8) -> Ipv6Addr {
    Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(guid_of(device)))
}

/// A loopback address, so that a program which also uses it for TCP reaches this machine.
pub fn ip_of(device: u8) -> Ipv4Addr {
    Ipv4Addr::new(127, 0, 82, device + 1)
}

/// The device that has this GID, or this IP address.
pub fn device_at(address: IpAddr) -> Option<u8> {
    let address = address.to_canonical();
    (0..MAX_DEVICES as u8).find(|&device| address == link_local_gid(device) || address == ip_of(device))
}

pub fn gid_to_raw(gid: Ipv6Addr) -> ibv_gid {
    ibv_gid { raw: gid.octets() }
}

pub fn gid_from_raw(gid: ibv_gid) -> Ipv6Addr {
    // SAFETY: every variant of the union is 16 plain bytes.
    unsafe { gid.raw }.into()
}

impl Device {
    pub fn new(number: u8, profile: Profile, limits: Limits) -> Self {
        let mut raw = Owned::<RawDevice>::zeroed();
        let device = &mut raw.device;
        (device.node_type, device.transport_type) = match profile {
            Profile::Iwarp => (ibv_node_type::IBV_NODE_RNIC, ibv_transport_type::IBV_TRANSPORT_IWARP),
            _ => (ibv_node_type::IBV_NODE_CA, ibv_transport_type::IBV_TRANSPORT_IB),
        };
        put_text(&mut device.name, &format!("soft{number}"));
        put_text(&mut device.dev_name, &format!("softverbs{number}"));
        put_text(&mut device.dev_path, &format!("/sys/class/infiniband_verbs/softverbs{number}"));
        put_text(&mut device.ibdev_path, &format!("/sys/class/infiniband/soft{number}"));
        Self { raw, number, profile, limits, down: false.into(), cut_off: false.into() }
    }

    pub fn raw(&self) -> *mut ibv_device {
        self.raw.as_ptr().cast()
    }

    pub fn is_down(&self) -> bool {
        self.down.load(Relaxed)
    }

    /// Nothing gets in or out.
    #[inline(always)]
    pub fn is_cut_off(&self) -> bool {
        self.cut_off.load(Relaxed)
    }

    /// Stops all traffic for good. Unless that is `silent`, the port shows it.
    pub fn cut_off(&self, silent: bool) {
        self.cut_off.store(true, Relaxed);
        self.down.fetch_or(!silent, Relaxed);
    }

    pub fn guid(&self) -> u64 {
        guid_of(self.number)
    }

    pub fn is_iwarp(&self) -> bool {
        self.profile == Profile::Iwarp
    }

    pub fn is_ethernet(&self) -> bool {
        matches!(self.profile, Profile::Roce | Profile::Iwarp)
    }

    pub fn needs_grh(&self) -> bool {
        self.is_ethernet() || self.limits.grh_required
    }

    pub fn mtu(&self) -> ibv_mtu::Type {
        self.limits.mtu.ilog2() - 7
    }

    pub fn lid(&self) -> u16 {
        if self.is_ethernet() { self.limits.ethernet_lid } else { lid_of(self.number) }
    }

    pub fn max_read_sge(&self) -> u32 {
        if self.is_iwarp() { 1 } else { self.limits.sge }
    }

    pub fn has_xrc(&self) -> bool {
        self.limits.xrc && self.limits.srq
    }

    pub fn check_port(&self, port: u32) -> Result {
        ensure!(
            port == PORT.into(),
            EINVAL,
            "soft{} has no port {port}: its only one is {PORT}",
            self.number
        );
        Ok(())
    }

    pub fn attributes(&self) -> ibv_device_attr {
        type Cap = ibv_device_cap_flags;
        let limits = &self.limits;
        let mut flags = Cap::IBV_DEVICE_SYS_IMAGE_GUID
            | Cap::IBV_DEVICE_CURR_QP_STATE_MOD
            | Cap::IBV_DEVICE_MEM_WINDOW
            | Cap::IBV_DEVICE_MEM_WINDOW_TYPE_2B
            | Cap::IBV_DEVICE_MEM_MGT_EXTENSIONS;
        for (present, flag) in [
            (!self.is_iwarp(), Cap::IBV_DEVICE_RC_RNR_NAK_GEN),
            (limits.srq, Cap::IBV_DEVICE_SRQ_RESIZE),
            (self.has_xrc(), Cap::IBV_DEVICE_XRC),
        ] {
            flags.0 |= if present { flag.0 } else { 0 };
        }
        let (objects, qps, srq) = (MAX_OBJECTS as i32 - 1, MAX_QPS as i32 - 1, i32::from(limits.srq));
        let mut attributes = ibv_device_attr {
            node_guid: self.guid().to_be(),
            sys_image_guid: self.guid().to_be(),
            max_mr_size: 1 << 47,
            page_size_cap: !0xfff,
            vendor_id: (GUID_BASE >> 40) as u32,
            max_qp: qps,
            max_qp_wr: limits.queue_depth as i32,
            device_cap_flags: flags.0,
            max_sge: limits.sge as i32,
            max_sge_rd: self.max_read_sge() as i32,
            max_cq: objects,
            max_cqe: limits.cqe as i32,
            max_mr: MAX_KEYS as i32 - 1,
            max_mw: MAX_KEYS as i32 - 1,
            max_pd: objects,
            max_qp_rd_atom: limits.read_depth.into(),
            max_qp_init_rd_atom: limits.read_depth.into(),
            max_res_rd_atom: qps * i32::from(limits.read_depth),
            atomic_cap: if limits.atomics {
                ibv_atomic_cap::IBV_ATOMIC_HCA
            } else {
                ibv_atomic_cap::IBV_ATOMIC_NONE
            },
            max_ah: if self.is_iwarp() { 0 } else { objects },
            max_srq: srq * qps,
            max_srq_wr: srq * limits.queue_depth as i32,
            max_srq_sge: srq * limits.sge as i32,
            max_pkeys: self.pkeys().len() as u16,
            phys_port_cnt: 1,
            ..zeroed()
        };
        put_text(&mut attributes.fw_ver, env!("CARGO_PKG_VERSION"));
        attributes
    }

    pub fn port_attributes(&self) -> ibv_port_attr {
        const PHYSICALLY_DISABLED: u8 = 3;
        const PHYSICALLY_UP: u8 = 5;
        const WIDTH_4X: u8 = 2;
        const SPEED_25_GBPS: u8 = 32;
        let mut capabilities = ibv_port_cap_flags::IBV_PORT_CM_SUP;
        if self.profile == Profile::Roce {
            capabilities |= ibv_port_cap_flags::IBV_PORT_IP_BASED_GIDS;
        }
        ibv_port_attr {
            state: if self.is_down() {
                ibv_port_state::IBV_PORT_DOWN
            } else {
                ibv_port_state::IBV_PORT_ACTIVE
            },
            phys_state: if self.is_down() { PHYSICALLY_DISABLED } else { PHYSICALLY_UP },
            max_mtu: ibv_mtu::IBV_MTU_4096,
            active_mtu: self.mtu(),
            gid_tbl_len: self.gid_table_len() as i32,
            port_cap_flags: capabilities.0,
            max_msg_sz: self.limits.message,
            pkey_tbl_len: self.pkeys().len() as u16,
            lid: self.lid(),
            sm_lid: u16::from(!self.is_ethernet()),
            max_vl_num: 1,
            active_width: WIDTH_4X,
            active_speed: SPEED_25_GBPS,
            link_layer: if self.is_ethernet() { LINK_LAYER_ETHERNET } else { LINK_LAYER_INFINIBAND },
            flags: if self.needs_grh() && !self.is_iwarp() { PORT_FLAG_GRH_REQUIRED } else { 0 },
            ..zeroed()
        }
    }

    pub fn pkeys(&self) -> &'static [u16] {
        if self.limits.limited_pkey { &[0x7fff, 0xffff] } else { &[0xffff] }
    }

    pub fn full_pkey_index(&self) -> u16 {
        self.limits.limited_pkey.into()
    }

    pub fn gid_table_len(&self) -> u32 {
        u32::from(self.limits.gid_holes) + if self.is_iwarp() { 1 } else { 8 }
    }

    /// The GID in a slot of the table, and its type.
    pub fn gid(&self, index: u32) -> Option<(Ipv6Addr, ibv_gid_type)> {
        let (local, routable) = (link_local_gid(self.number), ip_of(self.number).to_ipv6_mapped());
        match (self.profile, index.checked_sub(self.limits.gid_holes.into())?) {
            (Profile::None | Profile::Ib, 0) => Some((local, IBV_GID_TYPE_IB)),
            (Profile::Roce, 0) => Some((local, IBV_GID_TYPE_ROCE_V1)),
            (Profile::Roce, 1) => Some((local, IBV_GID_TYPE_ROCE_V2)),
            (Profile::Roce, 2) => Some((routable, IBV_GID_TYPE_ROCE_V1)),
            (Profile::Roce, 3) => Some((routable, IBV_GID_TYPE_ROCE_V2)),
            // An iWARP port shows its MAC address.
            (Profile::Iwarp, 0) => {
                let mac = GUID_BASE >> 40 << 24 | self.guid() & 0xff_ffff;
                Some((Ipv6Addr::from_bits(u128::from(mac) << 80), IBV_GID_TYPE_IB))
            }
            _ => None,
        }
    }

    /// The address by which rdma_cm reaches device `peer` from this one.
    pub fn path_to(&self, peer: u8) -> ibv_ah_attr {
        let roce = self.profile == Profile::Roce;
        let grh = ibv_global_route {
            dgid: gid_to_raw(self.cm_gid_of(peer)),
            sgid_index: self.limits.gid_holes + if roce { 3 } else { 0 },
            hop_limit: self.limits.hops.max(63) + 1,
            ..zeroed()
        };
        let dlid = if self.is_ethernet() { 0 } else { lid_of(peer) };
        let is_global = (self.needs_grh() || self.limits.hops > 0).into();
        ibv_ah_attr { grh, dlid, is_global, port_num: PORT, ..zeroed() }
    }

    /// The GID that rdma_cm uses for a device of this fabric.
    pub fn cm_gid_of(&self, device: u8) -> Ipv6Addr {
        if self.is_ethernet() { ip_of(device).to_ipv6_mapped() } else { link_local_gid(device) }
    }

    /// Follows an address. What the kernel refuses is an error; what only the network would notice is not.
    pub fn route(&self, address: &ibv_ah_attr) -> Result<Destination> {
        self.check_port(address.port_num.into())?;
        let global = address.is_global != 0;
        ensure!(
            global || !self.needs_grh(),
            EINVAL,
            "this port needs a GRH: set is_global, grh.dgid and grh.sgid_index"
        );
        let dgid = gid_from_raw(address.grh.dgid);
        let by_gid = device_at(dgid.into()).filter(|_| global);
        let by_lid =
            address.dlid.checked_sub(1).filter(|&device| device < MAX_DEVICES as u16).map(|it| it as u8);
        let mut routable = global;
        if global {
            let index = address.grh.sgid_index;
            ensure!(
                u32::from(index) < self.gid_table_len(),
                EINVAL,
                "sgid_index {index} is beyond the GID table"
            );
            let (sgid, kind) =
                self.gid(index.into()).ok_or_else(|| error!(ENODATA, "GID {index} is empty"))?;
            if self.profile == Profile::Roce {
                let same_family = sgid.to_ipv4_mapped().is_some() == dgid.to_ipv4_mapped().is_some();
                ensure!(!dgid.is_unspecified(), EINVAL, "grh.dgid is all zeros");
                ensure!(
                    same_family,
                    EINVAL,
                    "GID {index} ({sgid}) and dgid {dgid} are of different IP versions"
                );
                ensure!(by_gid.is_some(), ETIMEDOUT, "no device on this fabric has GID {dgid}");
                routable = kind == IBV_GID_TYPE_ROCE_V2 && !sgid.is_unicast_link_local();
            }
        }
        if self.limits.hops > 0 && !(routable && address.grh.hop_limit > self.limits.hops) {
            return Ok(Err(
                "the path has routers, which need a GRH with a routable GID and a higher hop_limit",
            ));
        }
        Ok(match self.profile {
            Profile::None => by_lid.or(by_gid).ok_or("no port has the dlid or the dgid of the address"),
            Profile::Ib if by_lid.is_none() => {
                Err("no port has the dlid of the address: InfiniBand needs one")
            }
            Profile::Ib if !global => Ok(by_lid.unwrap_or_default()),
            Profile::Ib => {
                by_gid.filter(|_| by_gid == by_lid).ok_or("the dgid is not that of the port with the dlid")
            }
            Profile::Roce | Profile::Iwarp => by_gid.ok_or("no port has the dgid of the address"),
        })
    }
}
