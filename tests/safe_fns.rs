//! The tests that `#[kernels(.., tests)]` generates. They pass right kernels, and find and shrink planted mistakes.
//!
//! A test that is declared inside a function is not collected, so that function can call it and read its failure.
#![deny(warnings, unused_qualifications, unused_results)]
#![allow(dead_code, unnameable_test_items, reason = "only the generated tests are called")]
#![allow(clippy::many_single_char_names, reason = "they are the names of a matrix product")]

use affinity_core::bytemuck::Zeroable;
use affinity_core::{Device, DeviceSlice, Grid, KernelStruct, Pod, kernels};

const PTX: &str = include_str!("kernels/claims.ptx");
const WIDTH: usize = 777;

#[derive(Clone, Copy, KernelStruct, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    rows: u32,
    columns: u32,
}

/// The same, with nothing known of its fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Opaque(u32, u32);

#[derive(KernelStruct)]
#[repr(C)]
struct Inner<'a, const N: usize> {
    x: &'a DeviceSlice<N, f32>,
    bias: Option<&'a DeviceSlice<N, f32>>,
}

#[derive(KernelStruct)]
#[repr(C)]
struct Params<'a, const N: usize> {
    r#in: Inner<'a, N>,
    y: &'a mut DeviceSlice<N, f32>,
    shape: Shape,
}

impl<const N: usize> Params<'_, N> {
    fn bias_fits(&self) -> bool {
        self.r#in.bias.is_none_or(|bias| bias.len() == self.shape.columns as usize)
    }
}

#[kernels(file = "tests/kernels/claims.cu", ptx = PTX, tests)]
unsafe extern "C" {
    #[requires(n.is_power_of_two())]
    #[grid(Grid::for_len(y.len()))]
    safe fn copy(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);

    #[link_name = "copy"]
    #[requires(y.len() == WIDTH && x.len() == 3 * y.len() + 5)]
    #[grid(Grid::for_len(y.len()))]
    safe fn copy_row(x: &[f32], y: &mut [f32], #[len(y)] n: u32);

    #[link_name = "copy"]
    #[requires(y.len() == 1 << 20)]
    #[grid(Grid::new(1, 32))]
    safe fn copy_from_large(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);

    /// A failed assertion does no harm.
    #[grid(Grid::for_len(y.len()))]
    safe fn checked_gather(
        x: &[f32],
        #[len(x)] len: u32,
        index: &[u32],
        y: &mut [f32],
        #[len(index, y)] n: u32,
    );

    #[instances(f32 = "shift_f32", f64 = "shift_f64", ..)]
    #[requires(y.len() % width as usize == 0 && bias.is_none_or(|b| b.len() == width as usize))]
    #[grid(Grid::new(y.len() / width as usize, width as usize))]
    safe fn shift<T>(y: &mut [T], bias: Option<&[T]>, width: u32);

    #[requires(x.len() == 64 * partial.len())]
    #[grid(Grid::new(partial.len(), 64))]
    safe fn sums(x: &[u32], partial: &mut [u32]);

    #[requires(a.len() == (m * k) as usize && b.len() == (k * n) as usize && c.len() == (m * n) as usize)]
    #[grid(Grid::for_len(c.len()))]
    safe fn product(a: &[f32], b: &[f32], c: &mut [f32], m: u32, k: u32, n: u32);

    /// With an extreme number of steps, it does not end.
    #[requires(y.len() == 256)]
    #[grid(Grid::new(1, 256))]
    safe fn iterate(y: &mut [u32], steps: u64, odd: bool);

    #[requires(p.y.len() == (p.shape.rows * p.shape.columns) as usize && p.r#in.x.len() == p.y.len() && p.bias_fits())]
    #[grid(Grid::new(p.shape.rows as usize, p.shape.columns as usize))]
    safe fn rows(p: Params<'_, N>);

    #[requires(y.len() == (most.0 * most.1) as usize)]
    #[grid(Grid::new(1, shapes.len()))]
    safe fn areas(shapes: &[Opaque], y: &mut [u32], #[unchecked(type)] most: Opaque);

    #[unchecked(races)]
    #[requires(y.len() == 1)]
    #[grid(Grid::new(1, x.len()))]
    safe fn last_wins(x: &[u32], y: &mut [u32]);

    /// It is not `safe`, so it has no test.
    fn one_too_far(y: &mut [f32], n: u32);

    #[cfg(not(test))]
    #[grid(Grid::new(1, 1))]
    safe fn mark(y: &mut [Missing]);
}

#[kernels(source = "__global__ void clear(float* y) { y[threadIdx.x] = 0; }", tests)]
unsafe extern "C" {
    #[grid(Grid::new(1, y.len()))]
    safe fn clear(y: &mut [f32]);
}

/// The message with which a test fails.
fn failure(test: fn()) -> String {
    let panic = std::panic::catch_unwind(test).expect_err("the test passes");
    panic.downcast_ref::<&str>().map(ToString::to_string).or(panic.downcast_ref().cloned()).unwrap()
}

/// Declares kernels, of which `k` must fail its test with each of these phrases.
macro_rules! fails {
    ($name:ident, [$($phrase:literal),*], $($declarations:tt)*) => {
        #[test]
        fn $name() {
            #[kernels(file = "tests/kernels/claims.cu", ptx = PTX, tests)]
            unsafe extern "C" { $($declarations)* }

            let failure = failure(k_is_safe);
            $(assert!(failure.contains($phrase), "{failure}");)*
        }
    };
}

fails! {
    an_off_by_one_is_found_behind_a_host_body,
    ["k(y: [0.0])", "writes element 1 of `y`", "claims.cu:9"],
    #[link_name = "one_too_far"]
    #[grid(Grid::for_len(y.len()))]
    safe fn k(y: &mut [f32], #[len(y)] n: u32) {
        y.fill(1.0);
    }
}

fails! {
    a_missing_condition_is_found,
    ["k(x: [], y: [0.0])", "reads element 0 of `x`"],
    #[link_name = "copy"]
    #[grid(Grid::for_len(y.len()))]
    safe fn k(x: &[f32], y: &mut [f32], #[len(y)] n: u32);
}

fails! {
    an_index_from_a_buffer_is_found,
    ["k(x: [0.0], index: [1], y: [0.0])", "reads element 1 of `x`"],
    #[link_name = "gather"]
    #[grid(Grid::for_len(y.len()))]
    safe fn k(x: &[f32], index: &[u32], y: &mut [f32], #[len(x, index, y)] n: u32);
}

fails! {
    a_sum_that_wraps_is_found,
    ["k(y: [], start: 42949"],
    #[link_name = "window"]
    #[grid(Grid::new(1, 1))]
    safe fn k(y: &mut [f32], #[len(y)] n: u32, start: u32, count: u32);
}

fails! {
    a_mistake_beyond_one_block_is_found,
    ["k(x: [0; 257], partial: [0; 5])"],
    #[link_name = "sums"]
    #[requires(x.len() >= 64 * partial.len().min(4) && partial.len() == x.len().div_ceil(64))]
    #[grid(Grid::new(partial.len(), 64))]
    safe fn k(x: &[u32], partial: &mut [u32]);
}

fails! {
    a_race_is_found,
    ["k(x: [", "], y: [0])", "race"],
    #[link_name = "last_wins"]
    #[requires(y.len() == 1)]
    #[grid(Grid::new(1, x.len()))]
    safe fn k(x: &[u32], y: &mut [u32]);
}

fails! {
    a_wrong_product_is_found_and_shrunk_within_the_conditions,
    ["k(a: [0.0], b: [0.0], c: [0.0; 2], m: 1, k: 1, n: 2)"],
    #[link_name = "product"]
    #[requires(a.len() == (m * k) as usize && b.len() == (k * m) as usize && c.len() == (m * n) as usize)]
    #[grid(Grid::for_len(c.len()))]
    safe fn k(a: &[f32], b: &[f32], c: &mut [f32], m: u32, k: u32, n: u32);
}

fails! {
    each_instance_is_tried,
    ["k::<f64>(y: [0.0], bias: None, width: 1)"],
    #[instances(f32 = "shift_f32", f64 = "shift_too_far")]
    #[requires(y.len() % width as usize == 0 && bias.is_none_or(|b| b.len() == width as usize))]
    #[grid(Grid::new(y.len() / width as usize, width as usize))]
    safe fn k<T>(y: &mut [T], bias: Option<&[T]>, width: u32);
}

fails! {
    an_optional_buffer_in_a_struct_is_tried,
    ["k(p.in.x: [0.0], p.in.bias: [], p.y: [0.0], p.shape: { rows: 1, columns: 1 })", "element 0 of `p.in.bias`"],
    #[link_name = "rows"]
    #[requires(p.y.len() == (p.shape.rows * p.shape.columns) as usize && p.r#in.x.len() == p.y.len())]
    #[grid(Grid::new(p.shape.rows as usize, p.shape.columns as usize))]
    safe fn k(p: Params<'_, N>);
}

fails! {
    a_variable_has_any_value,
    ["k(y: [0]) with place = 1"],
    static place: u32;

    #[link_name = "mark"]
    #[requires(!y.is_empty())]
    #[grid(Grid::new(1, 1))]
    safe fn k(y: &mut [u32]);
}

fails! {
    conditions_that_nothing_meets_fail,
    ["too few valid calls", "0 ran", "requires `y.len() < 3`"],
    #[link_name = "copy"]
    #[requires(y.len() > 5 && y.len() < 3)]
    #[grid(Grid::for_len(y.len()))]
    safe fn k(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

fails! {
    calls_that_run_nothing_do_not_count,
    ["too few valid calls", "does not fit"],
    #[link_name = "copy"]
    #[grid(Grid::new(1, 2048))]
    safe fn k(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

fails! {
    a_grid_that_asks_for_the_device_says_so,
    ["on no device", "a block without `tests`"],
    #[link_name = "copy"]
    #[grid(Grid::new(y.device().slot() + 1, 32))]
    safe fn k(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

fails! {
    a_kernel_that_cannot_be_interpreted_fails,
    ["cannot be tested", "%smid", "a block without `tests`"],
    #[link_name = "multiprocessor"]
    #[grid(Grid::new(1, 1))]
    safe fn k(y: &mut [u32]);
}

#[test]
fn a_failure_is_the_same_each_time_and_loses_no_device() {
    #[kernels(file = "tests/kernels/claims.cu", ptx = PTX, tests)]
    unsafe extern "C" {
        #[grid(Grid::new(1, 1))]
        safe fn window(y: &mut [f32], #[len(y)] n: u32, start: u32, count: u32);
    }
    assert_eq!(failure(window_is_safe), failure(window_is_safe));

    // This works only while no device has been asked for.
    affinity_core::configure("sim:1").unwrap();
    Device::<0>::open().unwrap().run(|gpu| {
        let mut y = gpu.upload(&[0.0]).unwrap();
        let _ = failure(window_is_safe);
        window(gpu, &mut y, 0, 1).unwrap();
        assert_eq!(gpu.download(&y).unwrap(), [1.0]);
    });
}
