//! cuBLASLt's functions, and its pooled handle.

use std::ffi::{c_int, c_void};

use super::epilogue::Activation;
use crate::Result;
use crate::base::dylib::function_table;
use crate::context::slot::Slot;
use crate::libraries::descriptor::{Descriptor, checked, descriptor};
use crate::libraries::element::{Number, pointer};
use crate::libraries::gemm::element::compute_type;
use crate::libraries::gemm::handles::{STATUSES, workspace_size};
use crate::libraries::gemm::product::{Matrix, Product};
use crate::libraries::handle::{self, Pool};
use crate::libraries::library::{Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};

const DESC_TRANSA: c_int = 3;
const DESC_TRANSB: c_int = 4;
const DESC_EPILOGUE: c_int = 7;
const DESC_BIAS_POINTER: c_int = 8;
/// B's follows it.
const DESC_A_SCALE_POINTER: c_int = 17;
const EPILOGUE_DEFAULT: u32 = 1;
const EPILOGUE_BIAS: u32 = 4;
const LAYOUT_BATCH_COUNT: c_int = 5;
const LAYOUT_STRIDED_BATCH_OFFSET: c_int = 6;
const PREF_MAX_WORKSPACE_BYTES: c_int = 1;
/// Those of B, C and D follow it.
const PREF_MIN_ALIGNMENT_A_BYTES: c_int = 5;

/// A `cublasLtMatmulHeuristicResult_t`, which starts with its algorithm.
type Heuristic = [u64; 12];
type Setter = unsafe extern "C" fn(usize, c_int, *const c_void, usize) -> Status;

/// An [`Epilogue`](super::Epilogue), by the addresses and in the order of the product's operands.
pub(super) struct Fused {
    pub(super) bias: Option<u64>,
    pub(super) scales: Option<[u64; 2]>,
    pub(super) activation: Activation,
}

function_table! {
    pub(super) struct Api {
        fn cublasLtCreate(*mut usize) -> Status;
        fn cublasLtDestroy(usize) -> Status;
        fn cublasLtMatmulDescCreate(*mut usize, c_int, c_int) -> Status;
        fn cublasLtMatmulDescSetAttribute(usize, c_int, *const c_void, usize) -> Status;
        fn cublasLtMatmulDescDestroy(usize) -> Status;
        fn cublasLtMatrixLayoutCreate(*mut usize, c_int, u64, u64, i64) -> Status;
        fn cublasLtMatrixLayoutSetAttribute(usize, c_int, *const c_void, usize) -> Status;
        fn cublasLtMatrixLayoutDestroy(usize) -> Status;
        fn cublasLtMatmulPreferenceCreate(*mut usize) -> Status;
        fn cublasLtMatmulPreferenceSetAttribute(usize, c_int, *const c_void, usize) -> Status;
        fn cublasLtMatmulPreferenceDestroy(usize) -> Status;
        fn cublasLtMatmulAlgoGetHeuristic(
            usize, usize, usize, usize, usize, usize, usize, c_int, *mut Heuristic, *mut c_int,
        ) -> Status;
        fn cublasLtMatmul(
            usize, usize, *const c_void, u64, usize, u64, usize,
            *const c_void, u64, usize, u64, usize, *const Heuristic, u64, usize, usize,
        ) -> Status;
    }
}

library! {
    title: "cuBLASLt", stem: "cublasLt", in_cudarc: true,
    create: "cublasLtCreate" = cublasLtCreate,
    destroy: "cublasLtDestroy" = cublasLtDestroy,
    statuses: STATUSES,
}

/// # Safety
/// `setter` is for this sort of descriptor.
unsafe fn set<V>(
    object: &Object<Api>,
    setter: Setter,
    target: &Descriptor,
    attribute: c_int,
    value: &V,
) -> Result<()> {
    // SAFETY: the descriptor is live, and the library is told the value's size.
    let status = unsafe { setter(target.raw, attribute, pointer(value), size_of::<V>()) };
    object.check("setting an attribute", status)
}

impl Api {
    fn layout<T: Number>(
        &self,
        object: &Object<Self>,
        matrix: &Matrix,
        batch: c_int,
    ) -> Result<Descriptor> {
        let [rows, columns] = [matrix.line, matrix.lines].map(|size| size.unsigned_abs().into());
        // SAFETY: the functions are those of a layout.
        unsafe {
            let layout = descriptor!(
                object,
                self.cublasLtMatrixLayoutCreate(T::DATA_TYPE, rows, columns, matrix.leading.into()),
                cublasLtMatrixLayoutDestroy
            )?;
            if batch > 1 {
                let setter = self.cublasLtMatrixLayoutSetAttribute;
                set(object, setter, &layout, LAYOUT_BATCH_COUNT, &batch)?;
                set(object, setter, &layout, LAYOUT_STRIDED_BATCH_OFFSET, &matrix.stride())?;
            }
            Ok(layout)
        }
    }

    fn operation<T: Number>(
        &self,
        object: &Object<Self>,
        product: &Product,
        fused: &Fused,
    ) -> Result<Descriptor> {
        let scale = if T::IS_DOUBLE { f64::DATA_TYPE } else { f32::DATA_TYPE };
        let setter = self.cublasLtMatmulDescSetAttribute;
        // SAFETY: the functions are those of an operation.
        unsafe {
            let operation = descriptor!(
                object,
                self.cublasLtMatmulDescCreate(compute_type::<T>(), scale),
                cublasLtMatmulDescDestroy
            )?;
            set(object, setter, &operation, DESC_TRANSA, &product.a.operation())?;
            set(object, setter, &operation, DESC_TRANSB, &product.b.operation())?;
            let epilogue = fused.activation as u32 | fused.bias.map_or(0, |_| EPILOGUE_BIAS);
            set(object, setter, &operation, DESC_EPILOGUE, &epilogue.max(EPILOGUE_DEFAULT))?;
            if let Some(bias) = &fused.bias {
                set(object, setter, &operation, DESC_BIAS_POINTER, bias)?;
            }
            for (attribute, scale) in (DESC_A_SCALE_POINTER..).zip(fused.scales.iter().flatten()) {
                set(object, setter, &operation, attribute, scale)?;
            }
            Ok(operation)
        }
    }

    /// What an algorithm may assume about the workspace, and the addresses of A, B, C and D.
    fn preference(&self, object: &Object<Self>, addresses: [u64; 4]) -> Result<Descriptor> {
        let setter = self.cublasLtMatmulPreferenceSetAttribute;
        // SAFETY: the functions are those of a preference.
        unsafe {
            let preference = descriptor!(
                object,
                self.cublasLtMatmulPreferenceCreate(),
                cublasLtMatmulPreferenceDestroy
            )?;
            set(object, setter, &preference, PREF_MAX_WORKSPACE_BYTES, &object.workspace().1)?;
            for (attribute, address) in (PREF_MIN_ALIGNMENT_A_BYTES..).zip(addresses) {
                let alignment = 1_u32 << address.trailing_zeros().min(8);
                set(object, setter, &preference, attribute, &alignment)?;
            }
            Ok(preference)
        }
    }

    /// The descriptors of the operation and of A, B and C, and the best algorithm for these addresses and the workspace.
    #[rustfmt::skip]
    pub(super) fn plan<T: Number, C: Number>(
        &self,
        object: &Object<Self>,
        product: &Product,
        [left, right, to]: [u64; 3],
        fused: &Fused,
    ) -> Result<([Descriptor; 4], Heuristic)> {
        let layout = |matrix| self.layout::<T>(object, matrix, product.batch);
        let (a, b) = (layout(&product.a)?, layout(&product.b)?);
        let c = self.layout::<C>(object, &product.c, product.batch)?;
        let operation = self.operation::<C>(object, product, fused)?;
        let preference = self.preference(object, [left, right, to, to])?;
        let (mut best, mut found) = (Heuristic::default(), 0);
        // SAFETY: the descriptors are live, and there is room for the one result that is asked for.
        unsafe {
            checked!(object, self.cublasLtMatmulAlgoGetHeuristic(
                object.raw, operation.raw, a.raw, b.raw, c.raw, c.raw, preference.raw,
                1, &raw mut best, &raw mut found,
            ))
        }?;
        if found == 0 {
            return Err(handle::error(
                "cuBLASLt has no algorithm for this shape, these types and this epilogue on this GPU (fp8 needs \
                 compute capability 8.9); use `gpu.blas()?.gemm`, and do the rest yourself",
            ));
        }
        Ok(([operation, a, b, c], best))
    }
}

pub(super) static POOL: Pool<LibraryHandle<Api>> = Pool::new();

impl Setup for Api {
    type State = ();

    fn workspace_size(slot: &Slot) -> usize {
        workspace_size(slot)
    }
}
