//! The commands that give this machine a Soft-RoCE device.

use std::fs;

pub fn commands() -> Vec<String> {
    let sudo = if rustix::process::geteuid().is_root() { "" } else { "sudo " };
    vec![
        format!("{sudo}modprobe -a rdma_rxe rdma_ucm"),
        format!("{sudo}rdma link add rxe0 type rxe netdev {}", shell_word(best_interface().as_deref())),
    ]
}

/// An interface's name as a command takes it, or a placeholder.
pub fn shell_word(interface: Option<&str>) -> String {
    interface.and_then(|name| shlex::try_quote(name).ok()).unwrap_or("INTERFACE".into()).into_owned()
}

/// The Ethernet interface with the default route, else the first with any.
fn best_interface() -> Option<String> {
    const ETHERNET: &str = "1";
    const ANYWHERE: &str = "00000000";
    let is_ethernet = |name: &str| {
        fs::read_to_string(format!("/sys/class/net/{name}/type")).is_ok_and(|kind| kind.trim() == ETHERNET)
    };
    let table = fs::read_to_string("/proc/net/route").ok()?;
    let routes = table.lines().filter_map(|line| line.split_once('\t')).filter(|(name, _)| is_ethernet(name));
    routes.min_by_key(|(_, destination)| !destination.starts_with(ANYWHERE)).map(|(name, _)| name.to_owned())
}
