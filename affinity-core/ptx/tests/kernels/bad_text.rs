//! PTX that is malformed, or that the interpreter lacks something for. No text makes it panic or hang.

use affinity_ptx::Module;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::rig::{HEADER, grid, source};

#[test]
fn what_it_lacks_is_named() {
    let rig = grid(1, 1).with(".extern .func malloc(.param .b64 bytes);");
    rig.fails(
        "wgmma.fence.sync.aligned;",
        &["line 11 of the PTX", "tensor-core instruction `wgmma."],
    );
    rig.fails(
        "add.wrap.u32 a, a, a;",
        &["the instruction `add.wrap.u32`, which the interpreter lacks"],
    );
    rig.fails("tex.1d.v4.s32.s32 {a, b, c, d}, [u, {t}];", &["`tex.1d.v4.s32.s32`"]);
    rig.fails("mov.u32 a, %smid;", &["the special register `%smid`"]);
    rig.fails("call malloc, (8);", &["calls `malloc`, which is not in its module"]);
}

#[test]
fn malformed_text_is_refused_with_its_line() {
    let rig = grid(1, 1);
    rig.fails(
        "\n\nadd.u32 a, a;",
        &["line 13 of the PTX is malformed: `add.u32` takes 3 operands, not 2"],
    );
    rig.fails("add.u32 a, a, z;", &["`z` is not declared"]);
    rig.fails("add.u32 a, a, a ret;", &["expected `,` or `;`, found `ret`"]);
    rig.fails("bra away;", &["there is no label `away`"]);
    rig.fails("{ ret;", &["is the text cut short?"]);
    rig.fails(".local .b8 huge[99999999999];", &["more than 2 GiB"]);
    rig.fails(&("{".repeat(200) + &"}".repeat(200)), &["more than 128 nested braces"]);
    let error = |text: &str| Module::parse(text).err().unwrap().to_string();
    assert!(error("__global__ void k() {}").contains("expected `.version`"));
    assert!(error(&format!("{HEADER}.global .u32 a[1] = {{1, 2}};")).contains("too many values"));
}

#[test]
fn one_kernels_instructions_do_not_stop_another() {
    grid(1, 1).with(".entry other() { wgmma.fence.sync.aligned; }").gives("st.u32 [y], 1;", |_| 1);
}

const MODULE: &str = r#"
    .file 1 "a.cu" .global .align 8 .u64 table [ 2 ] = { f , generic ( text ) + 1 } ; .const .b8 text [ ] = { 37 , 100 , 0 } ;
    .extern .func ( .param .b32 r ) vprintf ( .param .b64 a , .param .b64 b ) ; .extern .shared .b8 more [ ] ;
    .func ( .param .b32 r ) f ( .param .align 8 .b8 n [ 8 ] ) { .reg .b32 %r < 2 > ; ld.param.u32 %r1 , [ n + 4 ] ; st.param.b32 [ r ] , %r1 ; ret ; }"#;
const BODY: &str = "
    .loc 1 2 3 .local .align 8 .b8 own [ 16 ] ; .reg .v2 .b32 w ; ld.global.u32 a , [ xi ] ; st.shared.u32 [ st ] , a ; bar.sync 0 ;
    again : setp.lt.and.u32 p | q , %laneid , 3 , ! q ; @ p bra over ; shfl.sync.bfly.b32 b | q , a , 1 , 31 , -8 ; over :
    { .param .b64 n ; .param .b32 r ; st.param.b64 [ n ] , 7 ; call ( r ) , f , ( n ) ; } mov.b64 { c , d } , x ; mov.v2.b32 w , { c , d } ;
    cvt.rn.f32.u32 c , a ; fma.rz.f32 c , c , 0f3F800000 , 1.5 ; cvt.rn.f16x2.f32 d , c , c ; bfe.u32 d , d , 4 , 8 ; mul.hi.s64 v , x , -1 ;
    cp.async.ca.shared.global [ st ] , [ xi ] , 4 , 2 ; cp.async.wait_group 0 ; st.local.v2.u32 [ own ] , w ; cvta.local.u64 u , own ;
    call ( a ) , vprintf , ( text , u ) ; list : .branchtargets last ; brx.idx 0 , list ; last : atom.add.u32 a , [ y ] , 1 ;";

const TYPES: [&str; 22] = [
    "pred", "b8", "s8", "u8", "b16", "s16", "u16", "b32", "s32", "u32", "b64", "s64", "u64", "f16",
    "bf16", "tf32", "f32", "f64", "f16x2", "bf16x2", "e4m3x2", "e5m2x2",
];
const NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "31",
    "64",
    "255",
    "65536",
    "0x7fffffff",
    "0x8000000000000000",
    "0d7FF0000000000000",
];

fn survives(text: &str) -> Result<(), TestCaseError> {
    let mut rig = grid(2, 33);
    rig.checks.instruction_limit = 2000;
    if let Err(error) = rig.run_text(text) {
        let error = error.to_string();
        prop_assert!(
            ["of the PTX", "kernel `k`", "not in its module"]
                .iter()
                .any(|part| error.contains(part)),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn the_fuzzers_seed_runs() {
    assert_eq!(grid(2, 33).run_text(&source(MODULE, BODY)).unwrap().0[0], 66);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: cases(), ..ProptestConfig::default() })]

    #[test]
    fn random_edits_give_an_error_or_a_run(edits in prop::collection::vec((0..6_u8, any::<Index>(), any::<Index>()), 1..4)) {
        let text = source(MODULE, BODY);
        let mut words: Vec<String> = text.split(' ').filter(|word| !word.is_empty()).map(str::to_owned).collect();
        for (kind, at, other) in edits {
            let (at, copy) = (at.index(words.len()), other.get(&words).clone());
            match kind {
                0 => words[at].clear(),
                1 => words.insert(at, copy),
                2 => words[at] = copy,
                3 => words[at] = other.get(&NUMBERS).to_string(),
                4 => words[at] = format!("{}.{}", words[at].rsplit_once('.').map_or("", |parts| parts.0), other.get(&TYPES)),
                _ => words[at].push(*other.get(&['"', '\0', 'é', '/', '*', '.', ':', 'e', '<'])),
            }
        }
        survives(&words.join(" "))?;
    }

    #[test]
    fn random_instructions_give_an_error_or_a_run(
        opcode in select(opcodes()),
        types in prop::collection::vec(select(&TYPES[..]), 1..3),
        operands in prop::collection::vec(select([&NUMBERS[..], &["a", "x", "p", "t"]].concat()), 1..4),
    ) {
        survives(&source("", &format!("{opcode}.{} u, {};", types.join("."), operands.join(", "))))?;
    }

    #[test]
    fn random_bytes_are_refused(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        survives(&(HEADER.to_owned() + &String::from_utf8_lossy(&bytes)))?;
    }
}

fn opcodes() -> Vec<&'static str> {
    "add add.sat addc.cc sub.cc sub.sat mul mul.hi mul.wide mad.wide mad.hi.sat madc.hi.cc mul24.hi mad24.hi.sat div div.rn div.approx rem \
     abs neg min max.NaN sad dp4a dp2a.hi vsub4.s32.sat shl shr shf.l.clamp popc clz brev bfind.shiftamt bfe fns bmsk.wrap szext.clamp \
     prmt.rc8 fma.rm.relu sqrt.rp rcp.approx.ftz ex2.approx copysign testp.normal set.lt setp.nan selp slct mov cvt cvt.sat cvt.pack.sat \
     cvt.rn cvt.rna.satfinite cvt.rmi.ftz redux.sync.min match.sync.all bar.red.popc"
        .split_whitespace()
        .collect()
}

fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap())
}
