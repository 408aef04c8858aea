//! `__constant__` and `__device__` variables. Each case declares its own block, and so has its own copies.

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use affinity_core::nccl::{Communicator, Reduction, UniqueId};
use affinity_core::{Device, ErrorKind, Grid, Result, kernels, on_device};

use crate::common::{first, on_new_thread, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    each_device_has_its_own_copy: TWO,
    writes_are_ordered_with_launches_on_other_streams,
    a_replay_sees_the_latest_write,
    launches_that_write_a_variable_never_overlap,
    a_stream_whose_write_was_overwritten_is_refused,
    a_replay_whose_write_was_overwritten_is_refused,
    threads_that_share_a_stream_are_told_apart,
    a_task_keeps_its_write_on_any_thread,
    a_counter_that_another_stream_has_reset_is_refused,
    a_write_and_its_launches_can_be_one_step,
    a_step_ends_with_its_closure,
    a_steps_value_does_not_pass_for_the_default,
    a_graph_does_not_get_another_steps_value,
    a_replay_never_passes_a_write_that_mends_its_claim,
    a_refused_replay_leaves_its_rank_usable: SIM,
    a_const_variable_is_only_read,
    a_const_variable_has_its_first_value: NVRTC,
    a_missing_or_misdeclared_variable_is_refused,
];

macro_rules! block {
    () => {
        #[kernels(file = "tests/kernels/variables.cu")]
        #[allow(dead_code, reason = "not every case launches by hand")]
        unsafe extern "C" {
            static table: [u32; 4];

            #[grid(Grid::new(1, y.len()))]
            #[raw(look_up_function)]
            safe fn look_up(y: &mut [u32]) {
                y.iter_mut().for_each(|y| *y = table[*y as usize % 4]);
            }
        }

        #[allow(dead_code, reason = "not every case needs it")]
        fn seen(device: &Device<0>) -> Result<u32> {
            device.run(|gpu| {
                let mut y = gpu.zeros(1)?;
                look_up(gpu, &mut y)?;
                Ok(gpu.download(&y)?[0])
            })
        }
    };
}

fn each_device_has_its_own_copy() -> Outcome {
    block!();
    first().run(|gpu| table.write(gpu, &[1, 2, 3, 4]))?;
    assert_eq!(second().run(|gpu| table.read(gpu))?, [0; 4]);
    second().run(|gpu| table.write(gpu, &[5, 6, 7, 8]))?;
    first().run(|gpu| {
        let mut y = gpu.upload(&[3, 0])?;
        look_up(gpu, &mut y)?;
        assert_eq!(gpu.download(&y)?, [4, 1]);
        Ok(())
    })
}

fn writes_are_ordered_with_launches_on_other_streams() -> Outcome {
    block!();
    let [writer, reader] = [(); 2].map(|()| first().new_stream().unwrap());
    let mut results = Vec::new();
    for value in 1..4 {
        writer.run(|gpu| stall(gpu, 1000).and_then(|()| table.write(gpu, &[value; 4])))?;
        results.push(reader.run(|gpu| {
            let mut y = gpu.zeros(1)?;
            stall(gpu, 3000 * (value % 2))?;
            look_up(gpu, &mut y).map(|()| y)
        })?);
    }
    let results: Result<Vec<_>> =
        first().run(|gpu| results.iter().map(|y| gpu.download(y)).collect());
    assert_eq!(results?, [[1], [2], [3]]);
    Ok(())
}

fn a_replay_sees_the_latest_write() -> Outcome {
    block!();
    let writer = first().new_stream()?;
    first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let mut graph = gpu.capture(|gpu| look_up(gpu, &mut y))?;
        for value in [8, 9] {
            writer.run(|gpu| stall(gpu, 1000).and_then(|()| table.write(gpu, &[value; 4])))?;
            gpu.replay(&mut graph)?;
            assert_eq!(gpu.download(&y)?, [value]);
        }
        Ok(())
    })
}

fn launches_that_write_a_variable_never_overlap() -> Outcome {
    #[kernels(file = "tests/kernels/variables.cu")]
    unsafe extern "C" {
        static total: u64;

        #[grid(Grid::new(1, 1))]
        safe fn count() {
            *total += 1;
        }
    }
    let work = || first().new_stream()?.run(|gpu| (0..50).try_for_each(|_| count(gpu)));
    std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(first().run(|gpu| total.read(gpu))?, 200);
    Ok(())
}

#[track_caller]
fn overwritten<T: std::fmt::Debug>(result: Result<T>) {
    refused(result, ErrorKind::InvalidInput, &["no longer holds", ".write_then(", ".publish("]);
}

fn a_stream_whose_write_was_overwritten_is_refused() -> Outcome {
    block!();
    let [one, other, third] = [(); 3].map(|()| first().new_stream().unwrap());
    one.run(|gpu| table.write(gpu, &[1; 4]))?;
    other.run(|gpu| table.write(gpu, &[1; 4]))?;
    assert_eq!([seen(&one)?, seen(&other)?, seen(&third)?], [1; 3]);

    other.run(|gpu| table.write(gpu, &[2; 4]))?;
    overwritten(seen(&one));
    overwritten(on_new_thread(|| seen(&one)));
    // SAFETY: nothing else uses the variable, and nothing is launched.
    overwritten(one.run(|gpu| gpu.with_raw(|raw| unsafe { look_up_function(raw) })));
    assert_eq!([seen(&other)?, seen(&third)?], [2; 2]);

    third.run(|gpu| table.publish(gpu, &[3; 4]))?;
    assert_eq!([seen(&one)?, seen(&other)?, seen(&third)?], [3; 3]);
    one.run(|gpu| table.write(gpu, &[4; 4]))?;
    assert_eq!(seen(&one)?, 4);
    overwritten(seen(&other));
    Ok(())
}

fn a_replay_whose_write_was_overwritten_is_refused() -> Outcome {
    block!();
    first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let mut graph = gpu.capture(|gpu| gpu.zero(&mut y).and_then(|()| look_up(gpu, &mut y)))?;
        table.write(gpu, &[1; 4])?;
        (0..4).try_for_each(|_| gpu.replay(&mut graph))?;
        first().run(|gpu| table.write(gpu, &[2; 4]))?;
        overwritten(gpu.replay(&mut graph));
        assert_eq!(gpu.download(&y)?, [1]);
        table.write_then(gpu, &[3; 4], || gpu.replay(&mut graph))?;
        assert_eq!(gpu.download(&y)?, [3]);
        Ok(())
    })
}

fn threads_that_share_a_stream_are_told_apart() -> Outcome {
    block!();
    first().run(|gpu| table.write(gpu, &[1; 4]))?;
    on_new_thread(|| first().run(|gpu| table.write(gpu, &[2; 4])))?;
    overwritten(seen(first()));
    assert_eq!(on_new_thread(|| seen(first()))?, 2);
    Ok(())
}

fn a_task_keeps_its_write_on_any_thread() -> Outcome {
    block!();
    #[on_device]
    async fn request(gpu: &Device<0>, value: u32) -> Result<u32> {
        table.write(gpu, &[value; 4])?;
        let mut steps = [Poll::Pending, Poll::Ready(())].into_iter();
        std::future::poll_fn(|_| steps.next().unwrap()).await;
        seen(gpu)
    }
    fn poll<F: Future + Unpin>(task: &mut F) -> Option<F::Output> {
        match std::pin::Pin::new(task).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }
    let [mut early, mut late] = [1, 2].map(|value| Box::pin(request(first(), value)));
    assert!(poll(&mut early).is_none() && on_new_thread(|| poll(&mut late)).is_none());
    assert_eq!(poll(&mut late).unwrap()?, 2);
    overwritten(on_new_thread(|| poll(&mut early)).unwrap());
    Ok(())
}

fn a_counter_that_another_stream_has_reset_is_refused() -> Outcome {
    #[kernels(file = "tests/kernels/variables.cu")]
    unsafe extern "C" {
        static table: [u32; 4];
        static total: u64;

        #[grid(Grid::new(1, 1))]
        safe fn count() {
            *total += 1;
        }
    }
    first().new_stream()?.run(|gpu| {
        table.write(gpu, &[1; 4])?;
        total.write(gpu, &0).and_then(|()| count(gpu))?;
        first().run(|gpu| total.write(gpu, &0))?;
        overwritten(count(gpu));
        overwritten(total.read(gpu));
        assert_eq!(table.read(gpu)?, [1; 4]);
        Ok(())
    })
}

fn a_write_and_its_launches_can_be_one_step() -> Outcome {
    #[kernels(
        source = "__constant__ unsigned a, b; __global__ void both(unsigned* y) { *y = a + b; }"
    )]
    unsafe extern "C" {
        static a: u32;
        static b: u32;

        #[requires(y.len() == 1)]
        #[grid(Grid::new(1, 1))]
        safe fn both(y: &mut [u32]) {
            y[0] = *a + *b;
        }
    }
    let serve = |device: &Device<0>, value: u32| {
        device.run(|gpu| {
            let mut y = gpu.zeros(1)?;
            for _ in 0..100 {
                a.write_then(gpu, &value, || {
                    std::thread::yield_now();
                    b.write_then(gpu, &(10 * value), || both(gpu, &mut y))
                })?;
                assert_eq!(gpu.download(&y)?, [11 * value]);
            }
            Result::<()>::Ok(())
        })
    };
    let own = first().new_stream()?;
    std::thread::scope(|scope| {
        let requests = [(first(), 1), (first(), 2), (&*own, 3)];
        let threads = requests.map(|(device, value)| scope.spawn(move || serve(device, value)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    Ok(())
}

fn a_step_ends_with_its_closure() -> Outcome {
    block!();
    first().new_stream()?.run(|gpu| {
        let panics = || {
            table.write_then(gpu, &[1; 4], || -> Result<()> {
                std::panic::resume_unwind(Box::new(()))
            })
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
        on_new_thread(|| first().run(|gpu| table.write(gpu, &[2; 4])))?;
        assert_eq!(seen(gpu)?, 2);
        let nested = || table.write_then(gpu, &[4; 4], || seen(gpu)).and_then(|_| seen(gpu));
        overwritten(table.write_then(gpu, &[3; 4], nested));
        Ok(())
    })
}

fn a_steps_value_does_not_pass_for_the_default() -> Outcome {
    block!();
    let [request, other] = [(); 2].map(|()| first().new_stream().unwrap());
    let step = |value| request.run(|gpu| table.write_then(gpu, &[value; 4], || seen(gpu)));
    assert_eq!([step(7)?, seen(&other)?], [7; 2], "with no default, no launch counts on one");
    first().run(|gpu| table.write(gpu, &[1; 4]))?;
    assert_eq!([step(1)?, seen(&other)?, step(7)?], [1, 1, 7]);
    overwritten(seen(&other));
    first().run(|gpu| table.publish(gpu, &[1; 4]))?;
    assert_eq!(seen(&other)?, 1);
    Ok(())
}

fn a_graph_does_not_get_another_steps_value() -> Outcome {
    block!();
    first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let mut capture =
            |value| table.write_then(gpu, &[value; 4], || gpu.capture(|gpu| look_up(gpu, &mut y)));
        let [mut early, mut late] = [capture(2)?, capture(3)?];
        overwritten(gpu.replay(&mut early));
        gpu.replay(&mut late)?;
        assert_eq!(gpu.download(&y)?, [3]);
        let escaped = gpu.capture(|inner| table.write(gpu, &[4; 4]).and(look_up(inner, &mut y)));
        refused(escaped, ErrorKind::Capture, &["writing a variable escaped"]);
        Ok(())
    })
}

fn a_replay_never_passes_a_write_that_mends_its_claim() -> Outcome {
    block!();
    first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let mut graph = gpu.capture(|gpu| look_up(gpu, &mut y))?;
        table.write(gpu, &[1; 4])?;
        let write = |value| {
            first()
                .new_stream()?
                .run(|gpu| (0..300).try_for_each(|_| table.write(gpu, &[value; 4])))
        };
        std::thread::scope(|scope| {
            let writers = [1, 2].map(|value| scope.spawn(move || write(value)));
            while !writers.iter().all(std::thread::ScopedJoinHandle::is_finished) {
                match gpu.replay(&mut graph) {
                    Ok(()) => assert_eq!(gpu.download(&y)?, [1]),
                    refusal => overwritten(refusal),
                }
            }
            Ok(writers.into_iter().try_for_each(|writer| writer.join().unwrap())?)
        })
    })
}

fn a_refused_replay_leaves_its_rank_usable() -> Outcome {
    block!();
    let world = Communicator::join(first(), &UniqueId::new()?, 0, 1, Duration::from_secs(60))?;
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        table.write(gpu, &[1; 4])?;
        let mut graph = gpu.capture(|gpu| {
            gpu.nccl(&world)?.all_reduce_in_place(&mut y, Reduction::Sum)?;
            look_up(gpu, &mut y)
        })?;
        gpu.new_stream()?.run(|gpu| table.write(gpu, &[2; 4]))?;
        overwritten(gpu.replay(&mut graph));
        table.write_then(gpu, &[3; 4], || gpu.replay(&mut graph))?;
        assert_eq!(gpu.download(&y)?, [3]);
        Ok(())
    })
}

#[kernels(file = "tests/kernels/variables.cu")]
unsafe extern "C" {
    static base: u32;
}

fn a_const_variable_is_only_read() -> Outcome {
    refused(
        first().run(|gpu| base.write(gpu, &1)),
        ErrorKind::InvalidInput,
        &["`base` is `const`"],
    );
    Ok(())
}

fn a_const_variable_has_its_first_value() -> Outcome {
    assert_eq!(first().run(|gpu| base.read(gpu))?, 7);
    Ok(())
}

#[kernels(ptx = include_str!("../kernels/names.ptx"))]
unsafe extern "C" {
    static amount: u32;

    #[link_name = "ops::amount"]
    static too_wide: u64;
}

fn a_missing_or_misdeclared_variable_is_refused() -> Outcome {
    first().run(|gpu| {
        refused(
            amount.write(gpu, &1),
            ErrorKind::Kernel,
            &["is not in its module", "`ops::amount`"],
        );
        refused(too_wide.read(gpu), ErrorKind::Kernel, &["has 4 bytes, but is declared with 8"]);
        Ok(())
    })
}
