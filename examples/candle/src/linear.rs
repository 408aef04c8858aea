//! A linear layer on a pooled cuBLASLt handle: `gelu(x * w^T + bias)`, in fp8 too.

use affinity_core::blas_lt::{Element, Epilogue, Gemm, Input};
use affinity_core::{ANY, Device, on_device};
use candle_core::cuda::CudaDType;
use candle_core::op::BackpropOp;
use candle_core::{CudaStorage, Error, Result, Storage, Tensor};

use crate::op::view;

pub struct Linear {
    pub weights: Tensor,
    pub bias: Tensor,
    /// For fp8: that of the input, and that of the weights.
    pub scales: Option<Tensor>,
}

impl Linear {
    /// The input and the weights are `T`s, and the bias and the result are `C`s.
    #[on_device(Device::<ANY>::from_cudarc(&x.device().as_cuda_device()?.cuda_stream())? as gpu, handles(blas_lt), map_err = Error::wrap)]
    pub fn forward<T: CudaDType + Input<C>, C: CudaDType + Element>(
        &self,
        x: &Tensor,
    ) -> Result<Tensor> {
        let ((m, k), n, dev) = (x.dims2()?, self.weights.dim(0)?, x.device().as_cuda_device()?);
        let [x, w, bias] = [x, &self.weights, &self.bias].map(Tensor::storage_and_layout);
        let (x, w) = (gpu.borrow_cudarc(&view::<T>(&x)?)?, gpu.borrow_cudarc(&view::<T>(&w)?)?);
        let bias = gpu.borrow_cudarc(&view::<C>(&bias)?)?;
        let (shape, epilogue) =
            (Gemm::new(m, n, k).transpose_b(), Epilogue::new().bias(&bias).gelu());
        let mut y = gpu.scratch::<C>(m * n)?;
        if let Some(scales) = self.scales.as_ref().map(Tensor::storage_and_layout) {
            let scales = gpu.borrow_cudarc(&view::<f32>(&scales)?)?;
            let (of_x, of_w) = (scales.try_slice(..1)?, scales.try_slice(1..)?);
            blas_lt.matmul(shape, &x, &w, &mut y, epilogue.scales(&of_x, &of_w))?;
        } else {
            blas_lt.matmul(shape, &x, &w, &mut y, epilogue)?;
        }
        let y = CudaStorage::wrap_cuda_slice(y.into_cudarc(&dev.cuda_stream())?, dev.clone());
        Ok(Tensor::from_storage(Storage::Cuda(y), (m, n), BackpropOp::none(), false))
    }
}
