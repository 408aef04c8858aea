//! The checks of an access: bounds, alignment, rights and races.

use std::cell::Cell;
use std::ops::Range;

use super::fault::{Fault, Outcome, name};
use super::global::{Region, Sort};
use super::marks::{FRESH, Mark, Marks, RegisterMarks};
use super::order::{Kind, Record};
use super::origins::Origin;
use super::shadow::{Accesses, Judge, Race, Shadow};
use super::warp::{Lane, Path, Running};
use crate::code::{Address, LOCAL_START, SHARED_SPACING, Strength, window};
use crate::error::Check;
use crate::types::{Row, Space, Values, WARP, lanes, lanes_where};

/// One instruction's accesses.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) path: Path,
    pub(super) space: Space,
    pub(super) origin: Origin,
    pub(super) bytes: usize,
    pub(super) writes: bool,
    /// Whether it reads, as an atomic does too.
    pub(super) reads: bool,
    pub(super) strength: Strength,
}

#[derive(Clone, Copy)]
enum Place {
    View(usize),
    Shared(usize),
    Local,
    Parameters,
}

/// The accesses of some lanes to one place, once they are known to be in bounds.
pub(super) struct Group<'s> {
    pub(super) mask: u32,
    pub(super) is_shared: bool,
    addresses: &'s Values,
    len: usize,
    start: u64,
    /// `None` for each lane's local memory.
    all: Option<&'s [Cell<u8>]>,
    lanes: &'s [Lane; WARP],
    /// `None` where nothing can race.
    watch: Option<(&'s mut Shadow, Accesses<'s>)>,
    /// The place's, or each lane's for local memory. The parameters have none.
    marks: &'s mut [Marks],
    pub(super) registers: &'s mut RegisterMarks,
    /// The cause for a read of fresh bytes. `None` if marks are not to be read.
    fresh: Option<u8>,
}

/// The error has the lane that races.
pub(super) type Noted = Result<(), (usize, Race)>;

impl<'s> Group<'s> {
    /// The bytes from a lane's address on.
    #[inline]
    pub(super) fn rest(&self, lane: usize) -> &'s [Cell<u8>] {
        &self.all.unwrap_or_else(|| &self.lanes[lane].local)
            [(self.addresses[lane] - self.start) as usize..]
    }

    #[inline]
    pub(super) fn bytes(&self, lane: usize) -> &'s [Cell<u8>] {
        &self.rest(lane)[..self.len]
    }

    /// Whether any byte of the place may be marked.
    #[inline]
    pub(super) fn has_marks(&self) -> bool {
        self.marks.iter().any(Marks::has_any)
    }

    /// Whether a read gets any.
    #[inline]
    pub(super) fn reads_marks(&self) -> bool {
        self.fresh.is_some()
    }

    /// That of some bytes at an offset from a lane's address, as a read gets it.
    #[inline]
    pub(super) fn mark(&self, lane: usize, offset: usize, bytes: usize) -> Mark {
        let (Some(marks), Some(fresh)) =
            (self.marks.get(if self.is_local() { lane } else { 0 }), self.fresh)
        else {
            return Mark::default();
        };
        let mark = marks.get((self.addresses[lane] - self.start) as usize + offset, bytes);
        Mark {
            cause: if mark.cause == FRESH && mark.bits != 0 { fresh } else { mark.cause },
            ..mark
        }
    }

    #[inline]
    pub(super) fn set_mark(&mut self, lane: usize, offset: usize, bytes: usize, mark: Mark) {
        let (at, len) = (
            (self.addresses[lane] - self.start) as usize + offset,
            self.all.map_or(self.lanes[lane].local.len(), <[_]>::len),
        );
        self.marks[if self.all.is_none() { lane } else { 0 }].set(at, bytes, mark, len);
    }

    pub(super) fn is_local(&self) -> bool {
        self.all.is_none()
    }

    pub(super) fn note_reads(&mut self) -> Noted {
        self.watch.as_mut().map_or(Ok(()), |(shadow, accesses)| shadow.read(accesses, self.mask))
    }

    /// Notes the first lanes' writes, and gives the lanes that need [`Group::note_write`].
    pub(super) fn note_settled_writes(&mut self) -> u32 {
        self.watch
            .as_mut()
            .map_or(0, |(shadow, accesses)| shadow.note_settled::<true>(accesses, self.mask))
    }

    /// Comes before a lane's write, whose byte at each offset `new` gives.
    pub(super) fn note_write(&mut self, lane: usize, new: &dyn Fn(usize) -> u8) -> Noted {
        self.check_write::<true>(lane, new)
    }

    /// The same, but later accesses are compared with it only if it is `NOTED`.
    pub(super) fn check_write<const NOTED: bool>(
        &mut self,
        lane: usize,
        new: &dyn Fn(usize) -> u8,
    ) -> Noted {
        let old = self.rest(lane);
        let Some((shadow, accesses)) = &mut self.watch else { return Ok(()) };
        let changes = |mut range: Range<usize>| range.any(|at| old[at].get() != new(at));
        shadow.write::<NOTED>(accesses, lane, changes).map_err(|race| (lane, race))
    }
}

impl<'a> Running<'_, 'a> {
    /// An instruction's request, and each lane's generic address.
    #[inline]
    pub(super) fn request(
        &self,
        address: Address,
        path: Path,
        bytes: usize,
        writes: bool,
        strength: Strength,
    ) -> (Request, Values) {
        let window = match address.space {
            Space::Shared => window::SHARED,
            Space::Local => window::LOCAL,
            _ => 0,
        };
        let (mut all, kept) = (
            *self.warp.rows[address.base as usize],
            if window == 0 { u64::MAX } else { u32::MAX.into() },
        );
        for one in &mut all {
            *one = window | one.wrapping_add(address.offset) & kept;
        }
        if address.space == Space::Parameter {
            // A function's parameters are in its frame.
            for one in all.iter_mut().filter(|one| window::of(**one) != window::PARAMETERS) {
                *one = window::LOCAL | u64::from(*one as u32);
            }
        }
        let origin = self.machine.origins[address.base as usize];
        (
            Request { path, space: address.space, origin, bytes, writes, reads: !writes, strength },
            all,
        )
    }

    fn shared_region(&self, index: usize) -> Region<'a> {
        let (start, code) =
            (window::SHARED + (index as u64 + 1) * SHARED_SPACING, self.machine.code);
        let (name, sort) = index
            .checked_sub(1)
            .map_or(("", Sort::DynamicShared), |one| (&code.shared[one].0, Sort::Shared));
        Region::new(name, sort, start, self.block.shared[index].0.len(), 1)
    }

    /// Where an access is. The error describes the bytes, which are in no such place.
    #[inline]
    fn place(&mut self, request: &Request, lane: usize, address: u64) -> Result<Place, String> {
        let (offset, bytes) = (u64::from(address as u32), request.bytes);
        let is_global = matches!(request.space, Space::Global | Space::Constant);
        match window::of(address) {
            window::SHARED if !is_global => {
                let index =
                    (((offset + SHARED_SPACING / 2) / SHARED_SPACING) as usize).wrapping_sub(1);
                match (index < self.block.shared.len()).then(|| self.shared_region(index)) {
                    Some(region) if region.holds(address, bytes) => Ok(Place::Shared(index)),
                    Some(region) => Err(region.describe_outside(address, bytes)),
                    None => Err("an address far outside shared memory".to_owned()),
                }
            }
            window::LOCAL if !is_global => {
                let len = self.warp.lanes[lane].local.len();
                if offset >= LOCAL_START && (offset - LOCAL_START) as usize + bytes <= len {
                    return Ok(Place::Local);
                }
                Err(format!(
                    "byte {} of its thread's local memory, which has {len} bytes",
                    offset as i64 - LOCAL_START as i64
                ))
            }
            window::PARAMETERS
                if !request.writes && offset as usize + bytes <= self.machine.parameters.len() =>
            {
                Ok(Place::Parameters)
            }
            window::PARAMETERS if request.writes => {
                Err("one of its parameters, which are read-only".to_owned())
            }
            window::PARAMETERS => Err("past the end of its parameters".to_owned()),
            _ => self.machine.global.find(request.origin, address, bytes).map(Place::View),
        }
    }

    fn describe(&self, place: Place, address: u64, bytes: usize) -> String {
        match place {
            Place::View(index) => self.machine.global.views[index].region.describe(address, bytes),
            Place::Shared(index) => self.shared_region(index).describe(address, bytes),
            Place::Local => "local memory".to_owned(),
            Place::Parameters => "its parameters".to_owned(),
        }
    }

    #[cold]
    fn bad_access(&self, request: &Request, lane: usize, what: &str) -> Fault {
        self.fault(
            request.path.pc,
            lane,
            format!("{} {what}", if request.writes { "writes" } else { "reads" }),
        )
    }

    #[cold]
    fn race(
        &self,
        request: &Request,
        lane: usize,
        what: &str,
        Race { earlier, was_write }: Race,
    ) -> Fault {
        let (launch, verb) = (self.machine.launch, if request.writes { "writes" } else { "reads" });
        let is_blocks_own = earlier.is_for_block()
            || Record::new(0, 0, 0, 0, request.strength.into()).is_for_block();
        let cure = if u64::from(earlier.block) != self.block.number
            && (is_blocks_own || self.machine.time.has_block_fence(earlier))
        {
            "A block's own fence or atomic orders nothing between blocks, so use `__threadfence()` and the atomics with no `_block`"
        } else if u64::from(earlier.block) != self.block.number
            && self.machine.time.has_fence(earlier, crate::code::Scope::Device)
        {
            "To hand data to another block, write it, then call `__threadfence()`, and `__syncthreads()` if other warps wrote too, and only then set the flag"
        } else if u64::from(earlier.block) != self.block.number {
            "Blocks run in any order, so give each its own elements, or use atomics"
        } else if launch.threads.iter().product::<u32>() as usize <= WARP {
            "Give each thread its own elements, use atomics, or put `__syncwarp()` between the two"
        } else {
            "Give each thread its own elements, use atomics, or put `__syncthreads()` between the two, after any wait for a `cp.async`"
        };
        self.fault(request.path.pc, lane, format!("has a race when it {verb} {what}"))
            .and(format_args!(
                "Nothing orders that with the {} by block {}, thread {}, at {}",
                if was_write { "write" } else { "read" },
                name(earlier.block.into(), launch.blocks),
                name(earlier.thread() as u64, launch.threads),
                self.machine.code.place(earlier.pc())
            ))
            .and(cure)
            .found_by(Check::Races)
    }

    /// The place of the first of some lanes' accesses, and all of them that can be made there.
    #[inline]
    fn group(
        &mut self,
        request: &Request,
        addresses: &Values,
        mask: u32,
    ) -> Outcome<(Place, u64, u32)> {
        let (lane, bytes) = (mask.trailing_zeros() as usize % WARP, request.bytes);
        let address = addresses[lane];
        let place = self
            .place(request, lane, address)
            .map_err(|what| self.bad_access(request, lane, &what))?;
        if address & (bytes as u64 - 1) != 0 {
            let what = format!(
                "{} at an address that is not a multiple of {bytes}, as that access needs",
                self.describe(place, address, bytes)
            );
            return Err(self.bad_access(request, lane, &what));
        }
        let (start, len) = match place {
            Place::View(index) => match &self.machine.global.views[index].region {
                region if request.writes && !region.is_writable() => {
                    let why = if region.sort == Sort::Constant {
                        "`__constant__`"
                    } else {
                        "a `&[T]` and so read-only"
                    };
                    let what = format!("{}, which is {why}", region.describe(address, bytes));
                    return Err(self.bad_access(request, lane, &what));
                }
                region => (region.start, region.len),
            },
            Place::Shared(index) => {
                (self.shared_region(index).start, self.block.shared[index].0.len())
            }
            Place::Parameters => (window::PARAMETERS, self.machine.parameters.len()),
            Place::Local => {
                let shortest =
                    lanes(mask).map(|lane| self.warp.lanes[lane].local.len()).min().unwrap_or(0);
                (window::LOCAL + LOCAL_START, shortest)
            }
        };
        let end = (len + 1).saturating_sub(bytes) as u64;
        let fits = |address: u64| {
            (address.wrapping_sub(start) < end) && (address & (bytes as u64 - 1) == 0)
        };
        let all_fit = addresses.iter().fold(true, |all, &address| all & fits(address));
        Ok((
            place,
            start,
            if all_fit { mask } else { mask & lanes_where(addresses, fits) | 1 << lane },
        ))
    }

    /// The cause for the fresh bytes among those that some lanes read in one place. `None` if none is marked at all.
    #[inline]
    fn fresh_cause(
        &mut self,
        request: &Request,
        place: Place,
        addresses: &Values,
        (start, mask): (u64, u32),
    ) -> Option<u8> {
        let marks = match place {
            _ if !self.machine.launch.checks.unwritten => return None,
            Place::View(index) => {
                std::slice::from_ref(&*self.machine.global.open(index, &mut self.machine.causes).2)
            }
            Place::Shared(index) => std::slice::from_ref(&self.block.shared[index].2),
            Place::Parameters => return None,
            Place::Local => &self.warp.local_marks,
        };
        let first = |lane: usize| {
            let marked = marks[lane % marks.len()]
                .first((addresses[lane] - start) as usize, request.bytes)?;
            Some(addresses[lane] + marked as u64)
        };
        let address = marks.iter().any(Marks::has_any).then(|| lanes(mask).find_map(first))??;
        Some(self.cause_at(request.path.pc, |this| {
            format!("read {}, which nothing had written", this.describe(place, address, 1))
        }))
    }

    /// Checks each lane's access, and has `act` make those to each place.
    pub(super) fn visit(
        &mut self,
        request: &Request,
        addresses: &Values,
        act: &mut dyn FnMut(Group<'_>, &mut [Row]) -> Noted,
    ) -> Outcome {
        let Path { pc, mut mask } = request.path;
        let (number, now) = (self.block.number as u32, self.machine.time.now);
        let record =
            Record::new(number, now, self.warp.first_thread, pc, Kind::from(request.strength));
        while mask != 0 {
            let (place, start, group) = self.group(request, addresses, mask)?;
            mask &= !group;
            let fresh = if request.reads {
                self.fresh_cause(request, place, addresses, (start, group))
            } else {
                None
            };
            let (all, shadow, marks) = match place {
                Place::View(index) => {
                    let (bytes, shadow, marks) =
                        self.machine.global.open(index, &mut self.machine.causes);
                    (Some(bytes), shadow, std::slice::from_mut(marks))
                }
                Place::Shared(index) => {
                    let (bytes, shadow, marks) = &mut self.block.shared[index];
                    (Some(&bytes[..]), Some(shadow), std::slice::from_mut(marks))
                }
                Place::Parameters => (Some(&self.machine.parameters[..]), None, &mut [][..]),
                Place::Local => (None, None, &mut self.warp.local_marks[..]),
            };
            if request.writes && shadow.is_some() {
                match group {
                    u32::MAX => self.warp.last_write = [pc + 1; WARP],
                    _ => lanes(group).for_each(|lane| self.warp.last_write[lane] = pc + 1),
                }
                if self.machine.code.functions.len() > 1 {
                    for lane in lanes(group) {
                        self.warp.lanes[lane].wrote_in = self.warp.lanes[lane].outer_call();
                    }
                }
            }
            let (is_shared, len) = (matches!(place, Place::Shared(_)), request.bytes);
            let judge = Judge::new(
                &self.block.order,
                &self.machine.time,
                self.warp.first_thread / WARP,
                is_shared,
            );
            let watch = shadow
                .filter(|_| self.machine.launch.checks.races)
                .map(|shadow| (shadow, Accesses { addresses, bytes: len, first: record, judge }));
            let group = Group {
                mask: group,
                is_shared,
                addresses,
                len,
                start,
                all,
                lanes: &self.warp.lanes,
                watch,
                marks,
                registers: &mut self.warp.marks,
                fresh,
            };
            if let Err((lane, race)) = act(group, &mut self.warp.rows) {
                return Err(self.race(
                    request,
                    lane,
                    &self.describe(place, addresses[lane], len),
                    race,
                ));
            }
        }
        Ok(())
    }
}
