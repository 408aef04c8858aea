//! Calls, tables of branches, `printf`, `assert`, and kernels that do not end.

use affinity_ptx::Check;

use crate::rig::{grid, source};

const FUNCTIONS: &str = "
    .func (.param .b32 sum) triangle(.param .b32 n) {
        .reg .pred p; .reg .b32 own, less, rest; .local .u32 kept;
        ld.param.u32 own, [n]; st.local.u32 [kept], own; mov.u32 rest, 0;
        setp.eq.u32 p, own, 0; @p bra done;
        { .param .b32 in; .param .b32 out; sub.u32 less, own, 1; st.param.b32 [in], less;
          call (out), triangle, (in); ld.param.b32 rest, [out]; }
        done: ld.local.u32 less, [kept]; add.u32 own, own, less; add.u32 rest, rest, own; st.param.b32 [sum], rest;
    }
    .func (.reg .b32 r) double(.reg .b32 n) { add.u32 r, n, n; ret; }
    .func (.reg .b32 r) square(.reg .b32 n) { mul.lo.u32 r, n, n; ret; }
    .func forever() { call forever; }
    .global .u64 table[2] = {double, square};";

#[test]
fn recursion_keeps_each_calls_registers_and_locals() {
    let body = ".param .b32 n; .param .b32 sum; st.param.b32 [n], t; call (sum), triangle, (n); ld.param.b32 a, [sum]; st.u32 [yi], a;";
    grid(1, 40).with(FUNCTIONS).gives(body, |i| i * (i + 1));
    grid(1, 1).with(FUNCTIONS).fails("call forever;", &["overflows its stack"]);
}

#[test]
fn lanes_can_call_and_branch_through_tables() {
    let call = "and.b32 a, t, 1; mad.wide.u32 u, a, 8, table; ld.u64 v, [u];
                shape: .callprototype (.reg .b32 _) _ (.reg .b32 _); call (b), v, (t), shape; st.u32 [yi], b;";
    grid(1, 8).with(FUNCTIONS).gives(call, |i| if i % 2 == 0 { 2 * i } else { i * i });
    grid(1, 8).fails("call x;", &["pointer to no function"]);
    let branch = "list: .branchtargets one, two; brx.idx t, list; one: st.u32 [yi], 5; ret; two: st.u32 [yi], 6;";
    grid(1, 2).starts(branch, &[5, 6]);
    grid(1, 3).fails(branch, &["past the end of a table", "thread (2, 0, 0)"]);
}

#[test]
fn braces_scope_registers_and_labels() {
    let once = "{ .reg .b32 t; mov.u32 t, 3; bra over; trap; over: add.u32 a, a, t; }";
    grid(1, 2).gives(&format!("mov.u32 a, t; {once} {once} st.u32 [yi], a;"), |i| i + 6);
}

fn printed(format: &str, arguments: &str) -> String {
    let bytes: Vec<_> = format.bytes().map(|byte| byte.to_string()).collect();
    let module = format!(
        ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 list);
         .global .b8 text[] = {{{}, 0}}; .global .b8 word[3] = {{104, 105}};",
        bytes.join(", ")
    );
    let body = format!(
        ".local .align 8 .b8 list[64]; {arguments} cvta.local.u64 u, list; call (a), vprintf, (text, u);"
    );
    grid(1, 2).run_text(&source(&module, &body)).unwrap().1
}

#[test]
fn printf_formats_as_c_does() {
    let integers = "st.u32 [list], t; st.u64 [list+8], -5; st.u32 [list+16], 255; st.u32 [list+20], 65; st.u64 [list+24], word;";
    assert_eq!(
        printed("%-2u|%04lld|%#X|%c|%3s%%\n", integers),
        "0 |-005|0XFF|A| hi%\n1 |-005|0XFF|A| hi%\n"
    );
    let floats = "st.f64 [list], 2.5; st.f64 [list+8], -1234.5; st.f64 [list+16], 0.0001; st.f64 [list+24], 1e10; st.f64 [list+32], 0d7FF0000000000000;";
    assert_eq!(
        printed("%f %.2e %g %g %+5.1f;", floats),
        "2.500000 -1.23e+03 0.0001 1e+10  +inf;".repeat(2)
    );
}

#[test]
fn a_failed_assertion_names_its_text_and_its_line() {
    let rig = grid(2, 4).with(
        r#".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
           .global .b8 text[2] = {110}; .global .b8 file[2] = {102}; .file 1 "a.cu" .file 2 "b.h""#,
    );
    let body = ".loc 1 7 1\n .loc 2 30 1, function_name f, inlined_at 1 7 1\n .loc 2 50 1, function_name g, inlined_at 2 30 1
                setp.eq.u32 p, i, 6; @p call __assertfail, (text, file, 12, text, 1);";
    rig.fails(body, &["fails the assertion `n` of f:12: block (1, 0, 0), thread (2, 0, 0), at b.h:50 (inlined at a.cu:7)"]);
}

#[test]
fn the_limit_is_on_each_block_and_can_be_raised() {
    let (body, mut rig) = (
        "mov.u32 a, 0; again: add.u32 a, a, 1; setp.lt.u32 p, a, 1000; @p bra again; st.u32 [yi], a;",
        grid(9, 1),
    );
    rig.checks.instruction_limit = 2000;
    rig.fails(body, &["has not ended after 2000 instructions in one block"]);
    rig.checks.instruction_limit = 4000;
    rig.gives(body, |_| 1000);
    let spins = rig.run_text(&source("", "again: ld.volatile.u32 a, [y]; bar.sync 0; bra again;"));
    assert_eq!(spins.unwrap_err().check(), Some(Check::InstructionLimit));
}

#[test]
fn printf_knows_the_corners_of_widths_and_precisions() {
    let list = "st.u32 [list], -3; st.u32 [list+4], 7; st.u32 [list+8], 0; st.u32 [list+12], -1;
                st.f64 [list+16], 1.5; st.f64 [list+24], 2.0; st.u32 [list+32], 8;";
    assert_eq!(printed("%*d|%.0d|%.*f|%#.0f|%#.3o;", list), "7  ||1.500000|2.|010;".repeat(2));
}

#[test]
fn free_is_refused_only_when_it_has_something_to_free() {
    let rig = grid(1, 1).with(".extern .func free(.param .b64 block);");
    rig.starts("call free, (0);", &[]);
    rig.fails("call free, (y);", &["calls `free`, which the interpreter lacks"]);
}

#[test]
fn a_special_register_that_is_lacking_is_not_called_malformed() {
    grid(1, 1).fails("mov.u32 a, %smid;", &["the special register"]);
}

#[test]
fn an_operand_may_be_a_constant_expression() {
    let body = "shl.b32 a, 1, 32-4; add.u32 a, a, (2+3)*4 - (1<<2); st.u32 [y+8/2], a;";
    grid(1, 2).starts(body, &[0, (1 << 28) + 16]);
    grid(1, 1).fails("mov.u32 a, 1/0;", &["malformed"]);
}

#[test]
fn recursion_with_many_registers_ends_at_the_stack_limit() {
    let each = |line: fn(usize) -> String| (0..5000).map(line).collect::<String>();
    let (set, sum) =
        (each(|i| format!("mov.b64 r{i}, {i};")), each(|i| format!("add.s64 r0, r0, r{i};")));
    let function = format!(".func f() {{ .reg .b64 r<5000>; {set} call f; {sum} ret; }}");
    grid(1, 32).with(function.leak()).fails("call f;", &["stack"]);
}

#[test]
fn endless_polling_ends_whatever_the_number_of_blocks() {
    let mut rig = grid(100_000, 1);
    rig.checks.instruction_limit = 20_000;
    rig.fails("again: ld.volatile.u32 a, [y]; setp.eq.u32 p, a, 0; @p bra again;", &["kernel `k`"]);
}
