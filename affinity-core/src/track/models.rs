//! loom runs this folder's code on the simulator, in every order that two threads can take. The
//! simulator refuses work that has not waited for a conflicting use on another stream.

use std::rc::Rc;
use std::sync::Arc;

use super::graph::escape::Call;
use super::history::FIRST_STREAK;
use crate::driver::host::HostWork;
use crate::driver::sim::calls::DRIVER_LOCK;
use crate::{Device, DeviceVec, Graph, Result, Stream, configure, sim};

type Buffer = DeviceVec<0, u8>;

/// loom's default is too small for the simulator.
const STACK: usize = 1 << 17;

#[derive(Clone, Copy)]
enum Path {
    Fast,
    General,
}

fn touch(gpu: &Device<0>, x: &Buffer, write: bool, path: Path) -> Result<()> {
    let (queue, usage) = (gpu.queue(), || x.region().usage::<u8>(write));
    let work = || {
        let work = HostWork::new(if write { "write" } else { "read" }, [usage().access()], |_| {});
        queue.slot.driver.host().unwrap().enqueue(queue.stream, work)
    };
    let call = Call::Kernel("touch");
    match path {
        Path::Fast => {
            queue.submit_fast(call, [&**x.region().resource()].into_iter(), || [usage()], work)
        }
        Path::General => queue.submit(call, &[usage()], work),
    }
}

fn read(gpu: &Device<0>, x: &Buffer, path: Path) -> Result<()> {
    touch(gpu, x, false, path)
}

fn write(gpu: &Device<0>, x: &Buffer) -> Result<()> {
    touch(gpu, x, true, Path::General)
}

fn graph_that_writes(gpu: &Device<0>, x: &Buffer) -> Graph<0> {
    gpu.run(|gpu| gpu.capture(|gpu| write(gpu, x))).unwrap()
}

fn replay(gpu: &Device<0>, graph: &mut Graph<0>) -> Result<()> {
    gpu.run(|gpu| gpu.replay(graph))
}

/// Two streams, and a buffer that is single-stream on the first.
struct Scene {
    a: Stream<0>,
    b: Stream<0>,
    x: Buffer,
}

/// Runs `test` once for each order of the jobs that it gives to [`race`].
fn check(test: impl Fn(&Arc<Scene>) + Copy + Send + Sync + 'static) {
    // The spare events are shared, and each run must find as many.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    configure("sim:3").unwrap();
    let device = Device::<0>::open().unwrap();
    let run = move || {
        let spare: Result<Vec<_>> = (0..8).map(|_| device.queue().record()).collect();
        drop(spare.unwrap());
        let (a, b) = (device.new_stream().unwrap(), device.new_stream().unwrap());
        let x = a.run(|gpu| gpu.zeros(1)).unwrap();
        test(&Arc::new(Scene { a, b, x }));
        // The free must have waited too.
        assert_eq!(sim::violations(), [""; 0]);
    };
    // loom's threads share this one's current context.
    device.run(|_| loom::model(move || spawn(run).join().unwrap()));
}

fn spawn<R: Send + 'static>(
    job: impl FnOnce() -> R + Send + 'static,
) -> loom::thread::JoinHandle<R> {
    loom::thread::Builder::new().stack_size(STACK).spawn(job).unwrap()
}

fn race(
    scene: &Arc<Scene>,
    first: impl FnOnce(&Scene) -> Result<()> + Send + 'static,
    second: impl FnOnce(&Scene) -> Result<()>,
) {
    DRIVER_LOCK.set(Some(Rc::default()));
    let shared = scene.clone();
    let first = spawn(move || first(&shared));
    let outcomes = (second(scene), first.join().unwrap());
    DRIVER_LOCK.set(None);
    outcomes.0.and(outcomes.1).unwrap();
}

fn a_second_stream_meets(path: Path) {
    check(move |scene| {
        race(scene, move |s| read(&s.a, &s.x, path), move |s| read(&s.b, &s.x, path));
        write(&scene.b, &scene.x).unwrap();
    });
}

#[test]
fn a_second_stream_meets_the_fast_path() {
    a_second_stream_meets(Path::Fast);
}

#[test]
fn a_second_stream_meets_the_general_path() {
    a_second_stream_meets(Path::General);
}

#[test]
fn a_second_stream_meets_the_return_to_one() {
    let almost_single_stream = |Scene { a, b, x }: &Scene| {
        write(b, x).unwrap();
        (0..FIRST_STREAK).try_for_each(|_| write(a, x)).unwrap();
        assert!(!x.region().resource().is_single_stream());
    };
    check(move |scene| {
        almost_single_stream(scene);
        read(&scene.a, &scene.x, Path::Fast).unwrap();
        assert!(scene.x.region().resource().is_single_stream());
    });
    check(move |scene| {
        almost_single_stream(scene);
        race(scene, |s| read(&s.a, &s.x, Path::Fast), |s| read(&s.b, &s.x, Path::Fast));
        write(&scene.a, &scene.x).unwrap();
    });
}

#[test]
fn a_replay_meets_an_operation() {
    for path in [Path::Fast, Path::General] {
        check(move |scene| {
            let mut graph = graph_that_writes(&scene.a, &scene.x);
            race(scene, move |s| read(&s.a, &s.x, path), |s| replay(&s.b, &mut graph));
        });
    }
}

#[test]
fn a_replay_meets_a_replay() {
    check(|scene| {
        let [mut first, mut second] = [(); 2].map(|()| graph_that_writes(&scene.a, &scene.x));
        race(scene, move |s| replay(&s.a, &mut first), |s| replay(&s.b, &mut second));
    });
}

/// A graph that has been replayed often enough to keep its lock.
fn warm_graph(gpu: &Device<0>, x: &Buffer) -> Graph<0> {
    let mut graph = graph_that_writes(gpu, x);
    (0..2).try_for_each(|_| replay(gpu, &mut graph)).unwrap();
    graph
}

#[test]
fn a_replay_that_keeps_its_lock_meets_an_operation() {
    check(|scene| {
        let mut graph = warm_graph(&scene.a, &scene.x);
        race(scene, |s| read(&s.a, &s.x, Path::Fast), |s| replay(&s.b, &mut graph));
        write(&scene.a, &scene.x).unwrap();
    });
}

#[test]
fn a_replay_that_keeps_its_lock_meets_a_replay() {
    check(|scene| {
        let (mut first, mut second) =
            (graph_that_writes(&scene.a, &scene.x), warm_graph(&scene.b, &scene.x));
        race(scene, move |s| replay(&s.a, &mut first), |s| replay(&s.b, &mut second));
    });
}
