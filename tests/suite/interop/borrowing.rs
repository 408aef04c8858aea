//! cudarc's streams as tokens, and its buffers borrowed.
//!
//! Each case is alone, as cudarc synchronizes the whole context when it makes a first stream.

use std::sync::Arc;

use affinity_core::cudarc::driver::CudaStream;
use affinity_core::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use affinity_core::{ANY, Device, ErrorKind, Stream, current_device, sim};

use super::{LONG, SHORT, cudarc_context, handles, warm_up};
use crate::common::{add, first, mix, on_new_thread, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    ordering_holds_in_both_directions: GPU | ALONE,
    ordering_holds_when_cudarc_stops_tracking: GPU | ALONE,
    ordering_outlasts_the_last_stream: GPU | ALONE,
    writes_to_two_halves_are_both_waited_for: GPU | ALONE,
    a_write_or_a_free_waits_for_every_read: GPU | ALONE,
    tokens_and_views: GPU | ALONE,
    our_first_call_can_be_inside_cudarcs_capture: GPU | ALONE,
    another_device_works_during_cudarcs_capture: GPU | TWO | ALONE,
];

#[derive(Clone, Copy, Debug)]
enum Token {
    Lent,
    Kept,
    OtherCudarc,
    Ours,
}

fn ordering_holds_in_both_directions() -> Outcome {
    warm_up(first())?;
    for token in [Token::Lent, Token::Kept, Token::OtherCudarc, Token::Ours] {
        for bits in 0..16 {
            let choices = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            write_between_cudarcs_uses(token, choices)?;
            read_before_cudarcs_write(token, choices)?;
        }
    }
    Ok(())
}

/// The streams of one trial.
struct Streams {
    own: Arc<CudaStream>,
    /// Where cudarc uses the buffer next: a third stream, if it can order one.
    next: Arc<CudaStream>,
    /// `None` for the token that is borrowed from `own`.
    lender: Option<Stream<0>>,
    /// Another stream of ours, to use the borrow on.
    crossing: Option<Stream<0>>,
}

impl Streams {
    fn new(token: Token, [tracking, created, crossing, _]: [bool; 4]) -> Self {
        let context = cudarc_context(tracking);
        let fresh = || context.new_stream().unwrap();
        let own = if created { fresh() } else { context.default_stream() };
        let lender = match token {
            Token::Lent => None,
            Token::Kept => Some(Stream::from_cudarc(&own).unwrap()),
            Token::OtherCudarc => Some(Stream::from_cudarc(&fresh()).unwrap()),
            Token::Ours => Some(first().new_stream().unwrap()),
        };
        let next = if context.is_managing_stream_synchronization() { fresh() } else { own.clone() };
        Self { own, next, lender, crossing: crossing.then(|| first().new_stream().unwrap()) }
    }

    fn lender(&self) -> &Device<0> {
        self.lender.as_deref().unwrap_or_else(|| Device::from_cudarc(&self.own).unwrap())
    }

    fn user(&self) -> &Device<0> {
        self.crossing.as_deref().unwrap_or_else(|| self.lender())
    }
}

fn end<B>(borrow: B, [.., forget]: [bool; 4]) {
    if forget {
        std::mem::forget(borrow);
    }
}

fn write_between_cudarcs_uses(token: Token, choices: [bool; 4]) -> Outcome {
    let streams = Streams::new(token, choices);
    let Streams { own, next, .. } = &streams;
    let (fives, mut y) = (own.clone_htod(&[5_u32; 64])?, own.alloc_zeros::<u32>(64)?);
    Device::<0>::from_cudarc(own)?.run(|gpu| stall(gpu, LONG))?;
    own.memcpy_dtod(&fives, &mut y)?;

    sim::set_current(None);
    let mut borrowed = streams.lender().borrow_cudarc_mut(&mut y)?;
    streams.user().run(|gpu| stall(gpu, SHORT).and_then(|()| add(gpu, 1, &mut borrowed)))?;
    end(borrowed, choices);
    assert_eq!(current_device(), None);

    let result = next.clone_dtoh(&y)?;
    next.synchronize()?;
    assert_eq!(result, [6; 64], "{token:?} {choices:?}");
    Ok(own.context().check_err()?)
}

fn read_before_cudarcs_write(token: Token, choices: [bool; 4]) -> Outcome {
    let streams = Streams::new(token, choices);
    let mut copy = streams.user().run(|gpu| gpu.zeros::<u32>(64))?;
    let mut x = streams.own.clone_htod(&[5_u32; 64])?;
    let borrowed = streams.lender().borrow_cudarc(&x)?;
    streams.user().run(|gpu| stall(gpu, SHORT).and_then(|()| gpu.copy(&borrowed, &mut copy)))?;
    end(borrowed, choices);
    streams.next.memset_zeros(&mut x)?;
    assert_eq!(streams.user().run(|gpu| gpu.download(&copy))?, [5; 64], "{token:?} {choices:?}");
    Ok(streams.own.context().check_err()?)
}

/// The token's stream is of another context object, and the buffer's loses its last stream.
fn ordering_holds_when_cudarc_stops_tracking() -> Outcome {
    warm_up(first())?;
    let token = Stream::<0>::from_cudarc(&cudarc_context(true).new_stream()?)?;
    let context = cudarc_context(true);
    let (own, last) = (context.default_stream(), context.new_stream()?);
    let mut y = own.alloc_zeros::<u32>(64)?;
    let mut borrowed = token.borrow_cudarc_mut(&mut y)?;
    drop(last);
    token.run(|gpu| stall(gpu, LONG).and_then(|()| add(gpu, 1, &mut borrowed)))?;
    drop(borrowed);
    assert_eq!(own.clone_dtoh(&y)?, [1; 64]);
    Ok(context.check_err()?)
}

fn ordering_outlasts_the_last_stream() -> Outcome {
    warm_up(first())?;
    let context = cudarc_context(true);
    let (own, last) = (context.default_stream(), context.new_stream()?);
    let mut y = own.alloc_zeros::<u32>(64)?;
    Device::<0>::from_cudarc(&last)?.run(|gpu| {
        stall(gpu, 10 * LONG).and_then(|()| add(gpu, 1, &mut gpu.borrow_cudarc_mut(&mut y)?))
    })?;
    drop(last);
    assert_eq!(own.clone_dtoh(&y)?, [1; 64]);
    Ok(context.check_err()?)
}

fn writes_to_two_halves_are_both_waited_for() -> Outcome {
    warm_up(first())?;
    let context = cudarc_context(true);
    let (own, slow, quick) = (context.new_stream()?, context.new_stream()?, context.new_stream()?);
    let (slow, quick) = (Device::<0>::from_cudarc(&slow)?, Device::<0>::from_cudarc(&quick)?);
    let mut y = own.alloc_zeros::<u32>(64)?;
    let (mut front, mut back) = y.split_at_mut(32);
    let mut halves = (slow.borrow_cudarc_mut(&mut front)?, quick.borrow_cudarc_mut(&mut back)?);
    slow.run(|gpu| stall(gpu, 10 * LONG).and_then(|()| add(gpu, 1, &mut halves.0)))?;
    quick.run(|gpu| add(gpu, 1, &mut halves.1))?;
    drop(halves);
    assert_eq!(own.clone_dtoh(&y)?, [1; 64]);
    Ok(context.check_err()?)
}

/// The slow read is first, so that the quick one records the buffer's event last.
fn a_write_or_a_free_waits_for_every_read() -> Outcome {
    warm_up(first())?;
    let context = cudarc_context(true);
    let streams = [(); 4].map(|()| context.new_stream().unwrap());
    let (own, writer) = (&streams[0], &streams[3]);
    for (slow, quick) in [(1, 2), (1, 0), (0, 1)] {
        for ending in ["our write", "cudarc's write", "cudarc's free"] {
            let mut x = own.clone_htod(&[5_u32; 64])?;
            let mut copies = [(); 2].map(|()| first().run(|gpu| gpu.zeros::<u32>(64)).unwrap());
            context.synchronize()?;
            for ((stream, pause), copy) in
                [(slow, 10 * LONG), (quick, 0)].into_iter().zip(&mut copies)
            {
                Device::<0>::from_cudarc(&streams[stream])?.run(|gpu| {
                    stall(gpu, pause).and_then(|()| gpu.copy(&gpu.borrow_cudarc(&x)?, copy))
                })?;
            }
            match ending {
                "our write" => Device::<0>::from_cudarc(writer)?
                    .run(|gpu| gpu.zero(&mut gpu.borrow_cudarc_mut(&mut x)?))?,
                "cudarc's write" => writer.memset_zeros(&mut x)?,
                _ => {
                    drop(x);
                    // The pool gives the same memory out again.
                    drop(own.alloc_zeros::<u32>(64)?);
                }
            }
            let read = first().run(|gpu| gpu.download(&copies[0]))?;
            assert_eq!(read, [5; 64], "{ending} after reads on streams {slow} and {quick}");
        }
    }
    Ok(context.check_err()?)
}

fn tokens_and_views() -> Outcome {
    let context = cudarc_context(true);
    let (stream, per_thread) = (context.new_stream()?, context.per_thread_stream());
    let (mut x, mut empty) = (stream.clone_htod(&[1_u32, 2, 3, 4])?, stream.alloc_zeros::<u32>(0)?);
    let bytes = stream.alloc_zeros::<u8>(8)?;
    let (kept, alive) = (context.new_stream()?, Arc::downgrade(&stream));

    on_new_thread(|| -> Outcome {
        let device = Device::<ANY>::from_cudarc(&stream)?;
        assert_eq!((device.slot(), handles(device)?.1), (0, stream.cu_stream()));
        assert!(handles(Device::<0>::from_cudarc_context(&context)?)?.1.is_null());
        let wrong = Device::<1>::from_cudarc(&stream);
        refused(wrong, ErrorKind::WrongDevice, &["on device 0", "device 1 is needed"]);
        assert_eq!(handles(Device::<0>::from_cudarc(&per_thread)?)?.1, per_thread.cu_stream());

        let (front, mut back) = x.split_at_mut(2);
        device.run(|gpu| {
            mix(gpu, &gpu.borrow_cudarc(&front)?, &mut gpu.borrow_cudarc_mut(&mut back)?)?;
            add(gpu, 1, &mut gpu.borrow_cudarc_mut(&mut empty)?)
        })?;
        let short = device.run(|gpu| gpu.download_into(&gpu.borrow_cudarc(&front)?, &mut [0; 3]));
        refused(short, ErrorKind::LengthMismatch, &["has 2 elements", "has 3"]);
        // SAFETY: any bytes are a `u32`, and the view is refused before it is read.
        let odd = unsafe { bytes.slice(1..).transmute::<u32>(1) }.unwrap();
        refused(device.borrow_cudarc(&odd), ErrorKind::InvalidInput, &["not aligned"]);

        let (token, kept_alive) = (Stream::<0>::from_cudarc(&kept)?, Arc::downgrade(&kept));
        drop(kept);
        token.run(|gpu| gpu.download(&gpu.borrow_cudarc(&bytes)?))?;
        drop(token);
        assert!(kept_alive.upgrade().is_none());
        assert_eq!(current_device(), None);
        Ok(())
    })?;

    assert_eq!(stream.clone_dtoh(&x)?, [1, 2, 10, 14]);
    assert!(context.is_event_tracking());
    in_a_forked_child(&stream)?;
    drop((x, empty, bytes, stream));
    assert!(alive.upgrade().is_none(), "a borrowed token keeps no stream alive");
    Ok(context.check_err()?)
}

fn in_a_forked_child(stream: &Arc<CudaStream>) -> Outcome {
    let (token, slice) =
        (Stream::<0>::from_cudarc(&stream.fork()?)?, stream.alloc_zeros::<u32>(1)?);
    // SAFETY: the child makes only calls that refuse at once, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let errors = [token.borrow_cudarc(&slice).err(), token.take_cudarc(slice).err()];
        let refused = errors.into_iter().all(|e| e.is_some_and(|e| e.kind() == ErrorKind::Process));
        drop(token);
        // cudarc would have put its failures aside, had it been called.
        let clean = stream.context().check_err().is_ok();
        // SAFETY: it runs no exit handler.
        unsafe { libc::_exit(i32::from(!(refused && clean))) };
    }
    let mut status = -1;
    // SAFETY: the child is ours, and the call writes one `int`.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    assert_eq!(status, 0);
    Ok(())
}

fn our_first_call_can_be_inside_cudarcs_capture() -> Outcome {
    let context = cudarc_context(false);
    let stream = context.new_stream()?;
    let weights = context.default_stream().clone_htod(&[1_u32; 8])?;
    let mut y = stream.alloc_zeros::<u32>(8)?;
    context.synchronize()?;

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    Device::<0>::from_cudarc(&stream)?.run(|gpu| {
        refused(gpu.upload(&[1]), ErrorKind::Capture, &["an upload"]);
        refused(gpu.synchronize(), ErrorKind::Capture, &["`synchronize`"]);
        let mut y = gpu.borrow_cudarc_mut(&mut y)?;
        let elsewhere = first().run(|gpu| add(gpu, 1, &mut y));
        refused(elsewhere, ErrorKind::Capture, &["own stream is being captured"]);
        mix(gpu, &gpu.borrow_cudarc(&weights)?, &mut y)
    })?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.expect("a kernel was captured");

    for expected in [0, 1, 4] {
        assert_eq!(stream.clone_dtoh(&y)?, [expected; 8]);
        graph.launch()?;
    }
    assert!(!context.is_event_tracking());
    Ok(stream.synchronize()?)
}

fn another_device_works_during_cudarcs_capture() -> Outcome {
    let stream = cudarc_context(false).new_stream()?;
    let mut y = stream.alloc_zeros::<u32>(8)?;
    stream.synchronize()?;

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    Device::<0>::from_cudarc(&stream)?
        .run(|gpu| add(gpu, 1, &mut gpu.borrow_cudarc_mut(&mut y)?))?;
    let work = || crate::systems::capture::varied_work(second());
    work().and_then(|()| on_new_thread(work))?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    stream.end_capture(flags)?.expect("a kernel was captured").launch()?;
    assert_eq!(stream.clone_dtoh(&y)?, [1; 8]);
    Ok(())
}
