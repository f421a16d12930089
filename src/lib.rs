//! RDMA connections, messages, reads, writes and atomics in a few calls, from C or Rust.
