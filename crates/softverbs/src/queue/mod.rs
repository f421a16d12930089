//! What verbs defines: states, queues, and executing a request. Nothing here knows how requests travel.

pub mod address;
pub mod attributes;
pub mod cq;
pub mod events;
pub mod executor;
pub mod fifo;
pub mod packet;
pub mod receive;
pub mod request;
pub mod retry;
pub mod round;
pub mod send;
pub mod transitions;
