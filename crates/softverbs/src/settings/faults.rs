//! The faults that can be injected, and their names.

use std::time::Duration;

use super::syntax::{Item, quantity};
use crate::exports::{EXPORTS, OPERATIONS};

/// One fault. Calls and requests are counted from 1, in each process.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A device stops working, for good.
    Outage {
        /// How it stops.
        kind: Outage,
        /// Which device, or all of them.
        device: Option<usize>,
        /// When it stops.
        when: When,
    },
    /// Each send request waits this long before it leaves.
    Delay(Duration),
    /// One call fails with `ENOMEM`.
    Call {
        /// The function whose calls are counted, or every one that sets something up.
        name: Option<String>,
        /// Which of those calls.
        nth: u64,
    },
    /// This send request completes with `IBV_WC_GENERAL_ERR`.
    Request(u64),
}

/// How a device stops working.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The port reports that it is down.
    PortDown,
    /// Traffic vanishes, and nothing is reported.
    Silent,
    /// The device reports a fatal error, and its queue pairs fail.
    Fatal,
}

/// When an outage begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Once the process has posted this many send requests, as it posts the next. Zero is from the start.
    Requests(u64),
    /// This long after the process first opened a device.
    After(Duration),
}

pub(super) fn parse(item: &Item) -> Result<Fault, String> {
    let Item { device, name, value } = item;
    let outage = |kind| when(value).map(|when| Fault::Outage { kind, device: *device, when });
    let fault = match name.as_str() {
        "port-down" => outage(Outage::PortDown),
        "silent" => outage(Outage::Silent),
        "fatal" => outage(Outage::Fatal),
        "delay" | "call" | "request" if device.is_some() => Err("takes no device".to_owned()),
        "delay" => duration(value).map(Fault::Delay),
        "call" => call(value),
        "request" => ordinal(value).map(Fault::Request),
        _ => {
            return Err(format!(
                "{name:?} is not a fault: use port-down, silent, fatal, delay, call, request"
            ));
        }
    };
    fault.map_err(|why| format!("{name}: {why}"))
}

fn call(text: &str) -> Result<Fault, String> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(Fault::Call { name: None, nth: ordinal(text)? });
    }
    let (name, nth) = text.split_once(':').map_or((text, "1"), |(name, nth)| (name.trim(), nth.trim()));
    if !EXPORTS.contains(&name) && !OPERATIONS.contains(&name) {
        return Err(format!("there is no function {name:?}: use N, FUNCTION or FUNCTION:N"));
    }
    Ok(Fault::Call { name: Some(name.to_owned()), nth: ordinal(nth)? })
}

fn ordinal(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|&nth| nth > 0).ok_or_else(|| format!("{text:?} is not a number counted from 1"))
}

fn when(text: &str) -> Result<When, String> {
    match text.parse() {
        Ok(requests) => Ok(When::Requests(requests)),
        Err(_) if text.is_empty() => Ok(When::Requests(0)),
        Err(_) => duration(text).map(When::After).map_err(|why| format!("{why}, nor a count of requests")),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    match quantity(text).filter(|&(number, _)| number <= u32::MAX.into()) {
        Some((number, "us")) => Ok(Duration::from_micros(number)),
        Some((number, "ms")) => Ok(Duration::from_millis(number)),
        Some((number, "s")) => Ok(Duration::from_secs(number)),
        _ => Err(format!("{text:?} is not a time such as 5ms (us, ms or s)")),
    }
}
