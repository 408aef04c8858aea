// Stands for the driver or one of NVIDIA's libraries, of version MAJOR.MINOR. It does no work.
// Whoever builds it adds `STUB(name)` for each other function that is needed.

#define STUB(name) __attribute__((weak)) int name() { return 0; }

#ifdef DRIVER
static __thread void* current;

int cuDriverGetVersion(int* version) { *version = MAJOR * 1000 + MINOR * 10; return 0; }
#ifndef CAPABILITIES
#define CAPABILITIES 90
#endif
static const int capabilities[] = {CAPABILITIES};

int cuDeviceGetCount(int* count) { *count = sizeof capabilities / sizeof(int); return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
    *value = which == 75 ? capabilities[device] / 10 : which == 76 ? capabilities[device] % 10 : 1;
    return 0;
}
int cuDevicePrimaryCtxRetain(void** context, int device) { *context = (void*)16; return 0; }
int cuCtxGetCurrent(void** context) { *context = current; return 0; }
int cuCtxSetCurrent(void* context) { current = context; return 0; }
int cuCtxPushCurrent_v2(void* context) { current = context; return 0; }
int cuCtxPopCurrent_v2(void** context) { *context = current; current = 0; return 0; }
int cuCtxGetId(void* context, unsigned long long* id) { *id = 1; return current ? 0 : 201; }
int cuGetErrorName() { return 1; }
int cuGetErrorString() { return 1; }
#else
static int property(int which, int* value) { *value = which == 0 ? MAJOR : MINOR; return 0; }

int nvrtcVersion(int* major, int* minor) { *major = MAJOR; *minor = MINOR; return 0; }
int ncclGetVersion(int* version) { *version = MAJOR * 10000 + MINOR; return 0; }
int cublasGetProperty(int which, int* value) { return property(which, value); }
int cusolverGetProperty(int which, int* value) { return property(which, value); }
int cusparseGetProperty(int which, int* value) { return property(which, value); }

// The first call of each shows the version: NVRTC's as a status, the others' as the handle.
int nvrtcGetNumSupportedArchs() { return MAJOR; }
int cublasCreate_v2(long* handle) { *handle = MAJOR; return 0; }
int cusolverDnCreate(long* handle) { *handle = MAJOR; return 0; }
int cusparseCreate(long* handle) { *handle = MAJOR; return 0; }
#endif

#ifdef NEEDS_PART
int part(void);
int use_part(void) { return part(); }
#endif
