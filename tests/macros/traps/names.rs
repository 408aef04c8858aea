//! Generated names and the user's names stay apart.

use affinity_core::{Device, Grid, Result, current_device, kernels, on_device};

use super::probe::{device, finish, simulate};

#[test]
fn our_locals_neither_capture_nor_collide() -> Result<()> {
    #[on_device(device::<1>())]
    fn sync(__affinity_scope: u8, __affinity_device: u8) -> u8 {
        __affinity_scope + __affinity_device
    }
    #[on_device(1)]
    async fn future(
        __affinity_task: u8,
        (a, _): (u8, u8),
        __arg1: u8,
        __affinity_output: u8,
    ) -> Result<u8> {
        Ok(__affinity_task + a + __arg1 + __affinity_output)
    }
    assert_eq!((sync(1, 2), finish(future(1, (2, 0), 4, 8))?), (3, 15));
    Ok(())
}

/// Generated code calls a hidden module, which may change in any release.
#[test]
fn core_requires_its_own_version_of_the_macros() {
    let manifest = include_str!("../../../affinity-core/Cargo.toml");
    let requirement = manifest.lines().find(|line| line.starts_with("affinity-macros")).unwrap();
    let exact = concat!("\"=", env!("CARGO_PKG_VERSION"), "\"");
    assert!(requirement.contains(exact), "{requirement}");
}

#[test]
fn raw_identifiers() {
    #[on_device]
    async fn r#fn(r#type: &Device<1>, r#in: usize) -> usize {
        r#type.slot() + r#in
    }
    assert_eq!(finish(r#fn(device(), 1)), 2);
}

#[test]
fn fragments_from_macro_rules() -> Result<()> {
    macro_rules! typed {
        ($vis:vis $name:ident, $gpu:ident: $ty:ty, $body:block) => {
            #[on_device]
            $vis fn $name($gpu: $ty) -> Option<usize> $body
        };
    }
    macro_rules! placed {
        ($name:ident, $device:expr, $gpu:ident, $result:expr) => {
            #[on_device($device as $gpu)]
            async fn $name() -> Result<usize> {
                Ok($result)
            }
        };
    }
    macro_rules! annotate {
        ($item:item) => {
            #[on_device(gpu)]
            $item
        };
    }
    typed!(from_type, gpu: &Device<1>, { current_device().filter(|slot| *slot == gpu.slot()) });
    placed!(from_literal, 2, gpu, gpu.upload(&[0_u8])?.device().slot());
    placed!(from_expression, device::<3>(), gpu, gpu.slot());
    annotate! {
        fn from_item(gpu: &Device<1>) -> Result<Vec<u8>> { gpu.download(&gpu.upload(&[4])?) }
    }
    assert_eq!(from_type(device()), Some(1));
    assert_eq!([finish(from_literal())?, finish(from_expression())?], [2, 3]);
    assert_eq!(from_item(device())?, [4]);
    Ok(())
}

#[test]
fn self_from_macro_rules() {
    struct Model(&'static Device<2>, String);
    macro_rules! method {
        ($this:ident, $body:expr) => {
            #[on_device($this.0)]
            async fn describe($this) -> String { $body }
        };
    }
    impl Model {
        method!(self, format!("{} {:?}", self.1, current_device()));
    }
    assert_eq!(finish(Model(device(), "on".into()).describe()), "on Some(2)");
}

#[allow(dead_code, non_camel_case_types)]
mod hostile {
    #![no_implicit_prelude]

    mod affinity_core {}
    mod core {}
    struct Ok;
    struct Err;
    struct Some;
    struct None;
    struct Option;
    struct Result;
    struct Sized;
    struct Device;
    struct Grid;
    struct usize;

    #[::affinity_core::kernels(source = "count", unchecked)]
    unsafe extern "C" {
        #[grid(::affinity_core::Grid::for_len(y.len()))]
        safe fn count(y: &mut [u8], #[len(y)] n: u8) {
            y[0] = n;
        }
    }

    #[::affinity_core::on_device(1 as gpu)]
    pub fn sync() -> ::affinity_core::Result<::std::vec::Vec<u8>> {
        let mut y = gpu.upload(&[0, 0])?;
        count(gpu, &mut y)?;
        super::shadowed::step.write(gpu, &3)?;
        super::shadowed::add(gpu, &mut y, ::std::option::Option::None, true)?;
        gpu.download(&y)
    }

    #[::affinity_core::on_device(1)]
    pub async fn future() -> ::affinity_core::Result<::std::vec::Vec<u8>> {
        sync()
    }
}

/// Without the prelude, rustc does not find `#[diagnostic]`, which words a checked block's errors.
#[allow(dead_code, non_camel_case_types)]
mod shadowed {
    mod affinity_core {}
    mod core {}
    struct Ok;
    struct Some;
    struct None;
    struct Option;
    struct Result;
    struct Sized;
    struct Default;
    struct usize;

    #[::affinity_core::kernels(
        source = "__constant__ unsigned char step;
        template <class T> __global__ void add(T* y, const T* x, bool twice) {}",
        tests
    )]
    unsafe extern "C" {
        pub static step: u8;

        #[instances(u8 = "add<unsigned char>", i8 = "add<signed char>")]
        #[requires(y.len() == 2)]
        #[grid(::affinity_core::Grid::for_len(y.len()))]
        #[raw(add_function)]
        pub safe fn add<T>(y: &mut [T], x: ::std::option::Option<&[T]>, twice: bool) {
            y[1] += x.map_or(T::from_ne_bytes([*step]), |x| x[0]) << u8::from(twice);
        }
    }
}

#[test]
fn no_prelude_and_shadowed_names() -> Result<()> {
    simulate();
    assert_eq!(finish(hostile::future())?, [2, 6]);
    Ok(())
}

#[test]
#[on_device(device::<1>() as token)]
fn a_variable_may_use_our_names() -> Result<()> {
    #[kernels(source = "__constant__ int gpu, grid, raw, left; __global__ void get(int* y) {}")]
    unsafe extern "C" {
        static gpu: i32;
        static grid: i32;
        static raw: i32;
        static left: i32;
        #[raw(get_function)]
        #[requires(y.len() == 1)]
        #[grid(Grid::for_len(1))]
        safe fn get(y: &mut [i32]) {
            y[0] = *grid;
        }
    }
    let mut y = token.upload(&[0])?;
    grid.write(token, &5)?;
    get(token, &mut y)?;
    // SAFETY: nothing else uses the variables.
    assert!(!token.with_raw(|access| unsafe { get_function(access) })?.is_null());
    assert_eq!(token.download(&y)?, [5]);
    Ok(())
}

#[test]
#[on_device(device::<1>() as token)]
fn a_kernel_may_use_our_names() -> Result<()> {
    const N: usize = 3;
    type S = u8;
    #[kernels(source = "__global__ void sum(uint8_t gpu, uchar3 grid, uint8_t* y) {}")]
    unsafe extern "C" {
        #[grid(Grid::for_len(N))]
        safe fn sum(gpu: S, grid: [S; N], y: &mut [S]) {
            y[0] = gpu + grid[N - 1];
        }
    }
    let mut y = token.upload(&[0])?;
    sum(token, 1, [0, 0, 2], &mut y)?;
    assert_eq!(token.download(&y)?, [3]);
    Ok(())
}
