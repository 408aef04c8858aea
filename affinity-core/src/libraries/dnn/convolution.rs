//! Forward convolution in two dimensions.

use std::collections::HashMap;
use std::ffi::c_int;

use super::Dnn;
use super::api::{Api, Candidate, POOL, TENSOR_NCHW, data_type};
use crate::libraries::aligned;
use crate::libraries::descriptor::{Descriptor, checked, descriptor};
use crate::libraries::element::pointer;
use crate::libraries::host::stand_in;
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};
use crate::libraries::shape::{at_most, exactly, int, on_device, volume};
use crate::{Active, Buffer, BufferMut, DeviceSlice, Error, Float, Result};

const CALL: &str = "conv2d";
const CROSS_CORRELATION: c_int = 1;
const DEFAULT_MATH: c_int = 0;
/// Keeps `f32` from being rounded to TF32.
const FMA_MATH: c_int = 3;
/// It takes any shape, and next to no workspace.
const IMPLICIT_GEMM: c_int = 0;
const ALGORITHMS: c_int = 8;
const MAX_WORKSPACE: usize = 256 << 20;
const MAX_CHOICES: usize = 1024;
/// cuDNN rounds sizes up to tiles of as many as 256 elements, in 32 bits.
const MAX_ELEMENTS: usize = (1 << 31) - 256;

/// The shape of a convolution over dense NCHW tensors. As in neural networks, the filter is not
/// flipped.
///
/// It starts with no padding, and a stride and a dilation of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Conv2d {
    pub(super) input: [usize; 4],
    pub(super) filter: [usize; 4],
    pub(super) padding: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) dilation: [usize; 2],
}

impl Conv2d {
    /// The input is `[images, channels, height, width]`, and the filter is
    /// `[output channels, channels, height, width]`.
    pub const fn new(input: [usize; 4], filter: [usize; 4]) -> Self {
        Self { input, filter, padding: [0; 2], stride: [1; 2], dilation: [1; 2] }
    }

    /// The zeros on each side of the input.
    pub const fn padding(self, height: usize, width: usize) -> Self {
        Self { padding: [height, width], ..self }
    }

    /// The steps that the filter takes.
    pub const fn stride(self, height: usize, width: usize) -> Self {
        Self { stride: [height, width], ..self }
    }

    /// The steps between the filter's taps.
    pub const fn dilation(self, height: usize, width: usize) -> Self {
        Self { dilation: [height, width], ..self }
    }

    /// The output's `[images, channels, height, width]`, if this shape is a valid one. The padded
    /// input, the filter and the output may each have 2^31 - 256 elements.
    pub fn output(&self) -> Result<[usize; 4]> {
        let fits =
            |what, sizes: &[usize]| at_most(CALL, what, volume(CALL, what, sizes)?, MAX_ELEMENTS);
        fits("the input's size", &self.input)?;
        fits("the filter's size", &self.filter)?;
        if self.input[1] != self.filter[1] {
            return Err(Error::invalid(format!(
                "`{CALL}` was given an input of {} channels and a filter for {}; make them agree",
                self.input[1], self.filter[1]
            )));
        }
        let output = [self.input[0], self.filter[0], self.extent(0)?, self.extent(1)?];
        fits("the output's size", &output)?;
        let padded = [self.input[0], self.input[1], self.padded(0), self.padded(1)];
        fits("the padded input's size", &padded).map(|()| output)
    }

    fn padded(&self, axis: usize) -> usize {
        self.padding[axis].saturating_mul(2).saturating_add(self.input[2 + axis])
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        let name = ["height", "width"][axis];
        let (taps, stride, dilation) =
            (self.filter[2 + axis], self.stride[axis], self.dilation[axis]);
        if taps == 0 || stride == 0 || dilation == 0 {
            return Err(Error::invalid(format!(
                "`{CALL}` was given a filter of {name} {taps}, with stride {stride} and dilation \
                 {dilation}; make each at least 1"
            )));
        }
        let padded = self.padded(axis);
        int(CALL, "a padded size", padded)?;
        int(CALL, "a stride or dilation", stride.max(dilation))?;
        let reach = (taps - 1) * dilation + 1;
        padded.checked_sub(reach).map(|room| room / stride + 1).ok_or_else(|| {
            Error::invalid(format!(
                "`{CALL}`'s filter covers a {name} of {reach}, but the padded input has only \
                 {padded}; add padding, or use a smaller filter"
            ))
        })
    }

    /// The descriptors of the input, the filter, the convolution and the output.
    #[rustfmt::skip]
    fn describe<T: Float>(&self, api: &Api, object: &Object<Api>) -> Result<[Descriptor; 4]> {
        let (taps, padding) = (ints(self.filter), ints(self.padding));
        let (stride, dilation, ty) = (ints(self.stride), ints(self.dilation), data_type::<T>());
        let math = if T::IS_DOUBLE { DEFAULT_MATH } else { FMA_MATH };
        let x = api.tensor::<T>(object, ints(self.input))?;
        let y = api.tensor::<T>(object, ints(self.output()?))?;
        // SAFETY: each descriptor is given to the functions of its sort.
        unsafe {
            let filter =
                descriptor!(object, api.cudnnCreateFilterDescriptor(), cudnnDestroyFilterDescriptor)?;
            checked!(object, api.cudnnSetFilter4dDescriptor(
                filter.raw, ty, TENSOR_NCHW, taps[0], taps[1], taps[2], taps[3],
            ))?;
            let convolution = descriptor!(
                object, api.cudnnCreateConvolutionDescriptor(), cudnnDestroyConvolutionDescriptor
            )?;
            checked!(object, api.cudnnSetConvolution2dDescriptor(
                convolution.raw, padding[0], padding[1], stride[0], stride[1],
                dilation[0], dilation[1], CROSS_CORRELATION, ty,
            ))?;
            checked!(object, api.cudnnSetConvolutionMathType(convolution.raw, math))?;
            Ok([x, filter, convolution, y])
        }
    }
}

impl Setup for Api {
    /// The algorithm and workspace size for each shape and data type. Choosing is slow.
    type State = HashMap<(Conv2d, c_int), (c_int, usize)>;
}

/// Sizes that [`Conv2d::output`] has checked.
fn ints<const K: usize>(sizes: [usize; K]) -> [c_int; K] {
    sizes.map(|size| c_int::try_from(size).unwrap_or(c_int::MAX))
}

/// The algorithm that cuDNN expects to be fastest within the limit, and its workspace's size.
#[rustfmt::skip]
fn choose(api: &Api, object: &Object<Api>, operands: &[Descriptor; 4]) -> Result<(c_int, usize)> {
    let [x, filter, convolution, y] = operands.each_ref().map(|operand| operand.raw);
    let (mut candidates, mut found) = ([Candidate::default(); ALGORITHMS as usize], 0);
    // SAFETY: the descriptors are live, and there is room for as many results as are asked for.
    unsafe {
        checked!(object, api.cudnnGetConvolutionForwardAlgorithm_v7(
            object.raw, x, filter, convolution, y, ALGORITHMS, &raw mut found, candidates.as_mut_ptr(),
        ))
    }?;
    let size = |algorithm| {
        let mut bytes = 0;
        // SAFETY: the descriptors are live, and one size is written.
        let status = unsafe {
            (api.cudnnGetConvolutionForwardWorkspaceSize)(
                object.raw, x, filter, convolution, y, algorithm, &raw mut bytes,
            )
        };
        (status, (algorithm, bytes))
    };
    let usable = (0..found).zip(candidates).filter(|(_, candidate)| candidate.status == 0);
    let (status, choice) = usable
        .map(|(_, candidate)| size(candidate.algorithm))
        .find(|&(status, (_, bytes))| status == 0 && bytes <= MAX_WORKSPACE)
        .unwrap_or_else(|| size(IMPLICIT_GEMM));
    object.check("cudnnGetConvolutionForwardWorkspaceSize", status).map(|()| choice)
}

impl<const N: usize, S: Active> Dnn<'_, N, S> {
    /// Queues a forward convolution into `y`, whose shape is [`Conv2d::output`].
    ///
    /// It picks among the algorithms that need at most 256 MiB of workspace.
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a shape that `output` refuses, or a stride or a dilation beyond 2^31 - 1. cuDNN itself refuses
    /// a few `f32` convolutions whose padded input has over 2^30 elements. That error is of kind [`Library`](crate::ErrorKind::Library), leaves the device
    /// usable, and is not predicted by the simulator.
    pub fn conv2d<T: Float>(
        &self,
        shape: Conv2d,
        x: &(impl Buffer<N, T> + ?Sized),
        filter: &(impl Buffer<N, T> + ?Sized),
        y: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (x, filter, y) =
            (x.as_device_slice(), filter.as_device_slice(), y.as_device_slice_mut());
        let gpu = self.gpu;
        on_device(gpu, [x.slot(), filter.slot(), y.slot()])?;
        let output = shape.output()?;
        for (name, buffer, sizes) in
            [("x", x, shape.input), ("filter", filter, shape.filter), ("y", y, output)]
        {
            exactly(CALL, name, buffer.len(), volume(CALL, name, &sizes)?)?;
        }
        if x.is_empty() || y.is_empty() {
            return gpu.zero(y);
        }
        let (x, filter) = (aligned::input(gpu, x)?, aligned::input(gpu, filter)?);
        aligned::update(gpu, y, |y| self.convolve(shape, &x, &filter, y))
    }

    /// The buffers have the shape's sizes, none of which is zero.
    fn convolve<T: Float>(
        self,
        shape: Conv2d,
        x: &DeviceSlice<N, T>,
        filter: &DeviceSlice<N, T>,
        y: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        let (gpu, queue, output) = (self.gpu, self.gpu.queue(), shape.output()?);
        let mut handle = POOL.lease(queue)?;
        let (operands, (algorithm, bytes)) =
            handle.ask(queue, |LibraryHandle { object, state: choices }| {
                object.prepare(|api| {
                    let (operands, key) =
                        (shape.describe::<T>(api, object)?, (shape, data_type::<T>()));
                    if let Some(&choice) = choices.get(&key) {
                        return Ok((operands, choice));
                    }
                    if choices.len() == MAX_CHOICES {
                        choices.clear();
                    }
                    let choice = choose(api, object, &operands)?;
                    choices.insert(key, choice);
                    Ok((operands, choice))
                })
            })?;
        let mut workspace = gpu.scratch::<u8>(bytes)?;
        let (to, work, one, zero) = (y.address(), workspace.address(), T::narrow(1.0), T::zeroed());
        let uses =
            [x.read_by(gpu)?, filter.read_by(gpu)?, y.written_by(gpu)?, workspace.written_by(gpu)?];
        let call = ("cudnnConvolutionForward", (shape, data_type::<T>(), algorithm));
        handle.submit_repeatable(queue, call, uses, |handle, uses| {
            let [input, taps, convolution, result] = operands.each_ref().map(|operand| operand.raw);
            // SAFETY: the descriptors have the buffers' sizes, and the workspace is as large as was
            // asked.
            #[rustfmt::skip]
            let native = |api: &Api, raw| unsafe {
                (api.cudnnConvolutionForward)(
                    raw, pointer(&one), input, x.address(), taps, filter.address(), convolution,
                    algorithm, work, bytes, pointer(&zero), result, to,
                )
            };
            handle.object.run(
                "cudnnConvolutionForward",
                uses,
                native,
                stand_in!(super::host::conv2d::<T>, &shape, output),
            )
        })
    }
}
