//! The pieces that the settings' values are made of.

/// One `[softN:]NAME[=VALUE]` of a list, in lower case.
pub struct Item {
    pub device: Option<usize>,
    pub name: String,
    pub value: String,
}

pub fn items(list: &str, devices: usize) -> impl Iterator<Item = Result<Item, String>> {
    list.split(',').filter(|item| !item.trim().is_empty()).map(move |item| {
        let item = item.to_lowercase();
        let (name, value) = item.split_once('=').unwrap_or((&item, ""));
        let (device, name) = match name.split_once(':') {
            Some((device, name)) => (Some(device_index(device.trim(), devices)?), name),
            None => (None, name),
        };
        Ok(Item { device, name: name.trim().replace('_', "-"), value: value.trim().to_owned() })
    })
}

fn device_index(name: &str, devices: usize) -> Result<usize, String> {
    let index = name.strip_prefix("soft").and_then(|index| index.parse().ok());
    index
        .filter(|&index| index < devices)
        .ok_or_else(|| format!("there is no device {name:?}: the last of {devices} is soft{}", devices - 1))
}

pub fn switch(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "" | "0" | "no" | "off" | "false" => Ok(false),
        "1" | "yes" | "on" | "true" => Ok(true),
        _ => Err(format!("{text:?} is neither 1 nor 0")),
    }
}

/// Splits `64 KiB` into its number and its unit.
pub fn quantity(text: &str) -> Option<(u64, &str)> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim()))
}
