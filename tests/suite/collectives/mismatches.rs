//! Two ranks whose calls differ, and two whose calls only seem to.

use std::ffi::{c_int, c_void};

use affinity_core::ErrorKind::InvalidInput;
use affinity_core::nccl::Reduction::{Max, Sum};
use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{ANY, Bound, Device, Result, sim};
use half::{bf16, f16};

use super::failures::{warm_up, works_again};
use super::on_stream::capture_externally;
use super::{BRIEF, Script, let_the_peer_catch_up, on_threads};
use crate::common::refused;
use crate::harness::{Outcome, cases};

cases![
    they_are_named_between_threads: RANKS,
    the_owners_are_named_between_threads: SIM,
    empty_calls_that_match_queue_nothing: SIM,
];

/// Each runs on two ranks.
pub const SCRIPTS: &[(&str, Script)] = &[
    ("types_differ", types_differ),
    ("one_batch_is_empty", one_batch_is_empty),
    ("captures_differ", |gpu, world| captures_differ(gpu, world, false)),
];
/// These capture on another owner's stream.
pub const OWNERS_SCRIPTS: &[(&str, Script)] =
    &[("the_owners_captures_differ", |gpu, world| captures_differ(gpu, world, true))];

fn they_are_named_between_threads() -> Outcome {
    super::each_on_threads(SCRIPTS)
}

fn the_owners_are_named_between_threads() -> Outcome {
    super::each_on_threads(OWNERS_SCRIPTS)
}

fn types_differ(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let (nccl, mut x) = (gpu.nccl(&world)?, gpu.zeros::<u16>(8)?);
    let queued = match world.rank() {
        0 => nccl.all_reduce_in_place(&mut x.cast_mut::<bf16>()?, Sum),
        _ => nccl.all_reduce_in_place(&mut x.cast_mut::<f16>()?, Sum),
    };
    refused(queued.and_then(|()| gpu.download(&x)), InvalidInput, &["8 x bf16", "8 x f16"]);
    drop(world);
    works_again(gpu)
}

/// Rank 0's second step must not be added to rank 1's first, which is a call that both have made before.
fn one_batch_is_empty(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    let outcome = [8 * world.rank(), 8].into_iter().try_for_each(|len| {
        gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut x.slice_mut(..len), Sum)
    });
    refused(outcome.and_then(|()| gpu.download(&x)), InvalidInput, &["0 x u32", "8 x u32"]);
    Ok(())
}

/// Both ranks have made and captured each of the calls before.
fn captures_differ(
    gpu: &Device<ANY, Bound>,
    world: Communicator<ANY>,
    is_external: bool,
) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    let mut run = |order: [_; 2]| {
        let mut calls = |gpu: &Device<ANY>| {
            order.into_iter().try_for_each(|how| {
                gpu.run(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, how))
            })
        };
        let mut graph = if is_external {
            capture_externally(gpu, |gpu| calls(gpu))?
        } else {
            gpu.capture(|gpu| calls(gpu))?
        };
        gpu.replay(&mut graph).and_then(|()| gpu.synchronize()).and_then(|()| world.synchronize())
    };
    run([Sum, Max])?;
    // The peer's wait for the first graph ends before the mismatch can.
    let_the_peer_catch_up(BRIEF / 2);
    refused(run([[Sum, Max], [Max, Sum]][world.rank()]), InvalidInput, &["(Sum)", "(Max)"]);
    Ok(())
}

fn empty_calls_that_match_queue_nothing() -> Outcome {
    on_threads(2, |gpu, world| {
        let mut empty = gpu.zeros::<u32>(0)?;
        let (outcome, calls) = sim::record_calls(|| {
            gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut empty, Sum)
        });
        assert!(calls.iter().all(|call| call.starts_with("cuCtx")), "{calls:?}");
        outcome.and_then(|()| warm_up(gpu, &world)).map(drop)
    })
}

#[repr(C)]
struct RawId([u8; UniqueId::BYTES]);

/// NCCL as a program that knows nothing of this library would use it.
pub struct Plain(libloading::Library);

impl Plain {
    pub fn load() -> Self {
        // SAFETY: NCCL's initialisers have no conditions.
        Self(unsafe { libloading::Library::new("libnccl.so.2") }.unwrap())
    }

    pub fn id(&self) -> Result<UniqueId> {
        type GetId = unsafe extern "C" fn(*mut RawId) -> c_int;
        let mut id = RawId([0; UniqueId::BYTES]);
        // SAFETY: this is its type in nccl.h.
        let code =
            unsafe { self.0.get::<GetId>(b"ncclGetUniqueId".as_slice()).unwrap()(&raw mut id) };
        assert_eq!(code, 0);
        UniqueId::from_bytes(&id.0)
    }

    /// Rank 1's side of [`warm_up`].
    pub fn warm_up(&self, gpu: &Device<ANY, Bound>, id: &UniqueId) -> Result<()> {
        type Comm = *mut c_void;
        type Init = unsafe extern "C" fn(*mut Comm, c_int, RawId, c_int) -> c_int;
        type AllReduce = unsafe extern "C" fn(
            *mut u32,
            *mut u32,
            usize,
            c_int,
            c_int,
            Comm,
            *mut c_void,
        ) -> c_int;
        type Destroy = unsafe extern "C" fn(Comm) -> c_int;
        let (mut x, mut comm) = (gpu.upload(&[1_u32; 8])?, std::ptr::null_mut());
        gpu.with_raw(|raw| {
            let (x, stream, (u32_type, sum)) = (raw.write(&mut x)?, raw.stream().cast(), (3, 0));
            // SAFETY: these are their types in nccl.h, the device is current, and `x` has 8 elements.
            unsafe {
                let init = self.0.get::<Init>(b"ncclCommInitRank".as_slice()).unwrap();
                assert_eq!(init(&raw mut comm, 2, RawId(id.to_bytes()), 1), 0);
                let all_reduce = self.0.get::<AllReduce>(b"ncclAllReduce".as_slice()).unwrap();
                assert_eq!(all_reduce(x, x, 8, u32_type, sum, comm, stream), 0);
            }
            Ok(())
        })?;
        assert_eq!(gpu.download(&x)?, [2; 8]);
        // SAFETY: this is its type in nccl.h, and the communicator's call has ended.
        let code = unsafe { self.0.get::<Destroy>(b"ncclCommDestroy".as_slice()).unwrap()(comm) };
        assert_eq!(code, 0);
        Ok(())
    }
}
