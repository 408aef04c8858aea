//! Values that nothing has written are reported where they matter, and nowhere else.

use crate::rig::grid;

const LOAD: &str = "ld.shared.u32 a, [st];";

#[test]
fn a_branch_or_an_address_may_not_depend_on_one() {
    let branch = "setp.eq.u32 p, a, 0; @p bra end; st.u32 [yi], 1; end:";
    grid(1, 4).fails(&format!("{LOAD} {branch}"), &["branch", "`s`"]);
    grid(1, 4).fails(&format!("{LOAD} max.f32 a, a, 1.0; {branch}"), &["branch"]);
    let address = "and.b32 a, a, 1; mad.wide.u32 u, a, 4, y; st.u32 [u], 1;";
    grid(1, 1).fails(&format!("{LOAD} {address}"), &["address"]);
}

#[test]
fn bits_that_are_masked_shifted_out_or_not_chosen_do_not_count() {
    let start = format!("st.shared.u8 [st], 1; {LOAD}");
    let end = "setp.eq.u32 p, a, 0; @p bra end; st.u32 [yi], 1; end:";
    for drops in
        ["and.b32 a, a, 255;", "shl.b32 a, a, 24;", "setp.lt.u32 q, t, 9; selp.b32 a, 1, a, q;"]
    {
        grid(1, 4).gives(&format!("{start} {drops} {end}"), |_| 1);
    }
    grid(1, 4).fails(&format!("{start} and.b32 a, a, 511; sub.u32 a, a, 1; {end}"), &["branch"]);
}

#[test]
fn a_tensor_core_spoils_only_the_results_that_use_one() {
    // Lanes 0 to 3 have the first row of `a`, and of the result.
    let product = |lanes: &str| {
        format!(
            "setp.ge.u32 p, t, 4; @p st.shared.u32 [st], 0x01010101; {LOAD} mov.b32 b, 0x01010101;
            mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {{c, d}}, {{a}}, {{b}}, {{0, 0}};
            setp.{lanes}.u32 p, t, 4; @p bra end; setp.eq.u32 p, c, 0; @p bra end; st.u32 [yi], c; end:"
        )
    };
    grid(1, 32).gives(&product("lt"), |i| if i < 4 { 0 } else { 16 });
    grid(1, 32).fails(&product("ge"), &["branch"]);
}

#[test]
fn a_tensor_core_has_the_other_checks() {
    let load =
        |address: &str| format!("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{a}}, [{address}];");
    grid(1, 32).fails(&load("s+512"), &["`s`"]);
    grid(1, 32).fails(&load("s+8"), &["multiple of 16"]);
    grid(1, 16).fails(&load("s"), &["32 lanes"]);
}

#[test]
fn each_half_of_a_packed_conversion_has_its_own_marks() {
    let body = |mask: u32| {
        format!(
            "{LOAD} cvt.rn.f16x2.f32 b, a, 1.0; and.b32 b, b, {mask}; setp.eq.u32 p, b, 0; @p bra end; st.u32 [yi], b; end:"
        )
    };
    grid(1, 1).starts(&body(0xffff), &[0x3c00]);
    grid(1, 1).fails(&body(0xffff_0000), &["branch"]);
}
