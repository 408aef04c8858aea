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
namespace std {
using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fmod; using ::fma; using ::sqrt;
using ::cbrt; using ::hypot; using ::pow; using ::exp; using ::exp2; using ::expm1; using ::log;
using ::log2; using ::log10; using ::log1p; using ::sin; using ::cos; using ::tan; using ::asin;
using ::acos; using ::atan; using ::atan2; using ::sinh; using ::cosh; using ::tanh; using ::asinh;
using ::acosh; using ::atanh; using ::erf; using ::erfc; using ::lgamma; using ::tgamma; using ::floor;
using ::ceil; using ::trunc; using ::round; using ::rint; using ::nearbyint; using ::lround;
using ::llround; using ::lrint; using ::llrint; using ::remainder; using ::copysign; using ::ldexp;
using ::frexp; using ::modf; using ::nextafter; using ::isnan; using ::isinf; using ::isfinite;
using ::signbit; using ::fabsf; using ::fminf; using ::fmaxf; using ::sqrtf; using ::powf; using ::expf;
using ::logf; using ::sinf; using ::cosf; using ::tanhf; using ::floorf; using ::ceilf; using ::roundf;
}
#endif
