//! Buffers that are allocated in a capture.

use affinity_core::{Capturing, Device, DeviceSlice, DeviceVec, ErrorKind, Result, on_device, sim};

use crate::common::{add, first, mix, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    a_graph_holds_little_more_than_the_eager_peak: ALONE,
    a_graphs_memory_goes_with_it: ALONE,
    a_kept_buffer_holds_its_result_between_replays,
    a_kept_buffer_keeps_what_was_put_in_it,
    a_kept_buffer_is_refused_until_its_graph_has_run,
    a_kept_buffer_leaves_a_shared_arena: ALONE,
    a_temporary_that_was_filled_from_outside_is_not_reused,
    a_kept_buffer_can_be_fetched: TWO | ALONE,
    graphs_that_share_temporaries_take_turns: ALONE,
    a_shared_temporary_stays_in_its_closure,
    a_kept_buffer_keeps_the_part_that_the_graph_does_not_write,
    a_failed_or_dropped_sharer_gives_its_memory_back: GREEDY,
    many_graphs_leave_addresses_for_others: GPU | GREEDY,
    a_dropped_graphs_memory_serves_the_next_capture: GREEDY,
    a_small_kept_buffer_holds_little_after_its_graph: ALONE,
    a_capture_that_runs_out_of_memory_keeps_nothing: SIM,
];

/// A MiB of elements.
const LARGE: usize = 1 << 18;

/// Adds `layers` to `x`, through temporaries of the sizes that attention and an MLP have.
#[on_device]
fn forward(gpu: &Device<0>, x: &mut DeviceSlice<0, u32>, layers: u32) -> Result<()> {
    let len = x.len();
    let step = |from: &DeviceSlice<0, u32>, times: usize| {
        let mut to = gpu.scratch(times * len)?;
        gpu.fill(&mut to, 7)?;
        gpu.copy(&from.slice(..len), &mut to.slice_mut(..len)).map(|()| to)
    };
    let mut hidden = gpu.duplicate(x)?;
    for _ in 0..layers {
        let mut inner = step(&hidden, 1)?;
        for times in [3, 4, 4, 1, 7, 7, 1] {
            inner = step(&inner, times)?;
        }
        add(gpu, 1, &mut inner)?;
        hidden = inner;
    }
    gpu.copy(&hidden, x)
}

fn a_graph_holds_little_more_than_the_eager_peak() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(LARGE)?;
        forward(gpu, &mut x, 2)?;
        let before = gpu.memory_use()?;
        let mut graph = gpu.capture(|gpu| forward(gpu, &mut x, 10))?;
        let (held, eager) = (gpu.memory_use()?.in_graphs, before.peak - before.live);
        assert!(held <= eager / 4 * 5, "{held} for {eager}");
        (0..3).try_for_each(|_| gpu.replay(&mut graph))?;
        assert!(gpu.download(&x)?.iter().all(|&value| value == 32));
        Ok(())
    })
}

fn a_graphs_memory_goes_with_it() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut x, mut kept) = (gpu.zeros(LARGE)?, None);
        let mut graph = gpu.capture(|gpu| {
            stall(gpu, 2000).and(forward(gpu, &mut x, 1))?;
            gpu.duplicate(&x).map(|copy| kept = Some(copy))
        })?;
        gpu.replay(&mut graph)?;
        drop(graph);
        assert!(gpu.memory_use()?.in_graphs <= 8 << 20);
        let copy =
            first().run(|other| stall(other, 2000).and(other.duplicate(&kept.take().unwrap())))?;
        assert!(gpu.download(&copy)?.iter().all(|&value| value == 1));
        drop((x, copy));
        gpu.trim_pool()?;
        let memory = gpu.memory_use()?;
        assert_eq!([memory.live, memory.cached, memory.in_graphs], [0; 3]);
        assert!(!sim::live_resources().iter().any(|line| line.contains("bytes of memory")));
        Ok(())
    })
}

/// Leaves memory that every replay fills with nines.
fn litter(gpu: &Device<0, Capturing>, len: usize) -> Result<()> {
    gpu.fill(&mut gpu.scratch::<u32>(len)?, 9)
}

fn a_kept_buffer_holds_its_result_between_replays() -> Outcome {
    let reader = first().new_stream()?;
    first().run(|gpu| {
        let (mut x, mut kept) = (gpu.zeros(64)?, None);
        let mut graph = gpu.capture(|gpu| {
            litter(gpu, 64).and(add(gpu, 1, &mut x))?;
            kept = Some(gpu.duplicate(&x)?);
            litter(gpu, 64)
        })?;
        let (kept, mut copies) = (kept.unwrap(), Vec::new());
        for _ in 0..4 {
            gpu.replay(&mut graph)?;
            copies.push(reader.run(|gpu| stall(gpu, 1000).and(gpu.duplicate(&kept)))?);
        }
        for (copy, value) in copies.iter().zip(1..) {
            assert_eq!(gpu.download(copy)?, [value; 64]);
        }
        Ok(())
    })
}

fn a_kept_buffer_keeps_what_was_put_in_it() -> Outcome {
    first().run(|outer| {
        let (mut y, mut kept) = (outer.zeros(64)?, Vec::<DeviceVec<0, u32>>::new());
        let mut graph = outer.capture(|gpu| {
            litter(gpu, 3 * 64)?;
            let [input, mut counter, unused] =
                [gpu.scratch(64)?, gpu.scratch(64)?, gpu.scratch(64)?];
            gpu.copy(&input, &mut y).and(add(gpu, 1, &mut counter))?;
            kept.extend([input, counter, unused]);
            Ok(())
        })?;
        outer.upload_into(&[100; 64], &mut kept[1])?;
        outer.fill(&mut kept[0], 5).and(outer.fill(&mut kept[2], 6))?;
        (0..3).try_for_each(|_| outer.replay(&mut graph))?;
        let firsts =
            [&y, &kept[0], &kept[1], &kept[2]].map(|buffer| outer.download(buffer).unwrap()[0]);
        assert_eq!(firsts, [5, 5, 103, 6]);
        Ok(())
    })
}

fn a_kept_buffer_is_refused_until_its_graph_has_run() -> Outcome {
    let holds_nothing =
        |used: Result<()>| drop(refused(used, ErrorKind::Capture, &["holds nothing yet"]));
    for is_scratch in [false, true] {
        first().run(|gpu| {
            let (x, mut y, mut table) = (gpu.upload(&[5])?, gpu.zeros(1)?, None);
            let mut step = |gpu: &Device<0, Capturing>| {
                match &table {
                    None if is_scratch => gpu.copy(&x, table.insert(gpu.scratch::<u32>(1)?))?,
                    None => table = Some(gpu.duplicate(&x)?),
                    Some(_) => {}
                }
                gpu.copy(table.as_ref().unwrap(), &mut y)
            };
            let (mut maker, mut user) = (gpu.capture(&mut step)?, gpu.capture(&mut step)?);
            holds_nothing(gpu.replay(&mut user));
            holds_nothing(gpu.download(table.as_ref().unwrap()).map(drop));
            gpu.replay(&mut maker).and(gpu.zero(&mut y)).and(gpu.replay(&mut user))?;
            assert_eq!([gpu.download(&y)?, gpu.download(&table.unwrap())?], [[5]; 2]);
            Result::<()>::Ok(())
        })?;
    }
    first().run(|gpu| {
        let (mut y, mut workspace) = (gpu.zeros::<u32>(1)?, None);
        let mut step = |gpu: &Device<0, Capturing>| {
            let workspace = workspace.get_or_insert_with(|| gpu.scratch(1).unwrap());
            gpu.fill(workspace, 3).and(gpu.copy(workspace, &mut y))
        };
        let (_maker, mut user) = (gpu.capture(&mut step)?, gpu.capture(&mut step)?);
        gpu.replay(&mut user)?;
        assert_eq!(gpu.download(&y)?, [3]);

        let mut sum = None;
        let failed = gpu.capture(|gpu| gpu.copy(&gpu.zeros(2)?, sum.insert(gpu.zeros::<u32>(1)?)));
        refused(failed, ErrorKind::LengthMismatch, &[]);
        holds_nothing(add(gpu, 1, &mut sum.unwrap()));
        Ok(())
    })
}

fn a_kept_buffer_leaves_a_shared_arena() -> Outcome {
    first().run(|gpu| {
        let (mut y, mut kept) = (gpu.zeros(1)?, None);
        let maker = gpu.capture(|gpu| gpu.scratch::<u32>(8 * LARGE).map(|new| kept = Some(new)))?;
        let _sharer = gpu.capture_sharing(&maker, |gpu| add(gpu, 1, &mut y))?;
        drop(maker);
        assert_eq!(gpu.memory_use()?.in_graphs, 8 << 20);
        drop(kept);
        assert_eq!(gpu.memory_use()?.in_graphs, 0);
        Ok(())
    })
}

fn a_temporary_that_was_filled_from_outside_is_not_reused() -> Outcome {
    first().run(|outer| {
        let mut y = outer.zeros(64)?;
        let mut graph = outer.capture(|gpu| {
            let mut table = gpu.scratch(64)?;
            outer.upload_into(&[1; 64], &mut table)?;
            mix(gpu, &table, &mut y)?;
            drop(table);
            litter(gpu, 64)
        })?;
        (0..2).try_for_each(|_| outer.replay(&mut graph))?;
        assert_eq!(outer.download(&y)?, [4; 64]);
        Ok(())
    })
}

fn a_kept_buffer_can_be_fetched() -> Outcome {
    let mut kept = None;
    first().run(|gpu| {
        let mut graph = gpu.capture(|gpu| {
            litter(gpu, 3 * LARGE)?;
            add(gpu, 2, kept.insert(gpu.zeros(5 * LARGE)?))
        })?;
        gpu.replay(&mut graph)
    })?;
    let (copy, calls) = sim::record_calls(|| second().run(|gpu| gpu.fetch(&kept.unwrap())));
    assert_eq!(calls.contains(&"cuMemSetAccess"), sim::is_active());
    assert!(second().run(|gpu| gpu.download(&copy?))?.iter().all(|&value| value == 2));
    Ok(())
}

fn graphs_that_share_temporaries_take_turns() -> Outcome {
    let [a, b] = [(); 2].map(|()| first().new_stream().unwrap());
    first().run(|gpu| {
        let (mut x, mut y, mut z) = (gpu.zeros(LARGE)?, gpu.zeros(LARGE / 2)?, gpu.zeros(100)?);
        let mut kept = None;
        let mut large = gpu.capture(|gpu| {
            forward(gpu, &mut x, 1)?;
            gpu.duplicate(&x.slice(..100)).map(|copy| kept = Some(copy))
        })?;
        let held = gpu.memory_use()?.in_graphs;
        let mut medium = gpu.capture_sharing(&large, |gpu| forward(gpu, &mut y, 2))?;
        let mut small = gpu.capture_sharing(&medium, |gpu| forward(gpu, &mut z, 3))?;
        // Only small blocks get memory of their own, so that their kernels can overlap.
        assert!(gpu.memory_use()?.in_graphs <= held + (5 << 20));
        for _ in 0..4 {
            a.run(|gpu| gpu.replay(&mut large))?;
            b.run(|gpu| gpu.replay(&mut medium))?;
            gpu.replay(&mut small)?;
        }
        drop(large);
        gpu.replay(&mut small)?;
        for (buffer, value) in [(&x, 4), (&kept.unwrap(), 4), (&y, 8), (&z, 15)] {
            assert!(gpu.download(buffer)?.iter().all(|&found| found == value));
        }
        Ok(())
    })
}

fn a_shared_temporary_stays_in_its_closure() -> Outcome {
    first().run(|outer| {
        let (graph, mut kept) = (outer.capture(|gpu| litter(gpu, 64))?, None);
        let said = ["`capture_sharing`", "allocate it before the capture"];
        let keeping =
            outer.capture_sharing(&graph, |gpu| gpu.zeros::<u32>(64).map(|x| kept = Some(x)));
        refused(keeping, ErrorKind::Capture, &said);
        let mut kept = kept.unwrap();
        refused(outer.download(&kept), ErrorKind::Capture, &said);
        refused(outer.capture(|gpu| add(gpu, 1, &mut kept)), ErrorKind::Capture, &said);
        let filling =
            outer.capture_sharing(&graph, |gpu| outer.upload_into(&[1_u8], &mut gpu.scratch(1)?));
        refused(filling, ErrorKind::Capture, &said);
        Ok(())
    })
}

fn a_capture_that_runs_out_of_memory_keeps_nothing() -> Outcome {
    sim::set_memory_limit(0, 64 << 20);
    first().run(|gpu| {
        let hoard = gpu.capture(|gpu| {
            (0..70).map(|_| gpu.zeros::<u32>(LARGE)).collect::<Result<Vec<_>>>().map(drop)
        });
        refused(hoard, ErrorKind::OutOfMemory, &["1.0 MiB were asked for", "64.0 MiB in graphs"]);
        Ok(gpu.scratch::<u8>(64 << 20).map(drop)?)
    })
}

fn a_kept_buffer_keeps_the_part_that_the_graph_does_not_write() -> Outcome {
    // In the pool's memory and in a mapped range, with and without work after its last use.
    for (len, has_tail) in [(64, false), (64, true), (4 * LARGE, true)] {
        first().run(|outer| {
            let (mut y, mut caches) = (outer.zeros(1)?, Vec::<DeviceVec<0, u32>>::new());
            let mut graph = outer.capture(|gpu| {
                litter(gpu, 2 * len)?;
                caches.extend([gpu.scratch(len)?, gpu.scratch(len)?]);
                for cache in caches.iter_mut().rev() {
                    add(gpu, 1, &mut cache.slice_mut(..1))?;
                }
                if has_tail { mix(gpu, &caches[0].slice(..1), &mut y) } else { Ok(()) }
            })?;
            caches.iter_mut().try_for_each(|cache| outer.fill(cache, 5))?;
            (0..3).try_for_each(|_| outer.replay(&mut graph))?;
            for cache in &caches {
                assert_eq!(outer.download(&cache.slice(..3))?, [8, 5, 5]);
            }
            assert_eq!(outer.download(&y)?, [if has_tail { (6 * 3 + 7) * 3 + 8 } else { 0 }]);
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

fn a_failed_or_dropped_sharer_gives_its_memory_back() -> Outcome {
    sim::set_memory_limit(0, 256 << 20);
    first().run(|gpu| {
        let quarter = gpu.free_memory()? / 4;
        let step = |gpu: &Device<0, Capturing>, bytes| {
            gpu.zero(&mut gpu.scratch::<u8>(bytes)?.slice_mut(..16))
        };
        let _weights = gpu.scratch::<u8>(quarter)?;
        let mut small = gpu.capture(|gpu| step(gpu, 8 << 20))?;
        for _ in 0..3 {
            let too_large = gpu.capture_sharing(&small, |gpu| step(gpu, quarter / 2 * 7));
            refused(too_large, ErrorKind::OutOfMemory, &[]);
            assert_eq!(gpu.memory_use()?.in_graphs, 8 << 20);
            let mut large = gpu.capture_sharing(&small, |gpu| step(gpu, 2 * quarter))?;
            gpu.replay(&mut large).and(gpu.replay(&mut small))?;
            drop(large);
            // It may have shared the small graph's pieces.
            assert_eq!(gpu.memory_use()?.in_graphs, 8 << 20);
            gpu.scratch::<u8>(2 * quarter)?;
        }
        Ok(gpu.replay(&mut small).and(gpu.synchronize())?)
    })
}

fn many_graphs_leave_addresses_for_others() -> Outcome {
    let context = affinity_core::cudarc::driver::CudaContext::new(0)?;
    let capture = |_| first().run(|gpu| gpu.capture(|gpu| litter(gpu, 4 * LARGE)));
    let _graphs = (0..2000).map(capture).collect::<Result<Vec<_>>>()?;
    Ok(context.default_stream().alloc_zeros::<u8>(1 << 20).map(drop)?)
}

fn a_dropped_graphs_memory_serves_the_next_capture() -> Outcome {
    sim::set_memory_limit(0, 64 << 20);
    first().run(|gpu| {
        let (len, mut y) = (gpu.free_memory()? / 4 / 100 * 60, gpu.zeros(1)?);
        for _ in 0..3 {
            let mut graph = gpu.capture(|gpu| {
                add(gpu, 1, &mut y).and(litter(gpu, len)).and(add(gpu, 1, &mut y))
            })?;
            gpu.replay(&mut graph)?;
        }
        assert_eq!(gpu.download(&y)?, [6]);
        Ok(())
    })
}

fn a_small_kept_buffer_holds_little_after_its_graph() -> Outcome {
    first().run(|gpu| {
        let mut kept = None;
        gpu.capture(|gpu| {
            litter(gpu, 40 * LARGE).and_then(|()| add(gpu, 1, kept.insert(gpu.zeros(1)?)))
        })?;
        assert!((1..=6 << 20).contains(&gpu.memory_use()?.in_graphs));
        Ok(())
    })
}
