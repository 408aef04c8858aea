//! Ordering between streams, threads and devices, and events.
//!
//! On a GPU, `stall` holds one stream back so that a missing wait gives a wrong result. The simulator
//! reports one by itself.

use std::time::Duration;

use affinity_core::{Device, DeviceVec, ErrorKind, Result, Stream, sim};

use crate::common::{add, first, mix, refused, second, stall};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    a_read_waits_for_a_write,
    a_write_waits_for_every_read,
    split_views_have_several_writers,
    many_small_views_stay_ordered,
    a_free_waits_for_other_streams,
    a_dropped_stream_is_still_waited_for,
    threads_share_a_buffer_between_streams,
    a_buffer_stays_ordered_once_single_stream_again,
    work_on_one_stream_makes_no_event_call: SIM,
    a_buffer_that_stays_on_a_stream_stops_making_event_calls: SIM,
    disjoint_views_do_not_wait_for_each_other: SIM,
    synchronize_waits_for_its_own_stream_only: ALONE,
    priorities_are_checked,
    the_highest_priority_reaches_the_driver: GPU,
    events_time_and_order_work: TWO,
    the_root_stream_is_ordered_with_the_null_stream: GPU | ALONE,
    a_fetch_is_ordered_on_both_sides: TWO,
    a_fetch_uses_peer_access_where_there_is_some: SIM,
    peer_access_can_be_switched_off,
    without_peer_access: PROGRAM,
];

const LEN: usize = 4096;
const LONG: u32 = 3000;

fn streams<const COUNT: usize>() -> [Stream<0>; COUNT] {
    // Loading a kernel waits for the device, which would hide a race.
    first()
        .run(|gpu| {
            mix(gpu, &gpu.zeros(1)?, &mut gpu.zeros(1)?).and(add(gpu, 0, &mut gpu.zeros(1)?))
        })
        .unwrap();
    std::array::from_fn(|_| first().new_stream().unwrap())
}

fn filled<const N: usize>(device: &Device<N>, value: u32) -> Result<DeviceVec<N, u32>> {
    device.run(|gpu| gpu.upload(&[value; LEN]))
}

/// `y = 3 * y + x`, but not soon.
fn mix_late(device: &Device<0>, x: &DeviceVec<0, u32>, y: &mut DeviceVec<0, u32>) -> Result<()> {
    device.run(|gpu| stall(gpu, LONG).and_then(|()| mix(gpu, x, y)))
}

#[track_caller]
fn assert_all<const N: usize>(x: &DeviceVec<N, u32>, value: u32) {
    let values = x.device().new_stream().unwrap().run(|gpu| gpu.download(x)).unwrap();
    assert_eq!(values.iter().find(|&&found| found != value), None, "all should be {value}");
}

fn a_read_waits_for_a_write() -> Outcome {
    let [a, b] = streams();
    let (mut x, mut y) = (filled(&a, 0)?, filled(&b, 0)?);
    // The first round crosses with a late record, and the others with marks.
    for _ in 0..3 {
        a.run(|gpu| stall(gpu, LONG).and_then(|()| add(gpu, 1, &mut x)))?;
        b.run(|gpu| mix(gpu, &x, &mut y))?;
    }
    assert_all(&y, 3 * (3 + 2) + 3);
    Ok(())
}

fn a_write_waits_for_every_read() -> Outcome {
    let [a, b, c] = streams();
    let (mut x, mut y, mut z) = (filled(&c, 5)?, filled(&a, 0)?, filled(&b, 0)?);
    mix_late(&a, &x, &mut y)?;
    b.run(|gpu| mix(gpu, &x, &mut z))?;
    c.run(|gpu| gpu.fill(&mut x, 9))?;
    assert_all(&y, 5);
    assert_all(&z, 5);
    assert_all(&x, 9);
    Ok(())
}

fn split_views_have_several_writers() -> Outcome {
    let [a, b] = streams();
    let mut x = filled(first(), 1)?;
    let (mut front, mut back) = x.split_at_mut(LEN / 2);
    std::thread::scope(|scope| {
        let slow =
            scope.spawn(|| a.run(|gpu| stall(gpu, LONG).and_then(|()| add(gpu, 1, &mut front))));
        slow.join().unwrap().and(b.run(|gpu| add(gpu, 1, &mut back)))
    })?;
    assert_all(&x, 2);
    Ok(())
}

fn many_small_views_stay_ordered() -> Outcome {
    let streams = streams::<5>();
    let mut x = filled(first(), 0)?;
    streams[0].run(|gpu| stall(gpu, LONG))?;
    for round in 0..2 {
        for row in 0..128 {
            streams[(row + round) % 5]
                .run(|gpu| add(gpu, 1, &mut x.slice_mut(row * 32..(row + 1) * 32)))?;
        }
    }
    assert_all(&x, 2);
    Ok(())
}

fn a_free_waits_for_other_streams() -> Outcome {
    let [a, b] = streams();
    let (x, mut y) = (filled(&a, 5)?, filled(&b, 0)?);
    mix_late(&b, &x, &mut y)?;
    // The last to use it takes the free, and would reuse the memory at once.
    a.run(|gpu| gpu.duplicate(&x).map(drop))?;
    drop(x);
    let _reused = a.run(|gpu| Result::<_>::Ok([gpu.zeros::<u32>(LEN)?, gpu.zeros(LEN)?]))?;
    assert_all(&y, 5);
    Ok(())
}

fn a_dropped_stream_is_still_waited_for() -> Outcome {
    let [a, b] = streams();
    let (x, mut y) = (filled(&a, 5)?, filled(&a, 0)?);
    mix_late(&a, &x, &mut y)?;
    drop(a);
    mix_late(&b, &x, &mut y)?;
    drop((b, x));
    assert_all(&y, 20);
    Ok(())
}

fn threads_share_a_buffer_between_streams() -> Outcome {
    let streams = streams::<3>();
    let mut weights = filled(&streams[0], 0)?;
    for round in 1..=6 {
        streams[round as usize % 3].run(|gpu| gpu.fill(&mut weights, round))?;
        // Two threads on each stream, the writer's among them.
        let read = |stream: &Stream<0>| {
            let mut y = filled(stream, 0)?;
            stream.run(|gpu| (0..20).try_for_each(|_| gpu.copy(&weights, &mut y))).map(|()| y)
        };
        let copies: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> =
                streams.iter().chain(&streams).map(|stream| scope.spawn(|| read(stream))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<_>>()
        })?;
        streams[1].run(|gpu| gpu.zero(&mut weights))?;
        for copy in &copies {
            assert_all(copy, round);
        }
    }
    Ok(())
}

fn a_buffer_stays_ordered_once_single_stream_again() -> Outcome {
    let [a, b] = streams();
    let (mut x, mut y) = (filled(&a, 0)?, filled(&a, 0)?);
    mix_late(&a, &x, &mut y)?;
    for _ in 0..100 {
        b.run(|gpu| gpu.duplicate(&x).map(drop))?;
    }
    b.run(|gpu| (0..100).try_for_each(|_| add(gpu, 1, &mut x)))?;
    b.run(|gpu| stall(gpu, LONG).and_then(|()| add(gpu, 1, &mut x)))?;
    assert_all(&x, 101);
    assert_all(&y, 0);
    Ok(())
}

fn event_calls(work: impl FnOnce() -> Result<()>) -> Vec<&'static str> {
    let (done, calls) = sim::record_calls(work);
    done.unwrap();
    calls.into_iter().filter(|call| call.contains("Event")).collect()
}

fn work_on_one_stream_makes_no_event_call() -> Outcome {
    let [stream] = streams();
    let work = |gpu: &Device<{ affinity_core::ANY }, affinity_core::Bound>| {
        let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.zeros(2)?);
        mix(gpu, &x, &mut y)?;
        gpu.download(&y).map(drop)
    };
    assert_eq!(event_calls(|| stream.as_any().run(work)), [""; 0]);

    let (x, mut y) = (filled(&stream, 1)?, filled(&stream, 1)?);
    let (launched, calls) = stream.run(|gpu| sim::record_calls(|| mix(gpu, &x, &mut y)));
    assert_eq!(calls, ["cuCtxGetId", "cuLaunchKernel"]);
    Ok(launched?)
}

fn a_buffer_that_stays_on_a_stream_stops_making_event_calls() -> Outcome {
    let [stream] = streams();
    let (weights, mut y) = (filled(first(), 1)?, filled(&stream, 0)?);
    let mut launch = || stream.run(|gpu| mix(gpu, &weights, &mut y));
    assert!(event_calls(&mut launch).contains(&"cuStreamWaitEvent"));
    assert!(!event_calls(&mut launch).contains(&"cuStreamWaitEvent"), "one wait is enough");
    first().run(Device::synchronize)?;
    (0..20).try_for_each(|_| launch())?;
    assert_eq!(event_calls(launch), [""; 0]);
    Ok(())
}

fn disjoint_views_do_not_wait_for_each_other() -> Outcome {
    let [a, b] = streams();
    let mut x = filled(first(), 0)?;
    let (mut front, mut back) = x.split_at_mut(LEN / 2);
    let mut both = || a.run(|gpu| add(gpu, 1, &mut front)).and(b.run(|gpu| add(gpu, 1, &mut back)));
    both()?;
    assert!(!event_calls(both).contains(&"cuStreamWaitEvent"));
    Ok(())
}

fn synchronize_waits_for_its_own_stream_only() -> Outcome {
    let [slow, quick] = streams();
    let (mut behind, mut ahead) = (slow.new_event()?, quick.new_event()?);
    slow.run(|gpu| stall(gpu, 300_000).and_then(|()| gpu.record(&mut behind)))?;
    quick.run(|gpu| {
        stall(gpu, 100).and_then(|()| gpu.record(&mut ahead)).and_then(|()| gpu.synchronize())
    })?;
    assert_eq!((ahead.is_done()?, behind.is_done()?), (true, false));
    Ok(behind.synchronize()?)
}

fn priorities_are_checked() -> Outcome {
    let highest = first().max_priority();
    let urgent = first().new_stream_with_priority(highest)?;
    assert_all(&filled(&urgent, 3)?, 3);
    refused(
        first().new_stream_with_priority(highest + 1),
        ErrorKind::InvalidInput,
        &[&format!("from 0 to {highest}")],
    );
    Ok(())
}

fn events_time_and_order_work() -> Outcome {
    let [stream] = streams();
    let (mut start, mut end, mut after) =
        (stream.new_event()?, stream.new_event()?, second().new_event()?);
    refused(end.elapsed_since(&start), ErrorKind::InvalidInput, &["gpu.record"]);
    stream.run(|gpu| gpu.record(&mut start).and(stall(gpu, LONG)).and(gpu.record(&mut end)))?;
    second().new_stream()?.run(|gpu| gpu.wait(&end).and(gpu.record(&mut after)))?;
    after.synchronize()?;
    assert!(end.is_done()?, "the other device waited for it");
    let at_least = if sim::is_active() {
        Duration::from_nanos(1)
    } else {
        Duration::from_micros(u64::from(LONG) - 100)
    };
    assert!(end.elapsed_since(&start)? >= at_least);
    assert_eq!(start.elapsed_since(&end)?, Duration::ZERO);
    Ok(())
}

fn the_root_stream_is_ordered_with_the_null_stream() -> Outcome {
    let mut x = filled(first(), 0)?;
    first().run(|gpu| {
        add(gpu, 0, &mut x)?;
        stall(gpu, LONG)?;
        gpu.fill(&mut x, 1)?;
        let careless = |raw: &affinity_core::Raw<0>, address: *mut u32| {
            assert!(!raw.stream().is_null());
            // SAFETY: the range is the buffer's.
            unsafe {
                affinity_core::cudarc::driver::sys::cuMemsetD32Async(
                    address as u64,
                    2,
                    LEN,
                    std::ptr::null_mut(),
                )
            }
        };
        gpu.with_raw(|raw| Ok(careless(raw, raw.write(&mut x)?)))?.result()?;
        assert_eq!(gpu.download(&x)?, [2; LEN]);
        Ok(())
    })
}

fn a_fetch_is_ordered_on_both_sides() -> Outcome {
    let ([writer], reader) = (streams(), second().new_stream()?);
    let mut x = filled(&writer, 0)?;
    let mut kept = filled(second(), 0)?;
    writer.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.fill(&mut x, 1)))?;
    let fetched = reader.run(|gpu| gpu.fetch(&x))?;
    writer.run(|gpu| gpu.fill(&mut x, 2))?;
    reader.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.fetch_into(&x, &mut kept)))?;
    writer.run(|gpu| gpu.fill(&mut x, 3))?;
    let last = reader.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.fetch(x.as_any())))?;
    drop(x);
    let _reused = filled(&writer, 4)?;
    assert_all(&fetched, 1);
    assert_all(&kept, 2);
    assert_all(&last, 3);
    Ok(())
}

fn a_fetch_uses_peer_access_where_there_is_some() -> Outcome {
    let x = filled(first(), 6)?;
    for (slot, peer_access, expected) in [(1, true, 2), (1, true, 0), (2, false, 0)] {
        sim::set_peer_access(peer_access);
        let (fetched, calls) = sim::record_calls(|| Device::pick(slot)?.run(|gpu| gpu.fetch(&x)));
        assert_eq!(
            calls.iter().filter(|call| **call == "cuMemPoolSetAccess").count(),
            2 * expected
        );
        assert_all(&fetched?, 6);
        let calls = sim::record_calls(|| Device::pick(slot)?.run(|gpu| gpu.fetch(&x))).1;
        assert!(
            !calls.iter().any(|call| call.contains("Synchronize")),
            "a fetch does not block: {calls:?}"
        );
    }
    sim::set_peer_access(false);
    a_fetch_is_ordered_on_both_sides()
}

fn peer_access_can_be_switched_off() -> Outcome {
    let variables = [("AFFINITY_DEVICES", "sim:2"), ("AFFINITY_PEER_ACCESS", "Off")];
    let output = child("streams::without_peer_access").envs(variables).output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}

fn without_peer_access() -> Outcome {
    let (outcome, calls) = sim::record_calls(a_fetch_is_ordered_on_both_sides);
    assert!(!calls.contains(&"cuMemPoolSetAccess"));
    outcome
}

fn the_highest_priority_reaches_the_driver() -> Outcome {
    let highest = first().max_priority();
    let urgent = first().new_stream_with_priority(highest)?;
    let mut priority = 0;
    let read = |raw: &affinity_core::Raw<0>| {
        // SAFETY: the stream is live.
        Ok(unsafe {
            affinity_core::cudarc::driver::sys::cuStreamGetPriority(raw.stream(), &raw mut priority)
        })
    };
    urgent.run(|gpu| gpu.with_raw(read))?.result()?;
    assert!(priority < 0 && priority.unsigned_abs() == highest);
    Ok(())
}
