//! Work that must not wait for other work.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use affinity_core::fft::{Plan, Shape};
use affinity_core::{Device, DeviceSlice, Result, handle, sim};

use crate::common::{add, eventually, first, mix, on_new_thread, stall};
use crate::harness::{Outcome, cases};
use crate::heap::live_bytes;

cases![
    streams_on_their_own_pages_never_wait: SIM,
    a_read_of_all_pages_waits_once_for_each_stream: SIM,
    pages_that_change_streams_stay_ordered,
    finished_pages_are_forgotten: SIM,
    a_replay_does_not_wait_for_a_call_on_other_pages,
    graphs_do_not_share_a_library_handle: SIM,
    many_graphs_of_one_stream_share_a_few_handles: SIM,
    a_replay_loop_lets_a_writer_in: ALONE,
    overlapping_captures_let_clean_ups_and_plans_in: SIM,
    a_replay_leaves_untouched_buffers_alone: SIM,
    a_buffer_of_a_warm_graph_is_still_ordered,
    many_warm_graphs_on_one_buffer_are_still_ordered,
    a_busy_device_puts_unpinning_off: SIM,
    a_waiting_download_or_unpinning_holds_up_no_other_thread: GPU | GREEDY,
];

fn calls(name: &str, work: impl FnOnce() -> Result<()>) -> usize {
    sim::record_calls(|| work().unwrap()).1.into_iter().filter(|&call| call == name).count()
}

fn waits(work: impl FnOnce() -> Result<()>) -> usize {
    calls("cuStreamWaitEvent", work)
}

fn add_to_page(device: &Device<0>, arena: &mut DeviceSlice<0, u32>, page: usize) -> Result<()> {
    device.run(|gpu| add(gpu, 1, &mut arena.slice_mut(3 * page..3 * page + 3)))
}

fn streams_on_their_own_pages_never_wait() -> Outcome {
    // In turns, and in long runs that would let one stream seem to be alone.
    for (pages, count, run) in [(10_000, 2, 1), (200, 20, 1), (400, 2, 200)] {
        let streams = (0..count).map(|_| first().new_stream()).collect::<Result<Vec<_>>>()?;
        let mut arena = first().run(|gpu| gpu.zeros(3 * pages))?;
        let mut round = || {
            (0..pages)
                .try_for_each(|page| add_to_page(&streams[page / run % count], &mut arena, page))
        };
        round()?;
        assert_eq!(waits(&mut round), 0);
        streams.iter().try_for_each(|stream| stream.run(Device::synchronize))?;
        assert_eq!(waits(&mut round), 0);
        assert_eq!(first().run(|gpu| gpu.download(&arena))?, vec![3; 3 * pages]);
    }
    Ok(())
}

fn a_read_of_all_pages_waits_once_for_each_stream() -> Outcome {
    let streams = [first().new_stream()?, first().new_stream()?];
    let mut arena = first().run(|gpu| gpu.zeros(300))?;
    (0..100).try_for_each(|page| add_to_page(&streams[page % 2], &mut arena, page))?;
    assert_eq!(waits(|| first().run(|gpu| gpu.duplicate(&arena).map(drop))), 2);
    Ok(())
}

fn pages_that_change_streams_stay_ordered() -> Outcome {
    let streams = [first().new_stream()?, first().new_stream()?, first().new_stream()?];
    let (mut arena, mut model) = (first().run(|gpu| gpu.zeros(1000))?, vec![0_u32; 1000]);
    let mut seed = 7_usize;
    for _ in 0..2000 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (from, to, len) = ((seed >> 20) % 490, (seed >> 32) % 490, 1 + (seed >> 44) % 10);
        let (mut low, mut high) = arena.split_at_mut(500);
        let (source, target) = if seed >> 63 == 0 { (&low, &mut high) } else { (&high, &mut low) };
        let (source, mut target) = (source.slice(from..from + len), target.slice_mut(to..to + len));
        streams[(seed >> 52) % 3]
            .run(|gpu| mix(gpu, &source, &mut target).and(add(gpu, 1, &mut target)))?;
        let (from, to) = if seed >> 63 == 0 { (from, to + 500) } else { (from + 500, to) };
        for i in 0..len {
            model[to + i] =
                model[to + i].wrapping_mul(3).wrapping_add(model[from + i]).wrapping_add(1);
        }
    }
    assert_eq!(first().run(|gpu| gpu.download(&arena))?, model);
    Ok(())
}

fn finished_pages_are_forgotten() -> Outcome {
    let streams = [first().new_stream()?, first().new_stream()?];
    let mut log = first().run(|gpu| gpu.zeros(3 * 30_000))?;
    let mut append = |mut pages: std::ops::Range<usize>| {
        pages
            .try_for_each(|page| add_to_page(&streams[page % 2], &mut log, page))
            .map(|()| live_bytes())
    };
    let (early, late) = (append(0..5000)?, append(5000..30_000)?);
    assert!(late < early + (1 << 20), "the heap grew from {early} to {late}");
    Ok(())
}

fn a_replay_does_not_wait_for_a_call_on_other_pages() -> Outcome {
    first().run(|gpu| {
        let mut arena = gpu.zeros(9)?;
        let mut graph = gpu.capture(|gpu| {
            [0, 2].into_iter().try_for_each(|page| add_to_page(gpu.idle(), &mut arena, page))
        })?;
        let mut middle = arena.slice_mut(3..6);
        let replay = || first().run(|gpu| gpu.replay(&mut graph));
        gpu.with_raw(|raw| raw.write(&mut middle).and_then(|_| on_new_thread(replay)))?;
        assert_eq!(gpu.download(&arena)?, [1, 1, 1, 0, 0, 0, 1, 1, 1]);
        Ok(())
    })
}

fn graphs_do_not_share_a_library_handle() -> Outcome {
    let mut lanes = Vec::new();
    for _ in 0..3 {
        let stream = first().new_stream()?;
        let mut x = stream.run(|gpu| gpu.upload(&[1.0_f32]))?;
        let graph = first().run(|gpu| gpu.capture(|gpu| gpu.blas()?.scal(2.0, &mut x)))?;
        lanes.push((stream, graph, x));
    }
    let mut y = first().run(|gpu| gpu.upload(&[1.0_f32]))?;
    let mut round = || {
        first().run(|gpu| gpu.blas()?.scal(2.0, &mut y))?;
        lanes.iter_mut().try_for_each(|(stream, graph, _)| stream.run(|gpu| gpu.replay(graph)))
    };
    round()?;
    assert_eq!(waits(&mut round), 0);
    assert_eq!(first().run(|gpu| gpu.download(&lanes[2].2))?, [4.0]);
    Ok(())
}

fn many_graphs_of_one_stream_share_a_few_handles() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.upload(&[1.0_f32])?;
        let graphs = (0..20).map(|_| gpu.capture(|gpu| gpu.blas()?.scal(2.0, &mut x)));
        let mut graphs = graphs.collect::<Result<Vec<_>>>()?;
        graphs.iter_mut().try_for_each(|graph| gpu.replay(graph))?;
        assert_eq!((handle::count(gpu)?, gpu.download(&x)?), (8, vec![1_048_576.0]));
        Ok(())
    })
}

fn a_replay_loop_lets_a_writer_in() -> Outcome {
    let (a, b) = (first().new_stream()?, first().new_stream()?);
    let (mut x, mut y) = b.run(|gpu| Result::<_>::Ok((gpu.zeros(1)?, gpu.zeros(1)?)))?;
    let mut graph = a.run(|gpu| gpu.capture(|gpu| stall(gpu, 100).and(mix(gpu, &x, &mut y))))?;
    let (replays, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let mut passed_by: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                a.run(|gpu| gpu.replay(&mut graph)).unwrap();
                replays.fetch_add(1, SeqCst);
            }
        });
        // A GPU's launch queue fills up, and then each replay holds its locks until there is room.
        while replays.load(SeqCst) < 3000 {
            thread::yield_now();
        }
        let write = |_| {
            thread::sleep(Duration::from_millis(1));
            let before = replays.load(SeqCst);
            b.run(|gpu| gpu.fill(&mut x, 1)).map(|()| replays.load(SeqCst) - before)
        };
        let passed_by = (0..21).map(write).collect::<Result<_>>();
        stop.store(true, SeqCst);
        passed_by
    })?;
    passed_by.sort_unstable();
    assert!(passed_by[5] <= 4, "{passed_by:?}");
    Ok(())
}

fn overlapping_captures_let_clean_ups_and_plans_in() -> Outcome {
    let (begun, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    // Each capture lasts until the next has begun, or has had ample time to.
    let overlap = || {
        let own = begun.fetch_add(1, SeqCst) + 1;
        (0..200)
            .take_while(|_| begun.load(SeqCst) == own)
            .for_each(|_| thread::sleep(Duration::from_millis(1)));
        Ok(())
    };
    let (plan, left) = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !stop.load(SeqCst) {
                    first().run(|gpu| gpu.capture(|_| overlap())).unwrap();
                }
            });
        }
        while begun.load(SeqCst) < 2 {
            thread::yield_now();
        }
        let plan = first().run(|gpu| {
            drop(gpu.pinned::<u8>(64)?);
            Plan::<0>::new(gpu, Shape::line(8)).map(drop)
        });
        let left = sim::live_resources().iter().filter(|line| line.contains("pinned")).count();
        stop.store(true, SeqCst);
        (plan, left)
    });
    assert_eq!(left, 0);
    Ok(plan?)
}

fn a_replay_leaves_untouched_buffers_alone() -> Outcome {
    let weights =
        first().run(|gpu| (0..100).map(|_| gpu.upload(&[1])).collect::<Result<Vec<_>>>())?;
    let mut lanes = Vec::new();
    for _ in 0..2 {
        let stream = first().new_stream()?;
        let mut y = stream.run(|gpu| gpu.zeros(1))?;
        let mut graph = stream
            .run(|gpu| gpu.capture(|gpu| weights.iter().try_for_each(|w| mix(gpu, w, &mut y))))?;
        graph.keep(y);
        lanes.push((stream, graph));
    }
    let mut round =
        || lanes.iter_mut().try_for_each(|(stream, graph)| stream.run(|gpu| gpu.replay(graph)));
    round().and(round())?;
    assert_eq!(calls("cuEventRecord", round), 0);
    Ok(())
}

fn a_buffer_of_a_warm_graph_is_still_ordered() -> Outcome {
    let [a, b, feeder] = [(); 3].map(|()| first().new_stream().unwrap());
    let (mut x, mut y) = a.run(|gpu| Result::<_>::Ok((gpu.zeros(1)?, gpu.zeros(1)?)))?;
    let mut graph = a.run(|gpu| gpu.capture(|gpu| stall(gpu, 500).and(mix(gpu, &x, &mut y))))?;
    let mut expected = 0_u32;
    for value in 1..5 {
        feeder.run(|gpu| gpu.fill(&mut x, value))?;
        for stream in [&a, &a, &a, if value > 2 { &b } else { &a }] {
            stream.run(|gpu| gpu.replay(&mut graph))?;
            expected = expected.wrapping_mul(3) + value;
        }
    }
    drop((graph, x));
    assert_eq!(feeder.run(|gpu| gpu.download(&y))?, [expected]);
    Ok(())
}

fn many_warm_graphs_on_one_buffer_are_still_ordered() -> Outcome {
    const GRAPHS: usize = 80;
    let other = first().new_stream()?;
    first().run(|gpu| {
        let (mut weights, mut pages) = (gpu.upload(&[1])?, gpu.zeros(GRAPHS)?);
        let capture = |at| gpu.capture(|gpu| mix(gpu, &weights, &mut pages.slice_mut(at..=at)));
        let mut graphs = (0..GRAPHS).map(capture).collect::<Result<Vec<_>>>()?;
        for graph in &mut graphs {
            stall(gpu, 50)?;
            (0..3).try_for_each(|_| gpu.replay(graph))?;
        }
        other.run(|gpu| add(gpu, 1, &mut weights))?;
        graphs.iter_mut().try_for_each(|graph| gpu.replay(graph))?;
        assert_eq!(other.run(|gpu| gpu.download(&pages))?, [13 * 3 + 2; GRAPHS]);
        Ok(())
    })
}

fn a_busy_device_puts_unpinning_off() -> Outcome {
    let is_pinned = || sim::live_resources().iter().any(|line| line.contains("pinned"));
    first().run(|gpu| {
        for _ in 0..20 {
            let mut host = gpu.pinned::<u8>(5000)?;
            assert!(host.iter().all(|&byte| byte == 0));
            host.fill(7);
            let calls = sim::record_calls(|| stall(gpu, 0).map(|()| drop(host))).1;
            // The background thread's question may have let the simulator run the kernel.
            if !calls.contains(&"cuMemHostUnregister") {
                assert!(gpu.pinned::<u8>(4000)?.iter().all(|&byte| byte == 0));
                eventually(|| !is_pinned());
                return Ok(());
            }
        }
        panic!("each drop unpinned at once");
    })
}

fn a_waiting_download_or_unpinning_holds_up_no_other_thread() -> Outcome {
    let [busy, other] = [first().new_stream()?, first().new_stream()?];
    let [mut x, mut y] = [&busy, &other].map(|on| on.run(|gpu| gpu.upload(&[1_u32; 4])).unwrap());
    busy.run(|gpu| stall(gpu, 0).and(add(gpu, 1, &mut x)).and(gpu.synchronize()))?;
    let (host, mut end) = (busy.run(|gpu| gpu.pinned::<u8>(1 << 20))?, busy.new_event()?);
    busy.run(|gpu| stall(gpu, 1_500_000).and(gpu.record(&mut end)))?;
    thread::scope(|scope| {
        scope.spawn(|| drop(host));
        scope.spawn(|| busy.run(|gpu| gpu.download(&x)).unwrap());
        thread::sleep(Duration::from_millis(200));
        other.new_event()?;
        other.run(|gpu| gpu.upload_into(&[2; 4], &mut y).and(gpu.download(&y)))?;
        assert!(!end.is_done()?, "this thread waited for the other stream's kernel");
        Ok(())
    })
}
