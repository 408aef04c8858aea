//! A checked product, in the libraries' column-major terms.

use std::ffi::c_int;
use std::hash::{Hash, Hasher};

use super::element::is_zero;
use crate::libraries::element::Number;
use crate::libraries::shape::count;
use crate::{Error, Result};

/// A column-major matrix as it is stored: `lines` columns of `line` elements.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Matrix {
    pub(crate) line: c_int,
    pub(crate) lines: c_int,
    pub(crate) leading: c_int,
    pub(super) stride: usize,
    pub(crate) transposed: bool,
}

impl Matrix {
    /// From its first element to past its last. It is not empty.
    #[inline]
    pub(super) fn span(&self) -> usize {
        count(self.leading) * (count(self.lines) - 1) + count(self.line)
    }

    /// Matrices are apart if they follow each other, or lie side by side within the leading dimension.
    pub(super) fn overlaps(&self, batch: usize) -> bool {
        let (line, stride) = (count(self.line), self.stride);
        stride < self.span() && (stride < line || (batch - 1) * stride + line > count(self.leading))
    }

    /// Its `cublasOperation_t`.
    #[inline]
    pub(crate) fn operation(&self) -> c_int {
        self.transposed.into()
    }

    #[inline]
    pub(crate) fn stride(&self) -> i64 {
        self.stride.cast_signed() as i64
    }
}

/// A [`Gemm`](super::shape::Gemm) that fits its buffers.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub(crate) m: c_int,
    pub(crate) n: c_int,
    pub(crate) k: c_int,
    pub(crate) batch: c_int,
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    pub(crate) c: Matrix,
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    pub(super) swapped: bool,
}

impl Hash for Product {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { m, n, k, batch, a, b, c, alpha, beta, swapped } = *self;
        (m, n, k, batch, a, b, c, alpha.to_bits(), beta.to_bits(), swapped).hash(state);
    }
}

impl Product {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.m == 0 || self.n == 0 || self.batch == 0
    }

    /// The caller's `a` and `b` as this product's.
    #[inline]
    pub(crate) fn operands<V>(&self, a: V, b: V) -> (V, V) {
        if self.swapped { (b, a) } else { (a, b) }
    }

    /// The part for `n` columns from `first` on, and where that starts in the caller's three buffers. `b` is not transposed.
    #[cfg(feature = "cublas")]
    pub(crate) fn columns(self, first: c_int, n: c_int) -> (Self, [usize; 3]) {
        let (b, c) = (Matrix { lines: n, ..self.b }, Matrix { lines: n, ..self.c });
        let (a_start, b_start) = self.operands(0, count(first) * count(b.leading));
        (Self { n, b, c, ..self }, [a_start, b_start, count(first) * count(c.leading)])
    }

    /// Checks that the rows, leading dimensions and strides of `a`, `b` and `c` come in these multiples.
    pub(crate) fn check_multiples(
        &self,
        call: &str,
        element: &str,
        multiples: [usize; 3],
    ) -> Result<()> {
        let (a, b) = self.operands(self.a, self.b);
        let matrices = [("a", a), ("b", b), ("c", self.c)];
        for ((name, matrix), multiple) in matrices.into_iter().zip(multiples) {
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
    pub(crate) fn has_no_terms<T: Number>(&self) -> bool {
        self.k == 0 || is_zero::<T>(self.alpha)
    }

    /// For a product that [has no terms](Self::has_no_terms): the same result with no shortcut, from
    /// operands that both are this many zeros.
    pub(crate) fn over_zeros<T>(self) -> (Self, usize) {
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
}
