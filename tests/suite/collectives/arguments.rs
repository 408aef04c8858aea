//! What is refused, and what is readied, before NCCL is called.

use std::time::Duration;

use affinity_core::ErrorKind::{Capture, Configuration, InvalidInput, LengthMismatch, WrongDevice};
use affinity_core::nccl::{Communicator, Reduction::Sum, UniqueId};
use affinity_core::{Device, sim};

use super::AMPLE;
use crate::common::{first, refused, second};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    calls_are_checked: RANKS,
    joins_are_checked: RANKS,
    ids_are_checked: SIM,
    a_capture_is_refused: RANKS,
    a_join_opens_no_memory_to_peers: SIM,
    a_join_needs_no_peer_access,
    join_all: PROGRAM,
];

fn calls_are_checked() -> Outcome {
    let mut ranks = Communicator::all(AMPLE)?;
    let (world, gpu, other) = (&mut ranks[0], Device::pick(0)?, Device::pick(1)?);
    let (two, mut seven) = gpu.run(|gpu| (gpu.zeros::<f32>(2).unwrap(), gpu.zeros(7).unwrap()));
    let mut foreign = other.run(|gpu| gpu.zeros::<f32>(2))?;
    let nccl = gpu.nccl(world)?.overlapped();
    let ((), calls) = sim::record_calls(|| {
        let lengths = ["source has 2", "target has 7"];
        refused(nccl.all_reduce(&two, &mut seven, Sum), LengthMismatch, &lengths);
        refused(nccl.all_gather(&two, &mut seven), LengthMismatch, &["target of 8", "has 7"]);
        let scattered = nccl.reduce_scatter(&two, &mut seven, Sum);
        refused(scattered, LengthMismatch, &["source of 28", "has 2"]);

        let no_rank = ["no rank 4", "from 0 to 3"];
        refused(nccl.broadcast(&mut seven, 4), InvalidInput, &no_rank);
        refused(nccl.send(&two, 4), InvalidInput, &no_rank);
        refused(nccl.receive(&mut seven, 4), InvalidInput, &no_rank);
        refused(nccl.send(&two, 0), InvalidInput, &["its own peer"]);

        let buffer = ["this buffer is on device 1, but the call runs on device 0"];
        refused(nccl.send(&foreign, 1), WrongDevice, &buffer);
        refused(nccl.all_reduce(&two, &mut foreign, Sum), WrongDevice, &buffer);
        refused(nccl.all_reduce_in_place(&mut foreign, Sum), WrongDevice, &buffer);
        refused(other.nccl(world), WrongDevice, &["this communicator is on device 0"]);
    });
    assert_eq!(calls, [""; 0]);
    refused(world.set_timeout(Duration::ZERO), InvalidInput, &["timeout of zero"]);
    Ok(world.synchronize()?)
}

fn joins_are_checked() -> Outcome {
    let id = UniqueId::new()?;
    refused(Communicator::join(first(), &id, 0, 0, AMPLE), InvalidInput, &["0 ranks"]);
    refused(Communicator::join(first(), &id, 0, usize::MAX, AMPLE), InvalidInput, &["cannot have"]);
    refused(Communicator::join(first(), &id, 2, 2, AMPLE), InvalidInput, &["no rank 2"]);
    refused(Communicator::all(Duration::ZERO), InvalidInput, &["timeout of zero"]);
    refused(Communicator::for_devices(&[], AMPLE), InvalidInput, &["needs a device"]);
    let twice = Communicator::for_devices(&[first().as_any(); 2], AMPLE);
    refused(twice, Configuration, &["two ranks are on device 0", "NCCL refuses"]);

    let world = Communicator::join(first(), &id, 0, 1, Duration::MAX)?;
    refused(Communicator::join(second(), &id, 0, 1, AMPLE), InvalidInput, &["already joined"]);
    refused(Communicator::join(second(), &id, 1, 2, AMPLE), InvalidInput, &["another gave 1"]);
    Ok(world.synchronize()?)
}

fn ids_are_checked() -> Outcome {
    assert_ne!(UniqueId::new()?, UniqueId::new()?);
    let bytes: Vec<u8> = (1..=255).step_by(2).collect();
    let id = UniqueId::from_bytes(&bytes)?;
    assert!(id.to_string().starts_with("01030507090b"));
    assert_eq!(format!(" {id}\n").parse::<UniqueId>()?.to_bytes()[..], bytes);

    refused(UniqueId::from_bytes(&bytes[1..]), InvalidInput, &["128 bytes", "has 127"]);
    refused(id.to_string()[1..].parse::<UniqueId>(), InvalidInput, &["256", "has 255"]);
    refused("0é".parse::<UniqueId>(), InvalidInput, &["holds 'é'"]);
    let elsewhere = Communicator::join(first(), &id, 0, 1, AMPLE);
    refused(elsewhere, InvalidInput, &["not made in this process"]);
    Ok(())
}

fn a_capture_is_refused() -> Outcome {
    let id = UniqueId::new()?;
    let world = Communicator::join(first(), &id, 0, 1, AMPLE)?;
    first().run(|gpu| {
        let mut x = gpu.upload(&[3])?;
        let captured = gpu
            .capture(|gpu| gpu.idle().nccl(&world)?.overlapped().all_reduce_in_place(&mut x, Sum));
        refused(
            captured,
            Capture,
            &["a collective cannot be captured", "`gpu.nccl(&communicator)`"],
        );
        let joined = gpu.capture(|gpu| Communicator::join(gpu.idle(), &id, 0, 1, AMPLE).map(drop));
        refused(joined, Capture, &["a new communicator"]);
        gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut x, Sum)?;
        assert_eq!(gpu.download(&x)?, [3]);
        Ok(())
    })
}

fn a_join_opens_no_memory_to_peers() -> Outcome {
    let (ranks, calls) = sim::record_calls(|| Communicator::all(AMPLE));
    assert_eq!(ranks?.len(), 4);
    assert!(!calls.iter().any(|call| call.contains("Access")), "{calls:?}");
    Ok(())
}

fn join_all() -> Outcome {
    Ok(Communicator::all(AMPLE).map(drop)?)
}

fn a_join_needs_no_peer_access() -> Outcome {
    let output = child("collectives::arguments::join_all")
        .envs([("AFFINITY_DEVICES", "sim:2"), ("AFFINITY_PEER_ACCESS", "off")])
        .output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}
