//! Buffers, views, copies on one device, and the pool.

use std::fmt::Debug;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::Arc;

use affinity_core::{Device, DeviceVec, ErrorKind, Pod, Result, sim};
use half::{bf16, f16};

use crate::common::{add, first, mix, refused, stall};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    every_element_type_round_trips,
    empty_buffers_work_everywhere,
    fill_handles_any_width_and_alignment,
    views_address_their_own_elements,
    a_range_out_of_bounds_is_refused,
    casts_check_size_and_alignment,
    buffers_pass_through_smart_pointers,
    unequal_lengths_are_refused,
    impossible_sizes_are_refused_and_the_device_lives: GREEDY,
    the_pool_keeps_a_bounded_amount: ALONE,
    the_pool_is_trimmed_before_memory_runs_out: GREEDY,
    a_device_without_a_pool_works,
    without_a_pool: PROGRAM,
    a_simulated_device_without_pools_works: SIM,
    reused_simulated_memory_is_unwritten: SIM,
    the_simulator_has_a_memory_limit: SIM,
];

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    id: u32,
    mass: f64,
}

fn round_trip<T: Pod + PartialEq + Debug>(values: &[T]) -> Result<()> {
    first().run(|gpu| {
        let x = gpu.upload(values)?;
        assert_eq!((x.len(), gpu.download(&x)?.as_slice()), (values.len(), values));
        assert_eq!(pollster::block_on(gpu.download_async(&x))?, values);

        let mut y = gpu.zeros::<T>(values.len())?;
        assert_eq!(gpu.download(&y)?, vec![T::zeroed(); values.len()]);
        gpu.copy(&x, &mut y)?;
        let mut back = vec![T::zeroed(); values.len()];
        gpu.download_into(&y, &mut back)?;
        assert_eq!(back, values);

        let last = values.last().copied().unwrap_or(T::zeroed());
        gpu.fill(&mut y, last)?;
        assert_eq!(gpu.download(&gpu.duplicate(&y)?)?, vec![last; values.len()]);
        gpu.zero(&mut y)?;
        assert_eq!(gpu.download(&y)?, vec![T::zeroed(); values.len()]);
        gpu.upload_into(values, &mut y)?;
        assert_eq!(gpu.download(&y)?, values);
        assert_eq!(gpu.pin(values.to_vec())?.into_vec(), values);
        Ok(())
    })
}

fn every_element_type_round_trips() -> Outcome {
    round_trip(&[1_u8, 2, 255])?;
    round_trip(&[-1.5_f32, 0.25])?;
    round_trip(&[f64::MAX, 1e-300, 3.0])?;
    round_trip(&[1.5, -2.0, 0.1].map(f16::from_f32))?;
    round_trip(&[1.5, -2.0, 0.1].map(bf16::from_f32))?;
    round_trip(&[[1_u8, 2, 3]; 7])?;
    round_trip(&[7, 8, 9].map(|id| Particle { position: [1.0, 2.0, 3.0], id, mass: 0.5 }))?;
    round_trip(&[(); 5])?;
    Ok(())
}

fn empty_buffers_work_everywhere() -> Outcome {
    round_trip::<f32>(&[])?;
    round_trip::<Particle>(&[])?;
    let last = *Device::all()?.last().unwrap();
    first().run(|gpu| {
        let mut x = gpu.zeros::<u32>(0)?;
        add(gpu, 1, &mut x)?;
        let pinned = gpu.upload_pinned(gpu.pinned(0)?, &mut x)?.wait()?;
        assert!(gpu.download_pinned(&x, pinned)?.wait()?.into_vec().is_empty());
        assert!(last.run(|other| other.fetch(&x))?.is_empty());
        assert!(x.cast::<u64>()?.is_empty() && x.split_at_mut(0).1.is_empty());
        let mut graph = gpu.capture(|gpu| add(gpu, 1, &mut x))?;
        gpu.replay(&mut graph)?;
        assert!(gpu.download(&gpu.upload(&[1])?.slice(1..))?.is_empty());
        Ok(())
    })
}

fn fill_handles_any_width_and_alignment() -> Outcome {
    fn check<const WIDTH: usize>(value: [u8; WIDTH]) -> Result<()> {
        first().run(|gpu| {
            for (offset, count) in [(0, 1), (0, 100), (1, 5), (2, 33), (3, 2), (4, 64)] {
                let end = offset + count * WIDTH;
                let mut bytes = gpu.upload(&vec![0xee_u8; end + 3])?;
                gpu.fill(&mut bytes.slice_mut(offset..end).cast_mut()?, value)?;
                let expected = [vec![0xee; offset], value.repeat(count), vec![0xee; 3]].concat();
                assert_eq!(gpu.download(&bytes)?, expected, "{value:?} at {offset}");
            }
            Ok(())
        })
    }
    check([1])?;
    check([1, 2])?;
    check([1, 2, 3])?;
    check([1, 2, 3, 4])?;
    check([1, 2, 1, 2, 1, 2])?;
    check([1, 2, 3, 4, 1, 2, 3, 4])?;
    check([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])?;
    Ok(check([9; 32])?)
}

fn views_address_their_own_elements() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.upload(&[0, 1, 2, 3, 4, 5])?;
        assert_eq!(gpu.download(&x.slice(1..5).slice(1..=2).clone())?, [2, 3]);
        let (front, mut back) = x.split_at_mut(2);
        mix(gpu, &front, &mut back.slice_mut(2..))?;
        add(gpu, 100, &mut x.slice_mut(..1))?;
        assert_eq!(gpu.download(&x)?, [100, 1, 2, 3, 12, 16]);
        Ok(())
    })
}

#[allow(clippy::reversed_empty_ranges)]
fn a_range_out_of_bounds_is_refused() -> Outcome {
    let mut x = first().run(|gpu| gpu.zeros::<u32>(4))?;
    refused(x.try_slice(2..5), ErrorKind::InvalidInput, &["2..5", "4 elements"]);
    refused(x.try_slice(3..2), ErrorKind::InvalidInput, &["3..2"]);
    refused(x.try_slice_mut(..=usize::MAX), ErrorKind::InvalidInput, &["4 elements"]);
    refused(x.try_split_at_mut(5), ErrorKind::InvalidInput, &["0..5"]);
    let panic = catch_unwind(|| x.slice(5..).len()).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("5..4"));
    Ok(())
}

fn casts_check_size_and_alignment() -> Outcome {
    first().run(|gpu| {
        let x = gpu.upload(&[1.0_f32, -2.0, 0.5])?;
        assert_eq!(gpu.download(&x.cast::<u32>()?)?, [0x3f80_0000, 0xc000_0000, 0x3f00_0000]);
        refused(x.cast::<u64>(), ErrorKind::InvalidInput, &["12 bytes", "`u64`"]);
        refused(x.slice(1..).cast::<u64>(), ErrorKind::InvalidInput, &["not aligned", "8 bytes"]);
        refused(x.cast::<()>(), ErrorKind::InvalidInput, &["12 bytes"]);
        let x: DeviceVec<0> =
            refused(x.into_cast::<u64>(), ErrorKind::InvalidInput, &[]).recover().unwrap();
        assert_eq!(gpu.download(&x.into_cast::<u16>()?)?[1], 0x3f80);
        Ok(())
    })
}

fn buffers_pass_through_smart_pointers() -> Outcome {
    first().run(|gpu| {
        let mut boxed = Box::new(gpu.zeros(1)?);
        mix(gpu, &Arc::new(gpu.upload(&[1])?), &mut boxed)?;
        mix(gpu, &&Rc::new(gpu.upload(&[2])?), &mut &mut *boxed)?;
        assert_eq!(gpu.download(&boxed)?, [5]);
        Ok(())
    })
}

fn unequal_lengths_are_refused() -> Outcome {
    first().run(|gpu| {
        let (two, mut three) = (gpu.upload(&[1, 2])?, gpu.upload(&[7, 8, 9])?);
        let lengths = ["has 2 elements", "has 3"];
        refused(gpu.copy(&two, &mut three), ErrorKind::LengthMismatch, &lengths);
        refused(gpu.fetch_into(&two, &mut three), ErrorKind::LengthMismatch, &lengths);
        refused(gpu.upload_into(&[1, 2], &mut three), ErrorKind::LengthMismatch, &lengths);
        refused(gpu.download_into(&two, &mut [0; 3]), ErrorKind::LengthMismatch, &lengths);
        refused(
            mix(gpu, &two, &mut three),
            ErrorKind::LengthMismatch,
            &["`mix`", "`x` has 2", "`y` has 3"],
        );
        assert_eq!(gpu.download(&three)?, [7, 8, 9]);
        Ok(())
    })
}

fn impossible_sizes_are_refused_and_the_device_lives() -> Outcome {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C, align(512))]
    struct Wide([u8; 512]);

    first().run(|gpu| {
        refused(gpu.zeros::<u64>(usize::MAX / 4), ErrorKind::InvalidInput, &["overflows", "`u64`"]);
        refused(gpu.pinned::<u64>(usize::MAX / 4), ErrorKind::InvalidInput, &["overflows"]);
        refused(
            gpu.zeros::<u8>(1 << 50),
            ErrorKind::OutOfMemory,
            &["device 0", "1048576.0 GiB", "are free"],
        );
        refused(gpu.zeros::<u8>(usize::MAX / 2), ErrorKind::OutOfMemory, &["device 0"]);
        refused(gpu.pinned::<u8>(1 << 60), ErrorKind::OutOfMemory, &["the host"]);
        refused(gpu.zeros::<Wide>(1), ErrorKind::InvalidInput, &["512 bytes"]);
        assert_eq!(gpu.download(&gpu.upload(&[1])?)?, [1]);
        Ok(())
    })
}

fn the_pool_keeps_a_bounded_amount() -> Outcome {
    const BLOCK: usize = 32 << 20;
    first().run(|gpu| {
        let churn = || {
            drop([gpu.scratch::<u8>(BLOCK)?, gpu.scratch(BLOCK)?, gpu.scratch(BLOCK)?]);
            gpu.synchronize()?;
            gpu.pool_spare()
        };
        assert!(churn()? >= 3 * BLOCK);
        gpu.set_pool_limit(8 * BLOCK)?;
        let weights = (0..1000).map(|_| gpu.scratch::<u8>(400_000)).collect::<Result<Vec<_>>>()?;
        assert!(churn()? >= 3 * BLOCK, "live memory does not count against the limit");
        drop(weights);
        assert!(churn()? <= 8 * BLOCK);
        gpu.trim_pool()?;
        assert_eq!(gpu.pool_spare()?, 0);
        gpu.set_pool_limit(BLOCK)?;
        assert_eq!(gpu.pool_limit(), BLOCK);
        assert!(churn()? <= BLOCK);
        Ok(())
    })
}

fn the_pool_is_trimmed_before_memory_runs_out() -> Outcome {
    // On `0,0` the spare memory is another slot's.
    let last = if sim::is_active() { first().as_any() } else { *Device::all()?.last().unwrap() };
    sim::set_memory_limit(0, 100 << 20);
    let most = first().free_memory()? / 100 * 60;
    last.set_pool_limit(usize::MAX)?;
    last.new_stream()?.run(|gpu| gpu.scratch::<u8>(most).map(drop))?;
    assert_eq!(first().run(|gpu| gpu.scratch::<u8>(most + 4096))?.len(), most + 4096);
    Ok(())
}

fn a_device_without_a_pool_works() -> Outcome {
    let output = child("memory::without_a_pool").env("AFFINITY_MEMORY_POOL", "off").output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}

fn without_a_pool() -> Outcome {
    every_element_type_round_trips()?;
    let x = first().run(|gpu| gpu.upload(&[5; 1000]))?;
    let y = first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros(1000)?;
        stall(gpu, 5000)?;
        mix(gpu, &x, &mut y)?;
        let mut graph = gpu.capture(|gpu| {
            drop(x);
            add(gpu, 1, &mut y)
        })?;
        gpu.replay(&mut graph).map(|()| y)
    })?;
    assert_eq!(Device::all()?.last().unwrap().run(|gpu| gpu.download(&gpu.fetch(&y)?))?, [6; 1000]);
    first().trim_pool()?;
    assert_eq!(first().pool_spare()?, 0);
    Ok(())
}

fn a_simulated_device_without_pools_works() -> Outcome {
    sim::set_memory_pools(false);
    let (outcome, calls) = sim::record_calls(without_a_pool);
    assert!(
        calls.contains(&"cuMemFree") && !calls.iter().any(|call| call.contains("Pool")),
        "{calls:?}"
    );
    outcome
}

fn reused_simulated_memory_is_unwritten() -> Outcome {
    first().run(|gpu| {
        drop(gpu.zeros::<f32>(4)?);
        gpu.synchronize()?;
        refused(gpu.download(&gpu.scratch::<f32>(4)?), ErrorKind::DeviceLost, &["never written"]);
        Ok(())
    })
}

fn the_simulator_has_a_memory_limit() -> Outcome {
    sim::set_memory_limit(0, 1000);
    first().run(|gpu| {
        let held = gpu.zeros::<u8>(600)?;
        refused(
            gpu.zeros::<u8>(500),
            ErrorKind::OutOfMemory,
            &["500 bytes were asked for", "400 bytes of 1000 bytes"],
        );
        drop(held);
        assert_eq!(gpu.zeros::<u8>(1000)?.len(), 1000);
        Ok(())
    })
}
