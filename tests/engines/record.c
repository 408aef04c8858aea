// Runs a folder of jobs on GPU 0, and writes their results. examples/jobs/main.rs describes both.
//
//     record JOBS CUBINS RESULTS
//
// A fault ends the process's use of the GPU, so a new child goes on from the job after it.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)
#define CALL(name, ...) check(#name, ((__typeof__(&name))find(SYMBOL(name)))(__VA_ARGS__))

enum { MAX_ARGUMENTS = 32, ARENA = 64 << 20, NO_GPU = 2 };

static void *driver;
static unsigned *job; // shared with the parent

static void *need(void *found, const char *what) {
    if (!found) {
        fprintf(stderr, "cannot open or find %s\n", what);
        _exit(NO_GPU);
    }
    return found;
}

static void *find(const char *name) { return need(dlsym(driver, name), name); }

static void check(const char *name, CUresult status) {
    if (status != CUDA_SUCCESS) {
        fprintf(stderr, "job %u: %s failed with %d\n", *job, name, status);
        _exit(strcmp(name, "cuInit") ? 1 : NO_GPU);
    }
}

static FILE *open_in(const char *folder, const char *name, const char *suffix) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s", folder, name, suffix);
    return need(fopen(path, "rb"), path);
}

static char *contents(FILE *file) {
    fseek(file, 0, SEEK_END);
    size_t len = ftell(file);
    char *bytes = need(calloc(len + 1, 1), "memory");
    rewind(file);
    need(fread(bytes, 1, len, file) == len ? bytes : NULL, "all of a file");
    fclose(file);
    return bytes;
}

// Launches the rest of the line that strtok has, and writes its results.
static void launch(CUfunction function, char *data, CUdeviceptr arena, FILE *results) {
    static char output[ARENA];
    unsigned sizes[7], count = 0, header[2] = {*job, 0};
    size_t written[MAX_ARGUMENTS] = {0}, offset, len;
    CUdeviceptr addresses[MAX_ARGUMENTS];
    void *arguments[MAX_ARGUMENTS];
    for (int i = 0; i < 7; i++) sizes[i] = atoi(strtok(NULL, " "));
    for (char *word, kind; (word = strtok(NULL, " \n")) && sscanf(word, "%c:%zu:%zu", &kind, &offset, &len) == 3; count++) {
        arguments[count] = kind == 'v' ? (void *)(data + offset) : &addresses[count];
        if (kind == 'v') continue;
        CALL(cuMemcpyHtoD, addresses[count] = arena, data + offset, len);
        written[count] = kind == 'w' ? len : 0;
        arena += (len + 255) / 256 * 256;
    }
    CALL(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sizes[6]);
    CALL(cuLaunchKernel, function, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6], NULL, arguments, NULL);
    for (unsigned i = 0; i < count; header[1] += written[i++])
        if (written[i]) CALL(cuMemcpyDtoH, output + header[1], addresses[i], written[i]);
    fwrite(header, sizeof header, 1, results);
    fwrite(output, 1, header[1], results);
    fflush(results);
}

static void child(char **paths) {
    char *data = contents(open_in(paths[0], "data", ".bin")), line[8192], loaded[256] = "";
    FILE *jobs = open_in(paths[0], "jobs", ".txt"), *results = need(fopen(paths[2], "ab"), paths[2]);
    CUcontext context;
    CUmodule module = NULL;
    CUfunction function;
    CUdeviceptr arena;
    driver = need(dlopen("libcuda.so.1", RTLD_NOW), "libcuda.so.1");
    CALL(cuInit, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, 0);
    CALL(cuCtxSetCurrent, context);
    CALL(cuMemAlloc, &arena, ARENA);
    for (unsigned number = 0; fgets(line, sizeof line, jobs); number++) {
        if (number < *job) continue;
        alarm(5);
        char *name = strtok(line, " ");
        if (strcmp(name, loaded)) CALL(cuModuleLoadData, &module, contents(open_in(paths[1], name, ".cubin")));
        snprintf(loaded, sizeof loaded, "%s", name);
        CALL(cuModuleGetFunction, &function, module, strtok(NULL, " "));
        launch(function, data, arena, results);
        ++*job;
    }
    _exit(0);
}

int main(int count, char **arguments) {
    if (count != 4) return fputs("usage: record JOBS CUBINS RESULTS\n", stderr), 2;
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fclose(need(fopen(arguments[3], "wb"), arguments[3]));
    for (int status, failed = 0; failed < 20; failed++, ++*job) {
        if (fork() == 0) child(arguments + 1);
        wait(&status);
        if (status == 0) return printf("%s: %u jobs, %d failed\n", arguments[3], *job, failed), failed > 0;
        if (WIFEXITED(status) && WEXITSTATUS(status) == NO_GPU) break;
    }
    return 1;
}
