//! Graphs whose buffers are dropped or replaced.

use std::sync::Arc;

use affinity_core::{Device, ErrorKind, Graph, Result};

use crate::common::{add, first, mix, on_new_thread, refused, stall};
use crate::harness::{Outcome, cases};

cases![
    a_replaced_input_or_output_is_refused,
    a_step_that_replaces_its_state_is_refused,
    replaced_state_that_the_capture_made_is_refused,
    a_stale_graph_lets_go_of_its_buffers: ALONE,
    a_replay_that_is_queued_still_has_its_buffers,
    graphs_can_keep_one_table,
    only_the_graphs_of_the_dropped_buffer_are_stale,
];

#[track_caller]
fn is_stale(graph: &mut Graph<0>) {
    let said = ["dropped or replaced", "`upload_into`", "`graph.keep(buffer)`"];
    refused(first().run(|gpu| gpu.replay(graph)), ErrorKind::Capture, &said);
}

fn a_replaced_input_or_output_is_refused() -> Outcome {
    // From the third replay on, the graph keeps its buffers' locks.
    for (replaced, replays) in [(0, 0), (1, 0), (0, 3), (1, 3)] {
        first().run(|gpu| {
            let mut buffers = [gpu.upload(&[1])?, gpu.zeros(1)?];
            let [x, y] = &mut buffers;
            let mut graph = gpu.capture(|gpu| mix(gpu, x, y))?;
            (0..replays).try_for_each(|_| gpu.replay(&mut graph))?;
            buffers[replaced] = gpu.upload(&[2])?;
            is_stale(&mut graph);
            is_stale(&mut graph);
            let untouched = [[1, 13], [1, 0]][usize::from(replays == 0)][1 - replaced];
            assert_eq!(gpu.download(&buffers[1 - replaced])?, [untouched]);
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

fn a_step_that_replaces_its_state_is_refused() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros::<u32>(1)?;
        let mut graph = gpu.capture(|gpu| {
            x = gpu.duplicate(&x)?;
            add(gpu, 1, &mut x)
        })?;
        is_stale(&mut graph);
        Ok(())
    })
}

fn replaced_state_that_the_capture_made_is_refused() -> Outcome {
    first().run(|gpu| {
        let mut cache = None;
        let mut graph = gpu.capture(|gpu| add(gpu, 1, cache.insert(gpu.scratch(1)?)))?;
        gpu.zero(cache.as_mut().unwrap()).and(gpu.replay(&mut graph))?;
        on_new_thread(|| drop(cache));
        is_stale(&mut graph);
        Ok(())
    })
}

fn a_stale_graph_lets_go_of_its_buffers() -> Outcome {
    first().run(|gpu| {
        let (weights, mut y) = (gpu.zeros::<u32>(1 << 20)?, gpu.zeros(4)?);
        let mut graph = gpu.capture(|gpu| mix(gpu, &weights.slice(..4), &mut y))?;
        (0..3).try_for_each(|_| gpu.replay(&mut graph))?;
        drop(weights);
        let memory = gpu.memory_use()?;
        assert_eq!([memory.live, memory.in_graphs], [16, 0]);
        Ok(())
    })
}

fn a_replay_that_is_queued_still_has_its_buffers() -> Outcome {
    let other = first().new_stream()?;
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[5; 999])?, gpu.zeros(999)?);
        let mut graph = gpu.capture(|gpu| stall(gpu, 2000).and(gpu.copy(&x, &mut y)))?;
        (0..4).try_for_each(|_| other.run(|gpu| gpu.replay(&mut graph)))?;
        drop(x);
        let _reused = [gpu.zeros::<u32>(999)?, other.run(|gpu| gpu.zeros(999))?];
        assert_eq!(gpu.download(&y)?, [5; 999]);
        Ok(())
    })
}

fn graphs_can_keep_one_table() -> Outcome {
    first().run(|gpu| {
        let (table, mut y) = (Arc::new(gpu.upload(&[1])?), gpu.zeros(1)?);
        let mut capture = || {
            let mut graph = gpu.capture(|gpu| mix(gpu, &*table, &mut y))?;
            graph.keep(table.clone());
            Result::<_>::Ok(graph)
        };
        let [first, mut second] = [capture()?, capture()?];
        drop((table, first));
        gpu.replay(&mut second)?;
        assert_eq!(gpu.download(&y)?, [1]);
        Ok(())
    })
}

fn only_the_graphs_of_the_dropped_buffer_are_stale() -> Outcome {
    let zeros = |device: &Device<0>| device.run(|gpu| gpu.zeros::<u32>(1));
    let [x, mut y, mut z] = [zeros(first())?, zeros(first())?, zeros(first())?];
    first().run(|gpu| {
        let mut of_y = gpu.capture(|gpu| mix(gpu, &x, &mut y))?;
        let mut of_z = gpu.capture(|gpu| mix(gpu, &x, &mut z).and(add(gpu, 1, &mut z)))?;
        drop(y);
        is_stale(&mut of_y);
        gpu.replay(&mut of_z)?;
        assert_eq!(gpu.download(&z)?, [1]);
        Ok(())
    })
}
