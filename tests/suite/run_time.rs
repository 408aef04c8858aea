//! Devices chosen at run time, and state kept per device.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use affinity_core::{
    ANY, Device, DeviceVec, ErrorKind, PerDevice, PinnedVec, Pitched, Result, Stream, Untagged,
    current_device, on_each_device, sim,
};

use crate::common::{add, first, mix, on_new_thread, refused, second};
use crate::harness::{Outcome, cases};

cases![
    every_operation_checks_its_arguments: TWO,
    conversions_check_the_slot: TWO,
    no_devices_failure_is_lost: TWO,
    each_device_reports_in_slot_order: TWO,
    the_devices_run_in_parallel,
    a_cell_has_one_value_per_device_whatever_the_type: TWO,
    a_failed_initialiser_can_be_retried,
    racing_threads_initialise_once,
    an_initialiser_may_wait_for_jobs_that_want_its_value,
    a_cell_holds_tuples_lists_and_locks,
    asking_twice_for_a_lock_is_refused,
    a_cell_refuses_another_devices_value: TWO,
];

/// Tries each operation of device 0 on a value of device 1.
fn every_operation_checks_its_arguments() -> Outcome {
    let (here, there) = (Device::pick(0)?, Device::pick(1)?);
    let (mut far, mut event) = (there.run(|gpu| gpu.upload(&[7_u32]))?, there.new_event()?);
    let mut graph = there.run(|gpu| gpu.capture(|gpu| add(gpu, 1, &mut far)))?;
    here.run(|gpu| {
        let (mut near, pinned) = (gpu.upload(&[1])?, [gpu.pinned(1)?, gpu.pinned(1)?]);
        let ([source, target], one) = (pinned, Pitched::new(1, 1));
        let (attempts, calls) = sim::record_calls(|| {
            [
                gpu.copy(&far, &mut near),
                gpu.copy(&near, &mut far),
                gpu.duplicate(&far).map(drop),
                gpu.download(&far).map(drop),
                gpu.download_into(&far, &mut [0]),
                pollster::block_on(gpu.download_async(&far)).map(drop),
                gpu.upload_into(&[0], &mut far),
                gpu.fill(&mut far, 3),
                gpu.zero(&mut far),
                gpu.fetch_into(&near, &mut far),
                gpu.upload_pitched(&[0], &mut far, one),
                gpu.download_pitched(&far, &mut [0], one),
                gpu.copy_pitched(&far, &mut near, one),
                gpu.copy_pitched(&near, &mut far, one),
                gpu.fetch_pitched(&near, &mut far, one),
                mix(gpu, &far, &mut near),
                mix(gpu, &near, &mut far.slice_mut(..)),
                add(gpu, 1, &mut far.slice_mut(..0)),
                gpu.upload_pinned(source, &mut far).map(drop),
                gpu.download_pinned(&far, target).map(drop),
                gpu.with_raw(|raw| raw.read(&far).map(drop)),
                gpu.with_raw(|raw| raw.write(&mut far).map(drop)),
                gpu.record(&mut event),
                gpu.replay(&mut graph),
            ]
        });
        let mut errors = attempts.map(|attempt| {
            refused(
                attempt,
                ErrorKind::WrongDevice,
                &["is on device 1, but the call runs on device 0"],
            )
        });
        assert_eq!(
            errors.iter_mut().filter_map(affinity_core::Error::recover::<PinnedVec<u32>>).count(),
            2
        );
        assert!(calls.iter().all(|call| call.starts_with("cuCtxGet")), "{calls:?}");
        assert_eq!(
            (gpu.download(&near)?, there.run(|gpu| gpu.download(&far))?),
            (vec![1], vec![7])
        );
        Ok(())
    })
}

fn conversions_check_the_slot() -> Outcome {
    let both = ["device 1", "device 0"];
    assert_eq!(Device::pick(1)?.fixed::<1>()?.slot(), 1);
    refused(second().as_any().fixed::<0>(), ErrorKind::WrongDevice, &both);

    let mut x = second().run(|gpu| gpu.upload(&[4]))?.into_any();
    assert_eq!(x.device().slot(), 1);
    refused(x.on(first()), ErrorKind::WrongDevice, &both);
    refused(x.on(first().as_any()), ErrorKind::WrongDevice, &both);
    refused(x.on_mut(first()), ErrorKind::WrongDevice, &both);
    second().run(|gpu| add(gpu, 1, x.on_mut(gpu)?))?;
    let x: DeviceVec<ANY, u32> =
        refused(x.into_on(first()), ErrorKind::WrongDevice, &both).recover().unwrap();
    let x: DeviceVec<1, u32> = x.into_on(second())?;

    let stream = second().new_stream()?.into_any();
    let stream: Stream<ANY> =
        refused(stream.into_fixed::<0>(), ErrorKind::WrongDevice, &both).recover().unwrap();
    assert_eq!(stream.run(|gpu| gpu.download(x.as_any()))?, [5]);
    assert_eq!(stream.into_fixed::<1>()?.root().slot(), 1);
    Ok(())
}

fn each_device_reports_in_slot_order() -> Outcome {
    let slots = on_each_device(|_| Result::<_>::Ok(current_device().unwrap()))?;
    assert!(slots.into_iter().eq(0..Device::all()?.len()));
    Ok(())
}

fn no_devices_failure_is_lost() -> Outcome {
    let overflow = |gpu: &Device<ANY, affinity_core::Bound>| gpu.zeros::<u64>(usize::MAX).map(drop);
    // Device 0 fails only once device 1's thread has ended, as a peer that waits for it would.
    let (ended, end) = std::sync::mpsc::channel::<()>();
    let (ended, end) = (Mutex::new(Some(ended)), Mutex::new(end));
    thread_local!(static UNTIL_END: std::cell::Cell<Option<std::sync::mpsc::Sender<()>>> = const { std::cell::Cell::new(None) });
    let failed = on_each_device(|gpu| match gpu.slot() {
        0 => {
            end.lock().unwrap().recv().map_err(|_| affinity_core::handle::error("its peer is gone"))
        }
        1 => {
            UNTIL_END.set(ended.lock().unwrap().take());
            overflow(gpu)
        }
        _ => Ok(()),
    });
    refused(failed, ErrorKind::InvalidInput, &["overflows"]);

    let panicked = std::panic::catch_unwind(|| {
        on_each_device(|gpu| match gpu.slot() {
            1 => std::panic::resume_unwind(Box::new("device 1 gives up")),
            _ => overflow(gpu),
        })
    });
    assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&"device 1 gives up"));
    Ok(())
}

fn the_devices_run_in_parallel() -> Outcome {
    let everyone = std::sync::Barrier::new(Device::all()?.len());
    let leaders = on_each_device(|_| Result::<_>::Ok(everyone.wait().is_leader()))?;
    assert_eq!(leaders.into_iter().filter(|leader| *leader).count(), 1);
    Ok(())
}

fn a_cell_has_one_value_per_device_whatever_the_type() -> Outcome {
    static TABLE: PerDevice<DeviceVec<ANY, u32>> = PerDevice::new();
    fn read<const N: usize>(device: &Device<N>, fresh: u32) -> Result<Vec<u32>> {
        let table: &DeviceVec<N, u32> = TABLE.get_or_try_init(device, |gpu| {
            assert_eq!(current_device(), Some(gpu.slot()));
            gpu.upload(&[fresh])
        })?;
        device.run(|gpu| gpu.download(table))
    }
    assert_eq!(read(first(), 10)?, [10]);
    assert!(TABLE.get(second())?.is_none());
    assert_eq!(read(Device::pick(1)?, 11)?, [11]);
    assert_eq!((read(Device::pick(0)?, 99)?, read(second(), 99)?), (vec![10], vec![11]));
    Ok(())
}

fn a_failed_initialiser_can_be_retried() -> Outcome {
    static TABLE: PerDevice<DeviceVec<ANY>> = PerDevice::new();
    refused(
        TABLE.get_or_try_init(first(), |gpu| gpu.zeros(usize::MAX)),
        ErrorKind::InvalidInput,
        &[],
    );
    assert!(
        std::panic::catch_unwind(|| TABLE
            .get_or_try_init(first(), |_| std::panic::resume_unwind(Box::new(())))
            .is_ok())
        .is_err()
    );
    assert_eq!(TABLE.get_or_try_init(first(), |gpu| gpu.zeros(3))?.len(), 3);
    Ok(())
}

fn racing_threads_initialise_once() -> Outcome {
    let (cell, runs) = (PerDevice::<usize>::new(), AtomicUsize::new(0));
    let init = || {
        cell.get_or_try_init(first(), |_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            Ok(runs.fetch_add(1, Ordering::SeqCst))
        })
    };
    let seen = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(init)).map(|thread| thread.join().unwrap().unwrap())
    });
    assert_eq!((seen, runs.into_inner()), ([0; 8], 1));
    Ok(())
}

fn an_initialiser_may_wait_for_jobs_that_want_its_value() -> Outcome {
    let job = |cell: &PerDevice<u32>| cell.get_or_try_init(first(), |_| Ok(2));
    // A pool runs such a job on the initialiser's own thread, or on one that it waits for.
    let (same, other) = (PerDevice::new(), PerDevice::new());
    assert_eq!(same.get_or_try_init(first(), |_| job(&same).map(|_| 1))?, 2);
    assert_eq!(other.get_or_try_init(first(), |_| on_new_thread(|| job(&other)).map(|_| 1))?, 2);
    Ok(())
}

fn a_cell_holds_tuples_lists_and_locks() -> Outcome {
    type State =
        (Stream<ANY>, Vec<DeviceVec<ANY, u32>>, Mutex<DeviceVec<ANY, u32>>, Untagged<String>);
    static STATE: PerDevice<State> = PerDevice::new();
    for expected in [2, 8] {
        let (stream, layers, mut scratch, name) = STATE.get_or_try_init(first(), |gpu| {
            Ok((
                gpu.new_stream()?,
                vec![gpu.upload(&[1])?, gpu.upload(&[2])?],
                gpu.zeros(1)?,
                gpu.name().to_owned(),
            ))
        })?;
        stream.run(|gpu| mix(gpu, &layers[1], &mut *scratch))?;
        assert_eq!(
            (first().run(|gpu| gpu.download(&*scratch))?, name.as_str()),
            (vec![expected], first().name())
        );
    }
    Ok(())
}

fn asking_twice_for_a_lock_is_refused() -> Outcome {
    #[derive(Debug, affinity_core::DeviceValue)]
    struct Workspace<const N: usize> {
        scratch: DeviceVec<N>,
    }
    type State = (Mutex<DeviceVec<ANY>>, Mutex<Workspace<ANY>>);
    static STATE: PerDevice<State> = PerDevice::new();
    let get = || {
        STATE.get_or_try_init(first(), |gpu| {
            Ok((gpu.zeros(1)?, Workspace { scratch: gpu.zeros(2)? }))
        })
    };
    let (front, back) = get()?;
    refused(get(), ErrorKind::InvalidInput, &["already holds the `Mutex`"]);
    drop(front);
    std::thread::scope(|scope| {
        // It takes the first lock, and waits for the second.
        let other = scope.spawn(|| get().map(|(_, back)| back.scratch.len()));
        std::thread::sleep(std::time::Duration::from_millis(20));
        refused(STATE.get(first()), ErrorKind::InvalidInput, &["already holds the `Mutex`"]);
        drop(back);
        assert_eq!(other.join().unwrap().unwrap(), 2);
    });
    Ok(get().map(drop)?)
}

fn a_cell_refuses_another_devices_value() -> Outcome {
    static TABLE: PerDevice<DeviceVec<ANY>> = PerDevice::new();
    let smuggled = Device::pick(1)?.run(|gpu| gpu.zeros(1));
    refused(
        TABLE.get_or_try_init(Device::pick(0)?, |_| smuggled),
        ErrorKind::WrongDevice,
        &["on device 1"],
    );
    assert_eq!(
        TABLE.get_or_try_init(first(), |gpu| gpu.zeros(2))?.len(),
        2,
        "a refused value is not kept"
    );
    Ok(())
}
