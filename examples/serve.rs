//! tokio tasks that serve requests on several devices, each of which holds a copy of the model.

mod common;

use std::sync::Arc;

use affinity_core::{ANY, Device, DeviceVec, Grid, Result, current_device, kernels, on_device};
use tokio::task::JoinSet;

const WIDTH: usize = 64;
const REQUESTS: i32 = 200;

#[kernels(file = "examples/kernels/dense.cu", tests)]
unsafe extern "C" {
    #[requires(weights.len() == x.len() * y.len() && weights.len() <= u32::MAX as usize)]
    #[grid(Grid::for_len(y.len()))]
    safe fn dense(weights: &[i32], x: &[i32], y: &mut [i32], #[len(x, y)] n: u32) {
        for (y, row) in y.iter_mut().zip(weights.chunks(n as usize)) {
            *y = row.iter().zip(x).map(|(weight, x)| weight * x).sum::<i32>().max(0);
        }
    }
}

/// The model on one device, chosen at run time.
struct Replica {
    weights: DeviceVec<ANY, i32>,
}

impl Replica {
    /// The device is bound at each poll, on whichever thread that happens. Each request has a stream
    /// of its own, so none waits for another.
    #[on_device(self.weights.device().new_stream()? as gpu)]
    async fn answer(&self, request: &[i32; WIDTH]) -> Result<Vec<i32>> {
        let (x, mut y) = (gpu.upload(request)?, gpu.scratch(WIDTH)?);
        dense(gpu, &self.weights, &x, &mut y)?;
        let answer = gpu.download_async(&y).await?;
        assert_eq!(current_device(), Some(gpu.slot()));
        Ok(answer)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    common::choose_devices(2)?;
    let weights: Arc<[i32]> = (0..).map(|i| i * 37 % 11 - 5).take(WIDTH * WIDTH).collect();
    let replica = |device: &Device<ANY>| {
        device.run(|gpu| gpu.upload(&weights)).map(|weights| Arc::new(Replica { weights }))
    };
    let replicas = Device::all()?.into_iter().map(replica).collect::<Result<Vec<_>>>()?;

    let mut tasks = JoinSet::new();
    for (id, replica) in (0..REQUESTS).zip(replicas.iter().cloned().cycle()) {
        let weights = weights.clone();
        tasks.spawn(async move {
            let mut values = (id..).map(|i| i * i % 17);
            let request = [(); WIDTH].map(|()| values.next().unwrap_or_default());
            let answer = replica.answer(&request).await?;
            let on_the_host = |row| {
                (0..WIDTH)
                    .map(|column| weights[row * WIDTH + column] * request[column])
                    .sum::<i32>()
                    .max(0)
            };
            assert_eq!(answer, (0..WIDTH).map(on_the_host).collect::<Vec<_>>());
            Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;

    println!("{REQUESTS} answers from {} replicas agree with the host", replicas.len());
    Ok(())
}
