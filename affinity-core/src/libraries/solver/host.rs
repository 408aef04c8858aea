//! The simulator's stand-ins for cuSOLVER. Matrices are column-major, and a status is cuSOLVER's `devInfo`.

use super::Method;
use crate::driver::host::HostMemory;
use crate::libraries::element::Number;

pub(super) fn factor<T: Number>(memory: &mut HostMemory<'_>, method: Method, n: usize) {
    let (matrix, report) = (memory.slice_mut::<T>(), memory.slice_mut::<i32>());
    report[n] = match method {
        Method::Cholesky => potrf(n, matrix),
        Method::Lu => getrf(n, matrix, report),
    };
}

pub(super) fn apply<T: Number>(memory: &mut HostMemory<'_>, method: Method, n: usize) {
    let (matrix, pivots) = (memory.slice::<T>(), memory.slice());
    match method {
        Method::Cholesky => potrs(n, matrix, memory.slice_mut()),
        Method::Lu => getrs_transposed(n, matrix, pivots, memory.slice_mut()),
    }
}

fn one_based(index: usize) -> i32 {
    i32::try_from(index + 1).expect("the order of the matrix fits in 32 bits")
}

/// Replaces the lower triangle with its Cholesky factor.
fn potrf<T: Number>(n: usize, a: &mut [T]) -> i32 {
    for column in 0..n {
        for row in column..n {
            let known: f64 =
                (0..column).map(|k| a[k * n + row].widen() * a[k * n + column].widen()).sum();
            let rest = a[column * n + row].widen() - known;
            if row == column && rest <= 0.0 {
                return one_based(column);
            }
            let diagonal = a[column * n + column].widen();
            a[column * n + row] =
                T::narrow(if row == column { rest.sqrt() } else { rest / diagonal });
        }
    }
    0
}

/// Replaces the matrix with its LU factors.
fn getrf<T: Number>(n: usize, a: &mut [T], pivots: &mut [i32]) -> i32 {
    for step in 0..n {
        let size = |row: &usize| a[step * n + row].widen().abs();
        let pivot = (step..n).max_by(|x, y| size(x).total_cmp(&size(y))).unwrap_or(step);
        if size(&pivot) == 0.0 {
            return one_based(step);
        }
        pivots[step] = one_based(pivot);
        a.chunks_mut(n).for_each(|column| column.swap(step, pivot));
        for row in step + 1..n {
            let factor = a[step * n + row].widen() / a[step * n + step].widen();
            a[step * n + row] = T::narrow(factor);
            for column in a.chunks_mut(n).skip(step + 1) {
                column[row] = T::narrow(column[row].widen() - factor * column[step].widen());
            }
        }
    }
    0
}

/// Solves with a lower and then an upper triangle, each given by row and column.
fn substitute<T: Number>(
    x: &mut [T],
    lower: impl Fn(usize, usize) -> f64,
    upper: impl Fn(usize, usize) -> f64,
) {
    for row in 0..x.len() {
        let known: f64 = (0..row).map(|k| lower(row, k) * x[k].widen()).sum();
        x[row] = T::narrow((x[row].widen() - known) / lower(row, row));
    }
    for row in (0..x.len()).rev() {
        let known: f64 = (row + 1..x.len()).map(|k| upper(row, k) * x[k].widen()).sum();
        x[row] = T::narrow((x[row].widen() - known) / upper(row, row));
    }
}

fn potrs<T: Number>(n: usize, factor: &[T], sides: &mut [T]) {
    let lower = |row: usize, column: usize| factor[column * n + row].widen();
    sides.chunks_mut(n).for_each(|x| substitute(x, lower, |row, column| lower(column, row)));
}

/// Solves with the transpose of the matrix that was factored.
fn getrs_transposed<T: Number>(n: usize, factors: &[T], pivots: &[i32], sides: &mut [T]) {
    let at = |row: usize, column: usize| factors[row * n + column].widen();
    for x in sides.chunks_mut(n) {
        substitute(x, at, |row, column| if row == column { 1.0 } else { at(row, column) });
        for (step, pivot) in pivots[..n].iter().enumerate().rev() {
            x.swap(step, pivot.unsigned_abs() as usize - 1);
        }
    }
}
