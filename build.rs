//! Names the shared library, and generates the C header from `src/capi`. A test holds
//! `include/rdmakit.h` against it, and `make header` copies it there.

#[cfg(not(feature = "capi"))]
fn main() {}

#[cfg(feature = "capi")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/capi");
    println!("cargo::rerun-if-env-changed=RDMAKIT_WRITE_HEADER");
    // Not `rustc-cdylib-link-arg`, which would give this name to the libraries of dependent crates too.
    println!("cargo::rustc-link-arg=-Wl,-soname,librdmakit.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    let config = cbindgen::Config::from_file("src/capi/cbindgen.toml")?;
    let header = cbindgen::Builder::new().with_config(config).with_src("src/capi/mod.rs").generate()?;
    header.write_to_file(std::path::PathBuf::from(std::env::var("OUT_DIR")?).join("rdmakit.h"));
    if let Some(path) = std::env::var_os("RDMAKIT_WRITE_HEADER") {
        header.write_to_file(path);
    }
    Ok(())
}
