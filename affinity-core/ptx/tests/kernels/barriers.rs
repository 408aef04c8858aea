//! Barriers, and what lanes do together, under divergence.

use crate::rig::grid;

const NOT_ALL: &str = "a barrier that not all threads reach";

#[test]
fn threads_may_return_before_a_barrier() {
    let body = "setp.ge.u32 p, t, 40; @p st.u32 [yi], 9; @p ret; bar.red.popc.u32 a, 0, !p; st.u32 [yi], a;";
    grid(2, 100).gives(body, |i| if i % 100 < 40 { 40 } else { 9 });
}

#[test]
fn what_a_thread_wrote_before_it_returned_is_seen_after_the_barrier() {
    let body = "st.shared.u32 [st], t; setp.ge.u32 p, t, 16; @p ret; bar.sync 0; ld.shared.u32 a, [st+128]; st.u32 [yi], a;";
    grid(1, 64).gives(body, |i| if i < 16 { i + 32 } else { 0 });
}

#[test]
fn going_round_a_barrier_is_caught_unless_it_is_waived() {
    for count in [5, 32] {
        let (body, mut rig) =
            (format!("setp.lt.u32 p, t, {count}; @p bar.sync 0; st.u32 [yi], 1;"), grid(1, 64));
        rig.fails(&body, &[NOT_ALL, &format!("Thread ({count}, 0, 0) went past it")]);
        rig.checks.barriers = false;
        rig.gives(&body, |_| 1);
    }
}

#[test]
fn threads_must_wait_at_the_same_barrier() {
    grid(1, 64).fails(
        "setp.lt.u32 p, t, 32; @p bar.sync 0;\n bar.sync 0;",
        &[NOT_ALL, "Thread (32, 0, 0) waits at another"],
    );
    grid(1, 64).fails("setp.lt.u32 p, t, 32; @p bar.sync 0; @!p bar.sync 1;", &[NOT_ALL]);
    grid(1, 64).gives(
        "setp.lt.u32 p, t, 7; @p barrier.sync 0; @!p barrier.sync 0; st.u32 [yi], 1;",
        |_| 1,
    );
}

#[test]
fn a_counted_barrier_orders_the_warps_that_take_part() {
    let body = |readers| {
        format!(
            "shr.u32 c, t, 5; setp.eq.u32 p, t, 32; @p st.shared.u32 [s], 8;
             setp.eq.u32 p, c, 1; @p bar.arrive 1, 64; setp.eq.u32 p, c, 0; @p bar.sync 1, 64;
             setp.{readers} q, c, 1; @q ld.shared.u32 a, [s]; @q st.u32 [yi], a;"
        )
    };
    grid(1, 96).gives(&body("lt.u32"), |i| if i < 32 { 8 } else { 0 });
    grid(1, 96).fails(&body("ne.u32"), &["has a race", "thread (64, 0, 0)"]);
}

#[test]
fn a_shuffle_waits_for_lanes_on_a_longer_path() {
    let body = "mov.u32 a, 0; setp.eq.u32 p, t, 0; @!p bra slow;
                meet: shfl.sync.down.b32 b, a, 1, 31, -1; st.u32 [yi], b; ret;
                slow: add.u32 a, a, 1; setp.lt.u32 p, a, t; @p bra slow; bra meet;";
    grid(1, 32).gives(body, |i| (i + 1).min(31));
}

#[test]
fn lanes_that_have_exited_do_not_vote() {
    grid(1, 20).gives(
        "setp.lt.u32 p, t, 4; @p ret; vote.sync.ballot.b32 a, !p, -1; st.u32 [yi], a;",
        |i| if i < 4 { 0 } else { 0xf_fff0 },
    );
}

#[test]
fn a_wrong_mask_is_caught() {
    grid(1, 32).fails(
        "shfl.sync.idx.b32 a, t, 0, 31, 0xffff;",
        &["mask 0xffff lacks the lane", "thread (16, 0, 0)"],
    );
    let body = "setp.lt.u32 p, t, 16; @p shfl.sync.idx.b32 a, t, 0, 31, -1; bar.sync 0;";
    grid(1, 32).fails(body, &["not all lanes of its mask 0xffffffff reach", "Thread (16, 0, 0)"]);
}

#[test]
fn lanes_rejoin_after_a_branch() {
    grid(1, 32).gives("setp.lt.u32 p, t, 3; @p bra skip; add.u32 a, t, 1; skip: activemask.b32 a; st.u32 [yi], a;", |_| u32::MAX);
}

#[test]
fn blocks_can_wait_for_later_ones() {
    let body = "red.add.u32 [count], 1; spin: ld.volatile.u32 a, [count]; setp.lt.u32 p, a, 320; @p bra spin; st.u32 [yi], a;";
    grid(5, 64).with(".global .u32 count;").gives(body, |_| 320);
}

#[test]
fn a_block_may_write_or_meet_at_barriers_while_it_waits() {
    let rig = grid(3, 64).with(".global .u32 count;");
    let wait = |read: &str| {
        format!(
            "setp.eq.u32 q, t, 0; @q red.add.u32 [count], 1;
             spin: {read} setp.lt.u32 p, a, 3; @p bra spin; st.u32 [yi], a;"
        )
    };
    rig.gives(&wait("ld.volatile.u32 a, [count]; add.u32 b, b, 1; st.u32 [yi], b;"), |_| 3);
    let through_shared =
        "@q ld.volatile.u32 b, [count]; @q st.u32 [s], b; bar.sync 0; ld.u32 a, [s]; bar.sync 0;";
    rig.gives(&wait(through_shared), |_| 3);
}

#[test]
fn blocks_that_wait_use_little_of_their_limit() {
    let mut rig = grid(132, 1).with(".global .u32 count;");
    rig.checks.instruction_limit = 10_000;
    let body = "red.add.u32 [count], 1; spin: ld.volatile.u32 a, [count]; setp.lt.u32 p, a, 132; @p bra spin;";
    rig.starts(body, &[]);
}

#[test]
fn a_lock_may_be_taken_with_atomics_that_change_it() {
    let body = "take: atom.add.u32 a, [y+4], 1; setp.ne.u32 p, a, 0; @p bra take;
                red.add.u32 [y], 1; atom.exch.b32 a, [y+4], 0;";
    grid(2, 40).starts(body, &[80]);
}

#[test]
fn lanes_rejoin_after_a_loop_that_polls_without_waiting() {
    for access in ["atom.max.u32 b, [s], 0;", "ld.volatile.u32 b, [xi];"] {
        let body = format!(
            "mov.u32 c, 0; again: {access} add.u32 c, c, 1; setp.lt.u32 p, t, 7;
             setp.lt.and.u32 p, c, 5, p; @p add.u64 xi, xi, 4; @p bra again; activemask.b32 a; st.u32 [yi], a;"
        );
        grid(1, 32).gives(&body, |_| u32::MAX);
    }
}

#[test]
fn a_barrier_inside_a_function_has_the_place_of_its_call() {
    let rig = grid(1, 64).with(".func meet(.reg .b64 to) { bar.sync 0; st.u32 [to], 1; }");
    rig.fails("setp.lt.u32 p, t, 32; @p call meet, (yi); st.u32 [yi], 2;", &[NOT_ALL]);
    rig.gives("call meet, (yi); setp.ge.u32 p, t, 32; @p ret; call meet, (yi);", |_| 1);
}
