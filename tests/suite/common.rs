//! Kernels and checks that many cases share.

use std::fmt::Debug;

use affinity_core::{Device, ErrorKind, Grid, Result, kernels};

/// The smallest plain copy that goes through pinned chunks with one copy thread too.
pub const STAGED: usize = 24 << 20;

#[kernels(file = "tests/kernels/common.cu")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    pub safe fn add(amount: u32, y: &mut [u32], #[len(y)] n: u32) {
        y[..n as usize].iter_mut().for_each(|y| *y = y.wrapping_add(amount));
    }

    /// `y = 3 * y + x`, whose result shows the order of the launches.
    #[grid(Grid::for_len(y.len()))]
    pub safe fn mix(x: &[u32], y: &mut [u32], #[len(x, y)] n: u32) {
        (0..n as usize).for_each(|i| y[i] = y[i].wrapping_mul(3).wrapping_add(x[i]));
    }

    /// Keeps a GPU's stream busy. The simulator holds all work back anyway.
    #[grid(Grid::new(1, 1))]
    pub safe fn stall(_microseconds: u32) {}

    /// Faults, which loses the device.
    #[grid(Grid::new(1, 1))]
    pub safe fn fault() {
        panic!("the kernel that always faults");
    }
}

pub fn first() -> &'static Device<0> {
    Device::open().unwrap()
}

pub fn second() -> &'static Device<1> {
    Device::open().unwrap()
}

/// Bytes whose period divides no chunk, so that a misplaced piece shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// Asserts that a call failed in this way, with each of these phrases in its message.
#[track_caller]
pub fn refused<T: Debug>(
    result: Result<T>,
    kind: ErrorKind,
    phrases: &[&str],
) -> affinity_core::Error {
    let error = result.expect_err("the call should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "`{phrase}` is not in: {error}");
    }
    error
}

/// Runs `work` on a thread that has never touched CUDA.
pub fn on_new_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| {
        scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Waits for what the background thread or the GPU will bring about.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 20, "it never came true");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
