//! Copies between the host and the device. Each is timed until its data has arrived.

use std::hint::black_box;

use affinity_core::cudarc::driver::{result, sys};
use affinity_core::{Bound, Device};

use crate::rig::{Rig, SMALL, add};
use crate::table::{Table, Target, per_call};

pub const MIB: usize = 1 << 20;

pub fn size(bytes: usize) -> String {
    if bytes < MIB { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes / MIB) }
}

/// Bytes whose period divides no chunk, so that a misplaced part shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// How many calls make a sample, and how many samples a row.
fn effort(bytes: usize) -> (u32, usize) {
    match bytes / MIB {
        0 => (20, 61),
        1..=24 => (3, 31),
        25..=256 => (1, 7),
        _ => (1, 3),
    }
}

fn plain(table: &mut Table, rig: &Rig, gpu: &Device<0, Bound>, host: &[u8]) {
    let (bytes, (calls, rounds)) = (host.len(), effort(host.len()));
    let (mut theirs, mut ours) =
        (rig.cudarc.alloc_zeros::<u8>(bytes).unwrap(), gpu.zeros::<u8>(bytes).unwrap());
    let raw = Rig::raw_buffer(bytes);
    let target = |at_256_mib| Target::Cudarc(if bytes == 256 * MIB { at_256_mib } else { 1.05 });

    let raw_upload = || {
        unsafe { result::memcpy_htod_async(raw, host, rig.raw) }.unwrap();
        rig.raw_sync();
    };
    table.row(
        &format!("upload {} from a slice", size(bytes)),
        target(0.25),
        rounds,
        Some(&mut || per_call(calls, raw_upload)),
        Some(&mut || {
            per_call(calls, || {
                rig.cudarc
                    .memcpy_htod(host, &mut theirs)
                    .and_then(|()| rig.cudarc.synchronize())
                    .unwrap();
            })
        }),
        &mut || {
            per_call(calls, || {
                gpu.upload_into(host, &mut ours).and_then(|()| gpu.synchronize()).unwrap();
            })
        },
    );

    let raw_download = || {
        let mut fresh = Vec::<u8>::with_capacity(bytes);
        unsafe { sys::cuMemcpyDtoHAsync_v2(fresh.as_mut_ptr().cast(), raw, bytes, rig.raw) }
            .result()
            .unwrap();
        rig.raw_sync();
        black_box(fresh);
    };
    table.row(
        &format!("download {} into a new `Vec`", size(bytes)),
        target(0.2),
        rounds,
        Some(&mut || per_call(calls, raw_download)),
        Some(&mut || per_call(calls, || drop(black_box(rig.cudarc.clone_dtoh(&theirs).unwrap())))),
        &mut || per_call(calls, || drop(black_box(gpu.download(&ours).unwrap()))),
    );
    assert!(gpu.download(&ours).unwrap() == host);
    unsafe { result::free_sync(raw) }.unwrap();
}

/// A decoder's step ends so.
fn launch_then_download(table: &mut Table, rig: &Rig, gpu: &Device<0, Bound>) {
    let [x, mut y] = [(); 2].map(|()| gpu.zeros::<f32>(SMALL).unwrap());
    let raw = Rig::raw_buffer(4 * SMALL);
    let raw_step = || {
        let mut host = [0.0_f32; SMALL];
        rig.raw_add([raw; 3]);
        unsafe { result::memcpy_dtoh_async(&mut host, raw, rig.raw) }.unwrap();
        rig.raw_sync();
    };
    let mut our_step = || {
        add(gpu, &x, &x, &mut y).and_then(|()| gpu.download_into(&y, &mut [0.0; SMALL])).unwrap();
    };
    table.row(
        "launch + download of 1 KiB",
        Target::None,
        61,
        Some(&mut || per_call(20, raw_step)),
        None,
        &mut || per_call(20, &mut our_step),
    );
}

fn pinned(table: &mut Table, rig: &Rig, gpu: &Device<0, Bound>, bytes: usize) {
    let (raw_host, raw) =
        (unsafe { result::malloc_host(bytes, 0) }.unwrap(), Rig::raw_buffer(bytes));
    let (mut host, mut ours) = (gpu.pinned::<u8>(bytes).ok(), gpu.zeros::<u8>(bytes).unwrap());
    let calls = effort(bytes).0;
    for up in [true, false] {
        let raw_copy = || {
            unsafe {
                if up {
                    sys::cuMemcpyHtoDAsync_v2(raw, raw_host, bytes, rig.raw)
                } else {
                    sys::cuMemcpyDtoHAsync_v2(raw_host, raw, bytes, rig.raw)
                }
            }
            .result()
            .unwrap();
            rig.raw_sync();
        };
        let mut our_copy = || {
            let memory = host.take().unwrap();
            let transfer = if up {
                gpu.upload_pinned(memory, &mut ours)
            } else {
                gpu.download_pinned(&ours, memory)
            };
            host = Some(transfer.unwrap().wait().unwrap());
        };
        table.row(
            &format!("pinned {} of {}", if up { "upload" } else { "download" }, size(bytes)),
            Target::Raw(1.03),
            31,
            Some(&mut || per_call(calls, raw_copy)),
            None,
            &mut || per_call(calls, &mut our_copy),
        );
    }
    unsafe { result::free_host(raw_host).and(result::free_sync(raw)) }.unwrap();
}

pub fn run(table: &mut Table) {
    let rig = Rig::new();
    let host = pattern(1 << 30);
    rig.ours.run(|gpu| {
        launch_then_download(table, &rig, gpu);
        // Uploads are staged from 2 MiB on, and downloads from 1 MiB.
        for bytes in (12..=30)
            .step_by(2)
            .map(|power| 1 << power)
            .chain([2 * MIB])
            .collect::<std::collections::BTreeSet<usize>>()
        {
            plain(table, &rig, gpu, &host[..bytes]);
        }
        for bytes in [4 * MIB, 256 * MIB] {
            pinned(table, &rig, gpu, bytes);
        }
    });
}
