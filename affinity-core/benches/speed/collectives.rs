//! An all-reduce between two processes on one GPU, which NCCL takes for two hosts, over loopback.
//!
//! This process starts both ranks, tells them whose turn it is, and reads back their times. The raw
//! side is a plain blocking communicator.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use affinity_core::cudarc::driver::result::stream;
use affinity_core::nccl::{Communicator, Reduction, UniqueId};
use affinity_core::{Bound, Device};

use crate::table::{Table, Target, per_call};

const RANK: &str = "AFFINITY_BENCH_RANK";
/// Marks a rank's answers among whatever else it prints.
const ANSWER: &str = "answer: ";
const LEN: usize = (64 << 20) / size_of::<f32>();
/// About how long the samples take in all, in seconds.
const BUDGET: f64 = 11.0;
/// A decoder's call, of which only the host's time is taken: how long it is, and how many make a sample.
const SMALL: usize = (32 << 10) / size_of::<f32>();
const CALLS: u32 = 16;
/// A raw call has no timeout, so a rank ends itself after this.
const LIMIT: Duration = Duration::from_secs(120);

#[repr(C)]
struct RawId([u8; UniqueId::BYTES]);
type Comm = *mut c_void;
type GetId = unsafe extern "C" fn(*mut RawId) -> c_int;
type InitRank = unsafe extern "C" fn(*mut Comm, c_int, RawId, c_int) -> c_int;
type AllReduce =
    unsafe extern "C" fn(*const f32, *mut f32, usize, c_int, c_int, Comm, *mut c_void) -> c_int;
type Destroy = unsafe extern "C" fn(Comm) -> c_int;
const FLOAT: c_int = 7;
const SUM: c_int = 0;

struct Rank {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Rank {
    fn start(rank: usize) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .env(RANK, rank.to_string())
            .env("NCCL_HOSTID", format!("host-{rank}"))
            .envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")])
            .env_remove("NCCL_COMM_ID")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn tell(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn hear(&mut self) -> String {
        let answer = |line: String| Some(line.split_once(ANSWER)?.1.to_owned());
        (&mut self.output).lines().map(Result::unwrap).find_map(answer).expect("a rank has failed")
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

pub fn run(table: &mut Table) {
    if let Ok(rank) = std::env::var(RANK) {
        std::thread::spawn(|| {
            std::thread::sleep(LIMIT);
            eprintln!("a rank hangs");
            std::process::abort();
        });
        Device::<0>::open().unwrap().run(|gpu| serve(gpu, rank.parse().unwrap()));
        std::process::exit(0);
    }

    let mut ranks = [0, 1].map(Rank::start);
    for _communicator in 0..4 {
        let id = ranks[0].hear();
        ranks[1].tell(&id);
    }
    let ranks = RefCell::new(ranks);
    let sample = |who: &str| {
        let mut ranks = ranks.borrow_mut();
        ranks.iter_mut().for_each(|rank| rank.tell(who));
        ranks.iter_mut().map(|rank| rank.hear().parse().unwrap()).fold(0.0, f64::max)
    };
    // The first calls connect the ranks.
    let [_, _, raw, ours] = ["raw", "ours", "raw", "ours"].map(sample);
    #[expect(clippy::cast_sign_loss, reason = "times are positive")]
    let rounds = ((BUDGET / (raw + ours)) as usize).clamp(5, 500);
    table.row(
        "all-reduce 64 MiB, two processes",
        Target::Raw(1.02),
        rounds,
        Some(&mut || sample("raw")),
        None,
        &mut || sample("ours"),
    );
    for (stream, target) in
        [("the token's stream", Target::Raw(1.15)), ("its own stream", Target::None)]
    {
        let what = format!("queue an all-reduce of 32 KiB on {stream}");
        table.row(&what, target, 41, Some(&mut || sample("small, raw")), None, &mut || {
            sample(stream)
        });
    }
    table.row(
        "queue a repeated all-reduce that is compared between processes (raw: ours, not compared)",
        Target::Raw(1.05),
        101,
        Some(&mut || sample("not compared")),
        None,
        &mut || sample("compared"),
    );
    let mut ranks = ranks.into_inner();
    for rank in &mut ranks {
        rank.tell("end");
    }
    for rank in &mut ranks {
        assert!(rank.process.wait().unwrap().success(), "a rank has failed");
    }
}

/// One rank: it makes each call that it is told to, and answers with the time.
fn serve(gpu: &Device<0, Bound>, rank: u8) {
    let mut orders = std::io::stdin().lines().map(Result::unwrap);
    let open = |name: &str| unsafe { libloading::Library::new(name) };
    let nccl = open("libnccl.so").or_else(|_| open("libnccl.so.2")).unwrap();
    let get_id = *unsafe { nccl.get::<GetId>(b"ncclGetUniqueId".as_slice()) }.unwrap();
    let plain_id = || {
        let mut id = RawId([0; UniqueId::BYTES]);
        assert_eq!(unsafe { get_id(&raw mut id) }, 0);
        UniqueId::from_bytes(&id.0)
    };
    let [our_id, second_id, plain_id, raw_id] =
        [true, true, false, false].map(|is_ours| match rank {
            0 => if is_ours { UniqueId::new() } else { plain_id() }
                .inspect(|id| println!("{ANSWER}{id}"))
                .unwrap(),
            _ => orders.next().unwrap().parse().unwrap(),
        });
    // The ranks of a plain program's id do not compare their calls.
    let [world, compared, not_compared] = [our_id, second_id, plain_id]
        .map(|id| Communicator::join(gpu, &id, rank.into(), 2, LIMIT / 2).unwrap());

    let init = *unsafe { nccl.get::<InitRank>(b"ncclCommInitRank".as_slice()) }.unwrap();
    let all_reduce = *unsafe { nccl.get::<AllReduce>(b"ncclAllReduce".as_slice()) }.unwrap();
    let destroy = *unsafe { nccl.get::<Destroy>(b"ncclCommDestroy".as_slice()) }.unwrap();
    let mut comm = std::ptr::null_mut();
    assert_eq!(unsafe { init(&raw mut comm, 2, RawId(raw_id.to_bytes()), rank.into()) }, 0);

    let source = gpu.upload(&vec![f32::from(rank + 1); LEN]).unwrap();
    let [mut ours, mut theirs] = [(); 2].map(|()| gpu.zeros::<f32>(LEN).unwrap());
    gpu.synchronize().unwrap();
    // The raw calls are waited for one by one, so the addresses may leave the closure.
    let own_stream = gpu.new_stream().unwrap();
    let (from, to, raw_stream) = own_stream
        .run(|gpu| {
            gpu.with_raw(|raw| Ok((raw.read(&source)?, raw.write(&mut theirs)?, raw.stream())))
        })
        .unwrap();

    let pair = |gpu: &Device<0, Bound>| {
        (gpu.zeros::<f32>(SMALL).unwrap(), gpu.zeros::<f32>(SMALL).unwrap())
    };
    let ((small, mut small_sum), (decoded, mut decoded_sum)) = (pair(gpu), own_stream.run(pair));

    for order in orders.take_while(|order| order != "end") {
        let raw = |len| {
            assert_eq!(
                unsafe { all_reduce(from, to, len, FLOAT, SUM, comm, raw_stream.cast()) },
                0
            );
        };
        let wait_for_raw = || unsafe { stream::synchronize(raw_stream) }.unwrap();
        let seconds = match order.as_str() {
            "raw" => per_call(1, || {
                raw(LEN);
                wait_for_raw();
            }),
            "ours" => per_call(1, || {
                gpu.nccl(&world)
                    .unwrap()
                    .overlapped()
                    .all_reduce(&source, &mut ours, Reduction::Sum)
                    .unwrap();
                world.synchronize().unwrap();
            }),
            "small, raw" => per_call(CALLS, || raw(SMALL)),
            "its own stream" => per_call(CALLS, || {
                gpu.nccl(&world)
                    .unwrap()
                    .overlapped()
                    .all_reduce(&small, &mut small_sum, Reduction::Sum)
                    .unwrap();
            }),
            _ => own_stream.run(|gpu| {
                let world = match order.as_str() {
                    "compared" => &compared,
                    "not compared" => &not_compared,
                    _ => &world,
                };
                per_call(CALLS, || {
                    gpu.nccl(world)
                        .unwrap()
                        .all_reduce(&decoded, &mut decoded_sum, Reduction::Sum)
                        .unwrap();
                })
            }),
        };
        wait_for_raw();
        [&world, &compared, &not_compared]
            .into_iter()
            .try_for_each(Communicator::synchronize)
            .unwrap();
        println!("{ANSWER}{seconds}");
    }
    for sums in [&ours, &theirs] {
        assert!(gpu.download(sums).unwrap().iter().all(|sum| sum.to_bits() == 3f32.to_bits()));
    }
    assert_eq!(unsafe { destroy(comm) }, 0);
}
