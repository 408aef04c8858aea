//! `async` code.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use affinity_core::{ANY, Device, DeviceSlice, ErrorKind, Result, current_device, on_device, sim};

use crate::common::{add, fault, first, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    tasks_move_between_threads_and_keep_their_devices,
    two_devices_tasks_share_a_thread: TWO,
    async_trait_methods_are_bound,
    waiting_does_not_block_the_thread: ALONE,
    a_cancelled_or_forgotten_future_frees_nothing_early: ALONE,
    more_downloads_than_chunks_all_finish: ALONE,
    a_busy_stream_holds_up_no_other_future: GPU | ALONE,
    a_fault_wakes_every_future: ALONE,
];

#[on_device]
async fn count_up<const N: usize>(gpu: &Device<N>, steps: u32) -> Result<Vec<u32>> {
    let mut x = gpu.zeros(3)?;
    for _ in 0..steps {
        assert_eq!(current_device(), Some(gpu.slot()));
        add(gpu, 1, &mut x)?;
        gpu.synchronize_async().await?;
        assert_eq!(current_device(), Some(gpu.slot()));
        tokio::task::yield_now().await;
    }
    gpu.download_async(&x).await
}

fn tasks_move_between_threads_and_keep_their_devices() -> Outcome {
    let devices = Device::all()?;
    tokio::runtime::Builder::new_multi_thread().worker_threads(3).build()?.block_on(async {
        let task = |steps: u32| {
            let device = devices[steps as usize % devices.len()];
            tokio::spawn(async move {
                (count_up(&device.new_stream().unwrap(), steps).await, current_device())
            })
        };
        for (steps, task) in (0..12).map(|steps| (steps, task(steps))).collect::<Vec<_>>() {
            let (counted, current) = task.await?;
            assert_eq!((counted?, current), (vec![steps; 3], None));
        }
        Ok(())
    })
}

fn two_devices_tasks_share_a_thread() -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (a, b) =
        runtime.block_on(async { tokio::join!(count_up(first(), 4), count_up(second(), 5)) });
    assert_eq!((a?, b?), (vec![4; 3], vec![5; 3]));
    Ok(())
}

fn async_trait_methods_are_bound() -> Outcome {
    #[async_trait::async_trait]
    trait Service {
        async fn read(&self, x: &DeviceSlice<ANY, u32>) -> Result<(Vec<u32>, Option<usize>)>;
    }
    struct Shard(&'static Device<ANY>);

    #[async_trait::async_trait]
    impl Service for Shard {
        #[on_device(self.0 as gpu)]
        async fn read(&self, x: &DeviceSlice<ANY, u32>) -> Result<(Vec<u32>, Option<usize>)> {
            Ok((gpu.download_async(x).await?, current_device()))
        }
    }

    let device = *Device::all()?.last().unwrap();
    let (service, x): (Arc<dyn Service>, _) =
        (Arc::new(Shard(device)), device.run(|gpu| gpu.upload(&[8]))?);
    assert_eq!(pollster::block_on(service.read(&x))?, (vec![8], Some(device.slot())));
    Ok(())
}

fn is_pending(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

fn waiting_does_not_block_the_thread() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(3)?;
        pollster::block_on(gpu.download_async(&x))?;
        add(gpu, 1, &mut x)?;
        stall(gpu, 200_000)?;
        add(gpu, 1, &mut x)?;
        let (mut download, mut idle) =
            (pin!(gpu.download_async(&x)), pin!(gpu.synchronize_async()));
        let mut context = Context::from_waker(Waker::noop());
        let ((first_poll, is_waiting), calls) =
            sim::record_calls(|| (download.as_mut().poll(&mut context), is_pending(idle.as_mut())));
        // The simulator's work is over as soon as the waiting thread asks, so count calls there.
        assert!(if sim::is_active() {
            !calls.iter().any(|call| call.contains("Synchronize"))
        } else {
            first_poll.is_pending() && is_waiting
        });
        let values = match first_poll {
            std::task::Poll::Ready(values) => values,
            std::task::Poll::Pending => pollster::block_on(download),
        };
        assert_eq!(values?, [2; 3]);
        Ok(())
    })
}

fn a_cancelled_or_forgotten_future_frees_nothing_early() -> Outcome {
    affinity_core::set_staging_limit(0);
    first().new_stream()?.run(|gpu| {
        for forget in [false, true, false] {
            let x = gpu.upload(&vec![7_u32; 3 << 18])?;
            stall(gpu, 20_000)?;
            let mut download = Box::pin(gpu.download_async(&x));
            let mut upload = Box::pin(
                gpu.upload_pinned(gpu.pinned::<u8>(64)?, &mut gpu.zeros(64)?)?.into_future(),
            );
            is_pending(download.as_mut());
            is_pending(upload.as_mut());
            if forget {
                std::mem::forget((download, upload));
            } else {
                drop((download, upload));
            }
            drop(x);
            // There is one chunk, so this needs it back, and would see a copy that lands late.
            let y = first().run(|gpu| gpu.upload(&[1_u32; 1000]))?;
            assert_eq!(first().run(|gpu| pollster::block_on(gpu.download_async(&y)))?, [1; 1000]);
        }
        Ok(gpu.synchronize()?)
    })
}

fn more_downloads_than_chunks_all_finish() -> Outcome {
    #[on_device]
    async fn echo(gpu: &Device<0>, values: Vec<u32>) -> Result<bool> {
        let x = gpu.upload(&values)?;
        Ok(gpu.download_async(&x).await? == values)
    }
    affinity_core::set_staging_limit(4 << 20);
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?.block_on(async {
        let lens = (1..60).chain([(5 << 18) + 1]);
        for task in lens
            .map(|len| tokio::spawn(echo(first(), (len..2 * len).collect())))
            .collect::<Vec<_>>()
        {
            assert!(task.await??);
        }
        Ok(())
    })
}

fn a_busy_stream_holds_up_no_other_future() -> Outcome {
    let (busy, idle) = (first().new_stream()?, first().new_stream()?);
    let y = idle.run(|gpu| gpu.upload(&[2]))?;
    busy.run(|gpu| {
        let (mut x, mut end) = (gpu.upload(&[1])?, gpu.new_event()?);
        let mut downloads: Vec<_> = (0..40).map(|_| gpu.download_async(&x)).collect();
        stall(gpu, 100_000)?;
        // This pins the chunks, so that none of that is timed below.
        downloads.retain_mut(|download| is_pending(std::pin::Pin::new(download)));
        downloads.into_iter().try_for_each(|download| pollster::block_on(download).map(drop))?;

        let early = gpu
            .pinned(1)
            .and_then(|host| stall(gpu, 50_000).and_then(|()| gpu.upload_pinned(host, &mut x)))?;
        stall(gpu, 1_500_000)?;
        gpu.record(&mut end)?;
        let mut behind: Vec<_> = (0..40).map(|_| gpu.download_async(&x)).collect();
        assert!(behind.iter_mut().all(|download| is_pending(std::pin::Pin::new(download))));

        let _host = pollster::block_on(early.into_future())?;
        assert_eq!(idle.run(|gpu| pollster::block_on(gpu.download_async(&y)))?, [2]);
        assert!(!end.is_done()?, "they were woken only after the long kernel");
        Ok(())
    })
}

fn a_fault_wakes_every_future() -> Outcome {
    first().run(|gpu| {
        let (x, pinned) = (gpu.zeros::<u32>(4)?, gpu.pinned(4)?);
        pollster::block_on(gpu.download_async(&x))?;
        stall(gpu, 200_000)?;
        fault(gpu)?;
        let transfer = gpu.download_pinned(&x, pinned)?;
        let (idle, download, transfer) = pollster::block_on(async {
            tokio::join!(gpu.synchronize_async(), gpu.download_async(&x), transfer.into_future())
        });
        let lost = ["device 0 is lost until the process restarts"];
        refused(idle, ErrorKind::DeviceLost, &lost);
        refused(download, ErrorKind::DeviceLost, &lost);
        assert_eq!(
            refused(transfer, ErrorKind::DeviceLost, &lost)
                .recover::<affinity_core::PinnedVec<u32>>()
                .unwrap()
                .into_vec()
                .len(),
            4
        );
        Ok(())
    })
}
