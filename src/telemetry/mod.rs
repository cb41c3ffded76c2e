//! The sinks that leave the process. None of them can delay or fail a call.

pub mod log;
pub mod metrics;
pub mod traces;
