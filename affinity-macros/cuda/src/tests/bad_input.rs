//! Sources that cannot be read, and those at the limits.

use std::fmt::Write;

use super::{Main, read, read_in, signatures};

#[test]
fn each_fault_is_named_with_its_line() {
    let doubling = (1..40).fold(String::from("#define M0 x\n"), |mut text, level| {
        writeln!(text, "#define M{level} M{0} M{0}", level - 1).unwrap();
        text
    });
    for (source, expected) in [
        ("\n__global__ void k() {", "k.cu:2: this `{` is never closed"),
        ("__global__ void k(int x {}", "k.cu:1: this `(` is never closed"),
        ("__global__ void k() {}\n}", "k.cu:2: this `}`"),
        ("namespace a {", "k.cu:1: this `{` is never closed"),
        ("\n\n/* open", "k.cu:3: this comment is never closed"),
        ("#if 1\n", "k.cu:1: this conditional is never closed"),
        ("\n#endif", "k.cu:2: this directive has no `#if`"),
        ("#if 1 / 0\n#endif", "not an integer constant expression"),
        ("#define F(a) a\nF(1, 2)", "k.cu:2: macro `F` takes 1 argument,"),
        ("#define F(a) a\nF(1", "k.cu:2: macro `F` has arguments that are never closed"),
        ("#include \"gone.cuh\"", "k.cu:1: header `gone.cuh` is not beside"),
        ("#include GONE", "names no header"),
        ("a\0b", "NUL bytes"),
        (&format!("{doubling}int x = M39;"), "k.cu:41: macro `M39` expands to over the limit"),
        (&format!("#define F(a) a\n{}1{}", "F(".repeat(200), ")".repeat(200)), "nested deeper"),
        (&"namespace a {".repeat(200), "limit of 128"),
        (&" ".repeat((16 << 20) + 1), "over the limit of 16 MiB"),
    ] {
        let error = read(source).err().unwrap_or_default();
        assert!(error.contains(expected), "{source:.60}: {error}");
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let nested = |open: &str, inner: &str, close: &str| {
        format!("{}{inner}{}", open.repeat(20_000), close.repeat(20_000))
    };
    for source in [
        format!("#if {}\n#endif", nested("(", "1", ")")),
        format!("#if {}\n#endif", nested("!", "1", "")),
        format!("#if {}\n#endif", nested("1 ? 1 : ", "1", "")),
        format!("__global__ void k(int {}) {{}}", nested("(", "x", ")")),
        format!("__global__ void k(int {}) {{}}", nested("*", "x", "[1]")),
        format!(
            "template <class T> using P = T*; __global__ void k({} x) {{}}",
            nested("P<", "int", ">")
        ),
        format!("__global__ void k() {}", nested("{", "", "}")),
        nested("struct S {", "", "};"),
        nested("#if 1\n", "", "#endif\n"),
        "using A = B; using B = A; using A = A; __global__ void k(A a) {}".into(),
    ] {
        match read(&source) {
            Ok(mut unit) => assert_ne!(signatures(&mut unit, "k"), "refused", "{source:.60}"),
            Err(error) => assert!(error.starts_with("k.cu:1: "), "{error}"),
        }
    }
}

#[test]
fn an_include_cycle_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let read = || read_in(folder.path(), Main::Files(vec![folder.path().join("a.cuh")]));
    write("a.cuh", "#include \"b.cuh\"\n__global__ void k(T x) {}");
    write("b.cuh", "typedef int T;\n#include \"a.cuh\"");
    let error = read().err().unwrap();
    assert!(error.contains("a.cuh -> b.cuh") && error.contains("#pragma once"), "{error}");

    write("b.cuh", "#pragma once\ntypedef int T;\n#include \"a.cuh\"");
    let mut unit = read().unwrap();
    assert_eq!((&*signatures(&mut unit, "k"), unit.paths().count()), ("i32", 2));
}
