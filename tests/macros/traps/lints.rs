//! The attributes add no warning and hide none. Warnings are errors here, and so is an `expect`
//! that does not fire: these tests mostly fail by not compiling.

use affinity_core::{current_device, kernels, on_device};

use super::probe::{device, finish};

/// An `allow` in generated code would clash with these, and `unsafe` would trip the first.
#[forbid(unsafe_code, unused, unreachable_code, unused_qualifications, non_snake_case)]
mod strict {
    use affinity_core::{Device, Result, current_device, on_device};

    #[rustfmt::skip]
    #[on_device]
    pub fn one_line(gpu: &Device<1>) -> Option<usize> { current_device() }

    #[rustfmt::skip]
    #[on_device(1 as gpu)]
    pub async fn one_line_async((a, _): (usize, u8), _b: String) -> Result<usize> { Ok(a + gpu.slot()) }
}

#[test]
fn none_is_added() {
    assert_eq!(strict::one_line(device()), Some(1));
    assert_eq!(finish(strict::one_line_async((1, 0), String::new())).unwrap(), 2);
}

#[test]
fn none_is_hidden() {
    use affinity_core::Device;

    #[expect(dead_code)]
    #[on_device]
    fn dead(gpu: &Device<1>) {}

    #[on_device]
    #[expect(dead_code)]
    async fn dead_async(gpu: &Device<1>) {}

    #[on_device]
    #[must_use]
    fn sync(gpu: &Device<1>, #[expect(unused_variables)] unused: u8) -> bool {
        current_device() == Some(1)
    }

    #[on_device]
    async fn future(
        gpu: &Device<1>,
        #[expect(unused_variables)] unused: u8,
        #[expect(unused_variables)] unused_reference: &u8,
        #[expect(unused_mut)] mut same: bool,
    ) -> bool {
        same && current_device() == Some(1)
    }

    #[on_device(device::<1>() as gpu)]
    #[expect(unused_variables)]
    fn unused_token() {}

    #[expect(unused_must_use)]
    {
        sync(device(), 0);
    }
    unused_token();
    assert!(sync(device(), 0) && finish(future(device(), 0, &0, true)));
}

#[kernels(source = "", unchecked)]
unsafe extern "C" {
    #[expect(dead_code)]
    fn dead_kernel(y: &mut [f32], _ignored: u8, n: u32) {
        y.fill(0.0);
    }
    #[expect(dead_code)]
    #[grid(affinity_core::Grid::for_len(1))]
    pub(crate) safe fn dead_safe_kernel();
}

#[deny(
    unused,
    unreachable_code,
    unused_qualifications,
    non_snake_case,
    non_camel_case_types,
    private_bounds
)]
mod strict_kernels {
    #[affinity_core::kernels(
        source = "__device__ int SEEN; template <class T> __global__ void see(const T* x, int n) {}",
        tests
    )]
    unsafe extern "C" {
        pub static SEEN: i32;

        #[instances(f32 = "see<float>")]
        #[requires(n > 0)]
        #[grid(affinity_core::Grid::for_len(1))]
        pub safe fn see<T>(x: Option<&[T]>, n: i32) {
            *SEEN = n + i32::from(x.is_some());
        }
    }
}

#[test]
#[on_device(device::<1>() as gpu)]
fn checked_kernels_add_none() -> affinity_core::Result<()> {
    strict_kernels::see::<f32, 1, _>(gpu, None, 7)?;
    assert_eq!(strict_kernels::SEEN.read(gpu)?, 7);
    Ok(())
}

#[deny(unsafe_code)]
mod vouched {
    #[affinity_core::kernels(ptx = "")]
    #[allow(unsafe_code, dead_code)]
    unsafe extern "C" {
        fn covered_by_the_blocks_allow(y: &mut [f32]);
    }
}
