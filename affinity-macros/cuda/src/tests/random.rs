//! Seeded random sources. For a long run, set `PROPTEST_CASES`, and `PROPTEST_RNG_SEED` for other sources.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::declarations::CASES;
use super::{read, signatures};

const NUMBERS: &[(&str, &str)] = &[
    ("float", "f32"),
    ("unsigned", "u32"),
    ("long long int", "i64"),
    ("signed char", "i8"),
    ("std::uint16_t", "u16"),
    ("__half", "f16"),
    ("__nv_bfloat162", "bf16x2"),
];

/// Ways to give the type `OLD` another name: a declaration, and its use. `NEW` is a fresh name.
const ALIASES: &[(&str, &str)] = &[
    ("typedef OLD NEW ;", "NEW"),
    ("using NEW = OLD ;", "NEW"),
    ("\n#define NEW OLD\n", "NEW"),
    ("\n#define NEW(...) __VA_ARGS__\n", "NEW ( OLD )"),
    ("namespace NEW { using T = OLD ; }", "NEW :: T"),
    ("struct NEW { typedef OLD T ; } ;", "NEW :: T"),
    ("template < class T > using NEW = T ;", "NEW < OLD >"),
    ("template < class T > struct NEW { using U = T ; } ;", "typename NEW < OLD > :: U"),
    ("\n#if 0\ntypedef void NEW ;\n#else\ntypedef OLD NEW ;\n#endif\n", "NEW"),
];

/// What may stand between two tokens, and at the end of a line.
const GAPS: &[&str] = &[" ", "\t", " /* } */ ", " \\\n "];
const LINE_ENDS: &[&str] = &["\n", "\r\n"];

const PIECES: &str = r#"{ } ( ) [ ] < > << >> ; , : :: * & = # ## \ " ' /* */ // R"( ... 1 0x 1e+ é k T
    __global__ __device__ __constant__ template typename class struct enum union namespace using typedef
    extern const void int operator decltype defined __VA_ARGS__ __VA_OPT__ __LINE__ __CUDA_ARCH__ _Pragma
    #define #if #ifdef #elif #else #endif #include #undef #pragma"#;

fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { cases: config.cases.max(1500), rng_seed, failure_persistence: None, ..config }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_type_is_found_through_any_aliases_and_layout(
        (number, expected) in select(NUMBERS),
        aliases in prop::collection::vec(select(ALIASES), 0..6),
        gaps in prop::collection::vec(select(GAPS), 1..5),
        line_end in select(LINE_ENDS),
    ) {
        let (mut source, mut ty) = (String::new(), number.to_owned());
        for (index, (declaration, used)) in aliases.into_iter().enumerate() {
            let fill = |text: &str| text.replace("NEW", &format!("t{index}")).replace("OLD", &ty);
            source += &fill(declaration);
            ty = fill(used);
        }
        write!(source, " template < class T > __global__ void k ( T a , const {ty} * b , T * c ) {{ }}").unwrap();
        let spaced = source.split(' ').zip(gaps.into_iter().cycle()).flat_map(|(word, gap)| [word, gap]);
        let mut unit = read(&spaced.collect::<String>().replace('\n', line_end)).unwrap();
        let found = signatures(&mut unit, &format!("k<{number}>"));
        prop_assert_eq!(found, format!("{expected}, *const {expected}, *{expected}"));
    }

    #[test]
    fn a_damaged_source_is_read_or_refused(
        cases in prop::collection::vec(select(CASES), 1..4),
        edits in prop::collection::vec(
            (any::<Index>(), 0..8_usize, select(PIECES.split_whitespace().chain(["\n", ""]).collect::<Vec<_>>())),
            1..8,
        ),
    ) {
        let mut source: Vec<_> = cases.iter().flat_map(|case| case.0.chars().chain(['\n'])).collect();
        for (at, removed, piece) in edits {
            let (at, end) = (at.index(source.len() + 1), source.len());
            let start = if piece.len() > 2 && piece.starts_with('#') { "\n" } else { "" };
            source.splice(at..end.min(at + removed / 2), start.chars().chain(piece.chars()));
        }
        match read(&source.into_iter().collect::<String>()) {
            Ok(mut unit) => {
                for name in unit.names(true).iter().map(|name| name.replace("..", "int")) {
                    signatures(&mut unit, &name);
                }
                unit.names(false).iter().for_each(|name| drop(unit.variable(name)));
                if let Ok(files) = unit.for_nvrtc(&["k".into()]) {
                    prop_assert_eq!(&*files[0].0, "source.cu");
                }
            }
            Err(error) => prop_assert!(error.starts_with("k.cu:"), "{}", error),
        }
    }
}
