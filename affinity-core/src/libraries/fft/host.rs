//! The simulator's stand-in for cuFFT: a complex transform in `f64`, one axis at a time.

use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};

use super::shape::{Shape, Step};
use crate::Float;
use crate::driver::host::HostMemory;

/// Transforms each signal in place.
fn complex(data: &mut [Complex64], Shape { rows, columns, .. }: Shape, direction: FftDirection) {
    let mut planner = FftPlannerScalar::new();
    planner.plan_fft(columns, direction).process(data);
    if rows > 1 {
        let points = rows * columns;
        // Where an element is, if each signal is counted column by column.
        let place = |i: usize| i / points * points + i % rows * columns + i % points / rows;
        let mut by_column: Vec<_> = (0..data.len()).map(|i| data[place(i)]).collect();
        planner.plan_fft(rows, direction).process(&mut by_column);
        by_column.into_iter().enumerate().for_each(|(i, value)| data[place(i)] = value);
    }
}

/// Complex numbers come and go as pairs of `T`.
pub(super) fn transform<T: Float>(memory: &mut HostMemory<'_>, shape: Shape, step: Step) {
    let (input, output) = (memory.slice::<T>(), memory.slice_mut::<T>());
    let (Shape { rows, columns, .. }, half) = (shape, shape.columns / 2 + 1);
    let pair = |i: usize| Complex64::new(input[2 * i].widen(), input[2 * i + 1].widen());
    let element = |i: usize| match (step, i / columns, i % columns) {
        (Step::Forward | Step::Inverse, ..) => pair(i),
        (Step::FromReal, ..) => input[i].widen().into(),
        (Step::ToReal, row, column) if column < half => pair(row * half + column),
        (Step::ToReal, row, column) => {
            let mirrored = row / rows * rows + (rows - row % rows) % rows;
            pair(mirrored * half + columns - column).conj()
        }
    };
    let mut data: Vec<_> = (0..shape.points()).map(element).collect();
    let direction = match step {
        Step::Forward | Step::FromReal => FftDirection::Forward,
        Step::Inverse | Step::ToReal => FftDirection::Inverse,
    };
    complex(&mut data, shape, direction);

    let kept = if step == Step::FromReal { half } else { columns };
    let parts = if step == Step::ToReal { 1 } else { 2 };
    let values = data.chunks(columns).flat_map(|row| &row[..kept]);
    let values = values.flat_map(|z| [z.re, z.im].into_iter().take(parts));
    output.iter_mut().zip(values).for_each(|(output, value)| *output = T::narrow(value));
}
