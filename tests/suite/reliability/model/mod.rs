//! Random programs on real threads, streams and devices agree with a sequential model.
//!
//! `AFFINITY_MODEL_STEPS` sets how many steps to run, and `scripts/mutants.sh` shows that it fails
//! without a restore, a wait, an edge, a patch or a device check.

mod graphed;
mod program;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::RwLock;

use affinity_core::{
    ANY, Bound, Capturing, Device, DeviceVec, ErrorKind, PinnedVec, Result, Stream, Transfer,
    current_device, sim,
};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{resources_settling_to, unpooled_resources};
use crate::common::{add, mix, stall};
use crate::harness::{Outcome, cases};
use graphed::random_programs_agree_when_graphed;
use program::{
    Action, LEN, Model, Phase, Route, STREAMS, Seen, Step, THREADS, Work, programs, values,
};

cases![random_programs_agree_with_the_model: ALONE, random_programs_agree_when_graphed: ALONE];

/// The locks only get the buffers past the borrow checker: a phase never has two threads contend.
type Buffers = Vec<RwLock<DeviceVec<ANY, u32>>>;

/// What a deliberate panic carries.
struct Deliberate;

/// What one thread keeps from phase to phase.
struct Worker {
    thread: usize,
    /// Each device's created streams. Threads start with the same ones.
    streams: Vec<Vec<Stream<ANY>>>,
    upload: Option<Transfer<PinnedVec<u32>>>,
    seen: Vec<Seen>,
}

impl Worker {
    fn token(
        &self,
        device: usize,
        stream: usize,
    ) -> Result<(Option<Stream<ANY>>, &'static Device<ANY>)> {
        Ok((
            stream.checked_sub(1).map(|stream| self.streams[device][stream].clone()),
            Device::pick(device)?,
        ))
    }

    fn run(&mut self, phase: &Phase, buffers: &Buffers, steps: &[Step]) -> Result<()> {
        for step in steps {
            match step {
                Step::Scope { device, body, panics } => {
                    let scope = || {
                        Device::pick(*device)?.run(|_| {
                            self.run(phase, buffers, body)?;
                            if *panics { resume_unwind(Box::new(Deliberate)) } else { Ok(()) }
                        })
                    };
                    match catch_unwind(AssertUnwindSafe(scope)) {
                        Err(panic) if panic.is::<Deliberate>() => {}
                        ended => ended.unwrap_or_else(|panic| resume_unwind(panic))?,
                    }
                }
                Step::Switch(device) => sim::set_current(*device),
                Step::ReplaceStream { device, stream } => {
                    self.streams[*device][stream - 1] = Device::pick(*device)?.new_stream()?;
                }
                Step::Work(work) => {
                    if let Some((source, target)) = phase.operands(self.thread, work) {
                        self.work(
                            work,
                            &buffers[source].read().unwrap(),
                            &mut buffers[target].write().unwrap(),
                        )?;
                    }
                }
            }
            self.seen.push(Seen::Current(current_device()));
        }
        Ok(())
    }

    fn work(
        &mut self,
        work: &Work,
        x: &DeviceVec<ANY, u32>,
        y: &mut DeviceVec<ANY, u32>,
    ) -> Result<()> {
        let (stream, root) = self.token(y.device().slot(), work.stream)?;
        stream.as_deref().unwrap_or(root).run(|gpu| {
            work.meddling.inspect(|&device| sim::set_current(device));
            match self.act(gpu, work, x, y) {
                Err(error) if error.kind() == ErrorKind::WrongDevice => {
                    self.seen.push(Seen::WrongDevice);
                }
                done => done?,
            }
            self.seen.push(Seen::Current(current_device()));
            Ok(())
        })
    }

    fn pinned(&mut self, gpu: &Device<ANY, Bound>) -> Result<PinnedVec<u32>> {
        self.upload.take().map_or_else(|| gpu.pinned(LEN), Transfer::wait)
    }

    fn act(
        &mut self,
        gpu: &Device<ANY, Bound>,
        work: &Work,
        x: &DeviceVec<ANY, u32>,
        y: &mut DeviceVec<ANY, u32>,
    ) -> Result<()> {
        match work.action.clone() {
            Action::Add { range, amount, times } => {
                (0..times).try_for_each(|_| add(gpu, amount, &mut y.slice_mut(range.clone())))
            }
            Action::AddInGraphs { amount, replays } => {
                let mut body = |gpu: &Device<ANY, Capturing>| {
                    let mut first = gpu.duplicate(y)?;
                    add(gpu, amount, &mut first)?;
                    let second = gpu.duplicate(&first)?;
                    drop(first);
                    let _third = gpu.zeros::<u32>(LEN / 2)?;
                    let _fourth = gpu.zeros::<u32>(LEN)?;
                    gpu.copy(&second, y)
                };
                let first = gpu.capture(&mut body)?;
                let mut graphs = [gpu.capture_sharing(&first, &mut body)?, first];
                // The last ones are on another stream, and the very last is of the other graph.
                (0..replays).try_for_each(|index| {
                    let device = if index < 3 { gpu.idle() } else { y.device() };
                    device.run(|gpu| gpu.replay(&mut graphs[usize::from(index == 4)]))
                })
            }
            Action::Mix => mix(gpu, x, y),
            Action::MixHalves(n) => {
                let (front, mut back) = y.split_at_mut(LEN - n);
                mix(gpu, &front.slice(..n), &mut back)
            }
            Action::Fetch(range) => {
                gpu.fetch_into(&x.slice(range.clone()), &mut y.slice_mut(range))
            }
            Action::Upload { seed, pinned: false } => gpu.upload_into(&values(seed), y),
            Action::Upload { seed, pinned: true } => {
                let mut host = self.pinned(gpu)?;
                host.copy_from_slice(&values(seed));
                gpu.upload_pinned(host, y).map(|upload| self.upload = Some(upload))
            }
            Action::Download(route) => {
                let values = match route {
                    Route::Plain => gpu.download(y)?,
                    Route::Pinned => gpu.download_pinned(y, self.pinned(gpu)?)?.wait()?.into_vec(),
                    Route::Async => pollster::block_on(gpu.download_async(y))?,
                };
                self.seen.push(Seen::Values(values));
                Ok(())
            }
            Action::Replace(device) => {
                let (stream, root) = self.token(device, work.stream)?;
                stream.as_deref().unwrap_or(root).run(|gpu| gpu.fetch(x)).map(|copy| *y = copy)
            }
            Action::Stall => stall(gpu, 200),
        }
    }
}

fn count(steps: &[Step]) -> usize {
    steps
        .iter()
        .map(|step| if let Step::Scope { body, .. } = step { 1 + count(body) } else { 1 })
        .sum()
}

fn check(program: &[Phase]) -> Result<()> {
    let devices = Device::all()?;
    let mut model = Model::new(devices.len());
    let upload = |(device, values): &(usize, Vec<u32>)| {
        devices[*device].run(|gpu| gpu.upload(values)).map(RwLock::new)
    };
    let buffers: Buffers = model.0.iter().map(upload).collect::<Result<_>>()?;
    let streams = |device: &&Device<ANY>| (1..STREAMS).map(|_| device.new_stream()).collect();
    let streams: Vec<Vec<_>> = devices.iter().map(streams).collect::<Result<_>>()?;
    let mut workers: [_; THREADS] = std::array::from_fn(|thread| Worker {
        thread,
        streams: streams.clone(),
        upload: None,
        seen: Vec::new(),
    });
    drop(streams);

    for phase in program {
        std::thread::scope(|scope| {
            for (worker, steps) in workers.iter_mut().zip(&phase.threads) {
                scope.spawn(|| worker.run(phase, &buffers, steps).unwrap());
            }
        });
        for (worker, steps) in workers.iter_mut().zip(&phase.threads) {
            let mut expected = Vec::new();
            model.run(phase, worker.thread, steps, None, &mut expected);
            assert_eq!(std::mem::take(&mut worker.seen), expected);
        }
    }
    for (actual, expected) in buffers.iter().zip(model.0) {
        let actual = actual.read().unwrap();
        assert_eq!(
            (actual.device().slot(), actual.device().run(|gpu| gpu.download(&*actual))?),
            expected
        );
    }
    Ok(())
}

fn random_programs_agree_with_the_model() -> Outcome {
    let wanted: usize =
        std::env::var("AFFINITY_MODEL_STEPS").map_or(Ok(20_000), |steps| steps.parse())?;
    let devices = Device::all()?;
    let (at_rest, steps) = (unpooled_resources(), Cell::new(0));
    let strategy = programs(devices.len());
    for seed in (0..).take_while(|_| steps.get() < wanted) {
        let config = Config {
            cases: 16,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_time: 5000,
            ..Config::default()
        };
        let agreed = TestRunner::new(config).run(&strategy, |program| {
            let earlier = sim::violations().len();
            check(&program).unwrap();
            assert_eq!(sim::violations()[earlier..], [""; 0]);
            assert_eq!(resources_settling_to(&at_rest), at_rest);
            steps.set(
                steps.get()
                    + program
                        .iter()
                        .flat_map(|phase| &phase.threads)
                        .map(|steps| count(steps))
                        .sum::<usize>(),
            );
            Ok(())
        });
        agreed.map_err(|failure| failure.to_string())?;
    }
    for device in devices {
        device.run(Device::synchronize)?;
    }
    println!("{} steps agree with the model", steps.get());
    Ok(())
}
