//! What a `GraphCache` keeps, what it tells, and what its calls cost.

use affinity_core::{DeviceVec, ErrorKind, GraphCache, Result, sim};

use super::{Gpu, counts, layer};
use crate::common::{add, first, mix, refused};
use crate::harness::{Outcome, cases};

cases![
    an_unchanged_step_is_one_launch_and_a_number_is_one_patch: SIM,
    it_says_why_it_had_no_graph,
    batch_sizes_get_graphs_of_their_own_and_share_temporaries: ALONE,
    a_long_closure_needs_no_more_memory_than_by_itself: ALONE,
    it_keeps_no_buffer_of_the_users_alive: ALONE,
    temporaries_make_room_for_other_buffers: SIM,
    results_that_were_taken_for_temporaries_hold_little: SIM,
    shapes_that_are_seldom_used_again_are_seldom_built: SIM,
    it_holds_a_bounded_number_of_graphs: SIM,
];

fn an_unchanged_step_is_one_launch_and_a_number_is_one_patch() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros::<u32>(4)?);
        let mut call = |amount| {
            let step = |gpu: &Gpu| {
                (0..50).try_for_each(|at| {
                    mix(gpu, &layer(gpu, &x, amount * u32::from(at == 7))?, &mut x)
                })
            };
            let (outcome, mut calls) = sim::record_calls(|| gpu.graphed(&mut cache, step));
            calls.retain(|call| !call.starts_with("cuCtx") && !call.contains("CaptureMode"));
            outcome.map(|()| calls)
        };
        (0..3).try_for_each(|_| call(1).map(drop))?;
        assert_eq!(call(1)?, ["cuGraphLaunch"]);
        assert_eq!(call(2)?, ["cuGraphExecNodeSetParams", "cuGraphLaunch"]);
        assert_eq!(counts(&cache), [1, 1, 1, 2]);
        Ok(())
    })
}

fn it_says_why_it_had_no_graph() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros::<u32>(4)?);
        let mut reason = |second: usize, fills: bool, more: usize| {
            gpu.graphed(&mut cache, |gpu| {
                add(gpu, 1, &mut x.slice_mut(..1))?;
                let mut part = x.slice_mut(second..=second);
                if fills { gpu.fill(&mut part, 1) } else { add(gpu, 1, &mut part) }?;
                (0..more).try_for_each(|_| add(gpu, 1, &mut x))
            })
            .map(|()| cache.stats().reason.unwrap())
        };
        assert_eq!([reason(1, false, 0)?, reason(1, false, 0)?], ["the cache had no graph yet"; 2]);
        assert_eq!(reason(1, true, 0)?, "operation 2 is `fill`, where the last graph has `add`");
        assert_eq!(reason(1, false, 1)?, "there are 3 operations, where the last graph has 2");
        assert_eq!(
            reason(0, false, 0)?,
            "operations that were independent now use the same memory"
        );
        assert_eq!(counts(&cache), [3, 2, 0, 0]);
        Ok(())
    })
}

/// A MiB of elements.
const LARGE: usize = 1 << 18;

fn deep(gpu: &Gpu, x: &mut DeviceVec<0, u32>, len: usize, layers: usize) -> Result<()> {
    let y = (0..layers).try_fold(gpu.duplicate(&x.slice(..len))?, |y, _| gpu.duplicate(&y))?;
    gpu.copy(&y, &mut x.slice_mut(..len))
}

fn batch_sizes_get_graphs_of_their_own_and_share_temporaries() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros(8 * LARGE)?);
        let mut round = |cache: &mut GraphCache<0>| {
            [8, 1, 4, 2]
                .into_iter()
                .try_for_each(|batch| gpu.graphed(cache, |gpu| deep(gpu, &mut x, batch * LARGE, 3)))
        };
        (0..4).try_for_each(|_| round(&mut cache))?;
        let before = counts(&cache);
        round(&mut cache)?;
        assert_eq!(counts(&cache)[3], before[3] + 4, "{cache:?}");
        assert!((16..=20).contains(&(gpu.memory_use()?.in_graphs >> 20)));
        drop(cache);
        assert_eq!(gpu.memory_use()?.in_graphs, 0);
        Ok(())
    })
}

fn a_long_closure_needs_no_more_memory_than_by_itself() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros(4 * LARGE)?);
        (0..2).try_for_each(|_| gpu.graphed(&mut cache, |gpu| deep(gpu, &mut x, 4 * LARGE, 40)))?;
        assert!(gpu.memory_use()?.peak <= (12 + 36) << 20, "{:?}", gpu.memory_use());
        Ok(())
    })
}

fn it_keeps_no_buffer_of_the_users_alive() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros(LARGE)?);
        (0..3).try_for_each(|_| {
            gpu.graphed(&mut cache, |gpu| add(gpu, 1, &mut x).and_then(|()| add(gpu, 1, &mut x)))
        })?;
        drop(x);
        assert_eq!(
            (counts(&cache)[3], gpu.memory_use()?.live, gpu.memory_use()?.in_graphs),
            (1, 0, 0)
        );
        Ok(())
    })
}

/// A step whose operations spell a number.
fn spell(gpu: &Gpu, x: &mut DeviceVec<0, u32>, shape: usize) -> Result<()> {
    (0..11).try_for_each(|bit| if shape >> bit & 1 == 1 { add(gpu, 1, x) } else { gpu.zero(x) })
}

fn shapes_that_are_seldom_used_again_are_seldom_built() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x) = (GraphCache::new(), gpu.zeros(1)?);
        (0..2000)
            .try_for_each(|call| gpu.graphed(&mut cache, |gpu| spell(gpu, &mut x, call / 2)))?;
        assert!((32..80).contains(&cache.stats().rebuilt), "{cache:?}");
        (0..100).try_for_each(|_| gpu.graphed(&mut cache, |gpu| spell(gpu, &mut x, 2000)))?;
        assert!(cache.stats().replayed > 30, "{cache:?}");
        Ok(())
    })
}

fn it_holds_a_bounded_number_of_graphs() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut cache, mut x, before) =
            (GraphCache::new(), gpu.zeros(1)?, sim::live_resources().len());
        (0..7 * 1100)
            .try_for_each(|call| gpu.graphed(&mut cache, |gpu| spell(gpu, &mut x, call / 7)))?;
        // Each is a template and an instance.
        assert_eq!((cache.stats().rebuilt, sim::live_resources().len() - before), (1100, 2 * 1024));
        Ok(())
    })
}

fn temporaries_make_room_for_other_buffers() -> Outcome {
    sim::set_memory_limit(0, 40 << 20);
    first().run(|gpu| {
        let (mut cache, mut kept) = (GraphCache::new(), None);
        let step = |gpu: &Gpu| {
            gpu.zeros::<u32>(6 * LARGE).map(drop).and_then(|()| gpu.scratch::<u32>(6 * LARGE))
        };
        (0..4).try_for_each(|_| gpu.graphed(&mut cache, step).map(drop))?;

        // The list is the last to hold a buffer of the arena that has run out of memory.
        let mut graph = gpu.capture(|gpu| gpu.zeros::<u32>(1).map(|buffer| kept = Some(buffer)))?;
        gpu.replay(&mut graph)?;
        let too_large = gpu.graphed(&mut GraphCache::new(), |gpu| {
            add(gpu, 1, &mut kept.take().unwrap())?;
            gpu.capture_sharing(&graph, |gpu| gpu.scratch::<u32>(64 * LARGE).map(drop))
        });
        refused(too_large, ErrorKind::OutOfMemory, &[]);
        Ok(())
    })
}

fn results_that_were_taken_for_temporaries_hold_little() -> Outcome {
    first().run(|gpu| {
        let mut cache = GraphCache::new();
        let call = |count| {
            gpu.graphed(&mut cache, |gpu| {
                (0..count).try_for_each(|_| gpu.scratch::<u8>(256 << 10).map(drop))?;
                gpu.zeros::<u32>(1)
            })
        };
        let _results = (0..100).rev().map(call).collect::<Result<Vec<_>>>()?;
        drop(cache);
        assert!(gpu.memory_use()?.in_graphs <= 8 << 20, "{:?}", gpu.memory_use());
        Ok(())
    })
}
