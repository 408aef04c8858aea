//! Choosing libraries by the driver's version, and saying why one does not load.
//!
//! The driver and the libraries are built from `stub.c`. A real driver's libraries would get in the way.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use affinity_core::{Device, ErrorKind, Grid, kernels, sim};

use crate::common::{add, first, refused};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    libraries_are_chosen_by_the_drivers_version: NO_DRIVER,
    a_library_that_is_too_new_is_named: NO_DRIVER,
    a_v100_gets_the_libraries_of_cuda_12: NO_DRIVER,
    a_v100_gets_a_toolkit_that_the_loader_does_not_know: NO_DRIVER,
    a_launchers_failure_is_seen_on_any_driver: NO_DRIVER,
    a_missing_dependency_is_named: NO_DRIVER,
    an_nccl_that_is_too_old_is_named: NO_DRIVER,
    print_versions: PROGRAM | NO_MAP,
    the_suites_images_suit_a_cuda_12_driver: SIM,
];

/// The files that declare the functions which a stub must have.
const TABLES: [&str; 6] = [
    include_str!("../../../affinity-core/src/nccl/library.rs"),
    include_str!("../../../affinity-core/src/driver/cuda/entry.rs"),
    include_str!("../../../affinity-core/src/nvrtc/api.rs"),
    include_str!("../../../affinity-core/src/libraries/blas/api.rs"),
    include_str!("../../../affinity-core/src/libraries/solver/api.rs"),
    include_str!("../../../affinity-core/src/libraries/sparse/api.rs"),
];

/// A folder of stubs.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> std::io::Result<Self> {
        let folder =
            Self(std::env::temp_dir().join(format!("affinity-{name}-{}", std::process::id())));
        std::fs::create_dir_all(&folder.0)?;
        let stub = include_str!("stub.c");
        let mut source = stub.to_owned();
        for line in TABLES.iter().flat_map(|table| table.lines()) {
            let name = line.trim().strip_prefix("fn ").and_then(|rest| rest.split('(').next());
            let is_missing = |name: &&str| {
                (name.starts_with("cu") || name.starts_with("nvrtc") || name.starts_with("nccl"))
                    && !stub.contains(&format!(" {name}("))
            };
            if let Some(name) = name.filter(is_missing) {
                writeln!(source, "STUB({name})").unwrap();
            }
        }
        std::fs::write(folder.0.join("stub.c"), source)?;
        std::fs::write(folder.0.join("part.c"), "int part(void) { return 0; }")?;
        Ok(folder)
    }

    fn cc(&self, arguments: &[&str]) {
        let mut command = Command::new("cc");
        let output =
            command.args(["-shared", "-fPIC"]).args(arguments).current_dir(&self.0).output();
        let output = output.expect("this case needs `cc` on the PATH");
        assert!(output.status.success(), "{}", transcript(&output));
    }

    fn install(&self, file: &str, (major, minor): (u32, u32), more: &[&str]) {
        let version = [format!("-DMAJOR={major}"), format!("-DMINOR={minor}")];
        self.cc(&[&["stub.c", "-o", file, &version[0], &version[1]], more].concat());
    }

    fn install_driver(&self, major: u32) {
        self.install("libcuda.so", (major, 0), &["-DDRIVER"]);
    }

    #[track_caller]
    fn assert_says(&self, phrases: &[&str]) {
        let mut command = child("systems::loading::print_versions");
        command.env("AFFINITY_DEVICES", "0").env("LD_LIBRARY_PATH", &self.0);
        command.env("CUDA_HOME", self.0.join("cuda"));
        let said = transcript(&command.output().unwrap());
        for phrase in phrases {
            assert!(said.contains(phrase), "`{phrase}` is not in: {said}");
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.0));
    }
}

fn print_versions() -> Outcome {
    Device::<0>::open()?.run(|gpu| {
        println!("NVRTC: {:?}", add(gpu, 1, &mut gpu.zeros(1)?));
        println!(
            "cuBLAS: {:?}",
            gpu.blas().and_then(|blas| blas.with_raw(|raw, _| Ok(raw.addr())))
        );
        println!(
            "cuSOLVER: {:?}",
            gpu.solver().and_then(|it| it.with_raw(|raw, _| Ok(raw.addr())))
        );
        println!(
            "cuSPARSE: {:?}",
            gpu.sparse().and_then(|it| it.with_raw(|raw, _| Ok(raw.addr())))
        );
        println!("NCCL: {:?}", affinity_core::nccl::UniqueId::new().map(drop));
        Ok(())
    })
}

fn libraries_are_chosen_by_the_drivers_version() -> Outcome {
    let folder = Folder::new("versions")?;
    for (stem, old) in [("nvrtc", 12), ("cublas", 12), ("cusolver", 11)] {
        folder.install(&format!("lib{stem}.so.{old}"), (old, 0), &[]);
        folder.install(&format!("lib{stem}.so.{}", old + 1), (old + 1, 0), &[]);
        std::fs::copy(
            folder.0.join(format!("lib{stem}.so.{}", old + 1)),
            folder.0.join(format!("lib{stem}.so")),
        )?;
    }
    folder.install("libcusparse.so.12", (12, 5), &[]);
    folder.install_driver(12);
    folder.assert_says(&["status 12", "cuBLAS: Ok(12)", "cuSOLVER: Ok(11)", "cuSPARSE: Ok(12)"]);
    folder.install_driver(13);
    folder.assert_says(&["status 13", "cuBLAS: Ok(13)", "cuSOLVER: Ok(12)", "cuSPARSE: Ok(12)"]);
    Ok(())
}

fn a_library_that_is_too_new_is_named() -> Outcome {
    let folder = Folder::new("too-new")?;
    folder.install_driver(12);
    folder.install("libnvrtc.so.13", (13, 0), &[]);
    folder.install("libcusparse.so.12", (12, 6), &[]);
    folder.assert_says(&[
        "`libnvrtc.so.13` is for CUDA 13, but the driver is for CUDA 12",
        "update the driver, or add the folder of NVRTC for CUDA 12",
        "`libcusparse.so.12` is for CUDA 13",
    ]);
    Ok(())
}

fn a_v100_gets_the_libraries_of_cuda_12() -> Outcome {
    let folder = Folder::new("v100")?;
    let gpus = |list: &str| {
        folder.install("libcuda.so", (13, 0), &["-DDRIVER", &format!("-DCAPABILITIES={list}")]);
    };
    folder.install("libnvrtc.so", (13, 0), &[]);
    folder.install("libcublas.so", (13, 0), &[]);
    gpus("70");
    folder.assert_says(&[
        "`libnvrtc.so` is for CUDA 13",
        "capability 7.0",
        "install cuBLAS for CUDA 12",
    ]);
    gpus("90,61");
    folder.assert_says(&["status 13", "cuBLAS: Ok(13)"]);
    folder.install("libnvrtc.so.12", (12, 0), &[]);
    folder.install("libcublas.so.12", (12, 0), &[]);
    folder.assert_says(&["status 13", "cuBLAS: Ok(12)"]);
    gpus("70");
    folder.assert_says(&["status 12", "cuBLAS: Ok(12)"]);
    gpus("75");
    folder.assert_says(&["status 13", "cuBLAS: Ok(13)"]);
    Ok(())
}

fn a_v100_gets_a_toolkit_that_the_loader_does_not_know() -> Outcome {
    let folder = Folder::new("toolkits")?;
    folder.install("libcuda.so", (13, 0), &["-DDRIVER", "-DCAPABILITIES=70"]);
    std::fs::create_dir_all(folder.0.join("cuda-12.8/lib64"))?;
    for stem in ["nvrtc", "cublas"] {
        folder.install(&format!("lib{stem}.so.13"), (13, 0), &[]);
        folder.install(&format!("cuda-12.8/lib64/lib{stem}.so.12"), (12, 8), &[]);
    }
    folder.assert_says(&["status 12", "cuBLAS: Ok(12)"]);
    Ok(())
}

fn a_launchers_failure_is_seen_on_any_driver() -> Outcome {
    let folder = Folder::new("launcher")?;
    folder.install_driver(12);
    let mut command = child("launchers::the_runtimes_last_error_is_the_launchers");
    let output = command.env("AFFINITY_DEVICES", "0").env("LD_LIBRARY_PATH", &folder.0).output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}

fn a_missing_dependency_is_named() -> Outcome {
    let folder = Folder::new("dependency")?;
    let needs_part = ["-DNEEDS_PART", "-L.", "-lpart"];
    folder.cc(&["part.c", "-o", "libpart.so"]);
    folder.install("libcublas.so.12", (12, 0), &needs_part);
    folder.install("libcuda.so.1", (12, 0), &[&needs_part[..], &["-DDRIVER"]].concat());
    std::fs::remove_file(folder.0.join("libpart.so"))?;
    folder.assert_says(&["NoDriver", "`libcuda.so.1` is there, but the loader says", "libpart.so"]);
    folder.install_driver(12);
    folder.assert_says(&["`libcublas.so.12` is there, but the loader says", "libpart.so"]);
    Ok(())
}

macro_rules! increment {
    ($name:ident, $($source:tt)*) => {
        #[kernels($($source)*)]
        unsafe extern "C" {
            #[link_name = "increment"]
            #[grid(Grid::for_len(x.len()))]
            safe fn $name(x: &mut [u32], #[len(x)] n: u32) {
                x[..n as usize].iter_mut().for_each(|x| *x += 1);
            }
        }
    };
}

increment!(from_ptx, ptx = include_str!("../../kernels/increment.ptx"));
increment!(from_cubin, image = include_bytes!("../../kernels/increment.sm_90.cubin"));
increment!(from_fatbin, image = include_bytes!("../../kernels/increment.fatbin"));
increment!(
    from_new_ptx,
    ptx = ".version 9.0\n.target sm_75\n.visible .entry increment(.param .u64 x, .param .u32 n) { ret; }"
);

fn the_suites_images_suit_a_cuda_12_driver() -> Outcome {
    sim::set_driver_version(12, 0);
    first().run(|gpu| {
        let mut x = gpu.zeros(1)?;
        from_ptx(gpu, &mut x)?;
        from_cubin(gpu, &mut x)?;
        from_fatbin(gpu, &mut x)?;
        assert_eq!(gpu.download(&x)?, [3]);
        refused(from_new_ptx(gpu, &mut x), ErrorKind::Compile, &["newer than the driver", "12.0"]);
        Ok(())
    })
}

fn an_nccl_that_is_too_old_is_named() -> Outcome {
    let folder = Folder::new("nccl")?;
    folder.install_driver(12);
    folder.install("libnccl.so.2", (2, 2606), &[]);
    let file = folder.0.join("libnccl.so.2");
    folder
        .assert_says(&[&format!("`{}` is NCCL 2.26.6", file.display()), "install 2.27.3 or newer"]);
    folder.install("libnccl.so.2", (2, 2703), &[]);
    folder.assert_says(&["NCCL: Ok(())"]);
    Ok(())
}
