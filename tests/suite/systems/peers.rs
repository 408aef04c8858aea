//! The route of a fetch: our memory and other libraries', and peer access that is broken.

use affinity_core::interop::BorrowedMut;
use affinity_core::{Device, DeviceSlice, ErrorKind, Result, Route, enable_all_peer_access, sim};

use crate::common::{first, refused, second};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    foreign_memory_goes_through_the_host_until_asked: SIM,
    the_variable_chooses_the_routes,
    print_routes: PROGRAM,
    without_peer_access_all_goes_through_the_host: SIM,
    broken_access_is_taken_back: SIM,
    broken_access_without_pools_is_taken_back: SIM,
    access_that_passed_its_test_is_kept: SIM,
    the_test_copy_comes_from_both_pools: SIM,
    a_failure_while_connecting_can_be_retried,
    connect_with_one_failure: PROGRAM,
    a_route_is_local_only_within_a_gpu: TWO,
];

const VALUES: [u32; 3] = [4, 5, 6];

fn foreign(pooled: bool) -> Result<BorrowedMut<'static, 0, u32>> {
    let pointer = sim::foreign_memory(0, size_of_val(&VALUES), pooled)?;
    // SAFETY: the memory is never freed, and nothing else uses it.
    let mut x = unsafe { first().borrow_raw_mut(pointer.cast(), VALUES.len()) }?;
    first().run(|gpu| gpu.upload_into(&VALUES, &mut x)).map(|()| x)
}

/// The routes to device 1 of our memory, of plain memory and of the default pool's. Each fetch arrives.
fn routes() -> Result<[Route; 3]> {
    let route = |x: &DeviceSlice<0, u32>| {
        assert_eq!(second().run(|gpu| gpu.download(&gpu.fetch(x)?))?, VALUES);
        second().fetch_route(x)
    };
    let ours = first().run(|gpu| gpu.upload(&VALUES))?;
    Ok([route(&ours)?, route(&foreign(false)?)?, route(&foreign(true)?)?])
}

fn foreign_memory_goes_through_the_host_until_asked() -> Outcome {
    let (found, calls) = sim::record_calls(routes);
    assert_eq!(found?, [Route::Peer, Route::Host, Route::Host]);
    assert!(
        !calls.contains(&"cuCtxEnablePeerAccess") && !calls.contains(&"cuDeviceGetDefaultMemPool")
    );
    enable_all_peer_access();
    assert_eq!(routes()?, [Route::Peer; 3]);
    let calls = sim::record_calls(routes).1;
    assert!(!calls.iter().any(|call| call.contains("Access")), "it is done once: {calls:?}");
    Ok(())
}

fn print_routes() -> Outcome {
    print!("{:?} ", routes());
    enable_all_peer_access();
    println!("{:?}", routes());
    Ok(())
}

fn the_variable_chooses_the_routes() -> Outcome {
    for (access, pools, expected) in [
        (" All", "on", "Ok([Peer, Peer, Peer]) Ok([Peer, Peer, Peer])"),
        ("all", "off", "Ok([Peer, Peer, Peer]) Ok([Peer, Peer, Peer])"),
        ("on", "off", "Ok([Peer, Peer, Host]) Ok([Peer, Peer, Peer])"),
        ("off", "on", "Ok([Host, Host, Host]) Ok([Host, Host, Host])"),
        ("yes", "on", "AFFINITY_PEER_ACCESS is `yes`; write `on` or `off` or `all`"),
    ] {
        let mut command = child("systems::peers::print_routes");
        command.env("AFFINITY_DEVICES", "sim:2").env("AFFINITY_MEMORY_POOL", pools);
        let output = command.env("AFFINITY_PEER_ACCESS", access).output()?;
        let said = transcript(&output);
        assert!(output.status.success() && said.contains(expected), "{access} {pools}: {said}");
    }
    Ok(())
}

fn without_peer_access_all_goes_through_the_host() -> Outcome {
    sim::set_peer_access(false);
    enable_all_peer_access();
    assert_eq!(routes()?, [Route::Host; 3]);
    Ok(())
}

fn broken_access_is_taken_back() -> Outcome {
    sim::set_broken_peer_access(true);
    assert_eq!(routes()?, [Route::Host; 3]);
    enable_all_peer_access();
    assert_eq!(routes()?, [Route::Host; 3]);
    let y = second().run(|gpu| gpu.upload(&VALUES))?;
    assert_eq!(first().run(|gpu| gpu.download(&gpu.fetch(&y)?))?, VALUES);
    assert_eq!(first().fetch_route(&y)?, Route::Host);
    Ok(())
}

fn broken_access_without_pools_is_taken_back() -> Outcome {
    sim::set_memory_pools(false);
    broken_access_is_taken_back()
}

/// Copies may be under way on it.
fn access_that_passed_its_test_is_kept() -> Outcome {
    let x = first().run(|gpu| gpu.upload(&VALUES))?;
    assert_eq!(second().fetch_route(&x)?, Route::Peer);
    sim::set_broken_peer_access(true);
    enable_all_peer_access();
    refused(
        second().fetch_route(&x),
        ErrorKind::Driver,
        &["did not arrive", "AFFINITY_PEER_ACCESS=off"],
    );
    sim::set_broken_peer_access(false);
    assert_eq!(routes()?, [Route::Peer; 3]);
    Ok(())
}

/// Fails one call of the first connection, on a system whose peer access is sound or broken.
fn connect_with_one_failure() -> Outcome {
    let index: usize = std::env::var("AFFINITY_TEST_FAULT")?.parse()?;
    let (call, is_broken) = (index / 2, index % 2 == 1);
    sim::set_broken_peer_access(is_broken);
    let (x, device) = (first().run(|gpu| gpu.upload(&VALUES))?, second());
    let calls = sim::fail_call(call, || drop(device.fetch_route(&x))).1;
    for device in Device::all()? {
        drop(device.run(Device::synchronize));
    }
    let expected = if is_broken { Route::Host } else { Route::Peer };
    assert_eq!(routes()?[0], expected, "after a failure of {:?}", calls.get(call));
    print!("{}", if call < calls.len() { "failed one" } else { "" });
    Ok(())
}

fn a_failure_while_connecting_can_be_retried() -> Outcome {
    for system in 0..2 {
        for index in (system..).step_by(2) {
            let mut command = child("systems::peers::connect_with_one_failure");
            command.env("AFFINITY_DEVICES", "sim:2").env("AFFINITY_TEST_FAULT", index.to_string());
            let output = command.output()?;
            assert!(output.status.success(), "{index}: {}", transcript(&output));
            if output.stdout.is_empty() {
                assert!(index > 100, "connecting made only {} calls", index / 2);
                break;
            }
        }
    }
    Ok(())
}

fn a_route_is_local_only_within_a_gpu() -> Outcome {
    let x = first().run(|gpu| gpu.upload(&VALUES))?;
    assert_eq!(first().fetch_route(&x)?, Route::Local);
    assert_eq!(second().fetch_route(&x.slice(..0))?, Route::Local);
    assert_eq!(second().fetch_route(&x)? == Route::Local, first().uuid() == second().uuid());
    Ok(())
}

fn the_test_copy_comes_from_both_pools() -> Outcome {
    let x = first().run(|gpu| gpu.upload(&VALUES))?;
    let (fetched, calls) = sim::record_calls(|| second().run(|gpu| gpu.fetch(&x)));
    fetched?;
    assert_eq!(calls.iter().filter(|&&call| call == "cuMemcpyPeerAsync").count(), 2 * 2 + 1);
    assert!(first().memory_use()?.peak > 1 << 20);
    Ok(())
}
