//! Drivers and machines unlike the usual one.

mod addresses;
pub mod capture;
mod host_memory;
mod loading;
mod peers;
mod sanitizer;

pub fn cases() -> Vec<crate::harness::Case> {
    [
        addresses::cases(),
        sanitizer::cases(),
        capture::cases(),
        host_memory::cases(),
        loading::cases(),
        peers::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
