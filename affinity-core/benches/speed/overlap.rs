//! Whole steps through `graphed` and `capture`, against the chain that the driver's stream capture makes of the same kernels.

use std::ptr::null_mut;
use std::time::Instant;

use affinity_core::cudarc::driver::sys;
use affinity_core::{Bound, Device, GraphCache, Result};

use crate::rig::Rig;
use crate::table::{Table, Target, per_call};
use crate::workloads::{Shape, Vector, Workload, note_difference, random};

const fn decoder([width, keys, inner]: [usize; 3], layers: usize, experts: usize) -> Shape {
    Shape::Decoder { width, keys, inner, layers, experts }
}

const fn columns(count: usize, passes: usize, len: usize) -> Shape {
    Shape::Columns { count, passes, len }
}

/// Each with how many times as fast as the chain it should be.
const STEPS: &[(&str, Shape, f64)] = &[
    ("one chain of 100 small kernels", columns(1, 100, 256), 1.25),
    ("decoder of width 576", decoder([576, 192, 1536], 30, 1), 1.35),
    ("decoder of width 2048", decoder([2048, 512, 8192], 16, 1), 1.12),
    ("an eighth of a decoder of width 4096", decoder([2048, 256, 3584], 32, 1), 0.98),
    ("8 experts", decoder([2048, 512, 768], 24, 8), 2.3),
    ("32 columns of 2^14", columns(32, 14, 1 << 14), 4.5),
    ("8 columns of 2^22", columns(8, 14, 1 << 22), 0.98),
    #[cfg(feature = "cublas")]
    ("50 GEMMs of side 256", Shape::Products { count: 50, side: 256 }, 0.98),
    #[cfg(feature = "cublas")]
    ("10 GEMMs of side 2048", Shape::Products { count: 10, side: 2048 }, 0.98),
];
/// So many calls settle a cache.
const WARM_UP: u32 = 8;
const REPLAYS: usize = 10_000;

/// What the driver captures of `work`, on a stream of cudarc's.
fn chain(rig: &Rig, work: &mut dyn FnMut(&Device<0, Bound>) -> Result<()>) -> impl Fn() + use<> {
    let (stream, mut template, mut graph) = (rig.cudarc.cu_stream(), null_mut(), null_mut());
    unsafe {
        let relaxed = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        sys::cuStreamBeginCapture_v2(stream, relaxed).result().unwrap();
        Device::<0>::from_cudarc(&rig.cudarc).unwrap().run(work).unwrap();
        sys::cuStreamEndCapture(stream, &raw mut template).result().unwrap();
        sys::cuGraphInstantiateWithFlags(&raw mut graph, template, 0).result().unwrap();
    }
    let raw = rig.raw;
    move || unsafe { sys::cuGraphLaunch(graph, raw) }.result().unwrap()
}

/// An input and an output.
fn buffers(gpu: &Device<0, Bound>, work: &Workload) -> [Vector; 2] {
    [0, 1].map(|start| random(gpu, work.len(), start))
}

pub fn run(table: &mut Table) {
    let rig = Rig::new();
    rig.ours.run(|gpu| {
        for &(name, shape, speed) in STEPS {
            let (work, mut cache) = (Workload::new(gpu, shape, false), GraphCache::new());
            let ([x, mut y], [raw_x, mut raw_y]) = (buffers(gpu, &work), buffers(gpu, &work));
            work.step(gpu, &x, &mut y, 1).unwrap();
            let raw = chain(&rig, &mut |gpu| work.step(gpu, &raw_x, &mut raw_y, 1));
            let mut graph = gpu.capture(|gpu| work.step(gpu, &x, &mut y, 1)).unwrap();
            let mut graphed =
                || gpu.graphed(&mut cache, |gpu| work.step(gpu, &x, &mut y, 1)).unwrap();
            per_call(WARM_UP, &mut graphed);

            let target = Target::Raw((1000.0 / speed).round() / 1000.0);
            let mut row = |how: &str, target, batch: u32, ours: &mut dyn FnMut()| {
                let time = |call: &mut dyn FnMut()| {
                    let once = || {
                        per_call(batch, &mut *call);
                        rig.raw_sync();
                    };
                    per_call(16 / batch, once) / f64::from(batch)
                };
                table.row(
                    &format!("{name}: {how}"),
                    target,
                    15,
                    Some(&mut || time(&mut || raw())),
                    None,
                    &mut || time(ours),
                );
            };
            row("`graphed`, back to back", target, 16, &mut graphed);
            row("`graphed`, each waited for", Target::None, 1, &mut graphed);
            row("`replay`, back to back", target, 16, &mut || gpu.replay(&mut graph).unwrap());
            row("`replay`, each waited for", target, 1, &mut || gpu.replay(&mut graph).unwrap());
            assert!(cache.stats().replayed > 400 && cache.stats().split_by.is_none(), "{cache:?}");
        }
    });
}

/// The host's time for a call, which starts on an idle stream.
fn host_time(rig: &Rig, mut call: impl FnMut()) -> f64 {
    (0..8).map(|_| (per_call(1, &mut call), rig.raw_sync()).0).sum::<f64>() / 8.0
}

pub fn costs(table: &mut Table) {
    let rig = Rig::new();
    rig.ours.run(|gpu| {
        let work = Workload::new(gpu, columns(1, 500, 256), false);
        let ([x, mut y], [raw_x, mut raw_y], mut cache) =
            (buffers(gpu, &work), buffers(gpu, &work), GraphCache::new());
        work.step(gpu, &x, &mut y, 1).unwrap();
        let raw = chain(&rig, &mut |gpu| work.step(gpu, &raw_x, &mut raw_y, 1));
        let mut graphed =
            |shift| gpu.graphed(&mut cache, |gpu| work.step(gpu, &x, &mut y, shift)).unwrap();
        per_call(WARM_UP, || graphed(1));
        table.limit(
            "`graphed` on the host, beyond one launch, for each of 500 operations with a temporary",
            0.25e-6,
            || (host_time(&rig, || graphed(1)) - host_time(&rig, &raw)) / 500.0,
        );
        let mut shift = 1;
        table.limit("each patched node", 1.2e-6, || {
            let same = host_time(&rig, || graphed(shift));
            let changed = || {
                shift += 1;
                graphed(shift);
            };
            (host_time(&rig, changed) - same) / 500.0
        });

        // No two calls have one shape, or each shape comes twice and so tempts the cache to build a graph.
        for (how, repeats) in [("at every call", 1), ("at every second call", 2)] {
            let (mut cache, mut calls, mut other) =
                (GraphCache::new(), 0_usize, random(gpu, 256, 0));
            let step = |gpu: &Device<0, Bound>, y: &mut Vector, shape: usize| {
                (0..16).try_for_each(|bit| {
                    Workload::new(gpu, columns(1, 6, 256), shape >> bit & 1 == 1)
                        .step(gpu, &x, y, 1)
                })
            };
            let time = |call: &mut dyn FnMut()| {
                per_call(40, || {
                    call();
                    rig.raw_sync();
                })
            };
            let mut eager = || time(&mut || step(gpu, &mut other, 0x5555).unwrap());
            let what = format!("96 operations whose shape changes {how} (raw: without `graphed`)");
            table.row(&what, Target::Raw(1.3), 31, Some(&mut eager), None, &mut || {
                time(&mut || {
                    calls += 1;
                    gpu.graphed(&mut cache, |gpu| step(gpu, &mut y, calls / repeats)).unwrap();
                })
            });
        }

        let build = |nodes: usize| {
            let work = Workload::new(gpu, columns(10, nodes / 10, 256), false);
            let ([x, mut y], start) = (buffers(gpu, &work), Instant::now());
            (
                gpu.capture(|gpu| work.step(gpu, &x, &mut y, 1)).unwrap(),
                start.elapsed().as_secs_f64(),
            )
                .1
        };
        let what = "building a graph of 10,000 nodes (raw: one of 1,000)";
        table.row(what, Target::Raw(12.0), 7, Some(&mut || build(1000)), None, &mut || {
            build(10_000)
        });
    });
}

pub fn memory(table: &mut Table) {
    Device::<0>::open().unwrap().run(|gpu| {
        let work = Workload::new(gpu, columns(1, 14, 1 << 27), false);
        let ([x, mut y], mut cache) = (buffers(gpu, &work), GraphCache::new());
        let before = gpu.memory_use().unwrap().live;
        work.step(gpu, &x, &mut y, 1).unwrap();
        let eager = gpu.memory_use().unwrap().peak - before;
        per_call(WARM_UP, || gpu.graphed(&mut cache, |gpu| work.step(gpu, &x, &mut y, 1)).unwrap());
        let what = "temporaries of 256 MiB in a `GraphCache` (raw: the eager peak)";
        table.memory(what, Some(1.25), eager, gpu.memory_use().unwrap().in_graphs);
    });
}

/// Panics unless every replay gives the chain's bits. Two inputs take turns, so that an earlier replay's values are wrong ones.
pub fn bits(table: &mut Table) {
    let rig = Rig::new();
    rig.ours.run(|gpu| {
        for (&(name, shape, _), is_restrict) in
            STEPS.iter().flat_map(|step| [(step, false), (step, true)])
        {
            let (work, mut cache) = (Workload::new(gpu, shape, is_restrict), GraphCache::new());
            let (inputs, [mut x, mut y]) = (buffers(gpu, &work), buffers(gpu, &work));
            work.step(gpu, &x, &mut y, 1).unwrap();
            let [mut raw_x, mut raw_y] = buffers(gpu, &work);
            let raw = chain(&rig, &mut |gpu| work.step(gpu, &raw_x, &mut raw_y, 1));
            let expected = inputs.each_ref().map(|input| {
                gpu.copy(input, &mut raw_x).unwrap();
                raw();
                gpu.duplicate(&raw_y).unwrap().into_cast::<u16>().unwrap()
            });
            assert!(
                gpu.download(&expected[0]).unwrap() != gpu.download(&expected[1]).unwrap(),
                "{name} forgets its input"
            );

            let mut graph = gpu.capture(|gpu| work.step(gpu, &x, &mut y, 1)).unwrap();
            let mut differs = gpu.zeros(1).unwrap();
            for replay in 0..REPLAYS {
                gpu.copy(&inputs[replay % 2], &mut x).unwrap();
                if replay / 100 % 2 == 0 {
                    gpu.graphed(&mut cache, |gpu| work.step(gpu, &x, &mut y, 1)).unwrap();
                } else {
                    gpu.replay(&mut graph).unwrap();
                }
                note_difference(
                    gpu,
                    &y.cast::<u16>().unwrap(),
                    &expected[replay % 2],
                    &mut differs,
                )
                .unwrap();
            }
            let kernels = if is_restrict { ", with `__restrict__`" } else { "" };
            assert!(
                gpu.download(&differs).unwrap() == [0],
                "{name}{kernels} differs from the chain"
            );
            let early = cache.to_dot().matches("dashed").count();
            table.fact(&format!(
                "{name}{kernels}: {REPLAYS} replays with {early} early starts have the chain's bits"
            ));
        }
    });
}
