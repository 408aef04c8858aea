//! Bounds, alignment and rights, in each space.

use crate::rig::{Rig, grid};

#[test]
fn running_off_a_view_is_caught_even_into_the_next_buffer() {
    let rig = grid(2, 40);
    rig.gives("ld.global.u32 a, [xi]; st.global.u32 [yi], a;", |i| i + 1);
    rig.fails("ld.global.u32 a, [xi+4];", &["kernel `k` reads element 80 of `x`, which has 80 elements: block (1, 0, 0), thread (39, 0, 0)"]);
    rig.fails("st.u32 [yi+-4], 1;", &["writes element -1 of `y`", "thread (0, 0, 0)"]);
    rig.fails("st.global.u32 [yi+4], 1;", &["writes element 80 of `y`"]);
    grid(1, 3)
        .fails("ld.global.v4.u32 {a, b, c, d}, [x];", &["elements 0 to 3 of `x`, which has 3"]);
}

#[test]
fn a_pointer_keeps_its_buffer_through_loops_selections_offsets_and_calls() {
    let rig = grid(1, 4).with(".func load(.param .b64 from) { .reg .b64 u; .reg .b32 a; ld.param.u64 u, [from]; ld.u32 a, [u]; }");
    let outside = ["element 4 of `x`"];
    rig.fails("mov.u64 u, x; again: ld.global.u32 a, [u]; add.u64 u, u, 4; bra again;", &outside);
    rig.fails("setp.eq.u32 p, t, 9; selp.u64 u, 0, x, p; ld.u32 a, [u+16];", &outside);
    rig.fails(
        "{ .reg .b64 w; ld.u32 u, [xi]; shl.b64 v, u, 2; add.u64 w, v, x; ld.u32 a, [w]; }",
        &outside,
    );
    rig.fails(
        "{ .param .b64 from; add.u64 u, xi, 4; st.param.b64 [from], u; call load, (from); }",
        &outside,
    );
}

#[test]
fn a_pointer_made_from_another_buffers_is_not_reported() {
    grid(1, 4).gives("sub.u64 u, y, x; add.u64 v, xi, u; st.u32 [v], 7;", |_| 7);
    grid(1, 4).gives("mov.b64 {a, b}, yi; mov.b64 u, {a, b}; st.u32 [u], 7;", |_| 7);
}

#[test]
fn a_pointer_from_memory_reaches_live_memory_and_nothing_else() {
    let (rig, load) =
        (grid(1, 2), "ld.global.u64 u, [y]; ld.u32 a, [u]; st.u32 [y], a; st.u32 [y+4], 0;");
    let through = |pointer: &str| {
        format!("setp.ne.u32 p, t, 0; @p ret; add.u64 v, {pointer}; st.u64 [y], v; {load}")
    };
    rig.starts(&through("x, 4"), &[2]);
    rig.starts(&through("x, 20"), &[0]);
    rig.fails(
        &through("x, 4096"),
        &["address 0x100001000, from a pointer in `y`, which is nowhere"],
    );
    rig.fails(load, &["address 0x0, from a pointer in `y`, which is a null pointer"]);
    rig.fails(
        "st.u64 [y], x; ld.u64 u, [y]; st.u32 [u], 0;",
        &["writes element 0 of `x`, which is a `&[T]`"],
    );
}

#[test]
fn read_only_memory_is_not_written() {
    let rig = grid(1, 4).with(".const .u32 fixed = 3;");
    rig.fails(
        "st.global.u32 [xi], 0;",
        &["writes element 0 of `x`, which is a `&[T]` and so read-only"],
    );
    rig.fails("red.add.u32 [xi], 1;", &["of `x`, which is a `&[T]`"]);
    rig.fails("st.u32 [fixed], 0;", &["the variable `fixed`, which is `__constant__`"]);
}

#[test]
fn misaligned_accesses_are_caught() {
    grid(1, 8)
        .fails("ld.global.u32 a, [x+2];", &["of `x` at an address that is not a multiple of 4"]);
    grid(1, 8).fails(
        "st.global.v2.u32 [yi], {t, t};",
        &["elements 1 to 2 of `y`", "multiple of 8", "thread (1, 0, 0)"],
    );
    grid(1, 8).fails("ld.shared.u16 a, [s+1];", &["shared variable `s`", "multiple of 2"]);
}

#[test]
fn shared_and_local_memory_have_bounds() {
    grid(1, 129).fails(
        "st.shared.u32 [st], t;",
        &["bytes 512 to 515 of the shared variable `s`, which has 512 bytes", "thread (128, 0, 0)"],
    );
    grid(1, 1).fails(
        ".shared .u32 _ZZ1kE5total; ld.shared.u32 a, [_ZZ1kE5total+-4];",
        &["-1 of the shared variable `total`"],
    );
    let rig = Rig { shared: 16, ..grid(1, 4) }.with(".extern .shared .align 4 .b8 more[];");
    let own = "mad.wide.u32 u, t, 4, more; cvta.shared.u64 v, u;";
    rig.gives(&format!("{own} st.u32 [v], t; ld.shared.u32 a, [u]; st.u32 [yi], a;"), |i| i);
    rig.fails(
        &format!("{own} st.u32 [v+4], t;"),
        &["of dynamic shared memory, which has 16 bytes"],
    );
    let local = ".local .align 4 .b8 own[16]; mad.wide.u32 u, t, 4, own; cvta.local.u64 v, u;";
    rig.gives(&format!("{local} st.u32 [v], t; ld.local.u32 a, [u]; st.u32 [yi], a;"), |i| i);
    rig.fails(
        &format!("{local} st.local.u32 [u+4], t;"),
        &["byte 16 of its thread's local memory"],
    );
}

#[test]
fn each_block_starts_with_poisoned_shared_memory() {
    grid(2, 4).gives("ld.shared.u32 a, [st]; st.u32 [yi], a; st.shared.u32 [st], 0;", |_| u32::MAX);
}

#[test]
fn variables_have_their_first_values_and_their_bounds() {
    let rig = grid(1, 4).with(
        ".global .u32 table[2][2] = {{5}, {6, -1}}; .const .f32 half = 0.5; .global .u64 third = generic(table)+8;",
    );
    rig.starts(
        "mad.wide.u32 u, t, 4, table; ld.global.u32 a, [u]; st.u32 [yi], a;",
        &[5, 0, 6, u32::MAX],
    );
    rig.gives("ld.const.b32 a, [half]; st.u32 [yi], a;", |_| 0.5_f32.to_bits());
    rig.gives("ld.global.u64 u, [third]; ld.u32 a, [u]; st.u32 [yi], a;", |_| 6);
    rig.fails("ld.global.u32 a, [table+16];", &["of the variable `table`, which has 16 bytes"]);
}

#[test]
fn narrow_loads_extend_by_their_sign() {
    grid(1, 2).starts("st.u8 [yi], 0x80; setp.eq.u32 p, t, 0; @p ld.s8 a, [yi]; @!p ld.u8 a, [yi]; st.u32 [yi], a;", &[0xffff_ff80, 0x80]);
}

#[test]
fn an_asynchronous_copy_lands_when_it_is_waited_for() {
    let two = "cp.async.ca.shared.global [st], [xi], 4; cp.async.commit_group;
               cp.async.ca.shared.global [st+256], [xi], 4; cp.async.commit_group; cp.async.wait_group 1;";
    let rig = grid(1, 8);
    rig.gives(&format!("{two} ld.shared.u32 a, [st]; st.u32 [yi], a;"), |i| i + 1);
    rig.gives(&format!("{two} ld.shared.u32 a, [st+256]; st.u32 [yi], a;"), |_| u32::MAX);
    // Only the bytes that are read need be in bounds.
    let part = "cp.async.cg.shared.global [s], [x+16], 16, 8; cp.async.wait_all; ld.shared.u32 a, [st]; st.u32 [yi], a;";
    grid(1, 6).starts(part, &[5, 6, 0, 0, u32::MAX, u32::MAX]);
    grid(1, 6).fails("cp.async.cg.shared.global [s], [x+16], 16;", &["elements 4 to 7 of `x`"]);
}

#[test]
fn a_pointer_keeps_its_buffer_when_it_is_aligned_or_measured() {
    for moved in [
        "add.u64 u, x, 15; and.b64 v, u, -16;",
        "and.b64 u, x, 15; add.u64 v, x, u;",
        "rem.u64 u, x, 16; sub.u64 v, x, u;",
        "or.b64 v, x, 4;",
        "sub.u64 u, xi, x; add.u64 v, x, u;",
    ] {
        grid(1, 4).fails(&format!("{moved} ld.u32 a, [v+16];"), &["of `x`, which has 4"]);
    }
}

#[test]
fn copies_that_are_never_waited_for_do_not_pile_up() {
    let body = "mov.u32 c, 0; again: cp.async.ca.shared.global [st], [xi], 4; add.u32 c, c, 1;
                setp.lt.u32 p, c, 2000; @p bra again; ld.shared.u32 a, [st]; st.u32 [yi], a;";
    grid(1, 1).starts(body, &[1]);
}
