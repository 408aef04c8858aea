//! Systems that cannot pin memory, and GPUs that read pageable memory by themselves.

use std::pin::pin;
use std::task::{Context, Waker};

use affinity_core::{Pitched, Result, sim};

use crate::common::{STAGED, add, first, stall};
use crate::harness::{Outcome, cases};

cases![
    copies_work_without_host_register: SIM,
    an_unpinned_download_does_not_block_on_earlier_work: SIM,
    a_small_download_waits_once: SIM,
    a_small_upload_does_not_wait_with_pageable_access: SIM,
    an_upload_waits_where_that_is_cheaper_than_a_copy: SIM,
    a_small_upload_returns_before_earlier_kernels_end: GPU | ALONE,
];

fn waits(calls: &[&str]) -> bool {
    calls.iter().any(|call| call.contains("Synchronize"))
}

fn copies_work_without_host_register() -> Outcome {
    sim::set_host_register(false);
    let data: Vec<u32> = (0..).take(STAGED / 3 + 1).collect();
    let writer = first().new_stream()?;
    let (outcome, calls) = sim::record_calls(|| {
        first().run(|gpu| {
            let mut x = gpu.upload(&data)?;
            assert!(gpu.download(&x)? == data);
            assert!(pollster::block_on(gpu.download_async(&x))? == data);
            writer.run(|gpu| add(gpu, 1, &mut x.slice_mut(..3)))?;
            assert_eq!(pollster::block_on(gpu.download_async(&x.slice(..4)))?, [1, 2, 3, 3]);
            Result::<()>::Ok(())
        })
    });
    outcome?;
    assert_eq!(calls.iter().filter(|call| **call == "cuMemHostRegister").count(), 1);

    first().run(|gpu| {
        let mut x = gpu.zeros(2)?;
        assert_eq!(gpu.upload_pinned(gpu.pin(vec![4, 5])?, &mut x)?.wait()?.into_vec(), [4, 5]);
        assert_eq!(*gpu.download_pinned(&x, gpu.pinned(2)?)?.wait()?, [4, 5]);
        Ok(gpu.synchronize()?)
    })
}

fn an_unpinned_download_does_not_block_on_earlier_work() -> Outcome {
    sim::set_host_register(false);
    first().run(|gpu| {
        let x = gpu.upload(&[7_u32])?;
        let mut download = pin!(gpu.download_async(&x));
        let (polled, calls) =
            sim::record_calls(|| download.as_mut().poll(&mut Context::from_waker(Waker::noop())));
        // The thread that polls events may have been quick, but never is the copy ahead of the wait.
        let place = |name| calls.iter().position(|call| *call == name).unwrap_or(usize::MAX);
        assert!(place("cuEventQuery") < place("cuMemcpyDtoHAsync"), "{calls:?}");
        let values = match polled {
            std::task::Poll::Ready(values) => values,
            std::task::Poll::Pending => pollster::block_on(download),
        };
        assert_eq!(values?, [7]);
        Ok(())
    })
}

fn a_small_download_waits_once() -> Outcome {
    first().run(|gpu| {
        let x = gpu.upload(&[1_u32, 2, 3, 4, 5, 6])?;
        let count_waits = || {
            let (mut rows, shape) = ([0; 5], Pitched::new(2, 2).source_pitch(3).target_pitch(3));
            let (outcome, calls) = sim::record_calls(|| gpu.download_pitched(&x, &mut rows, shape));
            assert_eq!((outcome.unwrap(), rows), ((), [1, 2, 0, 4, 5]));
            assert!(!calls.contains(&"cuMemHostRegister"));
            calls.iter().filter(|call| call.contains("Synchronize")).count()
        };
        assert_eq!(count_waits(), 1);
        affinity_core::set_staging_limit(0);
        assert_eq!(count_waits(), 1);
        Ok(())
    })
}

fn a_small_upload_does_not_wait_with_pageable_access() -> Outcome {
    sim::set_pageable_access(true);
    first().run(|gpu| {
        for len in [1, 1000, 1 << 20] {
            let mut source = vec![0_u32; len];
            let upload = |value| {
                source.fill(value);
                stall(gpu, 1000).and_then(|()| gpu.upload(&source))
            };
            let (buffers, calls) = sim::record_calls(|| [1, 2, 3].map(upload));
            source.fill(0);
            assert!(!waits(&calls), "{calls:?}");
            for (value, x) in (1..).zip(buffers) {
                assert!(gpu.download(&x?)? == vec![value; len]);
            }
        }
        Ok(())
    })
}

fn an_upload_waits_where_that_is_cheaper_than_a_copy() -> Outcome {
    sim::set_pageable_access(true);
    affinity_core::set_copy_threads(0);
    first().run(|gpu| {
        let mut source = vec![1_u8; STAGED];
        let (x, calls) = sim::record_calls(|| gpu.upload(&source));
        assert!(waits(&calls), "a large source is not copied");
        source.fill(2);
        let mut x = x?;
        assert!(gpu.download(&x)? == vec![1; STAGED]);

        let mut part = x.slice_mut(..1 << 20);
        let (uploaded, calls) =
            sim::record_calls(|| gpu.upload_into(&source[..1 << 20], &mut part));
        assert!(waits(&calls), "nor is one whose stream has nothing to wait for");
        Ok(uploaded?)
    })
}

fn a_small_upload_returns_before_earlier_kernels_end() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut x, mut end) = (gpu.upload(&[0_u32; 64])?, gpu.new_event()?);
        stall(gpu, 300_000)?;
        gpu.record(&mut end)?;
        gpu.upload_into(&vec![9; 64], &mut x)?;
        assert!(!end.is_done()?);
        assert_eq!(gpu.download(&x)?, [9; 64]);
        Ok(())
    })
}
