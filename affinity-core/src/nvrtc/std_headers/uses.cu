// For the test of these headers: a use of each, with the values checked where they are constants.
struct Pair { char first; double second; };
static_assert(offsetof(Pair, second) == 8, "");
static_assert(sizeof(std::uint64_t) == 8 && sizeof(int16_t) == 2 && int8_t(-1) < 0, "");
static_assert(INT64_MIN == std::numeric_limits<int64_t>::min() && UINT_MAX == ~0u && ULONG_MAX == ~0ul, "");
static_assert(FLT_MAX == std::numeric_limits<float>::max() && FLT_MIN == std::numeric_limits<float>::min(), "");
static_assert(DBL_MAX == std::numeric_limits<double>::max() && 1 + FLT_EPSILON > 1, "");
static_assert(std::is_same<uint32_t, unsigned>::value && std::max(1, 2) == 2 && std::clamp(5, 1, 3) == 3, "");
constexpr float LOWEST = -INFINITY;
static_assert(LOWEST < -FLT_MAX && M_PI > 3.14159 && M_PI < 3.1416, "");

extern "C" __global__ void uses(float* y, std::size_t n) {
    assert(n > 0);
    std::array<float, 2> both{std::sqrt(y[0]), std::exp(y[1])};
    std::memcpy(y, both.data(), sizeof both);
    std::pair<int, float> pair{1, std::move(y[2])};
    if (std::isnan(pair.second) || y[0] == NAN || y[1] == HUGE_VALF) printf("%d\n", pair.first);
}

// As under nvcc on Linux.
static_assert(std::is_same<int64_t, long>::value && std::is_same<size_t, uint64_t>::value, "");
static_assert(std::is_same<cuda::std::uint64_t, uint64_t>::value && std::is_same<decltype(INT64_MAX), long>::value, "");
static_assert(sizeof(int_fast32_t) == 8 && sizeof(PRId64) == 3 && sizeof(unsigned __int128) == 16 && __GNUC__ > 4, "");
static_assert(sizeof(pow(2.f, 2)) == 8 && sizeof(std::pow(2, 2.f)) == 8 && sizeof(std::pow(2.f, 2.f)) == 4, "");
static_assert(sizeof(sqrt(2)) == 8 && sizeof(fmod(1.f, 2)) == 8 && sizeof(std::fmax(1.f, 2.0)) == 8, "");
static_assert(sizeof(fma(1.f, 2.f, 3)) == 8 && sizeof(std::fma(1.f, 2.f, 3.f)) == 4 && sizeof(sqrt(2.f)) == 4, "");
static_assert(sizeof(std::erff(1)) == 4 && sizeof(std::fmaf(1, 2, 3)) == 4, "");
