//! The promises under random programs, failing calls, dying processes and scale.

mod faults;
mod model;
mod process;
mod scale;
mod soak;

use std::time::{Duration, Instant};

use affinity_core::sim;

pub fn cases() -> Vec<crate::harness::Case> {
    [faults::cases(), model::cases(), process::cases(), scale::cases(), soak::cases()]
        .into_iter()
        .flatten()
        .collect()
}

/// The simulator's live resources, without the events and staging chunks that are kept for reuse.
fn unpooled_resources() -> Vec<String> {
    let mut resources = sim::live_resources();
    resources
        .retain(|line| !line.starts_with("an event") && line != "2097152 bytes of pinned memory");
    resources.sort();
    resources
}

/// [`unpooled_resources`], once the waiting thread has had time to free what dropped copies held.
fn resources_settling_to(expected: &[String]) -> Vec<String> {
    let start = Instant::now();
    while unpooled_resources() != expected && start.elapsed() < Duration::from_secs(5) {
        std::thread::sleep(Duration::from_millis(1));
    }
    unpooled_resources()
}
