//! What the staging threads gain, and what they cost where they have too few cores.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use affinity_core::{Bound, Device};

use crate::copies::{MIB, pattern, size};
use crate::rig::Rig;
use crate::table::{Table, Target, per_call};

/// Times `load` on a new mapping of a file, so that it meets every page fault.
fn on_fresh_mapping(file: &File, bytes: usize, load: impl FnOnce(&[u8])) -> f64 {
    let (read, private) = (libc::PROT_READ, libc::MAP_PRIVATE);
    let map =
        unsafe { libc::mmap(std::ptr::null_mut(), bytes, read, private, file.as_raw_fd(), 0) };
    assert_ne!(map, libc::MAP_FAILED);
    let start = Instant::now();
    load(unsafe { std::slice::from_raw_parts(map.cast(), bytes) });
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(unsafe { libc::munmap(map, bytes) }, 0);
    seconds
}

/// Both sides upload into a buffer that exists, so that neither allocator is timed.
fn weights(table: &mut Table, rig: &Rig, gpu: &Device<0, Bound>) {
    let bytes = 2048 * MIB;
    let path = std::env::temp_dir().join(format!("affinity-weights-{}", std::process::id()));
    let (mut file, block) = (File::create_new(&path).unwrap(), pattern(64 * MIB));
    std::fs::remove_file(path).unwrap();
    (0..bytes / block.len()).for_each(|_| file.write_all(&block).unwrap());
    let (mut theirs, mut ours) =
        (rig.cudarc.alloc_zeros::<u8>(bytes).unwrap(), gpu.zeros::<u8>(bytes).unwrap());
    for (tensor, speedup) in [(2 * MIB, 3.0), (8 * MIB, 4.0), (64 * MIB, 4.5_f64)] {
        let ranges = || (0..bytes).step_by(tensor).map(|start| start..start + tensor);
        gpu.zero(&mut ours).unwrap();
        table.row(
            &format!(
                "upload {} of a freshly mapped file, in tensors of {}",
                size(bytes),
                size(tensor)
            ),
            Target::Cudarc((1000.0 / speedup).floor() / 1000.0),
            3,
            None,
            Some(&mut || {
                on_fresh_mapping(&file, bytes, |map| {
                    for range in ranges() {
                        let mut target = theirs.slice_mut(range.clone());
                        rig.cudarc.memcpy_htod(&map[range], &mut target).unwrap();
                    }
                    rig.cudarc.synchronize().unwrap();
                })
            }),
            &mut || {
                on_fresh_mapping(&file, bytes, |map| {
                    for range in ranges() {
                        gpu.upload_into(&map[range.clone()], &mut ours.slice_mut(range)).unwrap();
                    }
                    gpu.synchronize().unwrap();
                })
            },
        );
        assert!(gpu.download(&ours.slice(bytes - block.len()..)).unwrap() == block);
    }
}

fn downloads(table: &mut Table, gpu: &Device<0, Bound>, host: &[u8]) {
    let x = gpu.upload(host).unwrap();
    let (calls, rounds) = if host.len() > 32 * MIB { (1, 11) } else { (5, 31) };
    let download_async = || pollster::block_on(gpu.download_async(&x)).unwrap();
    table.row(
        &format!("`download_async` of {} (raw: our `download`)", size(host.len())),
        Target::Raw(1.2),
        rounds,
        Some(&mut || per_call(calls, || drop(black_box(gpu.download(&x).unwrap())))),
        None,
        &mut || per_call(calls, || drop(black_box(download_async()))),
    );
    assert!(download_async() == host);
}

/// Uploads and downloads against cudarc's, each after `pause`. A sample has enough calls to meet the
/// rare one that waits for a thread which has lost its core.
fn both_ways(table: &mut Table, rig: &Rig, when: &str, host: &[u8], pause: Duration) {
    let bytes = host.len();
    let calls = (if pause.is_zero() { 128 } else { 8 } * MIB / bytes).max(1);
    // A time slice that goes to another thread is as long as a sample, so only many rounds tell.
    let rounds = if pause.is_zero() { 61 } else { 21 };
    let sample = |copy: &mut dyn FnMut()| {
        let timed = |_| {
            std::thread::sleep(pause);
            per_call(1, &mut *copy)
        };
        (0..calls).map(timed).sum::<f64>() / calls as f64
    };
    let (mut theirs, mut back) = (rig.cudarc.alloc_zeros::<u8>(bytes).unwrap(), vec![1; bytes]);
    let mut their_back = back.clone();
    rig.ours.run(|gpu| {
        let mut ours = gpu.zeros::<u8>(bytes).unwrap();
        table.row(
            &format!("upload {}, {when}", size(bytes)),
            Target::Cudarc(1.05),
            rounds,
            None,
            Some(&mut || {
                sample(&mut || {
                    rig.cudarc.memcpy_htod(host, &mut theirs).unwrap();
                    rig.cudarc.synchronize().unwrap();
                })
            }),
            &mut || {
                sample(&mut || {
                    gpu.upload_into(host, &mut ours).and_then(|()| gpu.synchronize()).unwrap();
                })
            },
        );
        table.row(
            &format!("download {} into a slice, {when}", size(bytes)),
            Target::Cudarc(1.05),
            rounds,
            None,
            Some(&mut || {
                sample(&mut || {
                    rig.cudarc.memcpy_dtoh(&theirs, &mut their_back).unwrap();
                    rig.cudarc.synchronize().unwrap();
                })
            }),
            &mut || sample(&mut || gpu.download_into(&ours, &mut back).unwrap()),
        );
    });
    assert!(back == host);
}

/// The smallest size that is staged both ways, and two larger ones.
fn each_size(table: &mut Table, rig: &Rig, when: &str, pause: Duration) {
    for mib in [2, 8, 64] {
        both_ways(table, rig, when, &pattern(mib * MIB), pause);
    }
}

/// Runs `work` while another thread spins for each core.
fn on_busy_host(work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&is_over);
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        work();
    });
}

pub fn run(table: &mut Table) {
    let rig = Rig::new();
    rig.ours.run(|gpu| {
        weights(table, &rig, gpu);
        for mib in [4, 16, 64, 256] {
            downloads(table, gpu, &pattern(mib * MIB));
        }
    });
    each_size(table, &rig, "threads asleep", Duration::from_millis(2));
    on_busy_host(|| each_size(table, &rig, "all cores busy", Duration::ZERO));
}

/// Keeps this thread, and those that it starts, to the first two of its cores.
fn keep_to_two_cores() {
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&cores), &raw mut cores), 0);
        let allowed = (0..8 * size_of_val(&cores)).filter(|&core| libc::CPU_ISSET(core, &cores));
        for core in allowed.skip(2).collect::<Vec<_>>() {
            libc::CPU_CLR(core, &mut cores);
        }
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &raw const cores), 0);
    }
}

pub fn run_on_two_cores(table: &mut Table) {
    keep_to_two_cores();
    let rig = Rig::new();
    each_size(table, &rig, "two cores", Duration::ZERO);
    on_busy_host(|| each_size(table, &rig, "two cores, both busy", Duration::ZERO));
}
