//! What is left of a source for NVRTC.

use super::read;

/// For the kernel `k`, with single spaces. Its lines are checked to stay where they were.
fn left(source: &str) -> String {
    let text = read(source).unwrap().for_nvrtc(&["k".into()]).unwrap().remove(0).1;
    let text = text.split_once('\n').unwrap().1;
    assert_eq!(text.lines().count(), source.lines().count(), "{text}");
    text.split_whitespace().filter(|word| *word != "\\").collect::<Vec<_>>().join(" ")
}

const KERNEL: &str = "__global__ void k() {}";

#[test]
fn host_code_goes() {
    for host in [
        "int main() {}",
        "void start(int* y) {\n#pragma unroll\n k<<<1, 1>>>(); }",
        "template <class T> void start() { k<<<1, 1>>>(); }\ntemplate void start<int>();",
        "static int calls = 0; __host__ void count() { calls++; }",
        "class Timer { public: Timer() : a{1}, b(2) { cudaEventCreate(&e); } ~Timer(); int a, b; }; Timer::~Timer() {}",
        "void k(int blocks) { k<<<blocks, 1>>>(); }",
        "void fill(float* x) { *x = rand(); }",
        "__global__ void other() {} struct Big { std::string name; }; static_assert(sizeof(Big) > 1); int main() {}",
    ] {
        assert_eq!(left(&format!("{KERNEL}\n{host}")), KERNEL, "{host}");
    }
}

#[test]
fn a_source_with_no_host_code_is_left_alone() {
    let source = "struct Unused {}; int helper() { return 1; } __global__ void other() {} __global__ void k() { helper(); }";
    assert_eq!(left(source), source);
}

#[test]
fn what_kernels_may_need_stays() {
    for needed in [
        "__device__ int unnamed() { return 1; } __constant__ int table[2] = {1, 2}; using namespace std;",
        "typedef int T; enum { A, B }; constexpr T twice() { return 2 * B; } __device__ int n = twice();",
        "struct A { virtual int f() { return 1; } A() = default; }; __device__ int n = sizeof(A);",
        "struct A {}; constexpr A operator+(A, A) { return {}; } template <> struct std::hash<A> {}; __device__ A a;",
        "template <class T> __device__ int w() { return 1; } template <> int w<float>() { return 2; }",
        "struct A { __device__ int f(); }; int A::f() { return 1; } __device__ int g(A a) { return a.f(); }",
        "struct V {}; typedef V W; constexpr int operator+(W, W) { return 1; } __device__ V v;",
        "const int N = 4; static_assert(N % 2 == 0); __device__ int a[N];",
        "#define JOIN(a, b) a##b\nconst int row1 = 1; __device__ int f() { return JOIN(row, 1); }",
        "const int N = 1; __device__ int f() {\n#ifdef NEVER\nreturn N;\n#endif\n}",
    ] {
        let expected = format!("{needed} {KERNEL}").replace('\n', " ");
        assert_eq!(left(&format!("{needed} {KERNEL} int main() {{}}")), expected);
    }
}

#[test]
fn a_named_host_function_loses_only_its_body() {
    let source = "struct A { A(const A& o) : v{o.v} { log(); } int size() const { return 1; } void print() {} int v; };
        int f(A) { return 1; } __global__ void k() { sizeof(f(A())); } int main() {}";
    let expected = "struct A { A(const A& o) ; int size() const ; int v; }; int f(A) ; __global__ void k() { sizeof(f(A())); }";
    assert_eq!(left(source), expected);
}

#[test]
fn a_kernels_variable_keeps_no_host_declaration_of_its_name() {
    let kernel = "__global__ void k() { int sum, name, init; }";
    let host = "void sum(cublasHandle_t h) {} const std::string name = \"\"; struct Timer {}; void init(Timer&); int main() {}";
    assert_eq!(left(&format!("{host} {kernel}")), kernel);
}

#[test]
fn a_pragma_is_no_part_of_the_next_declaration() {
    assert_eq!(
        left(&format!("_Pragma(\"pack(pop)\") struct Unused {{}}; {KERNEL} int main() {{}}")),
        format!("_Pragma(\"pack(pop)\") {KERNEL}")
    );
}

#[test]
fn a_launcher_goes_from_the_macro_that_also_makes_its_kernel() {
    let source = "#define BOTH(name) __global__ void name() {} \\\n extern \"C\" void run_##name() { \\\n name<<<1, 1>>>(); }\nBOTH(k) BOTH(other)";
    assert_eq!(left(source), "#define BOTH(name) __global__ void name() {} BOTH(k) BOTH(other)");
    let source =
        format!("#define RUN(name) void run_##name() {{ name<<<1, 1>>>(); }}\n{KERNEL} RUN(k)");
    assert!(left(&source).ends_with(KERNEL));
}

#[test]
fn directives_in_removed_code_stay() {
    let source = format!("int main() {{\n#define N 4\n#if N\nexit(0);\n#endif\n}}\n{KERNEL}");
    assert_eq!(left(&source), format!("#define N 4 #if N #endif {KERNEL}"));
}

#[test]
fn a_host_header_stays_only_for_a_condition_on_its_macros() {
    let includes = "#include <vector>\n#include <cublas_v2.h>\n#include <cmath>\n";
    let condition = "#define MAJOR CUBLAS_VER_MAJOR\n#if MAJOR > 11\n#endif\n";
    let count = |source: String| left(&source).matches("<affinity/").count();
    assert_eq!(count(format!("{includes}{KERNEL}")), 2);
    assert_eq!(count(format!("{includes}{condition}{KERNEL}")), 1);
    assert_eq!(count(format!("{includes}int main() {{\n{condition}}}{KERNEL}")), 2);
}

#[test]
fn a_lambda_loses_its_mark() {
    assert_eq!(
        left("__global__ void k() { [&] __device__ () {}(); }"),
        "__global__ void k() { [&] () {}(); }"
    );
}

#[test]
fn what_only_nvcc_compiles_is_refused_with_its_line() {
    for (source, expected) in [
        (
            "__global__ void j() {}\n__global__ void k() { j<<<1, 1>>>(); }",
            "a launch from device code (k.cu:2)",
        ),
        (
            "#include <thrust/sort.h>\n__global__ void k() {\nthrust::sort(0, 0); }",
            "Thrust (k.cu:3)",
        ),
        (
            "__global__ void k() { cub::DeviceScan::Sum(); } int main() {}",
            "one of CUB's device-wide algorithms (k.cu:1)",
        ),
    ] {
        assert_eq!(read(source).unwrap().for_nvrtc(&["k".into()]).unwrap_err(), expected);
    }
}
