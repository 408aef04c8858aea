//! The pool through its public trait, and values that belong to one device.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use affinity_core::ErrorKind::{Library, WrongDevice};
use affinity_core::blas::{Gemm, Gemv};
use affinity_core::blas_lt::Epilogue;
use affinity_core::cudarc::driver::sys::CUstream;
use affinity_core::dnn::Conv2d;
use affinity_core::fft::{Plan, RealPlan, Shape};
use affinity_core::handle::{self, Handle, Pool};
use affinity_core::rand::Generator;
use affinity_core::sparse::Csr;
use affinity_core::{
    ANY, Bound, Device, DeviceVec, PerDevice, Result, Stream, current_device, sim,
};

use super::workloads::{OWNED, POOLED};
use crate::common::{add, first, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    it_grows_to_the_peak_and_is_released_under_its_device: SIM,
    a_stream_gets_the_handle_that_it_used_last: SIM,
    a_failed_creation_is_tried_again: SIM,
    a_handles_work_is_ordered_between_streams: SIM,
    a_handle_is_not_left_on_a_destroyed_stream: SIM,
    a_handle_is_reset_on_its_next_users_stream: SIM,
    libraries_work_inside_another_devices_scope: TWO,
    values_of_another_device_are_refused: TWO,
    a_per_device_cell_holds_plans_generators_and_matrices: TWO,
];

static MADE: AtomicUsize = AtomicUsize::new(0);
static REFUSALS: AtomicUsize = AtomicUsize::new(0);
static DROPPED_ON: Mutex<Vec<Option<usize>>> = Mutex::new(Vec::new());
static PROBES: Pool<Probe> = Pool::new();

struct Probe {
    id: usize,
    stream: usize,
    level: Cell<u32>,
    workspace: DeviceVec<ANY, u32>,
}

impl Handle for Probe {
    fn create(gpu: &Device<ANY, Bound>) -> Result<Self> {
        assert_eq!(current_device(), Some(gpu.slot()));
        if REFUSALS.swap(0, SeqCst) > 0 {
            return Err(handle::error("no licence"));
        }
        Ok(Self {
            id: MADE.fetch_add(1, SeqCst),
            stream: 0,
            level: Cell::new(0),
            workspace: gpu.zeros(1)?,
        })
    }

    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
        self.stream = stream.addr();
        Ok(())
    }

    fn reset(&mut self) -> Result<()> {
        self.level.set(0);
        Ok(())
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        DROPPED_ON.lock().unwrap().push(current_device());
    }
}

/// Holds `depth` handles at once, runs `innermost`, and gives the outermost one's id.
fn nest<const N: usize>(device: &Device<N>, depth: u32, innermost: &dyn Fn()) -> Result<usize> {
    device.run(|gpu| {
        PROBES.with(gpu, |probe, raw| {
            assert_eq!((probe.level.get(), probe.stream), (0, raw.stream().addr()));
            assert_eq!(probe.workspace.device().slot(), gpu.slot());
            probe.level.set(depth);
            if depth > 1 {
                nest(gpu, depth - 1, innermost)?;
            } else {
                innermost();
            }
            assert_eq!(probe.level.get(), depth);
            Ok(probe.id)
        })
    })
}

fn it_grows_to_the_peak_and_is_released_under_its_device() -> Outcome {
    for depth in [3, 40, 40, 1] {
        nest(second(), depth, &|| ())?;
    }
    nest(first(), 1, &|| ())?;
    assert_eq!((MADE.load(SeqCst), handle::count(second())?), (41, 40));
    nest(second(), 2, &|| {
        assert_eq!(first().run(|_| handle::release_idle(second())).unwrap(), 38);
    })?;
    assert_eq!(handle::release_idle(second())?, 2);
    assert_eq!(*DROPPED_ON.lock().unwrap(), [Some(1); 40]);
    assert_eq!((handle::count(first())?, handle::count(second())?), (1, 0));
    assert_eq!(nest(second(), 1, &|| ())?, 41);
    assert_eq!(current_device(), None);
    Ok(())
}

fn a_stream_gets_the_handle_that_it_used_last() -> Outcome {
    nest(first(), 3, &|| ())?;
    let streams = [first().new_stream()?, first().new_stream()?, first().new_stream()?];
    let ids = [0, 1, 2].map(|index| nest(&streams[index], 1, &|| ()).unwrap());
    assert_eq!(ids, [0, 1, 2]);
    for index in [2, 0, 0, 1, 2] {
        assert_eq!(nest(&streams[index], 1, &|| ())?, ids[index]);
    }
    Ok(())
}

fn a_failed_creation_is_tried_again() -> Outcome {
    REFUSALS.store(1, SeqCst);
    refused(nest(first(), 1, &|| ()), Library, &["no licence"]);
    assert_eq!(handle::count(first())?, 0);
    assert_eq!(nest(first(), 1, &|| ())?, 0);
    Ok(())
}

fn a_handles_work_is_ordered_between_streams() -> Outcome {
    let (early, late) = (first().new_stream()?, first().new_stream()?);
    let mut x = early.run(|gpu| gpu.zeros(1))?;
    early.run(|gpu| PROBES.with(gpu, |_, _| stall(gpu, 0).and_then(|()| add(gpu, 1, &mut x))))?;
    let (lent, calls) = sim::record_calls(|| late.run(|gpu| PROBES.with(gpu, |_, _| Ok(()))));
    assert!(lent.is_ok() && calls.contains(&"cuStreamWaitEvent"), "{calls:?}");

    // The simulator reports a race if two streams use one workspace with no wait between them.
    let mut results = Vec::new();
    for stream in [&early, &late, &early] {
        results.push(stream.run(|gpu| {
            let mut x = gpu.zeros::<f32>(1)?;
            gpu.blas()?.scal(2.0, &mut x).map(|()| x)
        })?);
    }
    assert_eq!(handle::release_idle(first())?, 2);
    Ok(())
}

/// It notes the stream that it is on whenever it might use that.
struct Witness(usize);

static WITNESSED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

impl Handle for Witness {
    fn create(_: &Device<ANY, Bound>) -> Result<Self> {
        Ok(Self(0))
    }

    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
        self.0 = stream.addr();
        Ok(())
    }

    fn reset(&mut self) -> Result<()> {
        WITNESSED.lock().unwrap().push(self.0);
        Ok(())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        WITNESSED.lock().unwrap().push(self.0);
    }
}

/// The stream that the handle had when it was lent.
fn lend(device: &Device<0>) -> Result<usize> {
    static WITNESSES: Pool<Witness> = Pool::new();
    device.run(|gpu| WITNESSES.with(gpu, |own, _| Ok(own.0)))
}

fn a_handle_is_reset_on_its_next_users_stream() -> Outcome {
    let (early, late) = (first().new_stream()?, first().new_stream()?);
    let streams = [lend(&early)?, lend(&late)?];
    assert_eq!(*WITNESSED.lock().unwrap(), streams[1..]);
    Ok(())
}

fn a_handle_is_not_left_on_a_destroyed_stream() -> Outcome {
    let owners = [first().new_stream()?, first().new_stream()?];
    for (round, owner) in owners.into_iter().enumerate() {
        let stream = owner.run(|gpu| gpu.with_raw(|raw| Ok(raw.stream())))?;
        // SAFETY: the token is dropped before the stream's owner.
        let gone = lend(&*unsafe { Stream::from_raw(std::ptr::null_mut(), stream) }?)?;
        drop(owner);
        WITNESSED.lock().unwrap().clear();
        if round == 0 { lend(first()) } else { handle::release_idle(first()) }?;
        let witnessed = WITNESSED.lock().unwrap().clone();
        assert!(witnessed.len() == 1 && witnessed[0] != gone, "{round}: {witnessed:?}");
    }
    Ok(())
}

fn libraries_work_inside_another_devices_scope() -> Outcome {
    second().as_any().run(|outer| {
        first().run(|_| {
            for workload in POOLED.into_iter().chain(OWNED) {
                workload(outer, 2.0)?;
                assert_eq!(current_device(), Some(0));
            }
            assert_eq!(outer.blas()?.with_raw(|_, _| Ok(current_device()))?, Some(1));
            assert_eq!(current_device(), Some(0));
            Ok(())
        })
    })
}

fn values_of_another_device_are_refused() -> Outcome {
    let (far, mut far_out, matrix, mut plan, mut generator) = second().as_any().run(|gpu| {
        let matrix = Csr::new(gpu, 1, &[0, 1], &[0], &[1.0])?;
        let (plan, generator) = (RealPlan::new(gpu, Shape::line(2))?, Generator::new(gpu, 0)?);
        Result::<_>::Ok((gpu.zeros::<f32>(1)?, gpu.zeros(1)?, matrix, plan, generator))
    })?;
    first().as_any().run(|gpu| {
        let (x, mut y, mut z) = (gpu.upload(&[1.0])?, gpu.upload(&[7.0])?, gpu.zeros(2)?);
        let (blas, one, tap) = (gpu.blas()?, Gemm::new(1, 1, 1), Conv2d::new([1; 4], [1; 4]));
        let own = Csr::new(gpu, 1, &[0, 1], &[0], &[1.0])?;
        let attempts = [
            ("buffer", blas.axpy(1.0, &far, &mut y)),
            ("buffer", blas.scal(1.0, &mut far_out)),
            ("buffer", blas.dot(&x, &far).map(drop)),
            ("buffer", blas.gemv(Gemv::new(1, 1), &x, &far, &mut y)),
            ("buffer", blas.gemm(Gemm::new(1, 1, 0), &x, &x, &mut far_out)),
            ("buffer", gpu.blas_lt()?.matmul(one, &x, &x, &mut y, Epilogue::new().bias(&far))),
            ("buffer", gpu.solver()?.lu_solve(1, &x, &mut far_out)),
            ("buffer", gpu.sparse()?.spmv(1.0, &own, &far, 0.0, &mut y)),
            ("buffer", gpu.dnn()?.conv2d(tap, &x, &far, &mut y)),
            ("buffer", gpu.dnn()?.softmax(1, &far, &mut y)),
            ("buffer", Generator::new(gpu, 0)?.uniform(gpu, &mut far_out)),
            ("buffer", RealPlan::new(gpu, Shape::line(2))?.forward(gpu, &far, &mut z)),
            ("matrix", gpu.sparse()?.spmv(1.0, &matrix, &x, 0.0, &mut y)),
            ("plan", plan.forward(gpu, &x, &mut z)),
            ("plan", plan.with_raw(gpu, |_, _| Ok(()))),
            ("generator", generator.uniform(gpu, &mut y)),
            ("generator", generator.with_raw(gpu, |_, _| Ok(()))),
        ];
        for (what, attempt) in attempts {
            let sentence = format!("this {what} is on device 1, but the call runs on device 0");
            refused(attempt, WrongDevice, &[&sentence]);
        }
        assert_eq!(gpu.download(&y)?, [7.0]);
        Ok(())
    })
}

fn a_per_device_cell_holds_plans_generators_and_matrices() -> Outcome {
    static PLAN: PerDevice<Mutex<Plan<ANY>>> = PerDevice::new();
    static GENERATOR: PerDevice<Mutex<Generator<ANY>>> = PerDevice::new();
    static MATRIX: PerDevice<Csr<ANY>> = PerDevice::new();

    fn noise<const N: usize>(gpu: &Device<N, Bound>) -> Result<Vec<[f32; 2]>> {
        let mut plan = PLAN.get_or_try_init(gpu, |gpu| Plan::new(gpu, Shape::line(2)))?;
        let mut generator = GENERATOR.get_or_try_init(gpu, |gpu| Generator::new(gpu, 3))?;
        let matrix = MATRIX.get_or_try_init(gpu, |gpu| {
            Csr::new(gpu, 4, &[0, 1, 2, 3, 4], &[3, 2, 1, 0], &[1.0; 4])
        })?;
        let devices = [plan.device(), generator.device(), matrix.device()];
        assert_eq!(devices.map(Device::slot), [N; 3]);
        let (mut x, mut y, mut z) = (gpu.scratch(4)?, gpu.scratch(4)?, gpu.scratch(2)?);
        generator.uniform(gpu, &mut x)?;
        gpu.sparse()?.spmv(1.0, matrix, &x, 0.0, &mut y)?;
        plan.forward(gpu, &y.cast()?, &mut z)?;
        gpu.download(&z)
    }

    let start = first().run(noise)?;
    assert_eq!(second().run(noise)?, start);
    assert_ne!(first().run(noise)?, start);
    Ok(())
}
