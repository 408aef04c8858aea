//! Random steps give the same through `graphed` as by themselves, while their numbers, views and buffers change.

use affinity_core::{Bound, Device, DeviceVec, GraphCache, Result, Stream, sim};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::program::{LEN, values};
use crate::common::{add, first, mix};
use crate::harness::Outcome;
use crate::reliability::{resources_settling_to, unpooled_resources};

const BUFFERS: usize = 4;
const PART: usize = LEN / 4;

#[derive(Clone, Copy, Debug)]
enum Action {
    Add,
    Fill,
    Mix,
    /// Through a temporary that is dropped at once, or one that goes on the stack.
    MixCopy,
    Push,
    /// Mixes the stack's top in, and drops it.
    Pop,
    /// The stack's top takes the target's place.
    Keep,
    Swap,
    Upload,
    Download,
    MixOnOtherStream,
    Fail,
}

/// `period` says in which calls it is left out, and `drift` how its number and its parts change from call to call.
#[derive(Clone, Debug)]
struct Operation {
    action: Action,
    target: usize,
    source: usize,
    parts: [usize; 2],
    drift: [usize; 3],
    period: usize,
}

fn steps() -> impl Strategy<Value = Vec<Operation>> {
    use Action::{
        Add, Download, Fail, Fill, Keep, Mix, MixCopy, MixOnOtherStream, Pop, Push, Swap, Upload,
    };
    let common =
        prop::sample::select(vec![Add, Add, Fill, Mix, Mix, MixCopy, Push, Push, Pop, Pop, Swap]);
    let rare = prop::sample::select(vec![Keep, Keep, Upload, Download, MixOnOtherStream, Fail]);
    let drift = prop::array::uniform(prop_oneof![4 => Just(0), 1 => 1..4_usize]);
    let period = prop_oneof![12 => Just(1), 1 => 2..9_usize];
    let all = (
        prop_oneof![8 => common, 1 => rare],
        0..BUFFERS,
        1..BUFFERS,
        prop::array::uniform(0..4_usize),
        drift,
        period,
    );
    let operation = all.prop_map(|(action, target, source, parts, drift, period)| {
        let period = if let Action::Fail = action { 7 } else { period };
        Operation { action, target, source: (target + source) % BUFFERS, parts, drift, period }
    });
    vec(operation, 1..24)
}

struct State {
    buffers: Vec<DeviceVec<0, u32>>,
    seen: Vec<Vec<u32>>,
}

impl State {
    fn step(
        &mut self,
        gpu: &Device<0, Bound>,
        other: &Stream<0>,
        step: &[Operation],
        call: usize,
    ) -> Result<()> {
        let mut stack = Vec::new();
        for &Operation { action, target, source, parts, drift, period } in step {
            if call % period != period - 1 {
                continue;
            }
            let [from, to] = [0, 1]
                .map(|at| (parts[at] + drift[at] * call) % 4 * PART)
                .map(|start| start..start + PART);
            let number = (1 + drift[2] * call) as u32;
            let [x, y] = self.buffers.get_disjoint_mut([source, target]).unwrap();
            match action {
                Action::Add => add(gpu, number, &mut y.slice_mut(to))?,
                Action::Fill => {
                    gpu.fill(&mut y.slice_mut(to).cast_mut::<[u32; 3]>()?, [number, 5, 6])?;
                }
                Action::Mix => mix(gpu, &x.slice(from), &mut y.slice_mut(to))?,
                Action::MixCopy => mix(gpu, &gpu.duplicate(&y.slice(from))?, &mut y.slice_mut(to))?,
                Action::Push => stack.push(gpu.duplicate(x)?),
                Action::Pop => stack.pop().map_or(Ok(()), |top| mix(gpu, &top, y))?,
                Action::Keep => stack.pop().into_iter().for_each(|top| *y = top),
                Action::Swap => std::mem::swap(x, y),
                Action::Upload => gpu.upload_into(&values(number)[..PART], &mut y.slice_mut(to))?,
                Action::Download => self.seen.push(gpu.download(stack.last().unwrap_or(y))?),
                Action::MixOnOtherStream => {
                    other.run(|gpu| mix(gpu, stack.last().unwrap_or(x), y))?;
                }
                Action::Fail => mix(gpu, &x.slice(from), y)?,
            }
        }
        Ok(())
    }
}

/// Gives how many calls were patched or replayed.
fn check(step: &[Operation]) -> Result<u64> {
    let (streams, other) = ([first().new_stream()?, first().new_stream()?], first().new_stream()?);
    let state = || {
        let buffers = (1..=BUFFERS as u32)
            .map(|seed| first().run(|gpu| gpu.upload(&values(seed))))
            .collect::<Result<_>>();
        buffers.map(|buffers| State { buffers, seen: Vec::new() })
    };
    let (mut cache, mut eager, mut graphed) = (GraphCache::new(), state()?, state()?);
    for call in 0..16 {
        streams[usize::from(call % 6 == 5)].run(|gpu| {
            let got = gpu.graphed(&mut cache, |gpu| graphed.step(gpu, &other, step, call));
            assert_eq!(
                got.map_err(|error| error.kind()),
                eager.step(gpu, &other, step, call).map_err(|error| error.kind())
            );
        });
    }
    let calls = cache.stats();
    drop(cache);
    for State { buffers, seen } in [&mut eager, &mut graphed] {
        buffers.iter().try_for_each(|buffer| {
            first().run(|gpu| gpu.download(buffer)).map(|values| seen.push(values))
        })?;
    }
    assert_eq!(graphed.seen, eager.seen);
    Ok(calls.patched + calls.replayed)
}

pub fn random_programs_agree_when_graphed() -> Outcome {
    const CASES: u32 = 200;
    first().run(Device::synchronize)?;
    let (at_rest, as_graphs) = (unpooled_resources(), std::cell::Cell::new(0));
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 5000,
        ..Config::default()
    };
    let agreed = TestRunner::new(config).run(&steps(), |step| {
        let earlier = sim::violations().len();
        as_graphs.set(as_graphs.get() + check(&step).unwrap());
        assert_eq!(sim::violations()[earlier..], [""; 0]);
        assert_eq!(resources_settling_to(&at_rest), at_rest);
        Ok(())
    });
    agreed.map_err(|failure| failure.to_string())?;
    assert!(as_graphs.get() > u64::from(6 * CASES), "only {} calls were graphs", as_graphs.get());
    Ok(())
}
