//! The simulator's stand-ins for cuBLAS's functions.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::driver::host::HostMemory;
use crate::driver::unwritten::{PATTERN, UNWRITTEN};
use crate::libraries::element::Number;
use crate::libraries::gemm::host::multiply;
use crate::libraries::gemm::product::Product;

pub(super) fn axpy<T: Number>(memory: &mut HostMemory<'_>, alpha: T) {
    for (x, y) in memory.slice::<T>().iter().zip(memory.slice_mut::<T>()) {
        *y = T::narrow(y.widen() + alpha.widen() * x.widen());
    }
}

pub(super) fn scal<T: Number>(memory: &mut HostMemory<'_>, alpha: T) {
    for x in memory.slice_mut::<T>() {
        *x = T::narrow(alpha.widen() * x.widen());
    }
}

pub(super) fn dot<T: Number>(memory: &mut HostMemory<'_>, result: &AtomicU64) {
    let (x, y, mut bits) = (memory.slice::<T>(), memory.slice::<T>(), [0_u64]);
    if [x, y].iter().any(|vector| bytemuck::cast_slice(vector).contains(&PATTERN)) {
        memory.fault =
            Some(format!("{UNWRITTEN}, as the result of `dot`. Write all of both vectors first"));
    }
    let pairs = x.iter().zip(y);
    bytemuck::cast_slice_mut(&mut bits)[0] =
        T::narrow(pairs.map(|(x, y)| x.widen() * y.widen()).sum());
    result.store(bits[0], Ordering::Release);
}

pub(super) fn gemm<T: Number, C: Number>(memory: &mut HostMemory<'_>, product: &Product) {
    multiply::<T, C>(memory, product, |_, value| value, |value| value);
}
