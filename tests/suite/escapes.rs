//! Work that a capture's closure queues through another token.

use affinity_core::{Device, DeviceSlice, DeviceVec, ErrorKind, Result, on_device};

use crate::common::{add, first, mix, on_new_thread, refused, second};
use crate::harness::{Outcome, cases};

cases![
    an_escape_is_named_before_or_after_the_captured_use,
    an_escape_that_reads_what_the_graph_writes_is_refused,
    an_escape_that_leaves_a_result_is_refused,
    an_escaped_replay_or_raw_use_is_refused,
    a_fetch_of_what_the_graph_writes_is_refused: TWO,
    a_copy_with_the_host_may_only_fill_a_new_table,
    new_zeros_may_only_be_read,
    work_beside_the_graphs_is_no_escape,
    a_library_call_and_a_collective_are_named: SIM,
];

struct Layer(&'static Device<0>);

impl Layer {
    #[on_device(self.0 as gpu)]
    fn forward(&self, x: &mut DeviceSlice<0, u32>) -> Result<()> {
        add(gpu, 1, x)
    }
}

fn buffers<const K: usize>() -> [DeviceVec<0, u32>; K] {
    [(); K].map(|()| first().run(|gpu| gpu.upload(&[1, 2])).unwrap())
}

#[track_caller]
fn escaped<T: std::fmt::Debug>(captured: Result<T>, call: &str, why: &str) {
    refused(captured, ErrorKind::Capture, &[&format!("{call} escaped the capture"), why]);
}

fn an_escape_is_named_before_or_after_the_captured_use() -> Outcome {
    let (layer, [mut x, mut y]) = (Layer(first()), buffers());
    for device in [first(), &*first().new_stream()?] {
        device.run(|gpu| {
            let after = gpu.capture(|gpu| mix(gpu, &x, &mut y).and(layer.forward(&mut y)));
            escaped(
                after,
                "kernel `add` in `forward`",
                "graph writes too; pass it the closure's token",
            );
            let before = gpu.capture(|gpu| layer.forward(&mut x).and(mix(gpu, &x, &mut y)));
            escaped(before, "kernel `add` in `forward`", "a buffer that the graph reads");
            let unnamed = gpu.capture(|gpu| {
                layer.forward(&mut buffers::<1>()[0])?;
                x.device().run(|other| other.fill(&mut x, 3)).and(mix(gpu, &x, &mut y))
            });
            escaped(unnamed, "`fill`", "a buffer that the graph reads");
        });
    }
    Ok(())
}

fn an_escape_that_reads_what_the_graph_writes_is_refused() -> Outcome {
    let [mut x, mut y] = buffers();
    first().run(|gpu| {
        let after =
            gpu.capture(|gpu| add(gpu, 1, &mut x).and(first().run(|other| other.copy(&x, &mut y))));
        escaped(after, "`copy`", "it reads a buffer that the graph writes");
        let before =
            gpu.capture(|gpu| first().run(|other| other.duplicate(&x)).and(add(gpu, 1, &mut x)));
        escaped(before, "`duplicate`", "it reads a buffer that the graph writes");
    });
    Ok(())
}

fn an_escape_that_leaves_a_result_is_refused() -> Outcome {
    let (layer, [mut x, mut y, mut z]) = (Layer(first()), buffers());
    let why = "a buffer that outlives the closure";
    first().run(|gpu| {
        escaped(gpu.capture(|_| layer.forward(&mut x)), "`forward`", why);
        let sibling =
            gpu.capture(|gpu| gpu.copy(&x, &mut y).and(first().run(|own| own.copy(&x, &mut z))));
        escaped(sibling, "`copy`", why);
        let counter = gpu.capture(|gpu| gpu.copy(&x, &mut y).and(layer.forward(&mut z)));
        escaped(counter, "`forward`", why);
        Ok(gpu.capture(|_| layer.forward(&mut buffers::<1>()[0])).map(drop)?)
    })
}

fn an_escaped_replay_or_raw_use_is_refused() -> Outcome {
    let [mut x] = buffers();
    first().run(|gpu| {
        let mut inner = gpu.capture(|gpu| add(gpu, 1, &mut x))?;
        (0..3).try_for_each(|_| gpu.replay(&mut inner))?;
        let outer = gpu
            .capture(|gpu| add(gpu, 1, &mut x).and(first().run(|other| other.replay(&mut inner))));
        escaped(outer, "a replay", "writes too");
        let by_hand = gpu.capture(|gpu| {
            first().run(|other| other.with_raw(|raw| raw.write(&mut x))).and(add(gpu, 1, &mut x))
        });
        escaped(by_hand, "`with_raw`", "writes too");
        Ok(())
    })
}

fn a_fetch_of_what_the_graph_writes_is_refused() -> Outcome {
    let [mut x] = buffers();
    let fetched = first().run(|gpu| {
        gpu.capture(|gpu| add(gpu, 1, &mut x).and(second().run(|other| other.fetch(&x).map(drop))))
    });
    escaped(fetched, "`fetch`", "between the replays of two graphs");
    Ok(())
}

fn a_copy_with_the_host_may_only_fill_a_new_table() -> Outcome {
    let [mut x, mut y] = buffers();
    first().run(|outer| {
        let mut graph = outer.capture(|gpu| mix(gpu, &outer.upload(&[5, 6])?, &mut y))?;
        outer.replay(&mut graph)?;
        assert_eq!(outer.download(&y)?, [8, 12]);

        let overwritten =
            outer.capture(|gpu| mix(gpu, &x, &mut y).and(outer.upload_into(&[0, 0], &mut x)));
        escaped(overwritten, "an upload", "before the capture");
        let start = outer.capture(|gpu| add(gpu, 1, &mut outer.upload(&[10])?));
        escaped(start, "an upload", "the next replay would go on from there");
        let stale = outer.capture(|gpu| mix(gpu, &x, &mut y).and(outer.download(&y).map(drop)));
        escaped(stale, "a download", "between replays");
        let input =
            outer.capture(|gpu| outer.upload_into(&[5, 6], &mut x).and(mix(gpu, &x, &mut y)));
        escaped(input, "an upload", "a buffer that the graph reads");
        let frozen = outer.capture(|gpu| add(gpu, outer.download(&y)?[0], &mut y));
        escaped(frozen, "a download", "a buffer that the graph writes");
        Ok(())
    })
}

fn new_zeros_may_only_be_read() -> Outcome {
    let [mut y] = buffers();
    first().run(|outer| {
        let mut graph = outer.capture(|gpu| mix(gpu, &outer.zeros(2)?, &mut y))?;
        outer.replay(&mut graph)?;
        assert_eq!(outer.download(&y)?, [3, 6]);
        escaped(outer.capture(|gpu| add(gpu, 1, &mut outer.zeros(2)?)), "`zeros`", "writes too");
        Ok(())
    })
}

fn work_beside_the_graphs_is_no_escape() -> Outcome {
    let (layer, [mut x, mut y]) = (Layer(first()), buffers());
    first().run(|outer| {
        let mut graph = outer.capture(|gpu| {
            // Each of these may get the address of the last.
            for _ in 0..100 {
                layer.forward(&mut outer.zeros(2)?)?;
                add(gpu, 1, &mut gpu.zeros(2)?)?;
            }
            add(gpu, 10, &mut x.slice_mut(..1))?;
            outer.upload_into(&[3], &mut x.slice_mut(1..))?;
            on_new_thread(|| layer.forward(&mut y))?;
            add(gpu, 10, &mut y)?;
            first().run(|other| other.capture(|gpu| add(gpu, 100, &mut y)).map(drop))
        })?;
        outer.replay(&mut graph)?;
        assert_eq!([outer.download(&x)?, outer.download(&y)?], [[11, 3], [12, 13]]);
        Ok(())
    })
}

fn a_library_call_and_a_collective_are_named() -> Outcome {
    use affinity_core::nccl::{Communicator, Reduction, UniqueId};
    first().run(|outer| {
        let mut x = outer.zeros::<f32>(2)?;
        let scaled = outer.capture(|gpu| gpu.zero(&mut x).and(outer.blas()?.scal(2.0, &mut x)));
        refused(scaled, ErrorKind::Capture, &["`cublasSscal", "escaped the capture"]);
        // The two calls may use one handle.
        outer.capture(|gpu| {
            outer.blas()?.scal(2.0, &mut outer.zeros::<f32>(2)?)?;
            gpu.blas()?.scal(2.0, &mut x)
        })?;

        let rank =
            Communicator::join(outer, &UniqueId::new()?, 0, 1, std::time::Duration::from_secs(20))?;
        let reduced = outer.capture(|gpu| {
            gpu.zero(&mut x).and(
                rank.device().nccl(&rank)?.overlapped().all_reduce_in_place(&mut x, Reduction::Sum),
            )
        });
        escaped(reduced, "`all_reduce`", "through `gpu.nccl(&communicator)`");
        Ok(())
    })
}
