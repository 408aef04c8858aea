//! Random streams, graphs, failures and drops leave no more held than the pool's limit.

use affinity_core::{Capturing, Device, DeviceVec, ErrorKind, Graph, Result, Stream, handle, sim};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::common::{add, eventually, first, stall};
use crate::harness::{Outcome, cases};

cases![what_is_dropped_comes_back: GREEDY];

const LIMIT: usize = 16 << 20;
const PLACES: usize = 6;

#[derive(Clone, Debug)]
enum Step {
    NewStream,
    Allocate(usize),
    Use,
    /// With temporaries of this size, perhaps in another graph's memory.
    Capture {
        bytes: usize,
        shares: bool,
        fails: bool,
    },
    Replay,
    RunOutOfMemory,
    DropBuffer,
    DropGraph,
}

fn steps() -> impl Strategy<Value = Vec<(Step, [usize; 3])>> {
    let bytes = || prop_oneof![4..5000_usize, 5000..3_usize << 20, 3_usize << 20..40 << 20];
    let capture = (bytes(), any::<bool>(), proptest::bool::weighted(0.25));
    let step = prop_oneof![
        2 => Just(Step::NewStream),
        5 => bytes().prop_map(Step::Allocate),
        5 => Just(Step::Use),
        4 => capture.prop_map(|(bytes, shares, fails)| Step::Capture { bytes, shares, fails }),
        6 => Just(Step::Replay),
        1 => Just(Step::DropBuffer),
        1 => Just(Step::DropGraph),
    ];
    let step = prop_oneof![100 => step, 1 => Just(Step::RunOutOfMemory)];
    proptest::collection::vec((step, proptest::array::uniform(0..PLACES)), 20..80)
}

#[derive(Default)]
struct Server {
    streams: [Option<Stream<0>>; PLACES],
    buffers: [Option<DeviceVec<0, u32>>; PLACES],
    /// Each with the size of its temporary.
    graphs: [Option<(Graph<0>, usize)>; PLACES],
}

impl Server {
    fn take(&mut self, step: &Step, [stream, buffer, graph]: [usize; 3]) -> Result<()> {
        let token = self.streams[stream].clone();
        token.as_deref().unwrap_or(first()).run(|gpu| {
            match (step, &mut self.buffers[buffer]) {
                (Step::NewStream, _) => self.streams[stream] = Some(gpu.new_stream()?),
                (Step::Allocate(bytes), place) => {
                    gpu.zero(&mut place.insert(gpu.scratch(bytes / 4)?).slice_mut(..1))?;
                }
                (Step::Use, Some(x)) => stall(gpu, 300).and(add(gpu, 1, &mut x.slice_mut(..1)))?,
                (&Step::Capture { bytes, shares, fails }, Some(x)) => {
                    let body = |gpu: &Device<0, Capturing>| {
                        let mut temporary = gpu.scratch::<f32>(bytes / 4)?;
                        gpu.zero(&mut temporary.slice_mut(..1))?;
                        gpu.blas()?.scal(2.0, &mut temporary.slice_mut(..1))?;
                        add(gpu, 1, &mut x.slice_mut(..1))?;
                        if fails { Err(handle::error("refused")) } else { Ok(()) }
                    };
                    let captured = match &self.graphs[stream] {
                        Some((other, _)) if shares => gpu.capture_sharing(other, body),
                        _ => gpu.capture(body),
                    };
                    assert_eq!(captured.is_err(), fails, "{captured:?}");
                    self.graphs[graph] = captured.ok().map(|graph| (graph, bytes));
                }
                (Step::Replay, _) => match self.graphs[graph]
                    .as_mut()
                    .map(|it| gpu.replay(&mut it.0))
                {
                    Some(Err(error)) if error.kind() != ErrorKind::Capture => return Err(error),
                    _ => {}
                },
                (Step::RunOutOfMemory, _) => {
                    drop(gpu.scratch::<u8>(2 * gpu.total_memory()).unwrap_err());
                }
                (Step::DropBuffer, place) => *place = None,
                (Step::DropGraph, _) => self.graphs[graph] = None,
                _ => {}
            }
            Ok(())
        })
    }

    /// Whether the device holds no more than the server's values explain, and `memory_use` says so.
    fn is_explained(&self, at_rest: usize) -> bool {
        let memory = first().memory_use().unwrap();
        let buffers: usize = self.buffers.iter().flatten().map(|x| 4 * x.len()).sum();
        // A temporary keeps the whole pieces that it lies in.
        let graphs: usize = self.graphs.iter().flatten().map(|it| it.1 + (12 << 20)).sum();
        // Each graph may have a handle, and two more are kept.
        let handles = self.graphs.iter().flatten().count() + 2;
        // A GPU's pools keep pieces of 32 MiB for each live block, and its handles are large.
        let (per_handle, per_block) =
            if sim::is_active() { (256, 0) } else { (80 << 20, 32 << 20) };
        let blocks = self.buffers.iter().flatten().count() + self.graphs.iter().flatten().count();
        let taken = at_rest.saturating_sub(first().free_memory().unwrap());
        let slack = handles * per_handle + (blocks + 2) * per_block;
        (buffers..=buffers + handles * per_handle).contains(&memory.live)
            && memory.in_graphs <= graphs
            && handle::count(first()).unwrap() <= handles
            && memory.cached <= LIMIT + slack
            && taken <= memory.live + memory.in_graphs + memory.cached + buffers / 16 + slack
    }
}

/// The simulator runs work only for someone who waits. This wait lets no pool release memory.
fn let_work_end(server: &Server) {
    for device in server.streams.iter().flatten().map(|it| &**it).chain([first()]) {
        let mut end = device.new_event().unwrap();
        device.run(|gpu| gpu.record(&mut end)).unwrap();
        eventually(|| end.is_done().unwrap());
    }
}

fn what_is_dropped_comes_back() -> Outcome {
    first().set_pool_limit(LIMIT)?;
    // Libraries and kernels take memory as they load.
    first().run(|gpu| gpu.blas()?.scal(2.0_f32, &mut gpu.zeros(1)?).and(stall(gpu, 0)))?;
    handle::release_idle(first()).and(first().trim_pool())?;
    let at_rest = first().free_memory()?;
    let config = Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let soaked = TestRunner::new(config).run(&steps(), |steps| {
        let mut server = Server::default();
        for (step, places) in &steps {
            if matches!(step, Step::NewStream) && sim::is_active() {
                let_work_end(&server);
            }
            server.take(step, *places).unwrap();
        }
        let_work_end(&server);
        eventually(|| server.is_explained(at_rest));
        server.streams = Default::default();
        // The slot has two streams, and each handle keeps its last one.
        let streams = sim::live_resources().iter().filter(|line| line.contains("stream")).count();
        assert!(streams <= 2 + server.graphs.iter().flatten().count() + 2);
        server = Server::default();
        eventually(|| server.is_explained(at_rest));
        Ok(())
    });
    Ok(soaked.map_err(|failure| failure.to_string())?)
}
