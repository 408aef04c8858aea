//! What the reader makes of each construct.

use super::{Miss, read, show, signatures};

/// A source, a kernel's name, and its parameters.
pub const CASES: &[(&str, &str, &str)] = &[
    ("__global__ void k(void) {}", "k", ""),
    ("void __global__ __launch_bounds__(256, 2) k(long long unsigned, char c) {}", "k", "u64, n8"),
    ("__global__ auto k(float const* __restrict__ const x) -> void {}", "k", "*const f32"),
    (
        "extern \"C\" { __global__ void k(float x[], float2 v, int n = (1, 2)) {} }",
        "k",
        "[f32; 0], f32x2, i32",
    ),
    ("__global__ void k(float (*rows)[4], float* const* table) {}", "k", "*[f32; 4], *const *f32"),
    ("typedef float* P; __global__ void k(const P x) {}", "k", "*f32"),
    ("typedef unsigned short A, *B; __global__ void k(A a, B b) {}", "k", "u16, *u16"),
    (
        "typedef struct { int a; } S; enum class E : short { A }; __global__ void k(S s, E e) {}",
        "k",
        "struct, i16",
    ),
    (
        "using T = int; namespace a { using T = float; __global__ void k(T x, ::T y) {} }",
        "a::k",
        "f32, i32",
    ),
    (
        "namespace a::b { typedef half H; } namespace c = a::b; using namespace a::b; __global__ void k(H x, c::H y) {}",
        "k",
        "f16, f16",
    ),
    ("namespace { inline namespace v1 { static __global__ void k(size_t n) {} } }", "k", "u64"),
    ("namespace a { extern \"C\" __global__ void k(bool b) {} }", "k", "bool"),
    ("namespace a { __global__ void k() {} }", "k", "absent"),
    ("struct S { using T = double; }; __global__ void k(S::T x) {}", "k", "f64"),
    (
        "template <class T> using P = const T*; __global__ void k(P<nv_bfloat16> x) {}",
        "k",
        "*const bf16",
    ),
    (
        "template <class T, class U = T*, int N = 2> __global__ void k(U u, T (*t)[N]) {}",
        "k<int>",
        "*i32, *[i32; 2]",
    ),
    ("template <class T> __global__ void k(T x) {}", "k", "refused"),
    (
        "template <class T> __global__ void k(T x) {} template <> __global__ void k<int>(int x) {}",
        "k<float>",
        "f32",
    ),
    (
        "__global__ void k(float*); __global__ void k(float* y) {} __global__ void k(int y) {}",
        "k",
        "*f32 | i32",
    ),
    ("__device__ void k() {}", "k", "refused"),
    (
        "// __global__ void k() {}\n/* __global__ void k() {} */ auto s = R\"(__global__ void k() {})\";",
        "k",
        "absent",
    ),
    (
        "#define K(n, ...) __global__ void n##_f32(__VA_ARGS__)\nK(k, float a, int b) {}",
        "k_f32",
        "f32, i32",
    ),
    (
        "#define C(a, b) a##b\n#define D(a, b) C(a, b)\n#define W 16\n__global__ void k(D(D(int, W), _t) x) {}",
        "k",
        "i16",
    ),
    (
        "#define EACH(F) F(float) F(int)\n#define K(T) __global__ void k_##T(T x) {}\nEACH(K)",
        "k_int",
        "i32",
    ),
    (
        "#define BEGIN {\n#define END }\n__global__ void a() BEGIN END __global__ void k(int) BEGIN END",
        "k",
        "i32",
    ),
    (
        "#define float float\n#define T int\n#undef T\ntypedef char T; __global__ void k(float a, T b) {}",
        "k",
        "f32, n8",
    ),
    (
        "#if 0\ndon't {\n#elif 2 > 1 && !defined(X)\n__global__ void k(int) {}\n#else\n__global__ void k() {}\n#endif",
        "k",
        "i32",
    ),
    ("#ifdef FAST\n__global__ void k() {}\n#endif", "k", "absent"),
    (
        "#if __CUDA_ARCH__ >= 800\ntypedef nv_bfloat16 T;\n#else\ntypedef half T;\n#endif\n__global__ void k(T x) {}",
        "k",
        "bf16 | f16",
    ),
    ("#if __CUDA_ARCH__ >= 1000\n__global__ void k(int) {}\n#endif", "k", "i32"),
    ("#if __CUDA_ARCH__ < 700\n#error too old\n#endif\n__global__ void k(int) {}", "k", "i32"),
    ("#if -1 > 0u && ~0u == 0xffffffffffffffff\n__global__ void k(int) {}\n#endif", "k", "i32"),
    (
        "#include <limits.h>\n#if UCHAR_MAX != 255\n#error bytes\n#endif\n__global__ void k(int) {}",
        "k",
        "i32",
    ),
    (
        "constexpr unsigned M = ~0u >> 28; constexpr bool B = 6 & 4; __global__ void k(float (*)[M + B]) {}",
        "k",
        "*[f32; 16]",
    ),
    (
        "const unsigned char C = 260; __global__ void k(float (*)[C + (1u << 31) * 2u + sizeof(short2)]) {}",
        "k",
        "*[f32; 8]",
    ),
    (
        "#define HEAD 8\ntemplate <int N> __global__ void k(float (*)[N]) {}",
        "k<2 * HEAD>",
        "*[f32; 16]",
    ),
    (
        "template <class... A> __global__ void k(float x, const A*... a) {}",
        "k<int, half>",
        "f32, *const i32, *const f16",
    ),
    ("template <int N, class... A> __global__ void k(float x, A... a) {}", "k<1>", "f32"),
    (
        "template <class T> requires requires(T t) { t + t; } __global__ void k(T x) {}",
        "k<int>",
        "i32",
    ),
    (
        "namespace a { template <class T> struct S { using U = float; }; } template <> struct a::S<int> { using U = int; }; __global__ void k(a::S<int>::U x) {}",
        "k",
        "i32",
    ),
    (
        "enum A { X = 1u << 31 }; enum class B : bool {}; enum C : unsigned char {}; __global__ void k(A a, B b, C c) {}",
        "k",
        "n32, bool, u8",
    ),
    // Nothing is guessed.
    (
        "enum A { X = 1ull << 40 }; enum __attribute__((packed)) B { Y }; __global__ void k(A a, B b) {}",
        "k",
        "?, ?",
    ),
    ("__global__ void (k)(int) {}", "k", "undecided"),
    ("__global__ void k(auto* x) {}", "k<int>", "undecided"),
    ("#include <other/lib.h>\n__global__ void k(lib::Index n, lib::Real* x) {}", "k", "?, *?"),
    ("#include <other/lib.h>\n__global__ void k(LIB_PARAMS) {}", "k", "undecided"),
    ("#include <other/lib.h>\nLIB_KERNELS(k)", "k", "undecided"),
    ("#include <stdint.h>\n#include <cmath>\n__global__ void j() {}", "k", "absent"),
    ("__global__ void k(decltype(1.0f) x) {}", "k", "undecided"),
];

#[test]
fn each_construct_is_read() {
    let wrong = CASES.iter().filter_map(|&(source, name, expected)| {
        let found = signatures(&mut read(source).unwrap(), name);
        (found != expected).then(|| format!("{source}: `{found}`"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_specialised_trait_is_never_read_as_its_primary() {
    let source = "template <class T> struct Sum { using type = T; };
        template <> struct Sum<half> { using type = float; };
        template <class T> __global__ void k(typename Sum<T>::type x) {}";
    let found = signatures(&mut read(source).unwrap(), "k<half>");
    assert!(found == "f32" || found == "?", "{found}");
}

#[test]
fn many_independent_conditions_leave_no_name_open() {
    let each = (0..20).map(|n| format!("#ifdef __F{n}\n#if __CUDA_ARCH__ < 800\n__global__ void k{n}(int) {{}}\n#endif\n#endif\n"));
    let mut unit = read(&each.collect::<String>()).unwrap();
    assert!((0..20).all(|n| signatures(&mut unit, &format!("k{n}")) == "i32"));
    assert_eq!(signatures(&mut unit, "k20"), "absent");
}

#[test]
fn an_instance_is_named_as_its_symbol_is() {
    let source = "#define HEAD 128\n constexpr int MOST = ~0u >> 1; __device__ float op(float);
        template <float (*F)(float), class T, int A, int B = sizeof(T)> __global__ void k() {}";
    let mut unit = read(source).unwrap();
    let mut name = |name| unit.kernel(name).ok().unwrap().remove(0).name.unwrap();
    assert_eq!(name("k<op, half, HEAD>"), "k<op, __half, 128, 2>");
    assert_eq!(name("k<op, int, MOST, 0>"), "k<op, int, 2147483647, 0>");
}

#[test]
fn a_variable_that_looks_like_a_function_is_left_to_the_load() {
    for source in ["const int N = 4; __device__ int v(N);", "__constant__ decltype(1) v;"] {
        assert!(matches!(read(source).unwrap().variable("v"), Err(Miss::Undecided)), "{source}");
    }
}

#[test]
fn variables_have_their_sizes() {
    let source =
        "enum { ROWS = 2 }; constexpr int N = 1 << 2; __constant__ float a[ROWS][N + 1], b = 1;
        namespace n { static __device__ unsigned c[] = {1, 2}; }";
    let mut unit = read(source).unwrap();
    let mut variable = |name| {
        let found = unit.variable(name).ok().unwrap().remove(0);
        (show(&found.declaration.ty), found.is_constant, found.is_initialised)
    };
    assert_eq!(variable("a"), ("[[f32; 5]; 2]".into(), true, false));
    assert_eq!(variable("b"), ("f32".into(), true, true));
    assert!(matches!(variable("n::c"), (ty, false, true) if ty.starts_with("[u32;")));
}
