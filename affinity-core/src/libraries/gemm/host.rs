//! The simulator's matrix product.

use super::element::is_zero;
use super::product::{Matrix, Product};
use crate::driver::host::HostMemory;
use crate::libraries::element::Number;
use crate::libraries::shape::count;

fn index(stored: &Matrix, matrix: usize, row: usize, column: usize) -> usize {
    let (along, across) = if stored.transposed { (column, row) } else { (row, column) };
    matrix * stored.stride + across * count(stored.leading) + along
}

/// Multiplies the next two buffers into the third.
///
/// `before` gets an element's row and its part of `alpha * A * B`. `after` gets that result with `beta * C` added.
pub(crate) fn multiply<T: Number, C: Number>(
    memory: &mut HostMemory<'_>,
    product: &Product,
    before: impl Fn(usize, f64) -> f64,
    after: impl Fn(f64) -> f64,
) {
    let (a, b, c) = (memory.slice::<T>(), memory.slice::<T>(), memory.slice_mut::<C>());
    let (a, b) = product.operands(a, b);
    let (m, k) = (count(product.m), count(product.k));
    for (matrix, column) in
        (0..count(product.batch)).flat_map(|one| (0..count(product.n)).map(move |col| (one, col)))
    {
        let factors: Vec<f64> =
            (0..k).map(|i| b[index(&product.b, matrix, i, column)].widen()).collect();
        // Either way `a` is read in the order in which it is stored.
        let mut sums = vec![-0.0; m];
        if product.a.transposed {
            for (row, sum) in sums.iter_mut().enumerate().filter(|_| k > 0) {
                let line = &a[index(&product.a, matrix, row, 0)..];
                *sum = line.iter().zip(&factors).map(|(a, b)| a.widen() * b).sum();
            }
        } else {
            for (i, b) in factors.iter().enumerate().filter(|_| m > 0) {
                let line = &a[index(&product.a, matrix, 0, i)..];
                sums.iter_mut().zip(line).for_each(|(sum, a)| *sum += a.widen() * b);
            }
        }
        for (row, sum) in sums.into_iter().enumerate() {
            let target = &mut c[index(&product.c, matrix, row, column)];
            let mut value = before(row, product.alpha * sum);
            // As in the libraries, a zero `beta` hides a NaN in `C`.
            if !is_zero::<C>(product.beta) {
                value += product.beta * target.widen();
            }
            *target = C::narrow(after(value));
        }
    }
}
