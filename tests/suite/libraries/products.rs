//! Matrix products in cuBLAS and cuBLASLt, against sums of outer products.

use affinity_core::ErrorKind;
use affinity_core::blas::{Element, Gemm};
use affinity_core::blas_lt::Epilogue;
use half::{bf16, f16};

use super::{assert_close, small};
use crate::common::{first, refused};
use crate::harness::{Outcome, cases};

cases![
    gemm_in_every_layout_and_type,
    matmul_in_every_layout,
    matmul_in_every_type,
    matmul_of_thin_and_empty_shapes,
    zero_factors_hide_nan_and_keep_the_bias,
    batches_may_share_an_operand_and_interleave,
];

type Rows = Vec<Vec<f64>>;

fn rows(count: usize, len: usize, seed: usize) -> Rows {
    (0..count).map(|row| small(len, 100 * seed + row)).collect()
}

/// Lays matrices out one after another, with `gap` elements of 99 after each row or column.
fn store(matrices: &[Rows], by_column: bool, gap: usize) -> Vec<f64> {
    let lines = |matrix: &Rows| -> Rows {
        let column = |j| matrix.iter().map(|row: &Vec<f64>| row[j]).collect();
        if by_column { (0..matrix[0].len()).map(column).collect() } else { matrix.clone() }
    };
    matrices.iter().flat_map(lines).flat_map(|line| [line, vec![99.0; gap]].concat()).collect()
}

#[derive(Clone, Copy)]
struct Trial {
    sizes: [usize; 3],
    /// Bits for column-major, a transposed A and a transposed B.
    layout: u8,
    batch: usize,
    gap: usize,
    /// Where the views start in their buffers.
    offset: usize,
    with_bias: bool,
}

impl Trial {
    /// Checks `C = 2 * A * B - C`, and the bias if there is one.
    fn run<T: Element + Into<f64>>(self, narrow: fn(f64) -> T) -> Outcome {
        let Self { sizes: [m, n, k], batch, gap, offset, .. } = self;
        let [by_column, flip_a, flip_b] = [1, 2, 4].map(|bit| self.layout & bit != 0);
        let matrices = |count, len, seed| -> Vec<Rows> {
            (0..batch).map(|index| rows(count, len, seed + 3 * index)).collect()
        };
        let (a, b, c) = (matrices(m, k, 0), matrices(k, n, 1), matrices(m, n, 2));
        let bias: Vec<f64> = small(if by_column { m } else { n }, 5);

        let mut expected = c.clone();
        for ((a, b), c) in a.iter().zip(&b).zip(&mut expected) {
            for (i, row) in c.iter_mut().enumerate() {
                for (j, c) in row.iter_mut().enumerate() {
                    *c = f64::from(self.with_bias) * bias[if by_column { i } else { j }] - *c;
                }
                for (a, b) in a[i].iter().zip(b) {
                    row.iter_mut().zip(b).for_each(|(c, b)| *c += 2.0 * a * b);
                }
            }
        }

        let orders = [by_column != flip_a, by_column != flip_b, by_column];
        let line = |which: usize, rows, columns| gap + if orders[which] { rows } else { columns };
        let mut shape = Gemm::new(m, n, k).alpha(2).beta(-1).batch(batch);
        shape = if gap > 0 {
            shape.leading(line(0, m, k), line(1, k, n), line(2, m, n))
        } else {
            shape
        };
        shape = if by_column { shape.column_major() } else { shape };
        shape = if flip_a { shape.transpose_a() } else { shape };
        shape = if flip_b { shape.transpose_b() } else { shape };

        first().run(|gpu| {
            let shifted = |values: Vec<f64>| [vec![99.0; offset], values].concat();
            let upload =
                |values| gpu.upload(&shifted(values).into_iter().map(narrow).collect::<Vec<_>>());
            let (a, b) = (upload(store(&a, orders[0], gap))?, upload(store(&b, orders[1], gap))?);
            let (bias, mut c) = (upload(bias)?, upload(store(&c, by_column, gap))?);
            let (a, b, mut target) = (a.slice(offset..), b.slice(offset..), c.slice_mut(offset..));
            if self.with_bias {
                gpu.blas_lt()?.matmul(
                    shape,
                    &a,
                    &b,
                    &mut target,
                    Epilogue::new().bias(&bias.slice(offset..)),
                )?;
            } else {
                gpu.blas()?.gemm(shape, &a, &b, &mut target)?;
            }
            assert_close(&gpu.download(&c)?, &shifted(store(&expected, by_column, gap)), 0.0);
            Ok(())
        })
    }

    fn in_every_layout<T: Element + Into<f64>>(self, narrow: fn(f64) -> T) -> Outcome {
        (0..8).try_for_each(|layout| {
            Self { layout, ..self }.run(narrow)?;
            Self { layout, batch: 3, gap: 2, offset: 1, ..self }.run(narrow)
        })
    }
}

const GEMM: Trial =
    Trial { sizes: [3, 5, 4], layout: 0, batch: 1, gap: 0, offset: 0, with_bias: false };
const MATMUL: Trial = Trial { with_bias: true, ..GEMM };

fn gemm_in_every_layout_and_type() -> Outcome {
    GEMM.in_every_layout(|x| x as f32)?;
    GEMM.in_every_layout(|x| x)?;
    GEMM.in_every_layout(f16::from_f64)?;
    GEMM.in_every_layout(bf16::from_f64)?;
    Trial { sizes: [32, 16, 8], offset: 1, ..GEMM }.run(f16::from_f64)
}

fn matmul_in_every_layout() -> Outcome {
    MATMUL.in_every_layout(|x| x as f32)
}

fn matmul_in_every_type() -> Outcome {
    for trial in [MATMUL, Trial { sizes: [32, 16, 8], layout: 4, offset: 1, ..MATMUL }] {
        trial.run(|x| x)?;
        trial.run(f16::from_f64)?;
        trial.run(bf16::from_f64)?;
    }
    Ok(())
}

fn matmul_of_thin_and_empty_shapes() -> Outcome {
    for sizes in [[1, 5, 4], [3, 1, 4], [3, 5, 1]] {
        Trial { sizes, ..MATMUL }.run(|x| x as f32)?;
    }
    first().run(|gpu| {
        let (lt, none, bias) = (gpu.blas_lt()?, gpu.zeros(0)?, gpu.upload(&[1.0, 2.0])?);
        let mut c = gpu.upload(&[f32::NAN; 4])?;
        lt.matmul(Gemm::new(2, 2, 0), &none, &none, &mut c, Epilogue::new().bias(&bias))?;
        lt.matmul(Gemm::new(0, 2, 1), &none, &bias, &mut c, Epilogue::new().bias(&bias))?;
        let short =
            lt.matmul(Gemm::new(1, 3, 0), &none, &none, &mut c, Epilogue::new().bias(&bias));
        refused(short, ErrorKind::LengthMismatch, &["3 elements in `bias`"]);
        assert_eq!(gpu.download(&c)?, [1.0, 2.0, 1.0, 2.0]);
        Ok(())
    })
}

fn zero_factors_hide_nan_and_keep_the_bias() -> Outcome {
    first().run(|gpu| {
        let (nan, bias) = (gpu.upload(&[f64::NAN; 32 * 24])?, gpu.upload(&[5.0; 16])?);
        let mut c = gpu.upload(&[1.0; 42])?;
        let shape = Gemm::new(1, 16, 32).beta(1).batch(2).leading(32, 16, 24).strides(0, 0, 26);
        gpu.blas_lt()?.matmul(shape.alpha(0), &nan, &nan, &mut c, Epilogue::new().bias(&bias))?;
        assert_eq!(gpu.download(&c)?, [&[6.0; 16][..], &[1.0; 10], &[6.0; 16]].concat());

        // The last is zero once it is an `f32`.
        for zero in [0.0, -0.0, -1e-60] {
            let (nan, ones) = (gpu.upload(&[f32::NAN; 14])?, gpu.upload(&[1.0; 14])?);
            let (shape, mut c) = (Gemm::new(7, 7, 1).batch(2), gpu.upload(&[f32::NAN; 98])?);
            gpu.blas()?.gemm(shape.beta(zero), &ones, &ones, &mut c)?;
            gpu.blas()?.gemm(shape.alpha(zero).beta(2), &nan, &nan, &mut c)?;
            assert_eq!(gpu.download(&c)?, [2.0; 98]);
        }
        Ok(())
    })
}

fn batches_may_share_an_operand_and_interleave() -> Outcome {
    first().run(|gpu| {
        let a = gpu.upload(&[1.0, 2.0])?;
        let (b, mut c) = (gpu.upload(&[1.0, 3.0, 5.0, 7.0])?, gpu.upload(&[f32::NAN; 8])?);
        let shape = Gemm::new(2, 2, 1).batch(2).leading(1, 2, 4).strides(0, 2, 2);
        gpu.blas()?.gemm(shape, &a, &b, &mut c)?;
        assert_eq!(gpu.download(&c)?, [1.0, 3.0, 5.0, 7.0, 2.0, 6.0, 10.0, 14.0]);
        Ok(())
    })
}
