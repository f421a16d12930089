//! The options that say how to connect, and addresses that may lack a port.

use std::time::Duration;

use rdmakit::{Options, Setup};

use crate::units;

pub const DEFAULT_PORT: u16 = 18520;

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Such as mlx5_0, mlx5_0:2, hardware or soft [default: $RDMAKIT_DEVICE, else automatic]
    #[arg(long, short, value_name = "NAME")]
    device: Option<String>,
    /// The source GID, as an index or an address; a connection needs --tcp with it
    #[arg(long)]
    gid: Option<String>,
}

impl DeviceArgs {
    pub fn options(&self) -> Options {
        Options { device: self.device.clone(), gid: self.gid.clone(), ..Options::default() }
    }
}

#[derive(clap::Args)]
pub struct ConnectionArgs {
    #[command(flatten)]
    device: DeviceArgs,
    /// Set the connection up over TCP instead of rdma_cm; give it at both ends
    #[arg(long)]
    pub tcp: bool,
    /// How long to try to connect
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = units::parse_time)]
    timeout: Duration,
}

impl ConnectionArgs {
    pub fn options(&self) -> Options {
        let setup = if self.tcp { Setup::Tcp } else { Setup::Cm };
        Options { setup, connect_timeout: self.timeout.into(), ..self.device.options() }
    }

    /// The same choices, for the command line of the other end.
    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let arguments = [
            self.device.device.as_ref().map(|device| format!("--device={device}")),
            self.device.gid.as_ref().map(|gid| format!("--gid={gid}")),
            self.tcp.then(|| "--tcp".to_owned()),
            Some(format!("--timeout={}", self.timeout.as_secs_f64())),
        ];
        arguments.into_iter().flatten()
    }
}

/// Adds the default port to a bare host, and a colon to a bare port. The library judges the rest.
pub fn with_port(address: &str) -> String {
    let address = address.trim().trim_end_matches('/');
    let host = address.split_once("://").map_or(address, |(_, host)| host);
    match host.matches(':').count() {
        0 if !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_digit()) => format!(":{host}"),
        0 => format!("{address}:{DEFAULT_PORT}"),
        _ if host.ends_with(']') => format!("{address}:{DEFAULT_PORT}"),
        2.. if !host.starts_with('[') => format!("[{host}]:{DEFAULT_PORT}"),
        _ => address.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_port_is_optional() {
        for (typed, full) in [
            (" node7 ", "node7:18520"),
            ("node7:9", "node7:9"),
            ("rdma://node7/", "rdma://node7:18520"),
            ("fe80::1%eth0", "[fe80::1%eth0]:18520"),
            ("[::1]", "[::1]:18520"),
            ("[::1]:9", "[::1]:9"),
            ("9", ":9"),
            ("", ":18520"),
        ] {
            assert_eq!(super::with_port(typed), full);
        }
    }
}
