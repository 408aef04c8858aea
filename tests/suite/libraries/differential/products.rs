//! `gemm`, `matmul` and `gemv`.

use affinity_core::Float;
use affinity_core::blas::{Element, Gemm, Gemv, MathMode};
use affinity_core::blas_lt::Epilogue;
use half::{bf16, f16};

use super::draw::times;
use super::operand::{Operand, Real, UNREAD, UNWRITTEN};
use super::{Draw, Gpu, repeat};
use crate::harness::{Outcome, cases};
use crate::libraries::scaled;

cases![gemm_agrees, matmul_agrees, gemv_agrees];

fn gemm_agrees() -> Outcome {
    repeat(scaled(1500, 100), &[gemm::<f32>, gemm::<f64>, gemm::<f16>, gemm::<bf16>])
}

fn matmul_agrees() -> Outcome {
    repeat(scaled(1500, 100), &[matmul::<f32>, matmul::<f64>, matmul::<f16>, matmul::<bf16>])
}

fn gemv_agrees() -> Outcome {
    repeat(scaled(1000, 100), &[gemv::<f32>, gemv::<f64>])
}

/// Where a batch of matrices lies in its buffer.
struct Layout {
    /// The batch, the rows and the columns.
    sizes: [usize; 3],
    by_column: bool,
    leading: usize,
    stride: usize,
}

impl Layout {
    fn new(draw: &mut Draw, sizes: [usize; 3], by_column: bool, is_result: bool) -> Self {
        let [batch, rows, columns] = sizes;
        let (line, lines) = if by_column { (rows, columns) } else { (columns, rows) };
        let gap = draw.pick(&[0, 0, 0, 1, 2, 8]);
        let (leading, stride) = match draw.below(6) {
            0 if !is_result => (line + gap, draw.pick(&[0, 0, 1])),
            1 => (batch.max(1) * (line + gap), line + gap),
            _ => (line + gap, (line + gap) * lines + draw.pick(&[0, 0, 0, 1, 2, 8])),
        };
        Self { sizes, by_column, leading, stride }
    }

    fn at(&self, [matrix, row, column]: [usize; 3]) -> usize {
        let (line, along) = if self.by_column { (column, row) } else { (row, column) };
        matrix * self.stride + line * self.leading + along
    }

    fn elements(&self) -> impl Iterator<Item = [usize; 3]> {
        let [batch, rows, columns] = self.sizes;
        (0..batch * rows * columns)
            .map(move |i| [i / columns / rows, i / columns % rows, i % columns])
    }

    /// The shortest buffer for the matrices, with `gap` between their elements.
    fn fill(&self, draw: &mut Draw, factor: f64, gap: f64) -> Vec<f64> {
        let places: Vec<_> = self.elements().map(|element| self.at(element)).collect();
        let mut buffer = vec![gap; places.last().map_or(0, |last| last + 1)];
        let values = draw.scaled_by(factor, places.len());
        places.into_iter().zip(values).for_each(|(place, value)| buffer[place] = value);
        buffer
    }
}

fn gemm<T: Element + Real>(gpu: &Gpu, draw: &mut Draw) -> Outcome {
    product::<T>(gpu, draw, false)
}

fn matmul<T: Element + Real>(gpu: &Gpu, draw: &mut Draw) -> Outcome {
    product::<T>(gpu, draw, true)
}

/// `m`, `n`, `k` and the batch.
fn sizes(draw: &mut Draw) -> [usize; 4] {
    let mut sizes = [draw.size(), draw.size(), draw.size(), draw.pick(&[0, 1, 1, 1, 1, 2, 2, 3])];
    if draw.one_in(scaled(700, usize::MAX)) {
        // More than the second and third dimensions of a grid can count.
        sizes = sizes.map(|size| size.clamp(1, 2));
        sizes[draw.pick(&[0, 1, 3, 3])] = 65_537;
    } else if draw.one_in(12) {
        sizes = sizes.map(|size| size.min(8));
        sizes[draw.below(4)] = draw.pick(&[64, 129, 256]);
    }
    sizes
}

fn product<T: Element + Real>(gpu: &Gpu, draw: &mut Draw, has_bias: bool) -> Outcome {
    let ([m, n, k, batch], alpha, beta) = (sizes(draw), draw.factor(), draw.factor());
    let [by_column, flip_a, flip_b] = [(); 3].map(|()| draw.one_in(2));
    let of_a = Layout::new(draw, [batch, m, k], by_column != flip_a, false);
    let of_b = Layout::new(draw, [batch, k, n], by_column != flip_b, false);
    let of_c = Layout::new(draw, [batch, m, n], by_column, true);
    let mut shape = Gemm::new(m, n, k).alpha(alpha).beta(beta).batch(batch);
    shape = shape.leading(of_a.leading, of_b.leading, of_c.leading);
    shape = shape.strides(of_a.stride, of_b.stride, of_c.stride);
    shape = if by_column { shape.column_major() } else { shape };
    shape = if flip_a { shape.transpose_a() } else { shape };
    shape = if flip_b { shape.transpose_b() } else { shape };
    let mode = draw.pick(&[MathMode::Default, MathMode::Pedantic, MathMode::Tf32]);
    draw.describe::<T>((shape, (!has_bias).then_some(mode)));

    let (a, b) = (of_a.fill(draw, alpha, UNREAD), of_b.fill(draw, alpha, UNREAD));
    let (c, bias) = (of_c.fill(draw, beta, UNWRITTEN), draw.values(if by_column { m } else { n }));
    let mut expected = c.clone();
    for element @ [matrix, row, column] in of_c.elements() {
        let term = |i| a[of_a.at([matrix, row, i])] * b[of_b.at([matrix, i, column])];
        let bias = if has_bias { bias[if by_column { row } else { column }] } else { 0.0 };
        let at = of_c.at(element);
        expected[at] = times(alpha, (0..k).map(term).sum()) + times(beta, c[at]) + bias;
    }

    let (a, b) = (Operand::<T>::input(gpu, draw, &a)?, Operand::input(gpu, draw, &b)?);
    let mut c = Operand::output(gpu, draw, &c)?;
    if has_bias {
        let bias = Operand::input(gpu, draw, &bias)?;
        gpu.blas_lt()?.matmul(
            shape,
            &a.view(),
            &b.view(),
            &mut c.view_mut(),
            Epilogue::new().bias(&bias.view()),
        )?;
    } else {
        gpu.blas()?.math_mode(mode).gemm(shape, &a.view(), &b.view(), &mut c.view_mut())?;
    }
    c.holds(gpu, &expected)
}

fn gemv<T: Float + Real>(gpu: &Gpu, draw: &mut Draw) -> Outcome {
    let (long, short, alpha, beta) = (draw.length(), draw.size(), draw.factor(), draw.factor());
    let (rows, columns) = if draw.one_in(2) { (long, short.min(5)) } else { (short, long % 600) };
    let (by_column, flipped) = (draw.one_in(2), draw.one_in(2));
    let layout = Layout::new(draw, [1, rows, columns], by_column != flipped, false);
    let mut shape = Gemv::new(rows, columns).alpha(alpha).beta(beta).leading(layout.leading);
    shape = if by_column { shape.column_major() } else { shape };
    shape = if flipped { shape.transpose_a() } else { shape };
    draw.describe::<T>(shape);

    let a = layout.fill(draw, alpha, UNREAD);
    let (x, y) = (draw.scaled_by(alpha, columns), draw.scaled_by(beta, rows));
    let sum = |row| (0..columns).map(|i| a[layout.at([0, row, i])] * x[i]).sum();
    let expected: Vec<_> = (0..rows).map(|i| times(alpha, sum(i)) + times(beta, y[i])).collect();

    let (a, x) = (Operand::<T>::input(gpu, draw, &a)?, Operand::input(gpu, draw, &x)?);
    let mut y = Operand::output(gpu, draw, &y)?;
    gpu.blas()?.gemv(shape, &a.view(), &x.view(), &mut y.view_mut())?;
    y.holds(gpu, &expected)
}
