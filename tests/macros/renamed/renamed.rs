//! `crate = path`, in a package where `affinity_core` does not exist.
#![deny(warnings)]

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use cuda::{Device, Grid, Result, current_device, kernels, on_device};

mod facade {
    pub(crate) use cuda as inner;
}

#[kernels(
    source = "__global__ void add_len(const unsigned* x, unsigned* y, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = x[i] + n;
    }",
    crate = cuda
)]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn add_len(x: &[u32], y: &mut [u32], #[len(x, y)] n: u32) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x + n);
    }
}

#[test]
fn a_renamed_crate_serves_both_attributes() -> Result<()> {
    #[on_device(1 as gpu, crate = cuda)]
    fn work() -> Result<(Option<usize>, Vec<u32>)> {
        let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.upload(&[0, 0])?);
        add_len(gpu, &x, &mut y)?;
        Ok((current_device(), gpu.download(&y)?))
    }
    cuda::configure("sim:2")?;
    assert_eq!(work()?, (Some(1), vec![3, 4]));
    Ok(())
}

#[test]
fn a_re_export_serves_async_functions() -> Result<()> {
    #[on_device(crate = crate::facade::inner)]
    async fn work(gpu: &Device<1>) -> Option<usize> {
        current_device()
    }
    cuda::configure("sim:2")?;
    let poll = pin!(work(Device::open()?)).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(poll, Poll::Ready(Some(1)));
    Ok(())
}

#[test]
fn dollar_crate_is_a_path() -> Result<()> {
    macro_rules! define {
        ($name:ident) => {
            #[on_device(crate = $crate::facade::inner)]
            fn $name(gpu: &Device<1>) -> Option<usize> {
                current_device()
            }
        };
    }
    define!(work);
    cuda::configure("sim:2")?;
    assert_eq!(work(Device::open()?), Some(1));
    Ok(())
}

#[test]
fn a_renamed_crate_serves_a_mesh() -> Result<()> {
    use cuda::mesh::{EACH, Mesh, Sharded, each};

    #[derive(cuda::DeviceValue)]
    #[device_value(crate = cuda)]
    struct Pair<const N: usize = EACH> {
        x: cuda::DeviceVec<N, u32>,
    }

    #[on_device(crate = cuda)]
    fn work<const N: usize>(gpu: &Device<N>, pair: &Pair<N>) -> Result<cuda::DeviceVec<N, u32>> {
        let mut y = gpu.zeros(pair.x.len())?;
        add_len(gpu, &pair.x, &mut y).map(|()| y)
    }
    cuda::configure("sim:2")?;
    let mesh = Mesh::all(std::time::Duration::from_secs(20))?;
    // The macro's own variables have these names too.
    let (results, spread) = (mesh.split_rows(&[1, 2], 1)?, &mesh);
    let pair: Sharded<Pair> = each!(spread, Pair { x: results })?;
    assert_eq!(mesh.gather_rows(&each!(mesh, work(gpu, &pair))?)?, [2, 3]);
    Ok(())
}
