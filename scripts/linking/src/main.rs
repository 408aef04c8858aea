//! An application that gives one of our cuBLAS handles to cudarc's functions. `scripts/linking.sh` builds it
//! against stubs, whose handle is the version of the copy that made it.

use affinity_core::{Device, Result};
use cudarc::cublas::sys::{cublasGetProperty, libraryPropertyType};

fn main() -> Result<()> {
    let device = Device::<0>::open()?;
    device.run(|gpu| gpu.blas()?.scal(2.0, &mut gpu.zeros::<f32>(1)?))?;
    let made_by = device.run(|gpu| gpu.blas()?.with_raw(|handle, _| Ok(handle.addr())));
    let mut called = 0;
    // SAFETY: the call writes one `int`.
    unsafe { cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &raw mut called) };
    println!("made by {made_by:?}, and given to {called}");
    Ok(())
}
