//! Races that are reported, and patterns that are not races.

use crate::rig::{Rig, grid};

const RACE: &str = "has a race";

/// Each thread reads what thread `t ^ distance` wrote, with something in between.
fn swap(distance: u32, between: &str) -> String {
    format!(
        "st.shared.u32 [st], t; {between} xor.b32 a, t, {distance}; mad.wide.u32 u, a, 4, s; ld.shared.u32 b, [u]; st.u32 [yi], b;"
    )
}

#[test]
fn warps_need_a_barrier() {
    grid(3, 64).gives(&swap(32, "bar.sync 0;"), |i| (i % 64) ^ 32);
    let both = [
        "writes bytes 128 to 131 of the shared variable `s`",
        "thread (32, 0, 0)",
        "read by block (0, 0, 0), thread (0, 0, 0)",
        "__syncthreads",
    ];
    grid(3, 64).fails(&swap(32, ""), &both);
    grid(3, 64).fails(&swap(32, "bar.warp.sync -1;"), &[RACE]);
    grid(1, 64).fails(&(swap(32, "bar.sync 0;") + "st.shared.u32 [st], 99;"), &[RACE]);
}

#[test]
fn lanes_need_a_syncwarp_that_has_them_both_or_volatile() {
    grid(1, 32).gives(&swap(1, "bar.warp.sync -1;"), |i| i ^ 1);
    grid(1, 32).gives(&swap(1, "").replace("ld.shared", "ld.volatile.shared"), |i| i ^ 1);
    grid(1, 32).fails(&swap(1, ""), &[RACE, "__syncwarp"]);
    let halves = "and.b32 c, t, 16; shl.b32 c, 0xffff, c; bar.warp.sync c;";
    grid(1, 32).gives(&swap(8, halves), |i| i ^ 8);
    grid(1, 32).fails(&swap(16, halves), &[RACE]);
}

#[test]
fn blocks_are_never_ordered_by_barriers() {
    grid(2, 1).fails(
        "bar.sync 0; st.u32 [y], i; bar.sync 0;",
        &["writes element 0 of `y`: block (1, 0, 0)", "write by block (0, 0, 0)", "any order"],
    );
    grid(1, 32).fails("ld.u32 a, [y]; add.u32 a, a, 1; st.u32 [y], a;", &[RACE]);
}

#[test]
fn a_reader_is_not_forgotten_because_others_read_after_it() {
    grid(3, 64)
        .fails("ld.u32 a, [y]; bar.sync 0; setp.eq.u32 p, i, 191; @p st.u32 [y], 1;", &[RACE]);
    grid(1, 64)
        .fails("ld.u32 a, [y]; bar.warp.sync -1; setp.eq.u32 p, i, 63; @p st.u32 [y], 1;", &[RACE]);
    grid(1, 32).fails("ld.u32 a, [y]; setp.eq.u32 p, i, 0; @p st.u32 [y], 1;", &[RACE]);
}

#[test]
fn neighbouring_bytes_do_not_race_but_overlapping_widths_do() {
    let bytes = "cvt.u64.u32 u, i; add.u64 v, y, u; add.u32 a, i, 1; st.u8 [v], a;";
    grid(4, 1).starts(bytes, &[0x0403_0201]);
    grid(2, 1).fails("setp.eq.u32 p, i, 0; @p st.u64 [y], 5; @!p ld.u8 a, [y+7];", &[RACE]);
}

#[test]
fn threads_may_store_the_same_value_and_read_it() {
    grid(3, 64).starts("st.u32 [y], 7; ld.u32 a, [y];", &[7]);
    grid(2, 64).gives("st.shared.u32 [s], 7; ld.shared.u32 a, [s]; st.u32 [yi], a;", |_| 7);
    grid(1, 64)
        .fails("setp.lt.u32 p, t, 32; @p st.shared.u32 [s], 7; ld.shared.u32 a, [s];", &[RACE]);
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    grid(3, 64).starts("red.add.u32 [y], 1;", &[192]);
    let (clear, count, read) = (
        "setp.eq.u32 p, t, 0; @p st.shared.u32 [s], 0;",
        "red.shared.add.u32 [s], 1;",
        "ld.shared.u32 a, [s]; st.u32 [yi], a;",
    );
    grid(2, 64).gives(&[clear, count, read].join("bar.sync 0;"), |_| 64);
    grid(2, 64).fails(&format!("{clear} {count} bar.sync 0; {read}"), &[RACE]);
    grid(2, 64).fails(&format!("{clear} bar.sync 0; {count} {read}"), &[RACE]);
}

#[test]
fn a_compare_and_swap_loop_may_start_with_a_plain_read() {
    let body = "ld.u32 a, [y]; again: mov.u32 b, a; add.u32 c, b, 2; atom.cas.b32 a, [y], b, c; setp.ne.u32 p, a, b; @p bra again;";
    grid(3, 64).starts(body, &[384]);
}

#[test]
fn a_lock_with_fences_orders_threads_of_any_warp_and_block() {
    let locked = |fence| {
        format!(
            "take: atom.cas.b32 a, [y+4], 0, 1; setp.ne.u32 p, a, 0; @p bra take; {fence}
             ld.u32 b, [y]; add.u32 b, b, 1; st.u32 [y], b; {fence} atom.exch.b32 a, [y+4], 0;"
        )
    };
    grid(3, 64).starts(&locked("membar.gl;"), &[192]);
    grid(3, 64).fails(&locked(""), &[RACE]);
}

#[test]
fn the_last_block_may_read_what_the_others_published() {
    let last = |add| {
        format!(
            "st.u32 [yi], 5; {add} a, [done], 1; setp.eq.u32 p, a, 2; @p ld.u32 b, [y]; @p st.u32 [y], 6;"
        )
    };
    let rig = grid(3, 1).with(".global .u32 done;");
    rig.starts(&last("atom.acq_rel.gpu.add.u32"), &[6, 5, 5]);
    rig.fails(&last("atom.add.u32"), &[RACE]);
}

#[test]
fn the_check_can_be_left_out() {
    let mut rig: Rig = grid(2, 1);
    rig.checks.races = false;
    rig.starts("st.u32 [y], i;", &[1]);
}

#[test]
fn a_load_whose_value_a_thread_discards_does_not_race() {
    let rig = grid(1, 64).with(".global .u32 total;");
    for place in ["s", "total"] {
        let body = |rest: &str| {
            format!(
                "{{ .reg .pred first, both; setp.eq.u32 first, t, 0; @first st.u32 [{place}], 7;
                 bar.warp.sync -1; ld.u32 a, [{place}]; {rest} }}"
            )
        };
        let select = |count| {
            format!(
                "add.u32 b, a, 1; setp.lt.u32 p, t, {count}; selp.b32 c, b, 0, p; st.u32 [yi], c;"
            )
        };
        rig.starts(&body(&select(32)), &[8; 32]);
        rig.fails(&body(&select(33)), &[RACE, "thread (32, 0, 0)"]);
        rig.fails(&body(&(select(32) + "st.u32 [yi], a;")), &[RACE]);
        rig.starts(
            &body("setp.eq.u32 q, a, 7; and.pred both, first, q; @both st.u32 [yi], 1;"),
            &[1],
        );
        let either =
            "setp.ne.u32 q, a, 7; setp.ne.u32 p, t, 0; or.pred both, q, p; @!both st.u32 [yi], 1;";
        rig.starts(&body(either), &[1]);
        rig.fails(&body("setp.eq.u32 q, a, 7; selp.b32 c, a, 0, q; st.u32 [yi], c;"), &[RACE]);
    }
}

#[test]
fn an_asynchronous_copy_races_with_reads_that_come_before_its_start() {
    let body = |between| {
        format!(
            "st.shared.u32 [st], 0; bar.sync 0; setp.lt.u32 p, t, 32; @p ld.shared.u32 a, [st+128]; {between}
             @!p cp.async.ca.shared.global [st], [xi], 4; bar.sync 0; cp.async.wait_all;"
        )
    };
    grid(1, 64).starts(&body("bar.sync 0;"), &[]);
    grid(1, 64).fails(&body(""), &[RACE]);
    grid(1, 64).starts("cp.async.ca.shared.global [s], [x], 4; cp.async.wait_all;", &[]);
}

#[test]
fn only_a_warp_that_has_polled_sees_what_a_fence_published() {
    let body = |between| {
        format!(
            "setp.eq.u32 p, i, 0; @p st.u32 [y], 5; membar.gl; @p red.add.u32 [flag], 1; {between}
             setp.eq.u32 p, i, 96; @p ld.u32 b, [y]; @p st.u32 [yi], 0;"
        )
    };
    let (rig, poll) = (
        grid(2, 64).with(".global .u32 flag;"),
        "setp.eq.u32 q, t, 0; @q ld.volatile.u32 a, [flag];",
    );
    rig.starts(&body(format!("{poll} bar.sync 0;")), &[5]);
    rig.fails(&body(poll.to_owned()), &[RACE]);
    rig.fails(&body("atom.add.u32 a, [flag], 1;".to_owned()), &[RACE]);
}

#[test]
fn only_a_block_that_has_seen_a_count_may_reset_it() {
    grid(2, 1).starts("atom.add.u32 a, [y], 1; setp.eq.u32 p, a, 1; @p st.u32 [y], 7;", &[7]);
    grid(2, 1).fails("red.add.u32 [y], 1; setp.eq.u32 p, i, 1; @p st.u32 [y], 7;", &["race"]);
}

#[test]
fn a_fence_and_an_atomic_hold_in_their_scope() {
    let handed_over = |fence: &str, scope: &str| {
        format!(
            "setp.eq.u32 p, i, 0; @p st.u32 [y+4], 5; fence.acq_rel.{fence};
            atom.{scope}.add.u32 a, [y], 1; setp.eq.u32 p, a, 1; @p ld.u32 b, [y+4]; @p add.u32 b, b, 1; @p st.u32 [y+4], b;"
        )
    };
    grid(2, 1).starts(&handed_over("gpu", "gpu"), &[2, 6]);
    grid(2, 1).fails(&handed_over("cta", "gpu"), &["race"]);
    grid(2, 1).fails(&handed_over("gpu", "cta"), &["race"]);
}

#[test]
fn a_flag_must_come_after_the_fence_and_the_other_warps_writes() {
    let last_block = |before: &str, after: &str| {
        format!(
            "setp.eq.u32 q, t, 63; @q st.u32 [yi], 5; {before} setp.ne.u32 q, t, 0; @q bra end;
            atom.add.u32 a, [y], 1; {after} setp.eq.u32 p, a, 1; @p ld.u32 b, [y+252]; @p st.u32 [y+4], b; end:"
        )
    };
    let results =
        |i| [(0, 2), (1, 5), (63, 5), (127, 5)].iter().find(|at| at.0 == i).map_or(0, |at| at.1);
    grid(2, 64).gives(&last_block("membar.gl; bar.sync 0;", ""), results);
    grid(2, 64).gives(&last_block("bar.sync 0; membar.gl;", ""), results);
    grid(2, 64).fails(&last_block("membar.gl;", ""), &["race", "only then set the flag"]);
    grid(2, 64).fails(&last_block("bar.sync 0;", "membar.gl;"), &["race"]);
}
