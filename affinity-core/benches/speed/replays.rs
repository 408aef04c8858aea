//! What a graph's buffers cost: in the time to queue a replay, and in memory.

use std::sync::Arc;

use affinity_core::{Device, DeviceSlice, DeviceVec, Graph, Result, Stream, on_device};

use crate::rig::{Rig, SMALL, add};
use crate::table::{Table, Target, per_call};

/// One launch, which claims all the weights. So the driver's part of a replay is the same for any number.
fn graph(stream: &Stream<0>, weights: &Arc<[DeviceVec<0>]>) -> Result<Graph<0>> {
    stream.run(|gpu| {
        let mut output = gpu.zeros(SMALL)?;
        let mut graph = gpu.capture(|gpu| {
            gpu.with_raw(|raw| weights.iter().try_for_each(|one| raw.read(one).map(drop)))?;
            add(gpu, &weights[0], &weights[1], &mut output)
        })?;
        graph.keep((output, weights.clone()));
        (0..2).try_for_each(|_| gpu.replay(&mut graph)).map(|()| graph)
    })
}

/// An eager launch that reads weights which many warm graphs read too.
fn beside_graphs(table: &mut Table, rig: &Rig) {
    let [mut few, mut many] = [30, 3000].map(|count| {
        let zeros = || rig.ours.run(|gpu| gpu.zeros(SMALL)).unwrap();
        let weights: Arc<[_]> = Arc::new([zeros(), zeros()]);
        let graphs: Vec<_> = (0..count).map(|_| graph(&rig.ours, &weights).unwrap()).collect();
        let mut output = zeros();
        move || {
            let _alive = &graphs;
            rig.ours.run(|gpu| {
                let seconds =
                    per_call(100, || add(gpu, &weights[0], &weights[1], &mut output).unwrap());
                gpu.synchronize().map(|()| seconds).unwrap()
            })
        }
    });
    let what = "launch on weights that 3000 graphs use (raw: ours with 30 graphs)";
    table.row(what, Target::Raw(1.05), 51, Some(&mut few), None, &mut many);
}

fn queueing(table: &mut Table, rig: &Rig) {
    let streams = [rig.ours.clone(), rig.ours.new_stream().unwrap()];
    for (count, lanes) in [(1000, 1), (10_000, 1), (10_000, 2)] {
        let [mut few, mut many] = [3, count].map(|count| {
            let weights = rig
                .ours
                .run(|gpu| (1..count).map(|_| gpu.zeros(SMALL)).collect::<Result<Arc<[_]>>>())
                .unwrap();
            streams[..lanes]
                .iter()
                .map(|stream| graph(stream, &weights).unwrap())
                .collect::<Vec<_>>()
        });
        let time = |graphs: &mut [Graph<0>]| {
            let round = || {
                streams
                    .iter()
                    .zip(&mut *graphs)
                    .for_each(|(stream, graph)| stream.run(|gpu| gpu.replay(graph)).unwrap());
            };
            let seconds = per_call(50, round);
            streams.iter().try_for_each(|stream| stream.run(Device::synchronize)).unwrap();
            seconds / lanes as f64
        };
        let what = format!(
            "queueing a replay that uses {count} buffers, streams on the same weights: {lanes} (raw: ours with 3 buffers)"
        );
        table.row(&what, Target::Raw(1.5), 51, Some(&mut || time(&mut few)), None, &mut || {
            time(&mut many)
        });
    }
}

/// The temporaries of 80 layers of attention and an MLP.
#[on_device]
fn forward(gpu: &Device<0>, x: &mut DeviceSlice<0, u8>) -> Result<()> {
    let new = |mib: usize| gpu.zeros::<u8>(mib << 20);
    let mut hidden = gpu.duplicate(x)?;
    for _ in 0..80 {
        let normed = new(32)?;
        let (query, key, value) = (new(32)?, new(8)?, new(8)?);
        drop(normed);
        let scores = new(128)?;
        drop((query, key));
        let weights = new(128)?;
        drop(scores);
        let attended = new(32)?;
        drop((weights, value));
        hidden = gpu.duplicate(&attended)?;
        let (gate, up) = (new(144)?, new(144)?);
        drop(attended);
        let product = new(144)?;
        drop((gate, up));
        hidden = new(48).and(gpu.duplicate(&hidden))?;
        drop(product);
    }
    gpu.copy(&hidden, x)
}

pub fn run(table: &mut Table) {
    let rig = Rig::new();
    let (eager, held) = rig
        .ours
        .try_run(|gpu| {
            let mut x = gpu.zeros(32 << 20)?;
            forward(gpu, &mut x)?;
            let (memory, before) = (gpu.memory_use()?, gpu.trim_pool().and(gpu.free_memory())?);
            let mut graph = gpu.capture(|gpu| forward(gpu, &mut x))?;
            gpu.replay(&mut graph).and(gpu.synchronize())?;
            Result::<_>::Ok((memory.peak - memory.live, before - gpu.free_memory()?))
        })
        .unwrap();
    table.memory("held by a graph of 80 layers (raw: the eager peak)", Some(1.25), eager, held);
    queueing(table, &rig);
    beside_graphs(table, &rig);
}
