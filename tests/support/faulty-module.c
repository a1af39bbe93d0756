/* A module that misuses the server's allocator, to show that memcheck would notice if ours did. */
#include <stddef.h>

typedef int (*GetApi)(const char *name, void *function);

int RedisModule_OnLoad(void *context) {
    void *(*allocate)(size_t);
    void (*release)(void *);
    GetApi get_api = *(GetApi *)context;
    get_api("RedisModule_Alloc", &allocate);
    get_api("RedisModule_Free", &release);

    volatile char *block = allocate(64);
    release((void *)block);
    block[0] = 1;
    allocate(4321);
    return 1; /* It has done its job, so the load fails. */
}
