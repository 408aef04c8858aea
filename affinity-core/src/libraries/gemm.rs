//! The shape of a matrix product, as cuBLAS and cuBLASLt both take it.

use std::ffi::c_int;

use half::{bf16, f16};

use super::element::{Number, is_double, is_zero};
use super::library::Status;
use super::shape::{at_least, count, int};
use crate::context::slot::Slot;
use crate::{Error, Result};

/// What a matrix product works on: `f32`, `f64`, and the `half` crate's `f16` and `bf16`, whose compute
/// type is `f32`.
#[diagnostic::on_unimplemented(
    message = "a matrix product works on `f32`, `f64`, `f16` and `bf16`, not on `{Self}`",
    note = "the library's `with_raw` reaches its functions for other types"
)]
pub trait Element: Number {}
#[diagnostic::do_not_recommend]
impl Element for f32 {}
#[diagnostic::do_not_recommend]
impl Element for f64 {}

macro_rules! halves {
    ($($half:ty: $data_type:literal),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Element for $half {}

        impl Number for $half {
            const DATA_TYPE: c_int = $data_type;

            #[inline]
            fn widen(self) -> f64 {
                self.to_f32_const().into()
            }

            fn narrow(value: f64) -> Self {
                Self::from_f64(value)
            }
        }
    )*};
}
halves!(f16: 2, bf16: 14);

/// `CUBLAS_COMPUTE_32I`, `CUBLAS_COMPUTE_64F` or `CUBLAS_COMPUTE_32F`, for a result of this type.
pub(super) fn compute_type<T: Number>() -> c_int {
    if T::IS_INTEGER {
        72
    } else if is_double::<T>() {
        70
    } else {
        68
    }
}

/// The workspace that NVIDIA recommends for this GPU.
pub(super) fn workspace_size(slot: &Slot) -> usize {
    if slot.properties.capability.0 >= 9 { 32 << 20 } else { 4 << 20 }
}

pub(super) const STATUSES: &[(Status, &str)] = &[
    (1, "NOT_INITIALIZED"),
    (3, "ALLOC_FAILED"),
    (7, "INVALID_VALUE"),
    (8, "ARCH_MISMATCH"),
    (11, "MAPPING_ERROR"),
    (13, "EXECUTION_FAILED"),
    (14, "INTERNAL_ERROR"),
    (15, "NOT_SUPPORTED"),
];

/// The shape and factors of `C = alpha * A * B + beta * C`, where `A` is `m` by `k`, `B` is `k` by
/// `n` and `C` is `m` by `n`.
///
/// It starts as one product of dense, row-major matrices, with `alpha` 1 and `beta` 0. A buffer may
/// be longer than its matrix.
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
    pub(super) fn check(&self, call: &str, lengths: [usize; 3]) -> Result<Product> {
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

/// A column-major matrix as it is stored: `lines` columns of `line` elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub(super) line: c_int,
    pub(super) lines: c_int,
    pub(super) leading: c_int,
    stride: usize,
    transposed: bool,
}

impl Matrix {
    /// From its first element to past its last. It is not empty.
    #[inline]
    fn span(&self) -> usize {
        count(self.leading) * (count(self.lines) - 1) + count(self.line)
    }

    /// Matrices are apart if they follow each other, or lie side by side within the leading dimension.
    fn overlaps(&self, batch: usize) -> bool {
        let (line, stride) = (count(self.line), self.stride);
        stride < self.span() && (stride < line || (batch - 1) * stride + line > count(self.leading))
    }

    pub(super) fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// Its `cublasOperation_t`.
    #[inline]
    pub(super) fn operation(&self) -> c_int {
        self.transposed.into()
    }

    #[inline]
    pub(super) fn stride(&self) -> i64 {
        self.stride.cast_signed() as i64
    }

    fn index(&self, matrix: usize, row: usize, column: usize) -> usize {
        let (along, across) = if self.transposed { (column, row) } else { (row, column) };
        matrix * self.stride + across * count(self.leading) + along
    }
}

/// A [`Gemm`] that fits its buffers, in the libraries' column-major terms.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub(super) m: c_int,
    pub(super) n: c_int,
    pub(super) k: c_int,
    pub(super) batch: c_int,
    pub(super) a: Matrix,
    pub(super) b: Matrix,
    pub(super) c: Matrix,
    pub(super) alpha: f64,
    pub(super) beta: f64,
    swapped: bool,
}

impl Product {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.m == 0 || self.n == 0 || self.batch == 0
    }

    /// The caller's `a` and `b` as this product's.
    #[inline]
    pub(super) fn operands<V>(&self, a: V, b: V) -> (V, V) {
        if self.swapped { (b, a) } else { (a, b) }
    }

    /// The part for `n` columns from `first` on, and where that starts in the caller's three buffers. `b` is not transposed.
    #[cfg(feature = "cublas")]
    pub(super) fn columns(self, first: c_int, n: c_int) -> (Self, [usize; 3]) {
        let (b, c) = (Matrix { lines: n, ..self.b }, Matrix { lines: n, ..self.c });
        let (a_start, b_start) = self.operands(0, b.index(0, 0, count(first)));
        (Self { n, b, c, ..self }, [a_start, b_start, c.index(0, 0, count(first))])
    }

    /// Checks that the rows, leading dimensions and strides of `a`, `b` and `c` come in these multiples.
    pub(super) fn check_multiples(
        &self,
        call: &str,
        element: &str,
        multiples: [usize; 3],
    ) -> Result<()> {
        let (a, b) = self.operands(self.a, self.b);
        for ((name, matrix), multiple) in
            [("a", a), ("b", b), ("c", self.c)].into_iter().zip(multiples)
        {
            let sizes = [
                ("stored rows or columns", count(matrix.line)),
                ("a leading dimension", count(matrix.leading)),
                ("a stride", matrix.stride),
            ];
            if matrix.line > 0
                && let Some((what, size)) =
                    sizes.iter().find(|size| !size.1.is_multiple_of(multiple))
            {
                return Err(Error::invalid(format!(
                    "`{call}` of {element} was given {what} of {size} elements for `{name}`; pad to a multiple of {multiple}"
                )));
            }
        }
        Ok(())
    }

    /// Whether `A` and `B` add nothing to the result. The libraries' shortcuts for that differ by
    /// shape: some leave `C` unscaled, skip the bias, or let a NaN in `A` through.
    #[inline]
    pub(super) fn has_no_terms<T: Number>(&self) -> bool {
        self.k == 0 || is_zero::<T>(self.alpha)
    }

    /// For a product that [has no terms](Self::has_no_terms): the same result with no shortcut, from
    /// operands that both are this many zeros.
    pub(super) fn over_zeros<T>(self) -> (Self, usize) {
        if size_of::<T>() == 1 {
            // The one layout that every such type has.
            let along_k =
                |lines, transposed| Matrix { line: 16, lines, leading: 16, stride: 0, transposed };
            let (a, b) = (along_k(self.m, true), along_k(self.n, false));
            return (Self { k: 16, alpha: 1.0, a, b, ..self }, 16 * count(self.m.max(self.n)));
        }
        let dense =
            |line, lines| Matrix { line, lines, leading: line, stride: 0, transposed: false };
        let product = Self { k: 1, alpha: 1.0, a: dense(self.m, 1), b: dense(1, self.n), ..self };
        (product, count(self.m.max(self.n)))
    }

    /// The host body. `finish` gets an element's row, its part of `alpha * A * B`, and its old value.
    pub(super) fn compute<T: Number, C: Number>(
        &self,
        (a, b, c): (&[T], &[T], &mut [C]),
        finish: impl Fn(usize, f64, C) -> C,
    ) {
        let (a, b) = self.operands(a, b);
        let (m, k) = (count(self.m), count(self.k));
        for (matrix, column) in
            (0..count(self.batch)).flat_map(|one| (0..count(self.n)).map(move |col| (one, col)))
        {
            let factors: Vec<f64> =
                (0..k).map(|i| b[self.b.index(matrix, i, column)].widen()).collect();
            // Either way `a` is read in the order in which it is stored.
            let mut sums = vec![-0.0; m];
            if self.a.transposed {
                for (row, sum) in sums.iter_mut().enumerate().filter(|_| k > 0) {
                    let line = &a[self.a.index(matrix, row, 0)..];
                    *sum = line.iter().zip(&factors).map(|(a, b)| a.widen() * b).sum();
                }
            } else {
                for (i, b) in factors.iter().enumerate().filter(|_| m > 0) {
                    let line = &a[self.a.index(matrix, 0, i)..];
                    sums.iter_mut().zip(line).for_each(|(sum, a)| *sum += a.widen() * b);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                let target = &mut c[self.c.index(matrix, row, column)];
                *target = finish(row, self.alpha * sum, *target);
            }
        }
    }
}
