//! Ways to see which device was current, and when.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use affinity_core::{Device, current_device};

pub fn simulate() {
    affinity_core::configure("sim:4").unwrap();
    // The sources here hold only names.
    affinity_core::sim::set_compare_host_bodies(false);
}

pub fn device<const N: usize>() -> &'static Device<N> {
    simulate();
    Device::open().unwrap()
}

/// A name, and the device that was current when its probe was dropped.
pub type Dropped = (&'static str, Option<usize>);

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Dropped>>>);

impl Log {
    pub fn probe(&self, name: &'static str) -> Probe {
        Probe(name, self.clone())
    }

    pub fn take(&self) -> Vec<Dropped> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Writes to its log when it is dropped.
pub struct Probe(&'static str, Log);

impl Probe {
    pub fn name(&self) -> &'static str {
        self.0
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.1.0.lock().unwrap().push((self.0, current_device()));
    }
}

/// Is pending once.
pub async fn pause() {
    tokio::task::yield_now().await;
}

pub fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs `future`, and checks that each poll leaves the thread's device as it found it.
pub fn finish<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let before = current_device();
        let poll = poll(future.as_mut());
        assert_eq!(current_device(), before);
        if let Poll::Ready(output) = poll {
            return output;
        }
    }
}
