#ifndef AFFINITY_MATH_H
#define AFFINITY_MATH_H
// NVRTC has the functions built in, but not the constants. Division makes them constant expressions.
#ifndef INFINITY
#define INFINITY (1.0f / 0.0f)
#endif
#ifndef NAN
#define NAN (0.0f / 0.0f)
#endif
#ifndef HUGE_VAL
#define HUGE_VAL (1.0 / 0.0)
#define HUGE_VALF (1.0f / 0.0f)
#endif
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

// In C++, a call with an integer, or with both a `float` and a `double`, is made in `double`. NVRTC's overloads alone
// would make it in `float`.
namespace affinity {
template <class T> struct Number {};
template <> struct Number<float> { static const int kind = 1; };
template <> struct Number<double> { static const int kind = 2; };
#define AFFINITY_INTEGER(T) \
    template <> struct Number<signed T> { static const int kind = 3; }; \
    template <> struct Number<unsigned T> { static const int kind = 3; };
AFFINITY_INTEGER(char) AFFINITY_INTEGER(short) AFFINITY_INTEGER(int) AFFINITY_INTEGER(long) AFFINITY_INTEGER(long long)
template <int... KINDS> struct Mixed { typedef int type; };
template <> struct Mixed<1> {};
template <> struct Mixed<2> {};
template <> struct Mixed<1, 1> {};
template <> struct Mixed<2, 2> {};
template <> struct Mixed<1, 1, 1> {};
template <> struct Mixed<2, 2, 2> {};
template <class T> using Double = double;
}
#define AFFINITY_PROMOTE(name) \
    template <class... T, typename affinity::Mixed<affinity::Number<T>::kind...>::type = 0> \
    __device__ inline auto name(T... x) -> decltype(name(affinity::Double<T>(x)...)) { return name(double(x)...); } \
    namespace std { using ::name; using ::name##f; }
AFFINITY_PROMOTE(fabs) AFFINITY_PROMOTE(sqrt) AFFINITY_PROMOTE(cbrt) AFFINITY_PROMOTE(exp) AFFINITY_PROMOTE(exp2)
AFFINITY_PROMOTE(expm1) AFFINITY_PROMOTE(log) AFFINITY_PROMOTE(log2) AFFINITY_PROMOTE(log10) AFFINITY_PROMOTE(log1p)
AFFINITY_PROMOTE(logb) AFFINITY_PROMOTE(ilogb) AFFINITY_PROMOTE(sin) AFFINITY_PROMOTE(cos) AFFINITY_PROMOTE(tan)
AFFINITY_PROMOTE(asin) AFFINITY_PROMOTE(acos) AFFINITY_PROMOTE(atan) AFFINITY_PROMOTE(sinh) AFFINITY_PROMOTE(cosh)
AFFINITY_PROMOTE(tanh) AFFINITY_PROMOTE(asinh) AFFINITY_PROMOTE(acosh) AFFINITY_PROMOTE(atanh) AFFINITY_PROMOTE(erf)
AFFINITY_PROMOTE(erfc) AFFINITY_PROMOTE(lgamma) AFFINITY_PROMOTE(tgamma) AFFINITY_PROMOTE(floor)
AFFINITY_PROMOTE(ceil) AFFINITY_PROMOTE(trunc) AFFINITY_PROMOTE(round) AFFINITY_PROMOTE(rint)
AFFINITY_PROMOTE(nearbyint) AFFINITY_PROMOTE(lround) AFFINITY_PROMOTE(llround) AFFINITY_PROMOTE(lrint)
AFFINITY_PROMOTE(llrint) AFFINITY_PROMOTE(fmin) AFFINITY_PROMOTE(fmax) AFFINITY_PROMOTE(fmod) AFFINITY_PROMOTE(fdim)
AFFINITY_PROMOTE(hypot) AFFINITY_PROMOTE(atan2) AFFINITY_PROMOTE(remainder) AFFINITY_PROMOTE(copysign)
AFFINITY_PROMOTE(nextafter) AFFINITY_PROMOTE(fma)
// Only another name gets past NVRTC's own `pow(float, int)`.
namespace std { using ::powf; }
#ifndef __AFFINITY_DECLARES_POW
__device__ inline float affinity_pow(float x, float y) { return powf(x, y); }
__device__ inline double affinity_pow(double x, double y) { return pow(x, y); }
template <class X, class Y, typename affinity::Mixed<affinity::Number<X>::kind, affinity::Number<Y>::kind>::type = 0>
__device__ inline double affinity_pow(X x, Y y) { return pow(double(x), double(y)); }
#define pow affinity_pow
#endif
namespace std {
using ::abs; using ::pow; using ::isnan; using ::isinf; using ::isfinite; using ::signbit; using ::ldexp;
using ::ldexpf; using ::frexp; using ::frexpf; using ::modf; using ::modff; using ::scalbn; using ::scalbnf;
}
#endif
