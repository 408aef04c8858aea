//! The interpreter's side of `engines/engines.py`, which says how to use it.
//!
//! A folder of jobs has `jobs.txt`, with one launch on each line, and `data.bin`:
//!
//! ```text
//! MODULE SYMBOL BLOCKS_X _Y _Z THREADS_X _Y _Z SHARED KIND:OFFSET:BYTES..
//! ```
//!
//! Each argument is a range of the data: a value (`v`), or a buffer to read (`r`) or to write (`w`). A file of
//! results has, for each job, its number and a length as 32 bits each, then the bytes of its `w` buffers.

#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_sign_loss,
    reason = "they are bits"
)]

#[path = "../../tests/sweep/agreement.rs"]
mod agreement;
#[path = "../../tests/sweep/form.rs"]
mod form;
#[path = "../../tests/sweep/inputs.rs"]
mod inputs;
mod run;
mod sweep;
#[path = "../../tests/sweep/tensor.rs"]
mod tensor;

use std::path::Path;

use affinity_ptx::Module;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Prints each kernel of some files, with the reason if it does not load.
fn load(files: &[&str]) -> Result {
    for file in files {
        let module = Module::parse(&std::fs::read_to_string(file)?)?;
        for symbol in module.kernels() {
            println!(
                "{file}\t{symbol}\t{}",
                module.kernel(symbol).err().map_or(String::new(), |why| why.to_string())
            );
        }
    }
    Ok(())
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["load", ref files @ ..] => load(files),
        ["run", jobs, modules, results] => run::all(Path::new(jobs), Path::new(modules), Path::new(results)),
        ["write-sweep", jobs] => sweep::write(Path::new(jobs)),
        ["compare-sweep", results, fixture] => sweep::compare(Path::new(results), Path::new(fixture)),
        _ => Err("use `load PTX..`, `run JOBS MODULES RESULTS`, `write-sweep JOBS` or `compare-sweep RESULTS FIXTURE`".into()),
    }
}
