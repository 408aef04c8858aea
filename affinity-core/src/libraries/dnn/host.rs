//! The simulator's stand-ins for cuDNN's functions.

use super::convolution::Conv2d;
use crate::Float;
use crate::driver::host::HostMemory;

pub(super) fn softmax<T: Float>(memory: &mut HostMemory<'_>, width: usize) {
    for (x, y) in memory.slice::<T>().chunks(width).zip(memory.slice_mut::<T>().chunks_mut(width)) {
        let top = x.iter().map(|x| x.widen()).fold(f64::NEG_INFINITY, f64::max);
        let weight = |x: &T| (x.widen() - top).exp();
        let total: f64 = x.iter().map(weight).sum();
        x.iter().zip(y).for_each(|(x, y)| *y = T::narrow(weight(x) / total));
    }
}

pub(super) fn conv2d<T: Float>(memory: &mut HostMemory<'_>, shape: &Conv2d, output: [usize; 4]) {
    let (x, filter) = (memory.slice::<T>(), memory.slice::<T>());
    let ([_, channels, height, width], size) = (shape.input, filter.len() / shape.filter[0]);
    for (index, y) in memory.slice_mut::<T>().iter_mut().enumerate() {
        let [image, kernel, row, column] = coordinates(index, output);
        let term = |(tap, weight): (usize, &T)| {
            let [_, channel, down, across] = coordinates(tap, shape.filter);
            let at = |axis: usize, step: usize, tap: usize, end: usize| {
                (step * shape.stride[axis] + tap * shape.dilation[axis])
                    .checked_sub(shape.padding[axis])
                    .filter(|&at| at < end)
            };
            let (row, column) = (at(0, row, down, height)?, at(1, column, across, width)?);
            let input = x[((image * channels + channel) * height + row) * width + column];
            Some(weight.widen() * input.widen())
        };
        *y = T::narrow(filter[kernel * size..][..size].iter().enumerate().filter_map(term).sum());
    }
}

fn coordinates(index: usize, [_, channels, height, width]: [usize; 4]) -> [usize; 4] {
    let (plane, line) = (index / (height * width), index / width);
    [plane / channels, plane % channels, line % height, index % width]
}
