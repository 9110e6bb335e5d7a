// Runs the kernels of projection.cu on a block of real threads, with a real barrier.
#include <atomic>
#include <cmath>
#include <pthread.h>
#include <thread>
#include <vector>

#define __device__
#define __noinline__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)

static thread_local struct { unsigned x; } threadIdx;
static struct { unsigned x; } blockDim;
static pthread_barrier_t barrier;
static std::atomic<bool> vote;

static void __syncthreads() { pthread_barrier_wait(&barrier); }

static bool __syncthreads_or(bool own) {
    if (own) vote = true;
    __syncthreads();
    bool any = vote;
    __syncthreads();
    vote = false;
    __syncthreads();
    return any;
}

#include "projection.cu"

extern "C" void launch(void (*kernel)(void*, void*, void*, void*, void*, void*), unsigned threads, void** at) {
    blockDim.x = threads;
    pthread_barrier_init(&barrier, nullptr, threads);
    std::vector<std::thread> block;
    for (unsigned number = 0; number < threads; number++) {
        block.emplace_back([=] {
            threadIdx.x = number;
            kernel(at[0], at[1], at[2], at[3], at[4], at[5]);
        });
    }
    for (auto& thread : block) thread.join();
    pthread_barrier_destroy(&barrier);
}
