//! Writes out the text that NVRTC is given for some kernels, and prints the main file's path.
//!
//! `prune FOLDER FILE.. [-IFOLDER].. [-DMACRO].. -- KERNEL..`

use std::path::{Path, PathBuf};

use affinity_cuda::{Input, Main, Unit};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let target = PathBuf::from(args.next().ok_or("name the folder to write to")?);
    let (mut files, mut folders, mut preamble) =
        (Vec::new(), Vec::new(), "#define __CUDACC_RTC__ 1\n".to_owned());
    for arg in args.by_ref().take_while(|arg| arg != "--") {
        match arg.split_at_checked(2) {
            Some(("-I", folder)) => folders.push(folder.into()),
            Some(("-D", name)) => preamble.extend(["#define ", name, " 1\n"]),
            _ => files.push(arg.into()),
        }
    }
    let (root, main) = (Path::new("."), Main::Files(files));
    let mut unit = Unit::read(Input {
        root,
        main,
        folders,
        preamble,
        has_unknown_options: false,
        lists_launchers: false,
    })?;
    let texts = unit.for_nvrtc(&args.collect::<Vec<_>>())?;
    for (name, text) in &texts {
        // The others only pass on a name that a macro gives.
        if Path::new(name).is_relative() && !name.contains("..") {
            std::fs::create_dir_all(target.join(name).parent().ok_or("a file has no folder")?)?;
            std::fs::write(target.join(name), text)?;
        }
    }
    println!("{}", target.join(&texts[0].0).display());
    Ok(())
}
