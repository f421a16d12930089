//! Sizes, counts and times, as people type and read them.

use std::time::Duration;

const LARGEST_SIZE: u64 = 1 << 30;
const LONGEST_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// K, M and G are powers of 1,024, with or without a B or an iB.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.ok()
        .filter(|&size| size <= LARGEST_SIZE)
        .ok_or_else(|| "write a size of at most 1G, such as 512, 64K or 1MiB".into())
}

pub fn parse_count(text: &str) -> Result<u64, String> {
    let count = parse_size::parse_size(text.trim());
    count.ok().filter(|&count| count > 0).ok_or_else(|| "write a count from 1, such as 500 or 10k".into())
}

/// A bare number is seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    time.filter(|time| !time.is_zero() && *time <= LONGEST_TIME)
        .ok_or_else(|| "write a time above zero and within a year, such as 2, 500ms or 1min".into())
}

/// Exact, so that neighbouring sizes stay apart.
pub fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let whole = units.into_iter().find(|&(shift, _)| bytes > 0 && bytes.trailing_zeros() >= shift);
    let (shift, unit) = whole.unwrap_or((0, "B"));
    format!("{} {unit}", bytes >> shift)
}

pub fn time(ns: f64) -> String {
    scaled(ns, &["ns", "us", "ms", "s"])
}

pub fn rate(per_second: f64) -> String {
    scaled(per_second, &["/s", "k/s", "M/s", "G/s"])
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

pub fn bit_rate(bytes_per_second: f64) -> String {
    scaled(bytes_per_second * 8.0, &["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"])
}

/// Three digits, in units that are a thousand apart.
fn scaled(value: f64, units: &[&str]) -> String {
    if value >= 999.5 && units.len() > 1 {
        return scaled(value / 1000.0, &units[1..]);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}", units[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_taken_as_people_type_them() {
        for text in ["65536", "64K", "64k", " 64 KiB ", "64kb", "0.0625M"] {
            assert_eq!(parse_size(text), Ok(65536), "{text:?}");
        }
        for text in ["", "K", "-1", "2G", "64Q", "1e99"] {
            assert!(parse_size(text).is_err(), "{text:?}");
        }
        assert_eq!(parse_count("10k"), Ok(10_000));
    }

    #[test]
    fn times_are_taken_as_people_type_them() {
        for text in ["0.5", "0.5s", "500ms", " 500 MS "] {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(500)), "{text:?}");
        }
        for text in ["", "0", "-1", "nan", "inf", "1e18", "soon"] {
            assert!(parse_time(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn figures_have_three_digits_and_sizes_all() {
        let times = [7.0, 99.96, 999.6, 12_340.0, 5e12].map(time);
        assert_eq!(times, ["7.00 ns", "100 ns", "1.00 us", "12.3 us", "5000 s"]);
        assert_eq!([0, 1025, 3 << 10, 1 << 20].map(size), ["0 B", "1025 B", "3 KiB", "1 MiB"]);
    }
}
