//! The connection manager: librdmacm and the kernel's part behind it.

pub mod address;
pub mod connect;
pub mod endpoint;
pub mod events;
pub mod id;
pub mod incoming;
pub mod lifetime;
pub mod manager;
pub mod message;
pub mod qp_moves;
pub mod steps;
