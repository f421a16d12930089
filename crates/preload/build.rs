//! Keeps the library loaded after `dlclose`, as the device's thread runs its code.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
