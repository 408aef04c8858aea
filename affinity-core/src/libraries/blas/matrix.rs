//! Products with a matrix.

use super::{Api, Blas, Gemm, Input, Output, types};
use crate::libraries::aligned;
use crate::libraries::element::{Number, by_precision, pointer};
use crate::libraries::gemm::element::{Factor, compute_type};
use crate::libraries::gemm::product::Product;
use crate::libraries::host::stand_in;
use crate::libraries::shape::{exactly, on_device};
use crate::{Active, Buffer, BufferMut, DeviceSlice, Float, Result};

/// `CUBLAS_GEMM_DEFAULT`.
const ANY_ALGORITHM: std::ffi::c_int = -1;

/// The shape and factors of `y = alpha * A * x + beta * y`.
///
/// It starts with a dense, row-major matrix, `alpha` 1 and `beta` 0. The matrix's buffer may be
/// longer than it is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Gemv {
    rows: usize,
    columns: usize,
    alpha: f64,
    beta: f64,
    column_major: bool,
    transposed: bool,
    leading: Option<usize>,
}

impl Gemv {
    /// `y = A * x`, where `x` has `columns` elements and `y` has `rows`.
    #[inline]
    pub const fn new(rows: usize, columns: usize) -> Self {
        let (column_major, transposed) = (false, false);
        Self { rows, columns, alpha: 1.0, beta: 0.0, column_major, transposed, leading: None }
    }

    /// Scales the product. At zero, `A` and `x` are not read and may hold anything.
    #[inline]
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Adds this multiple of what `y` held. At zero, `y` is not read and may hold anything.
    #[inline]
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: beta.into(), ..self }
    }

    /// The matrix is stored column by column.
    #[inline]
    pub const fn column_major(self) -> Self {
        Self { column_major: true, ..self }
    }

    /// The buffer `a` holds the transpose of `A`, which is `columns` by `rows`.
    #[inline]
    pub const fn transpose_a(self) -> Self {
        Self { transposed: true, ..self }
    }

    /// The elements from one stored row to the next, or from column to column.
    #[inline]
    pub const fn leading(self, leading: usize) -> Self {
        Self { leading: Some(leading), ..self }
    }

    /// The same as a column-major product whose `B` and `C` have one column.
    #[inline]
    fn as_gemm(&self) -> Gemm {
        let gemm = Gemm::new(self.rows, 1, self.columns).column_major();
        let gemm = if self.column_major == self.transposed { gemm.transpose_a() } else { gemm };
        let gemm = self.leading.map_or(gemm, |a| gemm.leading(a, self.columns, self.rows));
        gemm.alpha(self.alpha).beta(self.beta)
    }
}

impl<const N: usize, S: Active> Blas<'_, N, S> {
    /// Queues the product of a matrix and a vector.
    #[inline]
    pub fn gemv<T: Float>(
        &self,
        shape: Gemv,
        a: &(impl Buffer<N, T> + ?Sized),
        x: &(impl Buffer<N, T> + ?Sized),
        y: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (a, x, y) = (a.as_device_slice(), x.as_device_slice(), y.as_device_slice_mut());
        on_device(self.gpu, [a.slot(), x.slot(), y.slot()])?;
        exactly("gemv", "x", x.len(), shape.columns)?;
        exactly("gemv", "y", y.len(), shape.rows)?;
        let product = shape.as_gemm().check("gemv", [a.len(), x.len(), y.len()])?;
        if product.is_empty() || product.has_no_terms::<T>() {
            return self.degenerate::<T, T>(product, y);
        }
        let (from, to, matrix) = (x.address(), y.address(), product.a);
        let (alpha, beta) = (Factor::new::<T>(product.alpha), Factor::new::<T>(product.beta));
        let (alpha, beta) = (pointer(&alpha), pointer(&beta));
        let (name, gemv) = by_precision!(T, Api, cublasSgemv_v2, cublasDgemv_v2);
        let uses = [a.read_by(self.gpu)?, x.read_by(self.gpu)?, y.written_by(self.gpu)?];
        self.submit((name, product), uses, |object, uses| {
            let (op, m, n, lda) = (matrix.operation(), matrix.line, matrix.lines, matrix.leading);
            // SAFETY: `check` has fitted the shape to the three buffers.
            let native = |api: &Api, raw| unsafe {
                gemv(api)(raw, op, m, n, alpha, a.address(), lda, from, 1, beta, to, 1)
            };
            object.run(name, uses, native, stand_in!(super::host::gemm::<T, T>, &product))
        })
    }

    /// Queues a matrix product, or a [batch](Gemm::batch) of them.
    ///
    /// The result has the inputs' type, or is `f32` from `f16` or `bf16`, or `i32` from `i8`. Where Rust cannot infer
    /// which is meant, name the buffer's type, as in `gpu.scratch::<f16>(len)`. The inputs' type is never inferred from the result.
    ///
    /// ```
    /// # use affinity_core::blas::Gemm;
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let (a, b) = (gpu.upload(&[1.0_f32, 2.0])?, gpu.upload(&[3.0, 4.0])?);
    /// let mut c = gpu.scratch(1)?;
    /// gpu.blas()?.gemm(Gemm::new(1, 1, 2), &a, &b, &mut c)?;
    /// assert_eq!(gpu.download(&c)?, [11.0]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// For `i8`, the stored rows of `a` and `b`, their leading dimensions and their strides are multiples of
    /// 4, and `alpha` and `beta` are whole. A row-major `a` is not transposed, nor a column-major `b`.
    /// With a `k` below 128, transpose the other: cuBLAS otherwise needs a call for each 16 rows of a row-major result.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if a buffer is too short for its matrix. [`InvalidInput`](crate::ErrorKind::InvalidInput) if the shape
    /// breaks those rules, or a size does not fit in 32 bits. Nothing is queued then.
    #[inline]
    pub fn gemm<T: Input<C>, C: Output>(
        &self,
        shape: Gemm,
        a: &(impl Buffer<N, T> + ?Sized),
        b: &(impl Buffer<N, T> + ?Sized),
        c: &mut (impl BufferMut<N, C> + ?Sized),
    ) -> Result<()> {
        let (a, b, c) = (a.as_device_slice(), b.as_device_slice(), c.as_device_slice_mut());
        on_device(self.gpu, [a.slot(), b.slot(), c.slot()])?;
        let product = shape.check("gemm", [a.len(), b.len(), c.len()])?;
        if T::IS_INTEGER && !product.is_empty() {
            types::check_integers(&product)?;
        }
        if product.is_empty() || product.has_no_terms::<C>() {
            return self.degenerate::<T, C>(product, c);
        }
        if !T::IS_INTEGER {
            return self.multiply(product, a, b, c);
        }
        let (a, b) = (aligned::input(self.gpu, a)?, aligned::input(self.gpu, b)?);
        types::integer_parts(product).try_for_each(|(part, [in_a, in_b, in_c])| {
            self.multiply(part, &a.slice(in_a..), &b.slice(in_b..), &mut c.slice_mut(in_c..))
        })
    }

    /// A product with no result, or with no terms in its sums.
    #[cold]
    fn degenerate<T: Number, C: Number>(
        &self,
        product: Product,
        c: &mut DeviceSlice<N, C>,
    ) -> Result<()> {
        if product.is_empty() {
            return Ok(());
        }
        let (product, len) = product.over_zeros::<T>();
        let zeros = self.gpu.zeros::<T>(len)?;
        self.multiply(product, &zeros, &zeros, c)
    }

    /// `product` fits the buffers.
    #[inline]
    fn multiply<T: Number, C: Number>(
        &self,
        product: Product,
        a: &DeviceSlice<N, T>,
        b: &DeviceSlice<N, T>,
        c: &mut DeviceSlice<N, C>,
    ) -> Result<()> {
        let ((left, right), to) = (product.operands(a.address(), b.address()), c.address());
        let uses = [a.read_by(self.gpu)?, b.read_by(self.gpu)?, c.written_by(self.gpu)?];
        let Product { m, n, k, batch, a, b, c, .. } = product;
        let (alpha, beta) = (Factor::new::<C>(product.alpha), Factor::new::<C>(product.beta));
        let (alpha, beta) = (pointer(&alpha), pointer(&beta));
        let (op_a, op_b, ty, c_ty, compute) =
            (a.operation(), b.operation(), T::DATA_TYPE, C::DATA_TYPE, compute_type::<C>());
        let (plain, gemm) = by_precision!(T, Api, cublasSgemm_v2, cublasDgemm_v2);
        let is_narrow = size_of::<T>() < size_of::<f32>();
        let name = match (batch, is_narrow) {
            (1, false) => plain,
            (1, true) => "cublasGemmEx",
            _ => "cublasGemmStridedBatchedEx",
        };
        // SAFETY: the shape fits the three buffers, whose elements are of types `ty` and `c_ty`.
        #[rustfmt::skip]
        let native = |api: &Api, raw| unsafe {
            match (batch, is_narrow) {
                (1, false) => gemm(api)(
                    raw, op_a, op_b, m, n, k,
                    alpha, left, a.leading, right, b.leading, beta, to, c.leading,
                ),
                (1, true) => (api.cublasGemmEx)(
                    raw, op_a, op_b, m, n, k,
                    alpha, left, ty, a.leading, right, ty, b.leading, beta, to, c_ty, c.leading,
                    compute, ANY_ALGORITHM,
                ),
                _ => (api.cublasGemmStridedBatchedEx)(
                    raw, op_a, op_b, m, n, k,
                    alpha, left, ty, a.leading, a.stride(), right, ty, b.leading, b.stride(),
                    beta, to, c_ty, c.leading, c.stride(),
                    batch, compute, ANY_ALGORITHM,
                ),
            }
        };
        self.submit((name, (product, ty, c_ty)), uses, |object, uses| {
            object.run(name, uses, native, stand_in!(super::host::gemm::<T, C>, &product))
        })
    }
}
