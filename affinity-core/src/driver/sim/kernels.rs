//! What `kernel/simulated` needs of the simulator.

use super::{calls, enter, symbols, world};
use crate::base::env;
use crate::driver::RawModule;
use crate::nvrtc::program::{Compiled, Program};
use crate::{Error, ErrorKind, Result};

/// Counts as a compilation. The image is the text, in which a module's names are then looked for.
pub(crate) fn skip_compiling(program: &Program<'_>) -> Result<Compiled> {
    calls::note("nvrtcCompileProgram")?;
    // Options can define names too.
    let text = format!("{}\n{}", program.options.join(" "), program.main.1);
    Ok(Compiled::of_image(text.into_bytes().into()))
}

/// Gives memory to a variable that a module may have, under its name in C++ or its symbol.
pub(crate) fn create_stand_in(
    module: RawModule,
    [name, symbol]: [&str; 2],
    bytes: usize,
    is_zeroed: bool,
) -> Result<Option<u64>> {
    let (mut world, gpu) = enter("cuModuleGetGlobal")?;
    let image = world.image("cuModuleGetGlobal", gpu, module.0)?;
    let is_there = symbols::may_define(image, name) || symbols::mentions(image, symbol);
    is_there.then(|| world.allocate_variable(gpu, bytes, is_zeroed)).transpose()
}

/// Whether a kernel runs beside its host body. `None` if it does where it can.
pub(crate) fn compares_host_bodies() -> Result<Option<bool>> {
    let set = world().system.compares_host_bodies;
    let words = [("auto", None), ("on", Some(true)), ("off", Some(false))];
    set.map_or_else(|| env::choice("AFFINITY_COMPARE_HOST_BODIES", &words), |set| Ok(Some(set)))
}

/// The user's limit on a block's instructions, if they have set one.
pub(crate) fn instruction_limit() -> Result<Option<u64>> {
    const VARIABLE: &str = "AFFINITY_INSTRUCTION_LIMIT";
    let (set, text) =
        (world().system.instruction_limit, std::env::var_os(VARIABLE).unwrap_or_default());
    match text.to_string_lossy().trim() {
        text if text.is_empty() || set.is_some() => Ok(set),
        text => text.replace('_', "").parse().map(Some).map_err(|_| {
            let message =
                format!("{VARIABLE} is `{text:.40}`; write a whole number, such as `1000000000`");
            Error::new(ErrorKind::Configuration, message)
        }),
    }
}

/// Gives a module's variables memory on the current device, and their addresses. `value` gives the
/// first bytes of one, from its index and those addresses.
pub(crate) fn create_variables(
    sizes: impl Iterator<Item = usize>,
    value: impl Fn(usize, &[u64]) -> Result<Vec<u8>>,
) -> Result<Vec<u64>> {
    let (mut world, gpu) = enter("cuModuleGetGlobal")?;
    let addresses =
        sizes.map(|bytes| world.allocate_variable(gpu, bytes, true)).collect::<Result<Vec<_>>>()?;
    for (index, &address) in addresses.iter().enumerate() {
        world.initialise(address, &value(index, &addresses)?);
    }
    Ok(addresses)
}

/// The blocks that a multiprocessor of an H100 holds, if registers do not limit them.
pub(super) fn occupancy(threads: u32, shared: u32) -> usize {
    (2048 / threads.next_multiple_of(32)).min(32).min((228 << 10) / (shared + 1024)) as usize
}
