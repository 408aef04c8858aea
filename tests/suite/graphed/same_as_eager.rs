//! `graphed` gives what calling its closure gives.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use affinity_core::blas::Gemm;
use affinity_core::blas_lt::Epilogue;
use affinity_core::dnn::Conv2d;
use affinity_core::fft::{RealPlan, Shape};
use affinity_core::rand::Generator;
use affinity_core::sparse::Csr;
use affinity_core::{Device, DeviceVec, ErrorKind, GraphCache, Grid, Result, Stream, kernels, sim};

use super::{Gpu, counts, layer};
use crate::common::{add, first, mix, on_new_thread, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    numbers_views_lengths_and_branches_may_change,
    buffers_may_be_swapped_replaced_returned_or_made_on_first_use,
    a_temporary_may_be_kept_after_all,
    uploads_and_downloads_keep_their_places,
    other_streams_threads_and_devices_see_listed_work: TWO,
    the_work_before_an_error_or_a_panic_is_done,
    library_calls_join_the_graph: ALONE,
    a_generator_goes_on_from_call_to_call,
    a_variable_may_be_written_between_launches,
    raw_work_keeps_its_place,
    calls_may_nest_with_each_other_and_with_captures,
    a_cache_may_move_between_streams,
    an_adopted_stream_gets_graphs_too,
    a_buffer_can_be_handed_to_cudarc: GPU,
    any_driver_call_may_fail: SIM,
    listed_work_that_cannot_be_noted_is_waited_for: SIM,
];

/// Runs a step on one state by itself and on another through a cache, and compares what each call gives.
fn agrees<T, R: PartialEq + std::fmt::Debug>(
    gpu: &Gpu,
    state: impl Fn() -> Result<T>,
    step: impl Fn(&Gpu, &mut T, usize) -> Result<R>,
    look: impl Fn(&T) -> Result<Vec<u32>>,
) -> Result<GraphCache<0>> {
    let (mut cache, mut eager, mut graphed) = (GraphCache::new(), state()?, state()?);
    for call in 0..24 {
        let got = gpu.graphed(&mut cache, |gpu| step(gpu, &mut graphed, call))?;
        assert_eq!(
            (got, look(&graphed)?),
            (step(gpu, &mut eager, call)?, look(&eager)?),
            "call {call}"
        );
    }
    Ok(cache)
}

fn counting(gpu: &Gpu, len: u32) -> Result<DeviceVec<0, u32>> {
    gpu.upload(&(1..=len).collect::<Vec<_>>())
}

fn numbers_views_lengths_and_branches_may_change() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let step = |gpu: &Gpu, x: &mut DeviceVec<0, u32>, call: usize| {
            let y = layer(gpu, &x.slice(call..=40 * call), call as u32)?;
            if call.is_multiple_of(3) {
                add(gpu, 1, x)?;
            }
            mix(gpu, &y, &mut x.slice_mut(..y.len()))
        };
        let cache = agrees(gpu, || counting(gpu, 1000), step, |x| gpu.download(x))?;
        assert!(cache.stats().patched >= 16, "{cache:?}");
        Ok(())
    })
}

fn buffers_may_be_swapped_replaced_returned_or_made_on_first_use() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let state = || Ok((counting(gpu, 9)?, counting(gpu, 9)?, None, Vec::new()));
        let cache = agrees(
            gpu,
            state,
            |gpu, (x, y, total, results), call| {
                std::mem::swap(x, y);
                *x = layer(gpu, y, 5)?;
                if call == 5 {
                    *total = Some(gpu.zeros(9)?);
                }
                total.as_mut().map_or(Ok(()), |total| mix(gpu, x, total))?;
                layer(gpu, x, 1).map(|result| results.push(result))
            },
            |(x, _, total, results)| {
                let each =
                    results.iter().chain(total).chain([x]).map(|buffer| gpu.download(buffer));
                each.collect::<Result<Vec<_>>>().map(|all| all.concat())
            },
        )?;
        assert!(cache.stats().patched >= 14, "{cache:?}");
        Ok(())
    })
}

fn a_temporary_may_be_kept_after_all() -> Outcome {
    first().new_stream()?.run(|gpu| {
        for len in [5, 1 << 18] {
            let (mut cache, x, mut kept) = (GraphCache::new(), gpu.zeros::<u32>(len)?, Vec::new());
            for call in 0..14 {
                gpu.graphed(&mut cache, |gpu| {
                    let y = layer(gpu, &x, call)?;
                    kept.extend((call % 6 == 3).then_some(y));
                    layer(gpu, &x, 77).map(drop)
                })?;
            }
            drop(cache);
            let _reused = layer(gpu, &x, 99)?;
            assert!(
                gpu.download(&kept[0])? == vec![3; len] && gpu.download(&kept[1])? == vec![9; len]
            );
        }
        Ok(())
    })
}

fn uploads_and_downloads_keep_their_places() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let step = |gpu: &Gpu, x: &mut DeviceVec<0, u32>, call: usize| {
            let before = gpu.download(&layer(gpu, x, 1)?)?;
            let old = layer(gpu, x, 2)?;
            gpu.upload_into(&[call as u32, before[0]], x)?;
            mix(gpu, &layer(gpu, &gpu.upload(&before)?, 3)?, x)?;
            mix(gpu, &old, x)?;
            Ok((before, pollster::block_on(gpu.download_async(x))?))
        };
        let cache = agrees(gpu, || counting(gpu, 2), step, |x| gpu.download(x))?;
        assert!(
            cache.stats().replayed >= 16
                && cache.stats().split_by.is_some_and(|by| by.contains("download")),
            "{cache:?}"
        );
        Ok(())
    })
}

fn other_streams_threads_and_devices_see_listed_work() -> Outcome {
    let (own, other) = (first().new_stream()?, first().new_stream()?);
    own.run(|gpu| {
        let step = |gpu: &Gpu, x: &mut DeviceVec<0, u32>, call: usize| {
            stall(gpu, 200)?;
            let mut y = layer(gpu, x, call as u32)?;
            other.run(|gpu| mix(gpu, x, &mut y))?;
            mix(gpu, &layer(gpu, &y, 1)?, x)?;
            // The same stream, from another thread.
            on_new_thread(|| own.run(|gpu| mix(gpu, &y, x)))?;
            let z = layer(gpu, x, 2)?;
            let far = second().run(|gpu| gpu.fetch(&z))?;
            on_new_thread(move || drop((y, z)));
            mix(gpu, &layer(gpu, &gpu.fetch(&far)?, 3)?, x)?;
            let mut event = gpu.new_event()?;
            gpu.record(&mut event)?;
            other.run(|gpu| gpu.wait(&event))
        };
        agrees(gpu, || counting(gpu, 300), step, |x| other.run(|gpu| gpu.download(x))).map(drop)
    })?;
    Ok(())
}

fn the_work_before_an_error_or_a_panic_is_done() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x, short) = (GraphCache::new(), gpu.zeros::<u32>(2)?, gpu.zeros(1)?);
        for call in 1..=12 {
            let step = |gpu: &Gpu| {
                let _temporary = layer(gpu, &x, 0)?;
                add(gpu, 1, &mut x)?;
                match call % 4 {
                    2 => resume_unwind(Box::new(())),
                    3 => mix(gpu, &short, &mut x),
                    _ => Ok(()),
                }
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                gpu.graphed(&mut cache, step).map_err(|error| error.kind())
            }));
            let expected = [Some(Ok(())), Some(Ok(())), None, Some(Err(ErrorKind::LengthMismatch))];
            assert_eq!(
                (outcome.ok(), gpu.download(&x)?),
                (expected[call as usize % 4], vec![call; 2])
            );
        }
        Ok(())
    })
}

fn library_calls_join_the_graph() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (bias, matrix) =
            (gpu.upload(&[0.5_f32, -1.0])?, Csr::new(gpu, 4, &[0, 1, 2], &[3, 0], &[1.0, 2.0])?);
        let state = || {
            Ok((
                gpu.upload(&[0.1_f32, 0.2, 0.3, 0.4])?,
                RealPlan::<0, f32>::new(gpu, Shape::line(4))?,
            ))
        };
        let cache = agrees(
            gpu,
            state,
            |gpu, (x, plan), call| {
                let (mut square, mut biased, mut pair) =
                    (gpu.scratch(4)?, gpu.scratch(4)?, gpu.scratch(2)?);
                gpu.blas()?.gemm(Gemm::new(2, 2, 2), x, x, &mut square)?;
                // Its factor is a part of what a call is known by.
                gpu.blas()?.axpy(1.0 + (call % 2) as f32, x, &mut square)?;
                gpu.blas_lt()?.matmul(
                    Gemm::new(2, 2, 2),
                    &square,
                    x,
                    &mut biased,
                    Epilogue::new().bias(&bias),
                )?;
                gpu.sparse()?.spmv(1.0, &matrix, &biased, 0.0, &mut pair)?;
                gpu.dnn()?.conv2d(
                    Conv2d::new([1, 1, 2, 2], [1, 1, 1, 2]),
                    &square,
                    &pair,
                    &mut biased.slice_mut(..2),
                )?;
                let mut spectrum = gpu.scratch(3)?;
                plan.forward(gpu, &biased, &mut spectrum)?;
                plan.inverse(gpu, &spectrum, &mut square)?;
                gpu.blas()?.scal(0.01, &mut square)?;
                gpu.dnn()?.softmax(2, &square, x)
            },
            |(x, _)| gpu.download(&x.cast::<u32>()?),
        )?;
        assert!(cache.stats().replayed >= 14 && cache.stats().split_by.is_none(), "{cache:?}");
        assert!(
            ["cublasSgemm", "cublasLtMatmul", "cufftExecR2C"]
                .iter()
                .all(|name| cache.to_dot().contains(name))
        );
        Ok(())
    })
}

fn a_generator_goes_on_from_call_to_call() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let state = || Ok((Generator::new(gpu, 7)?, gpu.zeros::<u32>(4)?));
        let step = |gpu: &Gpu, (generator, x): &mut (Generator<0>, DeviceVec<0, u32>), _| {
            let mut noise = gpu.zeros::<f32>(4)?;
            *x = layer(gpu, x, 1)?;
            generator.uniform(gpu, &mut noise)?;
            mix(gpu, &layer(gpu, &noise.cast()?, 1)?, x)
        };
        agrees(gpu, state, step, |(_, x)| gpu.download(x))?;
        Ok(())
    })
}

fn a_variable_may_be_written_between_launches() -> Outcome {
    #[kernels(source = r#"
        __constant__ unsigned STEP;
        extern "C" __global__ void advance(unsigned* x, unsigned n) { if (threadIdx.x < n) x[threadIdx.x] = 3 * x[threadIdx.x] + STEP; }"#)]
    unsafe extern "C" {
        static STEP: u32;

        #[grid(Grid::new(1, 32))]
        #[requires(n <= 32)]
        safe fn advance(x: &mut [u32], #[len(x)] n: u32) {
            x.iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(*STEP));
        }
    }
    first().new_stream()?.run(|gpu| {
        let step = |gpu: &Gpu, x: &mut DeviceVec<0, u32>, call: usize| {
            (0..2).try_for_each(|half| {
                STEP.write(gpu, &(2 * call as u32 + half))?;
                advance(gpu, x).and_then(|()| advance(gpu, x))
            })
        };
        let cache = agrees(gpu, || counting(gpu, 3), step, |x| gpu.download(x))?;
        assert_eq!(counts(&cache), [1, 1, 0, 22]);
        Ok(())
    })
}

fn raw_work_keeps_its_place() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut inner, mut x) =
            (GraphCache::new(), GraphCache::new(), gpu.zeros::<u32>(1)?);
        let launches =
            |calls: Vec<&str>| calls.iter().filter(|call| call.contains("Launch")).count();
        for _ in 0..3 {
            gpu.graphed(&mut cache, |gpu| {
                add(gpu, 1, &mut x)?;
                let (outcome, calls) = sim::record_calls(|| {
                    gpu.with_raw(|_| {
                        add(gpu, 1, &mut x)
                            .and_then(|()| gpu.graphed(&mut inner, |gpu| add(gpu, 1, &mut x)))
                    })
                });
                assert_eq!(launches(calls), if sim::is_active() { 3 } else { 0 });
                outcome
            })?;
        }
        assert_eq!(gpu.download(&x)?, [9]);
        assert_eq!(inner.stats().reason.unwrap(), "it is inside `with_raw`");
        Ok(())
    })
}

fn calls_may_nest_with_each_other_and_with_captures() -> Outcome {
    let other = first().new_stream()?;
    first().new_stream()?.run(|gpu| {
        let state = || Ok((counting(gpu, 5)?, [GraphCache::new(), GraphCache::new()]));
        let step = |gpu: &Gpu,
                    (x, [same, apart]): &mut (DeviceVec<0, u32>, [GraphCache<0>; 2]),
                    call: usize| {
            let y = gpu.graphed(same, |gpu| layer(gpu, &layer(gpu, x, 1)?, call as u32))?;
            let z = other.run(|inner| {
                inner.graphed(apart, |inner| {
                    mix(gpu, &layer(inner, &y, 2)?, x).and_then(|()| layer(inner, x, 3))
                })
            })?;
            let w = layer(gpu, &z, 4)?;
            let mut graph = gpu.capture(|gpu| mix(gpu, &w, x))?;
            add(gpu, 5, x)?;
            gpu.replay(&mut graph)?;
            add(gpu, 6, x)
        };
        agrees(gpu, state, step, |(x, _)| gpu.download(x))?;
        Ok(())
    })
}

fn a_cache_may_move_between_streams() -> Outcome {
    let (mut cache, x) = (GraphCache::new(), first().run(|gpu| gpu.zeros::<u32>(1 << 16))?);
    let mut run = |call: u32| {
        first().new_stream()?.run(|gpu| {
            let mut y = gpu.zeros(x.len())?;
            gpu.graphed(&mut cache, |gpu| {
                let temporary = layer(gpu, &x, call)?;
                add(gpu, 0, &mut y)
                    .and_then(|()| stall(gpu, 300))
                    .and_then(|()| mix(gpu, &temporary, &mut y))
            })?;
            Ok(y)
        })
    };
    let results = (0..10).map(&mut run).collect::<Result<Vec<_>>>()?;
    assert!(cache.stats().patched >= 7, "{cache:?}");
    drop(cache);
    for (call, y) in (0..10).zip(&results).rev() {
        assert!(first().run(|gpu| gpu.download(y))?.iter().all(|&value| value == call));
    }
    Ok(())
}

fn an_adopted_stream_gets_graphs_too() -> Outcome {
    let (owner, other) = (first().new_stream()?, first().new_stream()?);
    let (context, stream) =
        owner.run(|gpu| gpu.with_raw(|raw| Ok((raw.context(), raw.stream()))))?;
    // SAFETY: `owner` keeps the stream alive.
    unsafe { Stream::<0>::from_raw(context, stream) }?.run(|gpu| {
        let step = |gpu: &Gpu, x: &mut DeviceVec<0, u32>, call: usize| {
            let mut y = layer(gpu, x, call as u32)?;
            if call % 8 == 7 {
                other.run(|gpu| mix(gpu, x, &mut y))?;
            }
            mix(gpu, &layer(gpu, &y, 1)?, x)
        };
        let cache = agrees(gpu, || counting(gpu, 70), step, |x| other.run(|gpu| gpu.download(x)))?;
        assert!(cache.stats().patched >= 12, "{cache:?}");
        Ok(())
    })
}

fn a_buffer_can_be_handed_to_cudarc() -> Outcome {
    let context = affinity_core::cudarc::driver::CudaContext::new(0)?;
    let stream = context.new_stream()?;
    Device::<0>::from_cudarc(&stream)?.run(|gpu| {
        let (mut cache, x) = (GraphCache::new(), gpu.upload(&[1, 2])?);
        for call in 0..6 {
            let slice = gpu.graphed(&mut cache, |gpu| {
                let y = layer(gpu, &x, call)?;
                (call != 3 && call != 2).then(|| y.into_cudarc(&stream)).transpose()
            })?;
            assert!(
                slice
                    .is_none_or(|slice| stream.clone_dtoh(&slice).unwrap() == [4 + call, 8 + call])
            );
        }
        Ok(())
    })
}

/// A call either fails or is right, and leaves a cache that works.
fn any_driver_call_may_fail() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.zeros(2)?);
        for (earlier, index) in
            (0..4).flat_map(|earlier| (0..40).map(move |index| (earlier, index)))
        {
            let mut cache = GraphCache::new();
            let mut call = |amount| {
                gpu.graphed(&mut cache, |gpu| gpu.copy(&layer(gpu, &x, amount)?, &mut y))
                    .and_then(|()| gpu.download(&y))
            };
            (0..earlier).try_for_each(|amount| call(amount).map(drop))?;
            let (outcome, _) = sim::fail_call(index, || call(10));
            assert!(outcome.as_ref().map_or(true, |values| values == &[14, 18]), "{outcome:?}");
            drop(gpu.synchronize());
            assert_eq!(call(20)?, [24, 28]);
        }
        let mut cache = GraphCache::new();
        first().as_any().run(|gpu| gpu.graphed(&mut cache, |_| Ok(())))?;
        let elsewhere = second().as_any().run(|gpu| gpu.graphed(&mut cache, |_| Ok(())));
        refused(elsewhere, ErrorKind::WrongDevice, &["graph cache"]);
        Ok(())
    })
}

fn listed_work_that_cannot_be_noted_is_waited_for() -> Outcome {
    let other = first().new_stream()?;
    first().run(|gpu| {
        for index in 0..6 {
            let mut x = other.run(|gpu| gpu.zeros::<u32>(1))?;
            gpu.fill(&mut x, 1)?;
            drop(gpu.graphed(&mut GraphCache::new(), |gpu| {
                sim::fail_call(index, || gpu.fill(&mut x, 2)).0
            }));
            assert_eq!(other.run(|gpu| gpu.fill(&mut x, 3).and_then(|()| gpu.download(&x)))?, [3]);
            drop(gpu.synchronize());
        }
        Ok(())
    })
}
