// Loads a library, uses it on a thread that then ends, and unloads it. The library's code must still be
// there, for the device's thread and for the destructors of other threads.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdmakit.h>
#include <stdio.h>

static void *library;

#define FIND(name) ((__typeof__(&name))dlsym(library, #name))

static void *use_rdmakit(void *done) {
    rdk_listener *listener;
    if (FIND(rdk_listen)(":0", NULL, &listener) != 0)
        return NULL;
    FIND(rdk_listener_close)(listener);
    return done;
}

static void *use_verbs(void *done) {
    struct ibv_device **devices = FIND(ibv_get_device_list)(NULL);
    struct ibv_context *context = devices && devices[0] ? FIND(ibv_open_device)(devices[0]) : NULL;
    return context && FIND(ibv_close_device)(context) == 0 ? done : NULL;
}

int main(int count, char **arguments) {
    if (count != 2 || !(library = dlopen(arguments[1], RTLD_NOW)))
        return fprintf(stderr, "cannot load it: %s\n", dlerror()), 2;
    pthread_t thread;
    void *done = NULL;
    if (pthread_create(&thread, NULL, FIND(rdk_listen) ? use_rdmakit : use_verbs, library) != 0 ||
        pthread_join(thread, &done) != 0 || !done)
        return fputs("cannot use it\n", stderr), 2;
    dlclose(library);
    puts(dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD) ? "still loaded" : "unloaded");
    return 0;
}
