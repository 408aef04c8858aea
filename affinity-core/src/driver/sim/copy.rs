//! Simulated copies. Each side counts as used from its first row to its last, gaps included.

use super::schedule::block_until;
use super::{World, enter};
use crate::Result;
use crate::driver::Access;
use crate::driver::host::{Effect, HostWork};
use crate::driver::shape::Shape;
use crate::driver::unwritten::{FIRST_ADDRESS, Record, UNWRITTEN};
use crate::driver::{DeviceCopy, Place, RawStream};

pub(super) const MAX_PITCH: usize = (1 << 31) - 1;

/// One side of a copy, as the work finds it when it runs.
enum Side {
    /// Device or pinned memory.
    Known(Access),
    /// The exposed address of pageable memory.
    Pageable(usize),
}

fn side(world: &World, place: Place, pitch: usize, shape: Shape, write: bool) -> Side {
    let access =
        |address| Access { address, bytes: (shape.height - 1) * pitch + shape.width, write };
    match place {
        Place::Host(host) if world.block_of(&access(host as u64)).is_none() => {
            Side::Pageable(host.expose_provenance())
        }
        Place::Host(host) => Side::Known(access(host as u64)),
        Place::Device(address) | Place::Peer(address, _) => Side::Known(access(address)),
    }
}

/// The work of a graph's copy.
pub(super) fn on_device(DeviceCopy { to, from, bytes }: DeviceCopy) -> HostWork {
    let accesses =
        [(to, true), (from, false)].map(|(address, write)| Access { address, bytes, write });
    HostWork::new("cuMemcpyDtoDAsync", accesses, move |memory| {
        memory.unwritten().borrow_mut().copy(to, from, bytes as u64);
        let to = memory.slice_mut::<u8>();
        to.copy_from_slice(memory.slice());
    })
    .with(Effect::Recorded)
}

/// Moves the record of what is unwritten with each row. The error is for such bytes that reach the host.
fn record_copy(record: &mut Record, sides: [&Side; 2], shape: Shape) -> Result<(), String> {
    let [to, from] = sides.map(|side| match side {
        Side::Known(access) if access.address >= FIRST_ADDRESS => Some(access.address),
        _ => None,
    });
    let width = shape.width as u64;
    for row in 0..shape.height {
        let (to, from) = (
            to.map(|to| to + (row * shape.to_pitch) as u64),
            from.map(|from| from + (row * shape.from_pitch) as u64),
        );
        match (to, from) {
            (Some(to), Some(from)) => record.copy(to, from, width),
            (Some(to), None) => record.set(to..to + width, Vec::new()),
            (None, Some(from)) => {
                let Some((part, why)) =
                    record.get(from..from + width).into_iter().find(|(_, why)| !why.is_padding)
                else {
                    continue;
                };
                let [first, last] =
                    [part.start, part.end - 1].map(|at| at - from + row as u64 * width);
                let cause = match &why.cause {
                    None => "Nothing has written it since its buffer was made. Write all of a `scratch` buffer before it is \
                             read, or make the buffer with `zeros`".to_owned(),
                    Some(cause) => format!(
                        "{cause}. Write the value before it is read, or if a kernel means to read it, mark its \
                         declaration `#[unchecked(unwritten)]`"
                    ),
                };
                return Err(format!(
                    "{UNWRITTEN}, in bytes {first} to {last} of a copy of {}. {cause}",
                    shape.bytes()
                ));
            }
            (None, None) => {}
        }
    }
    Ok(())
}

/// # Safety
/// The seam's contract holds.
pub(super) unsafe fn queue(
    to: Place,
    from: Place,
    mut shape: Shape,
    stream: RawStream,
) -> Result<()> {
    let call = match (to, from, shape.is_contiguous()) {
        (Place::Peer(..), _, true) => "cuMemcpyPeerAsync",
        (Place::Peer(..), _, false) => "cuMemcpy3DPeerAsync",
        (_, _, false) => "cuMemcpy2DAsync",
        (Place::Host(_), ..) => "cuMemcpyDtoHAsync",
        (_, Place::Host(_), _) => "cuMemcpyHtoDAsync",
        _ => "cuMemcpyDtoDAsync",
    };
    let (mut world, gpu) = enter(call)?;
    let is_legal = |pitch| (shape.width..=MAX_PITCH).contains(&pitch);
    if shape.bytes() == 0
        || !shape.is_contiguous() && ![shape.to_pitch, shape.from_pitch].into_iter().all(is_legal)
    {
        return Err(world.refuse(call, "it is empty, or a pitch is out of range"));
    }
    let peer = if let Place::Peer(_, context) = from { Some(context.0 - 1) } else { None };
    let target = side(&world, to, shape.to_pitch, shape, true);
    let source = side(&world, from, shape.from_pitch, shape, false);
    let blocks = matches!(target, Side::Pageable(_));
    if blocks {
        world.tail(call, gpu, stream.0)?;
    }
    let mut read_early = None;
    match (from, &source) {
        (Place::Host(host), Side::Pageable(_)) if !world.system.pageable_access => {
            let mut rows = vec![0; shape.bytes()];
            // SAFETY: the contract makes the source valid. The driver too reads it at once.
            unsafe {
                Shape { to_pitch: shape.width, ..shape }.copy_on_host(rows.as_mut_ptr(), host);
            };
            (read_early, shape.from_pitch) = (Some(rows), shape.width);
        }
        (Place::Peer(address, _), _)
            if world.system.broken_peer_access && world.can_read(gpu, address) =>
        {
            shape.height = 0;
        }
        _ => {}
    }
    let known = |side: &Side| if let Side::Known(access) = side { Some(*access) } else { None };
    let accesses: Vec<_> = [&target, &source].into_iter().filter_map(known).collect();
    let work = HostWork::new(call, accesses, move |memory| {
        memory.fault =
            record_copy(&mut memory.unwritten().borrow_mut(), [&target, &source], shape).err();
        let to = match target {
            Side::Known(_) => memory.slice_mut::<u8>().as_mut_ptr(),
            Side::Pageable(address) => std::ptr::with_exposed_provenance_mut(address),
        };
        let from = match (&source, &read_early) {
            (_, Some(rows)) => rows.as_ptr(),
            (Side::Known(_), None) => memory.slice::<u8>().as_ptr(),
            (&Side::Pageable(address), None) => std::ptr::with_exposed_provenance(address),
        };
        // SAFETY: an access covers all its rows, and the contract keeps pageable memory valid until now.
        unsafe { shape.copy_on_host(to, from) };
    });
    let done = world.enqueue(gpu, peer, stream.0, work.with(Effect::Recorded))?;
    if blocks { block_until(world, &[done]).check_fault(gpu) } else { Ok(()) }
}
