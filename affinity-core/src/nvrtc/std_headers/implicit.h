// nvcc includes cuda_runtime.h in every file, and these come with it.
#include <limits.h>
#include <math.h>
#include <stddef.h>
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
