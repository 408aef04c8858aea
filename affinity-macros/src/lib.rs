//! The `#[on_device]`, `#[kernels]` and `#[launchers]` attributes, `each!` and a derive. Depend on `affinity-core`, which re-exports them
//! and holds everything they do at run time.

mod device_value;
mod each;
#[cfg(test)]
mod fuzz;
mod kernels;
mod on_device;
#[cfg(test)]
mod refusals;
mod syntax;

use proc_macro::TokenStream;

#[cfg(doctest)]
#[doc = include_str!("../../docs/attributes.md")]
struct Manual;

/// Runs a function on a device, and puts back whatever was current before when it ends.
///
/// In the body, the device's token is bound, so it can allocate, copy and launch.
/// The signature does not change.
///
/// ```
/// use affinity_core::{Device, DeviceVec, Result, current_device, on_device};
///
/// #[on_device]
/// fn ones<const N: usize>(gpu: &Device<N>, len: usize) -> Result<DeviceVec<N>> {
///     assert_eq!(current_device(), Some(gpu.slot()));
///     gpu.upload(&vec![1.0; len])
/// }
///
/// # fn main() -> Result<()> {
/// affinity_core::configure("sim:2")?;
/// let x = ones(Device::<1>::open()?, 8)?;
/// assert_eq!((x.len(), current_device()), (8, None));
/// # Ok(())
/// # }
/// ```
///
/// # Forms
///
/// | form | the device |
/// |---|---|
/// | `#[on_device]` | the one parameter written as a `&Device<N>` or a `Stream<N>` |
/// | `#[on_device(dst)]` | the parameter `dst`, among several or behind a type alias |
/// | `#[on_device(self.device as gpu)]` | any expression, evaluated once; the token is `gpu` |
/// | `#[on_device(1 as gpu)]` | slot 1, opened on entry; the function returns a `Result` |
///
/// Leave out `as gpu` if the body needs no token. Any form may be followed by:
///
/// - `handles(blas, blas_lt, solver, sparse, dnn)`: gets these library handles on entry, under
///   these names. The function is not `async`, and returns a `Result`.
/// - `map_err = MyError::wrap`: for a function that returns another crate's error. Our errors on entry, and at
///   each `?` outside a closure or a macro, go through this function.
/// - `crate = path`: where to find `affinity_core`, if it is renamed or re-exported.
///
/// # Async functions
///
/// An `async fn` binds its device at each poll and while it is dropped, and restores the thread's
/// context each time it waits. Its future stays `Send`. The same goes for a method under
/// `#[async_trait]`, and for a function whose whole body is an `async` block.
///
/// ```
/// use affinity_core::{Result, Stream, on_device};
///
/// #[on_device]
/// async fn round_trip(stream: Stream<0>, values: Vec<f32>) -> Result<Vec<f32>> {
///     let x = stream.upload(&values)?;
///     std::future::ready(()).await;
///     stream.download(&x)
/// }
/// ```
///
/// # Panics
///
/// The body never runs on the wrong device. If the driver refuses to bind an open device, a
/// synchronous function with a slot number, `handles` or `map_err` returns the error, and any other panics
/// with it. In an `extern "C"` function that panic aborts the process.
#[proc_macro_attribute]
pub fn on_device(args: TokenStream, item: TokenStream) -> TokenStream {
    on_device::attribute(args.into(), item.into()).into()
}

/// Declares CUDA kernels, compares each with its source, and makes it a function that takes only its
/// own device's buffers.
///
/// ```
/// use affinity_core::{Device, Grid, Result, kernels, on_device};
///
/// #[kernels(source = r#"
///     extern "C" __global__ void scale(float a, float* y, unsigned n) {
///         size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
///         if (i < n) y[i] *= a;
///     }"#)]
/// unsafe extern "C" {
///     #[grid(Grid::for_len(y.len()))]
///     safe fn scale(a: f32, y: &mut [f32], #[len(y)] n: u32) {
///         // Optional: the whole launch in plain Rust, which the simulator then runs instead.
///         y.iter_mut().for_each(|y| *y *= a);
///     }
/// }
///
/// #[on_device(0 as gpu)]
/// fn doubled(values: &[f32]) -> Result<Vec<f32>> {
///     let mut y = gpu.upload(values)?;
///     scale(gpu, 2.0, &mut y)?;
///     gpu.download(&y)
/// }
///
/// # fn main() -> Result<()> {
/// affinity_core::configure("sim:1")?;
/// assert_eq!(doubled(&[1.0, 2.0])?, [2.0, 4.0]);
/// # Ok(())
/// # }
/// ```
///
/// # Arguments
///
/// | argument | meaning |
/// |---|---|
/// | `file = "kernels/norm.cu"` | CUDA source: checked now, and compiled by NVRTC for the device at hand |
/// | `source = ".."` | the same, in a string literal |
/// | `source = EXPR, unchecked` | CUDA source in any other text, such as one that is made at run time; compiled in the same way, but not checked |
/// | `include = [..]`, `define = ["HEAD=128"]` | its folders of headers, and its macros |
/// | `options = [..]` | other options for NVRTC |
/// | `ptx = EXPR`, `image = EXPR` | load this PTX, or cubin or fatbin; checked only beside `file` or `source` |
/// | `crate = path` | where to find `affinity_core`, if it is renamed or re-exported |
///
/// Paths start at the crate's Cargo.toml. The code is loaded once per device, at its first use there.
/// `docs/kernels.md` in the repository says what the check leaves to that load.
///
/// # Declarations
///
/// A parameter is `&[T]` for a buffer that the kernel reads, `&mut [T]` for one that it writes, an
/// `Option` of either, a `bool`, or a `T` passed by value, where `T` is `Pod`. The generated function
/// takes a bound device token, then a `Grid`, then these parameters, and returns `Result<()>`.
/// `static roots: [u32; 4];` declares a `__constant__` or `__device__` variable, as a `Variable`.
///
/// | marker | effect |
/// |---|---|
/// | `#[grid(EXPR)]` | the grid is computed from the parameters, and callers pass none; an `Err` if that overflows |
/// | `#[len(x, y)] n: u32` | `n` is the length of `x` and `y`; an `Err` if they differ or it does not fit |
/// | `#[requires(EXPR)]` | an `Err` unless this condition on the parameters holds |
/// | `safe fn` | callers need no `unsafe`; requires `#[grid]` |
/// | `#[link_name = "ops::norm<float>"]` | the kernel's name in C++ |
/// | `#[instances(f32 = "norm_f32", f64 = "norm_f64")]` | the kernel for each `T` of `fn norm<T>`; those implement `NormInstance`. After a last `..`, any other `T` compiles and is an `Err` |
/// | `#[raw(name)]` | `name(raw)` gives the `CUfunction`, inside `with_raw` |
/// | `#[unchecked(const)]`, `sign`, `name`, `type` | on a parameter, waives that one check |
/// | `#[unchecked(races)]`, `barriers` | on a kernel, waives that check of the simulator's |
///
/// # Safety
///
/// With `unsafe extern` you vouch that each declaration matches its kernel, and that the kernel
/// writes to no `&[T]`. The caller of a plain `fn` vouches that, with its grid and arguments, the
/// kernel stays within its buffers and has no data race. With `safe fn` you vouch for that too,
/// for all arguments that meet its conditions.
#[proc_macro_attribute]
pub fn kernels(args: TokenStream, item: TokenStream) -> TokenStream {
    kernels::attribute(kernels::Kind::Kernel, args.into(), item.into()).into()
}

/// Declares `extern "C"` host functions that launch kernels, and makes each a function that takes only
/// its own device's buffers.
///
/// The call has the device's context current, and puts back the caller's even after a `cudaSetDevice`. Its
/// uses of the buffers are ordered with all others. The code is linked as for any `extern` block.
///
/// ```
/// use affinity_core::{Device, launchers};
///
/// #[launchers(unlinked, source = r#"
///     extern "C" int shift(float* y, const float* by, int n, cudaStream_t stream);"#)]
/// unsafe extern "C" {
///     #[status]
///     safe fn shift(y: &mut [f32], by: Option<&[f32]>, #[len(y, by)] n: i32, #[stream] stream: i64) -> i32 {
///         // Optional: the same work in plain Rust, for the simulator.
///         y.iter_mut().zip(by.unwrap_or_default()).for_each(|(y, by)| *y += by);
///         0
///     }
/// }
///
/// affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let (mut y, by) = (gpu.upload(&[1.0, 2.0])?, gpu.upload(&[0.5, 0.5])?);
///     shift(gpu, &mut y, Some(&by))?;
///     assert_eq!(gpu.download(&y)?, [1.5, 2.5]);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
///
/// Its arguments, all optional, are `file` or `source` to check against, `include`, `define` and `crate`, as in
/// [`#[kernels]`](macro@kernels). With `unlinked` the block refers to no symbol, and only its host bodies run.
///
/// A declaration is written like a kernel's, without `#[grid]`, and may also have:
///
/// | marker | effect |
/// |---|---|
/// | `#[stream] stream: i64` | is given the token's stream, as any pointer or 64-bit integer; callers pass none |
/// | `-> T` | callers get `Result<T>` |
/// | `#[status]` | the integer that it returns is an `Err` unless it is zero |
/// | `#[raw(name)]` | `name(raw)` gives the C function, inside `with_raw` |
///
/// # Safety
///
/// As for kernels. You also vouch that a launcher queues all its work on its `#[stream]`, or on the default
/// stream if it has none.
#[proc_macro_attribute]
pub fn launchers(args: TokenStream, item: TokenStream) -> TokenStream {
    kernels::attribute(kernels::Kind::Launcher, args.into(), item.into()).into()
}

/// Lets a struct go in a `PerDevice`, or be the part of a mesh value.
///
/// The struct's device is its only constant parameter, or the one called `N`. A field whose type names that is a buffer,
/// a stream or the like, another such struct, or a `Vec`, an `Option` or an array of those. Other fields can be anything.
/// A type with no device is host data, which `each!` can lend to every rank.
///
/// ```
/// use affinity_core::{ANY, Device, DeviceValue, DeviceVec, PerDevice};
///
/// #[derive(DeviceValue)]
/// struct Table<const N: usize> {
///     name: String,
///     columns: Vec<DeviceVec<N, u32>>,
/// }
///
/// static TABLE: PerDevice<Table<ANY>> = PerDevice::new();
///
/// # affinity_core::configure("sim:2")?;
/// let table: &Table<1> = TABLE.get_or_try_init(Device::<1>::open()?, |gpu| {
///     Ok(Table { name: "squares".to_owned(), columns: vec![gpu.upload(&[0, 1, 4])?] })
/// })?;
/// assert_eq!((table.name.as_str(), table.columns[0].len()), ("squares", 3));
/// # Ok::<(), affinity_core::Error>(())
/// ```
///
/// If `affinity-core` has another name, add `#[device_value(crate = path)]`.
#[proc_macro_derive(DeviceValue, attributes(device_value))]
pub fn derive_device_value(item: TokenStream) -> TokenStream {
    device_value::derive(item.into()).into()
}

/// What `each!` expands to, after the path of its crate.
#[doc(hidden)]
#[proc_macro]
pub fn expand_each(input: TokenStream) -> TokenStream {
    each::expand(input.into()).into()
}
