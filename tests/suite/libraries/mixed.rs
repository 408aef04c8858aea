//! Products whose result has a type of its own, and cuBLASLt's epilogues.

use affinity_core::blas::{Gemm, Input};
use affinity_core::blas_lt::{self, Epilogue, F8E4M3};
use affinity_core::{ErrorKind, Pod};
use half::{bf16, f16};

use super::{assert_close, small};
use crate::common::{first, refused};
use crate::harness::{Outcome, cases};

cases![
    a_result_takes_its_type_from_float_inputs,
    halves_keep_their_sums_in_f32,
    integers_in_each_layout_and_size,
    integers_that_cublas_may_lack_are_refused,
    each_epilogue_in_each_pair_of_types,
    fp8_that_tensor_cores_lack_is_refused,
];

/// Row-major `m` by `k`, times the transpose of `n` by `k`.
fn product([m, n, k]: [usize; 3], a: &[f64], b: &[f64]) -> Vec<f64> {
    (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[at % n * k + i]).sum()).collect()
}

/// The values after one that is not used, so that a view of them is misaligned.
fn shifted<T>(values: &[f64], narrow: fn(f64) -> T) -> Vec<T> {
    [1.0].iter().chain(values).map(|&value| narrow(value)).collect()
}

fn a_result_takes_its_type_from_float_inputs() -> Outcome {
    first().run(|gpu| {
        let (shape, x) = (Gemm::new(1, 1, 1), gpu.upload(&[3.0])?);
        let (mut hidden, mut y) = (gpu.scratch(1)?, gpu.zeros(1)?);
        gpu.blas()?.gemm(shape, &x, &x, &mut hidden)?;
        gpu.blas_lt()?.matmul(shape, &hidden, &hidden, &mut y, Epilogue::new())?;
        assert_eq!(gpu.download(&y)?, [81.0]);
        Ok(())
    })
}

fn halves_keep_their_sums_in_f32() -> Outcome {
    fn check<T: Input<f32> + Pod>(narrow: fn(f64) -> T) -> Outcome {
        first().run(|gpu| {
            let (ones, mut c) =
                (gpu.upload(&[narrow(1.0); 2 * 4099])?, gpu.upload(&[0.25_f32; 2])?);
            gpu.blas()?.gemm(Gemm::new(1, 1, 4099).beta(1), &ones.slice(1..), &ones, &mut c)?;
            gpu.blas()?.gemm(Gemm::new(1, 1, 4099).batch(2).beta(1), &ones, &ones, &mut c)?;
            assert_eq!(gpu.download(&c)?, [8198.25, 4099.25]);
            Ok(())
        })
    }
    check(f16::from_f64).and_then(|()| check(bf16::from_f64))
}

fn integers_in_each_layout_and_size() -> Outcome {
    let sizes = [1, 3, 4, 17, 64].into_iter().flat_map(|m| [1, 3, 4, 20, 64].map(|n| (m, n)));
    first().run(|gpu| {
        for ((m, n), k) in sizes.flat_map(|sizes| [0, 4, 20, 124, 128].map(|k| (sizes, k))) {
            let large = |len, seed| {
                small::<f64>(len, seed).into_iter().map(|value| 42.0 * value).collect::<Vec<_>>()
            };
            let (a, b, old) = (large(m * k, 0), large(n * k, 1), small::<f64>(m * n, 2));
            let flipped: Vec<_> = (0..n * k).map(|at| b[at % n * k + at / n]).collect();
            let once: Vec<_> = product([m, n, k], &a, &b)
                .iter()
                .zip(&old)
                .map(|(sum, old)| 2.0 * sum - old)
                .collect();
            let shape = Gemm::new(m, n, k).alpha(2).beta(-1);
            let layouts = [(shape.transpose_b(), &b), (shape, &flipped)];
            for (shape, b) in layouts.into_iter().take(if n % 4 == 0 { 2 } else { 1 }) {
                for batch in [1, 2] {
                    let bytes = |values: &[f64]| {
                        gpu.upload(&shifted(&values.repeat(batch), |value| value as i8))
                    };
                    let mut c = gpu.upload(&shifted(&old.repeat(batch), |value| value as i32))?;
                    let (a, b) = (bytes(&a)?, bytes(b)?);
                    let done = gpu.blas()?.gemm(
                        shape.batch(batch),
                        &a.slice(1..),
                        &b.slice(1..),
                        &mut c.slice_mut(1..),
                    );
                    done.map_err(|error| format!("{shape:?} {batch}: {error}"))?;
                    assert_close(&gpu.download(&c.slice(1..))?, &once.repeat(batch), 0.0);
                }
            }
        }
        Ok(())
    })
}

fn integers_that_cublas_may_lack_are_refused() -> Outcome {
    first().run(|gpu| {
        let (a, mut c) = (gpu.zeros::<i8>(64)?, gpu.zeros::<i32>(64)?);
        for (shape, phrase) in [
            (Gemm::new(4, 4, 3), "of 3 elements for `a`; pad to a multiple of 4"),
            (Gemm::new(4, 3, 4), "of 3 elements for `b`"),
            (Gemm::new(4, 4, 4).leading(5, 4, 4), "a leading dimension of 5"),
            (Gemm::new(4, 4, 4).transpose_a(), "cannot transpose a row-major `a`"),
            (Gemm::new(4, 4, 4).alpha(0.5), "the factor 0.5"),
            (Gemm::new(4, 4, 4).beta(3e9), "fit an `i32`"),
        ] {
            refused(gpu.blas()?.gemm(shape, &a, &a, &mut c), ErrorKind::InvalidInput, &[phrase]);
        }
        Ok(())
    })
}

fn each_epilogue_in_each_pair_of_types() -> Outcome {
    fn check<T: blas_lt::Input<C> + Pod, C: blas_lt::Element + Into<f64>>(
        input: fn(f64) -> T,
        output: fn(f64) -> C,
    ) -> Outcome {
        let ([m, n, k], is_fp8) = ([3, 16, 32], size_of::<T>() == 1);
        let (a, b, bias, old) =
            (small(m * k, 0), small(n * k, 1), small::<f64>(n, 2), small::<f64>(m * n, 3));
        let gelu = |x: f64| x / (1.0 + (-1.595_769_121_6 * (x + 0.044_715 * x * x * x)).exp());
        let activations: [fn(f64) -> f64; 3] = [|x| x, |x| x.max(0.0), gelu];
        first().run(|gpu| {
            let (x, w) = (gpu.upload(&shifted(&a, input))?, gpu.upload(&shifted(&b, input))?);
            let (added, scales) =
                (gpu.upload(&shifted(&bias, output))?, gpu.upload(&[0.25_f32, 2.0])?);
            let (added, scales) = (added.slice(1..), [scales.slice(..1), scales.slice(1..)]);
            for trial in 0..12 {
                let has_bias = trial & 1 != 0 && !(is_fp8 && size_of::<C>() == 4);
                let alpha = if trial & 2 == 0 { 0.125 } else { 0.0 };
                let epilogue =
                    [Epilogue::new(), Epilogue::new().relu(), Epilogue::new().gelu()][trial / 4];
                let epilogue = if has_bias { epilogue.bias(&added) } else { epilogue };
                let epilogue =
                    if is_fp8 { epilogue.scales(&scales[0], &scales[1]) } else { epilogue };
                let (shape, mut y) = (
                    Gemm::new(m, n, k).transpose_b().alpha(alpha).beta(0.5),
                    gpu.upload(&shifted(&old, output))?,
                );
                let done = gpu.blas_lt()?.matmul(
                    shape,
                    &x.slice(1..),
                    &w.slice(1..),
                    &mut y.slice_mut(1..),
                    epilogue,
                );
                done.map_err(|error| {
                    format!("{} {trial}: {error}", std::any::type_name::<(T, C)>())
                })?;
                let value = |(at, sum): (usize, f64)| {
                    let bias = if has_bias { bias[at % n] } else { 0.0 };
                    activations[trial / 4](
                        alpha * sum * if is_fp8 { 0.5 } else { 1.0 } + 0.5 * old[at] + bias,
                    )
                };
                let expected: Vec<_> =
                    product([m, n, k], &a, &b).into_iter().enumerate().map(value).collect();
                assert_close(
                    &gpu.download(&y.slice(1..))?,
                    &expected,
                    if size_of::<C>() == 2 { 0.04 } else { 2e-3 },
                );
            }
            Ok(())
        })
    }
    let single = |value: f64| value as f32;
    check(single, single)?;
    check(|value| value, |value| value)?;
    check(f16::from_f64, f16::from_f64)?;
    check(f16::from_f64, single)?;
    check(bf16::from_f64, bf16::from_f64)?;
    check(bf16::from_f64, single)?;
    check(F8E4M3::from_f64, f16::from_f64)?;
    check(F8E4M3::from_f64, bf16::from_f64)?;
    check(F8E4M3::from_f64, single)
}

fn fp8_that_tensor_cores_lack_is_refused() -> Outcome {
    first().run(|gpu| {
        let (a, floats, mut c) =
            (gpu.zeros::<F8E4M3>(256)?, gpu.zeros::<f32>(16)?, gpu.zeros::<f32>(256)?);
        let (lt, plain, linear) =
            (gpu.blas_lt()?, Epilogue::new(), |n, k| Gemm::new(1, n, k).transpose_b());
        for (shape, epilogue, phrase) in [
            (Gemm::new(16, 16, 16), plain, "transpose_b()"),
            (linear(16, 8), plain, "of 8 elements for `a`; pad to a multiple of 16"),
            (linear(3, 16), plain, "of 3 elements for `c`; pad to a multiple of 4"),
            (linear(16, 16), plain.bias(&floats), "no bias for fp8"),
        ] {
            refused(lt.matmul(shape, &a, &a, &mut c, epilogue), ErrorKind::InvalidInput, &[phrase]);
        }
        let scaled = plain.scales(&floats, &floats);
        refused(
            lt.matmul(linear(16, 16), &a, &a, &mut c, scaled),
            ErrorKind::LengthMismatch,
            &["`scales`"],
        );
        refused(
            lt.matmul(linear(1, 1), &floats, &floats, &mut c, scaled),
            ErrorKind::InvalidInput,
            &["only for fp8"],
        );
        Ok(())
    })
}
