//! Upload, compute and download on three streams, with two sets of buffers so that they overlap.
//!
//! There is no event in sight: each stage waits for the one before it because they share a buffer.

mod common;

use affinity_core::{
    Bound, Device, DeviceVec, Grid, PinnedVec, Result, Transfer, kernels, on_device,
};

const BATCH: usize = 1 << 18;
const BATCHES: u32 = 12;

#[kernels(file = "examples/kernels/square.cu", tests)]
unsafe extern "C" {
    #[grid(Grid::for_len(x.len()))]
    safe fn square(x: &[u32], y: &mut [u32], #[len(x, y)] n: u32) {
        (0..n as usize).for_each(|i| y[i] = x[i].wrapping_mul(x[i]));
    }
}

fn batch(number: u32) -> impl Iterator<Item = u32> {
    (1000 * number..).take(BATCH)
}

/// One set of buffers. A copy under way owns its host memory, so that cannot be touched too early.
struct Lane {
    input: Option<Transfer<PinnedVec<u32>>>,
    x: DeviceVec<0, u32>,
    y: DeviceVec<0, u32>,
    /// The number of the batch that is arriving, and the copy.
    output: Option<(u32, Transfer<PinnedVec<u32>>)>,
}

impl Lane {
    fn new(gpu: &Device<0, Bound>) -> Result<Self> {
        Ok(Self { input: None, x: gpu.scratch(BATCH)?, y: gpu.scratch(BATCH)?, output: None })
    }

    #[on_device]
    fn upload(&mut self, gpu: &Device<0>, number: u32) -> Result<()> {
        let mut host = self.input.take().map_or_else(|| gpu.pinned(BATCH), Transfer::wait)?;
        host.iter_mut().zip(batch(number)).for_each(|(place, value)| *place = value);
        self.input = Some(gpu.upload_pinned(host, &mut self.x)?);
        Ok(())
    }

    #[on_device]
    fn compute(&mut self, gpu: &Device<0>) -> Result<()> {
        square(gpu, &self.x, &mut self.y)
    }

    #[on_device]
    fn download(&mut self, gpu: &Device<0>, number: u32) -> Result<()> {
        let host = self.check()?.map_or_else(|| gpu.pinned(BATCH), Ok)?;
        self.output = Some((number, gpu.download_pinned(&self.y, host)?));
        Ok(())
    }

    /// Waits for this lane's last result, checks it, and gives its memory for reuse.
    fn check(&mut self) -> Result<Option<PinnedVec<u32>>> {
        let Some((number, download)) = self.output.take() else { return Ok(None) };
        let host = download.wait()?;
        assert!(batch(number).map(|x| x.wrapping_mul(x)).eq(host.iter().copied()));
        Ok(Some(host))
    }
}

fn main() -> Result<()> {
    common::choose_devices(1)?;
    let device = Device::<0>::open()?;
    let (upload, compute, download) =
        (device.new_stream()?, device.new_stream()?, device.new_stream()?);
    let (mut this, mut next) = (device.run(Lane::new)?, device.run(Lane::new)?);

    this.upload(&upload, 0)?;
    for number in 0..BATCHES {
        // The next upload is queued first, so that the bus has work while the host waits below.
        if number + 1 < BATCHES {
            next.upload(&upload, number + 1)?;
        }
        this.compute(&compute)?;
        this.download(&download, number)?;
        std::mem::swap(&mut this, &mut next);
    }
    this.check()?;
    next.check()?;

    println!("{BATCHES} batches of {BATCH} elements agree with the host");
    Ok(())
}
