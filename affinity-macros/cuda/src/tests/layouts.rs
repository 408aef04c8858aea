//! The layouts of structs. The numbers are those of nvcc on Linux.

use super::read;

/// The offsets of the fields of `S`, and its size.
fn layout(source: &str) -> (Vec<usize>, Option<usize>) {
    let mut unit = read(&format!("{source}\n__global__ void k(S s) {{}}")).unwrap();
    let layout = unit.kernel("k").ok().unwrap().remove(0).params.unwrap().remove(0).layout;
    (layout.leaves.iter().map(|leaf| leaf.offset).collect(), layout.bytes)
}

#[test]
fn fields_are_laid_out() {
    for (source, offsets, bytes) in [
        ("struct S { char a; double b; short c, d[3]; };", &[0, 8, 16, 18][..], 24),
        (
            "struct S { int a{1}; static int n; int f() { return a; } S() : b{2} {} int b = 2; };",
            &[0, 4],
            8,
        ),
        ("struct S { char a; float4 b; float3 c; half2 d; };", &[0, 16, 32, 44], 48),
        ("struct __align__(16) S { int a; };", &[0], 16),
        (
            "typedef struct { int a; alignas(8) int b; } __attribute__((aligned(32))) S;",
            &[0, 8],
            32,
        ),
        ("struct I { char a; int b; }; struct S { char c; I i; I* p; };", &[0, 4, 8, 16], 24),
        (
            "struct S { union { int a; double b; }; enum { X }; struct T { int t; }; int c; };",
            &[0, 8],
            16,
        ),
        (
            "struct B { using index_t = long; void* p; int a; }; struct S : public B { index_t n; int b; };",
            &[0, 8, 16, 24],
            32,
        ),
        ("struct B { long p; int a; }; struct S : B { int b; };", &[0, 8, 16], 24),
        (
            "struct A { long p; }; struct B : A { int a; }; struct S : B { int b; };",
            &[0, 8, 12],
            16,
        ),
        ("struct E {}; struct S : E { int a; };", &[0], 4),
        (
            "template <int N> class Mont { static const size_t n = (N + 31) / 32; uint32_t limbs[n]; }; struct S : Mont<255> {};",
            &[0],
            32,
        ),
        ("struct I { int a[3]; }; struct S { char bytes[sizeof(I)]; };", &[0], 12),
        ("struct I { char a; short b; }; struct S { I i[2]; int c; };", &[0, 2, 4, 6, 8], 12),
        ("struct S { S* next; int a; };", &[0, 8], 16),
    ] {
        assert_eq!(layout(source), (offsets.to_vec(), Some(bytes)), "{source}");
    }
}

#[test]
fn what_is_not_understood_has_no_size() {
    for (source, offsets) in [
        ("struct S { int a; at::State b; int c; };", &[0][..]),
        ("struct S { int a : 3; };", &[]),
        ("struct B { float* y; dim3 d; }; struct S : B { int n, m; };", &[0, 8]),
        ("_Pragma(\"pack(1)\") struct S { char a; int b; };", &[]),
        ("struct S { char a; int b, c __attribute__((aligned(16))); };", &[]),
        ("struct S { char c; alignas(16) struct I { int a; } in; };", &[]),
        ("typedef float V __attribute__((vector_size(16))); struct S { char c; V v; };", &[]),
        ("struct alignas(16) S; struct S { int a; };", &[]),
        ("struct E {}; struct S : E { E e; char c; };", &[]),
        ("struct S { int a; virtual void f(); };", &[]),
        ("struct __attribute__((packed)) S { char a; int b; };", &[]),
        ("#pragma pack(1)\nstruct S { char a; int b; };", &[]),
        ("typedef int __attribute__((aligned(16))) Wide; struct S { char a; Wide b; };", &[]),
        ("struct S { int a; MORE_FIELDS(b); };", &[]),
        ("struct B { B(); long p; int a; }; struct S : B { int b; };", &[0, 8]),
    ] {
        assert_eq!(layout(source), (offsets.to_vec(), None), "{source}");
    }
}
