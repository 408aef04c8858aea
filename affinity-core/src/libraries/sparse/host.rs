//! The simulator's stand-in for cuSPARSE.

use crate::Float;
use crate::driver::host::HostMemory;

/// At a zero `beta`, `y` has been zeroed.
pub(super) fn spmv<T: Float>(memory: &mut HostMemory<'_>, alpha: T, beta: T) {
    let (rows, columns) = (memory.slice::<u32>(), memory.slice::<u32>());
    let (values, x) = (memory.slice::<T>(), memory.slice::<T>());
    let mut entries = (0..rows.len()).peekable();
    for (row, y) in (0..).zip(memory.slice_mut::<T>()) {
        let own = std::iter::from_fn(|| entries.next_if(|&entry| rows[entry] == row));
        let sum: f64 =
            own.map(|entry| values[entry].widen() * x[columns[entry] as usize].widen()).sum();
        *y = T::narrow(alpha.widen() * sum + beta.widen() * y.widen());
    }
}
