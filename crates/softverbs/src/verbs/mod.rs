//! The calls that make, change and destroy verbs objects: a file for each kind, over one registry of handles.

pub mod address;
pub mod context;
pub mod cq;
pub mod memory;
pub mod outage;
pub mod qp;
pub mod registry;
pub mod srq;
pub mod table;
