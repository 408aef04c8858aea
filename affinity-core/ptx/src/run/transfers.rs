//! Loads, stores, atomics and asynchronous copies.

use super::access::Request;
use super::fault::Outcome;
use super::machine::{number, set_number};
use super::marks::{COMPUTED, Mark};
use super::spread::through;
use super::warp::{Path, PendingCopy, Running};
use crate::arithmetic::Mode;
use crate::code::{AsyncCopy, Atomic, Op, Strength, Transfer, window};
use crate::types::{Register, Space, Values, WARP, lanes};

/// With more than this many copies pending, a thread's oldest lands unasked, as any may on a GPU.
const MAX_PENDING: usize = 1024;

const ADDRESS: &str = "an address";

impl Running<'_, '_> {
    /// Notes that these registers hold what some lanes have just polled.
    fn note_poll(
        &mut self,
        addresses: &Values,
        registers: &[Register],
        mask: u32,
        strength: Strength,
    ) {
        // The grid's barrier has an order of its own.
        if window::of(addresses[mask.trailing_zeros() as usize]) != window::GRID {
            self.block.order.poll(self.warp.first_thread / WARP, strength, self.machine.time.now);
        }
        for &register in registers {
            for lane in lanes(mask) {
                self.warp.polls.note(addresses[lane], self.warp.rows[register as usize][lane]);
            }
        }
    }

    fn publish(&mut self) {
        self.machine.time.publish(
            self.block.number as u32,
            self.warp.first_thread / WARP,
            &self.block.order,
        );
    }

    pub(super) fn load(&mut self, transfer: &Transfer, path: Path) -> Outcome {
        self.must_be_written(transfer.address.base, path, ADDRESS)?;
        match transfer.ty.bytes() {
            1 => self.load_of::<1>(transfer, path),
            2 => self.load_of::<2>(transfer, path),
            4 => self.load_of::<4>(transfer, path),
            _ => self.load_of::<8>(transfer, path),
        }
    }

    fn load_of<const N: usize>(&mut self, transfer: &Transfer, path: Path) -> Outcome {
        let Transfer { address, ty, ref registers, strength } = *transfer;
        let (request, addresses) =
            self.request(address, path, N * registers.len(), false, strength);
        let sign = u64::from(ty.is_signed()) << (8 * N - 1);
        let is_uniform = self.warp.rows[address.base as usize].is_uniform();
        self.visit(&request, &addresses, &mut |mut group, rows| {
            for (index, &to) in registers.iter().enumerate() {
                let value =
                    |lane| (number(&group.rest(lane)[index * N..][..N]) ^ sign).wrapping_sub(sign);
                if is_uniform && !group.is_local() {
                    rows[to as usize].set(group.mask, value(group.mask.trailing_zeros() as usize));
                } else {
                    let row = &mut *rows[to as usize];
                    lanes(group.mask).for_each(|lane| row[lane] = value(lane));
                }
                rows[to as usize].marked &= !group.mask;
                for lane in lanes(if group.reads_marks() { group.mask } else { 0 }) {
                    let mark = group.mark(lane, index * N, N);
                    group.registers.set(
                        rows,
                        to,
                        lane,
                        Mark { bits: (mark.bits ^ sign).wrapping_sub(sign), ..mark },
                    );
                }
            }
            group.note_reads()
        })?;
        if strength != Strength::Plain {
            self.note_poll(&addresses, registers, path.mask, strength);
        }
        Ok(())
    }

    pub(super) fn store(&mut self, transfer: &Transfer, path: Path) -> Outcome {
        self.must_be_written(transfer.address.base, path, ADDRESS)?;
        self.block.idleness.has_written |= transfer.address.space != Space::Parameter;
        if transfer.strength != Strength::Plain {
            self.publish();
        }
        match transfer.ty.bytes() {
            1 => self.store_of::<1>(transfer, path),
            2 => self.store_of::<2>(transfer, path),
            4 => self.store_of::<4>(transfer, path),
            _ => self.store_of::<8>(transfer, path),
        }
    }

    fn store_of<const N: usize>(&mut self, transfer: &Transfer, path: Path) -> Outcome {
        let Transfer { address, ref registers, strength, .. } = *transfer;
        let (request, addresses) = self.request(address, path, N * registers.len(), true, strength);
        self.visit(&request, &addresses, &mut |mut group, rows| {
            let unsettled = group.note_settled_writes();
            for lane in lanes(group.mask) {
                if unsettled >> lane & 1 == 1 {
                    group.note_write(lane, &|at| {
                        (rows[registers[at / N] as usize][lane] >> (at % N * 8)) as u8
                    })?;
                }
                for (index, &from) in registers.iter().enumerate() {
                    set_number(&group.rest(lane)[index * N..][..N], rows[from as usize][lane]);
                }
            }
            if group.has_marks() || registers.iter().any(|&from| rows[from as usize].marked != 0) {
                for (index, &from) in registers.iter().enumerate() {
                    for lane in lanes(group.mask) {
                        group.set_mark(lane, index * N, N, group.registers.get(rows, from, lane));
                    }
                }
            }
            Ok(())
        })
    }

    pub(super) fn atomic(&mut self, atomic: &Atomic, path: Path) -> Outcome {
        let Atomic { address, update, mode, spread, to, from, strength, polls } = *atomic;
        self.must_be_written(address.base, path, ADDRESS)?;
        let (request, addresses) = self.request(address, path, mode.ty.bytes(), true, strength);
        let mut has_changed = false;
        self.publish();
        self.visit(&Request { reads: true, ..request }, &addresses, &mut |mut group, rows| {
            let mode = Mode { ftz: mode.ftz && !group.is_shared, ..mode };
            for lane in lanes(group.mask) {
                let (old, [b, c]) =
                    (number(group.bytes(lane)), from.map(|from| rows[from as usize][lane]));
                let new = mode.ty.truncate(update([old, b, c, 0], mode));
                group.note_write(lane, &|at| (new >> (at * 8)) as u8)?;
                set_number(group.bytes(lane), new);
                let (before, [second, third]) = (
                    group.mark(lane, 0, request.bytes),
                    from.map(|from| group.registers.get(rows, from, lane)),
                );
                let after = through(
                    |operands| update(operands, mode),
                    spread,
                    [old, b, c, 0],
                    [before, second, third, Mark::default()],
                );
                group.set_mark(lane, 0, request.bytes, after);
                group.registers.set(rows, to, lane, before);
                rows[to as usize][lane] = old;
                has_changed |= new != old;
            }
            Ok(())
        })?;
        if polls {
            self.note_poll(&addresses, &[to], path.mask, strength);
        }
        if window::of(addresses[path.mask.trailing_zeros() as usize]) == window::GRID {
            self.machine.time.arrive(self.block.number as u32);
        }
        self.block.idleness.has_written |= has_changed;
        Ok(())
    }

    pub(super) fn start_copy(&mut self, copy: &AsyncCopy, path: Path) -> Outcome {
        [copy.from.base, copy.to.base, copy.read]
            .into_iter()
            .try_for_each(|part| self.must_be_written(part, path, ADDRESS))?;
        let bits = u64::from(self.machine.launch.checks.unwritten).wrapping_neg();
        let pending = Mark { bits, cause: COMPUTED | self.pending_cause(path.pc) };
        let (request, sources) = self.request(copy.from, path, copy.bytes, false, Strength::Plain);
        let (write, targets) = self.request(copy.to, path, copy.bytes, true, Strength::Plain);
        for lane in lanes(path.mask) {
            let (path, mut bytes, mut marks) =
                (Path { mask: 1 << lane, ..path }, [0; 16], [Mark::default(); 4]);
            let read = self.warp.rows[copy.read as usize][lane] as u32 as usize;
            if read > copy.bytes {
                return Err(self.fault(
                    path.pc,
                    lane,
                    format!("reads {read} bytes for a `cp.async` of {}", copy.bytes),
                ));
            }
            // Only what is read need be in bounds.
            let step = if read == copy.bytes { read } else { 1 };
            for at in (0..read).step_by(step) {
                let addresses = [sources[lane].wrapping_add(at as u64); WARP];
                self.visit(
                    &Request { path, bytes: step, ..request },
                    &addresses,
                    &mut |mut group, _| {
                        bytes[at..]
                            .iter_mut()
                            .zip(group.bytes(lane))
                            .for_each(|(byte, cell)| *byte = cell.get());
                        for byte in (0..step).filter(|_| group.reads_marks()) {
                            let (mark, word) =
                                (group.mark(lane, byte, 1), &mut marks[(at + byte) / 4]);
                            *word = Mark {
                                bits: word.bits | mark.bits << ((at + byte) % 4 * 8),
                                cause: word.cause.max(mark.cause),
                            };
                        }
                        group.note_reads()
                    },
                )?;
            }
            // It may land at any time from now on, so what came before must be in order already.
            self.visit(&Request { path, ..write }, &targets, &mut |mut group, _| {
                (0..copy.bytes).step_by(4).for_each(|at| group.set_mark(lane, at, 4, pending));
                group.check_write::<false>(lane, &|at| bytes[at])
            })?;
            if self.warp.lanes[lane].copies.len() == MAX_PENDING {
                self.land_oldest(lane)?;
            }
            let state = &mut self.warp.lanes[lane];
            state.copies.push_back(PendingCopy {
                pc: path.pc,
                address: targets[lane],
                bytes,
                marks,
                group: state.groups,
            });
        }
        Ok(())
    }

    pub(super) fn finish_copies(&mut self, groups_left: usize, mask: u32) -> Outcome {
        for lane in lanes(mask) {
            let done = self.warp.lanes[lane].groups.saturating_sub(groups_left);
            while self.warp.lanes[lane].copies.front().is_some_and(|copy| copy.group < done) {
                self.land_oldest(lane)?;
            }
        }
        Ok(())
    }

    fn land_oldest(&mut self, lane: usize) -> Outcome {
        if let Some(PendingCopy { pc, address, bytes, marks, .. }) =
            self.warp.lanes[lane].copies.pop_front()
            && let Op::AsyncCopy(copy) = &self.machine.code.instructions[pc as usize].op
        {
            let path = Path { pc, mask: 1 << lane };
            let (request, _) = self.request(copy.to, path, copy.bytes, true, Strength::Plain);
            self.visit(&request, &[address; WARP], &mut |mut group, _| {
                group.note_write(lane, &|at| bytes[at])?;
                group.bytes(lane).iter().zip(bytes).for_each(|(cell, byte)| cell.set(byte));
                (0..copy.bytes / 4).for_each(|word| group.set_mark(lane, 4 * word, 4, marks[word]));
                Ok(())
            })?;
        }
        Ok(())
    }
}
