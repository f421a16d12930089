//! Faults of particular providers that give a wrong result without an error.

/// Before rdma-core 47, bnxt_re puts the addend in a field that the NIC does not read.
pub fn breaks_fetch_add(vendor: u32) -> bool {
    const BROADCOM: u32 = 0x14e4;
    vendor == BROADCOM && loaded_release().is_some_and(|release| release < 47)
}

/// No call tells rdma-core's release, but the name of its library does: `libibverbs.so.1.14.44.0`.
fn loaded_release() -> Option<u32> {
    let mappings = std::fs::read("/proc/self/maps").ok()?;
    let mappings = String::from_utf8_lossy(&mappings);
    mappings.split_once("/libibverbs.so.")?.1.split('.').nth(2)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goes_by_the_vendor_and_the_loaded_release() {
        // Keeps the library among those that this test links.
        crate::verbs::Provider::system();
        let release = loaded_release().expect("the library's file name has a release");
        assert!((30..200).contains(&release), "{release}");
        assert_eq!(breaks_fetch_add(0x14e4), release < 47);
        assert!(!breaks_fetch_add(0x02c9));
    }
}
