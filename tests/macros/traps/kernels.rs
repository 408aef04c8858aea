//! What `#[kernels]` generates. The simulator runs the host bodies, so a source that is not checked
//! only has to mention its kernels.

use affinity_core::{Device, Grid, Result, kernels, on_device};

use super::probe::{device, finish, pause};

#[kernels(source = ["axpy", "add_len", "renamed_in_cuda"].join(" "), unchecked, options = ["-DTILE=32", OPTION],)]
unsafe extern "C" {
    /// The caller gives the grid and the length.
    pub fn axpy(a: u32, x: &[u32], y: &mut [u32], n: u32) {
        for i in 0..n as usize {
            y[i] += a * x[i];
        }
    }

    #[grid(Grid::for_len(usize::from(n)))]
    pub safe fn add_len(x: &[u32], y: &mut [u32], #[len(x, y)] n: u8) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x + u32::from(n));
    }

    #[link_name = "renamed_in_cuda"]
    #[grid(Grid::for_len(1))]
    safe fn no_body();
}
const OPTION: &str = "--use_fast_math";

#[kernels(ptx = "fill")]
unsafe extern "C" {
    #[cfg(not(test))]
    fn fill(y: &mut [Missing]);

    #[cfg(test)]
    #[grid(Grid::for_len(y.len()))]
    safe fn fill(#[cfg(not(test))] absent: &[Missing], mut value: u32, _: u8, y: &mut [u32]) {
        value += 1;
        y.fill(value);
    }
}

/// The header of a fatbin with nothing in it.
const FATBIN: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0\0\0\0\0\0\0\0\0";

#[kernels(image = FATBIN)]
unsafe extern "C" {
    #[grid(Grid::for_len(1))]
    #[expect(clippy::many_single_char_names)]
    safe fn wide(a: u8, b: u16, c: u32, d: u64, e: i8, f: [u8; 3], y: &mut [u64]) {
        y.copy_from_slice(&[a.into(), b.into(), c.into(), d, e.unsigned_abs().into(), f[2].into()]);
    }
}

#[test]
#[on_device(device::<1>() as gpu)]
fn a_plain_kernel_takes_the_callers_grid() -> Result<()> {
    let (x, mut y) = (gpu.upload(&[1, 2, 3])?, gpu.upload(&[10, 10, 10])?);
    // SAFETY: both buffers have at least two elements.
    unsafe { axpy(gpu, Grid::for_len(2), 2, &x, &mut y, 2)? };
    assert_eq!(gpu.download(&y)?, [12, 14, 10]);
    Ok(())
}

#[test]
#[on_device(device::<2>() as gpu)]
fn a_length_is_filled_in_and_checked() -> Result<()> {
    let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.upload(&[0, 0])?);
    add_len(gpu, &x, &mut y)?;
    let unequal = add_len(gpu, &gpu.upload(&[1])?, &mut y).unwrap_err().to_string();
    assert!(unequal.contains("`x` has 1 elements and `y` has 2"), "{unequal}");
    let long = add_len(gpu, &gpu.zeros(256)?, &mut gpu.zeros(256)?).unwrap_err().to_string();
    assert!(long.contains("does not fit `n: u8`"), "{long}");
    assert_eq!(gpu.download(&y)?, [3, 4]);
    Ok(())
}

#[test]
#[on_device(device::<1>() as gpu)]
fn link_name_is_the_symbol() {
    let error = no_body(gpu).unwrap_err().to_string();
    assert!(error.contains("renamed_in_cuda"), "{error}");
}

#[test]
#[on_device(device::<1>() as gpu)]
fn parameters_arrive_in_order() -> Result<()> {
    let mut y = gpu.upload(&[0; 6])?;
    wide(gpu, 1, 2, 3, 4, -5, [0, 0, 6], &mut y)?;
    assert_eq!(gpu.download(&y)?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
fn generic_and_async_code_launches() -> Result<()> {
    #[on_device]
    async fn filled<const N: usize>(gpu: &Device<N>) -> Result<Vec<u32>> {
        let mut y = gpu.upload(&[0, 0])?;
        pause().await;
        fill(gpu, 6, 0, &mut y)?;
        gpu.download(&y)
    }
    assert_eq!(finish(filled(device::<3>()))?, [7, 7]);
    assert_eq!(finish(filled(device::<2>().as_any()))?, [7, 7]);
    Ok(())
}

#[test]
#[on_device(device::<1>() as gpu)]
fn declarations_from_macro_rules() -> Result<()> {
    macro_rules! setters {
        ($source:expr, $($name:ident($y:ident: $buffer:ty) $body:block)*) => {$(
            #[kernels(source = $source)]
            unsafe extern "C" {
                #[link_name = concat!("set_", stringify!($name))]
                #[grid(Grid::for_len($y.len()))]
                safe fn $name($y: $buffer, #[len($y)] n: u32) $body
            }
        )*};
    }
    setters!(
        "__global__ void set_one(uint8_t* y, unsigned n) {} __global__ void set_two(uint8_t* y, unsigned n) {}",
        one(y: &mut [u8]) { y[0] = 1; }
        two(y: &mut [u8]) { y[1] = 2; }
    );
    let mut y = gpu.upload(&[0, 0])?;
    one(gpu, &mut y)?;
    two(gpu, &mut y)?;
    assert_eq!(gpu.download(&y)?, [1, 2]);
    Ok(())
}
