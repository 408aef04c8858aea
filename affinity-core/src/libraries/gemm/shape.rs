//! The shape that a caller gives a product, and checking it against the buffers.

use std::ffi::c_int;

use super::product::{Matrix, Product};
use crate::libraries::shape::{at_least, count, int};
use crate::{Error, Result};

/// The shape and factors of `C = alpha * A * B + beta * C`, where `A` is `m` by `k`, `B` is `k` by
/// `n` and `C` is `m` by `n`.
///
/// It starts as one product of dense, row-major matrices, with `alpha` 1 and `beta` 0. A buffer may
/// be longer than its matrix.
///
/// With `beta` at zero, `C` may hold anything beforehand, NaN included, and with `alpha` at zero so may `A` and `B`. With `alpha` or
/// `k` at zero, `C` is scaled by `beta`, and `matmul` still adds its bias.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    alpha: f64,
    beta: f64,
    column_major: bool,
    transposed: [bool; 2],
    leading: Option<[usize; 3]>,
    batch: usize,
    strides: Option<[usize; 3]>,
}

impl Gemm {
    /// `C = A * B`.
    #[inline]
    pub const fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            m,
            n,
            k,
            alpha: 1.0,
            beta: 0.0,
            column_major: false,
            transposed: [false; 2],
            leading: None,
            batch: 1,
            strides: None,
        }
    }

    /// Scales the product. At zero, `A` and `B` are not read and may hold anything.
    #[inline]
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Adds this multiple of what `C` held. At zero, `C` is not read and may hold anything.
    #[inline]
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: beta.into(), ..self }
    }

    /// All three matrices are stored column by column.
    #[inline]
    pub const fn column_major(self) -> Self {
        Self { column_major: true, ..self }
    }

    /// The buffer `a` holds the transpose of `A`, which is `k` by `m`.
    #[inline]
    pub const fn transpose_a(self) -> Self {
        Self { transposed: [true, self.transposed[1]], ..self }
    }

    /// The buffer `b` holds the transpose of `B`, which is `n` by `k`.
    #[inline]
    pub const fn transpose_b(self) -> Self {
        Self { transposed: [self.transposed[0], true], ..self }
    }

    /// The elements from one stored row to the next in each buffer, or from column to column.
    #[inline]
    pub const fn leading(self, a: usize, b: usize, c: usize) -> Self {
        Self { leading: Some([a, b, c]), ..self }
    }

    /// Makes this many products. Each buffer holds its matrices one after another.
    #[inline]
    pub const fn batch(self, count: usize) -> Self {
        Self { batch: count, ..self }
    }

    /// The elements from one matrix of a batch to the next in each buffer. Zero uses one `A` or `B`
    /// for all. The results must not overlap.
    #[inline]
    pub const fn strides(self, a: usize, b: usize, c: usize) -> Self {
        Self { strides: Some([a, b, c]), ..self }
    }

    /// Checks the shape against the lengths of `a`, `b` and `c`.
    #[inline]
    pub(crate) fn check(&self, call: &str, lengths: [usize; 3]) -> Result<Product> {
        let (m, n) = (int(call, "`m`", self.m)?, int(call, "`n`", self.n)?);
        let (k, batch) = (int(call, "`k`", self.k)?, int(call, "the batch", self.batch)?);
        let a = self.matrix(call, 0, (m, k), self.transposed[0], lengths[0])?;
        let b = self.matrix(call, 1, (k, n), self.transposed[1], lengths[1])?;
        let c = self.matrix(call, 2, (m, n), false, lengths[2])?;
        if batch > 1 && m > 0 && n > 0 && c.overlaps(self.batch) {
            return Err(overlap(call, c.stride));
        }
        // A row-major matrix is the column-major form of its transpose, and C' = B' * A'.
        let swapped = !self.column_major;
        let (m, n, a, b) = if swapped { (n, m, b, a) } else { (m, n, a, b) };
        Ok(Product { m, n, k, batch, a, b, c, swapped, alpha: self.alpha, beta: self.beta })
    }

    #[inline]
    fn matrix(
        &self,
        call: &str,
        which: usize,
        (rows, columns): (c_int, c_int),
        transposed: bool,
        length: usize,
    ) -> Result<Matrix> {
        let name = ["a", "b", "c"][which];
        let (line, lines) =
            if self.column_major == transposed { (columns, rows) } else { (rows, columns) };
        let leading = self.leading.map_or(count(line), |leading| leading[which]);
        if leading < count(line) {
            return Err(short_leading(call, name, leading, line));
        }
        let leading = int(call, "a leading dimension", leading.max(1))?;
        let dense = count(leading) * count(lines);
        let mut matrix = Matrix { line, lines, leading, stride: 0, transposed };
        if line > 0 && lines > 0 && self.batch > 0 {
            let stride = self.strides.map_or(dense, |strides| strides[which]);
            let last = (self.batch as u128 - 1) * stride as u128;
            at_least(call, name, length, last + matrix.span() as u128)?;
            // In a batch of two or more it is less than the buffer's length, so it fits.
            matrix.stride = if self.batch > 1 { stride } else { 0 };
        }
        Ok(matrix)
    }
}

#[cold]
fn short_leading(call: &str, name: &str, leading: usize, line: c_int) -> Error {
    Error::invalid(format!(
        "`{call}` was given a leading dimension of {leading} for `{name}`, whose stored rows or \
         columns have {line} elements; make it at least that"
    ))
}

#[cold]
fn overlap(call: &str, stride: usize) -> Error {
    Error::invalid(format!(
        "the results of a batched `{call}` overlap with a stride of {stride} for `c`; \
         make it at least the size of one result"
    ))
}
