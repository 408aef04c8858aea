//! The first launch of a kernel that uses CUB, in a new process.

use std::process::Command;
use std::time::Instant;

use affinity_core::{Device, Grid, kernels};

use crate::table::Table;

/// Set in the processes that are timed.
const TIMED: &str = "AFFINITY_BENCH_FIRST_LAUNCH";

#[kernels(source = "#include <cub/cub.cuh>
    __global__ void sum(unsigned* y) { unsigned sum = cub::BlockReduce<unsigned, 128>().Sum(threadIdx.x); if (threadIdx.x == 0) *y = sum; }")]
unsafe extern "C" {
    #[requires(y.len() == 1)]
    #[grid(Grid::new(1, 128))]
    safe fn sum(y: &mut [u32]);
}

pub fn run(table: &mut Table) {
    if std::env::var_os(TIMED).is_some() {
        return Device::<0>::open().unwrap().run(|gpu| {
            let (mut y, start) = (gpu.zeros(1).unwrap(), Instant::now());
            sum(gpu, &mut y).unwrap();
            assert_eq!(gpu.download(&y).unwrap(), [127 * 64]);
            print!("{}", start.elapsed().as_secs_f64() * 1e3);
        });
    }
    let cache = std::env::temp_dir().join(format!("affinity-bench-{}", std::process::id()));
    let mut times = [(); 6].map(|()| {
        let output = Command::new(std::env::current_exe().unwrap())
            .env(TIMED, "")
            .env("AFFINITY_CACHE", &cache)
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().parse::<f64>().unwrap()
    });
    std::fs::remove_dir_all(cache).unwrap();
    times[1..].sort_by(f64::total_cmp);
    table.fact(&format!(
        "first launch of a CUB kernel: {:.0} ms with an empty cache, then {:.1} ms (target 50)",
        times[0], times[3]
    ));
}
