//! Explains why a device that the kernel shows cannot be opened.

use std::fs;
use std::path::Path;

use rustix::fs::{Access, access};
use rustix::io::Errno;

/// The devices that the kernel shows, whether or not libibverbs can use them.
pub fn kernel_devices() -> Vec<String> {
    let mut names = entries("/sys/class/infiniband");
    names.sort();
    names
}

/// What keeps this process from the device's node, with the remedy.
pub fn node_problem(device: &str) -> Option<String> {
    const NODES: &str = "/sys/class/infiniband_verbs";
    let serves_device = |node: &String| {
        fs::read_to_string(Path::new(NODES).join(node).join("ibdev")).is_ok_and(|name| name.trim() == device)
    };
    let Some(node) = entries(NODES).into_iter().find(serves_device) else {
        return Some("the kernel offers no verbs interface for it; run `modprobe ib_uverbs`".into());
    };
    let path = format!("/dev/infiniband/{node}");
    Some(match access(&path, Access::READ_OK | Access::WRITE_OK).err()? {
        Errno::NOENT => format!("{path} is missing; give a container `--device /dev/infiniband`"),
        _ => format!("no permission to open {path}; join its group, or install rdma-core's udev rules"),
    })
}

/// What is left when the node is fine and libibverbs still does not list the device.
pub const NO_PROVIDER: &str =
    "libibverbs has no provider library for it; install the ibverbs-providers package";

fn entries(folder: &str) -> Vec<String> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    found.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}
