//! The verbs objects, but for queue pairs. Each file adds the calls on its object to the engine.

pub mod address;
pub mod context;
pub mod cq;
pub mod events;
pub mod fifo;
pub mod keys;
pub mod memory;
pub mod owned;
pub mod receive;
pub mod table;
