//! The list of devices.

use std::any::Any;
use std::ffi::{c_char, c_int};

use super::ffi;
use crate::{DeviceInfo, Gid, GidKind, LinkLayer, PortInfo};

/// The kind of fabric.
#[repr(C)]
pub enum rdk_link {
    RDK_LINK_INFINIBAND,
    RDK_LINK_ROCE,
    RDK_LINK_IWARP,
}

/// One filled slot of a port's GID table.
#[repr(C)]
pub struct rdk_gid {
    /// The slot, which can change when addresses are added or removed.
    pub index: u32,
    /// 1 or 2 for RoCE v1 or v2; else 0.
    pub roce_version: u32,
    pub bytes: [u8; 16],
    /// The same, written as an IPv6 address.
    pub text: [c_char; 48],
}

/// A port and its tables.
#[repr(C)]
pub struct rdk_port {
    /// From 1.
    pub number: u8,
    /// Whether it can carry traffic.
    pub active: bool,
    pub lid: u16,
    pub link: rdk_link,
    /// In bytes.
    pub mtu: u32,
    /// The largest request, in bytes. Larger transfers are split.
    pub max_request: u32,
    pub gids: *const rdk_gid,
    pub gid_count: usize,
    /// The partition keys, without the empty slots at the end.
    pub pkeys: *const u16,
    pub pkey_count: usize,
    pub reserved: [u8; 32],
}

/// A device and its limits.
#[repr(C)]
pub struct rdk_device {
    /// What `options.device` takes.
    pub name: [c_char; 64],
    pub guid: u64,
    /// The largest region, in bytes.
    pub max_region: u64,
    pub max_qp: u32,
    /// The most requests in one queue.
    pub max_queue_depth: u32,
    /// The most reads and atomics that one queue pair serves at once.
    pub max_read_depth: u32,
    pub has_atomics: bool,
    pub has_srq: bool,
    pub has_xrc: bool,
    pub ports: *const rdk_port,
    pub port_count: usize,
    pub reserved: [u8; 32],
}

/// A snapshot of devices.
#[repr(C)]
pub struct rdk_device_list {
    pub devices: *const rdk_device,
    pub count: usize,
}

/// A list, and the arrays that it points to.
#[repr(C)]
struct Owner {
    list: rdk_device_list,
    arrays: Arrays,
}

#[derive(Default)]
struct Arrays(Vec<Box<dyn Any>>);

impl Arrays {
    fn keep<T: 'static>(&mut self, array: Vec<T>) -> (*const T, usize) {
        let kept = (array.as_ptr(), array.len());
        self.0.push(Box::new(array));
        kept
    }

    fn device(&mut self, device: DeviceInfo) -> rdk_device {
        let ports = device.ports.into_iter().map(|port| self.port(port)).collect();
        let (ports, port_count) = self.keep(ports);
        let DeviceInfo { guid, max_region, max_qp, max_queue_depth, max_read_depth, .. } = device;
        rdk_device {
            name: ffi::field(device.name),
            guid,
            max_region,
            max_qp,
            max_queue_depth,
            max_read_depth,
            has_atomics: device.atomics,
            has_srq: device.srq,
            has_xrc: device.xrc,
            ports,
            port_count,
            reserved: [0; 32],
        }
    }

    fn port(&mut self, port: PortInfo) -> rdk_port {
        let (gids, gid_count) = self.keep(port.gids.iter().map(gid).collect());
        let (pkeys, pkey_count) = self.keep(port.pkeys);
        let link = match port.link {
            LinkLayer::InfiniBand => rdk_link::RDK_LINK_INFINIBAND,
            LinkLayer::Roce => rdk_link::RDK_LINK_ROCE,
            LinkLayer::Iwarp => rdk_link::RDK_LINK_IWARP,
        };
        let PortInfo { number, active, lid, mtu, max_request, .. } = port;
        rdk_port {
            number,
            active,
            lid,
            link,
            mtu,
            max_request,
            gids,
            gid_count,
            pkeys,
            pkey_count,
            reserved: [0; 32],
        }
    }
}

fn gid(gid: &Gid) -> rdk_gid {
    let roce_version = match gid.kind {
        GidKind::InfiniBand => 0,
        GidKind::RoceV1 => 1,
        GidKind::RoceV2 => 2,
    };
    rdk_gid { index: gid.index, roce_version, bytes: gid.address.octets(), text: ffi::field(gid.address) }
}

/// Lists the devices that a value of `options.device` stands for, with ports that are down too. `device`
/// may be NULL.
///
/// - Errors: `RDK_ENODEV` if there is none; `RDK_ENOMEM`.
/// - Buffers: everything in the list lasts until `rdk_device_list_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_list_devices(device: *const c_char, list: *mut *mut rdk_device_list) -> c_int {
    // SAFETY: the module's contract; an owner starts with its list.
    unsafe {
        ffi::create(list.cast(), "list", || {
            let mut arrays = Arrays::default();
            let devices = crate::devices(ffi::optional_text(device, "device")?)?;
            let devices = devices.into_iter().map(|device| arrays.device(device)).collect();
            let (devices, count) = arrays.keep(devices);
            Ok(Owner { list: rdk_device_list { devices, count }, arrays })
        })
    }
}

/// Frees a list of devices.
///
/// - Errors: none.
/// - Buffers: everything in the list ends here.
/// - Threads: any, once no thread reads the list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_device_list_close(list: *mut rdk_device_list) {
    // SAFETY: the module's contract; a list is the start of its owner.
    unsafe { ffi::destroy(list.cast::<Owner>()) }
}
