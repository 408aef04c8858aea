//! Library calls in graphs.

use affinity_core::ErrorKind::Capture;
use affinity_core::blas::{Gemm, Gemv};
use affinity_core::blas_lt::Epilogue;
use affinity_core::dnn::Conv2d;
use affinity_core::fft::{Plan, RealPlan, Shape};
use affinity_core::rand::Generator;
use affinity_core::sparse::Csr;
use affinity_core::{Result, handle, sim};

use super::{assert_close, workloads};
use crate::common::{first, on_new_thread, refused};
use crate::harness::{Outcome, cases};

cases![
    each_librarys_first_call_can_be_captured: ALONE,
    what_cannot_be_captured_leaves_the_capture_whole,
    a_plan_outlives_its_owner_in_a_graph,
    a_graph_keeps_its_handle_until_it_is_dropped: SIM,
    a_plan_is_not_made_beside_a_capture: SIM,
    a_handle_stays_with_its_capture_until_that_ends: ALONE,
];

fn each_librarys_first_call_can_be_captured() -> Outcome {
    first().run(|gpu| {
        let (mut x, bias) = (gpu.zeros::<f32>(4)?, gpu.upload(&[10.0, 20.0])?);
        let matrix = Csr::new(gpu, 4, &[0, 1, 2], &[3, 0], &[1.0, 2.0])?;
        let [mut square, mut biased, mut weights] = [(); 3].map(|()| gpu.zeros(4).unwrap());
        let [mut sums, mut picked, mut filtered] = [(); 3].map(|()| gpu.zeros(2).unwrap());
        let mut graph = gpu.capture(|gpu| {
            gpu.blas()?.gemm(Gemm::new(2, 2, 2), &x, &x, &mut square)?;
            gpu.blas()?.axpy(1.0, &x, &mut square)?;
            gpu.blas()?.gemv(Gemv::new(2, 2), &x, &bias, &mut sums)?;
            gpu.blas_lt()?.matmul(
                Gemm::new(2, 2, 2),
                &x,
                &x,
                &mut biased,
                Epilogue::new().bias(&bias),
            )?;
            gpu.sparse()?.spmv(1.0, &matrix, &x, 0.0, &mut picked)?;
            gpu.dnn()?.conv2d(Conv2d::new([1, 1, 2, 2], [1, 1, 1, 2]), &x, &bias, &mut filtered)?;
            gpu.dnn()?.softmax(2, &x, &mut weights)?;
            // Another thread's first call, and a release, must not break the capture either.
            on_new_thread(|| first().as_any().run(|gpu| workloads::solver(gpu, 1.0)))?;
            assert_eq!(handle::release_idle(gpu)?, 5);
            Ok(())
        })?;
        for v in [1.0, 3.0] {
            gpu.upload_into(&[v, v, 2.0, 2.0], &mut x)?;
            gpu.replay(&mut graph)?;
            let (top, bottom) = (v * v + 2.0 * v, 2.0 * v + 4.0);
            assert_eq!(gpu.download(&square)?, [top + v, top + v, bottom + 2.0, bottom + 2.0]);
            assert_eq!(gpu.download(&sums)?, [30.0 * v, 60.0]);
            assert_eq!(
                gpu.download(&biased)?,
                [top + 10.0, top + 20.0, bottom + 10.0, bottom + 20.0]
            );
            assert_eq!(gpu.download(&picked)?, [2.0, 2.0 * v]);
            assert_close(&gpu.download(&filtered)?, &[30.0 * f64::from(v), 60.0], 1e-3);
            assert_close(&gpu.download(&weights)?, &[0.5; 4], 1e-5);
        }
        Ok(())
    })
}

fn what_cannot_be_captured_leaves_the_capture_whole() -> Outcome {
    first().run(|gpu| {
        let (a, mut x) = (gpu.upload(&[2.0f32])?, gpu.upload(&[1.0])?);
        let mut generator = Generator::new(gpu, 0)?;
        let mut graph = gpu.capture(|gpu| {
            // An annotated callee sees a bound token, so only a run-time check can refuse these.
            gpu.run(|gpu| {
                refused(gpu.blas()?.dot(&a, &x), Capture, &["`dot`"]);
                refused(gpu.solver()?.lu_solve(1, &a, &mut x), Capture, &["a solve"]);
                refused(gpu.solver()?.with_raw(|_, _| Ok(())), Capture, &["cuSOLVER"]);
                refused(generator.uniform(gpu, &mut x), Capture, &["random numbers"]);
                refused(generator.with_raw(gpu, |_, _| Ok(())), Capture, &["random numbers"]);
                refused(Generator::new(gpu, 0), Capture, &["making a random generator"]);
                refused(Plan::<0>::new(gpu, Shape::line(2)), Capture, &["making an FFT plan"]);
                gpu.blas()?.axpy(1.0, &a, &mut x)
            })
        })?;
        gpu.replay(&mut graph)?;
        gpu.replay(&mut graph)?;
        assert_eq!(gpu.download(&x)?, [5.0]);
        Ok(())
    })
}

fn a_plan_outlives_its_owner_in_a_graph() -> Outcome {
    first().run(|gpu| {
        let mut plan = RealPlan::new(gpu, Shape::line(4))?;
        let (mut x, mut spectrum) = (gpu.upload(&[1.0f32, 2.0, 3.0, 4.0])?, gpu.scratch(3)?);
        let mut graph = gpu.capture(|gpu| {
            plan.forward(gpu, &x, &mut spectrum)?;
            plan.inverse(gpu, &spectrum, &mut x)?;
            drop(plan);
            Ok(())
        })?;
        gpu.replay(&mut graph)?;
        gpu.replay(&mut graph)?;
        assert_close(&gpu.download(&x)?, &[16.0, 32.0, 48.0, 64.0], 1e-3);
        Ok(())
    })
}

fn a_graph_keeps_its_handle_until_it_is_dropped() -> Outcome {
    let alive = || sim::live_resources().iter().filter(|line| line.contains("cublas")).count();
    first().run(|gpu| {
        let mut x = gpu.upload(&[1.0f32])?;
        let mut graph = gpu.capture(|gpu| gpu.blas()?.scal(2.0, &mut x))?;
        // This gets a handle of its own.
        gpu.new_stream()?.run(|gpu| gpu.blas()?.scal(2.0, &mut gpu.zeros::<f32>(1)?))?;
        assert_eq!((handle::release_idle(gpu)?, alive()), (1, 1));
        gpu.replay(&mut graph)?;
        drop(graph);
        assert_eq!((alive(), gpu.download(&x)?), (0, vec![2.0]));
        Ok(())
    })
}

fn a_plan_is_not_made_beside_a_capture() -> Outcome {
    let make = || first().run(|gpu| Plan::<0>::new(gpu, Shape::line(2)));
    let waiting = first().run(|gpu| {
        let mut waiting = None;
        gpu.capture(|_| {
            refused(make(), Capture, &["would break the graph capture"]);
            waiting = Some(std::thread::spawn(make));
            Ok(())
        })?;
        Result::<_>::Ok(waiting)
    })?;
    waiting.unwrap().join().unwrap()?;
    Ok(())
}

fn a_handle_stays_with_its_capture_until_that_ends() -> Outcome {
    let softmax_beside = || {
        first()
            .new_stream()?
            .run(|gpu| gpu.dnn()?.softmax(1, &gpu.zeros::<f32>(1)?, &mut gpu.zeros(1)?))
    };
    first().run(|gpu| {
        let (x, mut y) = (gpu.zeros::<f32>(1)?, gpu.zeros(1)?);
        gpu.capture(|gpu| gpu.dnn()?.softmax(1, &x, &mut y))?;
        softmax_beside()?;
        assert_eq!(handle::count(gpu)?, 1);
        gpu.capture(|gpu| gpu.dnn()?.softmax(1, &x, &mut y).and_then(|()| softmax_beside()))?;
        assert_eq!(handle::count(gpu)?, 2);
        Ok(())
    })
}
